"""What a spam filter needs: one-sided labels, corrections, a budget, reasons and sharing."""

import copy

import numpy as np
import pandas as pd
import pytest

from benchmarks import scenarios
from billhook import Classifier, Group
from billhook.core.data.chunk import Past
from billhook.core.settings import VerdictRule
from billhook.errors import ConfigError
from tests.core.streams import numeric, taught, taught_table, untidy

MAIL = scenarios.campaigns(4, 5_000, None)
RECORDS = MAIL.drop(columns="label").to_dict("records")
LABELS = MAIL["label"].tolist()


def errors_by_label(model, mail):
    wrong = model.predict_many(mail.drop(columns="label")) != mail["label"]
    return wrong.groupby(mail["label"]).mean()


def test_only_spam_reports_do_not_make_everything_spam():
    model, rates = taught_table(MAIL[:1_000]), []
    for first in range(1_000, 4_500, 500):
        later = MAIL[first : first + 500]
        rates.append(errors_by_label(model, later))
        reports = later[later["label"] == "spam"]
        model.learn_many(reports.drop(columns="label"), reports["label"])
    assert model.report().one_sided
    assert np.mean(rates, axis=0).max() < 0.15


def test_a_filter_that_has_seen_only_spam_names_no_label():
    model = taught_table(MAIL[MAIL["label"] == "spam"][:150])
    assert model.predict_one(RECORDS[0]) is None
    assert "only one label" in model.snapshot().abstention


def test_loading_one_class_after_the_other_is_nearly_as_good_as_shuffling():
    loads = (MAIL[:3_000], MAIL[:3_000].sort_values("label", kind="stable"))
    shuffled, by_label = (
        errors_by_label(taught_table(load), MAIL[3_000:]).mean() for load in loads
    )
    assert by_label < shuffled + 0.04


def test_on_a_table_a_run_of_one_class_is_drift():
    model = taught_table(pd.concat([numeric(1_000), numeric(600, seed=1).assign(label=True)]))
    assert model.predict_many(numeric(200, seed=2).drop(columns="label")).mean() > 0.95


def test_a_flood_of_one_report_changes_little():
    model, report = taught_table(MAIL[:2_000]), RECORDS[LABELS.index("spam")]
    before = errors_by_label(model, MAIL[2_000:])
    flood = [report | {"text": f"{report['text']} {n}"} for n in range(4_000)]
    model.learn_records(flood, ["spam"] * len(flood))
    after = errors_by_label(model, MAIL[2_000:])
    assert after["ham"] < before["ham"] + 0.02
    assert after["spam"] < before["spam"] + 0.1


@pytest.mark.parametrize("between", [0, 150])
def test_a_correction_counts_at_once_and_replaces_the_remembered_label(between):
    model, spam = taught_table(MAIL[:510]), RECORDS[LABELS.index("spam", 900)]
    model.learn_one(spam, "ham")
    model.learn_records(RECORDS[510 : 510 + between], LABELS[510 : 510 + between])
    before = model.predict_proba_one(spam)["spam"]
    model.correct(dict(reversed(spam.items())), "ham", "spam")
    assert model.predict_proba_one(spam)["ham"] < 0.95 * (1 - before)
    rest = slice(510 + between, 798)
    model.learn_records(RECORDS[rest], LABELS[rest])
    window = model._model.mixture.ensembles[0].window
    counts = np.bincount(window.y, window.w).round()
    spam_rows = LABELS[: len(window) - 2 + (not between)].count("spam") + 1
    assert counts[model.classes.index("spam")] == spam_rows
    assert counts.sum() == len(window) - bool(between)


def test_a_withdrawal_is_the_same_however_it_is_batched_and_adds_no_label():
    records, labels = [*RECORDS[:350], RECORDS[10], RECORDS[340]], [*LABELS[:350], None, None]
    pasts = [None] * 350 + [Past(None, {}, LABELS[at]) for at in (10, 340)]
    at_once, singly = Classifier(), taught(records[:350], labels[:350])
    at_once.learn_records(records, labels, pasts=pasts)
    for at in (10, 340):
        singly.correct(RECORDS[at], LABELS[at], None)
    assert at_once.digest() == singly.digest() != taught(records[:350], labels[:350]).digest()
    assert singly.learned == 350


