"""From a whole schedule to its plan. Each choice is held to its rules on the way."""

from collections.abc import Sequence
from itertools import pairwise

from ...hwconfigs.config import HWConfig
from ...isa.costs import Machine, machine_of
from ...isa.kinds import kind_of
from ..nests.ir import Nest
from ..nests.views import Buffer
from ..place.on_chip import check_addresses, lives_on_chip
from ..plan.cascade import Cascade, external_steps, lifetimes, passed_on, step_by_step
from ..plan.plan import Plan, Stage, Tiled
from ..plan.rules import Illegal
from ..plan.uses import Uses
from .cascades import Request, check_pairs, split_of
from .cores import Sharing, check_passed, check_sharing, cores_used, stage_starts
from .given import Given
from .tilings import check_tiling, tiling_of, wanted_of


class _Open(Exception):
    """The schedule leaves a choice to the search."""


def _cascades(given: Given, machine: Machine, split_across: int) -> list[Cascade]:
    sequence = given.sequence(split_across > 1)
    uses, found = Uses(sequence) if given.cascades else None, list[Cascade | None]()
    several: dict[Nest, Cascade | None] = {
        each.nests[0]: step_by_step(each) for each in given.lowered.recurrences
    }
    members = {nest for each in given.lowered.recurrences for nest in each.nests}
    for nests in given.cascades:
        assert uses
        several[nests[0]] = Request(nests, given, uses, machine).whole()
        members.update(nests)
    if members and split_across > 1:
        raise Illegal(
            None, "cores", "cores cannot split a recurrent layer. Use one, or parallel: batch."
        )
    for nest in sequence:
        split = given.of(nest).split
        if nest in several:
            found.append(several[nest])
        elif split_across > 1:
            found.append(split_of(nest, split, split_across) if split else None)
        elif nest not in members:
            found.append(Cascade((nest,)) if nest in given.nests else None)
    if None in found:
        raise _Open
    return [cascade for cascade in found if cascade]


def _stages(given: Given, cascades: Sequence[Cascade]) -> list[Stage]:
    keeps = [stage.keeps_weights for stage in given.stages.values()]
    if not cascades:
        return [Stage(range(0), True)]
    if not keeps or None in keeps:
        raise _Open
    parts = [range(*pair) for pair in pairwise((*stage_starts(given, cascades), len(cascades)))]
    check_passed(given, passed_on(cascades, parts))
    return [Stage(part, bool(each)) for part, each in zip(parts, keeps, strict=True)]


def _tiled(
    given: Given, cascade: Cascade, in_l2m: set[Buffer], keeps_weights: bool, machine: Machine
) -> Tiled:
    if cascade.locals:
        return Tiled(cascade, cascade.fused_tilings)
    tilings, kind, holds = [], kind_of(machine), cascade.holds_constants or keeps_weights
    for nest in cascade.nests:
        sizes, external = cascade.sizes(nest), external_steps(nest, in_l2m)
        is_staged = any(
            step <= nest.reduction and nest.accesses[step].view.buffer not in cascade.inner
            for step in external
        )
        wanted = wanted_of(nest, sizes, given.of(nest), kind, nest in given.lowered.rereading)
        if not (tiling := tiling_of(nest, sizes, wanted, kind, is_staged, holds)):
            raise _Open
        check_tiling(tiling, machine, holds)
        tilings.append(tiling)
    check_pairs(cascade, tilings, machine)
    return Tiled(cascade, tilings)


def _addresses(given: Given, cascades: Sequence[Cascade], size: int) -> dict[Buffer, int]:
    alive, stated = lives_on_chip(cascades, given.lowered), given.addresses
    if not alive.keys() <= stated.keys():
        raise _Open
    check_addresses(addresses := {b: stated[b] for b in alive}, cascades, given.lowered, size)
    return addresses


def _plan(given: Given, hw: HWConfig, sharing: Sharing) -> Plan:
    if not (cores := cores_used(given, hw, sharing) or int(not given.lowered.nests)):
        raise _Open
    check_sharing(given, hw, sharing, cores)
    machine, schedule = machine_of(hw), given.schedule
    cascades = _cascades(given, machine, cores if sharing.parallel == "split" else 1)
    alive, stages = lifetimes(cascades), _stages(given, cascades) if sharing.samples else []
    addresses = _addresses(given, cascades, hw.l2m_size) if hw.has_flash else {}
    if any(
        not buffer.external and buffer in given.names.of_tensor and buffer not in given.tensors
        for buffer in alive
    ):
        raise _Open
    in_l2m = {b: given.tensors[b].end == "top" for b in given.held_in("l2m") if b in alive}
    in_l2m |= dict.fromkeys(addresses, False)
    keeping = {number for stage in stages if stage.keeps_weights for number in stage.cascades}
    held = set(in_l2m)
    return Plan(
        lowered=given.lowered,
        kind=kind_of(hw),
        cascades=[
            _tiled(given, each, held, n in keeping, machine) for n, each in enumerate(cascades)
        ],
        in_l2m=in_l2m,
        addresses=addresses,
        in_pool=given.held_in("pool"),
        prefetch=schedule.prefetch is not False,
        cores=cores,
        replicas=sharing.samples or sharing.copies or 1,
        stages=stages,
        in_flight=min(sharing.samples, schedule.cores.in_flight or cores + 1) or 1,
    )


def checked_plan(given: Given, hw: HWConfig, sharing: Sharing) -> Plan | None:
    """None if the schedule leaves a choice open. Raises Illegal. Whether the plan fits L2M shows when it is placed."""
    try:
        return _plan(given, hw, sharing)
    except _Open:
        return None
