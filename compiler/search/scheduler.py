"""Completes a schedule: on one core, with each nest split across several, or as a pipeline."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from itertools import pairwise

from ...hwconfigs.common.errors import NpulabError
from ...hwconfigs.config import HWConfig
from ...isa.costs import Machine
from ...isa.kinds import kind_of
from ..check.cores import Sharing, check_passed, check_sharing, cores_used, stage_starts
from ..check.given import Given
from ..cost.plans import estimated_cycles, one_core_of
from ..nests.views import Buffer
from ..place.pool import Pool
from ..plan.cascade import Cascade, lifetimes, passed_on
from ..plan.plan import Plan, Stage, Tiled
from ..plan.rules import Illegal
from ..schedule.options import ScheduleOptions
from ..schedule.recording import schedule_of
from ..schedule.value import Schedule
from .buffering import tiled_for_good, tiled_in_turn
from .cache import SearchCache
from .cascades.forecast import spilled_by
from .cascades.grouping import form_cascades
from .deep_sums import with_deep_sums_cut
from .flash.ladder import all_on_chip
from .nests.tilings import Search, is_small
from .pipelining import balanced_stages
from .refusal import checked
from .residency import Residency, place_tensors, pool_of
from .split import split_across_cores
from .variants import with_variants

# What a cycle of the external channel, and one of LRM traffic, are worth beside a cycle of the run.
_TRAFFIC_WEIGHTS = (0.0, 1.0, 30.0)
_CLOSE = 1.15  # times the best plan's estimate
_EVERY_COUNT = 8  # of cores is tried up to this, and above it only powers of two
_ROOMY, _STEPS_TO_DOUBLE = 2, 8


class _Scheduler:
    def __init__(
        self,
        given: Given,
        hw: HWConfig,
        options: ScheduleOptions,
        traffic_weight: float,
        cache: SearchCache,
    ) -> None:
        """All cores of `hw` work."""
        self.given, self.lowered, self.hw, self.options = given, given.lowered, hw, options
        self.traffic_weight, self.cache = traffic_weight, cache
        self.machine, self.keeps_results = one_core_of(hw), hw.l2m_results == "kept"
        self.prefetch = given.schedule.prefetch is not False

    def plan(self, cascades: Sequence[Tiled], **choices: object) -> Plan:
        return Plan(self.lowered, kind_of(self.hw), cascades, prefetch=self.prefetch, **choices)  # type: ignore[arg-type]

    def search(self, machine: Machine, pool: Pool) -> Search:
        beside = machine._replace(
            l2m_size=max(0, machine.l2m_size - pool.bytes_of_each(machine.cores))
        )
        return Search(beside, self.cache, self.given, self.traffic_weight, pool.addresses)

    def residency(
        self, cascades: Sequence[Cascade], search: Search, elsewhere: Collection[Buffer] = ()
    ) -> Residency:
        placing = place_tensors if self.keeps_results else Residency
        return checked(placing(cascades, search, elsewhere))

    def on_one_core(self, machine: Machine) -> Residency:
        search, options, given = self.search(machine, Pool()), self.options, self.given
        in_lrm = options.fusion and self.keeps_results
        in_blocks = options.depth_first and self.keeps_results
        if self.hw.has_flash:
            return all_on_chip(search, in_blocks, in_lrm)

        def expecting(spilled: set[Buffer]) -> Residency:
            return self.residency(form_cascades(search, spilled, in_blocks, in_lrm), search)

        spilled = spilled_by(self.lowered.nests, machine.l2m_size) | given.tensors.keys()
        first = expecting(spilled := spilled - set(given.held_in("l2m")))
        if not self.keeps_results or not (surprises := first.alive.keys() - first.held - spilled):
            return first
        # Tensors that were expected to stay and did not may be worth other cascades, or those that took their room.
        found = [first]
        for more in filter(None, (surprises, first.crowding_out(surprises))):
            with suppress(NpulabError, Illegal):
                found.append(expecting(spilled | more))
        return min(found, key=lambda each: sum(each.costs()))

    def smaller_sizes(self, best: Plan) -> list[int]:
        """Beside flash they lie closer, as buffers that just fit leave no room to read the next weights early."""
        if self.hw.has_flash:
            tensors = max((at + buffer.size for buffer, at in best.addresses.items()), default=0)
            below = min(self.hw.l2m_size, _ROOMY * tensors)
            sizes = (round(2 ** (step / _STEPS_TO_DOUBLE)) for step in range(30 * _STEPS_TO_DOUBLE))
            return [size for size in sizes if below / 2 <= size < below][::-1]
        if not (self.lowered.nests and is_small(self.lowered)):
            return []
        return [1 << power for power in reversed(range(10, (self.hw.l2m_size - 1).bit_length()))]

    def close_rivals(self, best: Plan) -> Iterator[Schedule]:
        """The plans for less L2M that the estimates cannot tell from the best.

        Their sizes do not depend on the machine's, so more L2M only adds rivals.
        """
        if not (sizes := self.smaller_sizes(best)):
            return
        most, seen = _CLOSE * sum(estimated_cycles(best, self.hw)), [schedule_of(best, 1)]
        for size in sizes:
            try:
                plan = self.replicated(self.machine._replace(l2m_size=size))
            except (NpulabError, Illegal):
                return
            if (schedule := schedule_of(plan, 1)) not in seen:
                if sum(estimated_cycles(plan, self.hw)) > most:
                    return
                seen.append(schedule)
                yield schedule_of(plan, size)

    def replicated(self, machine: Machine) -> Plan:
        residency, cores = self.on_one_core(machine), self.hw.cores
        tiled = tiled_in_turn(residency, self.prefetch)
        places = {"in_l2m": residency.from_top, "addresses": residency.addresses}
        return self.plan(tiled, cores=cores, replicas=cores, **places)

    def split(self) -> Plan:
        """A nest needs what other cores computed, so no tensor stays in one core's L2M."""
        if self.lowered.recurrences:
            raise NpulabError(
                f"{self.lowered.name}: cores cannot split a loop. Use one, or --parallel batch."
            )
        nests = self.given.sequence(is_split=True)
        alive = lifetimes([Cascade((nest,)) for nest in nests])
        pool = pool_of(alive if self.keeps_results else {}, alive, self.given, self.machine)
        search = self.search(self.machine, pool)
        residency = checked(Residency([split_across_cores(nest, search) for nest in nests], search))
        tiled = tiled_in_turn(residency, self.prefetch)
        return self.plan(tiled, in_pool=list(pool.addresses), cores=self.hw.cores)

    def pipeline(self, samples: int) -> Plan:
        """Where all weights can stay in L2M, the samples share the time that reading them takes."""
        shared = self.machine._replace(read_rate=self.machine.read_rate * samples)
        with suppress(NpulabError, Illegal):
            plan = self.in_stages(shared, samples)
            if all(stage.keeps_weights for stage in plan.stages):
                return plan
        return self.in_stages(self.machine, samples)

    def stages(self, whole: Residency) -> list[range]:
        if starts := stage_starts(self.given, whole.cascades):
            return [range(*pair) for pair in pairwise((*starts, len(whole.cascades)))]
        lives = (whole.alive[b] for b in self.given.held_in("l2m") if b in whole.alive)
        uncut = {number for life in lives for number in life[1:]}
        return balanced_stages(whole.costs(), self.hw.cores, uncut)

    def in_stages(self, machine: Machine, samples: int) -> Plan:
        given, whole = self.given, self.on_one_core(machine)
        passed = passed_on(whole.cascades, parts := self.stages(whole))
        check_passed(given, passed)
        # Cores past the last stage run nothing, and give nothing to the pool.
        machine = machine._replace(cores=len(parts))
        in_flight = min(samples, given.schedule.cores.in_flight or len(parts) + 1)
        alive = lifetimes(whole.cascades)
        pool = pool_of(passed if self.keeps_results else {}, alive, given, machine, in_flight)
        search, wishes = (
            self.search(machine, pool),
            [s.keeps_weights for s in given.stages.values()],
        )
        tiled, stages, in_l2m = list[Tiled](), list[Stage](), dict[Buffer, bool]()
        for part, keeps in zip(parts, wishes or [None] * len(parts), strict=True):
            own = whole.cascades[part.start : part.stop]
            residency = whole if self.hw.has_flash else self.residency(own, search, passed)
            for_good = (
                None if keeps is False else tiled_for_good(residency, is_required=bool(keeps))
            )
            tiled += tiled_in_turn(residency, self.prefetch) if for_good is None else for_good
            stages.append(Stage(part, for_good is not None))
            in_l2m |= residency.from_top
        cores = {"cores": len(parts), "replicas": samples, "stages": stages, "in_flight": in_flight}
        return self.plan(
            tiled, in_l2m=in_l2m, addresses=whole.addresses, in_pool=list(pool.addresses), **cores
        )


