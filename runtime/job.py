"""One model on one machine."""

import logging
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from copy import deepcopy
from functools import partial, wraps
from itertools import chain
from pathlib import Path
from threading import RLock
from typing import TYPE_CHECKING, Any, TypeVar, cast

from ..hwconfigs.config import HWConfig
from ..hwconfigs.errors import NpulabError
from ..hwconfigs.guard import PathLike, guarding
from ..hwconfigs.writing import write_file
from ..isa.program import Program, load_program
from ..isa.types import Array
from ..iss.simulator import Run, Simulator
from . import arguments
from .data import tensors
from .data.images import METADATA_KEY, Preprocessing
from .models.opening import ModelSpec, is_program_folder
from .models.source import ZOO
from .progress import progress_bar
from .report import plots
from .report.model import Report, report_of
from .runs.batches import run_each, team_size
from .runs.frontend import Frontend, Inputs
from .runs.inputs import checked_inputs, synthetic_for
from .runs.run_folder import save_run
from .validation.results import Validation

if TYPE_CHECKING:
    from ..compiler.pipeline import Prepared
    from ..compiler.schedule.plan import ScheduleOptions
    from .validation.check import Failure

log = logging.getLogger("npulab")
Method = TypeVar("Method", bound=Callable[..., Any])


def _exclusive(method: Method) -> Method:
    """Threads take turns, as a job has one set of memories. What the job has read is guarded."""

    @wraps(method)
    def in_turn(job: "Job", *given: Any, **named: Any) -> Any:
        with job._lock, guarding(job._files_read):
            return method(job, *given, **named)

    return cast(Method, in_turn)