def test_recent_error_is_that_of_the_last_thousand_answers_that_were_given():
    model = taught(RECORDS[:100], LABELS[:100])
    served = [Past("ham" if n % 10 else "spam", {}) for n in range(1_500)]
    model.learn_records(RECORDS[:500], ["spam"] * 500, pasts=served[:500])
    model.learn_records(RECORDS[:1_000], ["ham"] * 1_000, pasts=served[500:])
    assert model.report().error == 0.1
    unanswered = Classifier()
    unanswered.learn_records(RECORDS[:900], LABELS[:900], pasts=[Past(None, {})] * 900)
    assert unanswered.report().error == taught(RECORDS[:900], LABELS[:900]).report().error


def test_reported_error_goes_by_the_answer_that_was_served():
    model = taught_table(MAIL[:500])
    wrong = model.report().wrong
    pasts = [Past("Ham", {"ham": 0.9, "spam": 0.1})] * 100
    model.learn_records(RECORDS[500:600], LABELS[500:600], pasts=pasts)
    assert model.report().wrong == wrong + LABELS[500:600].count("spam")


def test_a_budget_holds_lost_good_mail_and_is_saved():
    good, lost = MAIL["label"][1_000:] == "ham", []
    for model in (Classifier(), Classifier(max_false_positives=0.005)):
        answers = scenarios.prequential(model, MAIL)[1_000:]
        lost.append((answers[good] != "ham").mean())
    assert lost[1] <= 0.0075 < lost[0]
    assert (answers[~good] == "spam").mean() > 0.6
    budget = Classifier.from_bytes(model.to_bytes()).report().budget
    assert budget.rate == pytest.approx(lost[1], abs=0.004)


def test_with_few_good_labels_the_rate_is_not_measurable():
    assert taught_table(MAIL[:200], max_false_positives=0.005).report().budget.rate is None
    with pytest.raises(ConfigError, match="max_false_positives"):
        Classifier(max_false_positives=5)


def test_reasons_name_the_word_and_the_field_that_decide():
    rng, records, labels = np.random.default_rng(0), [], []
    for _ in range(600):
        labels.append(str(rng.choice(["ham", "spam"])))
        words = [f"w{n}" for n in rng.integers(50, size=8)] + ["Prize"] * (labels[-1] == "spam")
        records.append({"mail": {"text": " ".join(rng.permutation(words))}, "size": rng.random()})
    model = Classifier()
    model.learn_records(records, labels)
    why = model.explain({"mail": {"text": "w1 w2 w3 a Prize w4 w5 w6 w7"}, "size": 0.5})
    assert (why.words[0].name, why.fields[0].name, why.votes[0].label) == (
        "prize",
        "mail.text",
        "spam",
    )
    assert why.words[0].weight > 1
    assert sum(vote.weight for vote in why.votes) == pytest.approx(1)


def first_errors(model, mail):
    return (scenarios.prequential(model, mail, batch=20) != mail["label"]).sum()


def test_a_related_tenant_borrows_and_a_conflicting_one_does_not():
    group, new = Group(), MAIL[3_000:3_500]
    group["old"] = taught_table(MAIL[:3_000])
    assert first_errors(group["related"], new) < first_errors(Classifier(), new) * 2 / 3
    opposite = MAIL[4_000:4_500].replace({"label": {"ham": "spam", "spam": "ham"}})
    assert first_errors(group["opposed"], opposite) <= first_errors(Classifier(), opposite) + 2
    borrowed = [
        sum(loan.weight for loan in group[name].report().loans) for name in ("related", "opposed")
    ]
    assert borrowed[0] > 0.5 > 0.02 > borrowed[1]


def test_sharing_does_not_depend_on_batching_or_reloading():
    digests = []
    for step in (70, 7):
        group = Group()
        for turn, first in enumerate(range(0, 700, 70)):
            name = "ab"[turn % 2]
            for at in range(first, first + 70, step):
                group[name].learn_records(RECORDS[at : at + step], LABELS[at : at + step])
            if step == 7:
                group[name] = Classifier.from_bytes(group[name].to_bytes())
        digests.append([group[name].digest() for name in "ab"])
    assert digests[0] == digests[1]
    served = group["a"].snapshot().borrowing({"b": group["b"].snapshot()})
    np.testing.assert_array_equal(
        served.probabilities(RECORDS[:9]), group["a"].probabilities(RECORDS[:9])
    )


def test_the_anatomy_tells_each_life_and_the_shared_errors():
    model = taught_table(numeric(8_000))
    (anatomy,), members = model.anatomy(), model.report().members
    living = [life for life in anatomy.lives if not life.retired]
    assert [life.id for life in living] == [member.id for member in members] == list(anatomy.ids)
    assert len(living) < len(anatomy.lives)
    voting = [life.id for life in living if life.stretches[-1].state in ("voting", "recalled")]
    assert voting == list(anatomy.voters)
    errors = [member.error for member in members]
    np.testing.assert_allclose(np.diagonal(anatomy.shared_errors), errors, atol=1e-4)


