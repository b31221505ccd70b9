"""What is worth trying on the mesh, where a position is a PE: tilings of a nest, and blocks of fused ones."""

from collections.abc import Iterator
from functools import lru_cache
from math import prod

import numpy as np

from ....isa.costs import Machine, ceil_div
from ....isa.kinds import kind_of
from ....isa.types import Array
from ...nests.ir import Nest
from ...nests.views import Buffer
from ...nests.windows import LinkAxis, link_axes
from ...place.lrm import fused_fits
from ...plan.fusion import Fusion
from ...plan.locals import Locals, locals_of
from ...plan.slots import Unit, engines_of
from ...plan.tiling import Tiling, balanced
from ..tile_sizes import Block, channel_tiles, flat_block, flat_shapes, k_tiles

SLAB_DIVISORS = (1, 2, 4)
# Groups share the weight bus, so fewer than fit can be as fast with smaller tiles of weights.
# Tried: one, a few, many, and all that fit.
_GROUP_CAPS = (1, 4, 32, 1 << 16)
# Each side of the array is cut into so many groups. With more, a group would be mostly halo.
_SIDE_PARTS = (1, 2, 3, 4, 6, 8, 16)
_PATCH_SIDES = (1, 2, 4)
_CHUNKS = (256, 128, 64, 32, 16, 8)


