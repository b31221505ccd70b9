"""Runs chains of nests block by block, so that tensors too large for L2M never leave it.

A block's halo is computed again by its neighbour. That is paid for in cycles, but not counted in `macs`.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from math import inf, prod

import numpy as np

from ...isa.costs import RATE_BITS, Count, ceil_div, round_up
from ..lower.nests import Nest
from ..lower.terms import Role
from ..lower.views import Buffer
from .cascades import Cascade, Span, blocks_cost, external_steps
from .search import Search
from .tiling import link_axes

_LONGEST_CHAIN = 12
_BLOCK_SHARE = (
    0.6  # of what the weights leave; the rest is for staging the chain's inputs and output
)
# Where a tensor is this many times L2M, traffic matters (for energy, and to the rest of the chip)
# even if the channel is not the limit: a cycle of the channel is then worth two of the array.
_OUTGROWN, _TRAFFIC_WORTH = 15, 2
_EXACT_TRIALS = 4


def _producer_spans(
    producer: Nest, readers: Sequence[tuple[Nest, Mapping[int, Span]]], full: Sequence[int]
) -> dict[int, Span] | None:
    """What the producer must compute of each block, or None if its readers do not read it by blocks."""
    output = producer.output
    dims = {
        (stride, size): index.steps[0][0]
        for stride, size, index in zip(
            output.view.strides, output.view.shape, output.index, strict=True
        )
        if index.steps
    }
    found: dict[int, list[Span | None]] = {dim: [] for dim in dims.values()}
    for reader, spans in readers:
        for step, access in reader.accesses.items():
            if access.view.buffer is not output.view.buffer:
                continue
            axes = [a for a, size in enumerate(access.view.shape) if size > 1]
            keys = [(access.view.strides[a], access.view.shape[a]) for a in axes]
            if (
                access.clamp
                or access.view.offset
                or output.view.offset
                or sorted(keys) != sorted(dims)
            ):
                return None
            for axis, key in zip(axes, keys, strict=True):
                index = access.index[axis]
                blocked = [(spans[d], s) for d, s in index.steps if d in spans]
                if not blocked:
                    found[dims[key]].append(None)
                    continue
                if (
                    len(blocked) > 1
                    or index.divisor > 1
                    or producer.dims[dims[key]].role is not Role.POSITION
                ):
                    return None
                ((span, stride),) = blocked
                rest = sum(s * (reader.dims[d].size - 1) for d, s in index.steps if d not in spans)
                rest += (stride - 1) * (step == 0 and link_axes(reader) is not None)
                found[dims[key]].append(
                    Span(
                        span.axis,
                        span.factor * stride,
                        span.low * stride + index.offset,
                        span.high * stride + index.offset + rest,
                    )
                )
    result = {}
    for dim, wanted in found.items():
        if len({span and span[:2] for span in wanted}) > 1:
            return None
        if parts := [span for span in wanted if span]:
            # Rows that a strided reader skips are computed too, so that validation sees the whole tensor.
            axis, factor, low = *parts[0][:2], min(0, *(span.low for span in parts))
            to_end = producer.dims[dim].size - 1 - factor * (full[axis] - 1)
            result[dim] = Span(
                axis, factor, low, max(low + factor - 1, to_end, *(span.high for span in parts))
            )
    return result


def _inner_slots(
    chain: Sequence[Nest], spans: Mapping[Nest, Mapping[int, Span]], block: Sequence[Count]
) -> tuple[list[Count], dict[Buffer, int]]:
    """Slots for the chain's inner tensors, each reused once its last reader has run."""
    last_read = {buffer: number for number, nest in enumerate(chain) for buffer in nest.reads}
    sizes, slot_of = list[Count](), dict[Buffer, int]()
    for number, nest in enumerate(chain[:-1]):
        buffer = nest.output.view.buffer
        size = (
            buffer.size
            // prod(nest.dims[d].size for d in spans[nest])
            * prod(s.extent(block) for s in spans[nest].values())
        )
        busy = {slot for other, slot in slot_of.items() if last_read[other] >= number}
        slot_of[buffer] = slot = min(set(range(len(sizes) + 1)) - busy)
        sizes[slot : slot + 1] = [np.maximum(size, sizes[slot]) if slot < len(sizes) else size]
    return sizes, slot_of


