"""Works out an instruction's operands for one turn of its loops."""

from typing import NamedTuple

import numpy as np

from ...isa.types import Array
from ..native.jit import inline, inner
from ..records import COUNTERS, INSTRUCTION, Action, Record
from .decode import Code


class Frame(NamedTuple):
    """A private copy of the records, patched in place, and room to evaluate expressions."""

    records: Array
    words: Array
    counters: Array
    stack: Array


def new_frame(code: Code) -> Frame:
    records = code.records.copy()
    words = records.view(np.int64).reshape(len(records), INSTRUCTION.itemsize // 8)
    return Frame(records, words, np.zeros(COUNTERS, np.int64), np.zeros(512, np.int64))


@inline
def _divided(value: int, divisor: int) -> tuple[int, int]:
    """Most divisors are 2, the count of some buffers, which needs no division."""
    if divisor == 2:
        return value >> 1, value & 1
    quotient = value // divisor
    return quotient, value - quotient * divisor


@inline
def evaluate(code: Code, frame: Frame, first: int, last: int) -> int:
    """The top of the stack is a local. An expression's first step is a PUSH."""
    stack, below, top = frame.stack, 0, code.steps[first].value
    for index in range(first + 1, last):
        action, value = code.steps[index].action, code.steps[index].value
        if action == Action.ADD_COUNTER:
            top += value // COUNTERS * frame.counters[value % COUNTERS]
        elif action == Action.PUSH:
            stack[below] = top
            below, top = below + 1, value
        else:
            below -= 1
            left = stack[below]
            if action == Action.ADD_SCALED:
                top = left + top * value
            elif action == Action.DIVIDE:
                top = _divided(left, top)[0]
            elif action == Action.REMAINDER:
                top = _divided(left, top)[1]
            else:
                top = min(left, top) if action == Action.MIN else max(left, top)
    return top


@inline
def patched(code: Code, frame: Frame, pc: int) -> Record:
    """The record of an instruction, for the counters that the frame holds. Of an idle one, only `when` holds."""
    for index in range(code.controls[pc].first_patch, code.controls[pc].last_patch):
        patch = code.patches[index]
        frame.words[pc, patch.word] = evaluate(code, frame, patch.first, patch.last)
        if frame.records[pc].when <= 0:
            break
    return frame.records[pc]


@inline
def set_turn(code: Code, frame: Frame, pc: int, turn: int, core: int) -> None:
    """The counters of an instruction when it runs for the `turn`th time, from 0."""
    control = code.controls[pc]
    frame.counters[0] = core
    for depth in range(control.depth, 0, -1):
        trips = code.trips[control.first_trips + depth - 1]
        turn, frame.counters[depth] = _divided(turn, trips)


@inner
def resolve(code: Code, frame: Frame, pc: int, turn: int, core: int) -> Record:
    set_turn(code, frame, pc, turn, core)
    return patched(code, frame, pc)
