"""What Python and the kernels share: a decoded instruction as a record of 64-bit words, and codes."""

from enum import IntEnum
from typing import Any

import numpy as np

from ..isa.table import LANES, MAX_RANK, Space
from ..isa.types import TYPE_BITS, TYPE_HIGH, TYPE_LOW

Record = Any  # one element of a structured array


def _words(names: str, length: int = 0) -> list[Any]:
    return [(name, np.int64, (length,)) if length else (name, np.int64) for name in names.split()]


VIEW = np.dtype(_words("space type base fill clamp rank") + _words("shape strides", MAX_RANK))
VECTOR = np.dtype(_words("place type address"))  # an immediate keeps its value in `address`
# Lanes 0 to 3 are the PE's coordinates, and 4 to 7 its elements, aligned to the right.
ELEMENT = np.dtype(_words("at divisor", MAX_RANK) + _words("axis step count", len(LANES)))
INSTRUCTION = np.dtype(
    _words("opcode family duty")
    + [(name, VIEW) for name in ("tensor", "source", "index", "shadow")]
    + [("element", ELEMENT), ("window", ELEMENT)]  # of `tensor`; and of `source`, as a matmul's `a`
    + [(name, VECTOR) for name in ("dst", "a", "b", "c")]
    + _words("k n keep a_zero b_zero shift block zero low high bits fill pitch row_base when")
    + _words("grid active from_grid from_active work", 4)
    + _words("taps offset step stride", 2)
    + _words("box", MAX_RANK)
    + _words("run_strides run_counts", max(MAX_RANK, len(LANES)))  # scratch, for its cost
)
PATCH = np.dtype(_words("word first last"))  # a word of the record, and its expression's steps
STEP = np.dtype(_words("action value"))
WAIT = np.dtype(_words("semaphore all_cores first last"))
CONTROL = np.dtype(
    _words(
        "core engine uses_pool signal first_patch last_patch first_wait last_wait first_loop last_loop"
    )
)
EVENTS = np.dtype(
    _words(
        "macs alu_ops multiplies lrm_bytes l2m_bytes bus_bytes link_bytes read_bytes write_bytes "
        "operand_bytes pe_cycles flow_bytes broadcast_bytes pool_bytes unpacked_bytes instructions"
    )
)

BITS, LOW, HIGH = np.array(TYPE_BITS), np.array(TYPE_LOW), np.array(TYPE_HIGH)
BYTES = np.maximum(1, BITS // 8)
IMMEDIATE, LRM, BUS, WINDOW = 0, 1, 2, 3
X_LANE, LAST_LANE = 3, 7


class Action(IntEnum):
    """The steps of an operand's expression, on a stack."""

    PUSH = 0
    ADD_COUNTER = 1  # value: factor * COUNTERS + counter
    ADD_SCALED = 2
    DIVIDE = 3
    REMAINDER = 4
    MIN = 5
    MAX = 6


COUNTERS = 32  # counter 0 is the core, and the loops follow, outermost first
LRM_SPACE = len(Space)  # `reach` and `sizes` have an entry for each Space, and this one
UNKNOWN = -1  # a cycle that the timeline has not reached
EVERY_CORE = -1
NEVER = -1  # an edge to a signal that the program never gives


class Fault(IntEnum):
    NONE = 0
    OUTSIDE = 1
    COUNT = 2
    GRID = 3
    GROUPS = 4
    VIEW = 5
    OVERLAP = 6
    VALUE = 7
    ROW = 8
    EACH = 9


PROBLEMS = {
    Fault.COUNT: "a count is below 1, or larger than the memory that it fills",
    Fault.GRID: "its grid needs more PEs than the array has, or `active` is not within `shape`",
    Fault.GROUPS: "its groups do not fit the array as rectangles, or `on` and `from` differ in shape",
    Fault.VIEW: "a view is too large, is empty, or has a fill that its type cannot hold",
    Fault.OVERLAP: "dst overlaps a source that it would overwrite before reading",
    Fault.VALUE: "a shift, zero point, fill, block or window is out of range",
    Fault.ROW: "a vector reaches past its row of LRM: raise the grid's pitch, or lrm_size",
    Fault.EACH: "`each` does not give the elements that `k` and `n` call for",
}
