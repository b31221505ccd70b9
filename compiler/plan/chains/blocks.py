"""The blocks of a cascade that keeps L2M: what each nest must compute, so that the last one gets its block.

A block's halo is computed again by its neighbour. That is paid for in cycles, but not counted in `macs`.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from math import prod
from typing import NamedTuple

import numpy as np

from ....isa.costs import Count, ceil_div
from ...nests.caching import cached_property
from ...nests.ir import Causal, Nest, Role
from ...nests.views import Buffer, View
from ...nests.windows import link_axes
from ..cascade import BlockRange, Cascade, Ranges
from ..uses import NoCascade, Uses


class Cut(NamedTuple):
    """A dim of a nest, along an axis of the blocks."""

    size: int
    along: BlockRange
    full: int  # the block that leaves the axis whole, and so needs no halo

    def extent(self, block: Sequence[Count]) -> Count:
        return np.where(block[self.along.axis] < self.full, self.along.extent(block), self.size)

    def takes(self, block: Sequence[Count]) -> Count:
        """A dim of its full size is taken to start at 0, which in a block with a halo it does not."""
        along = self.along
        is_plain = (along == BlockRange(along.axis)) | (block[along.axis] >= self.full)
        return (along.extent(block) != self.size) | is_plain


@dataclass(frozen=True, eq=False)
class Chain:
    """Nests that can run block by block, in blocks of any size."""

    nests: tuple[Nest, ...]
    ranges: Mapping[Nest, Ranges]

    @cached_property
    def full(self) -> tuple[int, ...]:
        """The sizes that the blocks cut up."""
        last = self.nests[-1]
        return tuple(last.dims[dim].size for dim in self.ranges[last])

    @cached_property
    def inner(self) -> list[Buffer]:
        return list(dict.fromkeys(nest.output.view.buffer for nest in self.nests[:-1]))

    def counts(self, block: Sequence[Count]) -> tuple[Count, ...]:
        return tuple(map(ceil_div, self.full, block))

    def cascade(self, block: tuple[int, ...], causal: Mapping[Nest, Causal] = {}) -> Cascade:
        counts = self.counts(block)

        def in_block(nest: Nest, dim: int, each: BlockRange) -> BlockRange:
            last = nest.dims[dim].size - 1 - each.factor * (block[each.axis] - 1)
            return each if counts[each.axis] > 1 else each._replace(low=0, high=last)

        ranges = {
            nest: {dim: in_block(nest, dim, each) for dim, each in own.items()}
            for nest, own in self.ranges.items()
        }
        return Cascade(self.nests, ranges, block, counts, self.inner, causal=causal)

    def cuts(self, nest: Nest) -> tuple[Cut, ...]:
        own = self.ranges[nest].items()
        return tuple(Cut(nest.dims[dim].size, each, self.full[each.axis]) for dim, each in own)

    def takes_block(self, nest: Nest, block: Sequence[int]) -> bool:
        return all(each.takes(block) for each in self.cuts(nest))


class InnerBlock(NamedTuple):
    """One block of an inner tensor."""

    size: Count
    life: range  # of the cascade's nests


def inner_blocks(
    nests: Sequence[Nest],
    ranges: Mapping[Nest, Ranges],
    block: Sequence[Count],
    interleaved: Collection[Nest] = (),
) -> dict[Buffer, InnerBlock]:
    last_read = {buffer: number for number, nest in enumerate(nests) for buffer in nest.reads}
    found: dict[Buffer, InnerBlock] = {}
    for number, nest in enumerate(nests[:-1]):
        if (buffer := nest.output.view.buffer) not in found:
            position_bytes = buffer.size // prod(nest.dims[dim].size for dim in ranges[nest])
            size = position_bytes * prod(each.extent(block) for each in ranges[nest].values())
            found[buffer] = InnerBlock(
                size, range(number - (nest in interleaved), last_read[buffer] + 1)
            )
    return found


class _NotByBlocks(Exception):
    """A reader needs more of a tensor than the part that belongs to its block."""


def _read_range(reader: Nest, ranges: Ranges, step: int, axis: int) -> BlockRange | None:
    """What one block of `reader` reads along an axis of a step's tensor. None is all of it."""
    index = reader.accesses[step].index[axis]
    blocked = [(ranges[dim], stride) for dim, stride in index.steps if dim in ranges]
    if not blocked:
        return None
    if len(blocked) > 1 or index.divisor > 1:
        raise _NotByBlocks
    ((own, stride),) = blocked
    window = sum(s * (reader.dims[dim].size - 1) for dim, s in index.steps if dim not in ranges)
    if step == 0 and link_axes(reader):  # a patch is loaded whole, a little past the last tap
        window += stride - 1
    low, high = own.low * stride + index.offset, own.high * stride + index.offset + window
    return BlockRange(own.axis, own.factor * stride, low, high)


