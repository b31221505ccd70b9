"""For one nest: the best tiling at every L2M budget."""

from collections.abc import Collection, Hashable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from math import inf
from typing import Any, NamedTuple

import numpy as np

from ....isa.costs import RATE_BITS, Count, Machine
from ....isa.kinds import kind_of
from ....isa.types import Array
from ...check.given import Given
from ...check.tilings import Wanted, wanted_of
from ...cost.estimate import Bounds, Estimate, nest_bounds
from ...cost.kinds import costs_of
from ...cost.operands import OnChip
from ...nests.caching import cached_in_first_argument
from ...nests.ir import Lowered, Nest
from ...nests.signatures import signature
from ...nests.views import Buffer
from ...nests.work import touched_bytes
from ...plan.kinds import lrm_needed
from ...plan.rules import Illegal
from ...plan.slots import Unit
from ...plan.tiling import DOUBLE, Level, Tiling
from ..cache import SearchCache, array_only
from ..kinds import tiler_of
from .frontier import Contenders, Costed, Frontier
from .wanted import wanted_candidates

# Between tilings of about one speed, prefer that which leaves the channel and the array idle.
# The estimates' median error is 3%, so a smaller gap does not show which is faster.
SLACK_WEIGHT = 0.05
_FEW_NESTS = 4
_FASTEST = 32  # kept whatever their size, as external memory reorders them; twice as many gain 0.1% at most
# Of the time that fills a tiling's L2M. The less it takes, the earlier it and its neighbours can be prefetched.
_CROWDING = 0.01
_MOST_SHARED = 2048  # sets of contenders
_NEAR = 1.15  # times the cycles of the fastest of its size
_SLOW = 4  # times the cycles of the fastest of all
_STAGING_LEVELS = (Level.WHOLE, Level.STRIPE, Level.TILE, Level.INNER)


def is_small(lowered: Lowered) -> bool:
    """In such a model the errors of estimates do not average out, and a wider search is still quick."""
    return len(lowered.nests) <= _FEW_NESTS


