"""A cascade is what runs at one time: a nest, or a chain of them block by block."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from math import inf, prod
from typing import NamedTuple

from ...isa.costs import Count
from ..lower.nests import Nest
from ..lower.views import Buffer
from .frontier import Choice
from .rows.cost import Fused
from .search import Search

# At the high end of a tiling's, so that stages are fused only where they gain more than an estimate's error.
_FUSED_EFFORT = 2


class Span(NamedTuple):
    """In block b of size B, a dim runs from `factor*B*b + low` to `factor*(B*b + B-1) + high`."""

    axis: int  # of the blocks
    factor: int = 1
    low: int = 0
    high: int = 0

    def extent(self, block: Sequence[Count]) -> Count:
        return self.factor * (block[self.axis] - 1) + self.high - self.low + 1


@dataclass(frozen=True, eq=False)
class Cascade:
    """One nest, or a chain of them inside loops over blocks."""

    nests: tuple[Nest, ...]
    spans: Mapping[Nest, Mapping[int, Span]] = field(default_factory=dict)
    block: tuple[int, ...] = ()
    counts: tuple[int, ...] = ()
    inner: Mapping[Buffer, tuple[int, int]] = field(default_factory=dict)  # offset and size
    # With one inference split across cores: the dim that they share out.
    shared_dim: int | None = None
    # For blocks of whole rows: each inner tensor's strides along the blocks' axes.
    row_strides: Mapping[Buffer, Mapping[int, int]] = field(default_factory=dict)
    fused: Fused | None = None  # if its nests hand their results on in LRM

    def sizes(self, nest: Nest) -> tuple[int, ...]:
        spans = self.spans.get(nest, {})
        return tuple(
            int(spans[d].extent(self.block)) if d in spans else dim.size
            for d, dim in enumerate(nest.dims)
        )

    def total(self, search: Search, per_block: Sequence[float]) -> float:
        """The cycles of all of it, from each nest's for one block. Blocks read their weights once, first."""
        if not self.in_blocks:
            return sum(per_block)
        weights = sum(search.frontier(nest, ()).fastest.channel_cycles for nest in self.nests)
        return float(weights + prod(self.counts) * sum(per_block))

    @property
    def in_blocks(self) -> bool:
        return bool(self.counts)

    @property
    def inner_bytes(self) -> int:
        return max((offset + size for offset, size in self.inner.values()), default=0)


def external_steps(nest: Nest, in_l2m: "set[Buffer] | Mapping[Buffer, object]") -> tuple[int, ...]:
    return tuple(step for step, access in nest.accesses.items() if access.view.buffer not in in_l2m)


def choose_in_blocks(
    cascade: Cascade, search: Search, in_l2m: set[Buffer], budget: float
) -> list[Choice] | None:
    """Tilings for a chain. The L2M that its least needs leave over is shared by the nests with staging buffers."""
    held = {
        buffer
        for nest in cascade.nests
        for buffer in nest.tensors
        if buffer in in_l2m or buffer in cascade.inner
    }
    frontiers = [
        search.frontier(nest, external_steps(nest, held), cascade.sizes(nest), True)
        for nest in cascade.nests
    ]
    if not all(frontiers):
        return None
    spare = budget - cascade.inner_bytes - sum(frontier.least_l2m_bytes for frontier in frontiers)
    wanted = [frontier.fastest.l2m_bytes - frontier.least_l2m_bytes for frontier in frontiers]
    choices: dict[int, Choice] = {}
    for number in sorted(range(len(wanted)), key=wanted.__getitem__) if spare >= 0 else ():
        least = frontiers[number].least_l2m_bytes
        choices[number] = frontiers[number].best(
            cascade.nests[number], least + spare / (len(wanted) - len(choices))
        )
        spare -= choices[number].estimate.l2m_bytes - least
    return [choices[number] for number in sorted(choices)] or None


def blocks_cost(cascade: Cascade, search: Search, in_l2m: set[Buffer], budget: float) -> float:
    choices = choose_in_blocks(cascade, search, in_l2m, budget)
    return cascade.total(search, [choice.cost for choice in choices]) if choices else inf


def fused_cost(fused: Fused, search: Search, in_l2m: Collection[Buffer], budget: float) -> float:
    """As a tiling's: its cycles, and a little for what it keeps busy."""
    found = fused.estimate(in_l2m)
    busy = found.channel_cycles + _FUSED_EFFORT * fused.on_chip_cycles
    return float(found.cycles + search.busy_weight * busy) if found.l2m_bytes <= budget else inf
