"""From a nest's choices to its tiling, and the rules that a tiling must keep."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ...hwconfigs.common.errors import suggest
from ...hwconfigs.units import format_size
from ...isa.costs import Count, Machine, round_up
from ...isa.kinds import Kind, kind_of
from ...isa.table import ELEMENT_LANES, Duty
from ..nests.ir import Nest, Role
from ..nests.windows import fold_axis
from ..plan.kinds import geometry_of, lrm_needed
from ..plan.rules import LEAVE_IT, Illegal, Rule
from ..plan.slots import Unit, engines_of
from ..plan.streams import streams_of
from ..plan.tiling import ALL, DOUBLE, Level, Tiling
from ..schedule.names import dim_names
from ..schedule.recording import FETCHES, tiled_dims
from ..schedule.value import NestChoices

# The ISS's limits on one instruction: the elements of a position, the weights, and the bytes of all positions.
MOST_ELEMENTS, MOST_WEIGHTS, _MOST_INPUT_BYTES = 1 << 20, 1 << 26, 1 << 29
_LEVELS = {word: level for level, word in FETCHES.items()}


class Wanted(NamedTuple):
    """A nest's choices, by the numbers of its dims. None leaves one to the search."""

    tile: Mapping[int, int]
    unit: Unit | None
    groups: int | None
    links: bool | None
    slab: int | None  # with 0, all channel tiles
    streamed: bool | None
    level: Level | None
    vector_percent: int | None
    input_buffers: int | None
    settled: Mapping[str, Any]  # the other fields of its tiling


def dim_of(nest: Nest, name: str, subject: Nest | tuple[Nest, ...], key: str) -> int:
    names = dim_names(nest)
    if name not in names:
        raise Illegal(
            subject, f"{key}.{name}", f"{key}: it has no dim '{name}'. {suggest(name, names)}"
        )
    return names.index(name)


def _tile(nest: Nest, sizes: tuple[int, ...], choices: NestChoices) -> dict[int, int]:
    """In a block or a core's share, a tile is cut to that."""
    tile = {dim: 1 for dim, size in enumerate(sizes) if size == 1 or dim not in tiled_dims(nest)}
    for name, size in choices.tile.items():
        dim = dim_of(nest, name, nest, "tile")
        most = max(sizes[dim], nest.dims[dim].size) if dim in tiled_dims(nest) else 1
        if nest.weights and nest.weights.block and dim in nest.reduced:
            most = round_up(most, nest.weights.block)
        if size > most:
            problem = (
                f"its tile has {name}: {size}, and can have {most} at most. Try that, {LEAVE_IT}"
            )
            raise Illegal(nest, f"tile.{name}", problem)
        tile[dim] = size if dim in nest.reduced else min(size, sizes[dim])
    return tile


def _order(nest: Nest, choices: NestChoices) -> tuple[dict[str, Any], int | None]:
    """The order of the loops over positions, and the slab."""
    listed = [dim_of(nest, name, nest, "order") for name in choices.order]
    if len(set(listed)) < len(listed):
        raise Illegal(nest, "order", "its order names a loop twice. Take one out.")
    outer, reduced = (
        [d for d in listed if nest.dims[d].role is r] for r in (Role.OUTER, Role.REDUCE)
    )
    free = [dim for dim in listed if dim not in (*outer, *reduced)]
    if listed != (legal := [*sorted(outer), *free, *sorted(reduced)]):
        names = ", ".join(dim_names(nest)[dim] for dim in legal)
        raise Illegal(
            nest,
            "order",
            "outer dims come first, and the loops of a sum last, as its parts never leave LRM. "
            f"Try order: [{names}].",
        )
    loops = [*free, *(dim for dim in nest.positions if dim not in free)]
    order = {"order": tuple(dim for dim in loops if dim != nest.channel)}
    if nest.channel not in loops:
        return order, choices.slab
    if loops[-1] != nest.channel:
        return {**order, "outside": loops.index(nest.channel)}, choices.slab or 1
    if choices.slab and nest.positions:
        problem = "out_channels is its innermost loop, so all its weights are one slab. Take slab out, or move that loop outward."
        raise Illegal(nest, "slab", problem)
    return order, choices.slab or 0


def _constants(
    nest: Nest, choices: NestChoices, rereads: bool
) -> tuple[bool | None, dict[str, int]]:
    """Whether they are streamed, and the buffers of each kind."""
    has = {"weights": bool(nest.weights), "parameters": bool(nest.per_channel)}
    counts = {
        kind: count for kind, count in vars(choices.buffers).items() if count and kind != "inputs"
    }
    for kind in (kind for kind in counts if not has.get(kind, True) and counts[kind] != "all"):
        raise Illegal(nest, f"buffers.{kind}", f"it has no {kind}. Take their buffers out.")
    if (fetch := choices.fetch.weights) == "step" and not rereads:
        problem = (
            "only the weights of a recurrent layer can be read for each step. Try slab or k_tile."
        )
        raise Illegal(nest, "fetch.weights", problem)
    buffers = {kind: ALL if count == "all" else count for kind, count in counts.items()}
    return fetch and fetch == "k_tile", buffers