class _Fuser:
    def __init__(self, nests: Sequence[Nest], search: Search) -> None:
        self.nests, self.search, self.machine = nests, search, search.machine
        self.readers: dict[Buffer, list[int]] = {}
        self.writers = Counter(nest.output.view.buffer for nest in nests)
        self.spilled: set[Buffer] = set()
        for number, nest in enumerate(nests):
            buffers = [b for b in (*nest.reads, nest.output.view.buffer) if not b.external]
            for buffer in nest.reads:
                self.readers.setdefault(buffer, []).append(number)
            while (
                sum(b.size for b in buffers if b not in self.spilled) > 0.9 * self.machine.l2m_size
            ):
                self.spilled.add(
                    max((b for b in buffers if b not in self.spilled), key=lambda b: b.size)
                )
        self.held = {b for b in self.writers if not b.external and b not in self.spilled}

    def traffic_cycles(self, buffer: Buffer) -> float:
        return (
            buffer.size * 2**RATE_BITS * (1 / self.machine.read_rate + 1 / self.machine.write_rate)
        )

    def reward(self, chain: Sequence[Nest]) -> float:
        inner = [nest.output.view.buffer for nest in chain[:-1]]
        outgrown = any(buffer.size >= _OUTGROWN * self.machine.l2m_size for buffer in inner)
        return _TRAFFIC_WORTH * sum(map(self.traffic_cycles, inner)) if outgrown else 0

    def alone(self, nest: Nest) -> float:
        taken = sum(b.size for b in {*nest.reads, nest.output.view.buffer} if b in self.held)
        return self.search.frontier(nest, external_steps(nest, self.held)).cost(
            self.machine.l2m_size - taken
        )

    def rough(
        self, chain: Sequence[Nest], spans: Mapping[Nest, Mapping[int, Span]]
    ) -> list[tuple[float, tuple[int, ...]]]:
        """The most promising block sizes, costed by scaling what each nest takes when whole."""
        full = [chain[-1].dims[dim].size for dim in spans[chain[-1]]]
        ladders = [
            np.unique(ceil_div(size, np.unique(np.geomspace(1, size, 40).astype(int))))
            for size in full
        ]
        block = [grid.ravel() for grid in np.meshgrid(*ladders)]
        blocks = prod(ceil_div(size, side) for size, side in zip(full, block, strict=True))
        cycles, weights, inner = 0.0, 0.0, {nest.output.view.buffer for nest in chain[:-1]}
        for nest in chain:
            frontier = self.search.frontier(nest, ())
            if not len(frontier.l2m_bytes):
                return []
            _, whole, channel, drain = frontier.figures[:, -1]
            tile = frontier.best(nest, inf).tiling.tile
            # A block's last tiles are partly empty, though another tile size often makes up for half of that.
            extents = {
                d: (
                    span.extent(block)
                    + round_up(span.extent(block), min(tile[d], self.machine.array_cols))
                )
                / 2
                for d, span in spans[nest].items()
            }
            share = blocks * prod(extent / nest.dims[d].size for d, extent in extents.items())
            outside = [
                b
                for b in (*nest.reads, nest.output.view.buffer)
                if b not in inner and b not in self.held
            ]
            moved = sum(map(self.traffic_cycles, outside)) / 2
            cycles = cycles + np.maximum(whole - drain, moved) * share + blocks * drain + channel
            weights += channel * self.machine.read_rate / 2**RATE_BITS
        fits = sum(_inner_slots(chain, spans, block)[0]) <= _BLOCK_SHARE * (
            self.machine.l2m_size - weights
        )
        for nest in chain:
            # A dim of its full size is taken to start at 0, which in a block it may not.
            for dim, span in spans[nest].items():
                fits &= (span.extent(block) != nest.dims[dim].size) | (span[1:] == (1, 0, 0))
        costs = np.where(fits & (blocks > 1), cycles, inf)
        best = np.argsort(costs, kind="stable")[:_EXACT_TRIALS]
        return [
            (float(costs[n]), tuple(int(side[n]) for side in block)) for n in best if costs[n] < inf
        ]

    def exact(
        self,
        chain: Sequence[Nest],
        spans: Mapping[Nest, Mapping[int, Span]],
        block: tuple[int, ...],
    ) -> tuple[float, Cascade]:
        sizes, slot_of = _inner_slots(chain, spans, block)
        inner = {b: (int(sum(sizes[:slot])), int(sizes[slot])) for b, slot in slot_of.items()}
        counts = tuple(
            ceil_div(chain[-1].dims[d].size, side)
            for d, side in zip(spans[chain[-1]], block, strict=True)
        )
        cascade = Cascade(tuple(chain), spans, block, counts, inner)
        return blocks_cost(cascade, self.search, set(), self.machine.l2m_size), cascade

    def cascades(self) -> list[Cascade]:
        alone = [self.alone(nest) for nest in self.nests]
        # For each end: the least cost up to it, where its last cascade starts, and that cascade's blocks.
        best: list[
            tuple[float, int, dict[Nest, dict[int, Span]], list[tuple[float, tuple[int, ...]]]]
        ] = [(0.0, 0, {}, [])]
        for end, last in enumerate(self.nests, 1):
            best.append((best[end - 1][0] + min(alone[end - 1], 1e18), end - 1, {}, []))
            spans = {last: {dim: Span(axis) for axis, dim in enumerate(last.positions[-2:])}}
            for start in (
                range(end - 2, max(end - _LONGEST_CHAIN, 0) - 1, -1) if last.positions else ()
            ):
                buffer = self.nests[start].output.view.buffer
                readers = self.readers.get(buffer, [end])
                if buffer.external or self.writers[buffer] > 1 or max(readers) >= end:
                    break
                own = _producer_spans(
                    self.nests[start],
                    [(self.nests[r], spans[self.nests[r]]) for r in readers],
                    [last.dims[dim].size for dim in spans[last]],
                )
                if not own:
                    break
                spans, chain = {**spans, self.nests[start]: own}, self.nests[start:end]
                trials = self.rough(chain, spans) if buffer in self.spilled else []
                if (
                    trials
                    and (cost := best[start][0] + trials[0][0] - self.reward(chain)) < best[end][0]
                ):
                    best[end] = (cost, start, spans, trials)
        cascades, end = list[Cascade](), len(self.nests)
        while end:
            _, start, spans, trials = best[end]
            chain = self.nests[start:end]
            cost, fused = min(
                (self.exact(chain, spans, block) for _, block in trials),
                key=lambda pair: pair[0],
                default=(inf, None),
            )
            worthwhile = fused and cost - self.reward(chain) < sum(alone[start:end])
            cascades += (
                [fused] if fused and worthwhile else [Cascade((nest,)) for nest in reversed(chain)]
            )
            end = start
        return cascades[::-1]


def fuse_depth_first(nests: Sequence[Nest], search: Search) -> list[Cascade]:
    fuser = _Fuser(nests, search)
    return fuser.cascades() if fuser.spilled else [Cascade((nest,)) for nest in nests]
