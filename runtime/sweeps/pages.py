"""A sweep's report: one HTML page that leads with the recommendation."""

import shlex
from typing import Any

from ...hwconfigs.config import HWConfig
from ..report import charts
from ..report.pages import chart, hardware_table, page
from ..report.table import shown
from . import findings, plot
from .designs import Design
from .goals import readable
from .result import SweepResult

_MOST_DESIGNS = 5000  # a page stays quick to open; results.csv has all


def _command(result: SweepResult) -> str:
    """For a sweep that was run from Python. It leaves out what only a file can say."""
    first, columns = result.space.candidates[0], result.space.columns
    models = dict.fromkeys(row["model"] for row in result.rows)
    changed = (
        f"{k}={v}" for k, v in first.base.model_dump().items() if v != getattr(HWConfig(), k)
    )
    varied = [
        f"{columns[key]}={','.join(map(str, values))}" for key, values in first.values.items()
    ]
    flags = {
        "--set": changed,
        "--vary": varied + [link.where for link in first.links.values()],
        "--where": map(str, result.constraints),
    }
    words = (word for flag, items in flags.items() for item in items for word in (flag, item))
    return shlex.join(["npulab", "sweep", *models, *words, "--out", "DIR"])


def _details(result: SweepResult, design: Design, marks: list[str]) -> dict[str, Any]:
    """What the page shows of a design under the pointer."""
    figures = dict.fromkeys((*(each.figure for each in result.axes), "total_power_mw"))
    lines = [
        f"{row['model']}: {', '.join(f'{f} {readable(f, row[f])}' for f in figures if f in row)}"
        for row in design.rows
        if design.runs
    ]
    misses = findings.misses_of(result, design)
    return {
        "marks": marks,
        "config": findings.config_of(result, design).split(", "),
        "lines": lines + (misses or ["It meets the requirement."]),
        "status": "; ".join(misses or marks),
    }


def sweep_page(result: SweepResult) -> str:
    named = {"recommended": result.chosen, "knee": result.knee, "next step": result.next_step}
    first = [design for design in named.values() if design]
    designs = list(dict.fromkeys((*first, *result.front, *result.designs)))[:_MOST_DESIGNS]
    front, (gain, price) = set(result.front), (each.figure for each in result.axes)
    drawn = [design for design in designs if design.runs]
    x = plot.Axis.over([d.joint(price) for d in drawn], plot.LEFT, plot.WIDTH - plot.EDGE)
    y = plot.Axis.over([d.joint(gain) for d in drawn], plot.HEIGHT - plot.BOTTOM, plot.EDGE)
    places = {d: (x.place(d.joint(price)), y.place(d.joint(gain))) for d in drawn}

    def marks(design: Design) -> list[str]:
        names = [name for name, each in named.items() if each is design]
        return names + ["front"] * (design in front) + ["meets"] * design.is_usable

    judged, models = (
        result.chosen or result.nearest,
        dict.fromkeys(row["model"] for row in result.rows),
    )
    more = f" ({_MOST_DESIGNS:,} of them; results.csv has all)" * (
        len(result.designs) > _MOST_DESIGNS
    )
    shown_hw = result.space.machine_at(judged.point) if judged else result.space.base
    return page(
        "sweep",
        title=f"npulab sweep: {', '.join(models)}",
        lead=findings.recommendation(result),
        margins=judged and findings.margin_table(result, judged),
        outlook=findings.outlook(result),
        models=findings.model_table(result, judged or result.designs[0]),
        findings=findings.verdicts(result),
        plot=plot,
        axes=[(price, x), (gain + ", joint" * (len(models) > 1), y)],
        ticks=[[(a.place(t), shown(float(f"{t:.12g}"))) for t in a.ticks()] for a in (x, y)],
        front=" ".join(
            "{},{}".format(*place) for place in sorted(places[d] for d in front if d in places)
        ),
        designs=[{**_details(result, d, marks(d)), "place": places.get(d)} for d in designs],
        all_designs=findings.design_table(result, f"All designs{more}", designs),
        cards=[],
        charts=[
            chart(f"Roofline of {name}", 4, charts.draw_roofline, each)
            for name, each in result.best_reports.items()
        ],
        tables=[hardware_table(shown_hw)],
        command=result.command or _command(result),
    )
