"""Emitting: cascades one after another, and the waits between them."""

from collections import defaultdict
from collections.abc import Mapping
from contextlib import ExitStack
from itertools import product

from ...hwconfigs.config import HWConfig
from ...isa.expr import Int, variable
from ...isa.program import Program, with_id
from ...isa.syntax import print_program
from ...isa.table import CORE, VERSION
from ..nests.folding import layers_of
from ..nests.ir import Nest
from ..nests.packing import coded_bits
from ..nests.views import Buffer
from ..place.inner import block_strides, inner_layout
from ..place.l2m import Member, Placed
from ..place.placement import Placement
from ..plan.causal import key_limits
from ..plan.interleaving import turns_of
from ..plan.plan import Plan
from .cursor import Cursor
from .descriptors import BlockHome, Descriptors
from .feeds import IMAGE, Feed
from .kinds import MAPPINGS
from .locals import LocalBuffers
from .manifest import labels_of, manifest_of
from .nest import NestEmitter
from .operands import Operands
from .rewrites.interleaving import Pair, follow, with_pairs_interleaved
from .rewrites.repeating import numbered, with_repeat
from .samples import Gates, connect, over_samples
from .waits.between import overlap
from .waits.ends import Ends, Transfer, ends_of
from .waits.within import Emitted, add_waits, keep_in_order
from .writer import Op, Writer


def _after_the_step_before(transfers: list[Transfer]) -> None:
    for read, write in product(transfers, transfers):
        if write.writes and not read.writes and write.buffers[0] in read.buffers:
            read.op.after(write.op, 1)


