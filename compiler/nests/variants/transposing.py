"""An input whose channels lie in planes can be transposed once, and not again for each tap and each tile of channels."""

from dataclasses import replace

from ..caching import cached_in_first_argument
from ..ir import Dim, Lowered, Nest, Role
from ..views import Access, Buffer, Index, View, dense_strides
from .gathering import copying

LABEL = "transposed"


def _channel_axis(nest: Nest) -> int | None:
    """Of a layer's first operand, if that is all of an input, and does not have that axis last."""
    access = nest.steps[0].access
    if (
        not (access and nest.weights and nest.reduced and access.view.buffer.external)
        or access.rows
    ):
        return None
    view, last = access.view, nest.reduced[-1] if nest.is_product else nest.channel
    axes = [axis for axis, index in enumerate(access.index) if last in dict(index.steps)]
    is_whole = view.transpose(view.order).is_whole_buffer
    is_apart = len(axes) == 1 and view.strides[axes[0]] > 1 and nest.dims[last].size > 1
    return axes[0] if is_whole and is_apart else None


@cached_in_first_argument
def readers_of_planes(lowered: Lowered) -> list[Nest]:
    written = {nest.output.view.buffer for nest in lowered.nests}
    looping = {nest for each in lowered.recurrences for nest in each.nests}
    nests = (
        nest for nest in lowered.nests if nest not in looping and _channel_axis(nest) is not None
    )
    return [nest for nest in nests if nest.accesses[0].view.buffer not in written]


def _transposed(view: View, channels: int) -> tuple[View, Nest]:
    order = sorted(view.order, key=lambda axis: axis == channels)
    axes = [axis for axis in order if view.shape[axis] > 1]
    index = tuple(Index.of(axes.index(a)) if a in axes else Index() for a in range(len(order)))
    dims = [Dim(view.shape[a], Role.CHANNEL if a == channels else Role.POSITION) for a in axes]
    buffer = Buffer(f"{view.buffer.name}/{LABEL}", view.buffer.type, view.buffer.elements)
    kept = View(buffer, view.shape, dense_strides(view.shape, order))
    return kept, copying(dims, Access(view, index), Access(kept, index), LABEL)


@cached_in_first_argument
def with_inputs_transposed(lowered: Lowered) -> Lowered:
    swapped, before, copies = dict[Nest, Nest](), dict[Nest, Nest](), dict[tuple[View, int], View]()
    for nest in readers_of_planes(lowered):
        access, copy = nest.accesses[0], None
        if (key := (access.view, _channel_axis(nest) or 0)) not in copies:
            copies[key], copy = _transposed(*key)
        first = replace(nest.steps[0], access=replace(access, view=copies[key]))
        swapped[nest] = replace(nest, steps=(first, *nest.steps[1:]))
        before |= {swapped[nest]: copy} if copy else {}
    return lowered.with_nests(swapped).with_added(before, {})
