"""Writes statements, and orders instructions through semaphores.

An instruction that others wait for signals a semaphore of its own, which so counts its runs. Every
wait is for an instruction earlier in the program, so a compiled program cannot deadlock.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from math import prod
from typing import Any, NamedTuple

from ...isa.expr import Int, least, variable
from ...isa.syntax import Indexed, Statement, Wait
from ...isa.table import ALL_CORES, TABLE, Duty
from ...isa.types import Type
from ..nests.caching import cached_property

HALF = "h"  # the name of a loop over the halves of a tile


class Loop(NamedTuple):
    name: str
    trips: int
    serial: int


def vector(place: str, element: Type, address: Int) -> Indexed:
    return Indexed(f"{place}.{element.name}", (address,))


def turn_of(loops: tuple[Loop, ...]) -> Int:
    """How often the innermost loop's body has already run."""
    turn: Int = 0
    for loop in loops:
        turn = turn * loop.trips + variable(loop.name)
    return turn


def trips_of(loops: tuple[Loop, ...]) -> int:
    return prod(loop.trips for loop in loops)


@dataclass(eq=False)
class Op:
    statement: Statement
    loops: tuple[Loop, ...]
    semaphore: str
    line: int  # its place among the statements

    @cached_property
    def duty(self) -> Duty:
        duty = TABLE[self.statement.mnemonic].duty
        assert duty is not None
        return duty

    def wait(self, other: "Op", runs: Int, all_cores: bool = False) -> None:
        if isinstance(runs, int) and runs <= 0:
            return
        other.statement.operands["signal"] = variable(other.semaphore)
        waits, wanted = (
            self.statement.operands.get("wait", ()),
            Wait(ALL_CORES * all_cores + other.semaphore, runs),
        )
        self.statement.operands["wait"] = waits if wanted in waits else (*waits, wanted)

    def shared_loops(self, other: "Op") -> tuple[Loop, ...]:
        return tuple(loop for loop in self.loops if loop in other.loops)

    def after(self, producer: "Op | None", turns_back: int = 0, all_cores: bool = False) -> None:
        """Waits until `producer` has finished this turn of their shared loops, or an earlier one."""
        if producer is None:
            return
        shared = self.shared_loops(producer)
        if trips_of(shared) > turns_back:
            finished = turn_of(shared) + (1 - turns_back)
            self.wait(producer, finished * trips_of(producer.loops[len(shared) :]), all_cores)


class Writer:
    def __init__(self) -> None:
        self.statements: list[Statement] = []
        self.loops: tuple[Loop, ...] = ()
        self.region = ""
        self.condition: Int | None = None
        self.ops: list[Op] = []
        self.declared: dict[str, Statement] = {}

    def line(
        self, mnemonic: str = "", name: str = "", comment: str = "", **operands: Any
    ) -> Statement:
        self.statements.append(Statement(mnemonic, name, operands, comment))
        return self.statements[-1]

    def declare(self, mnemonic: str, name: str, comment: str = "", **operands: Any) -> Int:
        self.declared[name] = self.line(mnemonic, name, comment, **operands)
        return variable(name)

    def op(self, mnemonic: str, semaphore: str, **operands: Any) -> Op:
        operands |= {} if self.condition is None else {"when": self.condition}
        self.ops.append(
            Op(self.line(mnemonic, **operands), self.loops, semaphore, len(self.statements))
        )
        return self.ops[-1]

    def enter_region(self, label: str, comment: str) -> None:
        if label != self.region:
            self.region = label
            self.line(".region", label, comment[:200])

    @contextmanager
    def loop(self, name: str, trips: int) -> Iterator[Int]:
        """Gives the counter. A loop of one trip is left out."""
        if trips == 1:
            yield 0
            return
        self.loops += (Loop(name, trips, len(self.statements)),)
        self.line("loop", name, count=trips)
        yield variable(name)
        self.line("end")
        self.loops = self.loops[:-1]

    @contextmanager
    def when(self, condition: Int | None) -> Iterator[None]:
        """What is written inside does nothing unless `condition`, and any around it, is above 0."""
        outer = self.condition
        if condition is not None:
            self.condition = condition if outer is None else least(outer, condition)
        yield
        self.condition = outer
