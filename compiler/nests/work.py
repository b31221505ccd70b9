"""The work that no schedule can avoid. Floors come from it, so whatever is in doubt counts for less."""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator
from math import prod

import numpy as np

from ...isa.program import Product, Work
from ...isa.table import Duty
from ...isa.types import Array
from .caching import cached_in_first_argument
from .folding import owners_of
from .ir import Lowered, Nest, PerChannel, Result
from .views import Access, Buffer, Index
from .windows import fold_axis


def _each_once(values: Array) -> Array:
    """`np.unique` would load NumPy's masked arrays, which a short command would notice."""
    ordered = np.sort(values, axis=None)
    return ordered[np.append(True, ordered[1:] != ordered[:-1])]


def _distinct(index: Index, size: int, nest: Nest) -> int:
    """The coordinates inside the tensor that an index reaches."""
    places = np.array([index.offset])
    for dim, step in index.steps:
        places = _each_once(np.add.outer(places, step * np.arange(nest.dims[dim].size)))
    places = _each_once(places // index.divisor)
    return int(np.count_nonzero((places >= 0) & (places < size)))


def touched_bytes(access: Access, nest: Nest) -> int:
    view, counts = access.view, []
    for axis, (index, size, stride) in enumerate(
        zip(access.index, view.shape, view.strides, strict=True)
    ):
        is_plain = len(index.steps) == 1 == index.steps[0][1] == index.divisor and not index.offset
        if not stride or (access.rows and axis == 0):  # a gather's indices may all be the same
            counts.append(1)
        else:
            counts.append(
                min(size, nest.dims[index.steps[0][0]].size)
                if is_plain
                else _distinct(index, size, nest)
            )
    return min(view.buffer.elements, prod(counts)) * view.buffer.type.bytes


def _alu_steps(nest: Nest) -> Iterator[tuple[Hashable, str, int]]:
    """What each ALU step computes, its instruction, and for how many different elements."""
    keys: list[Hashable] = []
    varies: list[set[int]] = []  # the dims along which each step's result does
    for number, step in enumerate(nest.steps[:-1]):
        earlier = [source.step for source in step.sources if isinstance(source, Result)]
        dims = set().union(*(varies[n] for n in earlier))
        if step.access:
            dims |= {dim for dim in range(len(nest.dims)) if step.access.uses(dim)}
        if step.weights or any(isinstance(source, PerChannel) for source in step.sources):
            dims.add(nest.channel)
        sources = tuple(keys[s.step] if isinstance(s, Result) else s for s in step.sources)
        keys.append(
            (step.op, sources, tuple(step.operands.items()), step.access and step.access.view)
        )
        if step.duty in (Duty.compute, Duty.requantize):
            yield keys[-1], step.op, prod(nest.dims[dim].size for dim in dims)
        varies.append(dims - set(nest.reduced) if number == nest.reduction else dims)


def weight_bytes(nest: Nest) -> int:
    sizes = (dim.size for number, dim in enumerate(nest.dims) if number not in nest.positions)
    return prod(sizes) * nest.weights.type.bits // 8 if nest.weights else 0


def _part(amount: int, share: float) -> int:
    return amount if share == 1 else int(amount * share)


def _needed_share(lowered: Lowered, nest: Nest) -> float:
    return lowered.causal[nest].needed_share(nest) if nest in lowered.causal else 1


def _as_lowered(nests: Iterable[Nest]) -> tuple[Nest, ...]:
    """Another schedule need not sum a product in parts."""
    return tuple(dict.fromkeys(nest.whole or nest for nest in nests))


def _product(nest: Nest, copies: int, share: float) -> Product:
    second = nest.accesses.get(nest.reduction)
    element = nest.weights.type if nest.weights else nest.accesses[nest.reduction].view.buffer.type
    k, axis = nest.is_product * prod(nest.dims[dim].size for dim in nest.reduced), fold_axis(nest)
    return Product(
        macs=copies * _part(nest.macs, share),
        a_bits=nest.steps[nest.reduction - 1].type.bits,
        b_bits=element.bits,
        b_bytes=copies * (touched_bytes(second, nest) if second else weight_bytes(nest)),
        k=k,
        k_per_fold=k // axis.taps * axis.stride if axis else 0,
        n=nest.dims[nest.channel].size,
    )


@cached_in_first_argument
def work_of(lowered: Lowered, nests: tuple[Nest, ...], copies: int) -> Work:
    """A value that several passes work out again counts once."""
    nests = _as_lowered(nests)
    share = {nest: _needed_share(lowered, nest) for nest in nests}
    once = {
        key: (op, _part(count, share[nest]))
        for nest in nests
        for key, op, count in _alu_steps(nest)
    }
    alu = Counter[str]()
    for op, count in once.values():
        alu[op] += copies * count
    return Work(
        products=[_product(nest, copies, share[nest]) for nest in nests if nest.multiplies],
        alu=dict(alu),
        weight_bytes=copies * sum(map(weight_bytes, nests)),
    )


@cached_in_first_argument
def port_bytes(lowered: Lowered, on_chip: bool) -> tuple[int, int, int]:
    """Of what is in external memory at the start: the bytes read, and those that pass through LRM. Then the bytes written.

    With `on_chip`, inputs and outputs lie in L2M.
    """
    written = {nest.output.view.buffer for nest in lowered.nests}
    read, loaded = dict[Buffer, int](), dict[Buffer, int]()
    for nest in _as_lowered(lowered.nests):
        for step, access in nest.accesses.items():
            if (buffer := access.view.buffer) not in written:
                size = _part(touched_bytes(access, nest), _needed_share(lowered, nest))
                read[buffer] = max(read.get(buffer, 0), size)
                if step != nest.reduction:
                    loaded[buffer] = max(loaded.get(buffer, 0), size)
    outputs = (nest for nest in lowered.nests if nest.output.view.buffer.external)

    def copies(buffer: Buffer) -> int:
        return len(lowered.fold.turns_of(owners_of(lowered).get(buffer, 0))) if lowered.fold else 1

    return (
        sum(size * copies(b) for b, size in read.items() if b.data or not on_chip),
        sum(size * copies(buffer) for buffer, size in loaded.items()),
        sum(
            touched_bytes(n.output, n) * copies(n.output.view.buffer)
            for n in outputs
            if not on_chip
        ),
    )
