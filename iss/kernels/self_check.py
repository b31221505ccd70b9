"""Runs one build's micro-kernels beside the portable ones. Exits with a message if any differs."""

import sys
from collections.abc import Iterator

import numba
import numpy as np

from ...isa.types import Array
from . import microkernel
from .lanes import WIDTH
from .microkernel import Dot

_STEPS = 37


def _tiles(dot: Dot, rows: int, vectors: int, element: type) -> Iterator[Array]:
    """On random operands, and on the extremes at which a saturating instruction would differ."""
    kernel = microkernel.microkernel(dot, rows, vectors)
    call = numba.njit(lambda tile, x, w, step, block, steps: kernel(tile, x, w, step, block, steps))
    random, ends = np.random.default_rng(0), np.iinfo(element)
    for choices in (range(ends.min, ends.max + 1), (ends.min, ends.max, -1)):
        x: Array = random.choice(choices, (rows, microkernel.ROW_PITCH * 8 // ends.bits)).astype(
            element
        )
        weights: Array = random.choice(choices, (vectors, _STEPS, WIDTH * 32 // ends.bits)).astype(
            element
        )
        tile = np.zeros((rows, microkernel.TILE_PITCH // 4), np.int32)
        addresses = (np.int64(array.ctypes.data) for array in (tile, x, weights))
        call(*addresses, weights.strides[1], weights.strides[0], _STEPS)
        yield tile


def difference(build: str) -> str:
    blocking = microkernel.BLOCKING[build]
    for dots, element in ((microkernel.PAIR_DOTS, np.int16), (microkernel.QUAD_DOTS, np.int8)):
        sides = [
            _tiles(dots[name], *blocking, element) for name in (build, "portable") if build in dots
        ]
        if not all(np.array_equal(*pair) for pair in zip(*sides, strict=True)):
            return f"its {np.dtype(element)} products differ from the portable kernels'"
    return ""


if __name__ == "__main__":
    sys.exit(difference(sys.argv[1]) or 0)
