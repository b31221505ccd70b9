"""First-fit allocation in a memory."""

from collections.abc import Iterable, Sequence

from ...isa.costs import round_up

Block = tuple[int, int]  # its first byte, and the one after its last
ALIGNMENT = 64  # the host's cache line, which speeds simulation; given up where it would not fit


def gaps(taken: Iterable[Block], size: int) -> list[Block]:
    free, start = [], 0
    for first, end in (*sorted(taken), (size, size)):
        if first > start:
            free.append((start, first))
        start = max(start, end)
    return free


def lowest_fit(free: Sequence[Block], size: int) -> int | None:
    for first, end in free:
        for address in (round_up(first, ALIGNMENT), first):
            if address + size <= end:
                return address
    return None
