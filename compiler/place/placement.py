"""Every address of a plan. They follow from its choices alone."""

from collections.abc import Mapping, Sequence
from functools import cache, partial
from math import lcm
from typing import NamedTuple

from ...hwconfigs.config import HWConfig
from ...hwconfigs.units import format_size
from ..graph.repeats import KEPT, REPEATED
from ..nests.ir import Nest
from ..nests.views import Buffer
from ..plan.cascade import lifetimes
from ..plan.plan import Plan, Stage
from ..plan.rules import Illegal
from ..plan.streams import Grain
from .allocator import ALIGNMENT, Arena
from .external import Layout
from .l2m import Placed, Placer, place_core
from .lrm import LrmMap, lrm_maps
from .on_chip import lives_on_chip
from .pool import Pool

_COARSE = Grain(2, 256 << 10), Grain(2)  # in the order in which they are tried


class Placement(NamedTuple):
    cascades: Sequence[Placed]
    resident: Mapping[Buffer, int]  # in L2M
    external: Layout
    lrm: Mapping[Nest, LrmMap]
    l2m_size: int  # within which all was placed


def _placed(
    plan: Plan,
    size: int,
    queue_depth: int,
    coarse: Grain | None,
    likes: Mapping[int, Placed] | None = None,
) -> tuple[list[Placed], dict[Buffer, int]]:
    placed, resident = list[Placed](), dict[Buffer, int]()
    for numbers, keeps_weights in plan.stages or [Stage(range(len(plan.cascades)))]:
        own = plan.cascades[numbers.start : numbers.stop]
        placer = Placer(Arena(len(own), size), numbers.start, plan.prefetch, queue_depth, coarse)
        placer.likes, alive = likes or {}, lifetimes([tiled.cascade for tiled in own])
        if plan.addresses:
            alive = lives_on_chip([tiled.cascade for tiled in own], plan.lowered)
        resident |= place_core(own, plan.in_l2m, plan.addresses, alive, placer, keeps_weights)
        placed += placer.placed
    return placed, resident


def _in_l2m(plan: Plan, size: int, queue_depth: int) -> tuple[list[Placed], dict[Buffer, int]]:
    """Equal layers all take the addresses that the repeated one gets when each is placed by itself."""
    found = _by_first_fit(plan, size, queue_depth)
    if not plan.lowered.fold:
        return found
    first, end, _ = plan.layer_starts
    numbers = range(2 * first - end, first + (KEPT + 1 - REPEATED) * (end - first))
    likes = {n: found[0][first + (n - first) % (end - first)] for n in numbers}
    return _placed(plan, size, queue_depth, None, likes)


def _by_first_fit(
    plan: Plan, size: int, queue_depth: int
) -> tuple[list[Placed], dict[Buffer, int]]:
    """Prefetches in few pieces reach further ahead. But they can leave gaps that hold a later, larger one back."""
    fine = cache(partial(_placed, plan, size, queue_depth, None))
    for grain in _COARSE:
        cascades, _ = coarse = _placed(plan, size, queue_depth, grain)
        if all(stream.grain != grain for each in cascades for stream in each.buffers.streams):
            return coarse
        if all(a.prefetch_at <= b.prefetch_at for a, b in zip(cascades, fine()[0], strict=True)):
            return coarse
    return fine()


def place(plan: Plan, hw: HWConfig, made_for_l2m: int | None = None) -> Placement:
    """Raises Illegal for what does not fit L2M."""
    alive = lifetimes([tiled.cascade for tiled in plan.cascades])
    if plan.addresses:
        alive |= lives_on_chip([tiled.cascade for tiled in plan.cascades], plan.lowered)
    pool = Pool.holding(plan.in_pool, alive, plan.in_flight)
    if (taken := pool.bytes_of_each(plan.cores)) > hw.l2m_size:
        problem = f"the pool needs {format_size(taken)} of each L2M, and l2m_size is {format_size(hw.l2m_size)}. Try held_in: external."
        raise Illegal(max(plan.in_pool, key=lambda buffer: buffer.size), "held_in", problem)
    size = hw.l2m_size
    try:
        placed, resident = _in_l2m(plan, size - taken, hw.queue_depth)
    except Illegal:
        # First fit can leave worse gaps in a memory that is only a little larger.
        if not made_for_l2m or not taken <= made_for_l2m < hw.l2m_size:
            raise
        size = made_for_l2m
        placed, resident = _in_l2m(plan, size - taken, hw.queue_depth)
    return Placement(
        placed,
        resident,
        Layout(plan, placed, alive, pool, lcm(ALIGNMENT, hw.ext_burst_bytes)),
        lrm_maps(plan, hw.lrm_size),
        size,
    )