def wanted_of(
    nest: Nest, sizes: tuple[int, ...], choices: NestChoices, kind: Kind, rereads: bool
) -> Wanted:
    """`rereads` says that its weights have become a tensor, which each step of a recurrence reads."""
    (order, slab), (streamed, buffers) = _order(nest, choices), _constants(nest, choices, rereads)
    unit = Unit(choices.unit) if choices.unit else Unit.BOTH if choices.vector_percent else None
    if choices.vector_percent and unit is not Unit.BOTH:
        raise Illegal(nest, "vector_percent", "only unit: both has a vector_percent. Take it out.")
    if (fold := choices.fold or 1) > 1:
        if unit not in (None, Unit.MATRIX) or not (fold_axis(nest) and kind.has(Duty.matmul)):
            problem = "only a product with 8-bit weights on the matrix unit can be folded, and without dilation. Take fold out."
            raise Illegal(nest, "fold", problem)
        unit = Unit.MATRIX
    unit, groups, links = geometry_of(kind).settled(nest, unit, choices.groups, choices.links)
    if (
        groups
        and unit is Unit.MATRIX
        and nest.heads is not None
        and groups <= nest.dims[nest.heads].size
    ):
        groups = min(groups, sizes[nest.heads])  # as a tile is cut to its block
    level = _LEVELS[choices.fetch.inputs] if choices.fetch.inputs else None
    tile, settled = (
        _tile(nest, sizes, choices),
        {**order, "buffers": buffers, "fold": fold, "halves": bool(choices.halves)},
    )
    return Wanted(
        tile,
        unit,
        groups,
        links,
        slab,
        streamed,
        level,
        choices.vector_percent,
        choices.buffers.inputs,
        settled,
    )


def tiling_of(
    nest: Nest,
    sizes: tuple[int, ...],
    wanted: Wanted,
    kind: Kind,
    is_staged: bool,
    holds_constants: bool,
) -> Tiling | None:
    """None if a choice that matters is still open."""
    has = {"weights": nest.weights, "parameters": nest.per_channel}
    kinds, buffers = [kind for kind in has if has[kind]], wanted.settled["buffers"]
    needed: list[object] = [wanted.unit, wanted.groups, wanted.links, wanted.slab]
    needed += [wanted.vector_percent] if wanted.unit is Unit.BOTH else []
    needed += [wanted.level] if is_staged else []
    needed += [wanted.streamed] if kinds else []
    needed += [] if holds_constants else map(buffers.get, kinds)
    if None in needed or len(wanted.tile) < len(sizes):
        return None
    tile, groups = tuple(wanted.tile[dim] for dim in range(len(sizes))), wanted.groups or 1
    tiling = Tiling(
        nest=nest,
        sizes=sizes,
        engines=engines_of(nest, kind, wanted.unit or Unit.VECTOR),
        unit=wanted.unit or Unit.VECTOR,
        vector_percent=wanted.vector_percent or 0,
        input_buffers=wanted.input_buffers or DOUBLE,
        tile=tile,
        groups=groups,
        links=bool(wanted.links),
        streamed=bool(wanted.streamed),
        level=Level.INNER if wanted.level is None else wanted.level,
        **{**wanted.settled, "buffers": dict.fromkeys(kinds, ALL) | buffers},
    )
    return replace(tiling, slab=wanted.slab or tiling.trips[nest.channel])


def _divisors(size: int) -> str:
    found = [str(part) for part in range(1, min(size, 1 << 16) + 1) if size % part == 0]
    return ", ".join(found[:12])


def _reduced_rules(tiling: Tiling, dim: int) -> Iterator[Rule]:
    nest, tile, size = tiling.nest, tiling.tile[dim], tiling.sizes[dim]
    name, reduction, is_last = (
        dim_names(nest)[dim],
        nest.steps[nest.reduction],
        dim == nest.reduced[-1],
    )

    def rule(holds: Count, reason: str, way_out: Any) -> Rule:
        return Rule(
            holds,
            f"tile.{name}",
            lambda: f"its tile has {name}: {tile}, and {reason}. Try {way_out()}, {LEAVE_IT}",
        )

    if any(link.tap == dim for link in tiling.window):
        yield rule(
            tile == size, "links bring only whole windows", lambda: f"{size}, or links: false"
        )
    elif reduction.access and not is_last:
        yield rule(tile == 1, "a product of two tensors sums along one dim at a time", lambda: 1)
    elif not is_last or (reduction.duty is Duty.multiply and not nest.pads_its_depth):
        yield rule(
            size % tile == 0, f"that does not divide {size}", lambda: f"one of {_divisors(size)}"
        )
    if is_last and nest.weights and (block := nest.weights.block):
        holds = (tile % block == 0) | (block % tile == 0)
        yield rule(
            holds,
            f"its weights have a scale for each {block}",
            lambda: f"a multiple or a divisor of {block}",
        )
    if is_last and nest.k_grain > 1:
        yield rule(
            tile % nest.k_grain == 0, "sparse weights come in fours", lambda: "a multiple of 4"
        )


