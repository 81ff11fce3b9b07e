"""Turn exact numbers into a batch's: codes become tokens, and timestamps give their parts.

A batch holds 32-bit floats, which keep seven digits. So a longer whole number is a token as well,
and one that could be a Unix time gives the parts of a timestamp as well. No value is taken for
only one of these, and the model finds out which reading tells it something.
"""

import math

import numpy as np

from billhook.arrays import Doubles, Floats, Ints, Keys
from billhook.core.data.batch import VALUE, Batch
from billhook.core.data.limits import MAX_CODES, MAX_NUMBERS
from billhook.core.features.keys import CATEGORY, IGNORED, KEY_BITS
from billhook.jit.compile import Scalar, brief_kernel, exact_step
from billhook.jit.maths import scramble, shell_sort

EXACT = 2**24
"""Whole numbers below this are exact in 32 bits."""

LARGEST = 1e30
"""A number beyond this is missing, like infinity. Sums of smaller ones fit in 32 bits."""

CODE_MODULUS = 2**53 - 111
"""A prime. A code is hashed by its remainder, which 64 bits hold exactly."""

ROUNDED, LOCAL_TIME, DATE, OFFSET = 4 << 32, 8 << 32, 16 << 32, 32 << 32
"""Further marks on a key. Its number has lost digits, so its code is given apart; or it is a
`Timestamp.local_s`, with a time of day or without, and the next number is its `offset_s`."""

UTC_HOUR, WEEKDAY, AGE = 0x3C6EF374, 0x510E527C, 0x1F83D9AC
"""Added to a timestamp's key to name its parts. Its local hour has the key itself. A batch holds
an age as days since 2025, from which `Clocks` makes the age."""

MAX_GAPPED = 6
"""Timestamps in a record between which the gaps are taken."""

_DAY_S, _DAYS_TO_2025 = 86_400.0, 20_089
_FIRST_UNIX_S, _LAST_UNIX_S = 1e9, 2.2e9
"""September 2001 and September 2039."""


def gap_key(first: int, second: int) -> int:
    """Name the days from one timestamp to another with a greater key."""
    return (3 * first + 5 * second + AGE) & KEY_BITS


_gap_key = exact_step(gap_key)


def derived_batch(
    starts: Ints, marked: Ints, values: Doubles, token_starts: Ints, tokens: Keys, owners: Keys
) -> Batch:
    """Return the batch of records that have these numbers, under marked keys, and these tokens."""
    batch = Batch(*_derive(starts, marked, values, token_starts, tokens, owners))
    return batch if len(batch.fields) <= MAX_NUMBERS else _with_few_numbers(batch)


def _with_few_numbers(batch: Batch) -> Batch:
    """Keep each record's lowest keys. Zeros do not count, since they cost the model nothing."""
    if np.diff(batch.starts).max() <= MAX_NUMBERS:
        return batch
    batch = batch.in_key_order()
    counted = np.append(0, np.cumsum(batch.numbers != 0))
    ranks = counted[1:] - np.repeat(counted[batch.starts[:-1]], np.diff(batch.starts))
    kept = (ranks <= MAX_NUMBERS) | (batch.numbers == 0)
    starts = np.append(0, np.cumsum(kept))[batch.starts]
    tokens = batch.token_starts, batch.tokens, batch.owners
    return Batch(starts, batch.fields[kept], batch.numbers[kept], *tokens)


@exact_step
def _unix_seconds(value: float) -> float:
    """Read seconds, or milli-, micro- or nanoseconds. Return NaN if none of them fits."""
    for unit in (1.0, 1e3, 1e6, 1e9):
        if _FIRST_UNIX_S * unit <= value < _LAST_UNIX_S * unit:
            return value / unit
    return math.nan


@exact_step
def _code(key: Scalar, value: float) -> Scalar:
    """Return a value's token above the key of its field."""
    bits = np.float64(np.fmod(value, CODE_MODULUS) + 0.0).view(np.uint64)
    token = scramble(scramble(bits) + np.uint64(key)) >> np.uint64(34) << np.uint64(2)
    return (token | np.uint64(VALUE)) << np.uint64(32) | np.uint64(key)


