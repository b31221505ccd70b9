"""What a sweep found, as `sweep` returns it and as sweep.json holds it."""

import json
from dataclasses import dataclass, field
from typing import Any

from ..report.model import FIGURES, Report
from ..report.table import Table
from .space import Constraint, Objective, Row, Space

FORMAT, VERSION = "npulab-sweep", 1


@dataclass
class SweepResult:
    """`rows` are those of results.csv. `best` is the chosen config's varied keys, if any met the constraints."""

    space: Space
    constraints: list[Constraint]
    objectives: list[Objective]
    goal: Objective
    rows: list[Row] = field(default_factory=list)
    timed: int = 0
    best: dict[str, Any] | None = None
    best_reports: dict[str, Report] = field(default_factory=dict)
    command: str = ""

    def table(self) -> Table:
        headers = [
            "model",
            *self.space.columns.values(),
            "status",
            *FIGURES,
            "meets_constraints",
            "pareto",
        ]
        return Table(
            "Points", headers, [[row.get(name, "") for name in headers] for row in self.rows]
        )

    def content(self) -> dict[str, Any]:
        best = {
            name: json.loads(report.model_dump_json()) for name, report in self.best_reports.items()
        }
        return {
            "format": FORMAT,
            "version": VERSION,
            "hw": self.space.base.model_dump(),
            "timed": self.timed,
            "rows": self.rows,
            "best": self.best,
            "best_reports": best,
        }
