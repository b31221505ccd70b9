"""What the search asks of a kind of machine: the tilings and the blocks that are worth trying."""

from collections.abc import Iterator
from typing import Protocol

from ....isa.costs import Machine
from ....isa.kinds import kind_of
from ...nests.ir import Nest
from ...nests.views import Buffer
from ...plan.fusion import Fusion
from ...plan.locals import Locals
from ...plan.slots import Unit
from ...plan.tiling import Tiling
from ..tile_sizes import Block
from . import matrix, mesh


class Tiler(Protocol):
    @property
    def SLAB_DIVISORS(self) -> tuple[int, ...]:  # noqa: N802
        """Into how many slabs a nest's weights are tried."""

    def candidates(
        self,
        nest: Nest,
        sizes: tuple[int, ...],
        machine: Machine,
        unit: Unit | None = None,
        links: bool | None = None,
    ) -> Iterator[Tiling]:
        """Batches of tilings for a nest whose dims have these sizes, whether or not they fit. See `Tiling.listed`.

        A schedule may have chosen the unit, or links.
        """

    def widest_tile(self, machine: Machine) -> int:
        """The positions along one axis past which a tile can be laid out in other ways."""

    def patch_sides(self, last: Nest, machine: Machine) -> set[int]:
        """For the last of several fused nests. There are none for a nest that cannot be fused."""

    def fused_blocks(
        self, fusion: Fusion, inner: frozenset[Buffer], machine: Machine
    ) -> Iterator[tuple[Locals, Block]]:
        """Ways to run nests in LRM that fit the array and the LRM."""

    def refinements(self, locals_: Locals, machine: Machine) -> Iterator[Locals]:
        """Other ways for the same block, which are tried only for the best blocks."""


TILERS: dict[str, Tiler] = {"mesh": mesh, "matrix": matrix}


def tiler_of(machine: Machine) -> Tiler:
    return TILERS[kind_of(machine).name]
