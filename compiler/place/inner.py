"""Where the blocks of a depth-first cascade's inner tensors lie in its part of L2M."""

from collections.abc import Mapping
from typing import NamedTuple

from ..nests.caching import cached_in_first_argument
from ..nests.ir import Nest
from ..nests.views import Buffer
from ..plan.cascade import Cascade
from ..plan.chains.blocks import inner_blocks
from .allocator import Arena


class InnerLayout(NamedTuple):
    offsets: Mapping[Buffer, int] = {}
    size: int = 0


@cached_in_first_argument
def inner_layout(cascade: Cascade) -> InnerLayout:
    if not cascade.is_depth_first or not cascade.inner:
        return InnerLayout()
    blocks = inner_blocks(cascade.nests, cascade.ranges, cascade.block, cascade.interleaved)
    arena = Arena(len(cascade.nests), alignment=1)
    largest_first = sorted(blocks, key=lambda buffer: -blocks[buffer].size)
    return InnerLayout(
        {each: arena.allocate(*blocks[each]) for each in largest_first}, arena.extent
    )


def block_strides(cascade: Cascade, writer: Nest) -> dict[int, tuple[int, int | None]]:
    """For each stride of a nest's result: its stride within a block, and the dim that runs along it."""
    output, sizes = writer.output, cascade.sizes(writer)
    strides, whole, part = dict[int, tuple[int, int | None]](), 1, 1
    for axis in reversed(output.view.order):
        if output.view.shape[axis] > 1:
            stride, ((dim, _),) = output.view.strides[axis], output.index[axis].steps
            is_cut = dim in cascade.ranges[writer]
            strides[stride] = stride // whole * part, dim if is_cut else None
            if is_cut:
                whole *= output.view.shape[axis]
                part *= sizes[dim]
    return strides