def test_with_a_budget_a_young_filter_that_gets_only_spam_keeps_good_mail():
    lost = []
    for seed in range(4, 7):
        mail = scenarios.campaigns(seed, 2_500, None)
        later = mail[100:2_000]
        load = pd.concat([mail[:100], later[later["label"] == "spam"][:450]])
        lost.append(
            errors_by_label(taught_table(load, max_false_positives=0.01), mail[2_000:])["ham"]
        )
    assert np.mean(lost) < 0.02


def test_a_young_filter_that_gets_only_spam_keeps_most_good_mail():
    lost = []
    for seed in range(4, 8):
        mail = scenarios.campaigns(seed, 3_000, None)
        later = mail[100:2_000]
        model = taught_table(pd.concat([mail[:100], later[later["label"] == "spam"][:450]]))
        lost.append(errors_by_label(model, mail[2_000:])["ham"])
    assert np.mean(lost) < 0.25


def test_a_run_of_wrong_reports_loses_little_other_good_mail():
    model, good = taught_table(MAIL[:3_000]), MAIL[3_000:4_000].query("label == 'ham'")
    junked, others = good[:20].drop(columns="label"), good[20:].drop(columns="label")

    def lost():
        verdicts = model.snapshot().verdicts(others.to_dict("records"), VerdictRule())
        return np.mean(verdicts.places == model.classes.index("spam"))

    before = lost()
    model.learn_many(junked, ["spam"] * len(junked))
    assert lost() < before + 0.01


def test_reasons_are_found_among_many_fields():
    x = pd.DataFrame(np.random.default_rng(0).random((600, 300))).add_prefix("f")
    model = taught_table(x.assign(label=x["f280"] > 0.5))
    assert model.explain(dict(x.iloc[0]) | {"f280": 0.95}).fields[0].name == "f280"


def test_asking_does_not_change_a_group_and_a_copy_goes_on_sharing():
    groups, table = [Group(), Group()], numeric(900)
    for turn, (x, y) in enumerate(
        zip(table.drop(columns="label").to_dict("records"), table["label"], strict=True)
    ):
        if turn == 450:
            groups[1] = copy.deepcopy(groups[1])
        for group in groups:
            group["ab"[turn // 37 % 2]].learn_one(x, y)
        groups[1]["a"].predict_one(x)
    assert [groups[0][name].digest() for name in groups[0]] == [groups[1][n].digest() for n in "ab"]


def test_a_specialist_in_one_class_is_not_taken_for_one_sided_labels():
    records, labels = untidy(1_700)
    model = taught(records[:1_200], labels[:1_200], specialists=2)
    assert not model.report().one_sided
    assert (model.predict_many(pd.DataFrame(records[1_200:])) == labels[1_200:]).mean() > 0.93


def test_a_budget_holds_from_the_first_labels():
    lost = 0
    for first in range(0, 4_000, 400):
        model, mail = Classifier(max_false_positives=0.01), MAIL[first : first + 300]
        for at in (0, 100, 200):
            x, y = mail[at : at + 100].drop(columns="label"), mail["label"][at : at + 100]
            lost += ((model.predict_many(x) == "spam") & (y == "ham")).sum()
            model.learn_many(x, y)
    assert lost <= 0.015 * 2_000 * (MAIL["label"] == "ham").mean()


def test_one_spam_and_then_a_few_good_messages_are_not_one_sided():
    spam, ham = (MAIL[MAIL["label"] == label] for label in ("spam", "ham"))
    assert not taught_table(pd.concat([spam[:1], ham[:31]])).report().one_sided


@pytest.mark.filterwarnings("error")
def test_a_budget_for_a_label_that_never_comes_says_so():
    model = Classifier(max_false_positives=0.01)
    for n in range(100):
        model.predict_one({"n": n})
        model.learn_one({"n": n}, n % 2)
    with pytest.warns(UserWarning, match=r"good_label='ham' is not among .*\(0, 1\)") as heard:
        model.predict_one({"n": 0})
        model.predict_many(pd.DataFrame({"n": [0]}))
    assert [warning.filename for warning in heard] == [__file__] * 2
    model.set_budget(0.01, 0)
    model.predict_one({"n": 0})