def _smaller_tile(tiling: Tiling, machine: Machine) -> str:
    """One dim that is enough to change, if there is one."""
    for dim in sorted(tiled_dims(tiling.nest), key=lambda dim: -tiling.tile[dim]):
        size = tiling.tile[dim]
        while size := size // 2:
            other = replace(tiling, tile=(*tiling.tile[:dim], size, *tiling.tile[dim + 1 :]))
            if all(rule.holds for rule in tile_rules(other, machine)):
                return f"{dim_names(tiling.nest)[dim]}: {size}"
    return "a smaller tile"


def limit_rules(tiling: Tiling) -> Iterator[Rule]:
    inputs, channels = tiling.folded_k(tiling.elements(0)), tiling.n * tiling.fold
    yield Rule(
        (np.maximum(inputs, channels) <= MOST_ELEMENTS)
        & (tiling.folded_k(tiling.k) * channels <= MOST_WEIGHTS)
        & (tiling.rows * inputs * tiling.nest.steps[0].type.bytes <= _MOST_INPUT_BYTES),
        "tile",
        lambda: (
            f"one instruction would take {tiling.rows:,} positions of {inputs:,} elements, "
            f"for {tiling.n:,} channels, which passes the simulator's limit. Try a smaller tile."
        ),
    )


def tile_rules(tiling: Tiling, machine: Machine) -> Iterator[Rule]:
    nest, kind = tiling.nest, kind_of(machine)
    for dim in nest.reduced:
        yield from _reduced_rules(tiling, dim)
    taps = [link.tap for link in tiling.window]
    dims = [dim for dim in nest.reduced if dim not in taps] + [nest.channel] * (not nest.is_product)
    lanes = sum(tiling.tile[dim] > 1 for dim in dims) + sum(
        link.stride > 1 for link in tiling.window
    )
    yield Rule(
        lanes <= len(ELEMENT_LANES),
        "tile",
        lambda: (
            f"a load would run along {lanes} dims, and can along {len(ELEMENT_LANES)}. Make one of them 1."
        ),
    )
    yield from geometry_of(kind).rules(tiling, machine)
    needed = lrm_needed(tiling, tiling.lrm_bytes, kind)
    yield Rule(
        needed <= machine.lrm_size,
        "tile",
        lambda: (
            f"its tile needs {format_size(int(needed))} of LRM, and lrm_size is {format_size(machine.lrm_size)}.\n"
            f"Try {_smaller_tile(tiling, machine)}, or leave the tile out and let the search choose."
        ),
    )
    yield from limit_rules(tiling)


def slab_rule(tiling: Tiling, slab: int) -> Rule:
    trips = tiling.trips[tiling.nest.channel]
    return Rule(
        trips % slab == 0,
        "slab",
        lambda: (
            f"its {trips} channel tiles do not fall into slabs of {slab}. Try one of {_divisors(trips)}, {LEAVE_IT}"
        ),
    )


def buffer_rules(tiling: Tiling, holds_constants: bool) -> Iterator[Rule]:
    yield Rule(
        not (tiling.streamed and tiling.outside),
        "fetch.weights",
        lambda: (
            "weights are fetched by k tiles only if out_channels is the first or the last loop. Try slab."
        ),
    )
    for ring in (stream for stream in streams_of(tiling) if not stream.is_whole):
        key = f"buffers.{ring.kind}"
        yield Rule(
            not holds_constants,
            key,
            lambda kind=ring.kind: (
                f"every block or sample needs all its {kind}, so they stay in L2M. Write all, {LEAVE_IT}"
            ),  # type: ignore[misc]
        )
        yield Rule(
            ring.slots > 1,
            key,
            lambda: (
                f"one buffer is filled while another is used, so it needs 2 at least. Try that, {LEAVE_IT}"
            ),
        )


def check_tiling(tiling: Tiling, machine: Machine, holds_constants: bool) -> None:
    def rules() -> Iterator[Rule]:
        yield from tile_rules(tiling, machine)
        yield slab_rule(tiling, tiling.slab)
        yield from buffer_rules(tiling, holds_constants)

    for rule in rules():
        if not rule.holds:
            raise Illegal(tiling.nest, rule.key, rule.problem())
