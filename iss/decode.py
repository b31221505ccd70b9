"""Verified instructions to arrays, once for each program and kind of machine."""

from dataclasses import dataclass
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from ..isa.bound import Element, Grid, Instruction, Vector, View, semaphore_of
from ..isa.expr import Expr, Int
from ..isa.kinds import Kind
from ..isa.table import CORE, LANES, OPCODES, PE_LANES
from ..isa.types import Array
from .records import (
    BUS,
    CONTROL,
    COUNTERS,
    EVERY_CORE,
    INSTRUCTION,
    LRM,
    PATCH,
    STEP,
    WAIT,
    WINDOW,
    Action,
)


class Code(NamedTuple):
    records: Array  # INSTRUCTION: the operands that never change
    controls: Array  # CONTROL: each record's engine, loops and semaphores
    patches: Array  # PATCH: the operands that do
    waits: Array
    steps: Array
    trips: Array


@dataclass(frozen=True)
class Decoded:
    instructions: list[Instruction]
    code: Code
    sequence: Array  # the instructions in the order that a sequencer issues them
    semaphores: list[str]


def _offsets(dtype: np.dtype[Any], prefix: str = "", start: int = 0) -> dict[str, int]:
    words = {}
    for name, (field, offset, *_) in (dtype.fields or {}).items():
        words[prefix + name] = start + offset // 8
        words.update(_offsets(field, f"{prefix}{name}.", start + offset // 8))
    return words


_WORD = _offsets(INSTRUCTION)
_WORDS = INSTRUCTION.itemsize // 8
_ACTIONS = {"/": Action.DIVIDE, "%": Action.REMAINDER, "min": Action.MIN, "max": Action.MAX}
_VIEW_FIELDS = {"dst": "tensor", "src": "source", "index": "index"}


class _Decoder:
    def __init__(self, count: int) -> None:
        self.words = np.zeros((count, _WORDS), np.int64)
        self.row: dict[int, int] = {}
        self.patches: list[tuple[int, int, int]] = []
        self.steps: list[tuple[int, int]] = []
        self.counters: dict[str, int] = {}

    def expression(self, value: Int) -> tuple[int, int]:
        first = len(self.steps)
        self.steps.append((Action.PUSH, value if isinstance(value, int) else value.constant))
        for term, factor in value.terms.items() if isinstance(value, Expr) else ():
            if isinstance(term, str):
                self.steps.append((Action.ADD_COUNTER, factor * COUNTERS + self.counters[term]))
            else:
                self.expression(term.left)
                self.expression(term.right)
                self.steps += [(_ACTIONS[term.op], 0), (Action.ADD_SCALED, factor)]
        return first, len(self.steps)

    def put(self, field: str, *values: Int, skip: int = 0) -> None:
        for word, value in enumerate(values, _WORD[field] + skip):
            if isinstance(value, Expr):
                self.patches.append((word, *self.expression(value)))
            else:
                self.row[word] = value

    def view(self, field: str, view: View) -> None:
        self.put(field, view.space, view.type, view.base, view.fill, view.clamp, len(view.shape))
        self.put(f"{field}.shape", *view.shape)
        self.put(f"{field}.strides", *view.strides)

    def element(
        self,
        element: Element,
        active: tuple[Int, ...],
        each: tuple[Int, ...],
        field: str = "element",
    ) -> None:
        self.view("source" if field == "window" else "tensor", element.view)
        self.put(f"{field}.at", *element.origins)
        self.put(f"{field}.divisor", *element.divisors)
        unused = len(LANES) - len(PE_LANES) - len(each)
        self.put(f"{field}.count", *active, *[1] * unused, *each)
        for name, (axis, step) in element.lanes.items():
            lane = LANES.index(name) + (0 if name in PE_LANES else unused)
            self.put(f"{field}.axis", axis, skip=lane)
            self.put(f"{field}.step", step, skip=lane)

    def instruction(self, number: int, instruction: Instruction) -> None:
        spec, operands = instruction.spec, instruction.operands
        self.row = {}
        self.put(
            "opcode", OPCODES[spec.computes_as or spec.mnemonic], spec.family, instruction.duty
        )
        self.put("work", *spec.work)
        if "when" not in operands:
            self.put("when", 1)
        for key, value in operands.items():
            if isinstance(value, Vector):
                if value.place == "lrm":
                    self.put(key, LRM, value.type, value.address + operands["on"].base)
                else:
                    self.put(key, BUS, value.type, value.address)
            elif isinstance(value, Grid):
                prefix = "from_" if key == "from" else ""
                self.put(f"{prefix}grid", *value.shape)
                self.put(f"{prefix}active", *value.active)
                if key == "on":
                    self.put("pitch", value.pitch, value.base)
            elif isinstance(value, Element) and key == "b":
                groups = (operands["on"].active[0], 1, 1, 1)
                self.element(value, groups, (operands["k"], operands["n"]))
                self.put("b.type", value.view.type)
            elif isinstance(value, Element) and key == "a":
                self.element(value, operands["on"].active, operands["each"], "window")
                self.put("a", WINDOW, value.view.type, 0)
            elif isinstance(value, Element):
                self.element(value, operands["on"].active, operands["each"])
            elif isinstance(value, View):
                self.view(_VIEW_FIELDS[key], value)
            elif isinstance(value, tuple):
                if key != "each":
                    self.put("element.at" if key == "at" else key, *value)
            elif value is not None:
                self.put(f"{key}.address" if key in ("a", "b", "c") else key, value)
        target = operands.get("dst")
        target = target.view if isinstance(target, Element) else target
        if isinstance(target, View) and target.shadow:
            self.view("shadow", target.shadow)
        self.words[number, list(self.row)] = list(self.row.values())


def _sequence(instructions: list[Instruction], numbers: list[int], depth: int) -> Array:
    parts = [np.zeros(0, np.int32)]
    for loop, members in groupby(numbers, lambda n: instructions[n].loops[depth : depth + 1]):
        if loop:
            parts.append(np.tile(_sequence(instructions, list(members), depth + 1), loop[0].trips))
        else:
            parts.append(np.fromiter(members, np.int32))
    return np.concatenate(parts)


def decode(instructions: list[Instruction], kind: Kind) -> Decoded:
    decoder = _Decoder(len(instructions))
    semaphores: dict[str, int] = {}
    controls, waits, trips = [], list[tuple[int, ...]](), list[int]()
    for number, instruction in enumerate(instructions):
        names = [CORE, *(loop.name for loop in instruction.loops)]
        decoder.counters = {name: index for index, name in enumerate(names)}
        patch, wait, loop = len(decoder.patches), len(waits), len(trips)
        decoder.instruction(number, instruction)
        for condition in instruction.waits:
            name, all_cores = semaphore_of(condition)
            semaphore = semaphores.setdefault(name, len(semaphores))
            waits.append((semaphore, all_cores, *decoder.expression(condition.times)))
        trips += [each.trips for each in instruction.loops]
        name = instruction.signal
        signal = semaphores.setdefault(name, len(semaphores)) if name else -1
        spans = (patch, len(decoder.patches), wait, len(waits), loop, len(trips))
        core = EVERY_CORE if instruction.core is None else instruction.core
        engine = kind.engine_for(instruction.duty)
        controls.append((core, engine, instruction.uses_pool, signal, *spans))
    code = Code(
        decoder.words.view(INSTRUCTION).reshape(-1),
        np.array(controls, CONTROL),
        np.array(decoder.patches, PATCH),
        np.array(waits, WAIT),
        np.array(decoder.steps, STEP),
        np.array(trips, np.int64),
    )
    sequence = _sequence(instructions, list(range(len(instructions))), 0)
    return Decoded(instructions, code, sequence, list(semaphores))
