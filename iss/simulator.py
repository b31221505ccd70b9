"""A program loaded on one machine: timed once, then run on any number of inputs."""

import logging
from collections.abc import Callable, Iterator
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np

from ..hwconfigs.config import HWConfig
from ..hwconfigs.errors import NpulabError, ProgramFault
from ..hwconfigs.units import format_size
from ..isa.costs import ceil_div, machine_of
from ..isa.kinds import Kind, kind_of
from ..isa.parser import parse_program
from ..isa.program import Program, Tensor
from ..isa.table import EXTERNAL, OPCODES, Duty
from ..isa.types import SPARSE, Array, Type
from ..isa.verifier import MAX_EXECUTED, verify
from .decode import Decoded, decode
from .records import NEVER, PROBLEMS, UNKNOWN, Fault

if TYPE_CHECKING:
    from .timing import Timeline
    from .trace import Trace

log = logging.getLogger("npulab")
_ENTRIES_PER_CALL = 100_000  # Python sees Ctrl-C only between calls
_WORK_PER_CALL = 1 << 28  # in MACs, and the like
MEMORIES = ("external memory", "L2M", "probe memory", "the pool", "LRM")


@lru_cache(maxsize=2)
def _decoded(text: str, source: str, kind: Kind) -> Decoded:
    return decode(verify(parse_program(text, source), source, kind), kind)


def _check_target(program: Program, hw: HWConfig) -> None:
    """A compiled program's shares and waits hold only for the cores and engines that it was made for."""
    keys = program.manifest.hw
    if (cores := keys.get("cores", hw.cores)) != hw.cores:
        target = f"{cores} core(s), not {hw.cores}"
    elif program.manifest.pool_bytes and not hw.core_link_bytes:
        target = "cores with a link between their L2Ms, and core_link_bytes is 0"
    elif "lrm_size" not in keys:  # written by hand, for no one machine
        return
    elif (kind := keys.get("kind", "mesh")) != hw.kind:
        target = f"kind={kind}, not {hw.kind}"
    elif hw.requant_lanes and not keys.get("requant_lanes"):
        target = "requant_lanes=0, so it does not wait for an output pipeline"
    elif hw.l2m_results == "written" != keys.get("l2m_results"):
        target = "l2m_results=kept"
    else:
        return
    raise NpulabError(f"{program.source}: was compiled for {target}. Compile it again.")


def _check_packing(decoded: Decoded, source: str, hw: HWConfig) -> None:
    records = decoded.code.records
    needs = {
        ("sparsity", "2:4"): np.isin(records["b"]["type"], list(SPARSE.values())),
        ("weight_compression", "rice"): records["opcode"] == OPCODES["unpack"],
    }
    for (key, word), users in needs.items():
        if getattr(hw, key) != word and users.any():
            raise NpulabError(
                f"{source}:{decoded.instructions[users.argmax()].line}: has packed weights, "
                f"which need {key}={word}. Set that, or compile it again."
            )


