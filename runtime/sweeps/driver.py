"""Runs a sweep: what is not yet stored is timed, then ranked, and the best point is validated."""

import hashlib
import json
import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ...compiler.graph.ir import SHAPES_ONLY, Graph, distinct
from ...hwconfigs.config import HWConfig
from ...hwconfigs.errors import NpulabError
from ...hwconfigs.files import PathLike
from ...hwconfigs.guard import Guard, guarding, has_format
from ...hwconfigs.technology import read_technology
from ...hwconfigs.writing import Drafts, replacing
from .. import arguments
from ..data.tensors import file_names
from ..job import Job
from ..models.opening import is_program_folder
from ..progress import progress_bar
from ..report.table import as_csv, as_markdown
from ..runs.run_folder import retire_run
from .executors import pool_for
from .pages import sweep_page
from .result import FORMAT, SweepResult
from .space import Constraint, Objective, Row, Space, pareto_front
from .store import Store
from .worker import code_version, pack, time_point

log = logging.getLogger("npulab")
PAGE_MARK = "npulab"  # every page that npulab writes names it


class _Task(NamedTuple):
    data: bytes
    digest: str


def _digest(graph: Graph, *others: object) -> str:
    described = [(node.op, node.inputs, node.outputs, node.attributes) for node in graph.nodes]
    digest = hashlib.sha256(
        repr((described, graph.inputs, graph.outputs, graph.opsets, others)).encode()
    )
    for name, array in graph.constants.items():
        digest.update(
            f"{name}{array.shape}{array.dtype}".encode()
            + np.ascontiguousarray(distinct(array)).tobytes()
        )
    return digest.hexdigest()


class _Sweep:
    def __init__(
        self, models: Mapping[str, Any], space: Space, store: Store, choices: Mapping[str, Any]
    ) -> None:
        self.models, self.space, self.store, self.choices = models, space, store, choices
        self.tasks: dict[tuple[str, int], _Task] = {}
        self.shapes_only: set[str] = set()
        for process_nm in space.values.get("process_nm", [space.base.process_nm]):
            technology = read_technology(process_nm, choices.get("technology"))
        # Only the share of a batch that each core gets can change what is lowered.
        for name in models:
            for cores in space.values.get("cores", [space.base.cores]):
                machine = HWConfig(cores=cores)
                prepared, options = Job(models[name], machine, **choices).lowered()
                digest = _digest(prepared.model, prepared.lowered.fixed_point, options, technology)
                self.tasks[name, cores] = _Task(
                    pack((prepared.lowered, options, technology)), digest
                )
                self.shapes_only |= {name} if SHAPES_ONLY in prepared.model.metadata else set()

    def job(self, name: str, point: Mapping[str, int]) -> Job:
        return Job(self.models[name], self.space.base.replace(**point), **self.choices)

    def entry(self, name: str, point: Mapping[str, int]) -> tuple[str, _Task, dict[str, int]]:
        keys = self.space.keys_at(point)
        task = self.tasks[name, keys["cores"]]
        return (
            hashlib.sha256(repr((task.digest, keys, code_version())).encode()).hexdigest()[:32],
            task,
            keys,
        )

    def missing(self) -> Iterator[tuple[str, dict[str, int]]]:
        points = (
            (name, point) for name in self.models for point in self.space.points(for_speed=True)
        )
        return (pair for pair in points if self.entry(*pair)[0] not in self.store.points)

    def time_missing(self, workers: int | None, scheduler: str | None) -> int:
        total, count = len(self.models) * self.space.size, sum(1 for _ in self.missing())
        if count < total:
            log.info("%d of %d points are stored already", total - count, total)
        if not count:
            return 0
        running: dict[Future[dict[str, Any]], tuple[str, str, dict[str, int]]] = {}
        with (
            pool_for(workers, scheduler) as (executor, width, check),
            progress_bar("points", total) as update,
        ):
            finished = total - count

            def collect(until: int) -> None:
                nonlocal finished
                while len(running) > until:
                    if not (done := wait(running, 1, FIRST_COMPLETED).done):
                        check()
                    for future in done:
                        self.store.add(*running.pop(future), future.result())
                        update(finished := finished + 1, "")

            for name, point in self.missing():
                key, task, keys = self.entry(name, point)
                running[executor.submit(time_point, task.data, keys, code_version())] = (
                    key,
                    name,
                    point,
                )
                collect(width - 1)
            collect(0)
        return count

    def row(self, name: str, point: Mapping[str, int], constraints: Iterable[Constraint]) -> Row:
        row = {
            "model": name,
            **{self.space.columns[key]: value for key, value in point.items()},
            **self.store.points[self.entry(name, point)[0]],
        }
        return {
            **row,
            "meets_constraints": row["status"] == "ok" and all(c.holds(row) for c in constraints),
            "pareto": False,
        }


