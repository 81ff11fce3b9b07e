"""A value means what its writer meant, however it is spelled and however it arrives."""

import tracemalloc
from datetime import UTC, datetime, timedelta, timezone
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from billhook import Classifier
from billhook.core.data import limits
from billhook.core.data.batch import joined
from billhook.core.features.derived import UTC_HOUR, WEEKDAY, gap_key
from billhook.core.features.encode import encode
from billhook.core.features.frames import frame_batches
from billhook.core.features.keys import NO_ROLES, Roles, field_key

N_ROWS = 2_000
START = datetime(2025, 1, 1, tzinfo=UTC)


def read(record, roles=NO_ROLES):
    return encode([record], roles).fingerprints().item()


def numbers_of(record):
    batch = encode([record])
    return dict(zip(batch.fields.tolist(), batch.numbers.tolist(), strict=True))


def later_auc(frame, y, **settings):
    model, p = Classifier(**settings), []
    for first in range(0, len(y), 100):
        rows = slice(first, first + 100)
        if first >= len(y) // 2:
            p += model.predict_proba_many(frame[rows])[True].tolist()
        model.learn_many(frame[rows], y[rows])
    return roc_auc_score(y[len(y) // 2 :], p)


def codes(rng, first, spell):
    which = rng.integers(60, size=N_ROWS)
    return {"code": [spell(first + 7 * int(n)) for n in which]}, (rng.random(60) < 0.3)[which]


def times(rng, days=60):
    return [START + timedelta(days) * share for share in np.sort(rng.random(N_ROWS))]


def nights(rng, spell):
    at = times(rng)
    return {"at": list(map(spell, at))}, np.array([each.hour < 5 for each in at])


def weekends(rng, spell):
    at = rng.permutation(times(rng, 300))
    return {"at": list(map(spell, at))}, np.array([each.weekday() >= 5 for each in at])


def new_accounts(rng):
    ages = rng.exponential(100, N_ROWS)
    signups = [now - timedelta(age) for now, age in zip(times(rng, 200), ages, strict=True)]
    return {"signup": [each.isoformat() for each in signups]}, ages < 40


def quick_purchases(rng):
    at, waits = rng.permutation(times(rng, 900)), rng.exponential(3_600, N_ROWS)
    paid = [each.timestamp() + wait for each, wait in zip(at, waits, strict=True)]
    return {"opened": [each.isoformat() for each in at], "paid": paid}, waits < 900


def in_a_zone(time):
    return time.astimezone(timezone(timedelta(hours=(-8, 0, 9)[time.microsecond % 3]))).isoformat()


TABLES = {
    "card numbers": lambda rng: codes(rng, 4111111100000000, int),
    "codes of 19 digits": lambda rng: codes(rng, 6011000990139424000, int),
    "codes of 32 digits": lambda rng: codes(rng, 89 * 10**30, str),
    "nights with offsets": lambda rng: nights(rng, in_a_zone),
    "nights in Unix milliseconds": lambda rng: nights(rng, lambda at: int(at.timestamp() * 1e3)),
    "weekends": lambda rng: weekends(rng, lambda at: at.date().isoformat()),
    "new accounts": new_accounts,
    "quick purchases": quick_purchases,
}


@pytest.mark.parametrize("table", TABLES)
def test_the_field_that_decides_the_label_is_learned(table):
    rng = np.random.default_rng(0)
    columns, y = TABLES[table](rng)
    assert later_auc(pd.DataFrame(columns | {"amount": rng.random(N_ROWS)}), y) > 0.95


@pytest.mark.parametrize(
    "spellings",
    [
        (5, 5.0, "5", " 5 ", "$5", "5 €", "\uff15", Decimal(5), np.int8(5)),
        (0.5, "0,5", "50%", ".5"),
        (-1234.5, "-1,234.5", "-1.234,5", "($1,234.50)"),
        (-0.25, "\u22120.25", "(0.25)", "0,25-", "-0.25\0\0"),
        ("2025-01-31T21:30", "31.01.2025 21:30", "1/31/2025 9:30 PM", "31/1/2025 21:30:00"),
        ("2025-02-03T09:30+01:00", "Mon, 3 Feb 2025 09:30:00 +0100", "February 3, 2025 9:30+01"),
        (2**40, float(2**40), str(2**40), np.int64(2**40)),
        (2**60, float(2**60), str(2**60), np.uint64(2**60), Decimal(2**60)),
        (START, "2025-01-01T00:00Z", "2025/01/01 00:00:00 UTC", pd.Timestamp(START)),
    ],
)
@pytest.mark.parametrize("roles", [NO_ROLES, Roles(ignored=["y"])])
def test_spellings_of_one_value_are_read_alike(spellings, roles):
    assert len({read({"x": each}, roles) for each in spellings} - {read({})}) == 1
    assert read({"x": spellings[0]}) != read({})


def test_neighbouring_codes_and_hashes_that_look_like_numbers_differ():
    values = [2**24, 2**24 + 1, 2**53, 2**53 + 1, -(2**53) - 1, "12e4567", "12e4568", None]
    assert len({read({"x": each}) for each in values}) == len(values)


@pytest.mark.parametrize("roles", [NO_ROLES, Roles(["a"], ["b"])])
@pytest.mark.parametrize("large", [7, 1_735_690_393, 4111111100134595, 2**62 + 1])
def test_a_frame_is_read_as_its_rows_are(large, roles):
    frame = pd.DataFrame({"a": [0.5, np.nan], "b": [3, large], "c": [large, 0], "d": [1.7e9, 0]})
    whole = joined(list(frame_batches(frame, roles, encode)))
    assert whole.fingerprints().tolist() == [read(row, roles) for row in frame.to_dict("records")]


def test_a_timestamp_gives_its_hours_its_weekday_and_its_gaps():
    found = numbers_of({"a": "2024-12-31T16:30:59-08:00", "b": int(START.timestamp()) + 45_000})
    a, b = field_key("a"), field_key("b")
    parts = [
        found[key % 2**32] for key in (a, a + UTC_HOUR, a + WEEKDAY, b + UTC_HOUR, b + WEEKDAY)
    ]
    assert parts == [16.5, 0.5, 2, 12.5, 3]
    assert abs(found[gap_key(*sorted((a, b)))]) == pytest.approx(0.5 - 59 / 86_400)


def test_ignored_fields_leave_no_trace():
    model, other = (Classifier(ignore=["Order no", "meta", "a.b"]) for _ in range(2))
    for n in range(120):
        extra = {"Order no": n, "meta": {"tags": [n, "x y"]}, "meta.at": START, "a": {"b": "c"}}
        model.learn_one({"x": n % 5} | extra, n % 2)
        other.learn_one({"x": n % 5}, n % 2)
    assert model.digest() == other.digest()


def test_a_category_is_a_name_and_no_quantity():
    roles = Roles(categories=["zip"])
    assert len({read({"zip": each}, roles) for each in (7, 7.0, "7", "007", [7])}) == 1
    for value in (7, "more than 30", "2025-01-01T10:00"):
        batch = encode([{"zip": value}], roles)
        assert (len(batch.numbers), len(batch.tokens)) == (0, 1)


def test_a_frames_categories_are_remembered_for_plain_records():
    columns, y = codes(np.random.default_rng(0), 0, int)
    frame, model, told = pd.DataFrame(columns)[:300], Classifier(), Classifier(categories="code")
    model.learn_many(frame.astype("category"), y[:300])
    told.learn_many(frame, y[:300])
    model, asked = Classifier.from_bytes(model.to_bytes()), frame.to_dict("records")
    np.testing.assert_array_equal(model.probabilities(asked), told.probabilities(asked))


def test_full_width_and_padded_labels_are_the_plain_ones():
    model = Classifier()
    model.learn_records([{"x": 1}] * 4, ["ham ", "\uff48\uff41\uff4d", "\ufeffham", "spam"])
    assert model.classes == ("ham", "spam")


@pytest.mark.parametrize(
    "flood",
    [
        {f"f{n}": "\ufdfa" * 900 + str(n) for n in range(300)},
        {f"f{n}": f"tag{n}" for n in range(3_000)},
        {"tags": [f"tag number {n}" for n in range(20_000)]},
        {"x": [n + 0.5 for n in range(40_000)], "y": [2**30 + n for n in range(2_000)]},
    ],
    ids=["expanding", "fields", "tags", "numbers"],
)
def test_a_flood_is_cut_and_leaves_other_fields_their_share(flood):
    batch = encode([flood | {"subject": "hello"}])
    assert len(batch.numbers) <= limits.MAX_NUMBERS
    assert len(batch.tokens) <= limits.MAX_RECORD_TOKENS + limits.MAX_CODES
    assert field_key("subject") in batch.owners
    assert batch.fingerprints() == read(dict(reversed([*flood.items(), ("subject", "hello")])))


def test_long_field_names_are_not_kept():
    def ask(first):
        for n in range(first, first + 20):
            encode([{f"{n}{'x' * 100_000}": 1}])
            list(frame_batches(pd.DataFrame({f"{n}{'y' * 100_000}": [1]}), NO_ROLES, encode))

    ask(0)
    tracemalloc.start()
    ask(20)
    kept = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert kept < 500_000


def test_timestamps_do_not_make_short_messages_a_table():
    rng, model = np.random.default_rng(0), Classifier()
    for n, at in enumerate(times(rng)[:320]):
        text = " ".join(f"word{each}" for each in rng.integers(5_000, size=7))
        model.learn_one({"text": text, "sent": int(at.timestamp()), "seen": at}, n % 2)
    assert model.is_text
