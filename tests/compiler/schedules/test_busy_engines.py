"""Choices that keep the matrix machine's engines busy together, or spare one of them work."""

import numpy as np
import pytest

from npulab.compiler.cost.plans import estimated_cycles
from npulab.compiler.graph.ir import to_onnx
from npulab.runtime import HWConfig, Job, NpulabError

from testkit.models.graphs import Net, assert_valid, quantized
from testkit.schedules import without_search

FAST_MEMORY = HWConfig("gemmini", l2m_port_bytes=0, ext_rd_bw="64GBps", ext_wr_bw="64GBps")


def assert_alike(model, *jobs):
    """The first is valid, comes back from its own schedule, and has the outputs of the rest."""
    first, expected = jobs[0], jobs[0].run(check=True)
    assert_valid(first)
    for job in jobs[1:]:
        assert all(map(np.array_equal, expected.values(), job.run(check=True).values()))
    schedule = first.schedule
    with without_search():
        assert Job(model, first.hw, schedule=schedule).program.text == first.program.text


def residual_block():
    net = Net()
    x = net.conv(net.input("x", 1, 4, 31, 32), "first", 32, 1)
    x = net.node("Relu", net.node("Add", net.conv(x, "conv", 32, 1, bias=True), x, name="add"))
    return to_onnx(quantized(net.graph(net.conv(x, "last", 4, 1))))


@pytest.mark.parametrize("rows", [4, 5])
def test_in_halves_the_vector_unit_and_the_output_pipeline_work_at_once(rows):
    model, tile = residual_block(), {"rows": rows, "columns": 32, "out_channels": 32}
    halves, whole = (
        Job(model, FAST_MEMORY, schedule={"nests": {"conv": {"tile": tile, "halves": each}}})
        for each in (True, False)
    )
    assert_alike(model, halves, whole)
    assert halves.schedule.nests["conv"].halves and halves.report.cycles < whole.report.cycles


def test_a_mesh_has_no_halves():
    with pytest.raises(NpulabError, match="nest 'conv'.*halves"):
        Job(residual_block(), "qc-n", schedule={"nests": {"conv": {"halves": True}}}).compile()


def deep_product(rows, depth, channels):
    net = Net()
    x = net.node("MatMul", net.input("x", rows, depth), net.weights(depth, channels), name="deep")
    return to_onnx(quantized(net.graph(net.node("Relu", x))))


def test_a_product_that_fits_neither_way_is_summed_in_parts():
    rows, depth, channels = 128, 8192, 512
    model, hw = deep_product(rows, depth, channels), HWConfig("gemmini", ext_rd_bw="1GBps")
    searched, whole = (
        Job(model, hw, schedule={"lowering": {"integer_io": True}, "nests": nests})
        for nests in ({}, {"deep": {}})
    )
    assert_alike(model, searched, whole)
    assert searched.schedule.lowering.partial_sums and not whole.schedule.lowering.partial_sums
    assert searched.report.macs == whole.report.macs == rows * depth * channels
    assert searched.report.floor_cycles == whole.report.floor_cycles
    assert searched.report.ext_read_bytes < 0.7 * whole.report.ext_read_bytes
    assert searched.report.cycles < 0.8 * whole.report.cycles


@pytest.mark.parametrize("preset", ["qc-n", "gemmini"])
@pytest.mark.parametrize(("depth", "parts"), [(99, 2), (32, 4), (7, 15)])
def test_any_depth_of_parts_gives_the_same_sums(preset, depth, parts):
    model = deep_product(9, 100, 21)
    cut = Job(model, preset, schedule={"lowering": {"partial_sums": {"deep": depth}}})
    assert_alike(model, cut, Job(model, preset))
    names = {*cut.schedule.nests, *(n for each in cut.schedule.cascades for n in each.nests)}
    assert {f"deep/part{n}" for n in range(1, parts)} == {n for n in names if "/part" in n}


@pytest.mark.parametrize(
    ("cuts", "words"),
    [
        ({"deap": 50}, "'deap' is no product.*deep"),
        ({"deep": 100}, "parts of 100.*from 2, and below 100"),
        ({"deep": 1}, "parts of 1.*from 2, and below 100"),
    ],
)
def test_a_cut_that_cannot_be_made_is_refused(cuts, words):
    with pytest.raises(NpulabError, match=f"partial_sums: .*{words}"):
        Job(deep_product(9, 100, 21), schedule={"lowering": {"partial_sums": cuts}}).compile()


def test_a_machine_that_holds_its_sums_cuts_no_product():
    model = deep_product(128, 8192, 512)
    hw = HWConfig("gemmini", ext_rd_bw="1GBps", unfinished_sums="held")
    job = Job(model, hw, schedule={"lowering": {"integer_io": True}})
    assert not job.schedule.lowering.partial_sums
    with pytest.raises(NpulabError, match="'deep' cannot be cut.*unfinished_sums: held"):
        Job(model, hw, schedule={"lowering": {"partial_sums": {"deep": 4096}}}).compile()


