"""Where a run's cycles went: by class, by region and by resource."""

from dataclasses import dataclass

import numpy as np

from ..isa.costs import RATE_BITS
from ..isa.table import CYCLE_CLASSES, Engine, Space
from ..isa.types import Array
from .records import EVENTS, LRM_SPACE
from .simulator import Simulator

UNLABELLED = "(no region)"
_ARRAY_CLASSES = CYCLE_CLASSES[:3]
_BOUND_OF_CLASS = {"mac": "macs", "compute": "alu", "data_array": "links"}


@dataclass(frozen=True)
class Statistics:
    """Arrays have a row for each region, in the order of `labels`."""

    cycles: int
    labels: list[str]
    breakdown: Array  # a column for each of CYCLE_CLASSES
    events: Array
    starts: Array
    transfer_floors: Array  # the cycles that a region's own transfers need within its own time
    bounds: list[str]
    l2m_bytes: int
    lrm_bytes: Array


def covered(starts: Array, ends: Array, cuts: Array) -> Array:
    """The cycles between each two cuts during which any of the intervals is open."""
    if not len(starts):
        return np.zeros(len(cuts) - 1, np.int64)
    order = np.argsort(starts, kind="stable")
    reached = np.maximum.accumulate(ends[order])
    starts = np.maximum(starts[order], np.append(0, reached[:-1]))
    lengths = np.maximum(0, reached - starts)
    index = np.maximum(0, np.searchsorted(starts, cuts, "right") - 1)
    return np.diff(
        np.append(0, lengths.cumsum())[index] + np.clip(cuts - starts[index], 0, lengths[index])
    )


def _regions_by_pc(simulator: Simulator) -> tuple[list[str], Array]:
    labels = {region.label: n for n, region in enumerate(simulator.program.manifest.regions)}
    pcs = [
        labels.setdefault(i.region or UNLABELLED, len(labels))
        for i in simulator.decoded.instructions
    ]
    return list(labels), np.array(pcs, np.int64)


def _segments(region: Array, engine: Array, done: Array, cycles: int) -> tuple[Array, Array]:
    """Cuts the run where the oldest unfinished load, array or store instruction changes region."""
    working = engine > Engine.write if (engine > Engine.write).any() else engine >= 0
    region, frontier = region[working], np.maximum.accumulate(done[working])
    last = np.flatnonzero(np.diff(region, append=-1))
    return np.concatenate([[0], frontier[last[:-1]], [cycles]])[: len(last) + 1], region[last]


def statistics_of(simulator: Simulator) -> Statistics:
    trace, line, machine = simulator.trace, simulator.timeline, simulator.machine
    labels, region_at_pc = _regions_by_pc(simulator)
    cycles, count = int(line.done.max(initial=0)), len(labels)
    # With several cores, the classes are those of the one that finishes last.
    core = int(line.done.argmax()) // trace.length if cycles else 0
    own = np.arange(len(trace.pc)) // max(1, trace.length) == core
    region = region_at_pc[trace.pc]
    cuts, owner = _segments(region[own], line.engine[own], line.done[own], cycles)

    def per_region(mask: Array, ends: Array) -> Array:
        return np.bincount(owner, covered(line.start[mask], ends[mask], cuts), count).astype(
            np.int64
        )

    classes = np.array(
        [_ARRAY_CLASSES.index(i.spec.cycle_class) for i in simulator.decoded.instructions], int
    )[trace.pc]
    on_array = own & (line.engine == Engine.array)
    by_class = [per_region(on_array & (classes == n), line.end) for n in range(len(_ARRAY_CLASSES))]
    on_chip = own & (line.engine > Engine.write)
    explained = [
        sum(by_class),
        per_region(on_chip, line.done),
        per_region(on_chip | (line.engine <= Engine.write), line.done),
    ]
    total = np.bincount(owner, np.diff(cuts), count).astype(np.int64)
    breakdown = np.column_stack([*by_class, *np.diff([*explained, total], axis=0)])

    events = np.zeros(count, EVENTS)
    for name in EVENTS.names or ():
        np.add.at(events[name], region_at_pc, trace.events[name])
    floors = np.zeros(count)
    for engine, rate in ((Engine.read, machine.read_rate), (Engine.write, machine.write_rate)):
        moves = np.flatnonzero(line.engine == engine)
        segment = np.maximum(0, np.searchsorted(cuts, line.end[moves]) - 1)
        inside = (line.end[moves] - np.maximum(line.start[moves], cuts[segment])) * (
            owner[segment] == region[moves]
        )
        needed = np.minimum(inside, trace.ext_bytes[moves] * 2.0**RATE_BITS / rate)
        floors = np.maximum(floors, np.bincount(region[moves], needed, count))

    busy = {engine: per_region(own & (line.engine == engine), line.end) for engine in Engine}
    is_mac = np.array([i.spec.cycle_class == "mac" for i in simulator.decoded.instructions], bool)
    bus_cycles = (
        np.bincount(region_at_pc, trace.events["l2m_bytes"] * is_mac, count)
        / machine.weight_bus_bytes
        / machine.cores
    )
    bounds = []
    for number, row in enumerate(breakdown):
        if row[CYCLE_CLASSES.index("data_external")] > row.sum() / 4:
            bounds.append(
                "ext_rd_bw"
                if busy[Engine.read][number] >= busy[Engine.write][number]
                else "ext_wr_bw"
            )
        elif (
            max(busy[Engine.load][number], busy[Engine.store][number]) >= busy[Engine.array][number]
        ):
            bounds.append("flow" if row.any() else "none")
        else:
            bound = _BOUND_OF_CLASS[_ARRAY_CLASSES[row[: len(_ARRAY_CLASSES)].argmax()]]
            bounds.append(
                "weight_bus" if bound == "macs" and bus_cycles[number] > 0.9 * row[0] else bound
            )

    starts, lrm = np.full(count, cycles), np.zeros(count, np.int64)
    np.minimum.at(starts, owner, cuts[:-1])
    np.maximum.at(lrm, region_at_pc, trace.reach[:, LRM_SPACE, 1])
    l2m = int(trace.reach[:, Space.l2m, 1].max(initial=0))
    return Statistics(cycles, labels, breakdown, events, starts, floors, bounds, l2m, lrm)


def traffic_over_time(simulator: Simulator, engine: Engine, cuts: Array) -> Array:
    """The external bytes that an engine of any core moves between each two cuts."""
    line, trace = simulator.timeline, simulator.trace
    total = np.zeros(len(cuts))
    for core in range(simulator.hw.cores):
        moves = core * trace.length + np.flatnonzero(line.engine[: trace.length] == engine)
        if len(moves):
            after = trace.ext_bytes[moves].cumsum(dtype=np.int64)
            times = np.column_stack([line.start[moves], line.end[moves]]).ravel()
            total += np.interp(
                cuts, times, np.column_stack([after - trace.ext_bytes[moves], after]).ravel()
            )
    return np.diff(total)
