"""The code in which `unpack` finds rows of weights. docs/isa.md describes it.

Each row is coded by itself, so that any tile can be read without those before it.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .costs import ceil_div
from .types import Array

GROUP, HEADER_BITS = 32, 4
PLAIN, MASKED = 7, 8  # in a group's header: its low three bits, and the fourth
_MOST_NUMBERS = 1 << 21  # that are coded at a time


class _Codes(NamedTuple):
    """Arrays of [rows, groups, GROUP], or with 1 in the last place."""

    headers: Array
    lengths: Array  # in bits
    numbers: Array  # without a sign, and less 1 behind a mask
    is_flagged: Array  # by a mask's 0, and so has no more bits


def _codes(rows: Array, bits: int) -> _Codes:
    if bits == 4:
        rows = np.stack([rows << 4, rows], 2).reshape(len(rows), -1).view(np.int8) >> 4
    count = rows.shape[1]
    signed = np.pad(rows.view(np.int8), [(0, 0), (0, -count % GROUP)]).reshape(len(rows), -1, GROUP)
    numbers = (signed << 1 ^ signed >> 7).view(np.uint8)
    exists = (np.arange(signed[0].size) < count).reshape(1, -1, GROUP)

    def total(values: Array) -> Array:
        return values.sum(2, np.int16, keepdims=True)

    members, nonzero = total(exists), total(numbers != 0)
    # Rice's code is at its best where the mean is about 2**k. A mask pays where zeros are far more common than that implies.
    mean = total(numbers) / np.maximum(1, nonzero)
    masked = (members - nonzero) * (2 + np.minimum(mean, 16) / 4) > members * 1.25
    mean = np.where(masked, mean - 1, mean * nonzero / members)
    k = np.clip(np.frexp(mean * 1.04 + 0.5)[1] - 1, 0, bits - 2).astype(np.uint8)
    is_flagged, coded = masked & (numbers == 0), numbers - masked
    lengths = np.where(is_flagged, 1, (coded >> k).astype(np.int16) + (k + 1 + masked)) * exists
    plain = total(lengths) >= members * bits
    return _Codes(
        np.where(plain, PLAIN, k + MASKED * masked),
        np.where(plain, exists * np.int16(bits), lengths),
        np.where(plain, numbers, coded),
        is_flagged & ~plain,
    )


def _in_parts(rows: Array) -> Iterator[Array]:
    step = max(1, _MOST_NUMBERS // rows.shape[1])
    return (rows[first : first + step] for first in range(0, len(rows), step))


def coded_bytes(rows: Array, bits: int) -> Array:
    """For each row of bytes, which hold signed numbers of 8 or 4 `bits`."""
    lengths = (_codes(part, bits).lengths for part in _in_parts(rows))
    return np.concatenate(
        [ceil_div(each.sum((1, 2), np.int64) + HEADER_BITS * each.shape[1], 8) for each in lengths]
    )


def _encoded(rows: Array, bits: int, size: int) -> Array:
    headers, lengths, numbers, is_flagged = _codes(rows, bits)
    plain, masked, has_code = headers == PLAIN, headers >= MASKED, ~is_flagged & (lengths > 0)
    low_bits = np.where(plain, bits, headers % MASKED)
    fields = ((numbers & (1 << low_bits) - 1) << masked | masked) * has_code
    fields, lengths = np.dstack([headers, fields]), np.dstack([0 * headers + HEADER_BITS, lengths])
    ends = lengths.reshape(len(rows), -1).cumsum(1, np.int64).reshape(lengths.shape)
    ends += 8 * size * np.arange(len(rows))[:, None, None]
    starts, stops = (ends - lengths).ravel(), ends[..., 1:][has_code & ~plain] - 1
    # No two fields share a bit, so summing them sets each. One spans two bytes at most.
    length = len(rows) * size + 1
    pairs = np.bincount(starts >> 3, fields.ravel() << (starts & 7), length)
    pairs += np.bincount(stops >> 3, 1 << (stops & 7), length)
    words = pairs.astype(np.uint16)
    return (words | np.roll(words >> 8, 1))[:-1].astype(np.uint8).reshape(len(rows), size)


def encoded(rows: Array, bits: int, size: int) -> Array:
    """Each row's code in `size` bytes, which `coded_bytes` must not pass."""
    return np.concatenate([_encoded(part, bits, size) for part in _in_parts(rows)])