def attention(tokens):
    net = Net()
    query, keys, values = (net.input(name, 1, 2, tokens, 16) for name in "qkv")
    keys = net.node("Transpose", keys, perm=[0, 1, 3, 2])
    scores = net.node("Softmax", net.node("MatMul", query, keys, name="scores"), axis=-1)
    return to_onnx(quantized(net.graph(net.node("MatMul", scores, values, name="mix"))))


def test_scores_go_from_the_matrix_unit_to_a_softmax_within_lrm():
    model = attention(120)
    searched, alone = (Job(model, "gemmini", schedule={"nests": n}) for n in ({}, {"scores": {}}))
    assert_alike(model, searched, alone)
    (fused,) = (each for each in searched.schedule.cascades if "scores" in each.nests)
    assert fused.keeps == "lrm" and len(fused.nests) > 1
    assert searched.report.cycles < alone.report.cycles


def test_scores_are_not_fused_where_their_mask_would_hold_the_matrix_unit_back():
    """It could run only two chunks ahead of the mask, and would compute the hidden keys too."""
    model, dims = "zoo:gpt2:layers=1,vocabulary=50", {"tokens": 384}
    cascades = Job(model, "micro-256", dims=dims).schedule.cascades
    assert [each.keeps for each in cascades if each.causal] == ["l2m"]


def test_the_matrix_unit_takes_no_input_from_lrm():
    cascade = {"nests": ["conv", "last"], "keeps": "lrm"}
    with pytest.raises(NpulabError, match="the matrix unit reads its input from L2M"):
        Job(residual_block(), "gemmini", schedule={"cascades": [cascade]}).compile()


@pytest.mark.parametrize("stride", [1, 2])
def test_the_matrix_machine_fuses_no_window_in_lrm(stride):
    net, window = Net(), {"kernel_shape": [3, 3], "pads": [1] * 4, "strides": [stride] * 2}
    x = net.node(
        "MaxPool", net.conv(net.input("x", 1, 4, 8, 8), "conv", 8, 1), name="pool", **window
    )
    schedule = {"cascades": [{"nests": ["conv", "pool"], "keeps": "lrm"}]}
    with pytest.raises(NpulabError, match="'pool' cannot be part.*no links.*keeps: l2m"):
        Job(to_onnx(quantized(net.graph(x))), "gemmini", schedule=schedule).compile()


def squeeze_and_excite():
    net = Net()
    x = net.conv(net.input("x", 1, 4, 28, 28), "first", 48, 1)
    gate = net.node("Sigmoid", net.conv(net.node("GlobalAveragePool", x), "excite", 48, 1))
    return to_onnx(quantized(net.graph(net.conv(net.node("Mul", x, gate), "last", 8, 1))))


@pytest.mark.parametrize("preset", ["qc-n", "gemmini"])
def test_a_gate_is_requantized_once(preset):
    model = squeeze_and_excite()
    once, each_time = (
        Job(model, preset, schedule={"lowering": {"hoist_invariants": each}})
        for each in (None, False)
    )
    assert_alike(model, once, each_time)
    assert once.schedule.lowering.hoist_invariants and once.report.cycles < each_time.report.cycles


def test_an_output_is_written_once_it_is_known():
    """So the first layer's result need not be kept while twenty more run."""
    net = Net()
    x = early = net.conv(net.input("x", 1, 4, 8, 8), "first", 8, 1)
    for number in range(20):
        x = net.conv(x, f"conv{number}", 8, 3)
    job = Job(to_onnx(quantized(net.graph(x, early))), "gemmini")
    assert_valid(job)
    nests = [nest for each in job.compiled().plan.cascades for nest in each.cascade.nests]
    outputs = [n for n, nest in enumerate(nests) if nest.output.view.buffer.external]
    assert len(outputs) == 2 and outputs[0] < 4 and outputs[1] > 20


def test_the_estimate_sees_that_a_short_queue_asks_for_the_next_stripe_late():
    net = Net()
    model = to_onnx(quantized(net.graph(net.conv(net.input("x", 1, 32, 128, 120), "conv", 32, 3))))
    tile = {"rows": 16, "columns": 6, "out_channels": 32, "in_channels": 32}
    choices = {
        "tile": tile,
        "order": ["rows", "columns", "out_channels"],
        "fetch": {"inputs": "stripe"},
    }
    tensors = [{"name": "x_quantized", "held_in": "external"}]
    job = Job(
        model,
        HWConfig("micro-256", queue_depth=4, lrm_size="64kB"),
        schedule={"nests": {"conv": choices}, "tensors": tensors},
    )
    estimate = estimated_cycles(job.compiled().plan, job.hw)[-1]
    assert estimate == pytest.approx(job.report.regions[-1].cycles, rel=0.1)


def test_the_last_layers_weights_are_read_while_the_first_layers_run(shared):
    """One piece for each small layer leaves the read queue room for them."""
    job = Job("zoo:mobilenet_v2", shared / "machines/phone.yaml")
    streams = [each for p in job.compiled().placement.cascades for each in p.buffers.streams]
    assert max(each.size for each in streams if each.pieces == 1) > 50_000
    waiting = sum(each.account.get("weights", 0) for each in job.report.regions)
    assert waiting < 0.07 * job.report.cycles
