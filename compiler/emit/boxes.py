"""The bytes of L2M that one run of an emitted instruction touches, and whether two runs can meet."""

from collections.abc import Mapping
from typing import NamedTuple

from ...isa.expr import Int, bounds
from ...isa.syntax import Indexed, Statement
from ...isa.table import ELEMENT_LANES, PE_LANES
from ...isa.types import Type
from .writer import Op


class Box(NamedTuple):
    first: int  # its lowest address
    element_bytes: int
    axes: tuple[tuple[int, int], ...]  # each a stride in bytes, and a count

    def span(self, period: int) -> int:
        """The bytes that it extends over, if addresses a multiple of `period` apart count as one."""
        return self.element_bytes + sum(s * (n - 1) for s, n in self.axes if s % period)

    def is_apart_from(self, other: "Box") -> bool:
        """Two parts of one tensor that differ along an axis do so modulo the stride of the next."""
        for period in {1 << 62, *(stride for stride, _ in (*self.axes, *other.axes) if stride)}:
            distance = (other.first - self.first) % period
            if self.span(period) <= distance <= period - other.span(period):
                return True
        return False


def box_of(op: Op, key: str, run: int, declared: Mapping[str, Statement]) -> Box:
    """Holds all that the operand `key` of a load, a store or a matmul touches in the given run."""
    operands, ranges = op.statement.operands, dict[str, tuple[int, int]]()
    for loop in reversed(op.loops):
        run, turn = divmod(run, loop.trips)
        ranges[loop.name] = turn, turn

    def value(expression: Int) -> int:
        return bounds(expression, ranges)[0]

    grid = declared[operands["on"].name].operands
    for lanes, counts in (
        (PE_LANES, grid.get("active", grid["shape"])),
        (ELEMENT_LANES, operands["each"]),
    ):
        ranges |= {lane: (0, value(count) - 1) for lane, count in zip(lanes, counts, strict=False)}
    element: Indexed = operands[key]
    view = declared[element.name].operands
    first, axes = value(view["base"]), []
    for index, size, stride in zip(element.indices, view["shape"], view["strides"], strict=True):
        low, high = (min(max(end, 0), value(size) - 1) for end in bounds(index, ranges))
        first += min(low * stride, high * stride)
        axes.append((abs(stride), high - low + 1))
    return Box(first, Type[view["type"].name].bytes, tuple(axes))
