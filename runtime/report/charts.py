"""The charts that only the HTML pages have."""

from typing import Any, NamedTuple

import numpy as np

from ...hwconfigs.config import HWConfig
from ...iss.simulator import Simulator
from ...iss.statistics import busy_over_time
from .model import Report
from .plots import finish, label, microseconds

_BINS = 400


class Roofline(NamedTuple):
    """In MACs a second, and in MACs for each external byte."""

    peak: float
    bandwidth: float  # for reads and writes together
    regions: list[tuple[float, float, int]]  # intensity, speed and cycles

    @staticmethod
    def of(report: Report) -> "Roofline":
        hw = HWConfig(None, **report.hw)
        rates = hw.ext_rd_bw, hw.ext_wr_bw
        bandwidth, regions = max(rates) if hw.ext_bus == "shared" else sum(rates), []
        for region in (region for region in report.regions if region.macs and region.cycles):
            size = max(1, region.ext_read_bytes + region.ext_write_bytes)
            # Its weights may have come during earlier regions. That time is its own too.
            seconds = max(region.cycles / hw.clock, size / bandwidth)
            macs = region.macs - region.skipped_macs
            regions.append((macs / size, macs / seconds, region.cycles))
        return Roofline(hw.mac_units * hw.most_depth_at_once * hw.clock, bandwidth, regions)


def draw_roofline(axes: Any, report: Report) -> None:
    roof = Roofline.of(report)
    peak, ridge = roof.peak / 1e12, roof.peak / roof.bandwidth
    intensity = [point[0] for point in roof.regions]
    macs = report.macs - sum(region.skipped_macs for region in report.regions)
    overall = max(1, macs) / max(1, report.ext_read_bytes + report.ext_write_bytes)
    x = np.array(
        [min([*intensity, overall, ridge]) / 2, ridge, max([*intensity, overall, ridge]) * 2]
    )
    axes.loglog(
        x, np.minimum(peak, x * roof.bandwidth / 1e12), color="black", label="the machine's limit"
    )
    axes.scatter(
        intensity,
        [speed / 1e12 for _, speed, _ in roof.regions],
        s=[20 + 600 * cycles / report.cycles for *_, cycles in roof.regions],
        alpha=0.6,
        label="regions, sized by cycles",
    )
    axes.scatter(
        [overall],
        [max(1e-9, macs / max(1e-9, report.latency_ms) / 1e9)],
        marker="*",
        s=220,
        color="#d55e00",
        label="whole run",
    )
    finish(axes, f"Roofline: {label(report.model, 60)}", "MACs per external byte", "TMAC/s")


def draw_engines(axes: Any, report: Report, simulator: Simulator) -> None:
    cuts, rows, names = (
        np.unique(np.linspace(0, max(1, report.cycles), _BINS + 1).astype(np.int64)),
        [],
        [],
    )
    for core in range(min(simulator.cores, 4)):
        for number, engine in sorted(enumerate(simulator.kind.engines), key=lambda e: e[1].duties):
            rows.append(busy_over_time(simulator, core, number, cuts) / np.diff(cuts))
            names.append(
                f"{f'core {core} ' * (simulator.cores > 1)}{engine.name} {rows[-1].mean():.0%}"
            )
    axes.imshow(
        rows,
        cmap="Blues",
        vmin=0,
        vmax=1,
        aspect="auto",
        interpolation="nearest",
        extent=(0, microseconds(report, cuts[-1]), len(rows) - 0.5, -0.5),
    )
    axes.hlines(np.arange(len(rows) - 1) + 0.5, *axes.get_xlim(), color="white", linewidth=3)
    axes.set_yticks(range(len(rows)), names)
    finish(axes, "Engines (darker is busier)", "µs", "")
