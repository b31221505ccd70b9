"""A program loaded on one machine: timed once, then run on any number of inputs."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from ..hwconfigs.common.errors import NpulabError, ProgramFault
from ..hwconfigs.config import HWConfig
from ..hwconfigs.units import format_size
from ..isa.program import Program, Tensor
from ..isa.table import EXTERNAL, OPCODES, Duty
from ..isa.types import Array, Type
from .loading.loaded import Loaded
from .loading.operands import new_frame
from .records import Stop
from .timing.event_loop import ADVANCE, Timeline
from .timing.faults import deadlock_text, fault_text
from .timing.state import State, Totals, new_state, new_totals
from .timing.trace import Trace, new_timeline, unrolled

if TYPE_CHECKING:
    from .kernels.workspace import Workspace

_ENTRIES_PER_CALL = 100_000  # Python sees Ctrl-C only between calls
_WORK_PER_CALL = 1 << 28  # in MACs, and the like
MAX_TRACED = 50_000_000  # instructions
MAX_UNSKIPPED = 2_000_000_000
_FEWEST_TO_SKIP = 200_000  # fewer take less time than loading the kernel that skips


class Simulator(Loaded):
    def __init__(
        self, program: Program, hw: HWConfig, traced: bool = False, skips: bool | None = None
    ) -> None:
        """Times the program. `traced` says that the trace will be asked for, which saves timing it twice.

        `skips` overrides whether loops that repeat are skipped ahead. It changes no figure.
        """
        super().__init__(program, hw)
        self._traced: tuple[Trace, Timeline] | None = None
        self._time(traced, self.entries >= _FEWEST_TO_SKIP if skips is None else skips)

    def _unrolled(self) -> tuple[Trace, Timeline]:
        if self._traced is None:
            self._time(traced=True, skips=False)
        assert self._traced is not None
        return self._traced

    @property
    def trace(self) -> Trace:
        return self._unrolled()[0]

    @property
    def timeline(self) -> Timeline:
        return self._unrolled()[1]

    def has_duty(self, *duties: Duty) -> Array:
        """For each entry of the trace, whether its instruction has one of these duties."""
        return np.isin(self.duty_at_pc, duties)[self.trace.pc]

    def where(self, number: int) -> str:
        """Names an entry of the trace."""
        return self.place(self.trace.pc[number], self.trace.core[number])

    def _check_traceable(self) -> None:
        controls = self.decoded.code.controls
        # Each wait takes room in the trace too.
        room = self.decoded.runs @ (1 + (controls["last_wait"] - controls["first_wait"]) // 8)
        if max(self.entries, room) > MAX_TRACED:
            raise NpulabError(
                f"{self.program.source}: runs {self.entries:,} instructions, and past the limit of "
                f"{MAX_TRACED:,} they can only be timed. Use --timing-only, without --check or --trace."
            )

    def _to_the_end(self, state: State, totals: Totals, line: Timeline, skips: bool) -> int:
        code, started = self.decoded.code, state.clock["started"]
        frame = new_frame(code)
        given = code, frame, self.machine, state, totals, line, _ENTRIES_PER_CALL // self.cores
        if skips:
            from .skipping.repeated_layers import RepeatedLayers
            from .skipping.repeated_passes import RepeatedPasses
            from .skipping.repeated_turns import ADVANCE_AND_SKIP, new_marks

            marks = new_marks(code, self.machine, state, totals)
            passes = RepeatedPasses(code, self.machine, frame, state, totals, marks)
            layers = RepeatedLayers(self.decoded, self.machine, state, totals, marks)
        advance = ADVANCE_AND_SKIP.bound(*given, marks) if skips else ADVANCE.bound(*given)
        while (stop := advance()) not in (Stop.STILL, Stop.FAULT):
            if stop == Stop.LOOK:
                passes.look()
            if stop == Stop.PAUSE:
                passes.give_up()
                layers.pause()
            if started[0] > MAX_UNSKIPPED:
                raise NpulabError(
                    f"{self.program.source}: its loops repeat too little, and it passes the limit of "
                    f"{MAX_UNSKIPPED:,} instructions timed one by one. Time fewer layers, or a smaller shape."
                )
        return stop

    def _time(self, traced: bool, skips: bool) -> None:
        if traced:
            self._check_traceable()
        state = new_state(self.decoded, self.machine, self.kind, self.program.manifest)
        totals, timeline = new_totals(self.decoded, state), new_timeline(np.zeros(0))
        if traced:
            trace, timeline = unrolled(self.decoded, state)
        # A launch ties its loop to the clock, so that turns which look alike need not repeat.
        has_launch = OPCODES["launch"] in self.decoded.code.records["opcode"]
        skips &= not traced and not has_launch and len(self.decoded.code.loops) > 0
        stop = self._to_the_end(state, totals, timeline, skips)
        if stop == Stop.FAULT:
            raise ProgramFault(fault_text(self, state, totals))
        if (state.units["ended"] < state.units["issued"]).any():
            raise ProgramFault(deadlock_text(self, state))
        self.totals: Totals = totals
        self.finishes: Array = state.sequencers["finish"]  # of each core
        self.cycles = int(self.finishes.max())
        self.stepped = int(state.clock["started"][0])  # the instructions that were not skipped
        if traced:
            self._traced = trace, timeline

    @cached_property
    def _cuts(self) -> list[int]:
        """Cuts the run into calls that are short enough for progress and Ctrl-C."""
        events, pcs = self.totals.events, self.trace.pc
        work = events["macs"] + 16.0 * (
            events["alu_ops"] + events["lrm_bytes"] + events["l2m_bytes"]
        )
        each = work / np.maximum(1, np.bincount(pcs, minlength=len(events))) + 10_000
        calls = np.cumsum(each[pcs[self.timeline.order]]) // _WORK_PER_CALL
        return [0, *(np.flatnonzero(np.diff(calls)) + 1).tolist(), len(pcs)]

    def batches(self, first: int, end: int) -> Iterator[tuple[int, int]]:
        cuts = [first, *(cut for cut in self._cuts if first < cut < end), end]
        return zip(cuts, cuts[1:], strict=False)

    @cached_property
    def milestones(self) -> list[tuple[int, int, str]]:
        """The whole run in batches, each with the region that it reaches."""
        order, found = self.timeline.order, []
        for first, end in self.batches(0, len(order)):
            pcs = self.trace.pc[order[first:end]]
            last = pcs[~np.isin(self.duty_at_pc[pcs], EXTERNAL)][-1:]
            found.append(
                (first, end, self.decoded.instructions[last[0]].region if len(last) else "")
            )
        return found

    def start(self, capture: bool = False) -> "Run":
        """Fresh memories that hold the weights. With `capture`, region tensors are kept too."""
        return Run(self, capture)


class Run:
    """One set of memories. Write the inputs, `finish`, read the outputs, and repeat."""

    def __init__(self, simulator: Simulator, capture: bool) -> None:
        from .computing import warming
        from .kernels.workspace import new_workspace

        self.trace = simulator.trace  # first, as it refuses a run that is too long
        warming.wait()
        self.simulator, self.capture, self._kernel = simulator, capture, warming.EXECUTE
        manifest = simulator.program.manifest
        probe_bytes = manifest.probe_bytes if capture else 0
        weights = simulator.program.weights
        try:
            self.space = new_workspace(
                simulator.machine, manifest.ext_bytes, probe_bytes, simulator.totals
            )
            self.space.ext[: manifest.weight_bytes] = weights
        except MemoryError:
            raise NpulabError(
                f"{manifest.model}: its {format_size(manifest.ext_bytes + probe_bytes)} of tensors "
                "do not fit this host's memory. Use --timing-only."
            ) from None
        # The host's own copy of the inputs that lie in L2M, where a run may overwrite them.
        self._arriving = [c for t in manifest.inputs if t.at_start for c in manifest.copies(t)]
        self._given = np.zeros_like(self.space.l2m) if self._arriving else self.space.l2m
        self._execute = self._bound(self.space)
        self._team: list[tuple[Workspace, Callable[[int, int], int]]] = []

    def _bound(self, space: "Workspace") -> Callable[[int, int], int]:
        code, order = self.simulator.decoded.code, self.simulator.timeline.order
        return self._kernel.bound(code, new_frame(code), self.trace, order, space, self.capture)

    def tensor(self, tensor: Tensor) -> Array:
        """A tensor's integers, in place."""
        memory = getattr(self.space, tensor.space)
        if tensor.space == "l2m":
            memory = (self._given if tensor.at_start else memory)[tensor.core]
        dtype = Type[tensor.element].numpy
        if 0 in tensor.shape:
            return np.zeros(tensor.shape, dtype)
        return np.ndarray(tensor.shape, dtype, memory.data, tensor.address, tensor.strides)

    def _deliver(self, space: "Workspace") -> None:
        for tensor in self._arriving:
            span = tensor.core, slice(*tensor.span())
            space.l2m[span] = self._given[span]

    def step(self, first: int, end: int) -> None:
        """Runs the instructions from the `first` to start, up to the `end`th."""
        order = self.simulator.timeline.order
        if not first:
            self._deliver(self.space)
        if (reached := self._execute(first, end := min(end, len(order)))) < end:
            raise ProgramFault(
                f"{self.simulator.where(order[reached])}: an index is outside its table. Check the inputs."
            )

    @contextmanager
    def _helped(self, threads: int) -> Iterator[None]:
        """Other threads go through the program beside this one, and each takes its part of every step."""
        from concurrent.futures import ThreadPoolExecutor

        from .kernels.workspace import team_of

        if len(self._team) != threads:
            self._team = [(space, self._bound(space)) for space in team_of(self.space, threads)]
        alone, (team, (own, *others)) = self._execute, zip(*self._team, strict=True)
        for space in team:
            space.steps[:] = space.cut[:] = space.saturated[:] = 0
            self._deliver(space)
        with ThreadPoolExecutor(len(others)) as pool:
            try:
                # Each ends at an instruction's start if this thread gives up, so it needs no batches.
                for other in others:
                    pool.submit(other, 0, len(self.trace.pc))
                self._execute = own
                yield
            except BaseException:
                team[0].steps[0] = -1
                raise
            finally:
                self._execute = alone
        self.space.saturated[:] += sum(space.saturated for space in team[1:])

    def finish(self, progress: Callable[[str], None] | None = None, threads: int = 1) -> None:
        """Runs the whole program. `progress` gets the label of the region that it has reached."""
        self.space.saturated[:] = 0
        self._deliver(self.space)  # for a program without instructions too
        with self._helped(threads) if threads > 1 else nullcontext():
            for first, end, region in self.simulator.milestones:
                self.step(first, end)
                if progress:
                    progress(region)

    def finish_disturbed(self) -> None:
        """Runs the whole program with each result that saturates changed. It keeps the counts of the run before."""
        counts, self.space.disturbs[0] = self.space.saturated.copy(), 1
        try:
            self.finish()
        finally:
            self.space.saturated[:], self.space.disturbs[0] = counts, 0

    def saturated(self) -> dict[str, int]:
        """How many results saturated on the way to each tensor."""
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
