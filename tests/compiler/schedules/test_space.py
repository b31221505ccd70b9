"""A sample of the whole legal space, and of damaged files. benchmarks/checks/schedules.py runs thousands."""

import gc
import weakref

import pytest

from npulab.compiler.graph.ir import to_onnx
from npulab.runtime import Job

from testkit import schedules
from testkit.models.graphs import Net, assert_valid, quantized


@pytest.mark.parametrize("first", [0, 10])
def test_legal_schedules_give_the_same_outputs_and_no_hazard(first):
    seen = set()
    for model in range(first, first + 10):
        subject, seeds = schedules.subject(model), model * schedules.SCHEDULES_OF_A_MODEL
        for seed in range(seeds, seeds + 4):
            seen |= schedules.check_random_schedule(subject, seed)
    assert {"mesh", "matrix", "keeps l2m", "keeps lrm", "split", "in l2m", "in external"} <= seen


def test_an_open_block_becomes_a_multiple_of_the_folds_that_are_given():
    """No half of 40 columns is a multiple of both folds."""
    net = Net()
    x = net.node("Relu", net.conv(net.input("x", 1, 4, 8, 40), "first", 4, 1))
    model = to_onnx(quantized(net.graph(net.conv(x, "second", 4, 1))))
    folds = {"first": {"fold": 3}, "second": {"fold": 2}}
    schedule = {"cascades": [{"nests": list(folds), "keeps": "l2m"}], "nests": folds}
    job = Job(model, "gemmini", schedule=schedule)
    assert_valid(job)
    assert job.schedule.cascades[0].block["columns"] % 6 == 0
    assert [job.schedule.nests[name].fold for name in folds] == [3, 2]


def test_damaged_schedules_are_refused_or_right(tmp_path):
    verdicts = {
        schedules.check_damaged_schedule(subject, seed, tmp_path / "s.yaml")
        for model, subject in enumerate(map(schedules.subject, range(10)))
        for seed in range(10 * model, 10 * model + 4)
    }
    assert verdicts == {"refused", "right"}


@pytest.mark.parametrize("preset", ["qc-n", "gemmini"])
def test_nothing_keeps_a_dead_models_nests_alive(preset):
    job = Job("zoo:mobilenet_v2", preset, shapes={"input": (1, 3, 32, 32)})
    assert job.report.cycles and str(job.schedule)
    nests = job.compiled().plan.lowered.nests
    alive = [*map(weakref.ref, nests), *(weakref.ref(n.weights.array) for n in nests if n.weights)]
    del job, nests
    gc.collect()
    assert not any(each() for each in alive)
