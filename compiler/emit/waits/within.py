"""The waits between one nest's own instructions."""

from collections.abc import Sequence
from itertools import chain

from ....isa.expr import Int, variable
from ....isa.kinds import Kind
from ....isa.table import Duty
from ...nests.ir import Nest, PerChannel
from ...plan.slots import Unit
from ...plan.tiling import DOUBLE
from ..operands import Operands
from ..writer import HALF, Op, trips_of, turn_of


class Emitted:
    """A nest's instructions, by step."""

    def __init__(self, operands: Operands) -> None:
        self.operands, self.tiling, self.nest = operands, operands.tiling, operands.nest
        self.ops: dict[int, Op] = {}
        self.relays: dict[int, Op] = {}  # the shift, spread or combine that takes its data on
        self.transfers: dict[int, Op] = {}  # to or from external memory
        self.probes: list[Op] = []
        self.beside: Op | None = None  # the vector unit's part, where both units multiply

    def runners(self, step: int) -> list[Op]:
        """The instructions of a step that computes."""
        return (
            [self.ops[step], self.beside]
            if self.beside and step == self.nest.reduction
            else [self.ops[step]]
        )

    def readers(self, step: int) -> list[Op]:
        """Those that read a step's tensor in L2M. The matrix unit loads by itself."""
        own = [self.ops[step]] if step in self.ops else []
        is_direct = step == 0 and self.tiling.unit in (Unit.MATRIX, Unit.BOTH)
        return [*own, self.ops[self.nest.reduction]] if is_direct else own

    @property
    def computing(self) -> list[Op]:
        ops = (*chain(*map(self.runners, self.ops)), *self.relays.values(), *self.probes)
        return sorted(
            (op for op in ops if op.duty not in (Duty.load, Duty.store, Duty.matmul)),
            key=lambda op: op.line,
        )


def _pipe(producer: Op, first: Op, final: Op, copies: int) -> None:
    """A buffer's first reader waits until it is filled, and its producer until a copy is free again."""
    first.after(producer)
    producer.after(final, copies)


def constant_users(nest: Nest) -> dict[str, list[int]]:
    """For each stream of constants, the steps that read it."""
    sources = enumerate(step.sources for step in nest.steps)
    parameters = [n for n, each in sources if any(isinstance(s, PerChannel) for s in each)]
    return {"weights": [nest.reduction], "tables": list(nest.tables), "parameters": parameters}


def _after_its_rows(op: Op, other: Op, runs: Int) -> None:
    """Waits for so many runs of `other`. A first half does not wait for a second."""
    in_halves = all(each.loops and each.loops[-1].name == HALF for each in (op, other))
    op.wait(other, runs - 1 + variable(HALF) if in_halves else runs)


def keep_in_order(ops: Sequence[Op], kind: Kind) -> None:
    """These share slots as if on one engine. So each waits for the one before it, and a loop's first for its last turn."""
    engines = [kind.engine_for(op.duty) for op in ops]
    if len(set(engines)) < 2:
        return
    last_in = {loop: number for number, op in enumerate(ops) for loop in op.loops}
    for number, op in enumerate(ops):
        if number and engines[number - 1] != engines[number]:
            shared = op.shared_loops(before := ops[number - 1])
            runs = (turn_of(shared) + 1) * trips_of(before.loops[len(shared) :])
            _after_its_rows(op, before, runs)
        entered = ops[number - 1].loops if number else ()
        depths = {last_in[loop]: n for n, loop in enumerate(op.loops, 1) if loop not in entered}
        for last, depth in depths.items():
            if engines[last] != engines[number]:
                runs = turn_of(op.loops[:depth]) * trips_of(ops[last].loops[depth:])
                _after_its_rows(op, ops[last], runs)


def add_waits(emitted: Emitted, kind: Kind) -> None:
    nest, ops, operands, slots = emitted.nest, emitted.ops, emitted.operands, emitted.tiling.slots
    for producer, first, last in slots.handovers:
        relay = emitted.relays.get(producer) or (None if producer else emitted.beside)
        for op in emitted.runners(producer):
            _pipe(op, relay or ops[first], relay or ops[last], DOUBLE)
    if emitted.tiling.unit is Unit.GATHERED:
        _pipe(gather := emitted.relays[0], ops[nest.reduction], ops[nest.reduction], 1)
        # The weights are asked for only once the cascade's part of L2M is free.
        prefetch = operands.feeds["weights"].prefetch
        assert prefetch
        gather.wait(prefetch, 1)
    keep_in_order([ops[step] for step in slots.turns], kind)
    for number, transfer in emitted.transfers.items():
        copies = operands.boxes[number].copies
        if number == nest.store:
            _pipe(ops[number], transfer, transfer, copies)
        else:
            for reader in emitted.readers(number):
                _pipe(transfer, reader, reader, copies)
    for stream, feed in operands.feeds.items():
        by_engine: dict[int, list[Op]] = {}
        for number in constant_users(nest)[stream]:
            for op in emitted.runners(number):
                by_engine.setdefault(kind.engine_for(op.duty), []).append(op)
        for each in by_engine.values():
            feed.order(each[0], each[-1], *operands.cursor.tile_of(stream))
