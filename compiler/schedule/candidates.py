"""The tilings worth trying for a nest: tile shapes, groups, channel tiles and k tiles."""

from collections.abc import Iterator
from functools import lru_cache
from math import prod

import numpy as np

from ...isa.costs import Machine, ceil_div, round_up
from ...isa.types import PACK_CHANNELS, PACK_DEPTH, Array
from ..lower.nests import Nest
from .tiling import LinkAxis, Tiling, link_axes

# The same ladder for every LRM size, so that a larger LRM only ever adds candidates.
_LADDER = sorted({1, *(base << power for base in (2, 3) for power in range(20))})
_GROUP_CAPS = (1, 4, 32, 1 << 16)


def balanced(size: int, limit: int) -> int:
    """The least tile that needs no more trips than `limit` does."""
    return ceil_div(size, ceil_div(size, limit))


@lru_cache(maxsize=4096)
def _flat_shapes(sizes: tuple[int, int, int], pes: int) -> list[tuple[int, ...]]:
    """(z, y, x, groups) for PEs that need no neighbours, and so may be numbered in any way."""
    shapes: dict[tuple[int, int, int], None] = {}
    widths = sorted({balanced(sizes[2], limit) for limit in range(1, min(sizes[2], pes) + 1)})
    for budget in (pes >> power for power in range(pes.bit_length())):
        ranked = []
        for x in (width for width in widths if width <= budget):
            y = balanced(sizes[1], budget // x)
            z = balanced(sizes[0], budget // (x * y))
            trips = prod(map(ceil_div, sizes, (z, y, x)))
            ranked.append((trips, -x, trips * z * (y + 2) * (x + 2), (z, y, x)))
        # The fewest tiles, and the least halo.
        shapes[min(ranked)[3]] = shapes[min(ranked, key=lambda entry: entry[2])[3]] = None
    return [(*shape, pes // prod(shape)) for shape in shapes]


def _link_fit(link: LinkAxis, size: int, is_block: bool, room: int) -> tuple[int, int, int] | None:
    """The tile, the PEs that hold input, and whether the axis is whole."""
    if link.offset <= 0 and not is_block and max(size, link.whole_span(size)) <= room:
        return size, link.whole_span(size), 1
    if room <= link.halo:
        return None
    tile = balanced(size, room - link.halo)
    return tile, tile + link.halo, 0


def _link_shapes(
    nest: Nest, sizes: tuple[int, ...], z_size: int, machine: Machine
) -> list[tuple[int, ...]]:
    """(z, y, x, groups, span y, span x, whole y, whole x) for groups that are rectangles."""
    fits = []
    for link, side in zip(
        link_axes(nest) or (), (machine.array_rows, machine.array_cols), strict=True
    ):
        size = sizes[link.position] if link.axis >= 0 else 1
        is_block = link.axis >= 0 and size != nest.dims[link.position].size
        options = (
            _link_fit(link, size, is_block, side // parts)
            for parts in (1, 2, 3, 4, 6, 8, 16)
            if parts <= side
        )
        fits.append([fit for fit in dict.fromkeys(options) if fit])
    shapes: list[tuple[int, ...]] = []
    for down, (y, span_y, whole_y) in enumerate(fits[0]):
        for across, (x, span_x, whole_x) in enumerate(fits[1]):
            if abs(down - across) <= 1 or min(map(len, fits)) == 1:
                places = (machine.array_rows // max(y, span_y)) * (
                    machine.array_cols // max(x, span_x)
                )
                for z in {1, balanced(z_size, places)}:
                    shapes.append((z, y, x, places // z, span_y, span_x, whole_y, whole_x))
    return shapes


def _channel_tiles(nest: Nest, size: int, lrm_size: int) -> list[int]:
    limits = [limit for limit in _LADDER if limit < 2 * size and limit <= lrm_size]
    if nest.is_product:
        # Whole blocks of packed weights, but for the few tiles that a tiny LRM may need.
        return sorted(
            {
                min(size, round_up(balanced(size, n), min(n, PACK_CHANNELS)))
                for n in limits
                if n >= PACK_CHANNELS and n != 24 or n in (1, 4, 8) or n >= size
            }
        )
    return sorted({balanced(size, n) for n in limits if n >= 8 or n in (1, 2, 4) or n >= size})


def _k_tiles(nest: Nest, links: bool, lrm_size: int) -> list[tuple[int, ...]]:
    """Tiles for the reduced dims: ones, then whole dims, and any part of the last."""
    sizes = [nest.dims[dim].size for dim in nest.reduced]
    if not sizes:
        return [()]
    last, reduction = nest.reduced[-1], nest.steps[nest.reduction]
    axes = [i for a in nest.accesses.values() for i in a.index if last in dict(i.steps)]
    is_tap = any(len(index.steps) > 1 or index.offset for index in axes)
    if links and any(link.tap == last for link in link_axes(nest) or ()):
        return [tuple(sizes)]
    limits = [
        limit
        for limit in _LADDER
        if limit < 2 * sizes[-1]
        and limit <= lrm_size
        and (limit > 12 or limit in (1, 4, 8) or limit >= sizes[-1])
    ]
    if reduction.op.startswith("mac") and (is_tap or reduction.op == "mac.each"):
        parts = {
            max(d for d in range(1, min(limit, sizes[-1]) + 1) if sizes[-1] % d == 0)
            for limit in limits
        }
    elif reduction.weights and reduction.weights.block:
        block = reduction.weights.block
        parts = {
            round_up(balanced(sizes[-1], limit), block) if limit >= block else np.gcd(limit, block)
            for limit in limits
        }
    else:
        parts = {
            min(sizes[-1], round_up(balanced(sizes[-1], limit), min(limit, PACK_DEPTH)))
            for limit in limits
        }
    leading = len(sizes) - 1
    ones = [0] if links else [leading] if reduction.access else range(leading + 1)
    return [(*[1] * count, *sizes[count:-1], int(part)) for count in ones for part in sorted(parts)]


def select(tiling: Tiling, which: Array) -> Tiling:
    """Some of a batch of candidates."""

    def pick(counts: tuple[Array, ...]) -> tuple[Array, ...]:
        return tuple(count[which] if np.ndim(count) else count for count in counts)

    return Tiling(
        tiling.nest,
        tiling.sizes,
        pick(tiling.tile),
        tiling.groups[which],
        pick(tiling.spans),
        pick(tiling.whole),
    )


def candidates(nest: Nest, sizes: tuple[int, ...], machine: Machine) -> Iterator[Tiling]:
    """Batches of tilings, without and with links, whether or not they fit."""
    lanes = nest.positions[-3:]
    z, y, x = [1] * (3 - len(lanes)) + [sizes[dim] for dim in lanes]
    channels = sizes[nest.channel]
    for links in (False, True) if link_axes(nest) else (False,):
        pes = machine.array_rows * machine.array_cols
        listed = _link_shapes(nest, sizes, z, machine) if links else _flat_shapes((z, y, x), pes)
        if not listed:
            continue
        shapes = np.array(listed)
        n = np.array(_channel_tiles(nest, channels, machine.lrm_size))
        k = np.array(_k_tiles(nest, links, machine.lrm_size), np.int64)
        most = np.minimum(shapes[:, 3, None, None], np.array(_GROUP_CAPS))
        groups = ceil_div(channels, ceil_div(channels, most * n[:, None]) * n[:, None])
        is_new = np.diff(groups, axis=2, prepend=0) > 0
        shape_number, n_number, _ = (np.repeat(part, len(k)) for part in is_new.nonzero())
        chosen, k = shapes[shape_number].T, np.tile(k, (is_new.sum(), 1)).T
        tile: list[Array | int] = [1] * len(sizes)
        for dim, count in (
            *zip(lanes, chosen[3 - len(lanes) : 3], strict=True),
            *zip(nest.reduced, k, strict=True),
        ):
            tile[dim] = count
        tile[nest.channel] = n[n_number]
        yield Tiling(
            nest,
            sizes,
            tuple(tile),
            np.repeat(groups[is_new], len(k.T) // is_new.sum()),
            tuple(chosen[4:6]),
            tuple(chosen[6:8]),
        )
