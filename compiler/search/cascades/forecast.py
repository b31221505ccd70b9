"""What is expected before nests are grouped: which tensors spill, and what each nest then costs alone."""

from collections.abc import Sequence
from functools import partial

from ...nests.caching import cached_property
from ...nests.ir import Nest
from ...nests.views import Buffer
from ...plan.cascade import external_steps
from ...plan.fusion import Fusion
from ...plan.uses import Uses
from ..nests.tilings import Search

_TENSOR_SHARE = 0.9  # of L2M; a nest whose tensors need more has no room for a ring of weights
_SURE_TO_STAY = 0.25  # of L2M


def spilled_by(nests: Sequence[Nest], l2m_size: int) -> set[Buffer]:
    """The tensors that would go to external memory if each nest ran alone: the largest first."""
    spilled: set[Buffer] = set()
    for nest in nests:
        kept = [b for b in nest.tensors if not b.external and b not in spilled]
        while sum(buffer.size for buffer in kept) > _TENSOR_SHARE * l2m_size:
            spilled.add(max(kept, key=lambda buffer: buffer.size))
            kept = [buffer for buffer in kept if buffer not in spilled]
    return spilled


class Forecast:
    def __init__(self, nests: Sequence[Nest], search: Search, spilled: set[Buffer]) -> None:
        self.nests, self.search, self.spilled = nests, search, spilled
        self.uses = search.cache.uses.get(tuple(nests), partial(Uses, nests))
        self.held = {b for b in self.uses.writers if not b.external and b not in spilled}

    @cached_property
    def alone(self) -> dict[Nest, float]:
        return {nest: self._cost_alone(nest) for nest in self.nests}

    def held_for(self, fusion: Fusion) -> set[Buffer]:
        """Each block reads all of a matrix unit's second operand. A large one may have to make way for others."""
        products = (each.nest for each in fusion.members if each.on_matrix_unit)
        seconds = (n.accesses[n.reduction].view.buffer for n in products if n.multiplies_tensors)
        large = {b for b in seconds if b.size > _SURE_TO_STAY * self.search.machine.l2m_size}
        return self.held - large if large else self.held

    def room_beside(self, tensors: set[Buffer]) -> int:
        return self.search.machine.l2m_size - sum(buffer.size for buffer in tensors & self.held)

    def _cost_alone(self, nest: Nest) -> float:
        frontier = self.search.frontier(nest, external_steps(nest, self.held))
        return frontier.cost(self.room_beside(set(nest.tensors)))
