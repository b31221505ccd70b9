"""The sequencers, queues, engines and external channels, from event to event. See docs/timing.md."""

from typing import NamedTuple

import numpy as np

from ..isa.costs import SHARED_BUS, Machine, ceil_div
from ..isa.kinds import Kind
from ..isa.table import Duty
from ..isa.types import Array
from .jit import entry, inner
from .records import NEVER, UNKNOWN, Record
from .trace import Trace

_UNIT = np.dtype([(name, np.int64) for name in ("head", "issued", "free", "ready", "left", "done")])
_CHANNEL = np.dtype([(name, np.int64) for name in ("free", "last_engine", "last_byte")])
_NO_CHANNEL = -1


class Timeline(NamedTuple):
    """Cycles for each entry of a trace: issued, started, engine released, and signalled."""

    engine: Array
    issue: Array
    start: Array
    end: Array
    done: Array
    order: Array  # the entries as they start


class Engines(NamedTuple):
    queue: Array  # the entries, sorted by core and engine
    first: Array  # [core, engine], into `queue`
    uses_pool: Array  # for each pc
    latency: Array
    channel: Array  # the external one that it uses
    units: Array  # [core, engine]
    issued: Array  # for each core
    channels: Array
    port_user: int  # the engine that shares L2M's port with the DMAs, if one does
    port_free: Array  # for each core
    started: Array  # one counter


def new_timeline(
    trace: Trace, controls: Array, machine: Machine, kind: Kind
) -> tuple[Timeline, Engines]:
    engine = controls["engine"].astype(np.int8)[trace.pc]
    times = (np.full(len(engine), UNKNOWN, np.int64) for _ in range(4))
    timeline = Timeline(engine, *times, np.zeros(len(engine), np.int32))  # type: ignore[call-arg]
    count = len(kind.engines)
    unit = trace.core.astype(np.int16) * count + engine
    queue = np.argsort(unit, kind="stable").astype(np.int32)
    first = np.searchsorted(unit[queue], np.arange(machine.cores * count)).reshape(-1, count)
    latency = np.array([each.latency_cycles(machine) for each in kind.engines])
    # A channel has the number of its first engine.
    bus = kind.engine_for(Duty.read) if machine.ext_bus == SHARED_BUS else None
    channel = [
        _NO_CHANNEL if not each.is_external else number if bus is None else bus
        for number, each in enumerate(kind.engines)
    ]
    units, channels = np.zeros((machine.cores, count), _UNIT), np.zeros(count, _CHANNEL)
    units["ready"] = channels["last_engine"] = UNKNOWN
    port_user = kind.engine_for(Duty.matmul) if machine.l2m_port_bytes else UNKNOWN
    issued, port_free, started = (np.zeros(n, np.int64) for n in (machine.cores, machine.cores, 1))
    return timeline, Engines(
        queue,
        first,
        controls["uses_pool"] > 0,
        latency,
        np.array(channel),
        units,
        issued,
        channels,
        port_user,
        port_free,
        started,
    )


@inner
def _issue(trace: Trace, timeline: Timeline, engines: Engines, machine: Machine, core: int) -> None:
    """Runs a sequencer until a queue is full."""
    base, depth = trace.first[core], machine.queue_depth
    while base + engines.issued[core] < trace.first[core + 1]:
        number = base + engines.issued[core]
        engine = timeline.engine[number]
        unit = engines.units[core, engine]
        cycle = timeline.issue[number - 1] + 1 if number > base else machine.launch_cycles
        if unit.issued >= depth:
            freed = timeline.start[engines.queue[engines.first[core, engine] + unit.issued - depth]]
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


@inner
def _past_refreshes(machine: Machine, start: int, cycles: int) -> int:
    """When `cycles` of work end, if they pause for the refresh that closes each interval."""
    interval = machine.ext_refresh_interval_cycles
    usable = max(1, interval - machine.ext_refresh_cycles)
    last = start // interval * usable + min(start % interval, usable) + cycles - 1
    return last // usable * interval + last % usable + 1


@inner
def _transfer(
    channel: Record, machine: Machine, engine: int, size: int, start: int, cycles: int
) -> int:
    """Gives the channel to an engine at `start`, and says until when."""
    if size and UNKNOWN != channel.last_engine != engine:
        start = max(start, channel.last_byte + machine.ext_turnaround_cycles)
    channel.free = _past_refreshes(machine, start, cycles)
    if size:
        channel.last_engine, channel.last_byte = engine, channel.free
    return channel.free


@entry
def advance(
    trace: Trace, timeline: Timeline, engines: Engines, machine: Machine, events: int
) -> bool:
    """Handles up to `events` events. False once no engine can move: the end, or a deadlock."""
    for _ in range(events):
        start = ready = chosen_core = chosen_engine = number = UNKNOWN
        for core in range(machine.cores):
            _issue(trace, timeline, engines, machine, core)
            for engine in range(len(engines.latency)):
                unit = engines.units[core, engine]
                if unit.head == unit.issued:
                    continue
                head = engines.queue[engines.first[core, engine] + unit.head]
                if unit.ready == UNKNOWN:
                    unit.ready = _ready_cycle(trace, timeline, head, unit.free)
                if unit.ready == UNKNOWN:
                    continue
                cycle = since = unit.ready
                if engines.channel[engine] != _NO_CHANNEL and not engines.uses_pool[trace.pc[head]]:
                    cycle = max(cycle, engines.channels[engines.channel[engine]].free)
                elif engine == engines.port_user:
                    cycle = max(cycle, engines.port_free[core])
                    since = cycle + 1  # a DMA of the same cycle goes first
                if start == UNKNOWN or cycle < start or (cycle == start and since < ready):
                    start, ready, number = cycle, since, head
                    chosen_core, chosen_engine = core, engine
        if start == UNKNOWN:
            return False
        unit = engines.units[chosen_core, chosen_engine]
        if timeline.start[number] == UNKNOWN:
            timeline.start[number], unit.left = start, trace.cycles[number]
            timeline.order[engines.started[0]] = number
            engines.started[0] += 1
            if engines.port_user != UNKNOWN:
                size, free = trace.ext_bytes[number], engines.port_free[chosen_core]
                taken = (
                    unit.left
                    if chosen_engine == engines.port_user
                    else ceil_div(size, machine.l2m_port_bytes)
                )
                engines.port_free[chosen_core] = max(free, start) + taken
        held, end, latency = unit.left, start + unit.left, engines.latency[chosen_engine]
        if engines.uses_pool[trace.pc[number]]:
            latency = machine.core_link_latency_cycles
        elif engines.channel[chosen_engine] != _NO_CHANNEL:
            if machine.cores > 1 or machine.ext_bus == SHARED_BUS:
                held = min(held, machine.ext_slice_cycles)
            channel = engines.channels[engines.channel[chosen_engine]]
            end = _transfer(channel, machine, chosen_engine, trace.ext_bytes[number], start, held)
        unit.left -= held
        unit.free = unit.ready = end
        if not unit.left:
            timeline.end[number] = unit.free
            timeline.done[number] = unit.done = max(unit.done, unit.free + latency)
            unit.head += 1
            unit.ready = UNKNOWN
    return True
