"""What is worth trying on the matrix machine, where positions take turns: tilings of a nest, and blocks of fused ones."""

from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from math import prod

import numpy as np

from ....isa.costs import Count, Machine, ceil_div
from ....isa.kinds import kind_of
from ....isa.kinds.matrix import swap_cycles
from ....isa.program import MAX_FOLD
from ....isa.types import Array
from ...check.tilings import MOST_ELEMENTS, MOST_WEIGHTS
from ...cost.kinds.matrix import on_chip, step_cycles
from ...cost.operands import largest
from ...nests.ir import Nest, Role
from ...nests.views import Buffer
from ...nests.windows import fold_axis
from ...place.lrm import fused_bytes
from ...plan.fusion import Fusion, can_sum_ahead
from ...plan.halves import stretches_of
from ...plan.kinds.matrix import suits_matrix_unit
from ...plan.locals import Locals, locals_of
from ...plan.slots import Unit, engines_of
from ...plan.tiling import DOUBLE, Tiling, balanced
from ..tile_sizes import Block, channel_tiles, flat_block, flat_shapes, k_tiles, ladder

# Small accumulators make for many channel tiles, so slabs come in more sizes than on the mesh.
SLAB_DIVISORS = (1, 2, 4, 8, 16, 32, 64)
# A tile's start-up is long forgotten by then, and its rows would outgrow the host's cache.
_MOST_POSITIONS = 1 << 14
_MOST_WINDOW_ELEMENTS = 1 << 26  # of one instruction
_WORTH_GATHERING = 1.4  # times the cycles of a product whose windows fill the array's rows
_NEAR_FOLD = 1.1  # times the cycles of the best
_WORTH_HALVING = 0.97  # times the cycles without
_LEAST_PERCENT = 12  # of a product, for the slower unit
_CHUNKS, _BLOCK_COUNTS = (4096, 64), (2, 8, 32)  # that are tried for fused nests


@lru_cache(maxsize=4096)
def _position_tiles(sizes: tuple[int, int, int], most: int) -> Array:
    """Rows of (z, y, x), from one position up."""
    budgets = [rung for rung in ladder(min(most, 2 * prod(sizes))) if rung < most] + [most]
    return np.array(flat_shapes(sizes, budgets, [balanced(sizes[2], b) for b in budgets]))


def position_tiles(sizes: tuple[int, int, int], machine: Machine) -> Array:
    return _position_tiles(sizes, min(_MOST_POSITIONS, machine.lrm_size))


