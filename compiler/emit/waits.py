"""The waits between one nest's own instructions."""

from dataclasses import dataclass, field

from ...isa.table import Duty
from ..lower.nests import Nest, PerChannel, Result
from ..schedule.tiling import DOUBLE
from .operands import Operands
from .writer import Op


@dataclass
class Emitted:
    """A nest's instructions, by step."""

    nest: Nest
    ops: dict[int, Op] = field(default_factory=dict)
    relays: dict[int, Op] = field(default_factory=dict)  # what takes a load's data on to its slot
    transfers: dict[int, Op] = field(default_factory=dict)  # to or from external memory

    @property
    def store(self) -> Op:
        return self.ops[self.nest.store]

    @property
    def openers(self) -> list[Op]:
        """The instructions that write LRM before any other of this nest has run."""
        steps = self.nest.steps
        loads = [n for n, step in enumerate(steps) if step.duty is Duty.load]
        first = next(n for n, step in enumerate(steps) if step.duty is not Duty.load)
        is_fed = any(isinstance(source, Result) for source in steps[first].sources)
        return [self.ops[n] for n in loads[:1] + [first] * (not is_fed)]


def _pipe(producer: Op, first: Op, final: Op, copies: int) -> None:
    """A buffer's first reader waits until it is filled, and its producer until a copy is free again."""
    first.after(producer)
    producer.after(final, copies)


def _takes_parameters(nest: Nest) -> list[int]:
    sources = enumerate(step.sources for step in nest.steps)
    return [number for number, each in sources if any(isinstance(s, PerChannel) for s in each)]


def add_waits(emitted: Emitted, operands: Operands) -> None:
    nest, ops, lrm = emitted.nest, emitted.ops, operands.lrm
    for number, step in enumerate(nest.steps[:-1]):
        first, final = ops[lrm.first_use[number]], ops[lrm.last_use[number]]
        if relay := emitted.relays.get(number):
            _pipe(ops[number], relay, relay, DOUBLE)
        elif step.duty is Duty.load or final is emitted.store:
            _pipe(ops[number], first, final, DOUBLE)
    for number, transfer in emitted.transfers.items():
        copies = operands.boxes[number].copies
        if number == nest.store:
            _pipe(ops[number], transfer, transfer, copies)
        else:
            _pipe(transfer, ops[number], ops[number], copies)
    users = {
        "weights": [nest.reduction],
        "tables": list(nest.tables),
        "parameters": _takes_parameters(nest),
    }
    for stream, feed in operands.feeds.items():
        feed.order(ops[users[stream][0]], ops[users[stream][-1]], *operands.cursor.tile_of(stream))
