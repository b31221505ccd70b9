"""The matrix machine's array: cells that hold weights or sums, fed straight from L2M."""

from math import sqrt

from ....hwconfigs.config import HWConfig
from ....hwconfigs.keys import words_of
from ..parts import WORD_BITS, WORD_BYTES, Array, cells, external_width, lanes_width


def array_of(hw: HWConfig) -> Array:
    keeps_sums = hw.dataflow == "os"
    feed = hw.arrays * hw.array_rows * hw.multiplier_bits // 8 * hw.most_depth_at_once
    spare_bits = (hw.weight_buffers - 1) * (WORD_BITS if keeps_sums else hw.multiplier_bits)
    depthwise = hw.depthwise_macs * hw.multiplier_bits // 8  # each MAC has an input of its own
    # Sums that are never stored need no way out of the LRM beside the lanes.
    spared = min(hw.flow_bytes, WORD_BYTES * hw.array_cols) * (hw.unfinished_sums == "held")
    return Array(
        lrm_width=lanes_width(hw) + 2 * WORD_BYTES * hw.arrays * hw.array_cols - spared,
        most_transposed=max(feed, hw.flow_bytes, hw.weight_bus_bytes),
        most_filled=max(hw.flow_bytes, WORD_BYTES * hw.vector_lanes),
        dma_width=hw.l2m_port_bytes * hw.l2m_banks or 2 * max(feed, external_width(hw)),
        broadcast_bytes=cells(hw)
        * hw.multiplier_bits
        // 8
        * ((hw.dataflow == "tree") + hw.swap_rows - 1),
        feed_width=feed + depthwise,
        feed_selectors=feed * words_of("im2col")[::-1].index(hw.im2col) + depthwise,
        cell_bits=WORD_BITS + spare_bits,
        cell_selectors=WORD_BYTES if keeps_sums else 0,  # which shift its results out
    )


def pitch_mm(hw: HWConfig, cell_mm2: float, pe_mm2: float) -> float:
    return sqrt(cell_mm2)
