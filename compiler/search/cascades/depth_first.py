"""Finds chains of nests that are worth running block by block, so that tensors too large for L2M never leave it.

Rough costs propose where cascades start and end; full estimates then choose each one's block, and give its cost.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import islice
from math import inf, prod
from typing import NamedTuple

import numpy as np

from ....isa.costs import RATE_BITS, Count, ceil_div, round_up
from ...cost.operands import largest
from ...nests.caching import cached_in_first_argument
from ...nests.ir import Causal, Nest
from ...nests.views import Buffer
from ...place.inner import inner_layout
from ...plan.cascade import Cascade
from ...plan.chains.attention import causal_in
from ...plan.chains.blocks import Chain, Cut, chains_ending, inner_blocks
from ...plan.tiling import balanced
from ...plan.uses import NoCascade, Uses
from .costs import blocks_cost, with_pair
from .forecast import Forecast

# Halos grow with each nest, and all weights must stay in L2M, so on the zoo twice as many gain nothing.
# Attention needs as many: two products at either end, with a cache, and the passes of a masked Softmax.
LONGEST_CHAIN = 13
# Of what the weights leave. The rest is for the staging buffers of the inputs and the output.
_BLOCK_SHARE = 0.6
# Where a tensor is this many times L2M, traffic matters (for energy, and to the rest of the chip)
# even if the channel is not the limit: a cycle of the channel is then worth two of the array.
_OUTGROWN, _TRAFFIC_WORTH = 15, 2
_BLOCK_SIDES = 40  # tried along each axis: at 1080 rows, each is about a fifth longer than the last
# Where tiles can be partly empty, rough costs only guess which block is best. Each trial searches every
# nest's tilings again, and twice as many gain 0.1% in the mean.
_EXACT_TRIALS = 4
# Of L2M, for attention's scores. The rest stages the keys, values and mask.
_SCORE_SHARES = (0.85, 0.7, 0.5)
# A block computes every key that its last query sees. In n parts, that is (n + 1) / 2n of the scores.
_CAUSAL_PARTS = (2, 4, 8, 16)


class Trial(NamedTuple):
    cycles: float
    block: tuple[int, ...]


@lru_cache(maxsize=64)
def _block_sizes(full: tuple[int, ...]) -> list[Count]:
    """For each axis, the side of every block that is tried."""
    counts = (np.unique(np.geomspace(1, size, _BLOCK_SIDES).astype(int)) for size in full)
    sides = [np.unique(ceil_div(size, count)) for size, count in zip(full, counts, strict=True)]
    return [grid.ravel() for grid in np.meshgrid(*sides)]


@lru_cache(maxsize=512)
def _work_in_blocks(
    full: tuple[int, ...], cuts: tuple[Cut, ...], tiles: tuple[int, ...]
) -> tuple[Count, Count]:
    """For every block that is tried: a nest's work over its whole, and whether it can take the block."""
    block = _block_sizes(full)
    share, usable = prod(map(ceil_div, full, block)), True
    for cut, tile in zip(cuts, tiles, strict=True):
        # A block's last tiles are partly empty, though another tile size often makes up for half of that.
        extent = cut.extent(block)
        share = share * ((extent + round_up(extent, tile)) / 2 / cut.size)
        usable = usable & cut.takes(block)
    return share, usable


@cached_in_first_argument
def _peak_bytes(chain: Chain) -> Count:
    """For each block that is tried."""
    blocks = inner_blocks(chain.nests, chain.ranges, _block_sizes(chain.full)).values()
    steps = range(len(chain.nests))
    return largest(*(sum(each.size for each in blocks if step in each.life) for step in steps))


@cached_in_first_argument
def chains_at(uses: Uses, end: int) -> list[Chain]:
    """Those of two nests or more that end there. They do not depend on the machine."""
    found: list[Chain] = []
    with suppress(NoCascade):
        found.extend(islice(chains_ending(uses, end), 1, LONGEST_CHAIN))
    return found


def attention_cascades(
    chain: Chain, l2m_size: int, masks: Mapping[Nest, Causal]
) -> Iterator[Cascade]:
    """With as many queries as fit, and if all do, with several heads. Under a causal mask, also with fewer."""
    *heads, queries = chain.full
    ones, blocks = [1] * len(heads), dict[tuple[int, ...], None]()
    row_bytes = inner_layout(chain.cascade((*ones, 1))).size
    for share in _SCORE_SHARES:
        rows, block = int(share * l2m_size) // row_bytes, list[int]()
        for size in reversed(chain.full):
            block.insert(0, balanced(size, max(1, rows)))
            rows //= size
        blocks[tuple(block)] = None
    yield from (chain.cascade(each) for each in blocks if each != chain.full)
    if causal := causal_in(chain, masks):
        most = max(each[-1] for each in blocks)
        parts = [(*ones, min(most, ceil_div(queries, count))) for count in _CAUSAL_PARTS]
        parts += [each for each in blocks if each[-1] < queries]
        yield from (chain.cascade(each, causal) for each in dict.fromkeys(parts))


