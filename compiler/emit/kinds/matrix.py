"""Lays a tile on the matrix machine: a row of LRM for each position, and products straight from L2M."""

from collections.abc import Iterator
from contextlib import contextmanager
from math import prod
from typing import Any

from ....isa.costs import ceil_div
from ....isa.expr import Int, greatest, least, variable
from ....isa.syntax import Indexed
from ....isa.table import MATMUL_FOR, PE_LANES
from ...nests.views import dense_strides
from ...plan.halves import HALVES
from ...plan.slots import Unit
from ..operands import Operands
from ..writer import HALF, Op
from .grid import GridMapping


class MatrixMapping(GridMapping):
    def __init__(self, operands: Operands) -> None:
        super().__init__(operands)
        self.grid = self.matrix_grid = self._rows("rows", self.active[-1])
        if self.tiling.unit is Unit.BOTH:
            self.matrix_columns = self.shape[-1] - int(self.tiling.vector_columns)
            rest = self.active[-1] - self.matrix_columns
            self.matrix_grid = self._rows("left", least(self.matrix_columns, self.active[-1]))
            self.vector_grid = self._rows("right", greatest(1, rest), self.matrix_columns)
            # An edge tile may end within the matrix unit's columns.
            self.has_rest = None if isinstance(rest, int) and rest > 0 else rest

    def _rows(self, name: str, columns: Int, first_column: int = 0) -> Int:
        rows, pitch = self.operands.lrm_map.rows, self.operands.lrm_map.pitch
        base = {"base": first} if (first := rows.start + first_column * pitch) else {}
        return self.declare(name, [*self.active[:-1], columns], pitch=pitch, **base)

    @contextmanager
    def in_halves(self) -> Iterator[None]:
        # The axis that falls into the most even halves.
        axis = max(range(1, len(self.shape)), key=lambda a: self.shape[a] // HALVES / self.shape[a])
        size, whole = ceil_div(self.shape[axis], HALVES), self.grid
        rows, pitch = self.operands.lrm_map.rows, self.operands.lrm_map.pitch
        with self.writer.loop(HALF, min(HALVES, self.shape[axis])) as half:
            used, rest = list(self.active), self.active[axis] - half * size
            # An edge tile may end within the first half.
            may_be_empty = not isinstance(self.active[axis], int)
            if may_be_empty:
                used[axis] = greatest(1, least(size, rest))
            else:
                used[axis] = least(size, rest) if self.shape[axis] % HALVES else size
            base = rows.start + half * size * prod(self.shape[axis + 1 :]) * pitch
            self.grid = self.declare("half", used, pitch=pitch, base=base)
            with self.writer.when(rest if may_be_empty else None):
                yield
        self.grid = whole

    def load(self, step: int) -> Op | None:
        if step or self.tiling.unit in (Unit.VECTOR, Unit.GATHERED):
            return super().load(step)
        if self.tiling.unit is Unit.MATRIX:
            return None
        offsets = {self.nest.positions[-1]: self.matrix_columns}
        source, each = self.elements(step, self.runs_of_a_tile(step), offsets)
        slot = self.operands.result(step, self.writer.loops)
        with self.writer.when(self.has_rest):
            return self.writer.op(
                "load", f"{self.name}.load0", dst=slot, src=source, each=each, on=self.vector_grid
            )

    def gather(self, windows: Indexed, address: int) -> Op:
        element, shape = self.nest.steps[0].type, (*self.shape[1:], self.tiling.k)
        self.writer.declare(
            ".view", name := f"{self.name}.windows", space=variable("l2m"), type=variable(element.name),
            base=address, shape=shape, strides=tuple(n * element.bytes for n in dense_strides(shape)),
        )  # fmt: skip
        self.gathered = Indexed(name, tuple(map(variable, (*PE_LANES[1:], "@i"))))
        return self.writer.op(
            "store",
            f"{self.name}.gather",
            dst=self.gathered,
            a=windows,
            each=shape[-1:],
            on=self.grid,
        )

    def beside(self, step: int, operands: dict[str, Any]) -> Op:
        own = {key: value for key, value in operands.items() if key not in ("each", "stack")}
        own |= {**self.operands.sources(step), "on": self.vector_grid}
        with self.writer.when(self.has_rest):
            return self.writer.op(self.nest.steps[step].op, f"{self.name}.beside", **own)

    def grid_of(self, step: int) -> Int:
        return self.matrix_grid if step == self.nest.reduction else self.grid

    def instruction(self, step: int) -> tuple[str, dict[str, Any]]:
        if not self.tiling.on_matrix_unit or step != self.nest.reduction:
            return super().instruction(step)
        is_gathered = self.tiling.unit is Unit.GATHERED
        activations, each = (self.gathered, (self.tiling.k,)) if is_gathered else self.flow(0)
        stack = {"stack": 1} if self.tiling.groups > 1 or not self.nest.is_product else {}
        return MATMUL_FOR[self.nest.steps[step].op], {"a": activations, "each": each, **stack}
