"""Completes a cascade that a schedule asks for."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from math import inf, lcm

from ....isa.costs import ceil_div
from ...check.cascades import Request
from ...nests.ir import Nest
from ...plan.cascade import Cascade
from ...plan.rules import Illegal
from ..tile_sizes import flat_block
from .costs import blocks_cost, fused_pricing
from .depth_first import DepthFirst, attention_cascades
from .forecast import Forecast

Attempt = Callable[[], Cascade]
_CHUNKS = (256, 64, 16, 4, 1)


def _in_lrm(request: Request, forecast: Forecast) -> Iterator[Attempt]:
    """What the search would try, and then ever smaller blocks and chunks."""
    search, fusion = forecast.search, request.fusion()
    attempt = partial(request.in_lrm, fusion)
    inner = request.uses.inner(request.end - len(request.nests), request.end)
    usual = list(search.tiler.fused_blocks(fusion, inner, search.machine))
    yield from (partial(attempt, block, own.groups, own.chunk, own.copies) for own, block in usual)
    cells = search.machine.array_rows * search.machine.array_cols
    smaller = (flat_block(fusion, cells >> power) for power in range(0, cells.bit_length(), 2))
    blocks = dict.fromkeys((*(block for _, block in usual), *smaller, (1,) * len(fusion.cells)))
    groups = dict.fromkeys(
        (*reversed(fusion.group_counts[:: max(1, len(fusion.group_counts) // 3)]), 1)
    )
    yield from (partial(attempt, *each) for each in product(blocks, groups, _CHUNKS, (2, 1)))


def _in_l2m(request: Request, forecast: Forecast) -> Iterator[Attempt]:
    """What the search would try, and then blocks that halve along each axis in turn."""
    chain, size = request.chain(), forecast.search.machine.l2m_size
    attempt = partial(request.in_l2m, chain)
    if request.is_by_queries:
        usual = attention_cascades(chain, size, request.causal)
        yield from (partial(attempt, each.block, bool(each.causal)) for each in usual)
    elif len(chain.nests) > 1:
        yield from (
            partial(attempt, each.block, False) for each in DepthFirst(forecast).rough_trials(chain)
        )
    block = list(chain.full)
    yield partial(attempt, chain.full, True)
    for axis in range(len(block)):
        while block[axis] > 1:
            block[axis] = ceil_div(block[axis], 2)
            yield partial(attempt, tuple(block), True)
    # Given folds must divide a block's columns, which no half of the whole may allow.
    step = lcm(*(forecast.search.given.of(nest).fold or 1 for nest in chain.nests))
    steps = chain.full[-1] // step if step > 1 else 0
    for count in (steps >> power for power in range(steps.bit_length())):
        yield partial(attempt, (*block[:-1], count * step), True)


def _cost(cascade: Cascade, forecast: Forecast) -> float:
    """It must fit beside the tensors that the schedule keeps in L2M, even if no others stay."""
    search = forecast.search
    kept = set(search.given.held_in("l2m")).intersection(cascade.tensors).difference(cascade.inner)
    room = search.machine.l2m_size - sum(buffer.size for buffer in kept)
    if not cascade.locals:
        return blocks_cost(cascade, search, kept, room)
    if fused_pricing(cascade, search, kept)(room) == inf:
        return inf
    return fused_pricing(cascade, search, forecast.held)(inf)


def completed(nests: tuple[Nest, ...], forecast: Forecast) -> Cascade:
    """The cheapest that is legal. If none fits L2M it is the last and least, of which the refusal then speaks."""
    request = Request(nests, forecast.search.given, forecast.uses, forecast.search.machine)
    found, problems = dict[object, Cascade](), dict[str, Illegal]()
    for memory in request.memories:
        try:
            attempts = list((_in_lrm if memory == "lrm" else _in_l2m)(request, forecast))
        except Illegal as illegal:
            attempts, problems[memory] = [], illegal
        for attempt in attempts:
            try:
                each = attempt()
                found.setdefault((each.locals, each.block, bool(each.causal)), each)
            except Illegal as illegal:
                problems[memory] = illegal
    if not found:
        raise next(iter(problems.values()))
    costs = {cascade: _cost(cascade, forecast) for cascade in reversed(found.values())}
    return min(costs, key=costs.__getitem__)