class DepthFirst:
    def __init__(self, forecast: Forecast) -> None:
        self.nests, self.search, self.machine = (
            forecast.nests,
            forecast.search,
            forecast.search.machine,
        )
        self.uses = forecast.uses
        self.held = forecast.held
        self.widest = self.search.tiler.widest_tile(self.machine)
        self.last: Nest | None = None
        self.blockings: dict[Nest, tuple[Count, Count]] = {}

    def round_trip_cycles(self, buffer: Buffer) -> float:
        machine = self.machine
        return buffer.size * 2**RATE_BITS * (1 / machine.read_rate + 1 / machine.write_rate)

    def reward(self, inner: Sequence[Buffer]) -> float:
        outgrown = any(buffer.size >= _OUTGROWN * self.machine.l2m_size for buffer in inner)
        return _TRAFFIC_WORTH * sum(map(self.round_trip_cycles, inner)) if outgrown else 0

    def _in_blocks(self, chain: Chain, nest: Nest) -> tuple[Count, Count]:
        """As `_work_in_blocks`. Chains that end at one nest share these."""
        if chain.nests[-1] is not self.last:
            self.last, self.blockings = chain.nests[-1], {}
        if nest not in self.blockings:
            tiles = [1] * len(chain.ranges[nest])
            if self.widest > 1:
                tile = self.search.frontier(nest, ()).best(nest, inf).tiling.tile
                tiles = [min(tile[dim], self.widest) for dim in chain.ranges[nest]]
            self.blockings[nest] = _work_in_blocks(chain.full, chain.cuts(nest), tuple(tiles))
        return self.blockings[nest]

    def rough_trials(self, chain: Chain) -> list[Trial]:
        """The most promising blocks, costed by scaling what each nest takes when whole."""
        frontiers = [self.search.frontier(nest, ()) for nest in chain.nests]
        if not all(frontiers):
            return []
        block, on_chip = _block_sizes(chain.full), self.held.union(chain.inner)
        blocks = prod(chain.counts(block))
        cycles, weight_bytes, usable = 0.0, 0.0, blocks > 1
        for nest, frontier in zip(chain.nests, frontiers, strict=True):
            whole, (share, takes_it) = frontier.fastest, self._in_blocks(chain, nest)
            one_way = sum(self.round_trip_cycles(b) for b in nest.tensors if b not in on_chip) / 2
            steady = max(whole.cycles - whole.drain, one_way) * share
            cycles = cycles + steady + blocks * whole.drain + whole.channel_cycles
            weight_bytes += whole.channel_cycles * self.machine.read_rate / 2**RATE_BITS
            usable &= takes_it
        inner_bytes = _peak_bytes(chain)
        usable &= inner_bytes <= _BLOCK_SHARE * (self.machine.l2m_size - weight_bytes)
        costs = np.where(usable, cycles, inf)
        trials = _EXACT_TRIALS if self.widest > 1 else 1
        tried = list(np.argsort(costs, kind="stable")[:trials])
        # Rough costs do not see that narrow blocks waste bursts, so a small model also tries each width's best.
        if self.search.is_thorough:
            widths = np.frexp(block[-1])[1]
            tried += (np.where(widths == each, costs, inf).argmin() for each in set(widths))
        best = [n for n in dict.fromkeys(tried) if costs[n] < inf]
        return [Trial(float(costs[n]), tuple(int(side[n]) for side in block)) for n in best]

    def settled(self, chain: Chain, trials: Sequence[Trial]) -> tuple[Cascade, float]:
        """The chain in its best blocks, by full estimates, and with those neighbours interleaved that gain by it."""

        def cost_of(cascade: Cascade) -> float:
            return blocks_cost(cascade, self.search, set(), self.machine.l2m_size)

        options = [chain.cascade(trial.block) for trial in trials]
        costs = list(map(cost_of, options))
        best, cost = options[costs.index(min(costs))], min(costs)
        for number in range(len(chain.nests) - 1):
            other = with_pair(best, number, self.search, set())
            if other and (own := cost_of(other)) < cost:
                best, cost = other, own
        return best, cost - self.reward(chain.inner)
