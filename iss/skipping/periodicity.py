"""Proves, without running them, that a stretch of a loop's turns issues the same work again and again.

A stretch is steady with period p if each instruction of turn i + p costs what that of turn i does, and
waits for the same signals counted back from itself. Its addresses move evenly, so the first and the
last period bound all between them, and checking those two checks the stretch.
"""

from math import gcd
from typing import NamedTuple

import numpy as np

from ...isa.table import MAX_RANK, Duty, Family, Space
from ...isa.types import Array
from ..loading.decode import WORD, Code
from ..loading.footprint import lengths, shared_extent
from ..native.jit import inner
from ..records import BYTES, COUNTERS, ENDLESS, INSTRUCTION, LRM, Action, Record
from ..timing.signals import signallers
from ..timing.state import State

_WORDS = INSTRUCTION.itemsize // 8
UNEVEN = -ENDLESS  # the step of a value that does not move evenly
LOW, HIGH, STEP = range(3)
_WHEN, _KEEP = WORD["when"], WORD["keep"]
_VECTORS = [WORD[f"{vector}.address"] for vector in ("dst", "a", "b", "c")]
_IS_VECTOR = np.isin(np.arange(_WORDS), _VECTORS)
_TENSOR, _SOURCE = WORD["tensor.base"], WORD["source.base"]
_IS_ADDRESS = np.isin(
    np.arange(_WORDS),
    [
        *(WORD[f"{view}.base"] for view in ("tensor", "source", "index", "shadow")),
        *_VECTORS,
        *(WORD[f"{name}.at"] + axis for name in ("element", "window") for axis in range(MAX_RANK)),
    ],
)


class Spans(NamedTuple):
    """A span is a value's least and greatest over the stretch, and its step from one period to the next."""

    counters: Array
    stack: Array
    records: Array  # an instruction's lows, highs and steps
    words: Array
    wanted: Array  # one number: a period so many times longer may give the last value an even step
    grain: int  # see `address_grain`


def new_spans(grain: int) -> Spans:
    records = np.zeros(3, INSTRUCTION)
    counters, stack = np.zeros((COUNTERS, 3), np.int64), np.zeros((512, 3), np.int64)
    words = records.view(np.int64).reshape(3, _WORDS)
    return Spans(counters, stack, records, words, np.ones(1, np.int64), grain)


@inner
def _add(span: Array, other: Array, factor: int) -> None:
    ends = factor * other[LOW], factor * other[HIGH]
    is_even = span[STEP] != UNEVEN and other[STEP] != UNEVEN
    span[LOW] += min(ends)
    span[HIGH] += max(ends)
    span[STEP] = span[STEP] + factor * other[STEP] if is_even else UNEVEN


