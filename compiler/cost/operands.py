"""What one instruction of a tile moves and computes, on any kind of machine."""

from collections.abc import Iterable, Sequence
from functools import reduce
from itertools import pairwise, starmap
from math import prod
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from ...isa import costs
from ...isa.costs import Count, Machine
from ...isa.table import TABLE, Duty
from ..nests.ir import PerChannel, Step
from ..nests.windows import LinkAxis, fold_axis
from ..plan.halves import HALVES, stretches_of
from ..plan.tiling import Level, Tiling


class OnChip(NamedTuple):
    """A nest's cycles when every operand is in L2M."""

    cycles: Count
    drain: Count  # the part in which the engines cannot overlap
    k_tile: Count  # for which one k tile's input is in use
    epilogue: Count  # for which one tile's side inputs and output are


def largest(*counts: Count) -> Count:
    """NumPy is slow on single numbers, so it gets only the arrays."""
    arrays = [each for each in counts if isinstance(each, np.ndarray)]
    if len(arrays) < len(counts):
        arrays.append(max(each for each in counts if not isinstance(each, np.ndarray)))
    return reduce(np.maximum, arrays)


def paid_bytes(element_bytes: int, axes: Iterable[tuple[int, Count]], unit_bytes: int) -> Count:
    """The bytes charged for a box whose axes are (stride in elements, count)."""
    ordered = sorted(axes, key=itemgetter(0))
    strides, counts = [stride for stride, _ in ordered], [count for _, count in ordered]
    run = costs.contiguous_run(1, strides, counts, is_sorted=True)
    return costs.paid_bytes(prod(counts) * element_bytes, run * element_bytes, unit_bytes)


def _held(tiling: Tiling, link: LinkAxis) -> Count:
    """The positions along a link's axis whose patches are loaded."""
    return tiling.holders(link) * tiling.patch(link.position)


def _folded_lanes(tiling: Tiling, dim: int, stride: int) -> list[tuple[int, Count]]:
    """Those of the input along a dim, each a stride and a count. A fold reads the windows of its columns as one."""
    axis, fold, count = fold_axis(tiling.nest), tiling.fold, tiling.extent(dim, Level.INNER)
    assert axis
    if dim == tiling.nest.positions[-1] and axis.tap >= 0:
        return [(stride * fold, count // fold)]
    return [(stride, axis.span(fold) if dim == axis.tap else count)]


def tile_bytes(tiling: Tiling, step: int, machine: Machine) -> Count:
    """What one instruction pays for, to move a step's tile through L2M's port."""
    access = tiling.nest.accesses[step]
    window = tiling.window if step == 0 else ()
    patches = {link.axis: link.stride * _held(tiling, link) for link in window if link.axis >= 0}
    axes = []
    for axis, (index, stride) in enumerate(zip(access.index, access.view.strides, strict=True)):
        if axis in patches:
            axes.append((abs(stride), patches[axis]))
        elif stride:
            for dim, factor in reversed(index.steps):
                apart = abs(stride) * factor if index.divisor == 1 else costs.SCATTERED
                axes += (
                    _folded_lanes(tiling, dim, apart)
                    if step == 0 and tiling.fold > 1
                    else [(apart, tiling.extent(dim, Level.INNER))]
                )
    return paid_bytes(access.view.buffer.type.bytes, axes, machine.l2m_word_bytes)


def transposing_cycles(tiling: Tiling, step: int, machine: Machine) -> Count:
    """What one instruction takes more, if it goes through a step's tile across the tensor's rows."""
    if not machine.transpose_bytes:
        return 0
    nest, access = tiling.nest, tiling.nest.accesses[step]
    apart = dict.fromkeys(range(len(nest.dims)), 0)
    for index, stride in zip(access.index, access.view.strides, strict=True):
        apart |= {dim: abs(stride * factor) for dim, factor in index.steps}
    lanes = [*(nest.reduced if step <= nest.reduction else ()), nest.channel]
    crosses: Count = False
    for dim in (dim for dim in lanes if apart[dim]):
        crosses = np.where(tiling.tile[dim] > 1, apart[dim] != 1, crosses)
    elements = prod(tiling.extent(dim, Level.INNER) for dim in apart if apart[dim])
    return crosses * costs.ceil_div(
        elements * access.view.buffer.type.bytes, machine.transpose_bytes
    )


def constant_bytes(tiling: Tiling, step: Step) -> Count:
    """What an ALU instruction takes over the weight bus."""
    vectors = sum(source.type.bytes for source in step.sources if isinstance(source, PerChannel))
    return tiling.channels * tiling.fold * vectors + (
        0 if step.table is None else step.table.nbytes
    )


def alu_step_cycles(
    tiling: Tiling, number: int, positions: Count, lanes: int, machine: Machine
) -> Count:
    """Where so many positions take turns on the lanes. A load that computes spreads one value."""
    step = tiling.nest.steps[number]
    parts = HALVES if any(number in stretch for stretch in stretches_of(tiling)) else 1
    elements = positions * tiling.n * (tiling.k if number <= tiling.nest.reduction else 1)
    elements = elements / parts if parts > 1 else elements
    each = 1 if step.duty is Duty.load else costs.alu_cycles(machine, *TABLE[step.op].work)
    busy = costs.lane_cycles(lanes, elements, each, costs.own_lanes_for(machine, step.op))
    return parts * costs.bus_bound_cycles(machine, busy, constant_bytes(tiling, step))


def hidden_by_halves(tiling: Tiling, cycles: Sequence[Count]) -> Count:
    """Of steps that take these `cycles`: for how long a first half runs beside the second half of the stretch before."""
    if not (stretches := stretches_of(tiling)):
        return 0
    totals = [sum(cycles[number] for number in stretch) for stretch in stretches]
    return (tiling.positions > tiling.fold) * sum(starmap(np.minimum, pairwise(totals))) / HALVES


class SecondOperand(NamedTuple):
    """Of a product: weights, or another tensor."""

    bits: int
    block: int
    paid_bytes: Count  # on the weight bus, for one tile


def second_operand(tiling: Tiling, machine: Machine) -> SecondOperand:
    nest = tiling.nest
    if weights := nest.weights:
        return SecondOperand(weights.type.bits, weights.block, tiling.weight_tile_bytes)
    element = nest.accesses[nest.reduction].view.buffer.type
    return SecondOperand(element.bits, 0, tile_bytes(tiling, nest.reduction, machine))
