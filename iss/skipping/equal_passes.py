"""Proves that two passes through an inner loop issue the same work, and finds how far its addresses move."""

from ...isa.costs import Machine
from ...isa.table import Family, Space
from ...isa.types import Array
from ..loading.decode import Code
from ..loading.footprint import NO_AXIS, check, reach_of, whole_axis
from ..loading.operands import Frame, patched
from ..native.calls import Kernel
from ..native.jit import inner
from ..records import BUS, Fault, Record
from ..timing.state import NO_REACH, State
from .periodicity import (
    HIGH,
    LOW,
    STEP,
    UNEVEN,
    Spans,
    has_periodic_cost,
    has_periodic_waits,
    stays_inside,
)


@inner
def _agrees(steps: Array, space: int, step: int) -> bool:
    """An instruction has one reach in each memory, so all its operands there must move together."""
    agrees = step != UNEVEN and (steps[space] == UNEVEN or steps[space] == step)
    steps[space] = step
    return agrees


@inner
def _step_of(low: Record, high: Record, step: Record, at: Array, divisor: Array, whole: int) -> int:
    """In bytes, of a view's elements that move by `at`."""
    total: int = step.base
    for axis in range(low.rank if total != UNEVEN else 0):
        if at[axis] and axis != whole:
            if low.strides[axis] != high.strides[axis]:
                return UNEVEN
            total += at[axis] // max(1, divisor[axis]) * low.strides[axis]
    return total


@inner
def _find_steps(spans: Spans, steps: Array) -> bool:
    """Of the instruction whose spans were just worked out. It follows `footprint.check`."""
    low, high, step = spans.records[LOW], spans.records[HIGH], spans.records[STEP]
    is_dma, agrees = low.family == Family.DMA, True
    lows = low.tensor, low.source, low.index, low.shadow
    highs = high.tensor, high.source, high.index, high.shadow
    for number, view in enumerate((step.tensor, step.source, step.index, step.shadow)):
        if lows[number].rank:
            is_window = number == 1 and not is_dma
            at = step.window.at if is_window else step.element.at
            divisor = low.window.divisor if is_window else low.element.divisor
            whole = whole_axis(low, number == 1) if is_dma and number != 2 else NO_AXIS
            moves = _step_of(lows[number], highs[number], view, at, divisor, whole)
            agrees &= _agrees(steps, reach_of(lows[number], number == 2), moves)
    if not is_dma:
        agrees &= stays_inside(low.element, high.element, step.element, low.shadow, spans.wanted)
    places = low.dst.place, low.a.place, low.b.place, low.c.place
    for number, vector in enumerate((step.dst, step.a, step.b, step.c)):
        if places[number] == BUS:
            agrees &= _agrees(steps, Space.l2m.value, vector.address)
        # Whether a row of LRM or an immediate is in range is known only where it has run.
        agrees &= places[number] == BUS or not vector.address
    return agrees


@inner
def _check_each_run(
    code: Code, frame: Frame, machine: Machine, now: Array, depth: int, pc: int, reach: Array
) -> bool:
    """Works out one instruction's reach in a whole pass through the loop at that depth. False if it faults."""
    control, counters = code.controls[pc], frame.counters
    for space in range(len(reach)):
        reach[space, 0], reach[space, 1] = NO_REACH
    for core in range(len(now)):
        for level in range(control.depth + 1):
            counters[level] = now[core, level] if level < depth else 0
        level = depth
        while level >= depth:
            if check(patched(code, frame, pc), machine, reach) != Fault.NONE:
                return False
            level = control.depth
            while (
                level >= depth
                and counters[level] + 1 == code.trips[control.first_trips + level - 1]
            ):
                counters[level], level = 0, level - 1
            counters[level] += 1
    return True


@inner
def _are_equal(
    code: Code,
    frame: Frame,
    machine: Machine,
    then: State,
    now: Array,
    spans: Spans,
    rates: Array,
    reach: Array,
    steps: Array,
    number: int,
    most_runs: int,
) -> bool:
    """`then` and `now` give the passes' counters, and `rates` each semaphore's signals between them. It fills `steps`.

    A pass may start in the other of two buffers, so that its addresses take no even step. Up to `most_runs` runs
    of such instructions are checked one by one, and their `reach` is replaced.
    """
    loop, counters = code.loops[number], spans.counters
    for pc in range(loop.first, loop.end):
        control, own, is_even, runs = code.controls[pc], steps[pc - loop.first], True, len(now)
        for core in range(len(now)):
            for depth in range(control.depth + 1):
                low, high = then.counters[core, depth], now[core, depth]
                counters[depth, STEP] = high - low
                if depth >= loop.depth:
                    low, high = 0, code.trips[control.first_trips + depth - 1] - 1
                    counters[depth, STEP] = 0
                counters[depth, LOW], counters[depth, HIGH] = min(low, high), max(low, high)
            if not has_periodic_waits(code, then, spans, rates, 1, pc, core):
                return False
            if not has_periodic_cost(code, frame.words, spans, pc, True):
                return False
            is_even &= spans.records[HIGH].when <= 0 or _find_steps(spans, own)
        if not is_even:
            for depth in range(loop.depth, control.depth + 1):
                runs *= code.trips[control.first_trips + depth - 1]
            most_runs -= runs
            if most_runs < 0 or not _check_each_run(
                code, frame, machine, now, loop.depth, pc, reach[pc - loop.first]
            ):
                return False
            for space in range(len(own)):
                own[space] = 0
    return True


ARE_EQUAL = Kernel("kernel that compares loops", lambda: _are_equal, numbers=2)
