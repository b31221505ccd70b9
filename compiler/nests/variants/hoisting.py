"""A nest works out each step for each of its elements, even on an operand that is broadcast, such as the gate of squeeze-and-excite.

A nest of its own can requantize that operand once. A cheaper step would not pay for one.
"""

from collections.abc import Hashable
from dataclasses import replace
from math import prod
from typing import NamedTuple

from ....isa.table import Duty
from ..caching import cached_in_first_argument
from ..ir import Dim, Lowered, Nest, Result, Role, Step
from ..views import Access, Buffer, Index, View, dense_strides

LABEL = "hoisted"
_LEAST_REPEATS = 48  # of each element of the operand


class Invariant(NamedTuple):
    """A load, and the one step that reads it: a requantization whose other operands are numbers."""

    nest: Nest
    load: int
    step: int

    @property
    def elements(self) -> int:
        """For which the nest does that step."""
        dims = (
            self.nest.dims
            if self.step < self.nest.reduction
            else self.nest.dims[: self.nest.channel + 1]
        )
        return prod(dim.size for dim in dims)


def _is_broadcast(found: Invariant) -> bool:
    access, dims = found.nest.accesses[found.load], found.nest.dims
    is_plain = all(
        index == Index.of(dim) and dims[dim].size == size and dim not in found.nest.reduced
        for index, size in zip(access.index, access.view.shape, strict=True)
        if size > 1 or index != Index()
        for dim, _ in index.steps or [(-1, 0)]
    )
    return (
        is_plain and not access.rows and _LEAST_REPEATS * prod(access.view.shape) <= found.elements
    )


def _invariant(nest: Nest) -> Invariant | None:
    for load in (number for number, step in enumerate(nest.steps) if step.duty is Duty.load):
        readers = [n for n, step in enumerate(nest.steps) if Result(load) in step.sources]
        if len(readers) != 1 or readers[0] in (nest.reduction, nest.store):
            continue
        step, found = nest.steps[readers[0]], Invariant(nest, load, readers[0])
        is_alone = all(each == Result(load) or isinstance(each, int) for each in step.sources)
        if is_alone and step.duty is Duty.requantize and _is_broadcast(found):
            return found
    return None


@cached_in_first_argument
def invariants_in(lowered: Lowered) -> list[Invariant]:
    looping = {nest for each in lowered.recurrences for nest in each.nests}
    return list(filter(None, (_invariant(nest) for nest in lowered.nests if nest not in looping)))


def _own_nest(found: Invariant, step: Step) -> Nest:
    access, channel = found.nest.accesses[found.load], found.nest.channel
    used = sorted(dim for index in access.index for dim, _ in index.steps if dim != channel)
    dims = [Dim(found.nest.dims[dim].size, Role.POSITION) for dim in used]
    dims.append(Dim(found.nest.dims[channel].size if access.uses(channel) else 1, Role.CHANNEL))
    places = {dim: Index.of(place) for place, dim in enumerate((*used, channel))}
    source = access.through([places.get(dim, Index()) for dim in range(len(found.nest.dims))])
    view = source.view
    buffer = Buffer(f"{view.buffer.name}/{LABEL}", step.type, prod(view.shape))
    target = Access(View(buffer, view.shape, dense_strides(view.shape, view.order)), source.index)
    steps = (
        Step("load", view.buffer.type, access=source),
        step,
        Step("store", step.type, (Result(1),), access=target),
    )
    return Nest(tuple(dims), steps, label=LABEL)


def _loading(found: Invariant, view: View) -> Nest:
    """With a load of that view in place of the two steps."""
    nest, load, gone = found

    def renumbered(number: int) -> int:
        return load if number == gone else number - (number > gone)

    steps = [
        replace(
            step,
            sources=tuple(
                Result(renumbered(each.step)) if isinstance(each, Result) else each
                for each in step.sources
            ),
        )
        for number, step in enumerate(nest.steps)
        if number != gone
    ]
    steps[load] = Step("load", view.buffer.type, access=replace(nest.accesses[load], view=view))
    return replace(nest, steps=tuple(steps), reduction=renumbered(nest.reduction))


@cached_in_first_argument
def with_invariants_hoisted(lowered: Lowered) -> Lowered:
    swapped, before, made = dict[Nest, Nest](), dict[Nest, Nest](), dict[Hashable, Nest]()
    for found in invariants_in(lowered):
        step = found.nest.steps[found.step]
        step = replace(
            step, sources=tuple(Result(0) if isinstance(s, Result) else s for s in step.sources)
        )
        view, region = found.nest.accesses[found.load].view, lowered.region_of[found.nest]
        key = region, view, step.op, step.type, step.sources, tuple(step.operands.items())
        is_new = key not in made
        own = made.setdefault(key, _own_nest(found, step))
        swapped[found.nest] = _loading(found, own.output.view)
        before |= {swapped[found.nest]: own} if is_new else {}
    return lowered.with_nests(swapped).with_added(before, {})