class _Emitter:
    def __init__(self, plan: Plan, placement: Placement) -> None:
        self.mapping, self.kind = MAPPINGS[plan.kind.name], plan.kind
        self.plan, self.placed, self.lrm_maps = plan, placement.cascades, placement.lrm
        self.layout, self.writer = placement.external, Writer()
        self.views = Descriptors(self.writer, self.layout, placement.resident)
        nests, self.labels = plan.lowered.nests, labels_of(plan.lowered)
        self.names = dict(
            zip(nests, numbered("n", map(layers_of(plan.lowered).__getitem__, nests)), strict=True)
        )
        self.starts: list[int] = []  # each cascade's first statement
        self.pairs: list[Pair] = []
        self.feeds: dict[Nest, list[Feed]] = defaultdict(list)
        # For each cascade so far: its last store and its last write. Earlier writes come before that store.
        self.finished: list[tuple[Op, Op | None]] = []
        self.start_afresh(None)

    def start_afresh(self, gate: Op | None) -> None:
        """What follows comes after `gate`, and knows of nothing before it."""
        self.gate, self.emitted = gate, list[Ends]()
        self.written_by: dict[Buffer, Op] = {}
        self.unsettled_write: Op | None = None

    def enter(self, nest: Nest, note: str) -> None:
        number = self.plan.lowered.region_of[nest]
        region = self.plan.lowered.regions[number]
        self.writer.enter_region(
            self.labels[number], f"{region.name}: {note or ' '.join(region.ops)}"
        )

    def enter_again(self, nest: Nest) -> None:
        """A loop's body may follow its own end, so there a region is named even if it is the current one."""
        self.writer.region = ""
        self.enter(nest, "")

    def when_free(self, read: Op, placed: Placed) -> None:
        """Holds a cascade's first read until its part of L2M is no longer in use."""
        for earlier in self.finished[placed.after] if placed.after >= 0 else ():
            read.after(earlier)

    def prefetch(self, placed: Placed) -> None:
        reads, members = [], list(placed.members)
        # Neither of two interleaved nests should wait for all the other's weights, so the fewer come first.
        for both in (slice(number, number + 2) for number in placed.cascade.pairs):
            members[both] = sorted(members[both], key=lambda each: each.tiling.all_weight_bytes)
        for member in members:
            nest = member.tiling.nest
            for stream, offset in member.streams:
                self.enter(nest, "prefetch")
                name, source = (
                    f"{self.names[nest]}.{stream.kind}",
                    self.layout.streams[nest, stream.kind],
                )
                feed = Feed(stream, name, source, placed.address + offset, self.layout.weight_bytes)
                if nest.weights and nest in self.layout.coded and stream.kind == "weights":
                    feed.coded_bytes = self.layout.coded[nest]
                    feed.coded_bits = coded_bits(nest.weights.type)
                self.feeds[nest].append(feed)
                reads.append(feed.emit_prefetch(self.writer))
        for read in reads[:1]:
            self.when_free(read, placed)

    def member(
        self, placed: Placed, member: Member, block: list[Int], locals_: LocalBuffers | None
    ) -> Emitted:
        cascade, nest = placed.cascade, member.tiling.nest
        self.enter_again(nest)
        self.writer.line(comment=self.plan.describe(member.tiling))
        cursor, offsets = Cursor(member.tiling, cascade, block), inner_layout(cascade).offsets
        if (buffer := nest.output.view.buffer) in offsets:
            strides = block_strides(cascade, nest).items()
            axes = {
                old: (new, 0 if dim is None else cursor.origins[dim]) for old, (new, dim) in strides
            }
            self.views.blocks[buffer] = BlockHome(placed.address + offsets[buffer], axes)
        operands = Operands(
            self.names[nest], self.views, cursor, self.feeds[nest], self.lrm_maps[nest], locals_
        )
        limit = key_limits(cascade, placed.tilings, block).get(nest)
        limits = {} if limit is None else {cascade.causal[nest].key_dim: limit}
        emitted = NestEmitter(operands, member, placed.address, limits).emit(self.mapping)
        add_waits(emitted, self.kind)
        return emitted

    def cascade(self, placed: Placed) -> None:
        cascade = placed.cascade
        with ExitStack() as loops:
            counts = enumerate(cascade.counts)
            block = [loops.enter_context(self.writer.loop(f"b{a}", n)) for a, n in counts]
            block += [variable(CORE)] * (cascade.shared_dim is not None)
            lrm_map = self.lrm_maps[cascade.nests[0]]
            locals_ = LocalBuffers(cascade.locals, lrm_map, self.writer) if cascade.locals else None
            nests, starts = [], [len(self.writer.statements)]
            for member in placed.members:
                nests.append(self.member(placed, member, block, locals_))
                starts.append(len(self.writer.statements))
            pairs = {n + 1: self.pair(placed, n, starts[n : n + 3]) for n in cascade.pairs}
        if locals_:
            self.order(placed, [self.as_one(nests, locals_)], {})
        else:
            ends = [ends_of([each], each.ops[each.nest.store], self.kind) for each in nests]
            self.order(placed, ends, pairs)

    def pair(self, placed: Placed, number: int, starts: list[int]) -> Pair:
        both = placed.members[number : number + 2]
        turns = turns_of(placed.cascade, [m.tiling for m in both], [m.staging for m in both])
        pair = Pair(turns, (range(*starts[:2]), range(*starts[1:])), len(self.writer.loops))
        self.pairs += [pair] if turns.shared else []
        return pair

    def as_one(self, nests: list[Emitted], locals_: LocalBuffers) -> Ends:
        """Fused nests share their LRM, so they compute in order, and are ordered with others together."""
        locals_.release()
        computing, last = [op for each in nests for op in each.computing], nests[-1]
        keep_in_order(computing, self.kind)
        end = [each.ops[each.nest.store] for each in nests if each.nest.store in each.ops][-1]
        # What follows waits for the last store, so that comes after any last probe.
        if computing and computing[-1].statement.mnemonic == "probe":
            end = self.writer.op("sync.store", f"{self.names[last.nest]}.done")
            end.after(computing[-1])
        return ends_of(nests, end, self.kind)

    def order(self, placed: Placed, nests: list[Ends], pairs: Mapping[int, Pair]) -> None:
        """Adds the waits between a cascade's nests, and those for earlier cascades. `pairs` are by their second."""
        last_write, shared = None, self.plan.is_split
        # The first nest overlaps the one before, and no other. Within a block, nests take turns.
        previous = self.emitted[-2].store if self.emitted[1:] else self.gate
        if self.emitted:
            overlap(self.emitted[-1], nests[0], self.kind, self.writer.declared)
        self.emitted += nests
        for opener in nests[0].openers if placed.cascade.is_depth_first else ():
            opener.after(nests[-1].store, 1)
        # The last cascade's write may still be reading L2M that this one stores to.
        nests[0].first_store.after(self.unsettled_write, all_cores=shared)
        self.unsettled_write = None
        reads = []
        for number, emitted in enumerate(nests):
            if number in pairs:
                follow(pairs[number], nests[number - 1], emitted)
            else:
                for opener in emitted.openers:
                    opener.after(previous)
            previous = emitted.store
            # Beside flash, a gather follows a list that lies in L2M.
            self.written_by |= {buffer: op for op, buffer in emitted.stores if buffer.external}
            for transfer, buffers, writes in emitted.transfers:
                if writes:
                    self.unsettled_write = self.written_by[buffers[0]] = last_write = transfer
                    continue
                reads.append(transfer)
                for buffer in buffers:
                    transfer.after(self.written_by.get(buffer), all_cores=shared)
        if placed.cascade.is_recurrent:
            _after_the_step_before([each for ends in nests for each in ends.transfers])
        if reads and not placed.buffers.streams:
            self.when_free(reads[0], placed)
        self.finished.append((nests[-1].store, last_write))

    def cascades(self, numbers: range) -> None:
        due = defaultdict[int, list[Placed]](list)
        for placed in (self.placed[number] for number in numbers):
            due[placed.prefetch_at] += [] if placed.stays else [placed]
        for number in numbers:
            self.starts.append(len(self.writer.statements))
            self.writer.line()
            for later in due[number]:
                self.prefetch(later)
            self.cascade(self.placed[number])

    def stage(self, numbers: range, gates: list[Gates]) -> None:
        own = self.placed[numbers.start : numbers.stop]
        self.writer.line()
        self.writer.line(".core", number=len(gates))
        for placed in (placed for placed in own if placed.stays):
            self.prefetch(placed)
        for placed in own[:1]:
            self.enter(placed.cascade.nests[0], "")
        with over_samples(self.writer, self.plan.replicas, gates) as entry:
            self.start_afresh(entry)
            self.cascades(numbers)

    def text(self) -> str:
        self.writer.line(".npulab", version=VERSION)
        if size := self.layout.weight_bytes:
            self.writer.declare(
                ".view",
                IMAGE,
                "weights.bin",
                space=variable("ext"),
                type=variable("u8"),
                base=0,
                shape=(size,),
                strides=(1,),
            )
        gates: list[Gates] = []
        for stage in self.plan.stages:
            self.stage(stage.cascades, gates)
        if gates:
            pool, samples = self.layout.pool, self.plan.replicas
            connect(gates, samples, pool.copies if pool.size else samples)
        else:
            self.cascades(range(len(self.placed)))
        statements, starts = with_pairs_interleaved(self.writer.statements, self.pairs, self.starts)
        if fold := self.plan.lowered.fold:
            starts = [starts[number] for number in self.plan.layer_starts]
            statements = with_repeat(statements, starts, 1 + fold.left_out)
        return with_id(print_program(statements))


def emit(plan: Plan, placement: Placement, hw: HWConfig) -> Program:
    """It decides nothing: the text follows from the plan and its addresses."""
    text = _Emitter(plan, placement).text()
    return Program(text, manifest_of(plan, placement, hw), placement.external.image)
