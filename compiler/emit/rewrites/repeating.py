"""Writes a folded model's repeated layer once, after showing that the next layer is the same text moved on."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from ....isa.expr import Expr, variable
from ....isa.repeats import LAYER, moved_on
from ....isa.syntax import Indexed, Statement, Wait
from ...nests.folding import Unlike


def numbered(prefix: str, layers: Iterable[int]) -> list[str]:
    """Names for nests or regions. Those of a layer count from 0, so that each has the names of the one before."""
    counts, names = Counter[int](), []
    for layer in layers:
        names.append(f"{LAYER}{layer}." * bool(layer) + f"{prefix}{counts[layer]}")
        counts[layer] += 1
    return names


def _next(value: Any) -> Any:
    """As the next turn has it."""
    if isinstance(value, Expr):
        if value.name and value.name != LAYER:
            return variable(moved_on(value.name, 1))
        return value + value.terms.get(LAYER, 0)
    if isinstance(value, Indexed):
        return Indexed(moved_on(value.name, 1), _next(value.indices))
    if isinstance(value, Wait):
        return Wait(moved_on(value.semaphore, 1), value.times)
    return tuple(map(_next, value)) if isinstance(value, tuple) else value


def with_repeat(statements: list[Statement], starts: Sequence[int], count: int) -> list[Statement]:
    """`starts` are those of the repeated layer and the next two."""
    first, end, beyond = starts
    own, following = statements[first:end], statements[end:beyond]
    for one, other in zip(own, following, strict=False):
        operands = {key: _next(value) for key, value in one.operands.items()}
        if (one.mnemonic, moved_on(one.name, 1), operands) != (
            other.mnemonic,
            other.name,
            other.operands,
        ):
            raise Unlike(f"{one} is followed by {other}")
    if len(own) != len(following):
        raise Unlike("the layers differ in length")
    opening = Statement(".repeat", operands={"count": count})
    return [*statements[:first], opening, *own, Statement("end"), *statements[end:]]
