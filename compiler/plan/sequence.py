"""The order in which nests run."""

from collections.abc import Iterable, Sequence

from ..nests.caching import cached_in_first_argument
from ..nests.ir import Lowered, Nest
from ..nests.views import Buffer

_LONG_WAIT = 16  # nests; within fewer, an output might only get between those that could be fused


def _with_masks_first(nests: Sequence[Nest]) -> list[Nest]:
    """A mask is made between the scores and their Softmax. Before both, it lets them run as one."""
    ordered: list[Nest] = []
    for nest in nests:
        place = len(ordered)
        while place and (earlier := ordered[place - 1]).multiplies_tensors:
            has_fewer_dims = len(nest.spread) < len(earlier.spread)
            if (
                not has_fewer_dims
                or nest.reduction >= 0
                or earlier.output.view.buffer in nest.tensors
            ):
                break
            place -= 1
        ordered.insert(place, nest)
    return ordered


def _with_outputs_early(nests: Sequence[Nest]) -> list[Nest]:
    """Outputs are lowered last. Each is written once its values are known, so that those need not be kept till the end."""
    read = {buffer for nest in nests for buffer in nest.reads}
    written: dict[Buffer, int] = {}
    places: dict[Nest, int] = {}
    for number, nest in enumerate(nests):
        result, places[nest] = nest.output.view.buffer, number
        if result.external and result not in read:
            known = max((written.get(buffer, -1) for buffer in nest.tensors), default=-1)
            places[nest] = known if known >= 0 and number - known > _LONG_WAIT else number
        written[result] = places[nest]
    return sorted(nests, key=places.__getitem__)


@cached_in_first_argument
def usual_sequence(lowered: Lowered, is_split: bool) -> tuple[Nest, ...]:
    as_lowered = is_split or lowered.recurrences
    if as_lowered:
        return lowered.nests
    return tuple(
        _with_masks_first(lowered.nests if lowered.fold else _with_outputs_early(lowered.nests))
    )


def depends(later: Nest, earlier: Nest) -> bool:
    """Whether one writes a tensor that the other uses, so that they must keep their order."""
    return earlier.output.view.buffer in later.tensors or later.output.view.buffer in earlier.reads


def gathered(sequence: Sequence[Nest], members: Sequence[Nest]) -> list[Nest] | Nest:
    """With `members` one after another. If that cannot be, gives a nest that has to run between them."""
    first, last = sequence.index(members[0]), sequence.index(members[-1])
    before, after, passed = list[Nest](), list[Nest](), list[Nest]()

    def follows(nest: Nest, others: Iterable[Nest]) -> Nest | None:
        return next((other for other in others if depends(nest, other)), None)

    for nest in sequence[first : last + 1]:
        if nest not in members:
            (after if follows(nest, (*passed, *after)) else before).append(nest)
        elif between := follows(nest, after):
            return between
        else:
            passed.append(nest)
    return [*sequence[:first], *before, *members, *after, *sequence[last + 1 :]]
