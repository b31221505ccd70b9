"""A decoder that is only timed has its equal layers compiled once."""

import pytest

from npulab.compiler import pipeline
from npulab.runtime import HWConfig, Job, Schedule

from testkit.long_loops import both_ways
from testkit.models.folds import check_random_fold, config_of

DIMS = {"tokens": 8, "past": 0}
SMOLLM = "width=576,heads=9,hidden=1536"


def llama(layers, sizes="width=64,heads=2,hidden=96", **keys):
    model = f"zoo:llama:layers={layers},{sizes},vocabulary=50,shapes_only=1"
    return Job(model, dims=DIMS, **keys)


@pytest.mark.parametrize("seed", range(4))
def test_a_folded_program_computes_what_all_its_layers_do(seed, tmp_path):
    assert check_random_fold(seed, tmp_path) == "folded"


def test_ten_times_the_layers_take_no_more_lines():
    few, many = llama(8), llama(80)
    assert few.program.text.count("\n") == many.program.text.count("\n")
    assert {f"layers.{n}.q" for n in range(80)} < {region.name for region in many.report.regions}
    assert sum(region.cycles for region in many.report.regions) == many.report.cycles


@pytest.mark.parametrize("hw", ["qc-n", "gemmini"])
def test_the_report_is_that_of_the_layers_written_out(hw, monkeypatch):
    folded = llama(9, SMOLLM, hw=hw)
    assert ".repeat" in folded.program.text
    monkeypatch.setattr(pipeline, "folded", lambda graph: None)
    whole = llama(9, SMOLLM, hw=hw)
    assert ".repeat" not in whole.program.text
    ours, theirs = folded.report, whole.report
    assert sorted((r.name, r.macs) for r in ours.regions) == sorted(
        (r.name, r.macs) for r in theirs.regions
    )
    assert (ours.inputs, ours.outputs) == (theirs.inputs, theirs.outputs)
    assert ours.cycles <= 1.01 * theirs.cycles


@pytest.mark.parametrize("keys", [{}, {"dram": "lpddr5"}, {"cores": 2}])
def test_its_totals_are_the_full_event_loops(keys):
    job = llama(60, SMOLLM, hw=HWConfig("qc-n", **keys))
    assert ".repeat" in job.program.text
    simulator = both_ways(job.program, job.hw)
    assert simulator.stepped < 0.6 * simulator.entries


def test_layers_are_folded_where_their_rings_would_meet_other_gaps():
    model = "zoo:llama:layers=8,width=576,heads=9,hidden=1536,shapes_only=1,vocabulary=2000"
    job = Job(model, "micro-256", dims={"tokens": 16, "past": 0})
    for size in ("500kB", "750kB", "1MB", "1500kB"):
        job.hw = job.hw.replace(l2m_size=size)
        assert ".repeat" in job.program.text


def test_layers_of_experts_are_timed_once_too(tmp_path):
    job = Job(config_of(tmp_path, "mixtral", 30), "qc-n", dims=DIMS)
    simulator = both_ways(job.program, job.hw)
    assert simulator.stepped < simulator.entries / 3


def test_a_schedule_of_ones_own_has_every_layer_unless_it_says_otherwise():
    stored = llama(8).schedule.to_dict()
    assert stored["lowering"]["fold_layers"] is True
    for given, folds in (
        ({"prefetch": False}, False),
        ({"lowering": {"fold_layers": False}}, False),
        ({"prefetch": False, "lowering": {"fold_layers": True}}, True),
    ):
        job = llama(8, schedule=Schedule.of(given))
        assert (".repeat" in job.program.text) == folds
        assert bool(job.schedule.lowering.fold_layers) == folds


def test_a_layer_that_differs_is_not_left_out(tmp_path):
    kinds = ["sliding_attention"] * 12
    kinds[7] = "full_attention"

    def read_bytes(layer_types):
        keys = {"layer_types": layer_types, "sliding_window": 4}
        config_of(tmp_path, "gemma3_text", 12, **keys)
        return Job(tmp_path, dims={"tokens": 1, "past": 500}).report.ext_read_bytes

    assert read_bytes(kinds) > read_bytes(["sliding_attention"] * 12) + 500


def test_a_folded_folder_is_timed_as_its_job_is(tmp_path):
    job = llama(8)
    job.program.save(tmp_path)
    assert Job(tmp_path).report.cycles == job.report.cycles
