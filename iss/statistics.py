"""Where a run's cycles went: by class, by region and by resource."""

from dataclasses import dataclass

import numpy as np

from ..isa.table import CLASS_DUTIES, CYCLE_CLASSES, EXTERNAL, PRODUCTS, Duty, Space
from ..isa.types import Array
from .records import EVENTS, LRM_SPACE
from .simulator import Simulator

UNLABELLED = "(no region)"
_EXTERNAL_BOUND_SHARE = 1 / 4  # less than this is mostly the latency at a region's two ends
_BOUND_OF_CLASS = {"mac": "macs", "compute": "alu", "data_array": "links"}
_BUS_BOUND_SHARE = 0.9  # of the products' cycles; the rest is their start-up


@dataclass(frozen=True)
class Statistics:
    """Arrays have a row for each region, in the order of `labels`."""

    cycles: int
    labels: list[str]
    breakdown: Array  # a column for each of CYCLE_CLASSES
    events: Array
    starts: Array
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


class _Regions:
    """Gives each cycle of one core to a region."""

    def __init__(self, simulator: Simulator, core: int) -> None:
        self.simulator, self.line, trace = simulator, simulator.timeline, simulator.trace
        self.labels, self.at_pc = _regions_by_pc(simulator)
        self.count, self.of_entry = len(self.labels), self.at_pc[trace.pc]
        self.cycles, manifest = int(self.line.done.max(initial=0)), simulator.program.manifest
        self.followed = trace.core == core
        # A split inference has its largest shares on the first core.
        is_split = simulator.cores > manifest.replicas and manifest.stages == 1
        leading = trace.core == 0 if is_split else self.followed
        self.cuts, self.owner = self._stretches(leading)

    def _stretches(self, leading: Array) -> tuple[Array, Array]:
        """Where the run is cut, and the region between each two cuts.

        It is that of the instruction that computes, or else of the oldest unfinished one on chip.
        """
        simulator, line = self.simulator, self.line
        on_chip = leading & ~simulator.has_duty(*EXTERNAL)
        on_chip = on_chip if on_chip.any() else leading
        region, frontier = self.of_entry[on_chip], np.maximum.accumulate(line.done[on_chip])
        last = np.flatnonzero(np.diff(region, append=-1))
        cuts, owner = (
            np.concatenate([[0], frontier[last[:-1]], [self.cycles]])[: len(last) + 1],
            region[last],
        )
        computing = np.flatnonzero(on_chip & ~simulator.has_duty(*EXTERNAL, Duty.load, Duty.store))
        starts, ends, own = line.start[computing], line.end[computing], self.of_entry[computing]
        stretch = np.searchsorted(cuts, starts, "right") - 1
        strays = (owner[stretch] != own) | (ends > cuts[stretch + 1]) if len(owner) else stretch < 0
        if not strays.any():
            return cuts, owner
        order = np.argsort(starts[strays], kind="stable")
        starts, ends, own = (each[strays][order] for each in (starts, ends, own))
        finer = np.unique(np.concatenate([cuts, starts, ends]))
        latest = np.maximum(0, np.searchsorted(starts, finer[:-1], "right") - 1)
        computes = (starts[latest] <= finer[:-1]) & (finer[:-1] < ends[latest])
        return finer, np.where(
            computes, own[latest], owner[np.searchsorted(cuts, finer[:-1], "right") - 1]
        )

    def total(self, stretches: Array) -> Array:
        return np.bincount(self.owner, stretches, self.count).astype(np.int64)

    def active(self, entries: Array, ends: Array) -> Array:
        """For each region, the cycles in which any of these entries is under way."""
        return self.total(covered(self.line.start[entries], ends[entries], self.cuts))

    def breakdown(self) -> Array:
        explained, so_far = [], np.zeros_like(self.followed)
        for duties in CLASS_DUTIES.values():
            # An external channel counts whichever core holds it.
            visible = True if duties == EXTERNAL else self.followed
            so_far |= self.simulator.has_duty(*duties) & visible
            explained.append(self.active(so_far, self.line.done))
        return np.diff([*explained, self.total(np.diff(self.cuts))], axis=0, prepend=0).T

    def bounds(self, breakdown: Array) -> list[str]:
        simulator, kind = self.simulator, self.simulator.kind
        busy = {
            engine.name: self.active(self.followed & (self.line.engine == number), self.line.end)
            for number, engine in enumerate(kind.engines)
        }
        reading, writing = (busy[kind.engines[kind.engine_for(duty)].name] for duty in EXTERNAL)
        weights = simulator.trace.events["bus_bytes"] * np.isin(simulator.duty_at_pc, PRODUCTS)
        bus_cycles = np.bincount(self.at_pc, weights, self.count) / (
            simulator.hw.weight_bus_bytes * simulator.cores
        )
        over_link = simulator.decoded.code.controls["uses_pool"][simulator.trace.pc] > 0
        linked = self.active(self.followed & over_link, self.line.end)
        flows = ("load", "store")
        computing = [
            busy[e.name] for e in kind.engines if not e.is_external and e.name not in flows
        ]
        flow_bound = np.max([busy[name] for name in flows], 0) >= np.max(computing, 0)

        def bound(region: int, row: Array) -> str:
            classes = dict(zip(CYCLE_CLASSES, row.tolist(), strict=True))
            if not row.any():
                return "none"
            if classes["data_external"] > row.sum() * _EXTERNAL_BOUND_SHARE:
                if 2 * linked[region] > reading[region] + writing[region]:
                    return "core_link"
                return "ext_rd_bw" if reading[region] >= writing[region] else "ext_wr_bw"
            if flow_bound[region]:
                return "flow"
            name = max(_BOUND_OF_CLASS, key=classes.__getitem__)
            if name == "mac" and bus_cycles[region] > _BUS_BOUND_SHARE * classes["mac"]:
                return "weight_bus"
            return _BOUND_OF_CLASS[name]

        return [bound(region, row) for region, row in enumerate(breakdown)]


