"""Whole plans: attention in blocks, integer inputs and outputs, and the energy objective."""

import json
from itertools import pairwise

import numpy as np
import pytest

from npulab.runtime import HWConfig, Job, ScheduleOptions

from testkit.models.graphs import assert_same_on, assert_valid

DECODER = "zoo:llama:layers=1,width=32,heads=2,hidden=32,vocabulary=20,positions=256"
CHAIN, SHAPES = "zoo:conv_chain:layers=3,width=16", {"input": (1, 3, 40, 40)}


@pytest.mark.parametrize("past", [0, 21])
@pytest.mark.parametrize(
    ("preset", "keys"), [("qc-n", {"lrm_size": 256}), ("gemmini", {"lrm_size": "2kB"})]
)
def test_long_rows_of_scores_stay_in_l2m(preset, keys, past):
    hw = HWConfig(preset, l2m_size="32kB", ext_rd_bw="1GBps", ext_wr_bw="1GBps", **keys)
    job = assert_same_on(DECODER, "qc-u", [hw], dims={"tokens": 101, "past": past})
    attention = [r for r in job.report.regions if "scores" in r.name or "softmax" in r.name]
    assert all("depth first" in region.schedule for region in attention)
    assert sum(region.ext_write_bytes for region in attention) <= 101 * (101 + past)  # the mask


@pytest.mark.parametrize("preset", ["qc-n", "gemmini"])
def test_integer_io_gives_the_same_floats_for_a_quarter_of_the_bytes(preset):
    plain, integer = (
        Job(CHAIN, preset, shapes=SHAPES, options=ScheduleOptions(integer_io=flag))
        for flag in (False, True)
    )
    inputs = {"input": 3 * np.random.default_rng(0).standard_normal(SHAPES["input"], np.float32)}
    assert_valid(integer, inputs)
    np.testing.assert_allclose(integer.outputs["output"], plain.run(inputs)["output"], rtol=1e-6)
    assert [port.device_type for port in (*integer.report.inputs, *integer.report.outputs)] == [
        "uint8"
    ] * 2
    assert 4 * integer.report.ext_write_bytes == plain.report.ext_write_bytes
    assert integer.report.cycles < plain.report.cycles


def test_the_energy_objective_spends_cycles_on_less_traffic(npulab):
    command = (
        "run",
        CHAIN.replace("16", "64"),
        "--shape",
        "input=1x3x48x48",
        "--hw",
        "qc-n",
        "--set",
        "l2m_size=64kB",
        "--json",
    )
    fast, thrifty = (json.loads(npulab(*command, "--timing-only", "--objective", word)[1]) for word in ("cycles", "Energy"))  # fmt: skip
    assert sum(thrifty[key] - fast[key] for key in ("energy_mj", "dram_energy_mj")) < 0
    assert thrifty["ext_read_bytes"] < fast["ext_read_bytes"]
    status, _, error = npulab(*command, "--objective", "power")
    assert status == 2 and "--objective: there is no 'power'" in error


def test_more_of_a_resource_does_not_slow_a_model_that_waits_for_its_weights():
    hw = HWConfig("qc-p", l2m_size="2MB", ext_rd_bw="25GBps", weight_bus_bytes=32, lrm_size="1kB")
    job, cycles = Job("zoo:bert:layers=1,vocabulary=99", hw), []
    for key, value in (
        ("lrm_size", 1024),
        ("lrm_size", 4096),
        ("weight_bus_bytes", 64),
        ("l2m_size", "4MB"),
    ):
        job.hw = job.hw.replace(**{key: value})
        cycles.append(job.report.cycles)
    assert all(later < 1.01 * earlier for earlier, later in pairwise(cycles))
