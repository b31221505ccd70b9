"""A Softmax works out each exponential for its sum, and again for its result. A nest of their own can keep them."""

from dataclasses import replace
from math import prod
from typing import NamedTuple

from ..caching import cached_in_first_argument
from ..ir import Lowered, Nest, Result, Role, Step
from ..views import Access, Buffer, Index, View, dense_strides, identity

LABEL = "exponentials"


class Repeat(NamedTuple):
    """Two nests that begin with the same steps on the same elements."""

    summing: Nest
    later: Nest

    @property
    def steps(self) -> tuple[Step, ...]:
        return self.summing.steps[: self.summing.reduction]

    @property
    def elements(self) -> int:
        return prod(dim.size for dim in self.later.dims)


def _is_same(step: Step, other: Step, dims: list[Index]) -> bool:
    """`dims` has the other nest's dim for each of this one's."""
    alike = (step.op, step.type, step.sources, step.operands) == (
        other.op,
        other.type,
        other.sources,
        other.operands,
    )
    return (
        alike
        and step.table is other.table
        and (step.access and step.access.through(dims)) == other.access
    )


def _repeats(summing: Nest, later: Nest) -> bool:
    count, rank = summing.reduction, len(later.dims)
    sizes = [dim.size for number, dim in enumerate(summing.dims) if number != summing.channel]
    if (
        later.reduction >= 0
        or later.with_role(Role.OUTER)
        or sizes != [dim.size for dim in later.dims]
    ):
        return False
    dims = [*identity(rank - 1), Index(), Index.of(rank - 1)]
    sources = (each for step in later.steps[count:] for each in step.sources)
    needs_only_the_last = all(
        each.step >= count - 1 for each in sources if isinstance(each, Result)
    )
    pairs = zip(summing.steps[:count], later.steps, strict=False)
    return needs_only_the_last and all(_is_same(step, other, dims) for step, other in pairs)


@cached_in_first_argument
def repeats_in(lowered: Lowered) -> list[Repeat]:
    looping, found = {nest for each in lowered.recurrences for nest in each.nests}, []
    for region in lowered.regions:
        for number, nest in enumerate(region.nests):
            is_row_sum = (
                len(nest.reduced) == 1 == nest.dims[nest.channel].size and not nest.is_product
            )
            if is_row_sum and nest not in looping and nest.steps[nest.reduction - 1].op == "curve":
                later = (each for each in region.nests[number + 1 :] if _repeats(nest, each))
                found += [Repeat(nest, each) for each in later][:1]
    return found


def _from(nest: Nest, count: int, access: Access) -> Nest:
    """With one load in place of its first `count` steps."""

    def renumbered(step: Step) -> Step:
        sources = (Result(x.step - count + 1) if isinstance(x, Result) else x for x in step.sources)
        return replace(step, sources=tuple(sources))

    steps = (
        Step("load", access.view.buffer.type, access=access),
        *map(renumbered, nest.steps[count:]),
    )
    return replace(nest, steps=steps, reduction=nest.reduction - count + 1 if nest.reduced else -1)


@cached_in_first_argument
def with_exponentials_kept(lowered: Lowered) -> Lowered:
    swapped, before = dict[Nest, Nest](), dict[Nest, Nest]()
    causal = {}
    for repeat in repeats_in(lowered):
        (summing, later), count, element = repeat, len(repeat.steps), repeat.steps[-1].type
        name = f"{lowered.regions[lowered.region_of[later]].name}/{LABEL}"
        shape = tuple(dim.size for dim in later.dims)
        view = View(Buffer(name, element, repeat.elements), shape, dense_strides(shape))
        kept, rank = Access(view, identity(len(shape))), len(shape)
        store = Step("store", element, (Result(count - 1),), access=kept)
        own = Nest(later.dims, (*later.steps[:count], store), label=LABEL)
        along_rows = Access(view, (*identity(rank - 1), Index.of(rank)))
        swapped |= {summing: _from(summing, count, along_rows), later: _from(later, count, kept)}
        before[swapped[summing]] = own
        if later in lowered.causal:
            causal[own] = lowered.causal[later]
    changed = lowered.with_nests(swapped).with_added(before, {})
    return replace(changed, causal={**changed.causal, **causal}) if causal else changed
