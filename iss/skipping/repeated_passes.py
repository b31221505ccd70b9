"""Times a long inner loop once, however often the loops around it run. The figures stay exact.

A *pass* is all of a loop's turns. Those of causal attention differ from each other, so none can be skipped, but each head
makes the same pass. One that reaches a turn in the state in which an equal pass did goes on from near that one's end.
"""

from typing import NamedTuple

import numpy as np

from ...isa.costs import Machine
from ...isa.types import Array
from ..loading.decode import Code
from ..loading.operands import Frame
from ..records import ENDLESS, EVERY_CORE, NO_LOOP, REACHES, Record
from ..timing.state import NO_REACH, State, Totals
from .equal_passes import ARE_EQUAL
from .periodicity import UNEVEN
from .repeated_turns import Marks, forget_marks
from .snapshots import last_ends, moved, now_of, pending, snapshot, take_up

_FEWEST_INSTRUCTIONS = 50_000  # a shorter pass is timed sooner than it is compared
# Two passes that begin in different states soon fall into step, though later where a memory refreshes.
_ENTRY_TURNS = (1, 4, 16, 64, 256)
_CHECKS = 8  # of an instruction's addresses take about as long as timing one
_MOST_ALIKE = 4  # passes that are kept for one state


class _Point(NamedTuple):
    """A moment of a pass. `reach` is that since the moment before."""

    state: State
    events: Array
    accounts: Array
    ends: Array
    reach: Array


class RepeatedPasses:
    def __init__(
        self, code: Code, machine: Machine, frame: Frame, state: State, totals: Totals, marks: Marks
    ) -> None:
        self.code, self.machine, self.frame = code, machine, frame
        self.state, self.totals, self.marks = state, totals, marks
        loops, controls = code.loops, code.controls
        is_long = (loops["size"] * loops["trips"] >= _FEWEST_INSTRUCTIONS) & (loops["trips"] > 4)
        # Without work on chip, a loop's cycles go to a region outside it.
        owning = np.append(0, (controls["cycle_class"] < state.sequencers["owning"][0]).cumsum())
        is_long &= (loops["parent"] != NO_LOOP) & (owning[loops["first"]] < owning[loops["end"]])
        marks.is_long[:] = is_long & (controls["core"] == EVERY_CORE).all()
        self.kept: dict[bytes, list[tuple[_Point, _Point]]] = {}
        self.entered: dict[int, list[tuple[bytes, _Point]]] = {}  # for each loop that is under way
        self.outermost = NO_LOOP

    def look(self) -> None:
        """Call it at each Stop.LOOK: the first core begins a turn of a long loop, and its signature is taken."""
        number = int(self.marks.looked[0])
        loop, state = self.code.loops[number], self.state
        # From the last turn, a sequencer may look past the loop for the owner of a cycle.
        depth, last = loop["depth"], loop["trips"] - 2
        turn, signature = state.counters[0, depth], self.marks.signatures[0]
        is_inside = self._has_all_cores(loop, last)
        if (
            turn in _ENTRY_TURNS
            and 2 * turn < last
            and is_inside
            and signature[0] <= len(signature)
        ):
            self._keep_only_those_beside(number)
            key = np.append([number, turn], signature[: signature[0]]).tobytes()
            alike = self.kept.get(key, ())
            if any(self._skip(number, *each, 0) for each in alike):
                turn = last
            else:  # this pass is kept too, so that those like it need no checks
                self.entered.setdefault(number, []).append((key, self._point(loop)))
                self.totals.reach[loop["first"] : loop["end"]] = NO_REACH
                turn = last if any(self._skip(number, *each, _CHECKS) for each in alike) else turn
        if turn >= last:
            self._leave(number, turn == last and self._has_all_cores(loop, last))
        else:
            wanted = min(each for each in (*_ENTRY_TURNS, last) if each > turn)
            state.looks[depth] = min(state.looks[depth], wanted)

    def give_up(self) -> None:
        """Call it at each Stop.PAUSE: some core has left every loop that is under way."""
        for number in reversed(list(self.entered)):
            self._leave(number, False)

    def _has_all_cores(self, loop: Record, last: int) -> bool:
        pcs, counters, depth = self.state.sequencers["pc"], self.state.counters, loop["depth"]
        is_inside = (loop["first"] <= pcs) & (pcs < loop["end"]) & (counters[:, depth] <= last)
        return bool(is_inside.all() and (counters[:, 1:depth] == counters[0, 1:depth]).all())

    def _keep_only_those_beside(self, number: int) -> None:
        """An outermost loop runs once."""
        while (parent := self.code.loops["parent"][number]) != NO_LOOP:
            number = parent
        if number != self.outermost:
            self.outermost, self.kept = number, {}

    def _point(self, loop: Record) -> _Point:
        totals, body = self.totals, slice(loop["first"], loop["end"])
        parts = self.marks.own_events[body], totals.accounts, totals.ends, totals.reach[body]
        return _Point(snapshot(self.state), *map(np.copy, parts))

    def _widen(self, loop: Record, reach: Array) -> None:
        own = self.totals.reach[loop["first"] : loop["end"]]
        own[..., 0] = np.minimum(own[..., 0], reach[..., 0])
        own[..., 1] = np.maximum(own[..., 1], reach[..., 1])

    def _leave(self, number: int, keeps: bool) -> None:
        loop = self.code.loops[number]
        for key, entry in reversed(self.entered.pop(number, [])):
            if keeps:
                alike = self.kept.setdefault(key, [])
                alike[:] = (entry, self._point(loop)), *alike[: _MOST_ALIKE - 1]
            self._widen(loop, entry.reach)

    def _skip(self, number: int, entry: _Point, end: _Point, checks: int) -> bool:
        """It may check so many instructions for each that the earlier pass timed one by one."""
        code, state, totals, loop = self.code, self.state, self.totals, self.code.loops[number]
        given = state.signals["given"] - entry.state.signals["given"]
        rates, body = given[:, 0].copy(), slice(loop["first"], loop["end"])
        steps, checked = np.full((body.stop - body.start, REACHES), UNEVEN), end.reach.copy()
        passes = entry.state, state.counters, self.marks.spans, rates, checked, steps
        are_equal = ARE_EQUAL.bound(code, self.frame, self.machine, *passes)
        stepped = int(end.state.clock["started"][0] - entry.state.clock["started"][0])
        if (given != rates[:, None]).any() or not are_equal(number, checks * stepped):
            return False
        reach = moved(checked, steps * (steps != UNEVEN), state.sizes)
        later, outer = (
            now_of(state) - now_of(entry.state),
            state.counters[:, : loop["depth"]].copy(),
        )
        growth, events = end.events - entry.events, self.marks.own_events[body]
        if (
            reach is None
            or (events >= ENDLESS - growth).any()
            or not take_up(state, end.state, later)
        ):
            return False
        state.counters[:, : loop["depth"]] = outer
        for field in ("given", "completed"):
            state.signals[field] = end.state.signals[field] + given
        for place in pending(state):
            first, last = code.controls[["first_wait", "last_wait"]][state.entries[place]["pc"]]
            state.times[place][: last - first] += rates[code.waits["semaphore"][first:last]]
        events += growth
        totals.accounts[...] += end.accounts - entry.accounts
        totals.ends[...] = last_ends(totals.ends, end.ends, now_of(entry.state), later)
        self._widen(loop, reach)
        forget_marks(state, self.marks, loop["depth"])
        return True
