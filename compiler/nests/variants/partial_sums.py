"""A deep product can be summed a part of its depth at a time, with the sums so far in a tensor between the parts.

Where L2M holds neither the input nor the weights, a product reads one of them again and again. A part's
input does fit, so both are read once, at the price of those sums. Integer sums do not depend on their order.
"""

from collections.abc import Sequence
from dataclasses import replace
from math import lcm, prod

from ....isa.table import Duty
from ....isa.types import Type
from ..caching import cached_in_first_argument
from ..ir import Dim, Lowered, Nest, Result, Role, Step, Weights
from ..views import Access, Buffer, Index, View, dense_strides, identity

MOST_PARTS = 64
FIRST_PART = "part1"  # its label
_LOAD, _PRODUCT, _EARLIER, _SUM = range(4)  # the first steps of each part but the first


def _depth_axis(nest: Nest) -> int | None:
    """The axis of its input along which a product can be cut, if there is one."""
    if not (nest.is_product and nest.weights and nest.reduction == _PRODUCT and nest.reduced):
        return None
    load, product = nest.steps[: _PRODUCT + 1]
    if load.duty is not Duty.load or product.type is not Type.i32 or nest.whole or nest.label:
        return None
    access, last = nest.accesses[_LOAD], nest.reduced[-1]
    axes = [axis for axis, index in enumerate(access.index) if last in dict(index.steps)]
    is_plain = len(axes) == 1 and access.index[axes[0]] == Index.of(last)
    if not is_plain or access.rows or (nest.weights.block and len(nest.reduced) > 1):
        return None
    return axes[0] if access.view.shape[axes[0]] == nest.dims[last].size > 1 else None


@cached_in_first_argument
def cuttable(lowered: Lowered) -> list[Nest]:
    looping = {nest for each in lowered.recurrences for nest in each.nests}
    return [n for n in lowered.nests if n not in looping and _depth_axis(n) is not None]


def depth_grain(nest: Nest) -> int:
    """A part holds whole quads of sparse weights, and whole blocks of scaled ones."""
    assert nest.weights
    return lcm(nest.k_grain, nest.weights.block or 1)


def _weights_of(nest: Nest, taken: range) -> Weights:
    weights, sizes = nest.weights, [nest.dims[dim].size for dim in (nest.channel, *nest.reduced)]
    assert weights
    outer = [nest.dims[dim].size for dim in nest.with_role(Role.OUTER)]
    part = weights._replace(
        array=lambda: weights.array().reshape(*outer, *sizes)[..., taken.start : taken.stop]
    )
    if (words := weights.block_words) is None:
        return part
    blocks = slice(taken.start // weights.block, -(-taken.stop // weights.block))
    return part._replace(block_words=lambda: words()[..., blocks])


def _moved_on(step: Step) -> Step:
    """A step of the epilogue, behind those that add the earlier sums."""
    sources = (
        Result(each.step + _SUM - _PRODUCT) if isinstance(each, Result) else each
        for each in step.sources
    )
    return replace(step, sources=tuple(sources))


@cached_in_first_argument
def parts_of(nest: Nest, depth: int, name: str) -> Sequence[Nest]:
    """Each sums so many of the last reduced dim. The last has the epilogue."""
    axis, last, access = _depth_axis(nest), nest.reduced[-1], nest.accesses[_LOAD]
    assert axis is not None
    size, shape = nest.dims[last].size, tuple(dim.size for dim in nest.dims[: nest.channel + 1])
    parts, sums = list[Nest](), None
    for number, first in enumerate(range(0, size, depth), 1):
        taken = range(first, min(size, first + depth))
        steps = [
            replace(nest.steps[_LOAD], access=replace(access, view=access.view.slice(axis, taken))),
            replace(nest.steps[_PRODUCT], weights=_weights_of(nest, taken)),
        ]
        if sums:
            both = Result(_PRODUCT), Result(_EARLIER)
            steps += Step("load", Type.i32, access=sums), Step("add", Type.i32, both)
        part = replace(
            nest,
            dims=(*nest.dims[:last], Dim(len(taken), Role.REDUCE)),
            macs=nest.macs * taken.stop // size - nest.macs * first // size,
        )
        if taken.stop == size:
            steps += map(_moved_on, nest.steps[_PRODUCT + 1 :])
            return [*parts, replace(part, steps=tuple(steps), whole=nest)]
        label = f"part{number}"
        buffer = Buffer(f"{name}/{label}", Type.i32, prod(shape))
        sums = Access(View(buffer, shape, dense_strides(shape)), identity(len(shape)))
        steps.append(Step("store", Type.i32, (Result(len(steps) - 1),), access=sums))
        parts.append(replace(part, steps=tuple(steps), label=label, whole=nest))
    raise AssertionError("a product has some depth")


@cached_in_first_argument
def with_partial_sums(lowered: Lowered, cuts: tuple[tuple[Nest, int, str], ...]) -> Lowered:
    """Each cut has a nest, the depth of its parts, and its name."""
    return lowered.with_each_as({nest: parts_of(nest, depth, name) for nest, depth, name in cuts})
