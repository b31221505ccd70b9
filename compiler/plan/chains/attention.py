"""Attention by blocks of queries, for rows of scores that are too long for LRM.

Each block keeps whole rows in L2M, so the arithmetic does not depend on its size.
"""

from collections.abc import Mapping, Sequence
from math import prod

from ...nests.ir import Causal, Nest, Role
from ...nests.views import Access, Buffer, Index
from ..cascade import BlockRange
from .blocks import Chain


def _axis_strides(access: Access, axis_of: Mapping[int, int]) -> dict[int, int]:
    plain = {Index.of(dim): axis for dim, axis in axis_of.items()}
    pairs = zip(access.index, access.view.strides, strict=True)
    return {plain[index]: stride for index, stride in pairs if index in plain}


def _stays_in_rows(
    access: Access, strides: Mapping[int, int], axis_of: Mapping[int, int], sizes: Sequence[int]
) -> bool:
    """Whether the tensor is one dense row for each head and query, and each reads or writes only its own."""
    view, row = access.view, min(strides.values())
    outward = sorted(strides, key=strides.__getitem__)
    is_dense = all(
        strides[a] == row * prod(sizes[b] for b in outward[:n]) for n, a in enumerate(outward)
    )
    others = [
        (n, s) for n, s in zip(view.shape, view.strides, strict=True) if s not in strides.values()
    ]
    within = (
        all(s > 0 for _, s in others) and view.offset + sum((n - 1) * s for n, s in others) < row
    )
    is_whole = view.buffer.elements == row * prod(sizes) and len(view.shape) == len(others) + len(
        sizes
    )
    return is_dense and within and is_whole and _axis_strides(access, axis_of) == strides


def _dims_by_rows(
    producer: Nest, axis_of: Mapping[Nest, Mapping[int, int]], sizes: Sequence[int]
) -> dict[int, int] | None:
    """The block's axis for each of its heads and queries, if the later nests take its result row by row."""
    output, buffer = producer.output, producer.output.view.buffer
    reads = [
        (access, axes)
        for nest, axes in axis_of.items()
        for access in nest.accesses.values()
        if access.view.buffer is buffer
    ]
    if not reads or buffer.external or producer.weights or _has_outer_constants(producer):
        return None
    wanted = _axis_strides(*reads[0])
    axis_at = {stride: axis for axis, stride in wanted.items()}
    pairs = zip(output.index, output.view.strides, strict=True)
    own = {i.steps[0][0]: axis_at[stride] for i, stride in pairs if stride in axis_at and i.steps}
    if len(wanted) != len(sizes) or sorted(own) != producer.spread:
        return None
    by_rows = all(_stays_in_rows(a, wanted, axes, sizes) for a, axes in (*reads, (output, own)))
    return own if by_rows else None


def _has_outer_constants(nest: Nest) -> bool:
    return bool(nest.per_channel and nest.with_role(Role.OUTER))


def attention_in(nests: Sequence[Nest], users: Mapping[Buffer, set[Nest]]) -> Chain | None:
    """The longest chain at the end of `nests` that ends in a product of tensors, and passes all else on by rows.

    Its blocks cut the heads and the queries.
    """
    last, found = nests[-1], None
    if not last.multiplies_tensors or not last.spread or _has_outer_constants(last):
        return None
    sizes = tuple(last.dims[dim].size for dim in last.spread)
    axis_of = {last: {dim: axis for axis, dim in enumerate(last.spread)}}
    for nest in reversed(nests[:-1]):
        if (own := _dims_by_rows(nest, axis_of, sizes)) is None:
            break
        axis_of = {nest: own, **axis_of}
        ranges = {n: {d: BlockRange(a) for d, a in axes.items()} for n, axes in axis_of.items()}
        chain = Chain(tuple(axis_of), ranges)
        if all(users[buffer] <= axis_of.keys() for buffer in chain.inner):
            found = chain
    return found


def causal_in(chain: Chain, masks: Mapping[Nest, Causal]) -> dict[Nest, Causal]:
    """The nests that can leave keys out, as the blocks' last axis runs along their queries."""
    causal = {nest: masks[nest] for nest in chain.nests if nest in masks}
    queries = BlockRange(len(chain.full) - 1)
    by_queries = all(chain.ranges[n].get(each.query_dim) == queries for n, each in causal.items())
    return causal if by_queries else {}
