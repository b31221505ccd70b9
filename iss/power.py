"""Energy from a run's event counts, and area from the machine's sizes. See docs/sweeps.md."""

from math import log

from ..hwconfigs.config import HWConfig
from ..hwconfigs.technology import Technology
from ..isa.kinds import kind_of
from ..isa.types import Array

_WORD_BYTES, _TRANSISTORS_PER_GATE, _MJ_PER_PJ = 8, 4, 1e-9


def sram_pj_per_byte(size: int, table: Technology) -> float:
    """A power law through the two nearest sizes of the table."""
    points = sorted(table.sram_pj_per_word.items())
    above = next((n for n, (known, _) in enumerate(points) if known > size and n), len(points) - 1)
    (small, cheap), (large, dear) = points[above - 1 : above + 1]
    return cheap * (size / small) ** (log(dear / cheap) / log(large / small)) / _WORD_BYTES


def area_mm2(hw: HWConfig, table: Technology) -> dict[str, float]:
    node = table.nodes[hw.process_nm]
    gate = _TRANSISTORS_PER_GATE / (
        node.million_transistors_per_mm2 * 1e6 * table.logic_utilization
    )
    byte, pes = 8 * node.sram_cell_um2 / table.sram_efficiency / 1e6, hw.cores * hw.pes
    # A multiplier grows with the square of its width. A lane of the output pipeline is as large as an ALU.
    lanes = getattr(hw, kind_of(hw).lanes_key) + hw.requant_lanes
    cells = hw.cores * hw.arrays * hw.array_rows * hw.array_cols * hw.macs_per_pe
    return {
        "macs": cells * (hw.multiplier_bits // 8) ** 2 * table.mac_gates * gate,
        "alus": pes * lanes * table.pe_gates * gate,
        "lrm": pes * hw.lrm_size * byte,
        "l2m": hw.cores * hw.l2m_size * byte,
    }


def energy_mj(events: Array, cycles: Array, hw: HWConfig, table: Technology) -> dict[str, Array]:
    """By part, for each row of `events` and `cycles`."""
    scale = table.nodes[hw.process_nm].energy_scale * _MJ_PER_PJ
    return {
        "macs": events["macs"] * table.mac_pj * scale,
        "alus": (events["alu_ops"] * table.alu_pj + events["multiplies"] * table.multiply_pj)
        * scale,
        "lrm": events["lrm_bytes"] * sram_pj_per_byte(hw.lrm_size, table) * scale,
        "l2m": events["l2m_bytes"] * sram_pj_per_byte(hw.l2m_size, table) * scale,
        "links": events["link_bytes"] * table.link_pj_per_byte * scale,
        "leakage": cycles / hw.clock * table.leakage_mw_per_mm2 * sum(area_mm2(hw, table).values()),
        "dram": (events["read_bytes"] + events["write_bytes"])
        * (hw.ext_pj_per_byte or table.dram_pj_per_byte)
        * _MJ_PER_PJ,
    }
