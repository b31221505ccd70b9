"""The message for a model, or a schedule, that a machine is too small for."""

from collections.abc import Sequence
from math import inf

import numpy as np

from ...hwconfigs.common.errors import NpulabError
from ...hwconfigs.units import format_size
from ...isa.kinds import kind_of
from ..check.cascades import no_lrm_for_both
from ..nests.ir import Lowered, Nest
from ..place.inner import inner_layout
from ..place.l2m import no_room
from ..plan.cascade import Cascade, external_steps
from ..plan.kinds import lrm_needed
from ..plan.rules import Illegal
from .cascades.costs import frontiers_in
from .cascades.fusing import estimate_of
from .nests.tilings import Search
from .residency import Residency


class TooSmall(NpulabError):
    """L2M is, and would have to be at least `needed` bytes."""

    def __init__(self, message: str, needed: int = 0) -> None:
        super().__init__(message)
        self.needed = needed


def _power_of_two(size: int) -> str:
    return format_size(1 << (size - 1).bit_length())


def who_is(lowered: Lowered, nest: Nest) -> str:
    region = lowered.regions[lowered.region_of[nest]]
    op = region.ops[region.nodes.index(region.name)] if region.name in region.nodes else "output"
    return f"{lowered.name}: node '{region.name}' ({op})"


def _refusal(lowered: Lowered, cascades: Sequence[Cascade], search: Search) -> NpulabError:
    """Names the neediest node, so that one change of the config is enough."""
    machine, needs = search.machine, []
    for nest in (nest for cascade in cascades for nest in cascade.nests):
        who, sizes = who_is(lowered, nest), tuple(dim.size for dim in nest.dims)
        lrm = min(
            int(np.min(lrm_needed(batch, batch.lrm_bytes, kind_of(machine))))
            for batch in search.tiler.candidates(nest, sizes, machine)
        )
        l2m = search.frontier(nest, external_steps(nest, set()))
        if lrm > machine.lrm_size:
            needs.append((1, lrm, who, "LRM", machine.lrm_size))
        elif l2m:
            needs.append((0, l2m.least_l2m_bytes, who, "L2M", machine.l2m_size))
    for loop in (cascade for cascade in cascades if cascade.is_recurrent):
        steps = (
            search.frontier(n, external_steps(n, set()), loop.sizes(n), True) for n in loop.nests
        )
        need = sum(each.least_l2m_bytes for each in steps if each)
        needs.append((0, need, who_is(lowered, loop.nests[0]), "L2M", machine.l2m_size))
    _, need, who, memory, size = max(needs)
    key = f"{memory.lower()}_size"
    text = f"{who} needs {need} bytes of {memory} for its smallest tile, and {key} is {size}.\nTry --set {key}={_power_of_two(need)}."
    return TooSmall(text, need) if memory == "L2M" else NpulabError(text)


def lack_of_room(cascade: Cascade, residency: Residency, budget: int, in_block: bool) -> Illegal:
    """Why a cascade has no tiling within `budget`."""
    search, held = residency.search, residency.held.union(cascade.inner)
    if cascade.locals:
        return no_room(
            cascade, int(estimate_of(cascade, search, held)[0].l2m_bytes), budget, residency.size
        )
    needed = inner_layout(cascade).size
    frontiers = []
    for nest in cascade.nests:
        search.problems.pop(nest, None)
        external = external_steps(nest, held)
        frontiers.append(search.frontier(nest, external, cascade.sizes(nest), in_block))
        if not frontiers[-1]:
            return search.problems.get(nest) or Illegal(
                nest, "", "no tile fits its LRM. Try a larger lrm_size."
            )
    if cascade.interleaved:
        frontiers = list(frontiers_in(cascade, search, held)[0].values())
        if not all(frontiers):
            return no_lrm_for_both(cascade, "more than that", search.machine)
    needed += sum(frontier.least_l2m_bytes for frontier in frontiers)
    return no_room(cascade, needed, budget, residency.size)


def checked(residency: Residency) -> Residency:
    """If a cascade cannot run, the schedule's own choices are blamed where it has any, and else the machine."""
    costs, given = residency.costs(), residency.search.given
    if inf not in costs:
        return residency
    for number in (number for number, cost in enumerate(costs) if cost == inf):
        cascade, budget = residency.cascades[number], residency.budget(number)
        is_given = cascade.nests in given.cascades or not given.nests.keys().isdisjoint(
            cascade.nests
        )
        if is_given or (budget < residency.size and given.held_in("l2m")):
            raise lack_of_room(cascade, residency, budget, cascade.is_depth_first)
    raise _refusal(given.lowered, residency.cascades, residency.search)
