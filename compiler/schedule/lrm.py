"""Assigns each step's result a slot of LRM. Slots scale with the tile, so this is done once."""

from functools import lru_cache
from typing import NamedTuple

from ..lower.nests import Nest, Result


class Slot(NamedTuple):
    element_bytes: int
    inner: bool  # holds a tile of the reduction's input, not of its result
    copies: int  # two where the flow fills or drains one while the array uses the other


class LrmPlan(NamedTuple):
    slots: list[Slot]
    slot_of: dict[int, int]
    first_use: dict[int, int]
    last_use: dict[int, int]


@lru_cache(maxsize=4096)
def plan_lrm(nest: Nest) -> LrmPlan:
    reads = [[s.step for s in step.sources if isinstance(s, Result)] for step in nest.steps]
    last_use = {source: number for number, sources in enumerate(reads) for source in sources}
    first_use = {source: n for n, sources in reversed(list(enumerate(reads))) for source in sources}
    slots: list[Slot] = []
    slot_of: dict[int, int] = {}
    free: list[int] = []
    for number, step in enumerate(nest.steps[:-1]):
        inner, size = number < nest.reduction, step.type.bytes
        dying = [
            s
            for s in dict.fromkeys(reads[number])
            if last_use[s] == number and slots[slot_of[s]].copies == 1
        ]
        in_place = [
            slot_of[s]
            for s in dying
            if nest.steps[s].type.bytes >= size and number != nest.reduction
        ]
        shared = step.op == "load" or number in reads[-1]
        fitting = [
            s for s in free + in_place if slots[s].inner == inner and slots[s].element_bytes >= size
        ]
        if fitting and not shared:
            slot_of[number] = min(fitting, key=lambda slot: slots[slot].element_bytes)
        else:
            slot_of[number] = len(slots)
            slots.append(Slot(size, inner, 2 if shared else 1))
        free = [slot for slot in free + [slot_of[s] for s in dying] if slot != slot_of[number]]
    return LrmPlan(slots, slot_of, first_use, last_use)
