"""One tiled nest as loops of instructions."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from itertools import accumulate
from math import prod
from typing import Any

from ...isa.expr import Int, least, variable
from ...isa.syntax import Indexed
from ...isa.table import ELEMENT_LANES, PE_LANES
from ...isa.types import Type
from ..lower.nests import PerChannel, Result, Source
from ..lower.terms import Role
from ..schedule.lrm import plan_lrm
from ..schedule.plan import Member
from ..schedule.tiling import Level, link_axes
from .descriptors import Descriptors
from .feeds import Feed
from .staging import StagedBox, coordinate, load_options
from .writer import Op, turn_of

_GROUP = variable("@g")


def _vector(place: str, element: Type, address: Int) -> Indexed:
    return Indexed(f"{place}.{element.name}", (address,))


class NestEmitter:
    def __init__(
        self,
        views: Descriptors,
        name: str,
        member: Member,
        base: int,
        feeds: Sequence[Feed],
        starts: Mapping[int, Int],
    ) -> None:
        self.views, self.writer, self.name, self.member, self.base = (
            views,
            views.writer,
            name,
            member,
            base,
        )
        self.tiling, self.nest = member.tiling, member.tiling.nest
        self.feeds = {feed.stream.kind: feed for feed in feeds}
        self.lrm = plan_lrm(self.nest)
        self.links = (link_axes(self.nest) or ()) if self.tiling.spans else ()
        # For each dim, as the loops are entered: where this tile starts, and how much of it is real.
        self.origins: list[Int] = [starts.get(dim, 0) for dim in range(len(self.nest.dims))]
        self.counts: list[Int] = [
            self.tiling.extent(dim, Level.INNER) for dim in range(len(self.nest.dims))
        ]
        self.ends = {
            dim: start + self.tiling.sizes[dim]
            for dim, start in starts.items()
            if dim == self.nest.channel
        }
        self.channel_tile: Int = 0  # among all of the nest's
        self.tile_in_slab: Int = 0
        self.k_tile: Int = 0
        self.grid: Int = 0
        self.ops: dict[int, Op] = {}
        self.results: dict[int, Indexed] = {}
        self.boxes: dict[int, StagedBox] = {}
        self.transfers: dict[int, Op] = {}
        self.shift: Op | None = None
        slots = self.lrm.slots
        self.copies = [
            1 if self.links and number == 0 else slot.copies for number, slot in enumerate(slots)
        ]
        sizes = [
            size * copies for size, copies in zip(self.tiling.slot_bytes, self.copies, strict=True)
        ]
        # Wide slots first, which keeps the accumulators aligned.
        order = sorted(range(len(slots)), key=lambda slot: -slots[slot].element_bytes)
        self.slot_address = dict(
            zip(order, accumulate((sizes[slot] for slot in order), initial=0), strict=False)
        )
        self.patch_address = sum(sizes)

    def emit(self) -> None:
        nest, tiling = self.nest, self.tiling
        with ExitStack() as loops:
            for dim in nest.with_role(Role.OUTER):
                self.channel_tile = self.channel_tile * tiling.trips[dim] + self.open(
                    loops, "o", dim
                )
            self.reach(Level.WHOLE)
            trips, width = tiling.trips[nest.channel], tiling.groups * tiling.n
            slab = loops.enter_context(self.writer.loop("s", trips // tiling.slab))
            self.origins[nest.channel] += slab * tiling.slab * width
            self.reach(Level.SLAB)
            for dim in nest.positions[:-1]:
                self.open(loops, "p", dim)
            self.reach(Level.ROW)
            for dim in nest.positions[-1:]:
                self.open(loops, "p", dim)
            self.declare_grid()
            # With one k tile, a product's input stays in LRM for all of the slab's channels.
            self.stationary = nest.is_product and tiling.k_tiles == 1
            self.reach(Level.TILE)
            if self.stationary:
                self.steps(range(nest.reduction))
            self.tile_in_slab = loops.enter_context(self.writer.loop("c", tiling.slab))
            self.channel_tile = self.channel_tile * trips + slab * tiling.slab + self.tile_in_slab
            self.origins[nest.channel] += self.tile_in_slab * width
            self.channel_loops = self.writer.loops
            self.reach(Level.CHANNELS)
            with ExitStack() as k_loops:
                for dim in nest.reduced:
                    self.k_tile = self.k_tile * tiling.trips[dim] + self.open(k_loops, "k", dim)
                self.reach(Level.INNER)
                self.steps(range(nest.reduction if self.stationary else 0, nest.reduction + 1))
            self.cascade(step for step in self.member.staging if step > nest.reduction)
            self.steps(range(nest.reduction + 1, len(nest.steps)))
            last = len(nest.steps) - 1
            if last in self.boxes:
                self.transfers[last] = self.boxes[last].write(self.counts, self.ends)
        self.order()

    def open(self, loops: ExitStack, prefix: str, dim: int) -> Int:
        tiling = self.tiling
        counter = loops.enter_context(self.writer.loop(f"{prefix}{dim}", tiling.trips[dim]))
        self.origins[dim] += counter * tiling.tile[dim]
        padded = prefix == "k" and self.nest.steps[self.nest.reduction].op.startswith("mac")
        if tiling.sizes[dim] % tiling.tile[dim] and not padded:
            self.counts[dim] = least(
                tiling.tile[dim], tiling.sizes[dim] - counter * tiling.tile[dim]
            )
        return counter

    def reach(self, level: Level) -> None:
        """Refills whatever is refilled at this level."""

        def level_of(step: int) -> Level:
            wanted = self.tiling.staging_level(step)
            return (
                min(wanted, Level.TILE)
                if level >= Level.TILE and self.stationary and step < self.nest.reduction
                else wanted
            )

        self.cascade(
            step
            for step in self.member.staging
            if step <= self.nest.reduction and level_of(step) is level
        )
        for feed in self.feeds.values():
            if level is feed.stream.level:
                feed.unit_loops = self.writer.loops
            # A slab comes in parts, so that it does not hold up the tiles' own reads.
            if not feed.stream.is_whole and level is max(feed.stream.level, Level.TILE):
                feed.emit_refill(self.writer)

    def cascade(self, steps: Any) -> None:
        for step in steps:
            box = StagedBox(
                self.views,
                f"{self.name}.t{step}",
                self.tiling,
                step,
                self.member.staging[step],
                self.base,
                self.origins,
            )
            self.boxes[step] = box
            if step < len(self.nest.steps) - 1:
                self.transfers[step] = box.read()

    def declare_grid(self) -> None:
        lanes = self.nest.positions[-3:]
        ones = [1] * (3 - len(lanes))
        shape = [self.tiling.groups, *ones, *(self.tiling.tile[dim] for dim in lanes)]
        active = [self.tiling.groups, *ones, *(self.counts[dim] for dim in lanes)]
        holding = list(active)
        for axis, link, span, whole in zip(
            (2, 3), self.links, self.tiling.spans, self.tiling.whole, strict=False
        ):
            shape[axis] = max(shape[axis], span)
            holding[axis] = span if whole else active[axis] + link.halo

        def declare(name: str, used: list[Int]) -> Int:
            partly: dict[str, Any] = {"active": tuple(used)} if used != shape else {}
            return self.writer.declare(".grid", name, shape=tuple(shape), **partly)

        self.grid = declare(f"{self.name}.pes", active)
        self.holding = declare(f"{self.name}.halo", holding) if holding != active else self.grid

    def element(
        self, step: int, lanes: Mapping[int, Int], axes: Mapping[int, Int] | None = None
    ) -> Indexed:
        """The step's tensor, indexed by this tile's origins plus `lanes` for each dim."""
        access, name = self.nest.accesses[step], f"{self.name}.t{step}"
        if step not in self.boxes:
            written = step == len(self.nest.steps) - 1
            self.views.home(name, access.view, written, **load_options(access))
        places = [origin + lanes.get(dim, 0) for dim, origin in enumerate(self.origins)]
        index = [coordinate(i, places) // i.divisor for i in access.index]
        return Indexed(
            name, tuple((axes or {}).get(axis, place) for axis, place in enumerate(index))
        )

    def flow_operands(self, step: int) -> tuple[Indexed, tuple[Int, ...]]:
        nest, tiling = self.nest, self.tiling
        spread = nest.positions[-3:]
        lanes: dict[int, Int] = dict(
            zip(spread, map(variable, PE_LANES[4 - len(spread) :]), strict=True)
        )
        lanes[nest.channel] = _GROUP * tiling.n
        links = self.links if step == 0 else ()
        dims = [
            dim
            for dim in nest.reduced
            if step < nest.reduction and dim not in [link.tap for link in links]
        ]
        dims = [
            dim
            for dim in dims + [nest.channel] * (step > nest.reduction or not nest.is_product)
            if tiling.tile[dim] > 1
        ]
        names, each, axes = iter(map(variable, ELEMENT_LANES)), list[Int](), {}
        for link, whole in zip(links, tiling.whole, strict=False):
            if link.axis >= 0:
                axes[link.axis] = lanes[link.position] * link.stride + (
                    0 if whole else self.origins[link.position] * link.stride + link.offset
                )
            if link.stride > 1:
                axes[link.axis] += next(names)
                each.append(link.stride)
        for dim in dims:
            lanes[dim] = lanes.get(dim, 0) + next(names)
            each.append(tiling.n if dim == nest.channel else self.counts[dim])
        return self.element(step, lanes, axes), tuple(each) or (1,)

    def result(self, step: int) -> Indexed:
        slot = self.lrm.slot_of[step]
        loops = self.channel_loops if step == self.nest.reduction else self.writer.loops
        address = (
            self.slot_address[slot]
            + turn_of(loops) % self.copies[slot] * self.tiling.slot_bytes[slot]
        )
        self.results[step] = _vector("lrm", self.nest.steps[step].type, address)
        return self.results[step]

    def source(self, source: Source) -> Indexed | int:
        if isinstance(source, Result):
            return self.results[source.step]
        if not isinstance(source, PerChannel):
            return source
        vectors = self.nest.per_channel
        before = sum(vector.type.bytes for vector in vectors[: vectors.index(source)])
        address = self.feeds["parameters"].tile_address(*self.tile_of("parameters"))
        return _vector("bus", source.type, address + before * self.tiling.groups * self.tiling.n)

    def tile_of(self, kind: str) -> tuple[Int, Int]:
        """The current tile of a stream: among all, and within its unit."""
        if kind == "tables":
            return 0, 0
        depth, k_tile = (self.tiling.k_tiles, self.k_tile) if kind == "weights" else (1, 0)
        return (
            self.channel_tile * depth + k_tile,
            0 if self.tiling.streamed else self.tile_in_slab * depth + k_tile,
        )

    def load(self, step: int) -> Op:
        source, each = self.flow_operands(step)
        semaphore = f"{self.name}.load{step}"
        if step or not self.links:
            return self.writer.op(
                "load", semaphore, dst=self.result(step), src=source, each=each, on=self.grid
            )
        tiling, links = self.tiling, self.links
        patch = _vector(
            "lrm",
            self.nest.steps[0].type,
            self.patch_address + turn_of(self.writer.loops) % 2 * tiling.patch_bytes,
        )
        load = self.writer.op("load", semaphore, dst=patch, src=source, each=each, on=self.holding)
        window = {
            "offset": tuple(
                link.offset if whole else 0 for link, whole in zip(links, tiling.whole, strict=True)
            ),
            "step": tuple(link.step for link in links),
            "stride": tuple(link.stride for link in links),
            "fill": self.nest.accesses[0].fill,
        }
        unusual = {
            key: value
            for key, value in window.items()
            if value != {"offset": (0, 0), "fill": 0}.get(key, (1, 1))
        }
        self.shift = self.writer.op(
            "shift", f"{self.name}.shift", dst=self.result(0), a=patch, n=tiling.window_elements, on=self.grid,
            **{"from": self.holding}, taps=tuple(link.taps for link in links), **unusual,
        )  # fmt: skip
        return load

    def reduction_operands(self, number: int) -> dict[str, Any]:
        nest, tiling, step = self.nest, self.tiling, self.nest.steps[number]
        operands: dict[str, Any] = {}
        if step.weights:
            address = self.feeds["weights"].tile_address(*self.tile_of("weights"))
            operands["b"] = _vector("bus", step.weights.type, address)
            if step.weights.block:
                operands["c"] = _vector(
                    "bus", Type.i32, address + tiling.weight_tile_bytes - tiling.block_word_bytes
                )
                operands["block"] = step.weights.block
        elif step.access:
            lanes = {
                nest.channel: _GROUP * tiling.n + variable("@j"),
                **dict.fromkeys(nest.reduced[-1:], variable("@i")),
            }
            operands["b"] = self.element(number, lanes)
        operands["k"] = prod(self.counts[dim] for dim in nest.reduced)
        return {**operands, **({"keep": self.k_tile} if self.k_tile != 0 else {})}

    def steps(self, numbers: range) -> None:
        nest = self.nest
        for number in numbers:
            step = nest.steps[number]
            if step.op == "load":
                self.ops[number] = self.load(number)
                continue
            operands: dict[str, Any] = dict(
                zip("abc", map(self.source, step.sources), strict=False)
            )
            if step.op == "store":
                target, each = self.flow_operands(number)
                self.ops[number] = self.writer.op(
                    "store", f"{self.name}.store", dst=target, **operands, each=each, on=self.grid
                )
                continue
            if number == nest.reduction:
                operands |= self.reduction_operands(number)
            if step.table is not None:
                before = sum(table.nbytes for other, table in nest.tables.items() if other < number)
                element = step.type if step.op == "lookup" else Type.i32
                operands["b"] = _vector("bus", element, self.feeds["tables"].address + before)
            count = self.tiling.n * (
                prod(self.counts[dim] for dim in nest.reduced) if number < nest.reduction else 1
            )
            self.ops[number] = self.writer.op(
                step.op,
                f"{self.name}.step{number}",
                dst=self.result(number),
                **operands,
                n=count,
                on=self.grid,
                **step.operands,
            )

    def order(self) -> None:
        """Adds the waits between this nest's own instructions."""
        nest, ops, last = self.nest, self.ops, len(self.nest.steps) - 1

        def pipe(producer: Op, first: Op, final: Op, copies: int) -> None:
            first.after(producer)
            producer.after(final, copies)

        for number, step in enumerate(nest.steps[:-1]):
            first, final = ops[self.lrm.first_use[number]], ops[self.lrm.last_use[number]]
            if number == 0 and self.shift:
                pipe(ops[0], self.shift, self.shift, 2)
            elif step.op == "load" or final is ops[last]:
                pipe(ops[number], first, final, 2)
        for number, transfer in self.transfers.items():
            producer, consumer = (
                (ops[number], transfer) if number == last else (transfer, ops[number])
            )
            pipe(producer, consumer, consumer, self.boxes[number].copies)
        users = {
            "weights": [nest.reduction],
            "tables": list(nest.tables),
            "parameters": [
                n
                for n, step in enumerate(nest.steps)
                if any(isinstance(s, PerChannel) for s in step.sources)
            ],
        }
        for kind, feed in self.feeds.items():
            feed.order(ops[users[kind][0]], ops[users[kind][-1]], *self.tile_of(kind))

    @property
    def store(self) -> Op:
        return self.ops[len(self.nest.steps) - 1]

    @property
    def openers(self) -> list[Op]:
        """The instructions that write LRM before any other of this nest has run."""
        steps = self.nest.steps
        loads = [n for n, step in enumerate(steps) if step.op == "load"]
        first = next(n for n, step in enumerate(steps) if step.op != "load")
        is_fed = any(isinstance(source, Result) for source in steps[first].sources)
        return [self.ops[n] for n in loads[:1] + [first] * (not is_fed)]
