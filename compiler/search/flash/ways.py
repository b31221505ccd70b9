"""The ways to run the nests that end at one place, each with the L2M that it needs."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from itertools import islice, product
from math import inf, prod

from ....isa.costs import ceil_div
from ...nests.ir import Nest
from ...place.inner import inner_layout
from ...place.on_chip import MOST_BLOCKS, buffers_in, lead_of, lives_on_chip
from ...plan.cascade import Cascade, external_steps, step_by_step
from ...plan.chains.blocks import Chain, chains_ending
from ...plan.uses import NoCascade
from ..cascades.costs import fused_pricing
from ..cascades.forecast import Forecast
from ..cascades.fusing import estimate_of
from ..cascades.grouping import fused_runs, is_open
from ..cascades.requested import completed
from ..nests.frontier import Frontier
from ..nests.tilings import Search

# All weights of a chain stay in L2M, so a longer one saves nothing.
_LONGEST_CHAIN = 8
_MOST_WORK = 3  # with its halos, over the work of the same nests when whole


@dataclass(eq=False)
class Way:
    cascade: Cascade
    tensor_bytes: int  # of all that are alive meanwhile
    own_bytes: float  # the least that its blocks and constants take
    cost: Callable[[float], float]  # by the bytes that it gets for those
    lead: int = 0  # by which its result starts below an input that it overwrites

    @property
    def peak(self) -> float:
        return self.tensor_bytes + self.own_bytes


def _constant(cost: float, budget: float) -> float:
    return cost


def _halvings(size: int) -> list[int]:
    return list(dict.fromkeys(ceil_div(size, 1 << power) for power in range(size.bit_length() + 1)))


class Ways:
    def __init__(self, search: Search, in_blocks: bool, in_lrm: bool) -> None:
        self.search, self.given, self.in_blocks, self.in_lrm = (
            search,
            search.given,
            in_blocks,
            in_lrm,
        )
        lowered, self.nests = self.given.lowered, self.given.sequence(is_split=False)
        self.alive = lives_on_chip([Cascade((nest,)) for nest in self.nests], lowered)
        self.outputs, self.forecast = (
            buffers_in(lowered.outputs),
            Forecast(self.nests, search, set()),
        )
        self.held = self.forecast.held = set(self.alive)
        self.fixed = {each.nests[-1]: step_by_step(each) for each in lowered.recurrences}
        self.fixed |= {run[-1]: completed(run, self.forecast) for run in self.given.cascades}
        self.taken = {nest for cascade in self.fixed.values() for nest in cascade.nests}
        self.whole, self._chains = cache(self._whole), cache(self._chains_at)
        self._blocked = cache(self._in_blocks)

    def _frontier(self, nest: Nest, cascade: Cascade, in_block: bool) -> Frontier:
        external = external_steps(nest, self.held)
        return self.search.frontier(nest, external, cascade.sizes(nest), in_block)

    def own_bytes(self, cascade: Cascade) -> float:
        if cascade.locals:
            return estimate_of(cascade, self.search, self.held)[0].l2m_bytes
        frontiers = [self._frontier(n, cascade, cascade.is_depth_first) for n in cascade.nests]
        return inner_layout(cascade).size + sum(f.least_l2m_bytes if f else inf for f in frontiers)

    def _way(
        self,
        cascade: Cascade,
        end: int,
        cost: Callable[[float], float],
        own_bytes: float | None = None,
    ) -> Way:
        first, result = end - len(cascade.nests), cascade.nests[-1].output.view.buffer
        alive = [b for b, life in self.alive.items() if life.start < end and first < life.stop]
        alive = [buffer for buffer in alive if buffer not in cascade.inner]
        saved = [(0, 0)]
        if cascade.is_depth_first and self.alive[result].start >= first:
            dying = (b for b in alive if self.alive[b].stop <= end and b not in self.outputs)
            sources = (b for b in dying if b is not result and b in cascade.tensors)
            leads = ((source, lead_of(cascade, source)) for source in sources)
            saved += ((min(b.size, result.size - lead), -lead) for b, lead in leads)
        own_bytes = self.own_bytes(cascade) if own_bytes is None else own_bytes
        return Way(
            cascade, sum(b.size for b in alive) - max(saved)[0], own_bytes, cost, -max(saved)[1]
        )

    def _is_open(self, run: Cascade | Chain) -> bool:
        return is_open(run.nests, run.inner, self.given, self.taken)

    def _whole(self, end: int) -> list[Way]:
        """The nest alone, and then the runs that are fused through LRM."""
        last, search = self.nests[end - 1], self.search
        if last in self.taken:
            return (
                [self._way(self.fixed[last], end, partial(_constant, 0))]
                if last in self.fixed
                else []
            )
        alone = Cascade((last,))
        found = [self._way(alone, end, self._frontier(last, alone, False).cost)]
        for side in search.tiler.patch_sides(last, search.machine) if self.in_lrm else ():
            for each, _ in fused_runs(self.forecast, end, side):
                if self._is_open(each):
                    found.append(self._way(each, end, fused_pricing(each, search, self.held)))
        return found

    def _chains_at(self, end: int) -> list[Chain]:
        found: list[Chain] = []
        with suppress(NoCascade):
            found.extend(islice(chains_ending(self.forecast.uses, end), _LONGEST_CHAIN))
        return [chain for chain in found if self.in_blocks and self._is_open(chain)]

    def _in_blocks(self, chain: Chain, end: int) -> list[Way]:
        """Their figures are rough: those of the whole nests, scaled."""
        wholes = [self._frontier(nest, Cascade((nest,)), True) for nest in chain.nests]
        if not all(wholes):
            return []
        found, constants = [], sum(each.least_l2m_bytes for each in wholes)
        times = [each.fastest for each in wholes]
        steady = [max(1.0, each.cycles - each.drain) for each in times]
        for block in product(*map(_halvings, chain.full)):
            cascade = chain.cascade(block)
            is_legal = all(chain.takes_block(nest, block) for nest in chain.nests)
            if not is_legal or not 1 < cascade.blocks <= MOST_BLOCKS:
                continue
            shares = (prod(cascade.sizes(n)) / prod(d.size for d in n.dims) for n in chain.nests)
            work = cascade.blocks * sum(a * b for a, b in zip(steady, shares, strict=True))
            if work <= _MOST_WORK * sum(steady):
                rest = sum(cascade.blocks * each.drain + each.channel_cycles for each in times)
                own, cost = constants + inner_layout(cascade).size, partial(_constant, work + rest)
                found.append(self._way(cascade, end, cost, own))
        return found

    def within(self, end: int, limit: float) -> Iterator[Way]:
        """Blocks are tried only around a nest that does not fit alone."""
        found = list(self.whole(end))
        near = range(max(1, end - _LONGEST_CHAIN + 1), end + 1)
        too_large = [n for n in near if any(each.peak > limit for each in self.whole(n)[:1])]
        for chain in self._chains(end) if too_large else ():
            if too_large[-1] > end - len(chain.nests):
                found += self._blocked(chain, end)
        return (way for way in found if way.peak <= limit)

    def cheapest(self, limit: float, lead_price: float) -> Sequence[Way] | None:
        """Those that run all nests soonest, and of which none needs more than `limit`. A byte of lead costs `lead_price` cycles."""
        best: dict[int, tuple[float, tuple[Way, ...]]] = {0: (0, ())}
        for end in range(1, len(self.nests) + 1):
            for way in self.within(end, limit):
                if before := best.get(end - len(way.cascade.nests)):
                    cost = before[0] + way.cost(limit - way.tensor_bytes) + lead_price * way.lead
                    if cost < best.get(end, (inf,))[0]:
                        best[end] = cost, (*before[1], way)
        if len(self.nests) not in best:
            return None
        for way in (chosen := best[len(self.nests)][1]):
            way.own_bytes = max(way.own_bytes, self.own_bytes(way.cascade))
        return (
            chosen if all(way.peak <= limit for way in chosen) else self.cheapest(limit, lead_price)
        )