def _core_counts(given: Given, hw: HWConfig, sharing: Sharing) -> list[int]:
    """Cores that would only slow the rest stay idle. Each count's choices include those of fewer."""
    if used := cores_used(given, hw, sharing):
        return [used]
    if hw.has_flash:
        return [1]
    counts = [n for n in range(1, hw.cores) if n <= _EVERY_COUNT or n.bit_count() == 1] + [hw.cores]
    if sharing.samples:
        return counts
    if given.held_in("pool") or any(choices.split for choices in given.nests.values()):
        return counts[1:]
    return counts[:1] if given.cascades or given.held_in("l2m") else counts


def _working_machines(given: Given, hw: HWConfig, sharing: Sharing) -> Iterator[HWConfig]:
    """A pool takes L2M from the weights, so cores with a link are also tried without it."""
    for cores in _core_counts(given, hw, sharing):
        check_sharing(given, hw, sharing, cores)
        pooled = hw.core_link_bytes if cores > 1 and not sharing.copies else 0
        for link in [hw.core_link_bytes] if given.held_in("pool") else dict.fromkeys((0, pooled)):
            is_same = (cores, link) == (hw.cores, hw.core_link_bytes)
            yield hw if is_same else hw.replace(cores=cores, core_link_bytes=link)


def _traffic_weights(given: Given, hw: HWConfig, options: ScheduleOptions) -> Sequence[float]:
    """Of two plans with close estimates, that with less traffic is often the faster on a real memory."""
    if options.objective == "energy":
        return _TRAFFIC_WEIGHTS
    return _TRAFFIC_WEIGHTS[: 2 if is_small(given.lowered) and not hw.has_flash else 1]


