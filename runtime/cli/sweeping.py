"""sweep and diff."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

from ...hwconfigs.errors import NpulabError, suggest
from . import options as shared
from .jobs import IntegerIo, Objective, schedule_options

_FILE_FORMAT = "npulab-sweep-spec"
_FILE_KEYS = (
    "version",
    "models",
    "hw",
    "set",
    "vary",
    "where",
    "pareto",
    "best",
    "out",
    "workers",
    "scheduler",
    "parallel",
    "shape",
    "dim",
    "outputs",
    "fix",
    "technology",
    "integer_io",
    "objective",
)


def _read_sweep_file(path: Path) -> dict[str, Any]:
    """Its keys are the flags' names. Mappings become KEY=VALUE lists, and paths start from the file."""
    from ...hwconfigs.files import check_format, read_yaml

    keys: dict[str, Any] = {}
    for typed, value in read_yaml(path).items():
        key = {"model": "models", "constraints": "where"}.get(
            name := typed.lower().replace("-", "_"), name
        )
        if key not in _FILE_KEYS:
            raise NpulabError(f"{path}: there is no key '{typed}'. {suggest(key, _FILE_KEYS)}")
        if isinstance(value, dict):
            value = [
                f"{k}={', '.join(map(str, v)) if isinstance(v, list) else v}"
                for k, v in value.items()
            ]
        items = [
            str(item)
            for item in (value if isinstance(value, list) else [value])
            if item is not None
        ]
        keys[key] = [
            str(path.parent / item)
            if key in ("models", "hw", "technology")
            and len(item) < 255
            and (path.parent / item).exists()
            else item
            for item in items
        ]
    if not all(
        item.isdecimal() and len(item) < 5 and int(item) for item in keys.get("workers", ())
    ):
        raise NpulabError(f"{path}: workers: must be a positive whole number.")
    header = {"format": _FILE_FORMAT, "version": (keys.get("version") or [1])[0]}
    check_format(path, header, _FILE_FORMAT, 1)
    return keys


def sweep(
    models: Annotated[
        list[str],
        Argument(metavar="MODEL...", help="Models, or one .yaml file whose keys are these flags."),
    ],
    vary: Annotated[
        list[str] | None,
        Option(metavar="KEY=V1,V2", help="Values, or ranges such as 1MB:16MB:x2 and 8:32:8."),
    ] = None,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="Results go here. The same command resumes.")
    ] = None,
    hw: shared.Hardware = None,
    settings: shared.Settings = None,
    where: Annotated[
        list[str] | None, Option(metavar="'fps >= 1000'", help="A constraint.")
    ] = None,
    pareto: Annotated[
        str | None, Option(metavar="A,B", help="The front's figures. Default: fps,area_mm2.")
    ] = None,
    best: Annotated[
        str | None, Option(metavar="FIGURE", help="Default: area_mm2 with constraints, else fps.")
    ] = None,
    workers: Annotated[
        int | None,
        Option(metavar="N", min=1, max=1024, help="Local processes. Default: one for each CPU."),
    ] = None,
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="A dask.distributed scheduler.")
    ] = None,
    parallel: shared.Parallel = None,
    technology: shared.Technology = None,
    shape: shared.Shapes = None,
    dim: shared.Dims = None,
    outputs: shared.Outputs = None,
    fix: shared.Fixes = None,
    ranges: shared.Ranges = None,
    json: shared.Json = False,
    integer_io: IntegerIo = False,
    objective: Objective = None,
) -> None:
    """Time models on every combination of hardware keys, and validate the best."""
    is_file = len(models) == 1 and models[0].lower().endswith((".yaml", ".yml"))
    file = _read_sweep_file(Path(models[0])) if is_file else {"models": models}

    def one(key: str, flag: Any) -> Any:
        return flag or ",".join(file.get(key, ())) or None

    def many(key: str, flags: list[str] | None) -> list[str]:
        return [*file.get(key, ()), *(flags or ())]

    varied = shared.pairs("--vary", many("vary", vary), "l2m_size=1MB,2MB,4MB")
    if not varied or not one("out", out):
        raise NpulabError("a sweep needs --vary KEY=V1,V2,... and --out DIR.")
    machine = shared.hardware(one("hw", hw), many("set", settings))
    from ..sweeps.space import Space

    Space(machine, varied)  # refuses a bad range before the compiler loads
    from ..sweeps.driver import sweep as run_sweep
    from ..sweeps.pages import sweep_findings, sweep_table

    if (by_host := str(one("integer_io", integer_io) or False).lower()) not in ("true", "false"):
        raise NpulabError(f"{models[0]}: integer_io: must be true or false.")
    options = schedule_options(by_host == "true", one("objective", objective))
    result = run_sweep(
        file.get("models", []), varied, one("out", out), machine, where=many("where", where),
        pareto=shared.names(one("pareto", pareto) or "fps,area_mm2"), best=one("best", best),
        workers=int(one("workers", workers) or 0), scheduler=one("scheduler", scheduler),
        command=shared.command_line(), parallel=one("parallel", parallel) or "auto",
        technology=one("technology", technology), ranges=ranges, options=options,
        **shared.graph_choices(many("shape", shape), many("dim", dim), one("outputs", outputs), many("fix", fix)),
    )  # fmt: skip
    if json:
        shared.print_json(result.content())
    else:
        shared.print_table(
            *sweep_table(result, "Pareto front", [row for row in result.rows if row["pareto"]])
        )
        print(
            "",
            *sweep_findings(result),
            f"wrote {Path(one('out', out), 'results.csv')} and report.html",
            sep="\n",
        )
    if any(
        report.validation and not report.validation.passed
        for report in result.best_reports.values()
    ):
        raise Exit(1)


def diff(
    a: Annotated[Path, Argument(help="A report.json, or the folder that holds one.")],
    b: Path,
    json: shared.Json = False,
) -> None:
    """Show what changed between two reports."""
    from ..report.diff import diff as changes
    from ..report.model import read_report

    found = changes(
        *(read_report(path / "report.json" if path.is_dir() else path) for path in (a, b))
    )
    if json:
        shared.print_json(found)
    for title, rows in () if json else found.items():
        shared.print_table(
            title,
            ("", "a", "b", "b / a"),
            (["-" if cell is None else cell for cell in row.values()] for row in rows),
        )
        print()


COMMANDS: dict[str, Callable[..., None]] = {"sweep": sweep, "diff": diff}
