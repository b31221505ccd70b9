"""The ways to run nests in LRM that are worth costing in full, and their estimates."""

from collections.abc import Collection, Hashable, Iterator
from typing import NamedTuple

from ...cost.estimate import Estimate, fused_estimate, fused_l2m_bytes
from ...cost.fused import Overlapped, overlapped
from ...nests.caching import cached_in_first_argument
from ...nests.signatures import signature
from ...nests.views import Buffer
from ...plan.cascade import Cascade, fused
from ...plan.fusion import Fusion
from ...plan.locals import locals_of
from ..nests.tilings import Search

_KEPT, _REFINED = 4, 3


class Fused(NamedTuple):
    """A cascade that stands for those of equal layers."""

    cascade: Cascade
    on_chip: Overlapped


@cached_in_first_argument
def _structure(fusion: Fusion, inner: frozenset[Buffer]) -> Hashable:
    """All that costs depend on."""
    return tuple(
        (
            signature(member.nest),
            member.patch,
            tuple(member.axis_of.items()),
            tuple(map(fusion.locals.index, member.sources.values())),
            member.nest.output.view.buffer in inner,
        )
        for member in fusion.members
    )


def _costed(cascade: Cascade, search: Search) -> Fused:
    chosen = cascade.locals
    assert chosen
    structure = _structure(chosen.fusion, chosen.inner)
    key = structure, cascade.block, chosen.groups, chosen.chunk, chosen.copies, chosen.halves
    if key not in search.fused:
        search.fused[key] = Fused(cascade, overlapped(cascade, search.array, search.fused))
    return search.fused[key]


def _cycles(option: Fused) -> float:
    return option.on_chip.cycles


def fastest(fusion: Fusion, inner: frozenset[Buffer], search: Search) -> Iterator[Cascade]:
    """The fastest with all operands in L2M, and then those that external memory might favour."""
    if (key := _structure(fusion, inner)) not in search.fused:
        blocks = search.tiler.fused_blocks(fusion, inner, search.array)
        options = sorted((_costed(fused(*each), search) for each in blocks), key=_cycles)
        for best, _ in options[:_REFINED]:
            assert best.locals
            finer = search.tiler.refinements(best.locals, search.array)
            options += (_costed(fused(each, best.block), search) for each in finer)
        search.fused[key] = sorted(options, key=_cycles)[:_KEPT]
    for like, _ in search.fused[key]:
        chosen = like.locals
        own = locals_of(fusion, inner, chosen.groups, chosen.chunk, chosen.copies, chosen.halves)
        yield fused(own, like.block)


def estimate_of(
    cascade: Cascade, search: Search, in_l2m: Collection[Buffer]
) -> tuple[Estimate, Overlapped]:
    like = _costed(cascade, search)
    external = tuple(
        tuple(step for step in tiling.moved if nest.accesses[step].view.buffer not in in_l2m)
        for nest, tiling in zip(cascade.nests, like.cascade.fused_tilings, strict=True)
    )
    if (key := (like.cascade, external)) not in search.fused_estimates:
        search.fused_estimates[key] = fused_estimate(*like, external, search.machine)
    return search.fused_estimates[key], like.on_chip


def waits_for_memory(cascade: Cascade, search: Search, in_l2m: Collection[Buffer]) -> bool:
    found, on_chip = estimate_of(cascade, search, in_l2m)
    return bool(found.cycles > on_chip.cycles)


@cached_in_first_argument
def _most_l2m_bytes(cascade: Cascade) -> int:
    return int(fused_l2m_bytes(cascade, [list(each.moved) for each in cascade.fused_tilings]))


def always_fits(cascade: Cascade, search: Search) -> bool:
    """Whether it fits L2M even if none of its tensors stays there."""
    return _most_l2m_bytes(_costed(cascade, search).cascade) <= search.machine.l2m_size