def searched_schedules(
    given: Given,
    specialized: Callable[[Schedule], Given],
    hw: HWConfig,
    sharing: Sharing,
    options: ScheduleOptions,
    cache: SearchCache,
) -> Iterator[Schedule | NpulabError]:
    """One for each number of cores, and for each weight of traffic. An error says why one of those cannot run."""
    for working in _working_machines(given, hw, sharing):
        is_split = working.cores > 1 and sharing.parallel == "split"
        stays_on_chip = working.l2m_results == "kept" and not is_split and options.depth_first
        # Variants buy speed with further tensors, for which there may be no room beside flash.
        varied = (
            given.schedule
            if hw.has_flash
            else with_variants(given, one_core_of(working), stays_on_chip)
        )
        own = specialized(varied)
        if hw.unfinished_sums == "stored" and not (hw.has_flash or is_split):
            own = specialized(with_deep_sums_cut(own, one_core_of(working), cache))
        for traffic_weight in _traffic_weights(own, hw, options):
            scheduler = _Scheduler(own, working, options, traffic_weight, cache)
            try:
                if sharing.samples:
                    plan = scheduler.pipeline(sharing.samples)
                elif is_split:
                    plan = scheduler.split()
                else:
                    plan = scheduler.replicated(scheduler.machine)
            except NpulabError as error:
                yield error
            except Illegal as illegal:
                yield own.explained(illegal)
            else:
                yield schedule_of(plan, hw.l2m_size)
                if not (is_split or sharing.samples or traffic_weight):
                    yield from scheduler.close_rivals(plan)
