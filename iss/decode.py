"""Verified instructions to arrays, once for each program and kind of machine."""

from dataclasses import dataclass
from math import prod
from typing import Any, NamedTuple

import numpy as np

from ..isa.bound import Element, Grid, Instruction, Loop, Vector, View, semaphore_of
from ..isa.expr import Expr, Int
from ..isa.kinds import Kind
from ..isa.table import CLASS_DUTIES, CORE, EXTERNAL, LANES, OPCODES, PE_LANES
from ..isa.types import Array
from .records import (
    BUS,
    CONTROL,
    COUNTERS,
    EVERY_CORE,
    INSTRUCTION,
    LOOP,
    LRM,
    NO_LOOP,
    NO_SIGNAL,
    PATCH,
    SEMAPHORE,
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
    trips: Array  # of each instruction's loops, outermost first
    loops: Array
    semaphores: Array


@dataclass(frozen=True)
class Decoded:
    instructions: list[Instruction]
    code: Code
    semaphores: list[str]
    labels: list[str]  # of the regions, as the text first names them
    runs: Array  # how often a core that has an instruction runs it

    def entries(self, cores: int) -> int:
        """The instructions that all cores run."""
        return int(self.runs @ np.where(self.code.controls["core"] == EVERY_CORE, cores, 1))


def _offsets(dtype: np.dtype[Any], prefix: str = "", start: int = 0) -> dict[str, int]:
    words = {}
    for name, (field, offset, *_) in (dtype.fields or {}).items():
        words[prefix + name] = start + offset // 8
        words.update(_offsets(field, f"{prefix}{name}.", start + offset // 8))
    return words


WORD = _offsets(INSTRUCTION)
_WORDS = INSTRUCTION.itemsize // 8
_ACTIONS = {"/": Action.DIVIDE, "%": Action.REMAINDER, "min": Action.MIN, "max": Action.MAX}
_CLASS_OF = {duty: n for n, duties in enumerate(CLASS_DUTIES.values()) for duty in duties}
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
        for word, value in enumerate(values, WORD[field] + skip):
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


def _loops(instructions: list[Instruction], regions: list[int]) -> tuple[Array, list[int]]:
    """The table of loops, and each instruction's innermost."""
    bodies: dict[Loop, list[int]] = {}
    for pc, instruction in enumerate(instructions):
        for loop in instruction.loops:
            bodies.setdefault(loop, []).append(pc)
    numbers, rows = {loop: number for number, loop in enumerate(bodies)}, []
    for loop, body in bodies.items():
        around = instructions[body[0]].loops
        depth, own = around.index(loop) + 1, regions[body[0] : body[-1] + 1]
        parent = numbers[around[depth - 2]] if depth > 1 else NO_LOOP
        size = sum(prod(each.trips for each in instructions[pc].loops[depth:]) for pc in body)
        has_dma = any(instructions[pc].duty in EXTERNAL for pc in body)
        spans = body[0], body[-1] + 1, loop.trips, depth, parent, size, min(own), max(own) + 1
        rows.append((*spans, has_dma))
    innermost = [numbers[each.loops[-1]] if each.loops else NO_LOOP for each in instructions]
    return np.array(rows, LOOP), innermost


def _semaphores(controls: Array, count: int) -> Array:
    table, signalling = np.zeros(count, SEMAPHORE), controls[controls["signal"] != NO_SIGNAL]
    signals, cores = signalling["signal"], table["core"]
    table["engine"][signals] = signalling["engine"]
    cores[:] = EVERY_CORE
    cores[signals] = signalling["core"]
    cores[signals[cores[signals] != signalling["core"]]] = EVERY_CORE  # where they do not agree
    return table


def decode(instructions: list[Instruction], kind: Kind) -> Decoded:
    decoder = _Decoder(len(instructions))
    semaphores, labels = dict[str, int](), dict[str, int]()
    regions = [labels.setdefault(each.region, len(labels)) for each in instructions]
    loops, innermost = _loops(instructions, regions)
    engines = {duty: number for number, each in enumerate(kind.engines) for duty in each.duties}
    rows, waits, trips = [], list[tuple[int, ...]](), list[int]()
    for pc, instruction in enumerate(instructions):
        names = [CORE, *(loop.name for loop in instruction.loops)]
        decoder.counters = {name: index for index, name in enumerate(names)}
        patch, wait, duty = len(decoder.patches), len(waits), instruction.duty
        decoder.instruction(pc, instruction)
        for condition in instruction.waits:
            name, all_cores = semaphore_of(condition)
            semaphore = semaphores.setdefault(name, len(semaphores))
            waits.append((semaphore, all_cores, *decoder.expression(condition.times)))
        name = instruction.signal
        signal = semaphores.setdefault(name, len(semaphores)) if name else NO_SIGNAL
        core = EVERY_CORE if instruction.core is None else instruction.core
        unit = core, engines[duty], instruction.uses_pool, signal
        place = regions[pc], _CLASS_OF[duty], innermost[pc], len(instruction.loops)
        rows.append((*unit, *place, patch, len(decoder.patches), wait, len(waits), len(trips)))
        trips += [each.trips for each in instruction.loops]
    controls = np.array(rows, CONTROL)
    code = Code(
        decoder.words.view(INSTRUCTION).reshape(-1),
        controls,
        np.array(decoder.patches, PATCH),
        np.array(waits, WAIT),
        np.array(decoder.steps, STEP),
        np.array(trips, np.int64),
        loops,
        _semaphores(controls, len(semaphores)),
    )
    runs = np.array([prod(loop.trips for loop in each.loops) for each in instructions], np.int64)
    return Decoded(instructions, code, list(semaphores), list(labels), runs)