@lru_cache(maxsize=4096)
def _flat_shapes(sizes: tuple[int, int, int], pes: int) -> list[tuple[int, ...]]:
    """(z, y, x, groups) for PEs that need no neighbours, and so may be numbered in any way."""
    widths = [balanced(sizes[2], limit) for limit in range(1, min(sizes[2], pes) + 1)]
    shapes = flat_shapes(sizes, [pes >> power for power in range(pes.bit_length())], widths)
    return [(*shape, pes // prod(shape)) for shape in shapes]


def _link_fit(link: LinkAxis, size: int, is_block: bool, room: int) -> tuple[int, int] | None:
    """The tile, and the PEs that it takes."""
    if link.offset <= 0 and not is_block and max(size, link.whole_holders(size)) <= room:
        return size, max(size, link.whole_holders(size))
    if room <= link.halo:
        return None
    tile = balanced(size, room - link.halo)
    return tile, tile + link.halo


def _link_shapes(
    nest: Nest, sizes: tuple[int, ...], z_size: int, machine: Machine
) -> list[tuple[int, ...]]:
    """(z, y, x, groups) for groups that are rectangles."""
    fits, sides = [], (machine.array_rows, machine.array_cols)
    for link, side in zip(link_axes(nest) or (), sides, strict=True):
        size = sizes[link.position] if link.axis >= 0 else 1
        is_block = link.axis >= 0 and size != nest.dims[link.position].size
        rooms = (side // parts for parts in _SIDE_PARTS if parts <= side)
        options = (_link_fit(link, size, is_block, room) for room in rooms)
        fits.append([fit for fit in dict.fromkeys(options) if fit])
    shapes: list[tuple[int, ...]] = []
    for down, (y, height) in enumerate(fits[0]):
        for across, (x, width) in enumerate(fits[1]):
            if abs(down - across) <= 1 or min(map(len, fits)) == 1:
                places = (machine.array_rows // height) * (machine.array_cols // width)
                shapes += ((z, y, x, places // z) for z in {1, balanced(z_size, places)})
    return shapes


def candidates(
    nest: Nest,
    sizes: tuple[int, ...],
    machine: Machine,
    unit: Unit | None = None,
    links: bool | None = None,
) -> Iterator[Tiling]:
    """Batches of tilings, without and with links, whether or not they fit."""
    lanes = nest.positions[-3:]
    z, y, x = [1] * (3 - len(lanes)) + [sizes[dim] for dim in lanes]
    channels = sizes[nest.channel]
    usual = (False, True) if link_axes(nest) else (False,)
    for has_links in usual if links is None else (links,):
        pes = machine.array_rows * machine.array_cols
        listed = (
            _link_shapes(nest, sizes, z, machine) if has_links else _flat_shapes((z, y, x), pes)
        )
        if not listed:
            continue
        shapes = np.array(listed)
        n = np.array(channel_tiles(nest, channels, machine.lrm_size))
        k = np.array(k_tiles(nest, has_links, machine.lrm_size), np.int64)
        most = np.minimum(shapes[:, 3, None, None], np.array(_GROUP_CAPS))
        groups = ceil_div(channels, ceil_div(channels, most * n[:, None]) * n[:, None])
        is_new = np.diff(groups, axis=2, prepend=0) > 0
        shape_number, n_number, _ = is_new.nonzero()
        chosen = np.ascontiguousarray(shapes[shape_number].T)
        tile: list[Array | int] = [1] * len(sizes)
        for dim, count in (
            *zip(lanes, chosen[3 - len(lanes) : 3], strict=True),
            *zip(nest.reduced, k.T[..., None], strict=True),
        ):
            tile[dim] = count
        tile[nest.channel] = n[n_number]
        engines = engines_of(nest, kind_of(machine))
        yield Tiling(nest, sizes, engines, tuple(tile), groups[is_new], has_links)


def widest_tile(machine: Machine) -> int:
    return machine.array_cols


def patch_sides(last: Nest, machine: Machine) -> set[int]:
    """One position, or so many that the nest's whole map lies on the array with no halo."""
    if len(last.positions) < 2:
        return {1}
    rows, columns = (last.dims[dim].size for dim in last.positions[-2:])
    fits = (
        n
        for n in _PATCH_SIDES
        if rows <= n * machine.array_rows and columns <= n * machine.array_cols
    )
    return {1, next(fits, 1)}


def _rectangles(fusion: Fusion, groups: int, machine: Machine) -> Iterator[Block]:
    """Links join neighbours, so each group is a rectangle of the array. These are the blocks that fit one."""
    rows, columns, axes = machine.array_rows, machine.array_cols, range(len(fusion.cells))[-2:]
    for down in range(1, min(groups, rows) + 1):
        rooms = (rows // down, columns // ceil_div(groups, down))[2 - len(axes) :]
        block = [1] * len(fusion.cells)
        for axis, room in zip(axes, rooms, strict=True):
            size, own = fusion.cells[axis], room - sum(fusion.halo[axis])
            block[axis] = size if size <= room else balanced(size, own) if own > 0 else 0
        if all(block):
            yield tuple(block)


def _blocks(fusion: Fusion, machine: Machine) -> Iterator[tuple[int, Block]]:
    """Each with the groups that share out a line."""
    pes, cells = machine.array_rows * machine.array_cols, fusion.cells
    # Around the count that just fills the array, and with more, whose blocks load while others compute.
    filling = max(1, pes // prod(cells[axis] for axis in fusion.grid_axes))
    counts = [count for count in fusion.group_counts if count <= pes]
    near = (max(n for n in counts if n <= filling * factor) for factor in (1, 2, 4, 8))
    for groups in dict.fromkeys((1, *near)):
        if not fusion.has_windows:
            yield groups, flat_block(fusion, pes // groups)
        elif blocks := list(_rectangles(fusion, groups, machine)):
            yield groups, min(blocks, key=lambda block: prod(map(ceil_div, cells, block)))
    if (axis := fusion.heads) is not None:
        for most in dict.fromkeys((filling, 2 * filling, max(2, filling // 2))):
            if 1 < (heads := balanced(cells[axis], most)) <= pes:
                block = flat_block(fusion, pes // heads)
                yield 1, (*block[:axis], heads, *block[axis + 1 :])


def _fits(locals_: Locals, machine: Machine) -> bool:
    return fused_fits(locals_, machine.lrm_size) and not locals_.cuts_quads


def fused_blocks(
    fusion: Fusion, inner: frozenset[Buffer], machine: Machine
) -> Iterator[tuple[Locals, Block]]:
    for groups, block in dict.fromkeys(_blocks(fusion, machine)):
        buffers = (1,) if block == fusion.cells else (2, 1)
        tried = (locals_of(fusion, inner, groups, n, copies) for copies in buffers for n in _CHUNKS)
        if found := next((each for each in tried if _fits(each, machine)), None):
            yield found, block


def refinements(locals_: Locals, machine: Machine) -> Iterator[Locals]:
    """A nest starts on the first chunk, so a few of them let loads and stores run beside it."""
    fusion = locals_.fusion
    size = max(locals_.chunks(local).size for local in fusion.locals if local.is_split)
    chunk = max(_CHUNKS[-1], size // 4)
    finer = locals_of(fusion, locals_.inner, locals_.groups, chunk, locals_.copies)
    if chunk < size and _fits(finer, machine):
        yield finer
