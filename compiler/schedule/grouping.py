"""Cuts the list of nests into cascades, by dynamic programming over the ways in which a run of them can be one."""

from collections.abc import Iterator, Mapping, Sequence
from math import inf
from typing import NamedTuple

from ...isa.costs import Machine
from ..lower.nests import Causal, Lowered, Nest
from .attention import attention_ending, with_masks_first
from .cascade_costs import blocks_cost, fused_cost
from .cascades import Cascade
from .depth_first import DepthFirst, Run, Trial
from .outlook import Outlook, spilled_by
from .rows.layout import stored_stages
from .rows.search import fastest
from .rows.stages import stages_of
from .search import Search

_LONGEST_FUSED = 8  # attention, with its mask and the merging of its heads
_PATCH_SIDES = (1, 2, 4)
_HOPELESS = 1.2  # of the nests' cost alone: more stages do not rescue fused ones that cost this
_CANNOT_RUN = 1e18  # finite, so that a cascade that does run compares as less


class _Prefix(NamedTuple):
    """The cheapest way to run the first so many nests."""

    cost: float
    last: Cascade | Run
    trials: Sequence[Trial] = ()  # for a run, whose blocks are not settled yet


def _sides(last: Nest, machine: Machine) -> set[int]:
    """Of the last nest's patch: one position, or so many that its whole map lies on the array with no halo."""
    if len(last.positions) < 2:
        return {1}
    rows, columns = (last.dims[dim].size for dim in last.positions[-2:])
    fitting = (
        n
        for n in _PATCH_SIDES
        if rows <= n * machine.array_rows and columns <= n * machine.array_cols
    )
    return {1, next(fitting, 1)}


def _fused(outlook: Outlook, end: int, side: int) -> Iterator[tuple[Cascade, float]]:
    """Ever longer runs up to nest `end - 1` that are fused through LRM, with their costs."""
    search = outlook.search
    for first in range(end - 1 - (side == 1), max(0, end - _LONGEST_FUSED) - 1, -1):
        nests = tuple(outlook.nests[first:end])
        if not search.pins.keys().isdisjoint(nests) or not (stages := stages_of(nests, side)):
            return
        if side > 1 and not stages.has_windows:
            continue
        inner = {nest.output.view.buffer for nest in nests if outlook.is_inner(nest, first, end)}
        if not (fused := fastest(stages, stored_stages(stages, inner), search.machine)):
            return
        # It must still fit if none of its tensors stays in L2M.
        if fused.l2m_bytes(()) <= search.machine.l2m_size:
            tensors = {buffer for nest in nests for buffer in nest.tensors} - inner
            cost = fused_cost(fused, search, outlook.held, outlook.room_beside(tensors))
            if inf > cost > _HOPELESS * sum(outlook.alone[nest] for nest in nests):
                return
            yield Cascade(nests, inner=dict.fromkeys(inner, (0, 0)), fused=fused), cost


def _attention(
    outlook: Outlook, blocks: DepthFirst, causal: Mapping[Nest, Causal], end: int
) -> Iterator[tuple[Cascade, float]]:
    found, size = (
        attention_ending(outlook.nests, end, outlook.users),
        outlook.search.machine.l2m_size,
    )
    if found and (found.nests[-1] in causal or not outlook.spilled.isdisjoint(found.strides)):
        for cascade in found.cascades(size, causal):
            cost = blocks_cost(cascade, outlook.search, set(), size)
            yield cascade, cost - blocks.reward(list(cascade.inner))


def form_cascades(lowered: Lowered, search: Search, in_blocks: bool, in_lrm: bool) -> list[Cascade]:
    """`in_blocks` and `in_lrm` allow the two ways in which several nests can run as one."""
    nests = with_masks_first(lowered.nests)
    spilled = spilled_by(nests, search.machine.l2m_size)
    in_blocks = in_blocks and bool(spilled or lowered.causal)
    if not in_blocks and not in_lrm:
        return [Cascade((nest,)) for nest in nests]
    outlook = Outlook(nests, search, spilled)
    blocks, prefixes = DepthFirst(outlook), [_Prefix(0.0, Cascade(()))]
    ends = range(1, len(nests) + 1)
    attention = {
        end: list(_attention(outlook, blocks, lowered.causal, end)) for end in ends if in_blocks
    }
    # Rough costs are hopeful, and would take a Softmax out of attention that is costed in full.
    attending = {
        n for found in attention.values() for each, cost in found if cost < inf for n in each.nests
    }

    def endings(end: int) -> Iterator[_Prefix]:
        """Each with its own cost only."""
        yield _Prefix(min(outlook.alone[nests[end - 1]], _CANNOT_RUN), Cascade((nests[end - 1],)))
        if in_lrm:
            yield from (
                _Prefix(cost, cascade)
                for side in _sides(nests[end - 1], search.machine)
                for cascade, cost in _fused(outlook, end, side)
            )
        if in_blocks:
            yield from (_Prefix(cost, each) for each, cost in attention[end])
            for run in () if nests[end - 1] in attending else blocks.runs_ending(end):
                if run.inner[0] in spilled and (trials := blocks.rough_trials(run)):
                    yield _Prefix(trials[0].cycles - blocks.reward(run.inner), run, trials)

    for end in ends:
        whole = (
            e._replace(cost=e.cost + prefixes[end - len(e.last.nests)].cost) for e in endings(end)
        )
        prefixes.append(min(whole, key=lambda prefix: prefix.cost))
    cascades, end = list[Cascade](), len(nests)
    while end:
        _, last, trials = prefixes[end]
        cascades[:0] = blocks.settled(last, trials) if isinstance(last, Run) else [last]
        end -= len(last.nests)
    return cascades
