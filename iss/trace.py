"""Unrolls a program for one machine: every instruction run, with its cycles and what it waits for.

Timing does not depend on data, so this is done once, however many inputs follow.
"""

from typing import NamedTuple

import numpy as np

from ..isa.costs import Machine
from ..isa.types import Array
from .cycles import cycles_of
from .decode import Code, Decoded
from .footprint import check, positions_of, window_pitch
from .jit import as_int, entry, inner
from .operands import Frame, evaluate, new_frame, resolve
from .records import EVENTS, LRM_SPACE, NEVER, Fault


class Trace(NamedTuple):
    """Entry `core * length + n` is the nth instruction that a core issues."""

    length: int
    pc: Array  # the program counter: which instruction of the text it is
    turn: Array
    cycles: Array
    ext_bytes: Array
    # A semaphore's nth signal is one known entry, so a wait is an edge to it.
    first_edge: Array
    edges: Array
    events: Array  # for each pc
    reach: Array  # for each pc and memory: the least address, and the one after the greatest
    largest: Array  # of any instruction: its positions, and the bytes in which its `a` is laid out


class Signals(NamedTuple):
    first: Array  # for each semaphore, into `entries`
    entries: Array


def new_trace(decoded: Decoded, cores: int) -> tuple[Trace, Signals, Frame]:
    controls, sequence = decoded.code.controls, decoded.sequence
    total = cores * len(sequence)
    runs = np.bincount(sequence, minlength=len(controls))
    edges_per_wait = np.append(0, np.where(decoded.code.waits["all_cores"], cores, 1).cumsum())
    edges = (
        cores
        * runs
        @ (edges_per_wait[controls["last_wait"]] - edges_per_wait[controls["first_wait"]])
    )
    trace = Trace(
        len(sequence),
        np.tile(sequence, cores),
        np.zeros(total, np.int32),
        np.zeros(total, np.int64),
        np.zeros(total, np.int32),
        np.zeros(total + 1, np.int64),
        np.zeros(edges, np.int32),
        np.zeros(len(controls), EVENTS),
        np.zeros((len(controls), LRM_SPACE + 1, 2), np.int64),
        np.zeros(2, np.int64),
    )
    trace.reach[:, :, 0] = np.iinfo(np.int32).max
    signalled = controls["signal"].astype(np.int32)[sequence]
    by_semaphore = np.argsort(signalled, kind="stable")
    first = np.searchsorted(signalled[by_semaphore], np.arange(len(decoded.semaphores) + 1))
    return trace, Signals(first, by_semaphore), new_frame(decoded.code)


@inner
def _add_edges(code: Code, frame: Frame, trace: Trace, signals: Signals, number: int) -> None:
    control = code.controls[trace.pc[number]]
    edge, own_core = trace.first_edge[number], number // trace.length
    for index in range(control.first_wait, control.last_wait):
        wait = code.waits[index]
        times = evaluate(code, frame, wait.first, wait.last)
        if times <= 0:
            continue
        signal = signals.first[wait.semaphore] + times - 1
        given = signal < signals.first[wait.semaphore + 1]
        for core in range(len(trace.pc) // trace.length):
            if wait.all_cores or core == own_core:
                trace.edges[edge] = (
                    core * trace.length + signals.entries[signal] if given else NEVER
                )
                edge += 1
    trace.first_edge[number + 1] = edge


@entry
def unroll(
    code: Code,
    frame: Frame,
    machine: Machine,
    sizes: Array,
    trace: Trace,
    signals: Signals,
    turns: Array,
    first: int,
    end: int,
) -> tuple[int, int]:
    """Fills entries `first` to `end`. Gives the fault, if any, and the entry where it stopped."""
    for number in range(first, end):
        pc, core = trace.pc[number], number // trace.length
        trace.turn[number] = turns[core, pc]
        ins = resolve(code, frame, as_int(pc), turns[core, pc], core)
        turns[core, pc] += 1
        reach = trace.reach[pc]
        fault = check(ins, machine, reach)
        if fault != Fault.NONE:
            return fault.value, number
        for space in range(len(sizes)):
            if reach[space, 0] < 0 or reach[space, 1] > sizes[space]:
                return Fault.OUTSIDE.value, number
        positions = positions_of(ins.active)
        trace.largest[0] = max(trace.largest[0], positions)
        trace.largest[1] = max(trace.largest[1], positions * window_pitch(ins))
        events = trace.events[pc]
        before = events.read_bytes + events.write_bytes
        trace.cycles[number] = cycles_of(ins, machine, events)
        trace.ext_bytes[number] = events.read_bytes + events.write_bytes - before
        _add_edges(code, frame, trace, signals, number)
    return Fault.NONE.value, end
