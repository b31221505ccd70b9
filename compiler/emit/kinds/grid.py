"""What all kinds share in laying out a tile: a grid of positions, each loaded and stored by itself."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

from ....isa.expr import Int, variable
from ....isa.syntax import Indexed
from ....isa.table import ELEMENT_LANES, PE_LANES
from ...nests.windows import fold_axis
from ..operands import Operands
from ..writer import Op


class Run(NamedTuple):
    """Elements of one position, along a dim."""

    dim: int
    length: Int
    stride: int = 1


class GridMapping:
    """Made once the loops over positions are open. A kind declares `grid`, the instructions' `on`."""

    grid: Int

    def __init__(self, operands: Operands) -> None:
        self.operands, self.name, self.writer = operands, operands.name, operands.views.writer
        self.cursor, self.tiling, self.nest = operands.cursor, operands.tiling, operands.nest
        tiling, dims, counts = self.tiling, self.tiling.grid_dims, self.cursor.counts
        ones = [1] * (3 - len(dims))
        self.shape = [
            tiling.groups,
            *ones,
            *(tiling.tile[dim] // tiling.patch(dim) for dim in dims),
        ]
        self.active = [tiling.groups, *ones, *(counts[dim] for dim in dims)]
        if tiling.fold > 1:
            self.active[-1] //= tiling.fold
        if tiling.group_dim in self.nest.spread and tiling.group_dim is not None:
            self.active[0] = counts[tiling.group_dim]

    def declare(self, name: str, used: list[Int], **options: Any) -> Int:
        partly: dict[str, Any] = {"active": tuple(used)} if used != self.shape else {}
        return self.writer.declare(
            ".grid", f"{self.name}.{name}", shape=tuple(self.shape), **partly, **options
        )

    def _folded_tap(self, step: int) -> Run | None:
        """The one row of taps that covers the windows of a fold's columns."""
        axis = fold_axis(self.nest) if step == 0 and self.tiling.fold > 1 else None
        return Run(axis.tap, axis.span(self.tiling.fold)) if axis and axis.tap >= 0 else None

    def runs_of_a_tile(self, step: int) -> list[Run]:
        nest, tiling = self.nest, self.tiling
        taps = [link.tap for link in tiling.window]  # those come over the links
        dims = [dim for dim in nest.reduced if step < nest.reduction and dim not in taps]
        runs = [Run(dim, self.cursor.counts[dim]) for dim in dims]
        if step > nest.reduction or not nest.is_product:
            runs.append(Run(nest.channel, tiling.n))
        if (tap := self._folded_tap(step)) is not None:
            runs = [tap if run.dim == tap.dim else run for run in runs]
        return [run for run in runs if tiling.tile[run.dim] > 1 or run is tap]

    def elements(
        self,
        step: int,
        runs: Iterable[Run],
        offsets: Mapping[int, Int] = {},
        around_patch: Sequence[Run] = (),
    ) -> tuple[Indexed, tuple[Int, ...]]:
        """A step's tensor, indexed by lanes, and its `each`. LRM has the `runs` of each place in the patch in turn."""
        tiling, lanes, each = self.tiling, self.operands.group_lanes(), list[Int]()

        def next_lane(count: Int) -> Int:
            each.append(count)
            return variable(ELEMENT_LANES[len(each) - 1])

        def move(dim: int, distance: Int) -> None:
            lanes[dim] = lanes.get(dim, 0) + distance

        for dim, offset in offsets.items():
            move(dim, offset)
        for dim, count, stride in around_patch:
            move(dim, stride * next_lane(count))
        links = {link.position: link for link in (tiling.window if step == 0 else ())}
        dims, patches = tiling.grid_dims, dict[int, Int]()
        for dim, lane in zip(dims, PE_LANES[len(PE_LANES) - len(dims) :], strict=True):
            move(dim, variable(lane) * tiling.patch(dim))
            link = links.get(dim)
            side = tiling.patch(dim) * (link.stride if link else 1)
            within = next_lane(side) if side > 1 and not self._folded_tap(step) else 0
            if link:  # a PE loads its own patch, stride by stride, and not its window
                first = self.cursor.origins[dim] * link.stride + link.offset * (
                    not tiling.is_whole(link)
                )
                patches[link.axis] = lanes[dim] * link.stride + first + within
            else:
                move(dim, within)
        for dim, count, stride in runs:
            move(dim, stride * next_lane(count))
        return self.operands.element(step, lanes, patches), tuple(each) or (1,)

    def flow(self, step: int) -> tuple[Indexed, tuple[Int, ...]]:
        return self.elements(step, self.runs_of_a_tile(step))

    def load(self, step: int) -> Op | None:
        """Brings one tile to where the step's readers, or its shift, look for it."""
        (source, each), slot = self.flow(step), self.operands.result(step, self.writer.loops)
        semaphore = f"{self.name}.load{step}"
        return self.writer.op("load", semaphore, dst=slot, src=source, each=each, on=self.grid)

    def shift(self, patch: Indexed) -> Op:
        """Collects the first step's window from the neighbours' patches."""
        raise NotImplementedError

    def gather(self, windows: Indexed, address: int) -> Op:
        """Stores the first step's windows in L2M, where the matrix unit then reads each as one row."""
        raise NotImplementedError

    def beside(self, step: int, operands: dict[str, Any]) -> Op:
        """The vector unit's part of a product, whose matrix unit's part has these operands."""
        raise NotImplementedError

    def in_halves(self) -> AbstractContextManager[None]:
        """What is written inside runs on half of the positions, and then on the rest."""
        raise NotImplementedError

    def grid_of(self, step: int) -> Int:
        return self.grid

    def instruction(self, step: int) -> tuple[str, dict[str, Any]]:
        """The mnemonic of a step that computes, and its sources."""
        return self.nest.steps[step].op, self.operands.sources(step)
