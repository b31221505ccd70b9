"""Unrolls a program for one machine: every instruction run, with its cycles and what it waits for.

Timing does not depend on data, so this is done once, however many inputs follow.
"""

from typing import NamedTuple

import numpy as np

from ..isa.costs import Machine
from ..isa.types import Array
from .cycles import cycles_of
from .decode import Code, Decoded
from .footprint import check, is_idle, is_sparse, lengths, positions_of, window_pitch
from .jit import as_int, entry, inner
from .operands import Frame, evaluate, new_frame, resolve
from .records import EVENTS, EVERY_CORE, LRM_SPACE, NEVER, Fault


class Trace(NamedTuple):
    """Entry `first[core] + n` is the nth instruction that a core issues."""

    first: Array
    core: Array
    pc: Array  # the program counter: which instruction of the text it is
    turn: Array
    cycles: Array
    ext_bytes: Array
    # A semaphore's nth signal is one known entry, so a wait is an edge to it.
    first_edge: Array
    edges: Array
    events: Array  # for each pc
    reach: Array  # for each pc and memory: the least address, and the one after the greatest
    largest: Array  # of any instruction: its positions, and the bytes in which its `a` and a sparse `b` are laid out


class Signals(NamedTuple):
    first: Array  # for each semaphore and core, into `entries`
    entries: Array
    signallers: Array  # for each semaphore: the one core that has its signals, or EVERY_CORE


def entry_count(decoded: Decoded, cores: int) -> int:
    issuers = np.where(decoded.code.controls["core"] == EVERY_CORE, cores, 1)
    return int(issuers[decoded.sequence].sum())


def _signals(decoded: Decoded, trace: Trace, cores: int) -> Signals:
    controls, count = decoded.code.controls, len(decoded.semaphores)
    keys = controls["signal"].astype(np.int32)[trace.pc] * cores + trace.core
    entries = np.argsort(keys, kind="stable")
    signallers = np.full(count + 1, EVERY_CORE)  # the last stands for no signal
    signals, issuers = controls["signal"], controls["core"]
    signallers[signals] = issuers
    signallers[signals[signallers[signals] != issuers]] = EVERY_CORE  # where they do not agree
    return Signals(
        np.searchsorted(keys[entries], np.arange(count * cores + 1)), entries, signallers
    )


def new_trace(decoded: Decoded, cores: int) -> tuple[Trace, Signals, Frame]:
    controls, sequence = decoded.code.controls, decoded.sequence
    issuer = controls["core"].astype(np.int8)[sequence]
    sequences = [sequence[(issuer == EVERY_CORE) | (issuer == core)] for core in range(cores)]
    pc, counts = np.concatenate(sequences), list(map(len, sequences))
    total, runs = len(pc), np.bincount(pc, minlength=len(controls))
    edges_per_wait = np.append(0, np.where(decoded.code.waits["all_cores"], cores, 1).cumsum())
    edges = runs @ (edges_per_wait[controls["last_wait"]] - edges_per_wait[controls["first_wait"]])
    trace = Trace(
        np.cumsum([0, *counts]),
        np.repeat(np.arange(cores, dtype=np.int8), counts),
        pc,
        np.zeros(total, np.int32),
        np.zeros(total, np.int64),
        np.zeros(total, np.int32),
        np.zeros(total + 1, np.int64),
        np.zeros(edges, np.int32),
        np.zeros(len(controls), EVENTS),
        np.zeros((len(controls), LRM_SPACE + 1, 2), np.int64),
        np.zeros(3, np.int64),
    )
    trace.reach[:, :, 0] = np.iinfo(np.int32).max
    return trace, _signals(decoded, trace, cores), new_frame(decoded.code)


@inner
def _add_edges(code: Code, frame: Frame, trace: Trace, signals: Signals, number: int) -> None:
    control = code.controls[trace.pc[number]]
    edge, cores = trace.first_edge[number], len(trace.first) - 1
    for index in range(control.first_wait, control.last_wait):
        wait = code.waits[index]
        times = evaluate(code, frame, wait.first, wait.last)
        if times <= 0:
            continue
        only = signals.signallers[wait.semaphore] if wait.all_cores else as_int(trace.core[number])
        first, end = (0, cores) if only == EVERY_CORE else (only, only + 1)
        for key in range(wait.semaphore * cores + first, wait.semaphore * cores + end):
            signal = signals.first[key] + times - 1
            trace.edges[edge] = (
                signals.entries[signal] if signal < signals.first[key + 1] else NEVER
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
        pc, core = trace.pc[number], as_int(trace.core[number])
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
        positions = 0 if is_idle(ins) else positions_of(ins.active)
        trace.largest[0] = max(trace.largest[0], positions)
        trace.largest[1] = max(trace.largest[1], positions * window_pitch(ins))
        if positions and is_sparse(ins):
            trace.largest[2] = max(trace.largest[2], lengths(ins)[2])
        events = trace.events[pc]
        before = events.read_bytes + events.write_bytes
        trace.cycles[number] = cycles_of(ins, machine, events)
        trace.ext_bytes[number] = events.read_bytes + events.write_bytes - before
        _add_edges(code, frame, trace, signals, number)
    return Fault.NONE.value, end
