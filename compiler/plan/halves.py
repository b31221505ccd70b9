"""An epilogue in which the vector unit and the output pipeline need each other's results keeps one of them idle.

In *halves*, each stretch of steps on one engine runs on half of the tile's rows, and then on the
rest. So one engine has the first half while the other still has the second, in no more LRM.
"""

from collections.abc import Sequence
from itertools import groupby

from ...isa.table import Duty
from .tiling import Tiling

HALVES = 2


def stretches_of(tiling: Tiling) -> Sequence[list[int]]:
    """The steps that run in halves, engine by engine. Loads bring whole tiles, and are not among them."""
    if not tiling.halves:
        return ()
    nest = tiling.nest
    # Without turns each engine has slots of its own, and runs ahead anyway.
    if nest.dims[nest.channel].size == 1 if tiling.fused else not tiling.slots.turns:
        return ()
    epilogue = range(nest.reduction + 1, nest.store)
    steps = (n for n in epilogue if nest.steps[n].duty is not Duty.load or tiling.is_spread(n))
    found = [
        list(run) for _, run in groupby(steps, lambda n: nest.steps[n].duty is Duty.requantize)
    ]
    return found if len(found) > 1 else ()
