"""DMA and flow."""

from typing import NamedTuple

from ...isa.types import Array
from ..loading.footprint import box_elements, clipped_box, elements_per_pe, is_indexed
from ..native.jit import inline, inner
from ..records import BYTES, LAST_LANE, X_LANE, Record
from .core import Core
from .simd.runs import ONCE, copy_runs, fill_runs, pattern_of
from .simd.vectors import load_scalar


class _Block(NamedTuple):
    """What a flow moves at a time: `run` elements of the last lane, for PEs along two lanes."""

    y_lane: int
    ys: int
    y_pitch: int
    x_lane: int
    xs: int
    x_pitch: int
    run: int
    axes: int  # a bit for each axis of the view along which the block extends


@inner
def memory_of(core: Core, view: Record) -> int:
    return (core.ext, core.l2m, core.probe, core.pool)[view.space]


@inner
def dma(ins: Record, target: Record, core: Core, position: Array) -> bool:
    """Copies the box from `ins.source` to `target`. False if an index is out of range."""
    source, rank, indexed = ins.source, target.rank, is_indexed(ins)
    rows = int(box_elements(ins))
    run, merged = BYTES[target.type], 1 if indexed else 0
    for _ in range(rank):
        for axis in range(rank):
            first, end = clipped_box(ins, axis)
            if (
                not merged >> axis & 1
                and target.strides[axis] == source.strides[axis] == run
                and rows
            ):
                run, rows, merged = run * (end - first), rows // (end - first), merged | 1 << axis
    merged &= ~1 if indexed else -1
    # The longest remaining axis is the inner loop.
    inner_axis, inner_count = -1, 1
    for axis in range(rank):
        position[axis], end = clipped_box(ins, axis)
        if not merged >> axis & 1 and end - position[axis] > inner_count and (axis or not indexed):
            inner_axis, inner_count = axis, end - position[axis]
    for _ in range(rows // inner_count):
        to, origin = memory_of(core, target) + target.base, memory_of(core, source) + source.base
        for axis in range(rank):
            coordinate = position[axis]
            to += coordinate * target.strides[axis]
            if indexed and axis == 0:
                entry = (
                    memory_of(core, ins.index) + ins.index.base + coordinate * ins.index.strides[0]
                )
                coordinate = load_scalar(entry, ins.index.type)
                if not -source.shape[0] <= coordinate < source.shape[0]:
                    return False
                coordinate %= source.shape[0]
            origin += coordinate * source.strides[axis]
        step = max(inner_axis, 0)
        copy_runs(to, origin, run, ONCE, (inner_count, target.strides[step], source.strides[step]))
        for axis in range(rank - 1, -1, -1):
            if not merged >> axis & 1 and axis != inner_axis:
                first, end = clipped_box(ins, axis)
                position[axis] = position[axis] + 1 if position[axis] + 1 < end else first
                if position[axis] != first:
                    break
    return True


@inline
def _inside(start: int, step: int, count: int, size: int) -> tuple[int, int]:
    """The range of t below `count` for which `0 <= start + t * step < size`."""
    if 0 <= start < size and 0 <= start + (count - 1) * step < size:
        return 0, count
    if step == 0:
        return 0, 0
    if step < 0:
        start, step = size - 1 - start, -step
    first = min(count, max(0, -(start // step)))
    return first, max(first, min(count, (size - 1 - start) // step + 1))


@inline
def _reach(view: Record, element: Record, at: Array, lane: int, count: int) -> tuple[int, int, int]:
    """Of `count` steps along a lane: the first inside the view, how many are, and the bytes between them."""
    if count == 1 or not element.step[lane]:
        return 0, count, 0
    axis, step = element.axis[lane], element.step[lane]
    first, end = _inside(at[axis], step, count, view.shape[axis])
    return first, end - first, step * view.strides[axis]


@inline
def _move_block(
    view: Record, element: Record, memory: int, at: Array, lrm: int, block: _Block, storing: bool
) -> None:
    """Moves one block, from the coordinates `at` on."""
    size, address = BYTES[view.type], memory + view.base
    y_first, ys, y_stride = _reach(view, element, at, block.y_lane, block.ys)
    x_first, xs, x_stride = _reach(view, element, at, block.x_lane, block.xs)
    run_first, length, run_stride = _reach(view, element, at, LAST_LANE, block.run)
    for axis in range(view.rank):
        coordinate, limit = at[axis], view.shape[axis]
        if not block.axes >> axis & 1:
            if element.divisor[axis] > 1:
                coordinate //= element.divisor[axis]
            if view.clamp:
                coordinate = min(max(coordinate, 0), limit - 1)
            if not 0 <= coordinate < limit:
                ys = 0
        address += coordinate * view.strides[axis]
    if not storing and (length < block.run or xs < block.xs or ys < block.ys):
        rows, runs = (block.ys, block.y_pitch, 0), (block.xs, block.x_pitch, 0)
        fill_runs(lrm, pattern_of(view.type, view.fill), block.run * size, rows, runs)
    address += y_first * y_stride + x_first * x_stride + run_first * run_stride
    lrm += y_first * block.y_pitch + x_first * block.x_pitch + run_first * size
    pieces, piece = (1, length * size) if run_stride == size else (length, size)
    outer, rows, runs = (
        (pieces, size, run_stride),
        (ys, block.y_pitch, y_stride),
        (xs, block.x_pitch, x_stride),
    )
    if pieces > ys:
        outer, rows, runs = (rows, runs, outer) if pieces > xs else (rows, outer, runs)
    for turn in range(outer[0] if length else 0):
        near, far = lrm + turn * outer[1], address + turn * outer[2]
        if storing:
            copy_runs(far, near, piece, (rows[0], rows[2], rows[1]), (runs[0], runs[2], runs[1]))
        else:
            copy_runs(near, far, piece, rows, runs)


@inner
def _stays_inside(view: Record, element: Record, axis: int) -> bool:
    """Whether every coordinate that the lanes reach along an axis is in the view."""
    least = most = element.at[axis]
    for lane in range(len(element.count)):
        if element.axis[lane] == axis:
            reach = element.step[lane] * (element.count[lane] - 1)
            least, most = least + min(reach, 0), most + max(reach, 0)
    return bool(least >= 0 and most < view.shape[axis])


@inner
def _is_irregular(view: Record, element: Record, lane: int) -> bool:
    """Whether a lane's addresses are unevenly spaced, by a divisor or by clamping."""
    if not element.step[lane]:
        return False
    axis = element.axis[lane]
    return element.divisor[axis] > 1 or (
        bool(view.clamp) and not _stays_inside(view, element, axis)
    )


@inline
def _choose_block(
    view: Record, element: Record, grid: Array, pitch: int, first_lane: int
) -> _Block:
    """The innermost two PE lanes that are evenly spaced, and share no axis that has an edge in reach."""
    run = 1 if _is_irregular(view, element, LAST_LANE) else element.count[LAST_LANE]
    axes = (run > 1 and element.step[LAST_LANE] != 0) << element.axis[LAST_LANE]
    y_lane, ys, y_pitch, x_lane, xs, x_pitch = -1, 1, 0, -1, 1, 0
    for lane in range(X_LANE, first_lane - 1, -1):
        count, axis = element.count[lane], (element.step[lane] != 0) << element.axis[lane]
        is_free = ys == 1 and count > 1 and not _is_irregular(view, element, lane)
        if is_free and (not axes & axis or _stays_inside(view, element, element.axis[lane])):
            axes |= axis
            if xs == 1:
                x_lane, xs, x_pitch = lane, count, pitch
            else:
                y_lane, ys, y_pitch = lane, count, pitch
        pitch *= grid[lane]
    return _Block(y_lane, ys, y_pitch, x_lane, xs, x_pitch, run, axes)


@inner
def copy_to_groups(first: int, size: int, grid: Array, active: Array, pitch: int) -> None:
    """Gives the other groups' PEs what those of the first group hold, from the address `first` on."""
    row = grid[3] * pitch
    plane, rows, runs = grid[2] * row, (active[2], row, row), (active[3], pitch, pitch)
    for group in range(1, active[0]):
        for z in range(active[1]):
            source = first + z * plane
            copy_runs(source + group * grid[1] * plane, source, size, rows, runs)


@inner
def flow(
    view: Record,
    element: Record,
    grid: Array,
    memory: int,
    lrm: int,
    pitch: int,
    storing: bool,
    at: Array,
) -> None:
    """Moves elements between a view and the PEs, whose memories lie `pitch` apart from `lrm`."""
    count, step, axis = element.count, element.step, element.axis
    turn, size, total = at[view.rank :], BYTES[view.type], elements_per_pe(element)
    for number in range(view.rank):
        at[number] = element.at[number]
    for lane in range(len(count)):
        turn[lane] = 0
    # Groups that get the same elements are copies of the first, which is far quicker than indexing again.
    twins = 0 if storing or step[0] else count[0] - 1
    block = _choose_block(view, element, grid, pitch, 1 if twins else 0)
    run, offset, lane = block.run, 0, 0
    while lane >= 0:
        pe = ((turn[0] * grid[1] + turn[1]) * grid[2] + turn[2]) * grid[3] + turn[3]
        _move_block(view, element, memory, at, lrm + pe * pitch + offset * size, block, storing)
        offset = offset + run if offset + run < total else 0
        lane = LAST_LANE
        while lane >= 0:
            jump = (
                run
                if lane == LAST_LANE
                else count[lane]
                if lane in (block.y_lane, block.x_lane)
                else 1
            )
            if turn[lane] + jump < count[lane] and (lane or not twins):
                turn[lane] += jump
                at[axis[lane]] += jump * step[lane]
                break
            at[axis[lane]] -= turn[lane] * step[lane]
            turn[lane] = 0
            lane -= 1
    if twins:
        copy_to_groups(lrm, total * size, grid, count, pitch)
