"""For one nest: the best tiling at every L2M budget."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from math import inf, prod
from typing import Any, NamedTuple

import numpy as np

from ...isa.costs import Count, Machine
from ...isa.types import Array
from ..lower.nests import Nest, PerChannel
from .candidates import candidates, select
from .estimate import Core, estimate, estimate_core
from .tiling import Level, Tiling

# Between tilings of about one speed, prefer that which leaves the channel and the array idle.
SLACK_WEIGHT = 0.05
_FASTEST = 32  # candidates kept whatever their kind
_SLAB_DIVISORS = np.array([1, 2, 4, 0, 1])[:, None]  # 0: one channel tile; the last row is streamed
_STREAMED = np.arange(len(_SLAB_DIVISORS))[:, None] == len(_SLAB_DIVISORS) - 1


class Choice(NamedTuple):
    tiling: Tiling
    cost: float
    cycles: float
    channel_cycles: float
    l2m_bytes: int
    drain: float


@dataclass(frozen=True)
class Frontier:
    """Tilings by rising need of L2M and falling cost."""

    l2m_bytes: Array
    figures: Array  # rows: cost, cycles, channel cycles, drain
    origin: Array  # rows: batch, and place in it
    batches: list[Tiling]

    def place(self, budget: float) -> int:
        return int(self.l2m_bytes.searchsorted(budget, "right")) - 1

    def cost(self, budget: float) -> float:
        place = self.place(budget)
        return float(self.figures[0, place]) if place >= 0 else inf

    def best(self, nest: Nest, budget: float) -> Choice:
        place = self.place(budget)
        batch = self.batches[self.origin[0, place]]
        row, column = divmod(int(self.origin[1, place]), len(batch.groups))

        def pick(counts: tuple[Count, ...]) -> tuple[int, ...]:
            return tuple(int(count[column]) if np.ndim(count) else count for count in counts)

        tiling = Tiling(
            nest, batch.sizes, pick(batch.tile), int(batch.groups[column]), pick(batch.spans),
            pick(batch.whole), int(batch.slab[row, column]), bool(_STREAMED[row, 0]), batch.level,
        )  # fmt: skip
        cost, cycles, channel_cycles, drain = self.figures[:, place].tolist()
        return Choice(tiling, cost, cycles, channel_cycles, int(self.l2m_bytes[place]), drain)


@lru_cache(maxsize=4096)
def _signature(nest: Nest) -> Hashable:
    """All that costs depend on, so that repeated layers are searched once."""
    steps = []
    for step in nest.steps:
        access, weights = step.access, step.weights
        steps.append((
            step.op, step.type,
            tuple(s.type if isinstance(s, PerChannel) else s if isinstance(s, tuple) else None for s in step.sources),
            access and (access.view.shape, access.view.strides, access.view.buffer.type, access.index, access.clamp, access.rows and access.rows.shape),
            weights and (weights.type, weights.block),
            0 if step.table is None else step.table.nbytes,
        ))  # fmt: skip
    return nest.dims, tuple(steps)


def _waste(tiling: Tiling) -> Count:
    """Grows with the LRM traffic for each result: small tiles read inputs and accumulators more often."""
    if not tiling.nest.is_product:
        return 1 + 1 / tiling.n
    return 1 + 2 / tiling.n + 16 / tiling.k


def _with_slabs(tiling: Tiling) -> Tiling:
    trips = tiling.trips[tiling.nest.channel]
    divides = (_SLAB_DIVISORS > 0) & (trips % np.maximum(1, _SLAB_DIVISORS) == 0)
    return replace(
        tiling,
        slab=np.where(divides, trips // np.maximum(1, _SLAB_DIVISORS), 1),
        streamed=_STREAMED,
    )


def _promising(tiling: Tiling, machine: Machine) -> Tiling:
    """The fastest candidates for each rough size of input, weight and output tile."""
    cycles = estimate_core(replace(tiling, slab=tiling.trips[tiling.nest.channel]), machine).cycles
    cycles = cycles * (1 + SLACK_WEIGHT * _waste(tiling))
    positions = prod(tiling.tile[dim] for dim in tiling.nest.positions)
    sizes = (positions, tiling.groups * tiling.n, tiling.k)
    octaves = [np.frexp(size)[1] for size in np.broadcast_arrays(*sizes)]
    kinds = [int(octave.max()) + 1 for octave in octaves]
    kind = np.ravel_multi_index(octaves, kinds)
    # Sorting all of them would take a third of the search. Only those near the front are sorted.
    least = np.full(prod(kinds), inf)
    np.minimum.at(least, kind, cycles)
    tied = np.flatnonzero(cycles == least[kind])
    leaders = tied[np.unique(kind[tied], return_index=True)[1]]
    last = min(_FASTEST, len(cycles)) - 1
    front = np.flatnonzero(cycles <= np.partition(cycles, last)[last])
    chosen = np.zeros(len(cycles), bool)
    chosen[leaders] = chosen[front[np.argsort(cycles[front], kind="stable")[:_FASTEST]]] = True
    return select(tiling, np.flatnonzero(chosen))


@dataclass(frozen=True)
class _Problem:
    """What the search within the array depends on. Equal problems share their answer."""

    key: Hashable
    sizes: tuple[int, ...]
    machine: Machine
    pins: tuple[tuple[str, int], ...]


_ANSWERS: dict[_Problem, list[tuple[Tiling, Core]]] = {}
_MOST_ANSWERS = 256


def _pinned(tiling: Tiling, pins: Mapping[str, int]) -> Any:
    actual = {"n": tiling.n, "k": tiling.k, "groups": tiling.groups, "links": bool(tiling.spans)}
    return np.all(
        [np.broadcast_to(actual[key] == value, tiling.groups.shape) for key, value in pins.items()],
        axis=0,
    )


def array_candidates(
    nest: Nest, sizes: tuple[int, ...], machine: Machine, pins: Mapping[str, int]
) -> list[tuple[Tiling, Core]]:
    # L2M and the external channels play no part yet, so a sweep over them does this once.
    inner = machine._replace(l2m_size=0, read_rate=0, write_rate=0, ext_latency_cycles=0, cores=0)
    problem = _Problem(_signature(nest), sizes, inner, tuple(pins.items()))
    if problem not in _ANSWERS:
        if len(_ANSWERS) >= _MOST_ANSWERS:
            del _ANSWERS[next(iter(_ANSWERS))]
        answer = []
        for batch in candidates(nest, sizes, machine):
            fits = np.flatnonzero((batch.lrm_bytes <= machine.lrm_size) & _pinned(batch, pins))
            if len(fits):
                tiling = _with_slabs(_promising(select(batch, fits), machine))
                answer.append((tiling, estimate_core(tiling, machine)))
        _ANSWERS[problem] = answer
    return _ANSWERS[problem]


class Search:
    def __init__(self, machine: Machine, pins: Mapping[Nest, Mapping[str, int]]) -> None:
        self.machine, self.pins = machine, pins
        self.frontiers: dict[Hashable, Frontier] = {}

    def frontier(
        self,
        nest: Nest,
        external: tuple[int, ...],
        part: tuple[int, ...] | None = None,
        in_block: bool = False,
    ) -> Frontier:
        pins = self.pins.get(nest, {})
        sizes = part or tuple(dim.size for dim in nest.dims)
        key = (_signature(nest), external, sizes, in_block, tuple(pins.items()))
        if key not in self.frontiers:
            staged = any(step <= nest.reduction for step in external)
            levels = (Level.WHOLE, Level.ROW, Level.TILE, Level.INNER) if staged else (Level.INNER,)
            batches, columns = list[Tiling](), [np.zeros((7, 0))]
            for tiling, core in array_candidates(nest, sizes, self.machine, pins):
                for level in levels:
                    batch = tiling if level is tiling.level else replace(tiling, level=level)
                    found = estimate(batch, core, external, in_block, self.machine)
                    cost = found.cycles + SLACK_WEIGHT * (
                        found.channel_cycles + core.cycles * _waste(batch)
                    )
                    if not in_block:
                        # Weights that are used once gain nothing by staying, and would crowd out a prefetch.
                        cost = np.where((batch.position_tiles == 1) & ~_STREAMED, inf, cost)
                    places = np.arange(batch.slab.size).reshape(batch.slab.shape)
                    rows = (
                        found.l2m_bytes,
                        cost,
                        found.cycles,
                        found.channel_cycles,
                        found.drain,
                        len(batches),
                        places,
                    )
                    columns.append(
                        np.array(np.broadcast_arrays(*rows), float).reshape(len(rows), -1)
                    )
                    batches.append(batch)
            table = np.concatenate(columns, axis=1)
            table = table[:, np.argsort(table[0], kind="stable")]
            table = table[:, table[1] < np.minimum.accumulate(np.append(inf, table[1]))[:-1]]
            self.frontiers[key] = Frontier(table[0], table[1:5], table[5:].astype(int), batches)
        return self.frontiers[key]