def _with_slabs(tiling: Tiling, divisors: tuple[int, ...]) -> Tiling:
    """A row for each number of slabs, then one for slabs of one channel tile, and one for streaming."""
    trips, parts = tiling.trips[tiling.nest.channel], np.array(divisors)[:, None]
    slabs = np.where(trips % parts == 0, trips // parts, 1)
    slabs = slabs[(slabs > 1).any(axis=1)]
    rows = np.arange(len(slabs) + 2)[:, None]
    return replace(
        tiling,
        slab=np.vstack([slabs, np.ones_like(trips), trips]),
        streamed=rows == rows[-1],
    )


def _in_one_slab(tiling: Tiling) -> Tiling:
    """In a block, all weights stay in L2M anyway."""
    return replace(
        tiling, slab=tiling.trips[tiling.nest.channel][None], streamed=np.array([[False]])
    )


def _rough_cost(tiling: Tiling, machine: Machine) -> Array:
    costs, in_one_slab = costs_of(machine), replace(tiling, slab=tiling.trips[tiling.nest.channel])
    return costs.on_chip(in_one_slab, machine).cycles * (1 + SLACK_WEIGHT * costs.effort(tiling))


def _buckets(tiling: Tiling, is_thorough: bool) -> Count:
    """A number for each rough size of input, weight and output tile."""
    number: Count = 0
    sizes = [tiling.positions, tiling.groups * tiling.n, tiling.k]
    if is_thorough:  # by half octaves, and by its width too, on which its bursts depend
        widths = (tiling.tile[dim] for dim in tiling.nest.positions[-1:])
        sizes = [sizes[0] ** 2, sizes[1] ** 2, sizes[2], *widths]
    for size in sizes:
        octave = np.frexp(size)[1]
        number = number * (int(octave.max()) + 1) + octave
    return number


def _least_in(buckets: Array, values: Array) -> Array:
    """For each value, the least of its bucket. Sorting would take far longer."""
    least = np.full(buckets.max() + 1, inf)
    np.minimum.at(least, buckets, values.astype(float, copy=False))
    return least[buckets]


def _leaders(buckets: Array, among: Array, *keys: Array) -> Array:
    """In each bucket, the one that is least by the keys, and then the first."""
    for key in keys:
        among = among[key[among] == _least_in(buckets[among], key[among])]
    return among[among == _least_in(buckets[among], among)]


def _promising(
    tiling: Tiling, fitting: Array, machine: Machine, is_thorough: bool
) -> tuple[Tiling, float]:
    """Of the candidates `fitting`, the fastest of each rough size. With the cycles of the very fastest."""
    cycles, buckets, trips = (
        tiling.listed(figure)[fitting]
        for figure in (
            _rough_cost(tiling, machine),
            _buckets(tiling, is_thorough),
            tiling.trips[tiling.nest.channel],
        )
    )
    least, chosen = _least_in(buckets, cycles), np.zeros(len(cycles), bool)
    chosen[_leaders(buckets, np.flatnonzero(cycles == least))] = True
    if tiling.nest.is_product:
        # Where L2M is short, each channel tile reads the input again. So the widest of the near ties stays too.
        chosen[_leaders(buckets, np.flatnonzero(cycles <= _NEAR * least), trips, cycles)] = True
    last = min(_FASTEST, len(cycles)) - 1
    front = np.flatnonzero(cycles <= np.partition(cycles, last)[last])
    chosen[front[np.argsort(cycles[front], kind="stable")[:_FASTEST]]] = True
    leaders, cycles = tiling.some(fitting[chosen]), cycles[chosen]
    # A slow tile is worth costing only where L2M has no room for a fast one.
    sizes = leaders.positions * (leaders.k + leaders.channels) + leaders.k * leaders.channels
    is_fast = cycles <= _SLOW * cycles.min()
    return leaders.some(np.flatnonzero(is_fast | (sizes < sizes[is_fast].min()))), cycles.min()


class Widest(NamedTuple):
    """A limit to what one tile covers of a dim."""

    dim: int
    size: int


def _fitting(batch: Tiling, machine: Machine) -> Array:
    """The other rules hold for all that the search tries."""
    fits = lrm_needed(batch, batch.lrm_bytes, kind_of(machine)) <= machine.lrm_size
    if batch.nest.k_grain > 1:
        fits = fits & (batch.tile[batch.nest.reduced[-1]] % batch.nest.k_grain == 0)
    return batch.listed(fits)


def _with_wanted_slabs(tiling: Tiling, wanted: Wanted) -> Tiling:
    slabs, streamed = tiling.slab, tiling.streamed
    if wanted.slab is not None:
        trips = tiling.trips[tiling.nest.channel]
        slabs, streamed = (
            np.tile(np.minimum(trips, wanted.slab or trips), (2, 1)),
            np.array([[False], [True]]),
        )
    is_streamed = False if wanted.streamed is None and tiling.outside else wanted.streamed
    rows = slice(None) if is_streamed is None else streamed[:, 0] == is_streamed
    return replace(tiling, slab=slabs[rows], streamed=streamed[rows])


def array_candidates(
    nest: Nest,
    sizes: tuple[int, ...],
    machine: Machine,
    wanted: Wanted | None,
    widest: Widest | None,
    in_block: bool,
    is_thorough: bool,
) -> list[tuple[Tiling, OnChip]]:
    tiler, found = tiler_of(machine), []
    if wanted:
        batches: Iterable[tuple[Tiling, Array]] = wanted_candidates(nest, sizes, wanted, machine)
    else:
        batches = (
            (each, _fitting(each, machine)) for each in tiler.candidates(nest, sizes, machine)
        )
    for batch, legal in batches:
        if widest and not (wanted and widest.dim in wanted.tile):
            legal = legal & batch.listed(batch.width(widest.dim) <= widest.size)
        if len(fitting := np.flatnonzero(legal)):
            found.append(_promising(batch, fitting, machine, is_thorough))
    least, answer = min((cycles for _, cycles in found), default=0), []
    has_units = len({tiling.unit for tiling, _ in found}) > 1
    for tiling, cycles in found:
        # Which unit runs a depthwise layer makes no difference to L2M.
        if nest.is_product or not has_units or cycles <= _NEAR * least:
            tiling = (
                _in_one_slab(tiling)
                if in_block and nest.weights and not wanted
                else _with_slabs(tiling, tiler.SLAB_DIVISORS)
            )
            tiling = _with_wanted_slabs(tiling, wanted) if wanted else tiling
            answer.append((tiling, costs_of(machine).on_chip(tiling, machine)))
    return answer


@cached_in_first_argument
def _input_bytes(nest: Nest) -> int:
    """What staging its first input whole takes at least, where that is easy to tell."""
    return (
        touched_bytes(nest.accesses[0], nest)
        if nest.reduced and nest.spread == nest.positions
        else 0
    )


def _stagings(
    tilings: Tiling, external: Collection[int], wanted: Wanted | None, is_large: bool
) -> Iterator[Tiling]:
    """The batch, in each way of staging its inputs. `is_large` says that L2M cannot hold the first."""
    buffers = (wanted and wanted.input_buffers) or DOUBLE
    if not any(step <= tilings.nest.reduction for step in external):
        yield tilings.at_level(Level.INNER, buffers)
    elif wanted and wanted.level is not None:
        yield tilings.at_level(wanted.level, buffers)
    else:
        yield from (tilings.at_level(level, buffers) for level in _STAGING_LEVELS[is_large:])
        # One buffer holds twice the positions, for which streamed weights are then read half as often.
        if is_large and tilings.unit is Unit.MATRIX and tilings.nest.is_product and not wanted:
            yield tilings.at_level(Level.TILE, 1)


class Search:
    def __init__(
        self,
        machine: Machine,
        cache: SearchCache,
        given: Given,
        traffic_weight: float = 0.0,
        pooled: Collection[Buffer] = (),
    ) -> None:
        self.pooled, self.cache, self.array = pooled, cache, array_only(machine)
        self.traffic_weight, self.busy_weight = traffic_weight, SLACK_WEIGHT + traffic_weight
        self.machine, self.given, self.tiler = machine, given, tiler_of(machine)
        self.is_thorough = is_small(given.lowered)
        self.problems: dict[Nest, Illegal] = {}  # why a nest's given choices leave it no tiling
        self.frontiers: dict[Hashable, Frontier] = {}
        self.fused = cache.fused.get(self.array, dict[Hashable, Any])
        self.traffic: dict[Hashable, dict[Hashable, Any]] = {}  # for each batch of candidates
        self.shared, self.fused_estimates = cache.contenders.get(
            (machine._replace(l2m_size=0), self.busy_weight),
            lambda: (dict[Hashable, Any](), dict[Hashable, Estimate]()),
        )
        if len(self.shared) > _MOST_SHARED:
            self.shared.clear()

    def with_lrm(self, size: int) -> "Search":
        machine = self.machine._replace(lrm_size=size)
        return Search(machine, self.cache, self.given, self.traffic_weight, self.pooled)

    def frontier(
        self,
        nest: Nest,
        external: tuple[int, ...],
        part: tuple[int, ...] | None = None,
        in_block: bool = False,
        widest: Widest | None = None,
    ) -> Frontier:
        """`part` has the sizes of a block or a share. It is empty if no tiling is legal."""
        whole = tuple(dim.size for dim in nest.dims)
        sizes, choices = part or whole, self.given.nests.get(nest)
        pooled = tuple(
            s for s in external if self.pooled and nest.accesses[s].view.buffer in self.pooled
        )
        problem = signature(nest), sizes, choices and repr(choices), widest, self.is_thorough
        is_large = sizes == whole and 0 in external and _input_bytes(nest) > self.machine.l2m_size
        key = (*problem, external, pooled, in_block, is_large)
        if key in self.frontiers:
            return self.frontiers[key]
        try:
            if key not in self.shared:
                self.shared[key] = self._contenders(
                    nest, problem, external, pooled, in_block, is_large
                )
        except Illegal as illegal:
            self.problems[nest] = illegal
            return Contenders.of([]).frontier(0, self.machine)
        room = self.machine.l2m_size - sum(buffer.size for buffer in nest.tensors)
        found = self.frontiers[key] = self.shared[key].frontier(room, self.machine)
        return found

    def _contenders(
        self,
        nest: Nest,
        problem: tuple[Any, ...],
        external: tuple[int, ...],
        pooled: tuple[int, ...],
        in_block: bool,
        is_large: bool,
    ) -> Contenders:
        (_, sizes, is_given, widest, _), machine, given = problem, self.machine, self.given
        rereads = nest in given.lowered.rereading
        wanted = (
            wanted_of(nest, sizes, given.of(nest), kind_of(machine), rereads) if is_given else None
        )
        # L2M and the external channels play no part yet, so a sweep over them does this once.
        find = partial(
            array_candidates, nest, sizes, machine, wanted, widest, in_block, self.is_thorough
        )
        candidates, batches = self.cache.candidates.get((*problem, in_block, self.array), find), []
        for number, (tilings, on_chip) in enumerate(candidates):
            known = self.traffic.setdefault((*problem, in_block, number), {})
            effort = on_chip.cycles * costs_of(machine).effort(tilings)
            for staged in _stagings(tilings, external, wanted, is_large):
                bounds = nest_bounds(staged, on_chip, external, in_block, machine, pooled, known)
                busy = bounds.channel_cycles + effort
                crowding = 0 if in_block else self._crowding(staged, bounds)
                batches.append(Costed(staged, bounds, self.busy_weight * busy, crowding))
        return Contenders.of(batches)

    def _crowding(self, tilings: Tiling, bounds: Bounds) -> Count:
        filling = bounds.l2m_bytes * (2**RATE_BITS / self.machine.read_rate)
        # Weights that are used once gain nothing by staying, and would crowd out a prefetch.
        if not np.any(is_single := tilings.position_tiles == 1):
            return _CROWDING * filling
        is_used_once = is_single & ~tilings.streamed & tilings.streamed.any()
        return np.where(is_used_once, inf, _CROWDING * filling)
