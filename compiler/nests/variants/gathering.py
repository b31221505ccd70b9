"""An output that its nests write a few bytes at a time can be gathered on chip first, and then leave in whole bursts."""

from collections.abc import Sequence
from dataclasses import replace
from math import prod

from ..caching import cached_in_first_argument
from ..ir import Dim, Lowered, Nest, Result, Role, Step
from ..views import Access, Buffer, Index, View, dense_strides

LABEL = "gathered"
_SHORT_RUN = 4  # elements
_LEAST_BYTES = 512  # for a smaller output, another nest costs more than it saves


def longest_run(nest: Nest) -> int:
    """The most contiguous bytes that one tile can write."""
    view, tiled, run = nest.output.view, {*nest.positions[-3:], nest.channel}, 1
    for axis in (axis for axis in reversed(view.order) if view.shape[axis] > 1):
        if view.strides[axis] != run or tiled.isdisjoint(dict(nest.output.index[axis].steps)):
            break
        run *= view.shape[axis]
    return run * view.buffer.type.bytes


@cached_in_first_argument
def strided_outputs(lowered: Lowered) -> dict[Buffer, list[Nest]]:
    """With their writers, which leave gaps of a few elements in what they write."""
    read = {buffer for nest in lowered.nests for buffer in nest.reads}
    looping = {nest for each in lowered.recurrences for nest in each.nests}
    writers: dict[Buffer, list[Nest]] = {}
    for nest in lowered.nests:
        if (buffer := nest.output.view.buffer).external and buffer not in read:
            writers.setdefault(buffer, []).append(nest)

    def is_strided(nest: Nest) -> bool:
        element, size = nest.output.view.buffer.type.bytes, nest.output.view.buffer.size
        is_short = longest_run(nest) <= _SHORT_RUN * element and size >= _LEAST_BYTES
        return is_short and bool(nest.weights) and nest not in looping

    def is_covered(buffer: Buffer) -> bool:
        return sum(prod(nest.output.view.shape) for nest in writers[buffer]) == buffer.elements

    return {
        b: nests for b, nests in writers.items() if all(map(is_strided, nests)) and is_covered(b)
    }


def is_lone(writers: list[Nest]) -> bool:
    """Whether one nest writes all of the output, with an axis for each of its dims."""
    nest, view = writers[0], writers[0].output.view
    axes = [index for index, size in zip(nest.output.index, view.shape, strict=True) if size > 1]
    dims = [Index.of(dim) for dim in (*nest.spread, nest.channel) if nest.dims[dim].size > 1]
    return len(writers) == 1 and view.transpose(view.order).is_whole_buffer and sorted(axes) == dims


def copying(dims: Sequence[Dim], source: Access, target: Access, label: str = LABEL) -> Nest:
    element = target.view.buffer.type
    steps = (
        Step("load", element, access=source),
        Step("store", element, (Result(0),), access=target),
    )
    return Nest(tuple(dims), steps, label=label)


def _with_channels_last(nest: Nest, kept: Buffer) -> tuple[Access, Nest]:
    """Where the nest then stores, and the copy. That has the nest's positions, so the two can run block by block."""
    output, view = nest.output, nest.output.view
    order = sorted(view.order, key=lambda axis: output.index[axis] == Index.of(nest.channel))
    stored = Access(View(kept, view.shape, dense_strides(view.shape, order)), output.index)
    roles = (*[Role.POSITION] * nest.channel, Role.CHANNEL)
    dims = [Dim(dim.size, role) for dim, role in zip(nest.dims, roles, strict=False)]
    return stored, copying(dims, stored, output)


@cached_in_first_argument
def with_results_gathered(lowered: Lowered) -> Lowered:
    swapped, after = dict[Nest, Nest](), dict[Nest, Nest]()
    for buffer, writers in strided_outputs(lowered).items():
        kept = Buffer(f"{buffer.name}/{LABEL}", buffer.type, buffer.elements)
        if is_lone(writers):
            stored, copy = _with_channels_last(writers[0], kept)
            targets = [stored]
        else:
            targets = [
                replace(nest.output, view=replace(nest.output.view, buffer=kept))
                for nest in writers
            ]
            source, whole = (
                Access(View(each, (kept.elements,), (1,)), (Index.of(0),))
                for each in (kept, buffer)
            )
            copy = copying([Dim(kept.elements, Role.CHANNEL)], source, whole)
        for nest, target in zip(writers, targets, strict=True):
            swapped[nest] = replace(
                nest, steps=(*nest.steps[:-1], replace(nest.steps[-1], access=target))
            )
        after[swapped[writers[-1]]] = copy
    return lowered.with_nests(swapped).with_added({}, after)
