"""What the emitter asks of a kind of machine: how a tile is laid on it, loaded and stored."""

from collections.abc import Callable
from typing import Protocol

from ....isa.expr import Int
from ..operands import Operands
from ..writer import Op
from .mesh import MeshMapping


class TileMapping(Protocol):
    """Made once the loops over positions are open."""

    grid: Int  # the `on` operand of the tile's instructions

    def load(self, step: int) -> list[Op]:
        """The load, and any instruction that then brings the data to the step's slot."""

    def store(self, step: int) -> Op: ...


MAPPINGS: dict[str, Callable[[Operands], TileMapping]] = {"mesh": MeshMapping}
