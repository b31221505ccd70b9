"""Area and energy."""

from pathlib import Path

import pytest

from npulab.compiler.graph.ir import to_onnx
from npulab.hwconfigs.keys import keys_of, unit_of, words_of
from npulab.hwconfigs.technology import BUILT_IN, read_technology
from npulab.iss.pricing.area import area_mm2
from npulab.runtime import HWConfig, Job, NpulabError, QuantConfig
from npulab.runtime.report.model import read_report

from testkit.measured.errors import MESH_POWER_MW
from testkit.measured.files import rows_of
from testkit.models.graphs import Net, quantized
from testkit.models.packing import reweighted

RELEASE = Path(__file__).parents[1] / "releases" / "8b7b279"
MACHINES = {
    "mesh": HWConfig(
        "qc-n", launch_ns=500, requant_lanes=1, cores=2, core_link_bytes=4, l2m_size="64kB"
    ),
    "matrix": HWConfig(
        "gemmini",
        launch_ns=500,
        weight_buffers=1,
        l2m_results="written",
        unfinished_sums="held",
        clock="400MHz",
    ),
}
# What less of is faster. For every other number, more is.
DELAYS = ("l2m_word_bytes",)
# Another word of these is no faster.
BEST_WORDS = ("split", "dmas", "stored")
# They change no run, and have their prices between runs. See tests/runtime/products.
OF_SLEEP = ("sleep", "l2m_asleep")


@pytest.fixture(scope="module")
def job():
    """Sparse 4-bit products with windows, a table, a division and 16-bit operands."""
    net = Net()
    x = net.node("Sigmoid", net.conv(net.input("x", 1, 8, 24, 24), "first", 32, 3))
    x = net.node("Softmax", net.conv(x, "second", 32, 3), axis=1)
    config = QuantConfig("A16W4", tuning="none")
    return Job(to_onnx(quantized(reweighted(net.graph(x)), config)), parallel="split")


def changes(hw):
    for key in keys_of(hw.kind):
        value = getattr(hw, key)
        if key.startswith("ext_") or key in ("dram", "kind", "process_nm", *OF_SLEEP):
            continue
        if words_of(key):
            yield from (
                (key, word) for word in words_of(key) if word != value and value not in BEST_WORDS
            )
        elif unit_of(key).name in ("cycles", "ns") or key in DELAYS:
            yield key, value // 2
        elif (hw.kind, key) != ("matrix", "macs_per_pe"):
            yield key, 2 * value or 4
    yield from [("l2m_port_bytes", 0)] * (hw.kind == "matrix")


@pytest.mark.parametrize("kind", MACHINES)
def test_every_improvement_of_any_key_costs_area(kind):
    hw, table = MACHINES[kind].replace(core_link_bytes=4), read_technology(16)
    decoding = hw.replace(weight_compression="rice", unpack_bytes=2)
    for key, value in changes(hw):
        hw = decoding if key == "unpack_bytes" else MACHINES[kind].replace(core_link_bytes=4)
        assert area_mm2(hw.replace(**{key: value}), table) > area_mm2(hw, table), key


@pytest.mark.parametrize("kind", MACHINES)
def test_no_change_that_lowers_the_run_time_is_free(job, kind):
    job.hw = hw = MACHINES[kind]
    before, faster = job.report, set()
    others = [("kind", other) for other in MACHINES if other != kind] + [("process_nm", 7)]
    for key, value in (*changes(hw), *others):
        job.hw = hw.replace(**{key: value})
        if job.report.latency_ms < before.latency_ms:
            faster.add(key)
            assert (
                job.report.area_mm2 > before.area_mm2 or job.report.energy_mj > before.energy_mj
            ), key
    assert len(faster) > 12 and {"clock", "sparsity", "int4_macs", "launch_ns"} <= faster


def test_a_faster_clock_needs_a_higher_voltage_whose_square_scales_the_energy(model):
    slow, fast = (
        Job(model, HWConfig(process_nm=16, clock=c)).report for c in ("1421MHz", "2112MHz")
    )
    assert (slow.volts, fast.volts) == pytest.approx((0.8, 1.0)) and not fast.warnings
    ratio = fast.energy_breakdown_mj["macs"] / slow.energy_breakdown_mj["macs"]
    assert ratio == pytest.approx((1.0 / 0.8) ** 2, rel=0.01)


def test_a_clock_past_the_curve_runs_with_a_warning(npulab, model):
    status, _, err = npulab("run", model, "--set", "process_nm=28", "--set", "clock=5GHz")
    assert status == 0 and err.count("5GHz is past the 1.8GHz that 28 nm reaches") == 1


def test_total_power_has_the_named_memory(model):
    report = Job(model, HWConfig(dram="lpddr4x")).report
    dram_mw = (report.ext_read_bytes + report.ext_write_bytes) * 64e-9 * report.fps
    assert report.total_power_mw == pytest.approx(report.power_mw + dram_mw)


def test_an_older_table_gives_the_figures_that_it_gave():
    stored = read_report(RELEASE / "run" / "report.json")
    now = Job(
        RELEASE / "programs" / "cnn", stored.hw, technology=RELEASE / "technology.yaml"
    ).report
    for figure in ("area_mm2", "energy_mj", "total_power_mw"):
        assert now[figure] == pytest.approx(stored[figure])
    assert stored.total_power_mw > stored.power_mw


def test_a_curve_that_falls_is_refused(tmp_path):
    (path := tmp_path / "t.yaml").write_text(
        BUILT_IN.read_text().replace("903MHz: 0.7", "903MHz: 0.9")
    )
    with pytest.raises(NpulabError, match="t.yaml: nodes.*volts.*do not fall"):
        read_technology(16, path)


def test_nvdla_and_the_mesh_are_near_their_published_figures(shared):
    rows, table = rows_of(shared / "measured", "nvdla"), read_technology(16)
    for row in rows:
        ours = area_mm2(HWConfig(f"nvdla-{row['macs']}"), table)
        assert ours == pytest.approx(row["area_16nm_mm2"], rel=0.25)
    power = Job("zoo:resnet50", f"nvdla-{rows[2]['macs']}").report.power_mw
    assert power == pytest.approx(rows[2]["average_mw_16nm"], rel=0.35)
    mesh = Job(shared / "models/resnet18.qdq.onnx", HWConfig(l2m_size="8MB")).report
    assert mesh.power_mw == pytest.approx(MESH_POWER_MW, rel=0.35)