@exact_step
def _put(key: Scalar, value: float, fields: Keys, numbers: Floats, n: int) -> int:
    fields[n], numbers[n] = key & KEY_BITS, value
    return n + 1


@exact_step
def _hour(seconds: float) -> float:
    return seconds % _DAY_S // 60 / 60


@brief_kernel
def _derive(
    starts: Ints, marked: Ints, values: Doubles, token_starts: Ints, tokens: Keys, owners: Keys
) -> tuple[Ints, Keys, Floats, Ints, Keys, Keys]:
    n_rows, n_odd = len(starts) - 1, 0
    for i in range(len(values)):
        n_odd += marked[i] > KEY_BITS or abs(values[i]) >= EXACT
    room = len(values) + 6 * n_odd + 1  # Three parts each, and under three gaps.
    fields, numbers = np.empty(room, np.uint32), np.empty(room, np.float32)
    new_tokens = np.empty(len(tokens) + n_odd, np.uint32)
    new_owners = np.empty(len(tokens) + n_odd, np.uint32)
    new_starts, new_token_starts = np.zeros(n_rows + 1, np.int64), np.zeros(n_rows + 1, np.int64)
    codes, times, utc = np.empty(n_odd, np.uint64), np.empty(n_odd, np.uint64), np.empty(n_odd)
    for r in range(n_rows):
        n, n_codes, n_times = new_starts[r], 0, 0
        for i in range(starts[r], starts[r + 1]):
            key, marks, value = marked[i] & KEY_BITS, marked[i] & ~KEY_BITS, values[i]
            if marks & (IGNORED | OFFSET) or not abs(value) < LARGEST:
                continue
            if not marks and abs(value) < EXACT:
                n = _put(key, value, fields, numbers, n)
                continue
            if marks & CATEGORY or (not marks and value == np.floor(value)):
                codes[n_codes] = _code(key, value)
                n_codes += 1
            if marks & CATEGORY:
                continue
            if marks & (LOCAL_TIME | DATE):
                local, offset = value, values[i + 1]
                if marks & LOCAL_TIME:
                    n = _put(key, _hour(local), fields, numbers, n)
            else:
                local, offset = _unix_seconds(value), 0.0
                n = _put(key, value, fields, numbers, n)
            if local == local:
                utc[n_times] = local - offset if offset == offset else local
                if offset == offset:
                    n = _put(key + UTC_HOUR, _hour(utc[n_times]), fields, numbers, n)
                n = _put(key + WEEKDAY, (local // _DAY_S + 3) % 7 + 1, fields, numbers, n)
                n = _put(key + AGE, utc[n_times] / _DAY_S - _DAYS_TO_2025, fields, numbers, n)
                times[n_times] = np.uint64(key) << np.uint64(32) | np.uint64(n_times)
                n_times += 1
        shell_sort(times[:n_times])
        for later in times[1 : min(n_times, MAX_GAPPED)]:
            for other in times[: min(n_times, MAX_GAPPED)]:
                first, second = np.int64(other >> np.uint64(32)), np.int64(later >> np.uint64(32))
                if first < second:
                    gap = utc[np.uint32(later)] - utc[np.uint32(other)]
                    n = _put(_gap_key(first, second), gap / _DAY_S, fields, numbers, n)
        new_starts[r + 1], n = n, new_token_starts[r]
        for i in range(token_starts[r], token_starts[r + 1]):
            new_tokens[n], new_owners[n] = tokens[i], owners[i]
            n += 1
        shell_sort(codes[:n_codes])
        for i in range(min(n_codes, MAX_CODES)):
            if not i or codes[i] != codes[i - 1]:
                new_tokens[n], new_owners[n] = codes[i] >> np.uint64(32), np.uint32(codes[i])
                n += 1
        new_token_starts[r + 1] = n
    n, m = new_starts[n_rows], new_token_starts[n_rows]
    return new_starts, fields[:n], numbers[:n], new_token_starts, new_tokens[:m], new_owners[:m]
