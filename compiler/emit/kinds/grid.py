"""What all kinds share in laying out a tile: a grid of positions, each loaded and stored by itself."""

from collections.abc import Iterable, Iterator
from typing import Any

from ....isa.expr import Int, variable
from ....isa.syntax import Indexed
from ....isa.table import ELEMENT_LANES, PE_LANES
from ..operands import GROUP, Operands
from ..writer import Op


class GridMapping:
    """Made once the loops over positions are open. A kind declares `grid`, the instructions' `on`."""

    grid: Int

    def __init__(self, operands: Operands) -> None:
        self.operands, self.name, self.writer = operands, operands.name, operands.views.writer
        self.cursor, self.tiling, self.nest = operands.cursor, operands.tiling, operands.nest
        self.spread = self.nest.positions[-3:]  # the dims that lie along z, y and x
        tiling, ones = self.tiling, [1] * (3 - len(self.spread))
        self.shape = [tiling.groups, *ones, *(tiling.tile[dim] for dim in self.spread)]
        self.active = [tiling.groups, *ones, *(self.cursor.counts[dim] for dim in self.spread)]

    def declare(self, name: str, used: list[Int], **options: Any) -> Int:
        partly: dict[str, Any] = {"active": tuple(used)} if used != self.shape else {}
        return self.writer.declare(
            ".grid", f"{self.name}.{name}", shape=tuple(self.shape), **partly, **options
        )

    def position_lanes(self) -> dict[int, Int]:
        lanes = map(variable, PE_LANES[len(PE_LANES) - len(self.spread) :])
        return {
            **dict(zip(self.spread, lanes, strict=True)),
            self.nest.channel: GROUP * self.tiling.n,
        }

    def dims_within_a_position(self, step: int) -> list[int]:
        nest = self.nest
        dims = list(nest.reduced) if step < nest.reduction else []
        if step > nest.reduction or not nest.is_product:
            dims.append(nest.channel)
        return [dim for dim in dims if self.tiling.tile[dim] > 1]

    def add_lanes(
        self, lanes: dict[int, Int], dims: Iterable[int], unused: Iterator[Int]
    ) -> list[Int]:
        """Gives each dim the next of the element lanes, and returns their counts."""
        each = []
        for dim in dims:
            lanes[dim] = lanes.get(dim, 0) + next(unused)
            each.append(self.tiling.n if dim == self.nest.channel else self.cursor.counts[dim])
        return each

    def flow(self, step: int) -> tuple[Indexed, tuple[Int, ...]]:
        """A load's or a store's tensor, and its `each`."""
        lanes = self.position_lanes()
        each = self.add_lanes(
            lanes, self.dims_within_a_position(step), map(variable, ELEMENT_LANES)
        )
        return self.operands.element(step, lanes), tuple(each) or (1,)

    def load(self, step: int) -> list[Op]:
        """The load, and any instruction that then brings the data to the step's slot."""
        (source, each), slot = self.flow(step), self.operands.result(step, self.writer.loops)
        semaphore = f"{self.name}.load{step}"
        return [self.writer.op("load", semaphore, dst=slot, src=source, each=each, on=self.grid)]

    def instruction(self, step: int) -> tuple[str, dict[str, Any]]:
        """The mnemonic of a step that computes, and its sources."""
        return self.nest.steps[step].op, self.operands.sources(step)

    def store(self, step: int) -> Op:
        sources, (target, each) = self.operands.sources(step), self.flow(step)
        return self.writer.op(
            "store", f"{self.name}.store", dst=target, **sources, each=each, on=self.grid
        )