def _axes(view: View) -> dict[int, tuple[int, int]]:
    """The stride and size of each axis longer than 1, by which two views of a buffer are matched."""
    return {a: (view.strides[a], size) for a, size in enumerate(view.shape) if size > 1}


def reads_by_dim(producer: Nest, reader: Nest) -> Iterator[tuple[int, int, int]]:
    """Each of the producer's dims, with a step of the reader and the axis along which that reads it."""
    output = producer.output
    places = zip(output.view.strides, output.view.shape, output.index, strict=True)
    dim_of = {(stride, size): index.steps[0][0] for stride, size, index in places if index.steps}
    for step, access in reader.accesses.items():
        if access.view.buffer is output.view.buffer:
            axes, is_offset = _axes(access.view), access.view.offset or output.view.offset
            if access.clamp or is_offset or sorted(axes.values()) != sorted(dim_of):
                raise _NotByBlocks
            yield from ((dim_of[key], step, axis) for axis, key in axes.items())


def _wanted(
    producer: Nest, readers: Sequence[tuple[Nest, Ranges]]
) -> dict[int, list[BlockRange | None]]:
    """For each of the producer's dims, what each read of its output wants."""
    wanted: dict[int, list[BlockRange | None]] = {}
    for reader, ranges in readers:
        for dim, step, axis in reads_by_dim(producer, reader):
            wanted.setdefault(dim, []).append(_read_range(reader, ranges, step, axis))
    return wanted


def _covering(
    wanted: Sequence[BlockRange | None], size: int, full: Sequence[int]
) -> BlockRange | None:
    if len({each and (each.axis, each.factor) for each in wanted}) > 1:
        raise _NotByBlocks
    if not (ranges := [each for each in wanted if each]):
        return None
    # Rows that a strided reader skips are computed too, so that validation sees the whole tensor.
    axis, factor = ranges[0].axis, ranges[0].factor
    low = min(0, *(each.low for each in ranges))
    to_end = size - 1 - factor * (full[axis] - 1)
    high = max(low + factor - 1, to_end, *(each.high for each in ranges))
    return BlockRange(axis, factor, low, high)


def _producer_ranges(producer: Nest, readers: Sequence[Nest], chain: Chain) -> Ranges:
    """What the producer must compute of each block."""
    try:
        wanted = _wanted(producer, [(reader, chain.ranges[reader]) for reader in readers])
        found = {dim: _covering(wanted[dim], producer.dims[dim].size, chain.full) for dim in wanted}
    except _NotByBlocks:
        found = {}
    ranges = {dim: each for dim, each in found.items() if each}
    if not ranges or any(producer.dims[dim].role is not Role.POSITION for dim in ranges):
        raise NoCascade(producer, "its result is not read a block of positions at a time")
    return ranges


def chains_ending(uses: Uses, end: int) -> Iterator[Chain]:
    """Ever longer chains up to nest `end - 1`, in blocks of its last two position dims. Raises NoCascade at the first that is none."""
    last = uses.nests[end - 1]
    if not last.positions:
        raise NoCascade(last, "it has no positions to cut into blocks")
    ranges = {dim: BlockRange(axis) for axis, dim in enumerate(last.positions[-2:])}
    yield (chain := Chain((last,), {last: ranges}))
    for number in reversed(range(end - 1)):
        producer = uses.nests[number]
        buffer = producer.output.view.buffer
        readers = uses.readers.get(buffer, [end])
        if buffer.external or max(readers) >= end:
            raise NoCascade(producer, "its result is needed outside the cascade")
        if uses.writers[buffer] > 1:
            raise NoCascade(producer, "other nests write parts of its result")
        own = _producer_ranges(producer, [uses.nests[n] for n in readers], chain)
        yield (chain := Chain((producer, *chain.nests), {**chain.ranges, producer: own}))
