"""A tile on the mesh: each position, or each patch, has a PE."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ....isa.costs import Count, Machine
from ...nests.ir import Nest
from ...nests.windows import link_axes
from ..rules import LEAVE_IT, Illegal, Rule
from ..slots import Unit
from ..tiling import Tiling


def shared_rows(tiling: Tiling) -> Count:
    return 0


def settled(
    nest: Nest, unit: Unit | None, groups: int | None, links: bool | None
) -> tuple[Unit | None, int | None, bool | None]:
    if unit is not None:
        raise Illegal(nest, "unit", "a mesh has no units to choose from. Take unit out.")
    if links and not link_axes(nest):
        raise Illegal(nest, "links", "it has no window that links could bring. Take links out.")
    return Unit.VECTOR, groups, links if link_axes(nest) else False


def choices(tiling: Tiling) -> dict[str, Any]:
    return {"groups": tiling.groups, "links": tiling.links if link_axes(tiling.nest) else None}


def _sides(tiling: Tiling) -> list[Count]:
    """The PEs of one group along z, y and x. With links, those that hold its halo count too."""
    sides = [tiling.tile[dim] // tiling.patch(dim) for dim in tiling.grid_dims]
    sides = [1] * (3 - len(sides)) + sides
    for axis, link in enumerate(tiling.window, 1):
        sides[axis] = np.maximum(sides[axis], tiling.holders(link))
    return sides


def most_groups(tiling: Tiling, machine: Machine) -> Count:
    planes, rows, columns = _sides(tiling)
    if not tiling.links:
        return machine.array_rows * machine.array_cols // planes // rows // columns
    # Links join neighbours, so each group must be a rectangle of the array.
    return (machine.array_rows // rows) * (machine.array_cols // columns) // planes


def rules(tiling: Tiling, machine: Machine) -> Iterator[Rule]:
    most = most_groups(tiling, machine)
    yield Rule(
        not tiling.halves, "halves", lambda: "all PEs of a mesh work at once. Take halves out."
    )

    def problem() -> str:
        shape = "x".join(str(side) for side in _sides(tiling)[-max(1, len(tiling.grid_dims)) :])
        halo = ", each a rectangle with its halo" if tiling.links else ""
        way_out = f"groups: {most}" if most else "fewer positions"
        return (
            f"it takes {tiling.groups} group(s) of {shape} PEs{halo}, and the array is "
            f"{machine.array_rows}x{machine.array_cols}. Try {way_out}, {LEAVE_IT}"
        )

    if not tiling.fused and tiling.nest.dims[tiling.nest.channel].size == 1:
        yield Rule(
            tiling.groups == 1,
            "groups",
            lambda: "it has one channel, which groups cannot share out. Write 1.",
        )
    yield Rule(tiling.groups <= most, "groups" if np.any(most) else "tile", problem)


def describe(tiling: Tiling) -> str:
    sides = "x".join(str(tiling.tile[dim] // tiling.patch(dim)) for dim in tiling.grid_dims)
    parts = [f"{tiling.groups} group(s) of {sides or 1} PEs"]
    if tiling.places > 1:
        parts.append(f"{tiling.places} positions each")
    parts.append(f"n={tiling.n}")
    if tiling.nest.reduction >= 0:
        parts.append(f"k={tiling.k}")
    if tiling.links:
        parts.append("links")
    return ", ".join(parts)
