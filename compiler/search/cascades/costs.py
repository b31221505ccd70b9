"""What a cascade of several nests costs within a budget of L2M."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from math import inf
from operator import mul

from ....isa.costs import RATE_BITS
from ...cost.estimate import Estimate
from ...nests.ir import Nest
from ...nests.views import Buffer
from ...place.inner import inner_layout
from ...plan.cascade import Cascade, external_steps
from ...plan.causal import computed_shares
from ...plan.tiling import Tiling
from ..nests.frontier import Choice, Frontier
from ..nests.tilings import Search, Widest
from .fusing import estimate_of
from .interleaving import pair_frontiers, sharing_lrm

# At the high end of a tiling's, so that nests are fused only where they gain more than an estimate's error.
_FUSED_EFFORT = 2
_LEAST_KEY_TILES = 8  # a block then computes about a sixteenth of the keys more than it needs


def _widest(cascade: Cascade, nest: Nest) -> Widest | None:
    """Only whole tiles of keys can be left out."""
    if causal := cascade.causal.get(nest):
        size = max(cascade.block[-1], nest.dims[causal.query_dim].size // _LEAST_KEY_TILES)
        return Widest(causal.key_dim, size)
    return None


def frontiers_in(
    cascade: Cascade, search: Search, held: Collection[Buffer]
) -> tuple[dict[int, Frontier], dict[int, Frontier]]:
    """By the nests' numbers. Apart stand those whose costs count with the nest before, as they are interleaved."""
    external = [external_steps(nest, held) for nest in cascade.nests]
    found, seconds = dict[int, Frontier](), dict[int, Frontier]()
    for number in cascade.pairs:
        problem = cascade, number, external[number : number + 2], search
        if pair := pair_frontiers(*problem):
            found[number], seconds[number + 1] = pair
        else:
            found[number], found[number + 1] = sharing_lrm(*problem)
    for number, nest in enumerate(cascade.nests):
        if number not in found and number not in seconds:
            sizes, widest = cascade.sizes(nest), _widest(cascade, nest)
            found[number] = search.frontier(nest, external[number], sizes, True, widest)
    return dict(sorted(found.items())), seconds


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
    frontiers, seconds = frontiers_in(cascade, search, held)
    if not all(frontiers.values()):
        return None
    spare = budget - inner_layout(cascade).size - sum(f.least_l2m_bytes for f in frontiers.values())
    wanted = {n: each.fastest.l2m_bytes - each.least_l2m_bytes for n, each in frontiers.items()}
    choices: dict[int, Choice] = {}
    for done, number in enumerate(sorted(wanted, key=wanted.__getitem__) if spare >= 0 else ()):
        least = frontiers[number].least_l2m_bytes
        share = least + spare / (len(wanted) - done)
        choices[number] = frontiers[number].best(cascade.nests[number], share)
        spare -= choices[number].estimate.l2m_bytes - least
        if second := seconds.get(number + 1):
            tiling = second.best(cascade.nests[number + 1], share).tiling
            choices[number + 1] = Choice(tiling, 0, Estimate(0, 0, 0, 0))
    return [choices[number] for number in sorted(choices)] or None


def blocks_cost(cascade: Cascade, search: Search, in_l2m: set[Buffer], budget: float) -> float:
    choices = choose_in_blocks(cascade, search, in_l2m, budget)
    return total_of(cascade, search, choices, [c.cost for c in choices]) if choices else inf


def with_pair(cascade: Cascade, number: int, search: Search, in_l2m: set[Buffer]) -> Cascade | None:
    """With nest `number` and the next interleaved, if the search has tilings for that."""
    nests, held = cascade.nests[number : number + 2], in_l2m.union(cascade.inner)
    external = [external_steps(nest, held) for nest in nests]
    if nests[0] in cascade.interleaved or not pair_frontiers(cascade, number, external, search):
        return None
    return replace(cascade, interleaved=(*cascade.interleaved, nests[1]))


def _weight_cycles(tiling: Tiling, search: Search) -> float:
    """Those of the whole nest do not depend on the block. A given tile may suit only the block."""
    if whole := search.frontier(tiling.nest, ()):
        return float(whole.fastest.channel_cycles)
    return float(tiling.all_weight_bytes * 2**RATE_BITS / search.machine.read_rate)


def total_of(
    cascade: Cascade, search: Search, choices: Sequence[Choice], per_block: Sequence[float]
) -> float:
    """From each nest's figure for one whole block. Blocks read their weights once, first."""
    if not cascade.is_depth_first:
        return sum(per_block)
    shares = computed_shares(cascade, [choice.tiling for choice in choices])
    held = (c for c in choices if cascade.reads_ahead(c.tiling.nest))
    weights = sum(_weight_cycles(choice.tiling, search) for choice in held)
    return float(weights + cascade.blocks * sum(map(mul, per_block, shares)))


def fused_pricing(
    cascade: Cascade, search: Search, in_l2m: Collection[Buffer]
) -> Callable[[float], float]:
    """Its cost by its budget. As a tiling's, that is its cycles and a little for what it keeps busy."""
    found, on_chip = estimate_of(cascade, search, in_l2m)
    busy = found.channel_cycles + _FUSED_EFFORT * on_chip.cycles
    cost = float(found.cycles + search.busy_weight * busy)
    return lambda budget: cost if found.l2m_bytes <= budget else inf