@inner
def _divide(span: Array, divisor: int, action: int, wanted: Array) -> None:
    low, high, step = span[LOW], span[HIGH], span[STEP]
    wraps = low // divisor != high // divisor
    is_whole = step != UNEVEN and step % divisor == 0
    if wraps and not is_whole and step != UNEVEN:
        wanted[0] = max(wanted[0], divisor // gcd(step, divisor))
    if action == Action.DIVIDE:
        span[LOW], span[HIGH] = low // divisor, high // divisor
        span[STEP] = 0 if not wraps else step // divisor if is_whole else UNEVEN
    elif wraps:
        span[LOW], span[HIGH], span[STEP] = 0, divisor - 1, 0 if is_whole else UNEVEN
    else:
        span[LOW], span[HIGH] = low % divisor, high % divisor


@inner
def _pick(span: Array, other: Array, action: int) -> None:
    is_below, is_above = span[HIGH] <= other[LOW], span[LOW] >= other[HIGH]
    if is_above if action == Action.MIN else is_below:
        span[STEP] = other[STEP]
    elif not is_below and not is_above and span[STEP] != other[STEP]:
        span[STEP] = UNEVEN
    for end in (LOW, HIGH):
        pair = span[end], other[end]
        span[end] = min(pair) if action == Action.MIN else max(pair)


@inner
def _span(
    steps: Array, first: int, last: int, counters: Array, stack: Array, wanted: Array
) -> tuple[int, int, int]:
    top, wanted[0] = -1, 1
    for index in range(first, last):
        action, value = steps[index].action, steps[index].value
        if action == Action.PUSH:
            top += 1
            stack[top, LOW], stack[top, HIGH], stack[top, STEP] = value, value, 0
        elif action == Action.ADD_COUNTER:
            _add(stack[top], counters[value % COUNTERS], value // COUNTERS)
        else:
            top -= 1
            if action == Action.ADD_SCALED:
                _add(stack[top], stack[top + 1], value)
            elif action == Action.MIN or action == Action.MAX:
                _pick(stack[top], stack[top + 1], action)
            else:
                _divide(stack[top], stack[top + 1, LOW], action, wanted)
    return stack[0, LOW], stack[0, HIGH], stack[0, STEP]


@inner
def _box_keeps_its_size(low: Record, high: Record, step: Record) -> bool:
    """A DMA pays only for what lies inside its views."""
    keeps = True
    for axis in range(low.tensor.rank):
        first, end = low.element.at[axis], high.element.at[axis] + high.box[axis]
        if high.box[axis] <= 0 or first >= shared_extent(high, axis):
            return True
        keeps &= not step.element.at[axis] or (first >= 0 and end <= shared_extent(low, axis))
    return keeps


@inner
def _keeps_its_bursts(low: Record, high: Record, step: Record, spans: Spans) -> bool:
    """Whether a DMA's external side moves by whole bursts, on a machine where that matters."""
    writes, grain = low.duty == Duty.write, spans.grain
    lows, highs = (low.tensor, high.tensor) if writes else (low.source, high.source)
    moved = (step.tensor.base if writes else step.source.base) % grain
    for axis in range(lows.rank):
        along = step.element.at[axis] % grain
        if along and lows.strides[axis] != highs.strides[axis]:
            return False
        moved += along * (lows.strides[axis] % grain)
    spans.wanted[0] = grain // gcd(moved, grain)
    return spans.wanted[0] == 1


@inner
def stays_inside(low: Record, high: Record, step: Record, view: Record, wanted: Array) -> bool:
    """Whether an element operand keeps clear of its view's edges, on the axes along which it moves."""
    for axis in range(view.rank):
        first, last, divisor = low.at[axis], high.at[axis], low.divisor[axis]
        for lane in range(len(low.count)):
            if low.axis[lane] == axis:
                first += min(0, low.step[lane] * (high.count[lane] - 1))
                last += max(0, low.step[lane] * (high.count[lane] - 1))
        if step.at[axis] and (first < 0 or last // divisor >= view.shape[axis]):
            return False
        if step.at[axis] % divisor:
            wanted[0] = divisor // gcd(step.at[axis], divisor)
            return False
    return True


@inner
def _never_meet(low: Record, high: Record, step: Record) -> bool:
    """Whether dst and each source in LRM either move together or stay apart."""
    counts = lengths(high)
    lows, highs = (low.dst, low.a, low.b, low.c), (high.dst, high.a, high.b, high.c)
    dst_end = high.dst.address + counts[0] * BYTES[low.dst.type]
    for number, vector in enumerate((step.dst, step.a, step.b, step.c)):
        if low.dst.place == lows[number].place == LRM and vector.address != step.dst.address:
            end = highs[number].address + counts[number] * BYTES[lows[number].type]
            if lows[number].address < dst_end and low.dst.address < end:
                return False
    return True


@inner
def _is_on_chip(ins: Record, word: int) -> bool:
    """Whether a word is an address on which no cost depends."""
    view = ins.tensor if word == _TENSOR else ins.source
    return bool(_IS_VECTOR[word] or (word in (_TENSOR, _SOURCE) and view.space == Space.l2m))


@inner
def has_periodic_cost(code: Code, words: Array, spans: Spans, pc: int, may_hop: bool) -> bool:
    """With `may_hop`, an address on chip may move unevenly, and the caller checks each that it takes."""
    control, own, is_periodic, wanted = code.controls[pc], spans.words, True, 1
    for word in range(_WORDS):
        own[LOW, word] = own[HIGH, word] = words[pc, word]
        own[STEP, word] = 0
    for index in range(control.first_patch, control.last_patch):
        patch = code.patches[index]
        span = _span(code.steps, patch.first, patch.last, spans.counters, spans.stack, spans.wanted)
        for part in range(3):
            own[part, patch.word] = span[part]
        if patch.word == _WHEN and span[HIGH] <= 0:
            return True
        if patch.word == _KEEP or (patch.word == _WHEN and span[LOW] > 0):
            continue
        if may_hop and _is_on_chip(spans.records[LOW], patch.word):
            continue
        if span[STEP] == UNEVEN or (span[STEP] and not _IS_ADDRESS[patch.word]):
            is_periodic, wanted = False, max(wanted, spans.wanted[0])
    spans.wanted[0] = wanted
    low, high, step = spans.records[LOW], spans.records[HIGH], spans.records[STEP]
    if not is_periodic or low.family == Family.SYNC:
        return is_periodic
    if low.family == Family.DMA:
        return _box_keeps_its_size(low, high, step) and _keeps_its_bursts(low, high, step, spans)
    return (
        stays_inside(low.element, high.element, step.element, low.tensor, spans.wanted)
        and stays_inside(low.window, high.window, step.window, low.source, spans.wanted)
        and _never_meet(low, high, step)
    )


@inner
def has_periodic_waits(
    code: Code, state: State, spans: Spans, rates: Array, period: int, pc: int, core: int
) -> bool:
    """Each wait must keep pace with its semaphore, or be met already for the whole stretch."""
    for index in range(code.controls[pc].first_wait, code.controls[pc].last_wait):
        wait = code.waits[index]
        span = _span(code.steps, wait.first, wait.last, spans.counters, spans.stack, spans.wanted)
        if span[STEP] != rates[wait.semaphore] * period:
            first, end = signallers(code, state, wait, core)
            for other in range(first, end):
                if span[HIGH] > state.signals[wait.semaphore, other].completed:
                    return False
    return True


@inner
def period_of(
    code: Code,
    words: Array,
    state: State,
    spans: Spans,
    rates: Array,
    loop: Record,
    first: int,
    end: int,
) -> int:
    """The period of turns `first` to `end`, or 0. `rates` are each semaphore's signals in one turn."""
    period, core, pc, counters = 1, 0, loop.first, spans.counters
    while core < len(state.sequencers):
        if 3 * period > end - first:  # one to compare, one to skip and one to check
            return 0
        control = code.controls[pc]
        for depth in range(control.depth + 1):
            if depth < loop.depth:
                low = high = state.counters[core, depth]
            elif depth == loop.depth:
                low, high = first, end - 1
            else:
                low, high = 0, code.trips[control.first_trips + depth - 1] - 1
            counters[depth, LOW], counters[depth, HIGH] = low, high
            counters[depth, STEP] = period if depth == loop.depth else 0
        if has_periodic_waits(code, state, spans, rates, period, pc, core) and has_periodic_cost(
            code, words, spans, pc, False
        ):
            # What is steady with one period is so with its multiples too.
            core, pc = (core, pc + 1) if pc + 1 < loop.end else (core + 1, loop.first)
        elif spans.wanted[0] > 1:
            period *= min(spans.wanted[0], (end - first) // period)
        else:
            return 0
    return period
