"""A tile on the matrix machine: each position has a row of the one LRM."""

from collections.abc import Iterator
from typing import Any

from ....isa.costs import Count, Machine
from ....isa.table import Duty
from ...nests.ir import Nest
from ...nests.windows import fold_axis
from ..halves import stretches_of
from ..rules import Illegal, Rule
from ..slots import Unit
from ..tiling import Tiling

_UNITS = {
    Unit.VECTOR: "vector unit",
    Unit.MATRIX: "matrix unit",
    Unit.BOTH: "both units",
    Unit.GATHERED: "matrix unit on gathered windows",
}
_MOST_ROWS = 1 << 20  # the ISS's limit


def shared_rows(tiling: Tiling) -> Count:
    return tiling.rows // tiling.fold


def suits_matrix_unit(nest: Nest) -> bool:
    """It multiplies straight from L2M."""
    return nest.reduction == 1 and [step.duty for step in nest.steps[:2]] == [
        Duty.load,
        Duty.multiply,
    ]


def settled(
    nest: Nest, unit: Unit | None, groups: int | None, links: bool | None
) -> tuple[Unit | None, int | None, bool | None]:
    if unit not in (None, Unit.VECTOR) and not suits_matrix_unit(nest):
        raise Illegal(
            nest,
            "unit",
            "the matrix unit only multiplies a tensor as it lies in L2M. Try unit: vector.",
        )
    if unit is Unit.GATHERED and not (nest.is_product and nest.weights):
        raise Illegal(
            nest, "unit", "only the input of a product with weights can be gathered. Try matrix."
        )
    if unit is Unit.BOTH and (nest.is_product or not (nest.weights and nest.positions)):
        raise Illegal(
            nest,
            "unit",
            "the two units share only a depthwise layer. Try matrix.",
        )
    if links:
        raise Illegal(nest, "links", "the matrix machine has no links. Take that out.")
    has_heads = nest.heads is not None and suits_matrix_unit(nest) and unit is not Unit.VECTOR
    if (groups or 1) > 1 and not has_heads:
        problem = "the matrix machine has no groups, but for the heads of a product of two tensors on its matrix unit. Take that out."
        raise Illegal(nest, "groups", problem)
    if (groups or 1) > 1:
        unit = Unit.MATRIX
    return unit if suits_matrix_unit(nest) else Unit.VECTOR, groups if has_heads else 1, False


def choices(tiling: Tiling) -> dict[str, Any]:
    return {
        "unit": tiling.unit.value,
        "vector_percent": tiling.vector_percent or None,
        "fold": tiling.fold if tiling.fold > 1 else None,
        "groups": tiling.groups if tiling.has_heads else None,
        "halves": tiling.halves or None,
    }


def most_groups(tiling: Tiling, machine: Machine) -> Count:
    return 1


def _fold_rules(tiling: Tiling) -> Iterator[Rule]:
    axis, fold, column = fold_axis(tiling.nest), tiling.fold, tiling.nest.positions[-1]
    assert axis
    size, tile = tiling.sizes[column], tiling.tile[column]
    yield Rule(
        (size % fold == 0) & (tile % fold == 0),
        "fold",
        lambda: (
            f"its {size} columns, and its tile's {tile}, must both be multiples of its fold of {fold}. Try another."
        ),
    )
    problem = (
        "a fold needs whole rows of the window, and its tile cuts them. Leave window_columns out."
    )
    yield Rule(axis.tap < 0 or tiling.tile[axis.tap] == axis.taps, "tile", lambda: problem)


def rules(tiling: Tiling, machine: Machine) -> Iterator[Rule]:
    if tiling.fused:
        yield Rule(
            tiling.groups == 1, "groups", lambda: "the matrix machine has no groups. Write 1."
        )
    if tiling.unit is Unit.BOTH:
        problem = (
            "its tile has one column, which two units cannot share. Try more, or unit: matrix."
        )
        yield Rule(tiling.tile[tiling.nest.positions[-1]] > 1, "unit", lambda: problem)
    if tiling.has_heads and (dim := tiling.nest.heads) is not None:
        heads = tiling.nest.dims[dim].size
        problem = f"it has {heads} heads, and so no more groups. Try fewer."
        yield Rule(tiling.groups <= heads, "groups", lambda: problem)
    if tiling.fold > 1:
        yield from _fold_rules(tiling)
    if tiling.unit is Unit.GATHERED:
        problem = "only whole windows are gathered, and its tile cuts them. Leave its window and in_channels out."
        yield Rule(tiling.k_tiles == 1, "tile", lambda: problem)
    yield Rule(
        tiling.rows <= _MOST_ROWS,
        "tile",
        lambda: f"its {tiling.rows:,} positions pass the limit of {_MOST_ROWS:,}. Try fewer.",
    )


def describe(tiling: Tiling) -> str:
    sides = "x".join(str(tiling.tile[dim]) for dim in tiling.grid_dims)
    fold = f", folded by {tiling.fold}" if tiling.fold > 1 else ""
    depth = f", k={tiling.k}" if tiling.nest.reduction >= 0 else ""
    heads = f" of {tiling.groups} heads" if tiling.has_heads and tiling.groups > 1 else ""
    halves = ", in halves" if stretches_of(tiling) else ""
    return f"{_UNITS[tiling.unit]}, {sides or 1} rows{heads}, n={tiling.n}{depth}{fold}{halves}"
