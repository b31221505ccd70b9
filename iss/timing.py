"""The sequencers, queues, engines and external channels, from event to event. See docs/timing.md."""

from typing import NamedTuple

import numpy as np

from ..isa.costs import Machine
from ..isa.kinds import Kind
from ..isa.types import Array
from .jit import entry, inner
from .records import NEVER, UNKNOWN
from .trace import Trace

_UNIT = np.dtype([(name, np.int64) for name in ("head", "issued", "free", "ready", "left")])


class Timeline(NamedTuple):
    """Cycles for each entry of a trace: issued, started, engine released, and signalled."""

    engine: Array
    issue: Array
    start: Array
    end: Array
    done: Array
    order: Array  # the entries as they start


class Engines(NamedTuple):
    queue: Array  # one core's entries, sorted by engine
    first: Array  # for each engine, into `queue`
    latency: Array
    is_shared: Array  # by all cores
    units: Array  # [core, engine]
    issued: Array  # for each core
    channel_free: Array
    started: Array  # one counter


def new_timeline(
    trace: Trace, engine_at_pc: Array, machine: Machine, kind: Kind
) -> tuple[Timeline, Engines]:
    engine = engine_at_pc.astype(np.int8)[trace.pc]
    times = (np.full(len(engine), UNKNOWN, np.int64) for _ in range(4))
    timeline = Timeline(engine, *times, np.zeros(len(engine), np.int32))  # type: ignore[call-arg]
    queue = np.argsort(engine[: trace.length], kind="stable")
    count = len(kind.engines)
    first = np.searchsorted(engine[queue], np.arange(count + 1))
    latency = np.array([each.latency_cycles(machine) for each in kind.engines])
    is_shared = np.array([each.is_external and machine.cores > 1 for each in kind.engines])
    units = np.zeros((machine.cores, count), _UNIT)
    units["ready"] = UNKNOWN
    counters = (np.zeros(size, np.int64) for size in (machine.cores, count, 1))
    return timeline, Engines(queue, first, latency, is_shared, units, *counters)


@inner
def _issue(trace: Trace, timeline: Timeline, engines: Engines, depth: int, core: int) -> None:
    """Runs a sequencer until a queue is full."""
    base = core * trace.length
    while engines.issued[core] < trace.length:
        number = base + engines.issued[core]
        engine = timeline.engine[number]
        unit = engines.units[core, engine]
        cycle = timeline.issue[number - 1] + 1 if number > base else 0
        if unit.issued >= depth:
            freed = timeline.start[
                base + engines.queue[engines.first[engine] + unit.issued - depth]
            ]
            if freed == UNKNOWN:
                return
            cycle = max(cycle, freed)
        timeline.issue[number] = cycle
        unit.issued += 1
        engines.issued[core] += 1


@inner
def _ready_cycle(trace: Trace, timeline: Timeline, number: int, engine_free: int) -> int:
    cycle = max(timeline.issue[number] + 1, engine_free)
    for edge in range(trace.first_edge[number], trace.first_edge[number + 1]):
        signaller = trace.edges[edge]
        if signaller == NEVER or timeline.done[signaller] == UNKNOWN:
            return UNKNOWN
        cycle = max(cycle, timeline.done[signaller])
    return cycle


@entry
def advance(
    trace: Trace, timeline: Timeline, engines: Engines, machine: Machine, events: int
) -> bool:
    """Handles up to `events` events. False once no engine can move: the end, or a deadlock."""
    for _ in range(events):
        start = ready = chosen_core = chosen_engine = number = UNKNOWN
        for core in range(machine.cores):
            _issue(trace, timeline, engines, machine.queue_depth, core)
            for engine in range(len(engines.latency)):
                unit = engines.units[core, engine]
                if unit.head == unit.issued:
                    continue
                head = core * trace.length + engines.queue[engines.first[engine] + unit.head]
                if unit.ready == UNKNOWN:
                    unit.ready = _ready_cycle(trace, timeline, head, unit.free)
                if unit.ready == UNKNOWN:
                    continue
                cycle = max(unit.ready, engines.channel_free[engine])
                if start == UNKNOWN or cycle < start or (cycle == start and unit.ready < ready):
                    start, ready, number = cycle, unit.ready, head
                    chosen_core, chosen_engine = core, engine
        if start == UNKNOWN:
            return False
        unit = engines.units[chosen_core, chosen_engine]
        if timeline.start[number] == UNKNOWN:
            timeline.start[number], unit.left = start, trace.cycles[number]
            timeline.order[engines.started[0]] = number
            engines.started[0] += 1
        held = unit.left
        if engines.is_shared[chosen_engine]:
            held = min(held, machine.ext_slice_cycles)
            engines.channel_free[chosen_engine] = start + held
        unit.left -= held
        unit.free = unit.ready = start + held
        if not unit.left:
            timeline.end[number] = unit.free
            timeline.done[number] = unit.free + engines.latency[chosen_engine]
            unit.head += 1
            unit.ready = UNKNOWN
    return True
