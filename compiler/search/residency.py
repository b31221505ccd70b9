"""Decides which tensors stay in L2M and where. The rest spill to external memory."""

from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from functools import cache, partial
from math import inf

from ...isa.costs import Machine
from ..check.given import Given
from ..nests.views import Buffer
from ..place.allocator import ALIGNMENT, Arena, Interval, by_lifetimes
from ..place.l2m import place_tensor
from ..place.pool import Pool
from ..plan.cascade import Cascade, external_steps, lifetimes
from .cascades.costs import blocks_cost, fused_pricing
from .nests.frontier import Frontier
from .nests.tilings import Search

_POOL_SHARE = 0.5  # of L2M; the rest is for weights and staging buffers


class Residency:
    def __init__(
        self,
        cascades: Sequence[Cascade],
        search: Search,
        elsewhere: Collection[Buffer] = (),
        size: int = 0,
    ) -> None:
        """The tensors `elsewhere` cannot stay, as another core uses them too. With a `size`, `settle` must follow."""
        self.cascades, self.search, self.size = cascades, search, size or search.machine.l2m_size
        self.alive = {
            b: life
            for b, life in lifetimes(cascades).items()
            if not b.external and b not in elsewhere
        }
        self.from_top: dict[Buffer, bool] = {}  # of those that stay, in the order of their placing
        self.held: set[Buffer] = set()
        self.arena = Arena(len(cascades), self.size)
        self.pricings: dict[Hashable, Callable[[float], float]] = {}
        given = search.given.tensors
        self.open = [buffer for buffer in self.alive if buffer not in given]
        self.addresses: Mapping[Buffer, int] = {}
        for buffer in (each for each in search.given.held_in("l2m") if each in self.alive):
            if not size:
                self.keep(buffer, given[buffer].end == "top")

    def settle(self, addresses: Mapping[Buffer, int], alive: Mapping[Buffer, range]) -> None:
        """Every tensor stays, and has its place already."""
        self.addresses, self.from_top, self.held = (
            addresses,
            dict.fromkeys(addresses, False),
            set(addresses),
        )
        for buffer, address in addresses.items():
            self.arena.take(address, buffer.size, alive[buffer])

    def budget(self, number: int, *more: Interval) -> int:
        """The largest gap while a cascade runs."""
        return self.arena.largest_gap(range(number, number + 1), more)

    def cost(self, number: int, budget: float) -> float:
        # A tensor that all layers read is tried against every cascade, and changes few.
        key = number, tuple(map(self.held.__contains__, self.cascades[number].tensors))
        if key not in self.pricings:
            self.pricings[key] = self._pricing(number)
        return self.pricings[key](budget)

    def _pricing(self, number: int) -> Callable[[float], float]:
        """A cascade's cost by its budget, with the tensors that are held now."""
        cascade = self.cascades[number]
        if cascade.locals:
            return fused_pricing(cascade, self.search, self.held)
        if cascade.is_depth_first:
            held = self.held.intersection(cascade.tensors)
            return cache(partial(blocks_cost, cascade, self.search, held))
        return self.frontier(number).cost

    def costs(self) -> list[float]:
        return [self.cost(number, self.budget(number)) for number in range(len(self.cascades))]

    def frontier(self, number: int) -> Frontier:
        (nest,) = (cascade := self.cascades[number]).nests
        return self.search.frontier(nest, external_steps(nest, self.held), cascade.sizes(nest))

    def places(self, buffer: Buffer) -> list[int]:
        """The lowest address at which a tensor fits, and the highest."""
        wanted = buffer.size, self.alive[buffer]
        found = self.arena.lowest(*wanted), self.arena.highest(*wanted)
        return [address for address in found if address is not None]

    def keep(self, buffer: Buffer, from_top: bool) -> None:
        place_tensor(self.arena, buffer, self.alive[buffer], from_top)
        self.from_top[buffer] = from_top
        self.held.add(buffer)

    def crowding_out(self, spilled: Collection[Buffer]) -> set[Buffer]:
        """For each of those, the largest tensor that the search keeps within its life, if that is larger still."""
        kept, found = [(b, self.alive[b]) for b in self.open if b in self.held], set()
        for buffer in spilled:
            life = self.alive[buffer]
            within = (b for b, own in kept if own.start in life and own[-1] in life)
            found.add(max((buffer, *within), key=lambda each: each.size))
        return found.difference(spilled)

    def keep_all(self) -> bool:
        """Whether all tensors fit with no cascade the slower for it."""
        for buffer in sorted(self.open, key=lambda buffer: -buffer.size):
            if self.arena.lowest(buffer.size, self.alive[buffer]) is None:
                return False
            self.keep(buffer, False)
        return all(
            self.cost(n, self.budget(n)) <= self.cost(n, self.size) < inf
            for n in range(len(self.cascades))
        )

    def keep_profitable(self) -> None:
        """Short-lived tensors first, each only if the cascades around it gain by it."""
        costs = self.costs()
        for buffer in sorted(self.open, key=lambda b: (len(self.alive[b]), self.alive[b].start)):
            life, trials = self.alive[buffer], []
            self.held.add(buffer)
            for address in (places := self.places(buffer)):
                budgets = [self.budget(number, (address, address + buffer.size)) for number in life]
                trial = list(map(self.cost, life, budgets))
                trials.append((sum(trial), -min(budgets), address, trial))
            self.held.discard(buffer)
            if trials and min(trials)[0] < sum(costs[life.start : life.stop]):
                _, _, address, costs[life.start : life.stop] = min(trials)
                self.keep(buffer, address != places[0])


def place_tensors(
    cascades: Sequence[Cascade], search: Search, elsewhere: Collection[Buffer] = ()
) -> Residency:
    roomy = Residency(cascades, search, elsewhere)
    if roomy.keep_all():
        return roomy
    tight = Residency(cascades, search, elsewhere)
    tight.keep_profitable()
    return (
        roomy
        if roomy.held.issuperset(roomy.open) and sum(roomy.costs()) <= sum(tight.costs()) < inf
        else tight
    )


def pool_of(
    passed: Mapping[Buffer, range],
    alive: Mapping[Buffer, range],
    given: Given,
    machine: Machine,
    copies: int = 1,
) -> Pool:
    """Of the tensors that are `passed` between cores, those that do not fit go through external memory."""
    room = int(_POOL_SHARE * machine.cores * machine.l2m_size) if machine.core_link_bytes else 0
    wanted = {buffer: alive[buffer] for buffer in given.held_in("pool") if buffer in alive}
    others = {
        b: life for b, life in passed.items() if room and not b.external and b not in given.tensors
    }
    fitting = by_lifetimes(wanted | others, room // copies // ALIGNMENT * ALIGNMENT)
    return Pool.holding([*wanted, *fitting], alive, copies)
