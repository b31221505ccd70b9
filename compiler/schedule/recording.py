"""Writes down every choice of a plan, so that the same plan follows from it with no search."""

from collections.abc import Mapping, Sequence

from ..nests.ir import Nest
from ..nests.variants import gathering, hoisting, reuse, transposing
from ..nests.variants.partial_sums import FIRST_PART
from ..plan.cascade import Cascade, lifetimes
from ..plan.kinds import geometry_of
from ..plan.plan import Plan
from ..plan.sequence import usual_sequence
from ..plan.streams import streams_of
from ..plan.tiling import Level, Tiling
from .names import dim_names, names_in
from .value import (
    Buffers,
    CascadeChoices,
    Cores,
    Fetch,
    Lowering,
    NestChoices,
    Schedule,
    Split,
    StageChoices,
    TensorChoices,
)

FETCHES = {
    Level.WHOLE: "nest",
    Level.SLAB: "slab",
    Level.STRIPE: "stripe",
    Level.TILE: "tile",
    Level.INNER: "k_tile",
}


def tiled_dims(nest: Nest) -> list[int]:
    """A tile covers one of each other dim."""
    return [*nest.positions[-3:], nest.channel, *nest.reduced]


def _order(tiling: Tiling) -> tuple[list[int], int | None]:
    """With the slab, where the loop over channels is not the innermost."""
    loops, channel = list(tiling.position_loops), tiling.nest.channel
    if not loops or (tiling.slab == tiling.trips[channel] and not tiling.outside):
        return [*loops, channel], None if tiling.slab == tiling.trips[channel] else tiling.slab
    loops.insert(tiling.outside, channel)
    return loops, tiling.slab


def _nest_choices(plan: Plan, cascade: Cascade, tiling: Tiling) -> NestChoices:
    nest, names, (order, slab) = tiling.nest, dim_names(tiling.nest), _order(tiling)
    rings = {each.kind: each for each in streams_of(tiling) if each.kind != "tables"}
    buffers = {kind: "all" if each.is_whole else each.slots for kind, each in rings.items()}
    is_staged = any(step <= nest.reduction for step in plan.staged_steps(cascade, tiling))
    fetch = {"inputs": FETCHES[tiling.level]} if is_staged else {}
    if is_staged and tiling.input_buffers == 1:
        buffers["inputs"] = 1
    if nest in plan.lowered.rereading:
        fetch["weights"] = "step"
    elif rings:
        fetch["weights"] = "k_tile" if tiling.streamed else "slab"
    dim = cascade.shared_dim
    return NestChoices(
        split=None if dim is None else Split(names[dim], cascade.block[0]),
        tile={names[dim]: tiling.tile[dim] for dim in tiled_dims(nest)},
        order=tuple(names[dim] for dim in order),
        slab=slab,
        fetch=Fetch(**fetch),  # type: ignore[arg-type]
        buffers=Buffers(**buffers),  # type: ignore[arg-type]
        **geometry_of(plan.kind).choices(tiling),
    )


def _cascade_choices(plan: Plan, cascade: Cascade) -> CascadeChoices:
    last, locals_ = cascade.nests[-1], cascade.locals
    nests = tuple(names_in(plan.lowered).of_nest[nest] for nest in cascade.nests)
    ranges = cascade.ranges[last].items()
    block = {dim_names(last)[dim]: cascade.block[each.axis] * each.factor for dim, each in ranges}
    if not locals_:
        is_masked = not plan.lowered.causal.keys().isdisjoint(cascade.nests)
        causal = bool(cascade.causal) if is_masked else None
        seconds = tuple(nests[number + 1] for number in cascade.pairs)
        return CascadeChoices(nests, "l2m", block, causal, interleave=seconds)
    patch = max(locals_.fusion.members[-1].patch, default=1)
    return CascadeChoices(
        nests,
        "lrm",
        block,
        None,
        patch if patch > 1 else None,
        locals_.groups,
        locals_.chunk,
        locals_.copies,
        locals_.halves or None,
    )


def _tensors(plan: Plan) -> tuple[TensorChoices, ...]:
    names, pooled = names_in(plan.lowered).of_tensor, set(plan.in_pool)
    kept = (
        TensorChoices(names[b], "l2m", "top" if top else None, plan.addresses.get(b))
        for b, top in plan.in_l2m.items()
    )
    alive = lifetimes([tiled.cascade for tiled in plan.cascades])
    others = (b for b in alive if not b.external and b in names and b not in plan.in_l2m)
    return (
        *kept,
        *(TensorChoices(names[b], "pool" if b in pooled else "external") for b in others),
    )


def _cores(plan: Plan) -> Cores:
    if not plan.stages:
        return Cores(None if plan.cores == 1 else "split" if plan.is_split else "batch", plan.cores)
    firsts = (plan.cascades[stage.cascades.start].cascade.nests[0] for stage in plan.stages)
    names = map(names_in(plan.lowered).of_nest.__getitem__, firsts)
    stages = tuple(map(StageChoices, names, (stage.keeps_weights for stage in plan.stages)))
    return Cores("pipeline", None, plan.in_flight if plan.in_pool else None, stages)


def _partial_sums(nests: Sequence[Nest], names: Mapping[Nest, str]) -> dict[str, int]:
    """A product's last part has its name, and its first the full depth of a part."""
    depths = {n.whole: n.dims[-1].size for n in nests if n.label == FIRST_PART}
    return {names[nest]: depths[nest.whole] for nest in nests if nest.whole and not nest.label}


def schedule_of(plan: Plan, l2m_size: int) -> Schedule:
    names, cascades = names_in(plan.lowered).of_nest, [tiled.cascade for tiled in plan.cascades]
    sequence = tuple(nest for cascade in cascades for nest in cascade.nests)
    labels = {nest.label for nest in sequence}
    is_usual = sequence == usual_sequence(plan.lowered, plan.is_split)
    chosen = (c for c in cascades if c.runs_in_blocks and not c.is_recurrent)
    return Schedule(
        lowering=Lowering(
            keep_exponentials=reuse.LABEL in labels or None,
            gather_results=gathering.LABEL in labels or None,
            transpose_inputs=transposing.LABEL in labels or None,
            hoist_invariants=hoisting.LABEL in labels or None,
            fold_layers=bool(plan.lowered.fold) or None,
            partial_sums=_partial_sums(sequence, names),
        ),
        made_for_l2m=l2m_size,
        prefetch=plan.prefetch,
        cores=_cores(plan),
        sequence=() if is_usual else tuple(names[nest] for nest in sequence),
        nests={
            names[tiling.nest]: _nest_choices(plan, cascade, tiling)
            for cascade, tilings in plan.cascades
            for tiling in tilings
            if not tiling.fused
        },
        cascades=tuple(_cascade_choices(plan, cascade) for cascade in chosen),
        tensors=_tensors(plan),
    )


def notes_on(plan: Plan) -> dict[str, str]:
    """Each nest's dims with their sizes, for a reader who wants another tile."""
    return {
        name: ", ".join(
            f"{dim} {each.size}" for dim, each in zip(dim_names(nest), nest.dims, strict=True)
        )
        for nest, name in names_in(plan.lowered).of_nest.items()
    }