class Simulator:
    def __init__(self, program: Program, hw: HWConfig) -> None:
        self.program, self.hw = program, hw
        self.cores = max(1, hw.cores - program.manifest.idle_cores)  # that run the program
        self.machine = machine_of(hw)._replace(cores=self.cores)
        _check_target(program, hw)
        self.decoded = _decoded(program.text, program.source, self.kind)
        _check_packing(self.decoded, program.source, hw)
        self.trace, self.timeline = self.time()

    @property
    def kind(self) -> Kind:
        return kind_of(self.hw)

    @cached_property
    def duty_at_pc(self) -> Array:
        return np.array([instruction.duty for instruction in self.decoded.instructions], np.int8)

    def has_duty(self, *duties: Duty) -> Array:
        """For each entry of the trace, whether its instruction has one of these duties."""
        return np.isin(self.duty_at_pc, duties)[self.trace.pc]

    @staticmethod
    def announce(kernel: Any, what: str) -> None:
        from .jit import needs_compiling

        if needs_compiling(kernel):
            log.warning("compiling the %s for this host, once; the result is cached", what)

    def where(self, number: int) -> str:
        """Names an entry of the trace: its line, engine, core and node."""
        instruction = self.decoded.instructions[self.trace.pc[number]]
        regions = {region.label: region for region in self.program.manifest.regions}
        facts = [f"{self.kind.engines[self.kind.engine_for(instruction.duty)].name} engine"]
        if self.cores > 1:
            facts.append(f"core {self.trace.core[number]}")
        if instruction.region in regions:
            facts.append(f"node '{regions[instruction.region].name}'")
        return f"{self.program.source}:{instruction.line}: {instruction.spec.mnemonic} ({', '.join(facts)})"

    def time(self) -> tuple["Trace", "Timeline"]:
        # Importing Numba takes a second, which compiling or refusing a program should not wait for.
        from .timing import advance, new_timeline
        from .trace import entry_count, new_trace, unroll

        decoded, machine, manifest = self.decoded, self.machine, self.program.manifest
        if stray := next((i for i in decoded.instructions if (i.core or 0) >= self.cores), None):
            raise NpulabError(
                f"{self.program.source}:{stray.line}: is for core {stray.core}, and {self.cores} core(s) run the program. "
                "Lower the number of its .core."
            )
        if entry_count(decoded, machine.cores) > MAX_EXECUTED:
            raise NpulabError(
                f"{self.program.source}: runs more instructions than the limit of {MAX_EXECUTED:,}."
            )
        self.announce(unroll, "timing kernels")
        own_l2m = machine.l2m_size - ceil_div(manifest.pool_bytes, self.cores)
        sizes = np.array(
            [
                manifest.ext_bytes,
                max(0, own_l2m),
                manifest.probe_bytes,
                manifest.pool_bytes,
                machine.lrm_size,
            ]
        )
        trace, signals, frame = new_trace(decoded, machine.cores)
        self.trace = trace
        turns = np.zeros((machine.cores, len(decoded.instructions)), np.int64)
        for first in range(0, len(trace.pc), _ENTRIES_PER_CALL):
            end = min(first + _ENTRIES_PER_CALL, len(trace.pc))
            fault, number = unroll(
                decoded.code, frame, machine, sizes, trace, signals, turns, first, end
            )
            if fault:
                raise self._fault(Fault(fault), number, sizes)
        timeline, engines = new_timeline(trace, decoded.code.controls, machine, self.kind)
        while advance(trace, timeline, engines, machine, _ENTRIES_PER_CALL // machine.cores):
            pass
        if engines.started[0] < len(trace.pc):
            raise ProgramFault(self._deadlock(timeline))
        return trace, timeline

    def _fault(self, fault: Fault, number: int, sizes: Array) -> ProgramFault:
        problem = PROBLEMS.get(fault, "")
        for space, (low, high) in enumerate(self.trace.reach[self.trace.pc[number]]):
            if not problem and (low < 0 or high > sizes[space]):
                problem = (
                    f"out of bounds: it touches byte {low if low < 0 else high - 1:,} of "
                    f"{MEMORIES[space]}, which has {format_size(sizes[space])}"
                )
        compiled_for, keys = self.program.manifest.hw, self.hw.model_dump()
        shrunk = [
            f"{key}={compiled_for[key]}"
            for key in self.kind.capacities
            if int(compiled_for.get(key, 0)) > keys[key]
        ]
        if shrunk:
            problem += f". The program was compiled for {', '.join(shrunk)}: compile it again"
        return ProgramFault(f"{self.where(number)}: {problem}.")

    def _deadlock(self, timeline: "Timeline") -> str:
        trace, lines = self.trace, ["deadlock: no engine can move."]
        waiting = np.flatnonzero((timeline.start == UNKNOWN) & (timeline.issue != UNKNOWN))
        engines = len(self.kind.engines)
        units = trace.core[waiting].astype(np.int64) * engines + timeline.engine[waiting]
        for number in waiting[np.unique(units, return_index=True)[1]][: 2 * engines]:
            edges = trace.edges[trace.first_edge[number] : trace.first_edge[number + 1]]
            blocker = next(e for e in edges if e == NEVER or timeline.done[e] == UNKNOWN)
            cause = "a signal that is never given" if blocker == NEVER else self.where(blocker)
            lines.append(f"{self.where(number)} waits for {cause}.")
        return "\n".join(lines)

    @cached_property
    def _cuts(self) -> list[int]:
        """Cuts the run into calls that are short enough for progress and Ctrl-C."""
        events, pcs = self.trace.events, self.trace.pc
        work = events["macs"] + 16.0 * (
            events["alu_ops"] + events["lrm_bytes"] + events["l2m_bytes"]
        )
        each = work / np.maximum(1, np.bincount(pcs, minlength=len(events))) + 10_000
        calls = np.cumsum(each[pcs[self.timeline.order]]) // _WORK_PER_CALL
        return [0, *(np.flatnonzero(np.diff(calls)) + 1).tolist(), len(pcs)]

    def batches(self, first: int, end: int) -> Iterator[tuple[int, int]]:
        cuts = [first, *(cut for cut in self._cuts if first < cut < end), end]
        return zip(cuts, cuts[1:], strict=False)

    def start(self, capture: bool = False) -> "Run":
        """Fresh memories that hold the weights. With `capture`, region tensors are kept too."""
        return Run(self, capture)


class Run:
    """One set of memories. Write the inputs, `finish`, read the outputs, and repeat."""

    def __init__(self, simulator: Simulator, capture: bool) -> None:
        from .execute import execute, new_workspace  # a timing-only run never needs the kernels
        from .operands import new_frame

        simulator.announce(execute, "simulator's kernels")
        self.simulator, self.capture, self._execute = simulator, capture, execute
        manifest, code = simulator.program.manifest, simulator.decoded.code
        probe_bytes = manifest.probe_bytes if capture else 0
        weights = simulator.program.weights
        try:
            self.space = new_workspace(
                simulator.machine, manifest.ext_bytes, probe_bytes, simulator.trace
            )
            self.space.ext[: manifest.weight_bytes] = weights
        except MemoryError:
            raise NpulabError(
                f"{manifest.model}: its {format_size(manifest.ext_bytes + probe_bytes)} of tensors "
                "do not fit this host's memory. Use --timing-only."
            ) from None
        self.frame = new_frame(code)

    def tensor(self, tensor: Tensor) -> Array:
        """A tensor's integers, in place."""
        memory = self.space.ext if tensor.space == "ext" else self.space.probe
        dtype = Type[tensor.element].numpy
        if 0 in tensor.shape:
            return np.zeros(tensor.shape, dtype)
        return np.ndarray(tensor.shape, dtype, memory.data, tensor.address, tensor.strides)

    def step(self, first: int, end: int) -> None:
        """Runs the instructions from the `first` to start, up to the `end`th."""
        simulator = self.simulator
        entries = simulator.timeline.order[first:end]
        ran = self._execute(
            simulator.decoded.code, self.frame, simulator.trace, entries, self.space, self.capture
        )
        if ran < len(entries):
            raise ProgramFault(
                f"{simulator.where(entries[ran])}: an index is outside its table. Check the inputs."
            )

    def finish(self, progress: Callable[[str], None] | None = None) -> None:
        """Runs the whole program. `progress` gets the label of the region that it has reached."""
        simulator = self.simulator
        self.space.saturated[:] = 0
        for first, end in simulator.batches(0, len(simulator.trace.pc)):
            self.step(first, end)
            if progress and end:
                entries = simulator.timeline.order[first:end]
                duties = simulator.duty_at_pc[simulator.trace.pc[entries]]
                computing = entries[~np.isin(duties, EXTERNAL)]
                for number in computing[-1:]:
                    progress(simulator.decoded.instructions[simulator.trace.pc[number]].region)

    def saturated(self) -> dict[str, int]:
        """How many 32-bit results saturated on the way to each tensor."""
        regions = self.simulator.program.manifest.regions
        names = {r.label: r.outputs[0].name if r.outputs else r.name for r in regions}
        counts: dict[str, int] = {}
        for pc in np.flatnonzero(self.space.saturated):
            instruction = self.simulator.decoded.instructions[pc]
            name = names.get(instruction.region, f"line {instruction.line}")
            counts[name] = counts.get(name, 0) + int(self.space.saturated[pc])
        return counts

    def check_accumulators(self) -> None:
        """Raises a ProgramFault if a sum of the last run overflowed its 32 bits."""
        simulator = self.simulator
        for pc in np.flatnonzero(self.space.saturated):
            if "keep" in simulator.decoded.instructions[pc].operands:
                where = simulator.where(int(np.argmax(simulator.trace.pc == pc)))
                raise ProgramFault(
                    f"{where}: {self.space.saturated[pc]:,} accumulator(s) overflowed. Accumulate in lrm.i64."
                )