def _rank(result: SweepResult, by_model: list[list[Row]]) -> None:
    for rows in by_model:
        for row in pareto_front(
            [row for row in rows if row["meets_constraints"]], result.objectives
        ):
            row["pareto"] = True
    # A machine must serve every model, and is judged by its worst.
    usable = [
        (max(map(result.goal.cost, rows)), sum(row["latency_ms"] for row in rows), number)
        for number, rows in enumerate(zip(*by_model, strict=True))
        if all(row["meets_constraints"] for row in rows)
    ]
    if usable:
        result.best = {
            key: by_model[0][min(usable)[2]][column] for key, column in result.space.columns.items()
        }


def _retire_best(drafts: Drafts, out: Path) -> None:
    """What an earlier sweep chose there, which may be no design of this one."""
    for folder in filter(Path.is_dir, (out / "best").glob("*")):
        retire_run(drafts, folder, out)
        if has_format(folder / "report.html", PAGE_MARK):
            drafts.retire(folder / "report.html", out)


def _check_folder(out: Path) -> None:
    guard = Guard()
    guard.check(out / "sweep.json", format=FORMAT)
    guard.check(out / "report.html", format=PAGE_MARK)
    guard.check(out / "points.jsonl", format=FORMAT)
    guard.check(out / "results.csv", format="meets_constraints")
    guard.check(out / "results.md", format="## Points")


@guarding()
def sweep(
    models: Any,
    vary: Mapping[str, Any],
    out: PathLike,
    hw: arguments.Machine | None = None,
    *,
    where: Sequence[str] = (),
    pareto: Sequence[str] = ("fps", "area_mm2"),
    best: str | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    command: str = "",
    **choices: Any,
) -> SweepResult:
    """Times every model on every combination in `vary`. `choices` are `Job`'s keywords.

    The best point has the least area of those that meet `where`, or without constraints the most FPS.
    """
    listed, out = list(models) if isinstance(models, list | tuple) else [models], Path(out)
    named = {
        str(model) if isinstance(model, str | Path) else f"model{n}": model
        for n, model in enumerate(listed)
    }
    if not named or any(map(is_program_folder, listed)):
        raise NpulabError(
            "a sweep compiles each point, so it needs one or more models, and no compiled folder."
        )
    space = Space(arguments.machine(hw), vary)
    goal = Objective.parse(best or ("area_mm2" if where else "fps"), space)
    result = SweepResult(
        space,
        [Constraint.parse(text, space) for text in arguments.texts(where)],
        [Objective.parse(text, space) for text in arguments.names(pareto)],
        goal,
        command=command,
    )
    _check_folder(out)
    state = _Sweep(named, space, Store(out / "points.jsonl"), choices)
    try:
        result.timed = state.time_missing(arguments.size(workers or 0, "workers"), scheduler)
    except BrokenExecutor:
        raise NpulabError(
            "a worker process died, perhaps for lack of memory. Run the same command again to go on."
        ) from None
    by_model = [
        [state.row(name, point, result.constraints) for point in space.points()] for name in named
    ]
    result.rows = [row for rows in by_model for row in rows]
    _rank(result, by_model)
    with replacing() as drafts:
        _retire_best(drafts, out)
        drafts.write(out / "results.csv", as_csv(result.table()))
        drafts.write(out / "results.md", as_markdown(result.table()))
    for name, stem in file_names(list(named)).items() if result.best is not None else ():
        job = state.job(name, result.best or {})
        if name not in state.shapes_only:
            job.validate()
        job.what_if()
        job.save(out / "best" / stem)
        job.write_report(out / "best" / stem / "report.html")
        result.best_reports[name] = job.report
    with replacing() as drafts:
        drafts.write(out / "sweep.json", json.dumps(result.content(), indent=1))
        drafts.write(out / "report.html", sweep_page(result))
    return result
