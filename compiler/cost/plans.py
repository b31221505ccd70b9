"""The estimated cycles of a whole plan's cascades."""

from collections.abc import Sequence
from fractions import Fraction
from operator import mul

from ...hwconfigs.config import HWConfig
from ...isa.costs import RATE_BITS, Machine, machine_of
from ..plan.causal import computed_shares
from ..plan.plan import Plan, Tiled
from ..plan.tiling import Tiling
from .estimate import fused_estimate, nest_bounds
from .fused import overlapped
from .interleaved import Loaded, pair_bounds
from .kinds import costs_of


def one_core_of(hw: HWConfig) -> Machine:
    """Each core can count on its share of the channels, between refreshes."""
    machine, interval = machine_of(hw), hw.ext_refresh_interval_ns
    share = Fraction(interval - hw.ext_refresh_ns, interval * hw.cores)
    return machine._replace(
        read_rate=max(1, int(machine.read_rate * share)),
        write_rate=max(1, int(machine.write_rate * share)),
    )


def _cycles(plan: Plan, tiled: Tiled, in_block: bool, machine: Machine) -> float:
    cascade, tilings = tiled
    if cascade.locals:
        external = [plan.staged_steps(cascade, tiling) for tiling in tilings]
        return float(
            fused_estimate(cascade, overlapped(cascade, machine, {}), external, machine).cycles
        )

    def of_pair(both: Sequence[Tiling]) -> float:
        external = [plan.staged_steps(cascade, tiling) for tiling in both]
        loaded = [Loaded.of(tiling.with_buffers({}), machine) for tiling in both]
        bounds = pair_bounds(loaded, external, cascade.holds_constants, machine)
        return float(bounds.estimate(0, machine).cycles)

    def of_nest(tiling: Tiling) -> float:
        if cascade.is_paired(tiling.nest):
            return 0
        nest, external = tiling.nest, plan.staged_steps(cascade, tiling)
        pooled = [step for step in external if nest.accesses[step].view.buffer in plan.in_pool]
        on_chip = costs_of(machine).on_chip(tiling, machine)
        least = tiling.with_buffers({})
        bounds = nest_bounds(least, on_chip, external, in_block, machine, pooled, {})
        return float(
            bounds.estimate(machine.l2m_size - sum(b.size for b in nest.tensors), machine).cycles
        )

    per_block = sum(map(mul, map(of_nest, tilings), computed_shares(cascade, tilings)))
    per_block += sum(of_pair(tilings[number : number + 2]) for number in cascade.pairs)
    if not cascade.is_depth_first:
        # The search counts on a prefetch to hide the latency of the first weights.
        nest, is_staged = tilings[0].nest, 0 in plan.staged_steps(cascade, tilings[0])
        waits = not plan.prefetch and not is_staged and bool(nest.weights or nest.per_channel)
        return float(per_block + waits * machine.ext_latency_cycles)
    held = (tiling for tiling in tilings if cascade.reads_ahead(tiling.nest))
    weights = sum(tiling.all_weight_bytes for tiling in held) * 2**RATE_BITS / machine.read_rate
    return float(weights + cascade.blocks * per_block)


def estimated_cycles(plan: Plan, hw: HWConfig) -> list[float]:
    machine = one_core_of(hw.replace(cores=plan.cores))
    keeping = {number for stage in plan.stages if stage.keeps_weights for number in stage.cascades}
    return [
        _cycles(plan, tiled, tiled.cascade.is_depth_first or number in keeping, machine)
        for number, tiled in enumerate(plan.cascades)
    ]
