"""A sweep's findings, as sentences, tables and one HTML page."""

import shlex
from typing import Any

from ...hwconfigs.config import HWConfig
from ...hwconfigs.keys import unit_of
from ..report import charts
from ..report.pages import chart, hardware_table, limits_of, page
from ..report.summary import verdict_of
from ..report.table import Quantity, Table, shown
from .result import SweepResult

_MOST_ROWS = 5000  # a page stays quick to open; results.csv has all


def sweep_findings(result: SweepResult) -> list[str]:
    wanted = " and ".join(map(str, result.constraints))
    if result.best is None:
        return [f"No config runs every model{f' with {wanted}' if wanted else ''}."]
    keys = ", ".join(f"{key}={unit_of(key).show(value)}" for key, value in result.best.items())
    goal = f"{'most' if result.goal.sign < 0 else 'least'} {result.goal.figure}{f' with {wanted}' if wanted else ''}"
    lines = [
        f"{name}: {shown(r.fps)} FPS, {r.power_mw:,.0f} mW, {r.area_mm2:.3g} mm². Validation: {verdict_of(r)}. {limits_of(r)}"
        for name, r in result.best_reports.items()
    ]
    return [f"The best config, for the {goal}: {keys}.", *lines]


def sweep_table(result: SweepResult, title: str, rows: list[dict[str, Any]]) -> Table:
    columns, figures = (
        result.space.columns,
        ("fps", "latency_ms", "mac_utilization", "power_mw", "area_mm2"),
    )
    cells = (
        [
            row["model"],
            *(Quantity(row[c], unit_of(k).show(row[c])) for k, c in columns.items()),
            *(row.get(f, "") for f in figures),
            row["status"],
        ]
        for row in rows
    )
    return Table(title, ("model", *columns.values(), *figures, "status"), list(cells))


def sweep_page(result: SweepResult) -> str:
    rows, columns = result.rows, result.space.columns
    best = [
        row
        for row in rows
        if result.best is not None and all(row[columns[k]] == v for k, v in result.best.items())
    ]
    y, x, *_ = [*(objective.figure for objective in result.objectives), "area_mm2", "fps"]
    front = [row for row in rows if row["pareto"]]
    more = f" (the first {_MOST_ROWS:,}; results.csv has all)" * (len(rows) > _MOST_ROWS)
    varied = (
        f"--vary {columns[key]}={','.join(map(str, values))}"
        for key, values in result.space.values.items()
    )
    changed = (
        f"--set {key}={value}"
        for key, value in result.space.base.model_dump().items()
        if value != getattr(HWConfig(), key)
    )
    models = list(dict.fromkeys(row["model"] for row in rows))
    where = (f"--where {shlex.quote(str(constraint))}" for constraint in result.constraints)
    return page(
        title=f"npulab sweep: {', '.join(models)}",
        findings=sweep_findings(result),
        cards=[
            ("points", len(rows)),
            ("fit", sum(row["status"] == "ok" for row in rows)),
            ("meet the constraints", sum(row["meets_constraints"] for row in rows)),
            ("on the front", len(front)),
        ],
        charts=[
            chart("Pareto front", 5, charts.draw_pareto, rows, x, y, best),
            *(
                chart("Roofline of the best config", 4, charts.draw_roofline, r)
                for r in result.best_reports.values()
            ),
        ],
        tables=[
            sweep_table(result, "Pareto front", front),
            sweep_table(result, f"All points{more}", rows[:_MOST_ROWS]),
            hardware_table(result.space.base)._replace(title="The base machine"),
        ],
        command=result.command
        or " ".join(
            ["npulab sweep", *map(shlex.quote, models), *changed, *varied, *where, "--out DIR"]
        ),
    )
