"""Lays a tile on the mesh: a PE for each position, and windows collected over the links."""

from typing import Any

from ....isa.expr import Int, variable
from ....isa.syntax import Indexed
from ....isa.table import ELEMENT_LANES, PE_LANES
from ...schedule.tiling import DOUBLE, link_axes
from ..operands import GROUP, Operands, vector
from ..writer import Op, turn_of

_Y, _X = 2, 3  # axes of a grid
_USUAL_WINDOW = {"offset": (0, 0), "step": (1, 1), "stride": (1, 1), "fill": 0}


class MeshMapping:
    def __init__(self, operands: Operands) -> None:
        self.operands, self.name, self.writer = operands, operands.name, operands.views.writer
        self.cursor, self.tiling, self.nest = operands.cursor, operands.tiling, operands.nest
        self.links = (link_axes(self.nest) or ()) if self.tiling.spans else ()
        self.spread = self.nest.positions[-3:]  # the dims that lie along z, y and x

        tiling, ones = self.tiling, [1] * (3 - len(self.spread))
        shape = [tiling.groups, *ones, *(tiling.tile[dim] for dim in self.spread)]
        active = [tiling.groups, *ones, *(self.cursor.counts[dim] for dim in self.spread)]
        holding = list(active)  # the PEs that hold input: with links, also those of the halo
        for axis, link, span, whole in zip(
            (_Y, _X), self.links, tiling.spans, tiling.whole, strict=False
        ):
            shape[axis] = max(shape[axis], span)
            holding[axis] = span if whole else active[axis] + link.halo
        self.grid = self._declare("pes", shape, active)
        self.holding = self._declare("halo", shape, holding) if holding != active else self.grid

    def _declare(self, name: str, shape: list[Int], used: list[Int]) -> Int:
        partly: dict[str, Any] = {"active": tuple(used)} if used != shape else {}
        return self.writer.declare(".grid", f"{self.name}.{name}", shape=tuple(shape), **partly)

    def _dims_within_a_pe(self, step: int) -> list[int]:
        nest, taps = self.nest, [link.tap for link in self.links if step == 0]
        dims = [dim for dim in nest.reduced if step < nest.reduction and dim not in taps]
        if step > nest.reduction or not nest.is_product:
            dims.append(nest.channel)
        return [dim for dim in dims if self.tiling.tile[dim] > 1]

    def _flow(self, step: int) -> tuple[Indexed, tuple[Int, ...]]:
        """A load's or a store's tensor, and its `each`."""
        nest, tiling, cursor = self.nest, self.tiling, self.cursor
        pe_lanes = map(variable, PE_LANES[len(PE_LANES) - len(self.spread) :])
        lanes: dict[int, Int] = dict(zip(self.spread, pe_lanes, strict=True))
        lanes[nest.channel] = GROUP * tiling.n
        unused, each, patches = map(variable, ELEMENT_LANES), list[Int](), {}
        # With links a PE loads its own patch, stride by stride, and not its window.
        for link, whole in zip(self.links if step == 0 else (), tiling.whole, strict=False):
            if link.axis >= 0:
                first = 0 if whole else cursor.origins[link.position] * link.stride + link.offset
                patches[link.axis] = lanes[link.position] * link.stride + first
            if link.stride > 1:
                patches[link.axis] += next(unused)
                each.append(link.stride)
        for dim in self._dims_within_a_pe(step):
            lanes[dim] = lanes.get(dim, 0) + next(unused)
            each.append(tiling.n if dim == nest.channel else cursor.counts[dim])
        return self.operands.element(step, lanes, patches), tuple(each) or (1,)

    def _shift(self, patch: Indexed) -> Op:
        links = self.links
        offsets = (
            link.offset if whole else 0
            for link, whole in zip(links, self.tiling.whole, strict=True)
        )
        window = {
            "offset": tuple(offsets),
            "step": tuple(link.step for link in links),
            "stride": tuple(link.stride for link in links),
            "fill": self.nest.accesses[0].fill,
        }
        operands = {
            "dst": self.operands.result(0, self.writer.loops),
            "a": patch,
            "n": self.tiling.window_elements,
            "on": self.grid,
            "from": self.holding,
            "taps": tuple(link.taps for link in links),
            **{key: value for key, value in window.items() if value != _USUAL_WINDOW[key]},
        }
        return self.writer.op("shift", f"{self.name}.shift", **operands)

    def load(self, step: int) -> list[Op]:
        (source, each), loops = self._flow(step), self.writer.loops
        semaphore = f"{self.name}.load{step}"
        if step or not self.links:
            slot = self.operands.result(step, loops)
            return [
                self.writer.op("load", semaphore, dst=slot, src=source, each=each, on=self.grid)
            ]
        address = self.operands.first_free_lrm + turn_of(loops) % DOUBLE * self.tiling.patch_bytes
        patch = vector("lrm", self.nest.steps[0].type, address)
        load = self.writer.op("load", semaphore, dst=patch, src=source, each=each, on=self.holding)
        return [load, self._shift(patch)]

    def store(self, step: int) -> Op:
        sources, (target, each) = self.operands.sources(step), self._flow(step)
        return self.writer.op(
            "store", f"{self.name}.store", dst=target, **sources, each=each, on=self.grid
        )
