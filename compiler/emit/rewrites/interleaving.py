"""Interleaves two nests that have been written one after the other. `plan/interleaving.py` has the words."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import count
from typing import Any, NamedTuple

from ....isa.expr import Expr, Int, least, substituted, variable
from ....isa.syntax import Indexed, Statement, Wait
from ...plan.interleaving import Turns
from ..waits.ends import Ends
from ..writer import Loop, Op, trips_of, turn_of

_TURN, _PART = "t", "u"


class Pair(NamedTuple):
    turns: Turns
    places: tuple[range, range]  # of each nest's statements
    depth: int  # of the loops over blocks around them

    def part_loops(self, number: int, op: Op) -> tuple[Loop, ...]:
        loops = (op.loops[self.depth : end] for end in count(self.depth))
        return next(each for each in loops if trips_of(each) == self.turns.parts[number])


def follow(pair: Pair, first: Ends, second: Ends) -> None:
    """Each part of the second nest waits only for those of the first that it reads."""
    (parts, _), (rate, own_rate), lead, _ = pair.turns
    blocks = first.store.loops[: pair.depth]
    stores = trips_of(first.store.loops[pair.depth :]) // parts
    for opener in second.openers:
        turn = turn_of(pair.part_loops(1, opener)) // own_rate
        opener.wait(
            first.store, (turn_of(blocks) * parts + least(parts, lead + turn * rate)) * stores
        )


def _with(value: Any, counters: Mapping[str, Int]) -> Any:
    if isinstance(value, Expr):
        return substituted(value, counters)
    if isinstance(value, Indexed):
        return Indexed(value.name, _with(value.indices, counters))
    if isinstance(value, Wait):
        return Wait(value.semaphore, _with(value.times, counters))
    return tuple(_with(each, counters) for each in value) if isinstance(value, tuple) else value


def _loop(name: str, trips: int, body: Sequence[Statement]) -> list[Statement]:
    return [Statement("loop", name, {"count": trips}), *body, Statement("end")]


class _Parts:
    """A nest's statements, without the loops around a part."""

    def __init__(self, statements: Sequence[Statement], parts: int) -> None:
        self.region, self.inner = statements[0], dict[str, tuple[int, int]]()
        start = next(n for n, each in enumerate(statements) if each.mnemonic == "loop")
        self.before, self.body = list(statements[:start]), list[Statement]()
        for statement in statements[start:]:
            if statement.mnemonic == "loop" and parts > 1:
                parts //= (trips := statement.operands["count"])
                self.inner[statement.name] = parts, trips
            else:
                self.body.append(statement)
        del self.body[-len(self.inner) :]

    def part(self, number: Int) -> list[Statement]:
        outermost = next(iter(self.inner))
        counters = {
            name: number // inside if name == outermost else number // inside % trips
            for name, (inside, trips) in self.inner.items()
        }
        copies = (
            replace(each, operands={key: _with(v, counters) for key, v in each.operands.items()})
            for each in self.body
        )
        return [replace(self.region, comment=""), *copies]

    def some(self, first: Int, parts: int) -> list[Statement]:
        """In a loop even if it is one, which ends its declarations."""
        return _loop(_PART, parts, self.part(first + (variable(_PART) if parts > 1 else 0)))


def _interleaved(statements: Sequence[Statement], pair: Pair) -> list[Statement]:
    """What takes the place of the pair's statements. Each nest keeps its own order, so its waits still hold."""
    parts, rates, _, turns = pair.turns
    first, second = (
        _Parts(statements[place.start : place.stop], each)
        for place, each in zip(pair.places, parts, strict=True)
    )
    ahead, done, turn = parts[0] - turns * rates[0], turns * rates[1], variable(_TURN)
    both = [*first.some(ahead + turn * rates[0], rates[0]), *second.some(turn * rates[1], rates[1])]
    return [
        *first.before,
        *first.some(0, ahead),
        *second.before,
        *_loop(_TURN, turns, both),
        *second.some(done, parts[1] - done),
    ]


def with_pairs_interleaved(
    statements: Sequence[Statement], pairs: Sequence[Pair], starts: Sequence[int]
) -> tuple[list[Statement], list[int]]:
    """With the new places of the statements at `starts`. This comes last, as later nests add signals."""
    found, moved = list(statements), list(starts)
    for pair in reversed(pairs):
        start, stop = pair.places[0].start, pair.places[1].stop
        found[start:stop] = own = _interleaved(statements, pair)
        moved = [at + len(own) - (stop - start) if at > start else at for at in moved]
    return found, moved
