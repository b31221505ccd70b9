"""The cycles that a network's compulsory work takes on each resource. No schedule takes fewer."""

from collections import Counter
from functools import lru_cache
from math import floor

from ..hwconfigs.config import HWConfig
from ..isa.costs import RATE_BITS, alu_cycles, ceil_div, machine_of, round_up
from ..isa.program import Manifest, Product, Region, Work
from ..isa.table import TABLE

_machine = lru_cache(maxsize=1)(machine_of)


def _on_matrix_machine(product: Product, passes: int, hw: HWConfig) -> float:
    """A piece takes the whole array, however little of it the product fills."""
    if not product.k:  # either unit may take it, and the vector unit needs one pass
        return product.macs / hw.mac_units
    depth = product.k if hw.dataflow == "os" else round_up(product.k, hw.array_rows)
    padded = product.macs / product.k / product.n * depth * round_up(product.n, hw.array_cols)
    cells = hw.arrays * hw.array_rows * hw.array_cols
    return float(min(padded * passes / cells, product.macs / hw.vector_lanes) / hw.cores)


def _product_cycles(product: Product, hw: HWConfig) -> float:
    bits = hw.multiplier_bits
    passes = ceil_div(product.a_bits, bits) * ceil_div(product.b_bits, bits)
    on_bus = product.b_bytes / hw.weight_bus_bytes / hw.cores
    if hw.kind == "matrix":
        return max(on_bus, _on_matrix_machine(product, passes, hw))
    return float(max(on_bus, product.macs * passes / hw.mac_units))


def _engine_cycles(work: Work, hw: HWConfig) -> Counter[str]:
    """On the mesh, one engine both multiplies and does the ALU's work."""
    machine, is_mesh = _machine(hw), hw.kind == "mesh"
    units, lanes = hw.cores * hw.pes, hw.alu_lanes if is_mesh else hw.vector_lanes
    cycles = Counter[str]()
    cycles["alu" if is_mesh else "matrix"] += floor(
        sum(_product_cycles(each, hw) for each in work.products)
    )
    for op, count in work.alu.items():
        if op == "requant" and hw.requant_lanes:
            cycles["requant"] += count // (units * hw.requant_lanes)
        elif op in TABLE:
            cycles["alu"] += count * alu_cycles(machine, *TABLE[op].work) // (units * lanes)
    return cycles


def _work(region: Region) -> Work:
    """A program of format 1 knows only its MACs."""
    return region.work or Work(products=[Product(macs=region.macs)])


def _external_cycles(hw: HWConfig, read: int, written: int) -> int:
    machine = _machine(hw)
    each = (read << RATE_BITS) // machine.read_rate, (written << RATE_BITS) // machine.write_rate
    moving = sum(each) if hw.ext_bus == "shared" else max(each)
    usable = max(1, machine.ext_refresh_interval_cycles - machine.ext_refresh_cycles)
    return moving + max(0, moving - 1) // usable * (machine.ext_refresh_interval_cycles - usable)


def region_floor(region: Region, hw: HWConfig) -> int:
    """What its neighbours can hide is left out: loads, stores, and the weights that L2M could have held already."""
    work = _work(region)
    late = max(0, work.weight_bytes - hw.cores * hw.l2m_size)
    return max(*_engine_cycles(work, hw).values(), _external_cycles(hw, late, 0))


def run_floor(manifest: Manifest, hw: HWConfig) -> int:
    works, copies = [_work(region) for region in manifest.regions], manifest.replicas
    engines = sum((_engine_cycles(work, hw) for work in works), Counter[str]())
    weights = sum(work.weight_bytes for work in works) // copies
    external = _external_cycles(hw, weights + manifest.read_bytes, manifest.written_bytes)
    # The matrix unit reads its input without the flow.
    flowing = max(manifest.loaded_bytes * (hw.kind == "mesh"), manifest.written_bytes)
    busiest = max([*engines.values(), external, flowing // (hw.cores * hw.flow_bytes)])
    return _machine(hw).launch_cycles + busiest if busiest else 0