def whole_pieces(size: int, width: int) -> list[int]:
    """Tiles that fill the array's width, and a few for accumulators that cannot hold even that."""
    pieces = ceil_div(size, width)
    wide = (balanced(pieces, rung) * width for rung in ladder(2 * pieces))
    return sorted({min(size, n) for n in (1, max(1, width // 4), max(1, width // 2), *wide)})


def _whole(nest: Nest, machine: Machine, unit: Unit) -> Tiling:
    """One tile of all channels and many positions, which shows the rates of the units."""
    tile = [1 if dim in nest.spread else each.size for dim, each in enumerate(nest.dims)]
    for dim in nest.positions[-1:]:
        tile[dim] = _MOST_POSITIONS
    sizes = tuple(tile)
    return Tiling(nest, sizes, engines_of(nest, kind_of(machine), unit), sizes, 1, unit=unit)


def _vector_percent(nest: Nest, machine: Machine) -> int:
    """The share of a product at which both units finish together. The vector unit has the epilogue too."""
    on_matrix, on_vector = (_whole(nest, machine, unit) for unit in (Unit.MATRIX, Unit.VECTOR))
    matrix, vector = (step_cycles(each, 1, 1, machine) for each in (on_matrix, on_vector))
    own = (n for n in range(2, nest.store) if on_vector.engines[n] == on_vector.engines[1])
    epilogue = sum(step_cycles(on_vector, number, 1, machine) for number in own)
    return int(100 * (matrix - epilogue) / (matrix + vector))


def usual_units(nest: Nest, sizes: tuple[int, ...], machine: Machine) -> list[Unit]:
    """A product runs on the matrix unit. A depthwise one wastes most of that, so the vector unit may help."""
    if not suits_matrix_unit(nest):
        return [Unit.VECTOR]
    if nest.is_product:
        if not nest.weights or len(nest.reduced) < 2:
            return [Unit.MATRIX]
        plain, gathered = (
            step_cycles(_whole(nest, machine, unit), 1, 1, machine)
            for unit in (Unit.MATRIX, Unit.GATHERED)
        )
        return (
            [Unit.MATRIX, Unit.GATHERED] if plain > _WORTH_GATHERING * gathered else [Unit.MATRIX]
        )
    can_share = nest.weights and nest.positions and sizes[nest.positions[-1]] > 1
    is_even = can_share and _LEAST_PERCENT <= _vector_percent(nest, machine) <= 100 - _LEAST_PERCENT
    return [Unit.MATRIX, Unit.VECTOR, Unit.BOTH] if is_even else [Unit.MATRIX, Unit.VECTOR]


def best_fold(nest: Nest, sizes: tuple[int, ...], machine: Machine) -> int:
    """For a layer with too few channels to fill the array's columns."""
    if not fold_axis(nest) or 2 * sizes[nest.channel] > machine.array_cols:
        return 1
    whole = Tiling(
        nest, sizes, engines_of(nest, kind_of(machine), Unit.MATRIX), sizes, 1, unit=Unit.MATRIX
    )
    most = min(MAX_FOLD, machine.array_cols // sizes[nest.channel])
    folds = (fold for fold in range(1, most + 1) if sizes[nest.positions[-1]] % fold == 0)
    cycles = {fold: step_cycles(replace(whole, fold=fold), 1, 1, machine) for fold in folds}
    # A wider fold has more weights, so it has to gain something.
    return next(fold for fold in cycles if cycles[fold] <= _NEAR_FOLD * min(cycles.values()))


def gains_by_halves(batch: Tiling, machine: Machine) -> bool:
    """Judged on one tile that fills LRM with a few pieces of channels."""
    nest, sizes = batch.nest, batch.sizes
    if not (batch.slots.turns and nest.positions):
        return False
    tile = [1 if dim in nest.spread else size for dim, size in enumerate(sizes)]
    tile[nest.channel] = min(sizes[nest.channel], machine.array_cols * DOUBLE)
    usual = replace(batch, tile=tuple(tile), groups=1)
    rows = max(DOUBLE, machine.lrm_size // usual.lrm_bytes)
    for dim in reversed(nest.positions[-3:]):
        tile[dim] = balanced(sizes[dim], max(1, rows))
        rows //= tile[dim]
    whole, halved = (
        on_chip(replace(usual, tile=tuple(tile), halves=each), machine).cycles
        for each in (False, True)
    )
    return bool(halved < _WORTH_HALVING * whole)


def _batch(
    nest: Nest, sizes: tuple[int, ...], machine: Machine, unit: Unit, fold: int = 1
) -> Tiling:
    spread, channels = nest.positions[-3:], sizes[nest.channel]
    z, y, x = [1] * (3 - len(spread)) + [sizes[dim] for dim in spread]
    shapes = position_tiles((z, y, x // fold), machine) * (1, 1, fold)
    if unit is not Unit.VECTOR:
        width = (
            machine.array_cols if nest.is_product else min(machine.array_rows, machine.array_cols)
        )
        n, k = (
            whole_pieces(channels, width),
            k_tiles(nest, False, MOST_ELEMENTS, machine.array_rows),
        )
    else:
        most = min(machine.lrm_size, MOST_ELEMENTS)
        n, k = channel_tiles(nest, channels, most), k_tiles(nest, False, most)
    if unit is Unit.GATHERED:
        k = [tuple(sizes[dim] for dim in nest.reduced)]
    if fold > 1 and (axis := fold_axis(nest)):
        n = [channels]
        k = [each for each in k if axis.tap < 0 or each[nest.reduced.index(axis.tap)] == axis.taps]
    # Most pairs of a shape and a width have too many results for LRM, whatever their k.
    results = np.outer(shapes.prod(1), n)
    most_results = machine.lrm_size // (
        DOUBLE * nest.steps[max(0, nest.reduction)].type.bytes if unit is not Unit.VECTOR else 1
    )
    shape_number, n_number = np.nonzero(results <= max(most_results, results.min()))
    tile: list[Count] = [1] * len(sizes)
    for dim, count in (
        *zip(spread, shapes[shape_number].T[3 - len(spread) :], strict=True),
        *zip(nest.reduced, np.array(k, np.int64).T[..., None], strict=True),
        (nest.channel, np.array(n)[n_number]),
    ):
        tile[dim] = count
    engines = engines_of(nest, kind_of(machine), unit)
    percent = min(99, max(1, _vector_percent(nest, machine))) if unit is Unit.BOTH else 0
    batch = Tiling(
        nest,
        sizes,
        engines,
        tuple(tile),
        np.ones(len(n_number), np.int64),
        unit=unit,
        vector_percent=percent,
        fold=fold,
    )
    batch = replace(batch, halves=gains_by_halves(batch, machine))
    window = batch.positions * batch.folded_k(batch.k) * (1 if nest.is_product else batch.n)
    legal = (batch.k * batch.n <= MOST_WEIGHTS) & (window <= _MOST_WINDOW_ELEMENTS)
    per_position = largest(batch.n, window // batch.positions)
    legal = batch.listed(legal & (per_position <= MOST_ELEMENTS))
    if unit is Unit.BOTH and (can_share := legal & batch.listed(tile[spread[-1]] > 1)).any():
        legal = can_share
    return batch if legal.all() else batch.some(np.flatnonzero(legal))


def _with_heads(batch: Tiling, machine: Machine) -> Tiling | None:
    """Several heads in a tile, where that covers each whole. They share its start, and may share its pieces."""
    nest, sizes = batch.nest, batch.sizes
    assert nest.heads is not None
    whole = tuple(
        1 if dim in nest.with_role(Role.OUTER) else size for dim, size in enumerate(sizes)
    )
    one = replace(batch, tile=whole, groups=1)
    if len(nest.positions) > 3 or len(nest.reduced) > 1 or one.k * one.n > MOST_WEIGHTS:
        return None
    most = (
        min(machine.lrm_size // one.lrm_bytes, _MOST_POSITIONS, _MOST_WINDOW_ELEMENTS // one.k)
        // one.positions
    )
    if (most := min(most, sizes[nest.heads])) < 2:
        return None
    groups = np.unique(
        [balanced(sizes[nest.heads], rung) for rung in (*ladder(most), most) if 1 < rung <= most]
    )
    return replace(one, tile=tuple(np.full(len(groups), size) for size in whole), groups=groups)


def candidates(
    nest: Nest,
    sizes: tuple[int, ...],
    machine: Machine,
    unit: Unit | None = None,
    links: bool | None = None,
) -> Iterator[Tiling]:
    for each in [unit] if unit else usual_units(nest, sizes, machine):
        yield (batch := _batch(nest, sizes, machine, each))
        if batch.has_heads and (grouped := _with_heads(batch, machine)):
            yield grouped
    if not unit and (fold := best_fold(nest, sizes, machine)) > 1:
        yield _batch(nest, sizes, machine, Unit.MATRIX, fold)


def widest_tile(machine: Machine) -> int:
    return 1  # rows take turns, so a partly empty tile costs only what it holds


def patch_sides(last: Nest, machine: Machine) -> set[int]:
    return {1} if can_sum_ahead(last) or not last.multiplies else set()


def _has_time_to_spare(fusion: Fusion) -> bool:
    """Whether the matrix unit may swap pieces in for few rows, as beside a Softmax. It would hold up any weights."""
    has_passes = any(nest.reduced and not nest.multiplies for nest in fusion.nests)
    return all(not n.multiplies or (has_passes and not n.weights) for n in fusion.nests)


def fused_blocks(
    fusion: Fusion, inner: frozenset[Buffer], machine: Machine
) -> Iterator[tuple[Locals, Block]]:
    """The matrix unit reads L2M and there are no links, so these are passes along lines, perhaps of its sums."""
    cells = prod(fusion.cells[axis] for axis in fusion.grid_axes)
    least = 1 if _has_time_to_spare(fusion) else machine.arrays * swap_cycles(machine)
    for chunk in () if fusion.has_windows else _CHUNKS:
        locals_ = locals_of(fusion, inner, 1, chunk, DOUBLE)
        room = min(machine.lrm_size // fused_bytes(locals_), _MOST_POSITIONS)
        for rows in dict.fromkeys(min(room, ceil_div(cells, n)) for n in _BLOCK_COUNTS):
            if rows >= least:
                yield locals_, flat_block(fusion, rows)


def refinements(locals_: Locals, machine: Machine) -> Iterator[Locals]:
    """A finer chunk leaves room for more rows, so it comes with a block of its own."""
    halved = locals_of(locals_.fusion, locals_.inner, 1, locals_.chunk, locals_.copies, True)
    if machine.requant_lanes and any(map(stretches_of, halved.cell_tilings)):
        yield halved
