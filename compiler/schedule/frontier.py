"""A nest's tilings that no other beats in both cost and L2M."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from math import inf
from typing import NamedTuple

import numpy as np

from ...isa.types import Array
from ..lower.nests import Nest
from .estimate import Estimate
from .tiling import Tiling


class Choice(NamedTuple):
    tiling: Tiling
    cost: float  # its cycles, and a little for what it keeps busy
    estimate: Estimate


class Costed(NamedTuple):
    """A batch of tilings, with a row for each way of holding weights and a column for each tile shape."""

    tilings: Tiling
    cost: Array
    estimate: Estimate


@dataclass(frozen=True)
class Frontier:
    """By rising need of L2M and falling cost."""

    costs: Array
    estimates: Estimate  # each field an array
    origins: Array  # each tiling's place among all those of `batches`
    batches: Sequence[Tiling]

    @staticmethod
    def of(found: Sequence[Costed]) -> "Frontier":
        ends = np.cumsum([0, *(batch.tilings.slab.size for batch in found)])
        table = np.empty((1 + len(Estimate._fields), ends[-1]))
        for batch, first, end in zip(found, ends, ends[1:], strict=False):
            for row, values in zip(table, (batch.cost, *batch.estimate), strict=True):
                row[first:end].reshape(batch.tilings.slab.shape)[...] = values
        costs, sizes = table[0], Estimate._make(table[1:]).l2m_bytes
        order = np.zeros(0, int)
        if len(costs):  # sorting is the dearest step, so it leaves out what either end beats
            smallest, cheapest = sizes.argmin(), costs.argmin()
            order = np.flatnonzero((sizes <= sizes[cheapest]) & (costs <= costs[smallest]))
            order = order[np.argsort(sizes[order], kind="stable")]
        least_before = np.minimum.accumulate(np.append(inf, costs[order]))[:-1]
        kept = order[costs[order] < least_before]
        batches = [batch.tilings for batch in found]
        return Frontier(costs[kept], Estimate._make(table[1:, kept]), kept, batches)

    def __bool__(self) -> bool:
        return bool(len(self.costs))

    @property
    def least_l2m_bytes(self) -> int:
        return int(self.estimates.l2m_bytes[0])

    @cached_property
    def fastest(self) -> Estimate:
        """With all the L2M that the nest can use."""
        return Estimate._make(part[-1] for part in self.estimates)

    def _place(self, budget: float) -> int:
        return int(self.estimates.l2m_bytes.searchsorted(budget, "right")) - 1

    def cost(self, budget: float) -> float:
        place = self._place(budget)
        return float(self.costs[place]) if place >= 0 else inf

    def best(self, nest: Nest, budget: float) -> Choice:
        """Equal nests share a frontier, so this is told which one the tiling is for."""
        place = self._place(budget)
        origin = int(self.origins[place])
        for batch in self.batches:
            if origin < batch.slab.size:
                break
            origin -= batch.slab.size
        tiling = batch.one(nest, *divmod(origin, len(batch.groups)))
        estimate = Estimate._make(float(part[place]) for part in self.estimates)
        return Choice(tiling, float(self.costs[place]), estimate)