class Job:
    """Compiles, runs and validates a model. It can be copied, and shared between threads.

    `model` is an .onnx file, an `onnx.ModelProto`, `zoo:NAME`, `hf:OWNER/NAME`, or a compiled folder.
    `hw` is an `HWConfig`, a preset's name or a hardware file.
    `shapes`, `dims`, `outputs`, `fix` and `ranges` are the flags of those names; `ranges` may be a dict too.
    `preprocessing` changes how photos are prepared.
    With `quantize=False`, a float model runs in fixed point as it is.
    """

    def __init__(
        self,
        model: Any,
        hw: arguments.Machine | None = None,
        *,
        shapes: Mapping[str, Sequence[int]] | None = None,
        dims: Mapping[str, int] | None = None,
        outputs: Sequence[str] = (),
        ranges: PathLike | Mapping[str, tuple[float, float]] | None = None,
        preprocessing: Mapping[str, Any] | None = None,
        quantize: bool = True,
        parallel: str = "auto",
        technology: PathLike | None = None,
        options: "ScheduleOptions | None" = None,
        fix: Mapping[str, Any] | None = None,
    ) -> None:
        self._lock, self._files_read = RLock(), set[Path]()
        self._model, self._preprocessing, self._technology = model, preprocessing, technology
        self._program = load_program(model) if is_program_folder(model) else None
        self._is_folder = self._is_given = self._program is not None
        with guarding(self._files_read):
            self._hw = arguments.machine(
                hw or (self._program.manifest.hw if self._program else None)
            )
            spec = ModelSpec.of(model, shapes, dims, outputs, ranges, fix)
        self._frontend = Frontend(spec, self._hw.cores, quantize, parallel, options)
        self._compile_s = 0.0
        self._forget_results()

    def _forget_results(self) -> None:
        self._simulator: Simulator | None = None
        self._report: Report | None = None
        self._run: Run | None = None
        self.first_failure: Failure | None = None
        self.outputs: dict[str, Array] = {}

    @_exclusive
    def __getstate__(self) -> dict[str, Any]:
        # The kernels reach a run's memories by address, so a copy must make its own.
        return {**vars(self), "_lock": None, "_simulator": None, "_run": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=RLock())

    @_exclusive
    def __deepcopy__(self, memo: dict[int, Any]) -> "Job":
        twin = memo[id(self)] = object.__new__(type(self))
        twin.__setstate__(deepcopy(self.__getstate__(), memo))
        return twin

    def __copy__(self) -> "Job":
        return deepcopy(self)

    @property
    def hw(self) -> HWConfig:
        """The machine. Assign another, and a model is compiled again; a given program is only timed again."""
        return self._hw

    @hw.setter
    @_exclusive
    def hw(self, hw: arguments.Machine) -> None:
        self._hw = arguments.machine(hw)
        self._frontend.use_cores(self._hw.cores)
        self._program = self._program if self._is_given else None
        self._forget_results()

    @property
    @_exclusive
    def input_names(self) -> list[str]:
        if self._program:
            return [tensor.name for tensor in self._program.manifest.inputs]
        return self._frontend.input_names

    @_exclusive
    def lowered(self) -> tuple["Prepared", "ScheduleOptions"]:
        """All that comes before scheduling. Internal: sweeps and the IR dump use it."""
        if self._is_folder:
            raise NpulabError(
                f"{self._model}: is already compiled, and this needs the model itself."
            )
        return self._frontend.prepared(), self._frontend.options()

    @_exclusive
    def compile(self, inputs: Inputs | None = None) -> Program:
        """Compiles once. Sample `inputs` settle symbolic shapes, and widen inferred ranges."""
        if inputs is not None and not isinstance(inputs, Mapping):
            raise NpulabError(
                f"inputs are a dict by name, not a {type(inputs).__name__}. "
                f"Give: {', '.join(self.input_names)}."
            )
        if self._program is None:
            from ..compiler.pipeline import SYNTHETIC_WARNING

            started = time.perf_counter()
            prepared = self._frontend.prepared(inputs)
            self._program = self._frontend.compile_for(self.hw, self._technology)
            manifest = self._program.manifest
            manifest.preprocessing = Preprocessing.of(
                prepared.model.metadata.get(METADATA_KEY), self._preprocessing
            ).model_dump()
            if isinstance(self._model, str) and self._model.startswith(ZOO):
                # Its weights are random, so its outputs never meant anything.
                manifest.warnings = [
                    each for each in manifest.warnings if each != SYNTHETIC_WARNING
                ]
            self._compile_s = time.perf_counter() - started
            for warning in manifest.warnings:
                log.warning("%s: %s", manifest.model, warning)
        return self._program

    @property
    def program(self) -> Program:
        """The compiled program. Assign another, or the same after an edit, to run that."""
        return self.compile()

    @program.setter
    @_exclusive
    def program(self, program: Program) -> None:
        self._program, self._is_given = program, True
        self._forget_results()

    @_exclusive
    def _timed(self, traced: bool) -> Simulator:
        self._simulator = self._simulator or Simulator(self.program, self.hw, traced)
        return self._simulator

    @property
    def simulator(self) -> Simulator:
        return self._timed(traced=False)

    @property
    @_exclusive
    def report(self) -> Report:
        """The figures, under the names that report.json has."""
        if self._report is None:
            self.compile()
            started = time.perf_counter()
            self._report = report_of(self.simulator, self._technology)
            for warning in self._report.warnings[len(self.program.manifest.warnings) :]:
                log.warning("%s", warning)
            self._report.host.compile_s = self._compile_s
            self._report.host.simulate_s = time.perf_counter() - started
        return self._report

    def _checked(self, inputs: Inputs | None) -> dict[str, Array]:
        """The inputs of a run that computes."""
        from ..iss import warming

        warming.begin()
        manifest = self.compile(inputs).manifest
        given = None if inputs is None else checked_inputs(manifest, self._preprocessing, inputs)
        self._timed(traced=True)  # it refuses a bad program before onnx has to load
        return synthetic_for(manifest) if given is None else given

    def _execute(self, inputs: Mapping[str, Array], capture: bool, threads: int = 1) -> Run:
        manifest, report = self.program.manifest, self.report
        started = time.perf_counter()
        if self._run is None or self._run.capture != capture:
            self._run = self.simulator.start(capture)
        run, places = self._run, {region.label: n for n, region in enumerate(manifest.regions)}
        saturated = tensors.write_inputs(run, manifest, inputs)
        with progress_bar("regions", len(places)) as update:
            run.finish(
                lambda label: (
                    update(places[label], manifest.regions[places[label]].name)
                    if label in places
                    else None
                ),
                threads,
            )
        self.outputs = tensors.read_outputs(run, manifest)
        report.host.simulate_s = time.perf_counter() - started
        self._note_saturation(saturated | run.saturated())
        return run

    @_exclusive
    def _note_saturation(self, counts: Mapping[str, int]) -> None:
        self.report.saturated, self.report.validation = dict(counts), None
        for name, count in counts.items():
            log.warning(
                "%d value(s) of '%s' saturated in fixed point; give a wider range with --ranges",
                count,
                name,
            )

    @_exclusive
    def start(self, inputs: Inputs | None = None) -> Run:
        """Memories that hold the inputs, before the first instruction. Internal: the debugger uses it."""
        arrays, run = self._checked(inputs), self.simulator.start(capture=True)
        tensors.write_inputs(run, self.program.manifest, arrays)
        return run

    @_exclusive
    def region_tensors(self, inputs: Inputs | None = None) -> dict[str, Array]:
        """Runs, and gives what every region computed, by the model's tensor names."""
        arrays, manifest = self._checked(inputs), self.program.manifest
        validation = self.report.validation
        run, self.report.validation = self._execute(arrays, capture=True), validation
        return {
            t.name: tensors.read_tensor(run, manifest, t)
            for region in manifest.regions
            for t in region.outputs
        }

    def _check_hazards(self) -> None:
        from ..iss.hazards import check_hazards

        check_hazards(self._timed(traced=True))

    @_exclusive
    def run(
        self,
        inputs: Inputs | None = None,
        *,
        timing_only: bool = False,
        check: bool = False,
        threads: int = 1,
    ) -> dict[str, Array]:
        """The outputs by name, or none if `timing_only`. An input is an array, or a photo's path.

        With `check`, a race, a read of unwritten bytes or an overflow raises a ProgramFault.
        `threads` share the one inference, and change no result.
        """
        team = team_size(arguments.size(threads, "threads"))
        self.compile(inputs)
        if check:
            self._check_hazards()
        if timing_only:
            if inputs is not None:
                checked_inputs(self.program.manifest, self._preprocessing, inputs)
            self.report.validation, self.report.saturated, self.outputs = None, {}, {}
        else:
            run = self._execute(self._checked(inputs), capture=False, threads=team)
            if check:
                run.check_accumulators()
        return self.outputs

    def run_many(
        self, dataset: Iterable[Inputs], *, threads: int = 1
    ) -> Iterator[dict[str, Array]]:
        """Each sample's outputs, in order, whatever the number of threads. The dataset streams.

        A job that is not yet compiled takes its shapes from the first sample, as `run` does.
        """
        samples, totals = iter(dataset), Counter[str]()
        if (first := next(samples, None)) is None:
            return
        with self._lock:
            read = partial(checked_inputs, self.compile(first).manifest, self._preprocessing)
            simulator = self._timed(traced=True)
        count = arguments.size(threads, "threads")
        for outputs, saturated in run_each(simulator, chain([first], samples), read, count):
            totals.update(saturated)
            yield outputs
        self._note_saturation(totals)

    @_exclusive
    def validate(
        self, inputs: Inputs | None = None, *, against: Any = None, threads: int = 1
    ) -> Validation:
        """Runs, and checks the results against the model's own file on ONNX Runtime.

        A compiled folder needs its model as `against`.
        """
        from .runs.evidence import evidence_of
        from .validation.check import Validator

        if self._is_folder and against is None:
            raise NpulabError(
                f"{self._model}: a compiled folder holds no model to validate against. Add --against MODEL."
            )
        team = team_size(arguments.size(threads, "threads"))
        arrays, frontend = self._checked(inputs), self._frontend
        if against is None:
            models, asked = frontend.models(), frontend.spec.outputs
        else:
            models = frontend.models_of(against, self.program.manifest)
            asked = frontend.spec.outputs or None  # type: ignore[assignment]
        self._check_hazards()
        run = self._execute(arrays, capture=True, threads=team)
        run.check_accumulators()
        evidence = evidence_of(run, arrays, self.outputs, self.report.saturated)
        validator = Validator(models, evidence, asked)
        self.report.validation = validation = validator.validate()
        self.first_failure = validator.first_failure
        return validation

    @_exclusive
    def what_if(self) -> list[dict[str, Any]]:
        """What doubling each resource would gain, by compiling and simulating again."""
        from .runs.bottlenecks import doubled

        def program_for(hw: HWConfig) -> Program:
            return (
                self.program
                if self._is_folder
                else self._frontend.compile_for(hw, self._technology)
            )

        self.report.what_if = doubled(self.hw, self.report.cycles, program_for)
        return self.report.what_if

    @_exclusive
    def write_report(self, path: PathLike) -> None:
        """Writes one self-contained .html page, or the tables as .md, .csv or .json."""
        from .report.pages import run_document

        write_file(path, run_document(self.report, self.simulator, Path(path)))

    @_exclusive
    def plot(self, path: PathLike) -> None:
        """Draws cycles per region, and memory and bandwidth over time."""
        plots.save_figure(plots.statistics_figure(self.report, self.simulator), Path(path))

    @_exclusive
    def save(self, folder: PathLike) -> None:
        """Writes program/, report.json, statistics.png, and the last run's outputs/."""
        picture = plots.picture(plots.statistics_figure(self.report, self.simulator), "png")
        save_run(Path(folder), self.program, self.report, self.outputs, picture)

    def __str__(self) -> str:
        from .report.summary import report_text

        return report_text(self.report)

    def _repr_html_(self) -> str:
        from .report.summary import tables_of
        from .report.table import as_html

        return "".join(map(as_html, tables_of(self.report)))