def _followed_cores(simulator: Simulator) -> range:
    """The one that finishes last. In a pipeline each has regions of its own, so the mean of all is taken."""
    if simulator.program.manifest.stages > 1 or not len(simulator.trace.pc):
        return range(simulator.cores)
    last = int(simulator.trace.core[simulator.timeline.done.argmax()])
    return range(last, last + 1)


def _mean(breakdowns: Array) -> Array:
    """Rounded so that it keeps their sum."""
    total = breakdowns.sum(0)
    return np.diff(total.cumsum() // len(breakdowns), prepend=0).reshape(total.shape)


def statistics_of(simulator: Simulator) -> Statistics:
    cores = [_Regions(simulator, core) for core in _followed_cores(simulator)]
    trace, regions = simulator.trace, cores[0]
    events = np.zeros(regions.count, EVENTS)
    for name in EVENTS.names or ():
        np.add.at(events[name], regions.at_pc, trace.events[name])
    starts = np.full(regions.count, regions.cycles)
    for core in cores:
        np.minimum.at(starts, core.owner, core.cuts[:-1])
    # The bytes of LRM in use, with the regions' memories laid end to end.
    low, high = (trace.reach[:, LRM_SPACE] + simulator.hw.lrm_size * regions.at_pc[:, None]).T
    lrm = covered(
        low[low < high], high[low < high], simulator.hw.lrm_size * np.arange(regions.count + 1)
    )
    breakdowns = np.array([core.breakdown() for core in cores])
    bounds = [core.bounds(own) for core, own in zip(cores, breakdowns, strict=True)]
    return Statistics(
        cycles=regions.cycles,
        labels=regions.labels,
        breakdown=_mean(breakdowns),
        events=events,
        starts=starts,
        bounds=[bounds[core][region] for region, core in enumerate(breakdowns.sum(2).argmax(0))],
        l2m_bytes=int(trace.reach[:, Space.l2m, 1].max(initial=0)),
        lrm_bytes=lrm,
    )


def traffic_over_time(simulator: Simulator, duty: Duty, cuts: Array) -> Array:
    """The external bytes that all cores read, or write, between each two cuts."""
    line, trace = simulator.timeline, simulator.trace
    total, places = np.zeros(len(cuts)), np.flatnonzero(simulator.has_duty(duty))
    for core in range(simulator.cores):
        moves = places[trace.core[places] == core]
        if len(moves):
            after = trace.ext_bytes[moves].cumsum(dtype=np.int64)
            times = np.column_stack([line.start[moves], line.end[moves]]).ravel()
            total += np.interp(
                cuts, times, np.column_stack([after - trace.ext_bytes[moves], after]).ravel()
            )
    return np.diff(total)
