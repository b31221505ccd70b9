"""One tiled nest as loops of instructions. `plan/tiling.py` draws the loops."""

from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from math import prod

from ...isa.expr import Int, least
from ...isa.table import Duty
from ..nests.ir import Result, Role
from ..place.l2m import Member
from ..plan.fusion import line_dim
from ..plan.halves import stretches_of
from ..plan.slots import Unit
from ..plan.tiling import PARTIAL, Level
from .kinds import GridMapping, Run
from .operands import Operands
from .staging import StagedBox
from .waits.within import Emitted
from .writer import HALF, Loop, Op


class NestEmitter:
    def __init__(
        self, operands: Operands, member: Member, base: int, limits: Mapping[int, Int]
    ) -> None:
        """`base` is the address in L2M from which the member's offsets count.

        Tiles that start at a dim's entry in `limits`, or later, are left out.
        """
        self.limits = limits
        self.operands, self.member, self.base = operands, member, base
        self.name, self.writer, self.cursor = operands.name, operands.views.writer, operands.cursor
        self.tiling, self.nest = member.tiling, member.tiling.nest
        self.emitted = Emitted(operands)
        # With one k tile, a product's input stays in LRM for all of the slab's channels.
        self.is_stationary = self.nest.is_product and self.tiling.k_tiles == 1
        self.channel_loops: tuple[Loop, ...] = ()  # the accumulator changes with each turn of these

    def emit(self, mapping_for: type[GridMapping]) -> Emitted:
        nest, tiling, cursor = self.nest, self.tiling, self.cursor
        trips, positions = tiling.trips[nest.channel], tiling.position_loops
        with ExitStack() as loops:
            outer = self.open(loops, "o", nest.with_role(Role.OUTER))
            self.refill(Level.WHOLE)
            self.open(loops, "p", positions[: tiling.outside])
            slab = loops.enter_context(self.writer.loop("s", trips // tiling.slab))
            cursor.origins[nest.channel] += slab * tiling.slab * tiling.channels
            self.refill(Level.SLAB)
            self.open(loops, "p", positions[tiling.outside : -1])
            self.refill(Level.STRIPE)
            self.open(loops, "p", positions[-1:])
            self.mapping = mapping_for(self.operands)
            self.refill(Level.TILE)
            self.position_tile(outer * trips + slab * tiling.slab)
        return self.emitted

    def position_tile(self, first_channel_tile: Int) -> None:
        """A fused nest has one, and moves its locals around it."""
        nest, tiling, cursor, fused = self.nest, self.tiling, self.cursor, self.tiling.fused
        for step in fused.member.loads if fused else ():
            self.load_local(step)
        origins = list(cursor.origins)
        if not (fused and fused.member.copies_only):
            with self.writer.loop("f", tiling.places) as cursor.place:
                if self.is_stationary:
                    self.steps(range(nest.reduction))
                with self.writer.loop("c", tiling.slab) as cursor.tile_in_slab:
                    cursor.channel_tile = first_channel_tile + cursor.tile_in_slab
                    cursor.origins[nest.channel] += cursor.tile_in_slab * tiling.channels
                    with self.writer.when(self.is_needed([nest.channel])):
                        self.channel_tile()
        if fused:
            cursor.origins = origins
            if nest.store in fused.moved:
                self.store_local()
            else:
                self.probe_local()

    def channel_tile(self) -> None:
        """The loops over k, then the epilogue and the store."""
        nest, cursor, self.channel_loops = self.nest, self.cursor, self.writer.loops
        self.refill_constants(Level.CHANNELS)
        with ExitStack() as loops:
            # A product's last k tile is padded, as its weights are.
            is_padded = nest.steps[nest.reduction].duty is Duty.multiply
            cursor.k_tile = self.open(loops, "k", nest.reduced, is_padded)
            loops.enter_context(self.writer.when(self.is_needed(nest.reduced)))
            self.refill(Level.INNER)
            self.steps(range(nest.reduction if self.is_stationary else 0, nest.reduction + 1))
        if self.tiling.combines:
            self.combine()
        self.stage_inputs(Level.CHANNELS)
        if not self.tiling.fused and nest.store in self.member.staging:
            self.declare_staging(nest.store)
        self.epilogue()
        if not self.tiling.fused:
            sources, (target, each) = (
                self.operands.sources(nest.store),
                self.mapping.flow(nest.store),
            )
            self.store(dst=target, **sources, each=each)
            self.write()

    def is_needed(self, dims: Iterable[int]) -> Int | None:
        limited = (dim for dim in dims if dim in self.limits and self.tiling.trips[dim] > 1)
        return next((self.limits[dim] - self.cursor.origins[dim] for dim in limited), None)

    def open(
        self, loops: ExitStack, prefix: str, dims: Iterable[int], is_padded: bool = False
    ) -> Int:
        """Opens a loop over each dim's tiles, and gives the number of the tile among all of theirs."""
        tiling, cursor = self.tiling, self.cursor
        number: Int = 0
        for dim in dims:
            size, width = tiling.sizes[dim], tiling.width(dim)
            counter = loops.enter_context(self.writer.loop(f"{prefix}{dim}", tiling.trips[dim]))
            cursor.origins[dim] += counter * width
            if size % width and not is_padded:
                cursor.counts[dim] = least(width, size - counter * width)
            number = number * tiling.trips[dim] + counter
        return number

    def staging_level(self, step: int) -> Level:
        level = self.tiling.staging_level(step)
        is_hoisted = self.is_stationary and step < self.nest.reduction
        return min(level, Level.TILE) if is_hoisted else level

    def refill(self, level: Level) -> None:
        """Reads the inputs and the constants that are due at this level."""
        self.stage_inputs(level)
        self.refill_constants(level)

    def stage_inputs(self, level: Level) -> None:
        for step in self.member.staging:
            if step != self.nest.store and self.staging_level(step) is level:
                self.emitted.transfers[step] = self.declare_staging(step).read()

    def refill_constants(self, level: Level) -> None:
        # A slab comes in parts, so that it does not hold up the tiles' own reads.
        reads_each_k = any(self.staging_level(step) is Level.INNER for step in self.member.staging)
        for feed in self.operands.feeds.values():
            if level is feed.stream.level:
                feed.unit_loops = self.writer.loops
            in_parts = Level.INNER if reads_each_k and feed.stream.kind == "weights" else Level.TILE
            if not feed.stream.is_whole and level is max(feed.stream.level, in_parts):
                feed.emit_refill(self.writer)

    def declare_staging(self, step: int) -> StagedBox:
        place, name = self.member.staging[step], f"{self.name}.t{step}"
        box = StagedBox(self.operands.views, name, self.cursor, step, place, self.base)
        self.operands.boxes[step] = box
        self.operands.declared.add(step)
        return box

    def store(self, **operands: object) -> Op:
        op = self.writer.op("store", f"{self.name}.store", **operands, on=self.mapping.grid)
        self.emitted.ops[self.nest.store] = op
        return op

    def write(self) -> None:
        if box := self.operands.boxes.get(self.nest.store):
            self.emitted.transfers[self.nest.store] = box.write(self.cursor)

    def epilogue(self) -> None:
        stretches = stretches_of(self.tiling)
        steps = range(self.nest.reduction + 1, self.nest.store)
        self.steps(number for number in steps if not any(number in each for each in stretches))
        for stretch in stretches:
            with self.mapping.in_halves():
                self.steps(stretch)

    @property
    def tile_loops(self) -> tuple[Loop, ...]:
        """With each turn of these, a slot goes on to its next copy."""
        return tuple(loop for loop in self.writer.loops if loop.name != HALF)

    def steps(self, numbers: Iterable[int]) -> None:
        for number in numbers:
            if self.nest.steps[number].duty is Duty.load:
                self.input(number)
            else:
                self.emitted.ops[number] = self.arithmetic(number)

    def input(self, step: int) -> None:
        """Loads a tile, or finds it in a local. A shift or a spread may then bring it to the step's slot."""
        operands, is_window = self.operands, self.tiling.links and step == 0
        if local := operands.local(step):
            place = 0 if is_window else self.cursor.place
            operands.results[step] = operands.locals.vector(local, operands.chunk_of(step), place)
        elif load := self.mapping.load(step):
            self.emitted.ops[step] = load
        if is_window:
            relay = self.mapping.shift(operands.results[step])
        elif self.tiling.unit is Unit.GATHERED and step == 0:
            relay = self.mapping.gather(operands.results[step], self.base + self.member.gathered)
        elif self.tiling.is_spread(step):
            source, slot = operands.results[step], operands.result(step, self.tile_loops)
            relay = self.compute("spread", f"spread{step}", dst=slot, a=source, n=self.count(step))
        else:
            return
        self.emitted.relays[step] = relay
        if local:
            operands.locals.reads(relay, local, operands.chunk_of(step))

    def compute(self, mnemonic: str, label: str, **operands: object) -> Op:
        return self.writer.op(mnemonic, f"{self.name}.{label}", **operands, on=self.mapping.grid)

    @property
    def k(self) -> Int:
        return self.tiling.folded_k(prod(self.cursor.counts[dim] for dim in self.nest.reduced))

    def count(self, step: int) -> Int:
        return self.tiling.n * (self.k if step < self.nest.reduction else self.tiling.fold)

    def arithmetic(self, number: int) -> Op:
        nest, step, loops = self.nest, self.nest.steps[number], self.tile_loops
        mnemonic, operands = self.mapping.instruction(number)
        if number == nest.reduction:
            operands |= {**self.operands.weights(), "k": self.k}
            operands |= {"keep": self.cursor.k_tile} if self.cursor.k_tile != 0 else {}
            loops = self.channel_loops
        if step.table is not None:
            operands["b"] = self.operands.table(number)
        is_partial = number == nest.reduction and self.tiling.combines
        target = (
            self.operands.in_slot(PARTIAL, step.type, ())
            if is_partial
            else self.operands.result(number, loops)
        )
        sizes = {"n": self.count(number), "on": self.mapping.grid_of(number)}
        operands = {"dst": target, **operands, **sizes, **step.operands}
        op = self.writer.op(mnemonic, f"{self.name}.step{number}", **operands)
        if number == nest.reduction and self.tiling.unit is Unit.BOTH:
            self.emitted.beside = self.mapping.beside(number, operands)
        for source in (each.step for each in step.sources if isinstance(each, Result)):
            if (local := self.operands.local(source)) and source not in self.emitted.relays:
                needs_all = source == 0 and self.is_stationary
                self.operands.locals.reads(
                    op, local, None if needs_all else self.operands.chunk_of(source)
                )
        self.operands.note_result(number, op)
        return op

    def combine(self) -> None:
        """Joins the groups' parts of the reduction."""
        number = self.nest.reduction
        step = self.nest.steps[number]
        how = step.op.removeprefix("reduce.").replace("square", "sum")
        partial, target = (
            self.operands.in_slot(PARTIAL, step.type, ()),
            self.operands.result(number, ()),
        )
        op = self.compute(f"combine.{how}", "combine", dst=target, a=partial, n=1)
        self.emitted.relays[number] = op
        self.operands.note_result(number, op)

    def local_elements(self, step: int, chunk: Int | None) -> tuple[object, tuple[Int, ...]]:
        """One chunk of a step's local in its tensor, or with None all of them."""
        assert self.tiling.fused
        member, line = self.tiling.fused.member, line_dim(self.nest, step)
        local = member.sources.get(step, member.result)
        size, number = self.operands.locals.locals.chunks(local)
        offsets = (
            {dim: -own for dim, own in self.cursor.own.items()} if step == self.nest.store else {}
        )
        if line is None or local.pattern.line == 1:
            return self.mapping.elements(step, (), offsets)
        width = size * (self.tiling.groups if line == self.tiling.group_dim else 1)
        runs = [Run(line, size)] if size > 1 else []
        chunks = [Run(line, number, width)] if chunk is None and number > 1 else []
        return self.mapping.elements(step, runs, {**offsets, line: (chunk or 0) * width}, chunks)

    def load_local(self, step: int) -> None:
        buffers, local = self.operands.locals, self.operands.local(step)
        assert local
        with self.writer.loop("c", buffers.locals.chunks(local).number) as chunk:
            source, each = self.local_elements(step, chunk)
            load = self.compute(
                "load", f"load{step}", dst=buffers.vector(local, chunk), src=source, each=each
            )
        self.emitted.ops[step] = load
        buffers.fills(load, local)

    def store_local(self) -> None:
        assert self.tiling.fused
        buffers, local, step = (
            self.operands.locals,
            self.tiling.fused.member.result,
            self.nest.store,
        )
        if step in self.member.staging:
            self.declare_staging(step)
        with self.writer.loop("c", buffers.locals.chunks(local).number) as chunk:
            target, each = self.local_elements(step, chunk)
            buffers.drains(
                self.store(dst=target, a=buffers.vector(local, chunk), each=each), local, chunk
            )
        self.write()

    def probe_local(self) -> None:
        """Shows validation a result that is never stored."""
        assert self.tiling.fused
        buffers, local, step = (
            self.operands.locals,
            self.tiling.fused.member.result,
            self.nest.store,
        )
        if self.operands.views.probe(f"{self.name}.t{step}", self.cursor.own_part()):
            self.operands.declared.add(step)
            target, each = self.local_elements(step, None)
            probe = self.compute("probe", "probe", dst=target, a=buffers.vector(local), each=each)
            self.emitted.probes.append(probe)
            buffers.reads(probe, local, None)
