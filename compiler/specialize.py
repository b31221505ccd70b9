"""Fits the nests to one machine: their weights' packed forms, and where a recurrence keeps its own."""

from collections.abc import Iterator
from dataclasses import replace

from ..hwconfigs.common.errors import NpulabError, suggest
from ..hwconfigs.config import HWConfig
from ..isa.costs import ceil_div, round_up
from ..isa.types import Type
from .nests.caching import cached_in_first_argument
from .nests.ir import Lowered, Nest
from .nests.packing import packed_for
from .nests.variants.gathering import with_results_gathered
from .nests.variants.hoisting import with_invariants_hoisted
from .nests.variants.partial_sums import MOST_PARTS, cuttable, depth_grain, with_partial_sums
from .nests.variants.reuse import with_exponentials_kept
from .nests.variants.transposing import with_inputs_transposed
from .nests.views import Access, Buffer, Index, View, dense_strides
from .nests.work import weight_bytes
from .schedule.names import names_in
from .schedule.value import NestChoices, Schedule

# Of L2M. Tiles of weights are padded, and the states and staging buffers need room.
_WEIGHT_SHARE = 0.5


@cached_in_first_argument
def _reading_its_weights(nest: Nest) -> Nest:
    """The weights as a tensor in external memory, which each step reads again."""
    weights = nest.weights
    assert weights
    dims, element = (
        [*nest.reduced, nest.channel],
        Type.i8 if weights.type is Type.i4 else weights.type,
    )
    shape = tuple(nest.dims[dim].size for dim in dims)
    size = shape[0] * shape[-1] if nest.reduced else shape[0]
    buffer = Buffer(
        "weights", element, size, True, lambda: weights.array().T.astype(element.numpy, order="C")
    )
    access = Access(View(buffer, shape, dense_strides(shape)), tuple(map(Index.of, dims)))
    return nest.with_reduction(op="mac.view", weights=None, access=access)


@cached_in_first_argument
def _with_rereading(lowered: Lowered, nests: tuple[Nest, ...]) -> Lowered:
    swapped = {nest: _reading_its_weights(nest) for nest in nests}
    return replace(lowered.with_nests(swapped), rereading=frozenset(swapped.values()))


def _cuts(lowered: Lowered, hw: HWConfig, schedule: Schedule) -> Iterator[tuple[Nest, int, str]]:
    products = {names_in(lowered).of_nest[nest]: nest for nest in cuttable(lowered)}
    for name, depth in schedule.lowering.partial_sums.items():
        if hw.unfinished_sums == "held":
            problem = "cannot be cut, as the machine has unfinished_sums: held. Take it out."
        elif not (nest := products.get(name)):
            problem = "is no product with weights and sums of 32 bits, outside a recurrent layer."
            problem += f" {suggest(name, products)}" if products else " Take it out."
        else:
            size, grain = nest.dims[-1].size, depth_grain(nest)
            least = round_up(ceil_div(size, MOST_PARTS), grain)
            if least <= depth < size and depth % grain == 0:
                yield nest, depth, name
                continue
            problem = f"cannot be cut into parts of {depth}. Give a multiple of {grain} from {least}, and below {size}, or take it out."
        place = schedule.origin.where(("lowering", "partial_sums", name))
        raise NpulabError(f"{place}: partial_sums: '{name}' {problem}")


def specialize(lowered: Lowered, hw: HWConfig, schedule: Schedule) -> Lowered:
    """A recurrence's weights stay in L2M, unless they are too large for it, or the schedule says otherwise."""
    if schedule.lowering.keep_exponentials:
        lowered = with_exponentials_kept(lowered)
    if schedule.lowering.hoist_invariants:
        lowered = with_invariants_hoisted(lowered)
    if schedule.lowering.transpose_inputs:
        lowered = with_inputs_transposed(lowered)
    if schedule.lowering.gather_results:
        lowered = with_results_gathered(lowered)
    lowered, rereading = packed_for(lowered, hw), []
    if schedule.lowering.partial_sums:
        lowered = with_partial_sums(lowered, tuple(_cuts(lowered, hw, schedule)))
    for recurrence in lowered.recurrences:
        is_large = sum(map(weight_bytes, recurrence.nests)) > _WEIGHT_SHARE * hw.l2m_size
        for nest in (nest for nest in recurrence.nests if nest.weights):
            choices = schedule.nests.get(names_in(lowered).of_nest[nest], NestChoices())
            is_held = choices.fetch.weights or choices.buffers.weights
            if choices.fetch.weights == "step" or (is_large and not is_held):
                rereading.append(nest)
    return _with_rereading(lowered, tuple(rereading)) if rereading else lowered
