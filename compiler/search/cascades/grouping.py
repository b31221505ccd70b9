"""Cuts the list of nests into cascades, by dynamic programming over the ways in which a run of them can be one."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import islice
from math import inf
from typing import NamedTuple

from ....isa.kinds import kind_of
from ...check.given import Given
from ...nests.ir import Causal, Nest
from ...nests.views import Buffer
from ...plan.cascade import Cascade, step_by_step
from ...plan.chains.attention import attention_in
from ...plan.chains.blocks import Chain
from ...plan.fusion import fusion_of
from ...plan.uses import NoCascade
from ..nests.tilings import Search
from .costs import blocks_cost, fused_pricing, with_pair
from .depth_first import LONGEST_CHAIN, DepthFirst, Trial, attention_cascades, chains_at
from .forecast import Forecast
from .fusing import always_fits, fastest, waits_for_memory
from .interleaving import may_gain
from .requested import completed

_LONGEST_FUSED = 8  # attention, with its mask and the merging of its heads
_ROUNDS = 3  # of costing depth-first runs in full
_HOPELESS = 1.2  # of the nests' cost alone: more nests do not rescue fused ones that cost this
_CANNOT_RUN = 1e18  # finite, so that a cascade that does run compares as less


class _Ending(NamedTuple):
    """One way to run the nests that end at some place."""

    cost: float
    last: Cascade | Chain
    trials: Sequence[Trial] = ()  # for a run, whose blocks are not settled yet


def fused_runs(forecast: Forecast, end: int, side: int) -> Iterator[tuple[Cascade, float]]:
    """Ever longer runs up to nest `end - 1` that are fused through LRM, with their costs."""
    search = forecast.search
    for first in range(end - 1 - (side == 1), max(0, end - _LONGEST_FUSED) - 1, -1):
        nests = forecast.nests[first:end]
        if not search.tiler.patch_sides(nests[0], search.machine):
            return
        try:
            fusion = fusion_of(nests, kind_of(search.machine), side)
        except NoCascade:
            return
        if side > 1 and not fusion.has_windows:
            continue
        inner = forecast.uses.inner(first, end)
        tensors = {buffer for nest in nests for buffer in nest.tensors} - inner
        found, held = fastest(fusion, inner, search), forecast.held_for(fusion)
        if not (options := list(islice(found, 1))):
            return
        # The fastest on chip may lose to the others once its operands or its weights come from outside.
        if not tensors <= held or waits_for_memory(options[0], search, held):
            options += found
        fitting = [each for each in options if always_fits(each, search)]
        room = forecast.room_beside(tensors)
        if costs := [fused_pricing(each, search, held)(room) for each in fitting]:
            if inf > min(costs) > _HOPELESS * sum(forecast.alone[nest] for nest in nests):
                return
            yield fitting[costs.index(min(costs))], min(costs)


def _attention(
    forecast: Forecast, blocks: DepthFirst, causal: Mapping[Nest, Causal], end: int
) -> Iterator[tuple[Cascade, float]]:
    chain = attention_in(forecast.nests[max(0, end - LONGEST_CHAIN) : end], forecast.uses.users)
    size = forecast.search.machine.l2m_size
    if chain and (chain.nests[-1] in causal or not forecast.spilled.isdisjoint(chain.inner)):
        for cascade in attention_cascades(chain, size, causal):
            cost = blocks_cost(cascade, forecast.search, set(), size)
            yield cascade, cost - blocks.reward(chain.inner)


def _interleaved(forecast: Forecast, end: int) -> Iterator[tuple[Cascade, float]]:
    """The last two nests as one block, where the tensor between them stays in L2M anyway."""
    search, nests = forecast.search, forecast.nests[max(0, end - 2) : end]
    if len(nests) < 2 or not may_gain(nests[0], nests[1], search.machine):
        return
    for chain in chains_at(forecast.uses, end)[:1]:
        held = forecast.held.intersection((*nests[0].tensors, *nests[1].tensors))
        if chain.inner[0] in held and (
            pair := with_pair(chain.cascade(chain.full), 0, search, held)
        ):
            room = forecast.room_beside(held.difference(chain.inner))
            cost = blocks_cost(pair, search, held, room)
            gains = cost < sum(forecast.alone[nest] for nest in nests)
            if gains and blocks_cost(pair, search, set(), search.machine.l2m_size) < inf:
                yield pair, cost


def _settled(blocks: DepthFirst, rough: _Ending) -> _Ending:
    assert isinstance(rough.last, Chain)
    cascade, cost = blocks.settled(rough.last, rough.trials)
    return _Ending(cost, cascade)


def _cheapest(options: Mapping[int, Sequence[_Ending]]) -> dict[int, _Ending]:
    """The endings that cover all nests at the least cost, from the last one back."""
    totals, best = [0.0], dict[int, _Ending]()
    for end, endings in options.items():
        costs = [each.cost + totals[end - len(each.last.nests)] for each in endings]
        totals.append(min(costs))
        best[end] = endings[costs.index(totals[-1])]
    chosen, end = {}, len(options)
    while end:
        chosen[end] = best[end]
        end -= len(best[end].last.nests)
    return chosen


def is_open(
    nests: Sequence[Nest], inner: Collection[Buffer], given: Given, taken: Collection[Nest]
) -> bool:
    """Whether the schedule leaves the search free to make these one cascade."""
    is_named = any(nest in taken or nest in given.nests for nest in nests)
    is_parted = any(nest in given.stages for nest in nests[1:])
    return not is_named and not is_parted and not any(buffer in given.tensors for buffer in inner)


def form_cascades(
    search: Search, spilled: set[Buffer], in_blocks: bool, in_lrm: bool
) -> list[Cascade]:
    """`in_blocks` and `in_lrm` allow the two ways in which the search can make several nests run as one."""
    given, lowered = search.given, search.given.lowered
    forecast = Forecast(nests := given.sequence(is_split=False), search, spilled)
    fixed = {each.nests[-1]: step_by_step(each) for each in lowered.recurrences}
    fixed |= {members[-1]: completed(members, forecast) for members in given.cascades}
    taken = {nest for cascade in fixed.values() for nest in cascade.nests}
    in_pairs, in_blocks = in_blocks, in_blocks and bool(spilled or lowered.causal)
    if not in_pairs and not in_lrm:
        return [fixed.get(n) or Cascade((n,)) for n in nests if n in fixed or n not in taken]
    blocks = DepthFirst(forecast)
    ends = range(1, len(nests) + 1)
    attention = {
        end: list(_attention(forecast, blocks, lowered.causal, end)) for end in ends if in_blocks
    }
    # Rough costs are hopeful, and would take a Softmax out of attention that is costed in full.
    attending = {
        n for found in attention.values() for each, cost in found if cost < inf for n in each.nests
    }

    def endings(end: int) -> Iterator[_Ending]:
        yield _Ending(min(forecast.alone[nests[end - 1]], _CANNOT_RUN), Cascade((nests[end - 1],)))
        if in_lrm:
            yield from (
                _Ending(cost, cascade)
                for side in search.tiler.patch_sides(nests[end - 1], search.machine)
                for cascade, cost in fused_runs(forecast, end, side)
            )
        if in_pairs:
            yield from (_Ending(cost, each) for each, cost in _interleaved(forecast, end))
        if in_blocks:
            yield from (_Ending(cost, each) for each, cost in attention[end])
            for run in () if nests[end - 1] in attending else chains_at(forecast.uses, end):
                if run.inner[0] in spilled and (trials := blocks.rough_trials(run)):
                    yield _Ending(trials[0].cycles - blocks.reward(run.inner), run, trials)

    def allowed(end: int) -> list[_Ending]:
        if (last := nests[end - 1]) in taken:
            return [_Ending(0, fixed.get(last) or Cascade((last,)))]
        alone, *others = endings(end)
        return [alone, *(x for x in others if is_open(x.last.nests, x.last.inner, given, taken))]

    options = {end: allowed(end) for end in ends}
    for _ in range(_ROUNDS):
        chosen = _cheapest(options)
        if not (
            rough := {end: each for end, each in chosen.items() if isinstance(each.last, Chain)}
        ):
            break
        # Once those that won are costed in full, others may win.
        for end, each in rough.items():
            options[end][options[end].index(each)] = _settled(blocks, each)
    else:
        chosen = _cheapest(
            {end: [e for e in each if isinstance(e.last, Cascade)] for end, each in options.items()}
        )
    return [each.last for each in reversed(chosen.values()) if isinstance(each.last, Cascade)]
