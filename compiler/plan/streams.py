"""How a nest's constants pass through L2M: whole if they fit, and else through a ring of slots."""

from dataclasses import dataclass, replace
from typing import NamedTuple

from ...isa.costs import ceil_div, round_up
from .tiling import DOUBLE, STREAM_SLOTS, Level, Tiling

# Work starts on the first piece of a prefetch, but each takes a place in the read queue and some
# cycles to issue. Half as many pieces cost up to 4%, and twice as many gain 0.1% in the mean.
MOST_PIECES, LEAST_PIECE_BYTES = 8, 4096


class Grain(NamedTuple):
    """Of the pieces in which a prefetch comes."""

    most: int = MOST_PIECES
    least_bytes: int = LEAST_PIECE_BYTES


@dataclass(frozen=True)
class Stream:
    """Tiles, in the order of their use. A unit of them is what one slot holds."""

    kind: str  # weights, parameters or tables
    tile_bytes: int
    tiles: int
    unit_tiles: int
    level: Level  # the next unit is needed each time the loops reach this
    slots: int
    cycle: int  # where the loops come back to the same tiles: so many units...
    repeats: int  # ...so many times
    kept_back: int = 1  # the slots that a ring does not fill ahead
    grain: Grain = Grain()

    @property
    def size(self) -> int:
        return self.tiles * self.tile_bytes

    @property
    def unit_bytes(self) -> int:
        return self.unit_tiles * self.tile_bytes

    @property
    def is_whole(self) -> bool:
        return self.slots * self.unit_tiles >= self.tiles

    @property
    def l2m_bytes(self) -> int:
        return min(self.size, self.slots * self.unit_bytes)

    @property
    def ahead(self) -> int:
        """The units that a ring fetches before the nest starts, and then stays ahead by."""
        most = self.slots - self.kept_back
        return min(most, self.cycle) if self.repeats > 1 else most

    @property
    def prefetch_bytes(self) -> int:
        return self.size if self.is_whole else self.ahead * self.unit_bytes

    @property
    def piece_bytes(self) -> int:
        """The prefetch comes in pieces, so that work can start on the first."""
        least = max(self.grain.least_bytes, ceil_div(self.prefetch_bytes, self.grain.most))
        return min(self.prefetch_bytes, round_up(least, self.tile_bytes))

    @property
    def pieces(self) -> int:
        return ceil_div(self.prefetch_bytes, self.piece_bytes)


def streams_of(tiling: Tiling) -> list[Stream]:
    nest, streams = tiling.nest, []
    if size := sum(table.nbytes for table in nest.tables.values()):
        streams.append(Stream("tables", size, 1, 1, Level.WHOLE, 1, 1, 1))
    for kind, size, depth, level in (
        ("parameters", tiling.parameter_tile_bytes, 1, Level.CHANNELS),
        ("weights", tiling.weight_tile_bytes, tiling.k_tiles, Level.INNER),
    ):
        channel_tiles, slab_tiles = tiling.trips[nest.channel], tiling.slab * depth
        tiles = tiling.outer * channel_tiles * depth
        slots = tiling.buffers.get(kind, STREAM_SLOTS if tiling.streamed else DOUBLE)
        if size and tiling.streamed:
            ring = 1, level, slots, slab_tiles, tiling.position_tiles
            streams.append(Stream(kind, size, tiles, *ring))
        elif size:
            ring = slab_tiles, Level.SLAB, slots, channel_tiles // tiling.slab, tiling.passes
            streams.append(Stream(kind, size, tiles, *ring))
    return streams


def between_inputs(stream: Stream) -> Stream:
    """A refill that waited for the last product would hold up the next input, which must still be loaded."""
    is_by_k = stream.level is Level.INNER and stream.slots > DOUBLE
    return replace(stream, kept_back=2) if is_by_k else stream
