"""The back end's flow: from nests, and whatever part of a schedule is given, to programs."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from ..hwconfigs.common.collector import collector_paused
from ..hwconfigs.common.errors import NpulabError, ProgramFault
from ..hwconfigs.config import HWConfig
from ..isa.program import Program
from .check.cores import Sharing
from .check.given import Given
from .check.plans import checked_plan
from .emit.program import emit
from .nests.folding import Unlike, unrolled
from .nests.ir import Lowered
from .place.placement import Placement, place
from .plan.plan import Plan
from .plan.rules import Illegal
from .schedule.options import ScheduleOptions
from .schedule.pins import with_options
from .schedule.recording import notes_on, schedule_of
from .schedule.text import Origin
from .schedule.value import Schedule
from .search.cache import SearchCache
from .search.refusal import TooSmall
from .search.scheduler import searched_schedules
from .specialize import specialize

_EMPTY = Schedule()


class Compiled(NamedTuple):
    plan: Plan
    placement: Placement
    program: Program
    schedule: Callable[[], Schedule]  # every choice of the plan; few runs ask for it


def _recorded(plan: Plan, l2m_size: int, options: ScheduleOptions) -> Schedule:
    schedule = schedule_of(plan, l2m_size)
    lowering = replace(
        schedule.lowering,
        fusion=None if options.fusion else False,
        integer_io=options.integer_io or None,
    )
    return replace(schedule, lowering=lowering).with_origin(Origin(notes=notes_on(plan)))


def _compiled(given: Given, hw: HWConfig, options: ScheduleOptions) -> Compiled | None:
    """None if the schedule leaves a choice open."""
    if not (plan := checked_plan(given, hw, _sharing(options, hw))):
        return None
    placement = place(plan, hw, given.schedule.made_for_l2m)
    program = emit(plan, placement, hw)
    schedule = partial(_recorded, plan, placement.l2m_size, options)
    return Compiled(plan, placement, replace(program, schedule=schedule), schedule)


def _bound(lowered: Lowered, hw: HWConfig, schedule: Schedule) -> Given:
    return Given(schedule, specialize(lowered, hw, schedule))


def _sharing(options: ScheduleOptions, hw: HWConfig) -> Sharing:
    is_batch = not options.split and not options.pipelined
    return Sharing(options.copies or hw.cores if is_batch else 0, options.pipelined)


def _searched(
    given: Given, lowered: Lowered, hw: HWConfig, options: ScheduleOptions, cache: SearchCache
) -> Iterator[Compiled | NpulabError]:
    bound = partial(_bound, lowered, hw)
    for schedule in searched_schedules(given, bound, hw, _sharing(options, hw), options, cache):
        if isinstance(schedule, NpulabError):
            yield schedule
            continue
        whole = bound(schedule.with_origin(given.schedule.origin))
        try:
            compiled = _compiled(whole, hw, options)
            assert compiled, "the search settles every choice"
            yield compiled
        except Illegal as illegal:
            if given.schedule != _EMPTY:
                raise whole.explained(illegal) from None
            raise ProgramFault(f"the search has a bug: {whole.explained(illegal)}") from None


def _in_least_l2m(hw: HWConfig, compiled: Callable[[HWConfig], list[Compiled]]) -> list[Compiled]:
    """A refusal mostly says how much is needed. Where it does not, this bisects."""
    best, low, high, size = compiled(hw), 1, hw.l2m_size, 1
    while low < high:
        try:
            best, high = compiled(hw.replace(l2m_size=size)), size
        except ProgramFault:
            raise
        except NpulabError as error:
            low = max(size + 1, error.needed if isinstance(error, TooSmall) else 0)
        size = low if low > size + 1 else (low + high) // 2
    for each in best:
        each.program.manifest.notes.append(f"the least l2m_size that works is {high}.")
    return best


@collector_paused()
def compile_nests(
    lowered: Lowered,
    hw: HWConfig,
    options: ScheduleOptions,
    schedule: Schedule | None = None,
    cache: SearchCache | None = None,
) -> list[Compiled]:
    """One for a whole schedule. Else the search completes it in the few ways that only the ISS can tell apart."""
    if options.objective == "memory":
        fastest, cache = replace(options, objective="cycles"), cache or SearchCache()
        return _in_least_l2m(
            hw, lambda less: compile_nests(lowered, less, fastest, schedule, cache)
        )
    if lowered.fold:
        is_free = (schedule or _EMPTY) == _EMPTY or (schedule and schedule.lowering.fold_layers)
        if is_free and not (options.pins or options.pipelined or hw.has_flash):
            with suppress(Unlike):
                return _completed(lowered, hw, options, schedule, cache)
        lowered = unrolled(lowered)
    return _completed(lowered, hw, options, schedule, cache)


def _completed(
    lowered: Lowered,
    hw: HWConfig,
    options: ScheduleOptions,
    schedule: Schedule | None,
    cache: SearchCache | None,
) -> list[Compiled]:
    schedule = with_options(schedule or _EMPTY, options, lowered)
    given = _bound(lowered, hw, schedule)
    try:
        if compiled := _compiled(given, hw, options):
            return [compiled]
        found = list(_searched(given, lowered, hw, options, cache or SearchCache()))
    except Illegal as illegal:
        raise given.explained(illegal) from None
    if candidates := [each for each in found if isinstance(each, Compiled)]:
        return candidates
    raise next(each for each in reversed(found) if isinstance(each, NpulabError))
