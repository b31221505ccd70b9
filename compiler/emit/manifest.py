"""What a program says of itself: its regions, its tensors, and its blocks of L2M."""

from ...hwconfigs.common.errors import NpulabError
from ...hwconfigs.config import HWConfig
from ...isa.program import Allocation, Manifest, Region, Tensor
from ..nests.folding import fixed_points_of, layer_of_region
from ..nests.ir import Lowered, Nest, Stored
from ..nests.work import port_bytes, weight_bytes, work_of
from ..place.placement import Placement
from ..plan.causal import computed_shares
from ..plan.plan import Plan
from .left_out import add_left_out_layers
from .rewrites.repeating import numbered


def _skipped_shares(plan: Plan) -> dict[Nest, float]:
    return {
        nest: 1 - share
        for cascade, tilings in plan.cascades
        for nest, share in zip(cascade.nests, computed_shares(cascade, tilings), strict=True)
        if share < 1
    }


def labels_of(lowered: Lowered) -> list[str]:
    return numbered("r", (layer_of_region(lowered, region) for region in lowered.regions))


def _regions(plan: Plan, placement: Placement) -> list[Region]:
    layout = placement.external
    members = {m.tiling.nest: (m, placed) for placed in placement.cascades for m in placed.members}
    regions, skipped, causal = [], _skipped_shares(plan), plan.lowered.causal
    partial = {
        n.output.view.buffer: causal[n].diagonal for n in skipped if causal[n].key_dim == n.channel
    }

    def tensor(output: Stored) -> Tensor:
        found = layout.tensor(output)
        if (buffer := output.view.buffer) in partial:
            found.diagonal = partial[buffer] - output.view.offset
        return found

    for label, region in zip(labels_of(plan.lowered), plan.lowered.regions, strict=True):
        notes, saved = [], 0
        for nest in region.nests:
            member, placed = members[nest]
            if coded := layout.coded.get(nest, 0):
                saved += (
                    weight_bytes(nest)
                    - weight_bytes(nest) * coded // member.tiling.weight_tile_bytes
                )
            notes.append(
                plan.describe(member.tiling)
                + ", depth first" * placed.cascade.is_depth_first
                + ", interleaved" * placed.cascade.is_paired(nest)
                + ", causal" * (nest in skipped)
                + ", sparse" * (nest.k_grain > 1)
                + ", compressed" * bool(coded)
            )
        work = work_of(plan.lowered, region.nests, plan.replicas)
        if saved:
            work = work.model_copy(
                update={"weight_bytes": work.weight_bytes - plan.replicas * saved}
            )
        regions.append(
            Region(
                label=label,
                name=region.name,
                nodes=list(region.nodes),
                ops=list(region.ops),
                macs=plan.replicas * sum(nest.macs for nest in region.nests),
                skipped_macs=plan.replicas
                * sum(int(n.macs * skipped.get(n, 0)) for n in region.nests),
                work=work,
                outputs=list(map(tensor, region.outputs)),
                tolerance=region.tolerance,
                schedule="; ".join(notes),
            )
        )
    return regions


def _allocations(plan: Plan, placement: Placement) -> list[Allocation]:
    region_of, layout = plan.lowered.region_of, placement.external
    regions = [[region_of[nest] for nest in placed.cascade.nests] for placed in plan.cascades]
    blocks = [
        (b.name, "tensor", address, b.size, layout.alive[b])
        for b, address in placement.resident.items()
    ]
    for number, placed in enumerate(placement.cascades):
        name = plan.lowered.regions[regions[number][0]].name
        kind = (
            "weights"
            if 2 * sum(stream.l2m_bytes for stream in placed.buffers.streams) > placed.buffers.size
            else "staging"
        )
        blocks.append(
            (name, kind, placed.address, placed.buffers.size, range(placed.prefetch_at, number + 1))
        )
    return [
        Allocation.model_validate(
            {"name": name, "kind": kind, "address": address, "size": size}
            | {
                "first_region": min(regions[cascades[0]]),
                "last_region": max(regions[cascades[0]] + regions[cascades[-1]]),
            }
        )
        for name, kind, address, size, cascades in blocks
        if size and regions
    ]


def manifest_of(plan: Plan, placement: Placement, hw: HWConfig) -> Manifest:
    lowered, layout = plan.lowered, placement.external
    read, loaded, written = (
        plan.replicas * size for size in port_bytes(lowered, bool(plan.addresses))
    )
    manifest = Manifest(
        model=lowered.name,
        hw=hw.model_dump(),
        weight_bytes=layout.weight_bytes,
        ext_bytes=layout.size,
        temp_ext_bytes=plan.replicas * layout.temp_bytes,
        probe_bytes=layout.probe_bytes,
        read_bytes=read,
        loaded_bytes=loaded,
        written_bytes=written,
        replicas=plan.replicas,
        idle_cores=hw.cores - plan.cores,
        stages=len(plan.stages) or 1,
        pool_bytes=layout.pool.size,
        ext_stride=layout.ext_stride,
        probe_stride=layout.probe_stride,
        inputs=[layout.tensor(port) for port in lowered.inputs],
        outputs=[layout.tensor(port) for port in lowered.outputs],
        regions=_regions(plan, placement),
        allocations=_allocations(plan, placement),
        fixed_point=fixed_points_of(lowered),
    )
    if lowered.fold:
        add_left_out_layers(manifest, lowered, layout)
    if lowered.has_weights and (excess := manifest.excess()):
        raise NpulabError(f"{lowered.name}: {excess}. Give it a smaller --shape.")
    return manifest
