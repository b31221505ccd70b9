"""How each kind of machine lays out a tile, loads it and stores it. `GridMapping` is what the emitter asks for."""

from .grid import GridMapping
from .matrix import MatrixMapping
from .mesh import MeshMapping

MAPPINGS: dict[str, type[GridMapping]] = {"mesh": MeshMapping, "matrix": MatrixMapping}
