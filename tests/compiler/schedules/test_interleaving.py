"""Two nests of a cascade that take turns tile by tile."""

import random
import re

import numpy as np
import pytest

from npulab.compiler.graph.ir import to_onnx
from npulab.compiler.plan.interleaving import turns_of
from npulab.isa.expr import bounds, greatest, least, substituted, variable
from npulab.runtime import HWConfig, Job, NpulabError, ScheduleOptions

from testkit.models.graphs import Net, assert_valid, quantized
from testkit.schedules import without_search

FAST_MEMORY = HWConfig("gemmini", l2m_port_bytes=0, ext_rd_bw="64GBps", ext_wr_bw="64GBps")
NESTS = ["expand", "depthwise", "project"]
BY_CHANNELS = ["out_channels", "rows", "columns"]


def bottleneck(side=14, narrow=64, wide=384, stride=1):
    net = Net()
    x = net.node("Relu", net.conv(net.input("x", 1, narrow, side, side), "expand", wide, 1))
    x = net.node("Relu", net.conv(x, "depthwise", wide, 3, stride, wide))
    return to_onnx(quantized(net.graph(net.conv(x, "project", narrow, 1))))


def paired(nests=NESTS[:2], interleave=("depthwise",), block=None, **choices):
    cascade = {"nests": nests, "keeps": "l2m", "block": block or {}, "interleave": interleave}
    return {"cascades": [cascade], "nests": choices}


def tile(rows, columns, channels, order=BY_CHANNELS, **more):
    sizes = {"rows": rows, "columns": columns, "out_channels": channels}
    return {"tile": sizes, "order": order, **more}


def assert_as_alone(job, model):
    alone = Job(model, job.hw, options=ScheduleOptions(depth_first=False))
    assert all(map(np.array_equal, alone.run().values(), job.run(check=True).values()))
    return alone


def test_the_search_hides_a_product_behind_its_depthwise_layer():
    job = Job(model := bottleneck(), FAST_MEMORY)
    alone = assert_as_alone(job, model)
    assert_valid(job)
    assert any(each.interleave for each in job.schedule.cascades)
    assert not any(each.interleave for each in alone.schedule.cascades)
    # The vector unit can take half of a product's 18,816 cycles off the matrix unit.
    assert alone.report.cycles - job.report.cycles > 6000
    assert all(sum(each.account.values()) == each.cycles for each in job.report.regions)
    assert job.report.cycles >= job.report.floor_cycles
    schedule = job.schedule
    with without_search():
        assert Job(model, job.hw, schedule=schedule).program.text == job.program.text


@pytest.mark.parametrize(
    ("first", "second", "parts", "rates", "lead"),
    [
        (tile(8, 8, 8), tile(8, 8, 8), (4, 4), (1, 1), 1),
        # A window reaches one row into the next stripe, and one column into the next tile.
        (tile(2, 8, 8), tile(2, 8, 8), (16, 16), (1, 1), 2),
        (tile(2, 4, 8), tile(2, 4, 8), (32, 32), (1, 1), 4),
        (tile(2, 8, 8), tile(8, 8, 8), (16, 4), (4, 1), 4),
        (tile(8, 8, 8), tile(2, 8, 8), (4, 16), (1, 4), 1),
        # The first stripe has all channels, the last of which come at the end.
        (tile(8, 8, 8), tile(2, 8, 32), (4, 4), (1, 1), 4),
    ],
)
def test_a_part_waits_for_just_what_it_reads(first, second, parts, rates, lead):
    model, block = bottleneck(8, 4, 32), {"rows": 8, "columns": 8}
    job = Job(model, FAST_MEMORY, schedule=paired(block=block, expand=first, depthwise=second))
    (tiled,) = (each for each in job.compiled().plan.cascades if each.cascade.interleaved)
    assert turns_of(*tiled, [(), ()])[:3] == (parts, rates, lead)
    assert_as_alone(job, model)


@pytest.mark.parametrize("seed", range(24))
def test_any_two_tilings_can_be_interleaved(seed):
    rng = random.Random(seed)
    model = bottleneck(12, 6, 20, stride := rng.randint(1, 2))
    order, second = rng.sample(BY_CHANNELS, 3), rng.choice(NESTS[1:])

    def choices(name):
        unit = rng.choice(["matrix", "vector", "both" if name == "depthwise" else "gathered"])
        sizes = rng.randint(1, 3), rng.randint(2, 6), rng.randint(1, 6)
        fetch = {"inputs": rng.choice(["nest", "slab", "stripe", "tile", "k_tile"])}
        return tile(*sizes, order, unit=unit, fetch=fetch)

    block = {"rows": rng.choice([4, 12 // stride]), "columns": 12 // stride}
    schedule = paired(NESTS, [second], block, **{name: choices(name) for name in NESTS})
    schedule["tensors"] = [{"name": "x_quantized", "held_in": rng.choice(["l2m", "external"])}]
    job = Job(model, FAST_MEMORY.replace(queue_depth=rng.choice([1, 64])), schedule=schedule)
    assert_as_alone(job, model)
    assert job.schedule.cascades[-1].interleave == (second,)


def test_a_lone_block_may_pass_its_weights_through_a_ring():
    ring, block = tile(7, 14, 16, buffers={"weights": 2}), {"rows": 14, "columns": 14}
    schedule = paired(block=block, expand=ring, depthwise=tile(7, 14, 16))
    job = Job(model := bottleneck(), FAST_MEMORY, schedule=schedule)
    assert_as_alone(job, model)
    assert job.schedule.nests["expand"].buffers.weights == 2 and "loop t " in job.program.text


@pytest.mark.parametrize("hw", ["gemmini", "qc-n"])
def test_an_axis_that_blocks_do_not_cut_has_no_halo(hw):
    schedule = paired(interleave=(), block={"rows": 4, "columns": 8})
    job = Job(model := bottleneck(8, 4, 32), hw, schedule=schedule)
    (cascade,) = (each for each, _ in job.compiled().plan.cascades if each.is_depth_first)
    assert [cascade.sizes(cascade.nests[0])[dim] for dim in cascade.nests[0].positions[-2:]] == [
        6,
        8,
    ]
    assert_as_alone(job, model)


@pytest.mark.parametrize(
    ("hw", "schedule", "message"),
    [
        ("qc-n", paired(), "only the matrix machine"),
        ("gemmini", paired(interleave=["expand"]), "'expand' is none of its nests after the first"),
        ("gemmini", paired(interleave=["depthwize"]), "Did you mean 'depthwise'"),
        ("gemmini", paired(NESTS, NESTS[1:]), "only one of its neighbours"),
        (
            "gemmini",
            {"cascades": [{"nests": NESTS[:2], "keeps": "lrm", "interleave": NESTS[1:2]}]},
            "a cascade that keeps l2m",
        ),
        (
            "gemmini",
            paired(
                block={"rows": 14, "columns": 14},
                expand=tile(14, 14, 32, unit="matrix"),
                depthwise=tile(14, 14, 32, unit="matrix"),
            ),
            "share 64kB of LRM",
        ),
    ],
)
def test_what_cannot_be_interleaved_is_refused(hw, schedule, message):
    with pytest.raises(NpulabError, match=re.escape(message)):
        Job(bottleneck(), hw, schedule=schedule).compile()


def test_a_whole_schedule_must_fit_both_tiles_in_lrm():
    searched = Job(model := bottleneck(), FAST_MEMORY)
    (tiled,) = (each for each in searched.compiled().plan.cascades if each.cascade.interleaved)
    both = tiled.tilings[tiled.cascade.pairs[0] :][:2]
    needed = sum(each.rows // each.fold * each.lrm_bytes for each in both)
    schedule = searched.schedule.to_dict()
    schedule["nests"] = {name: schedule["nests"][name] for name in NESTS[:2]}
    whole = Job(model, FAST_MEMORY.replace(lrm_size=needed), schedule=schedule)
    assert_as_alone(whole, model)
    with pytest.raises(NpulabError, match="interleaved share"):
        Job(model, FAST_MEMORY.replace(lrm_size=needed - 1), schedule=whole.schedule).compile()


@pytest.mark.parametrize("seed", range(20))
def test_a_counter_can_be_replaced_by_an_expression(seed):
    rng, t = random.Random(seed), variable("t")

    def formula(a, b):
        return 3 * least(a, 5) - (a + 2 * b) % 4 + greatest(b // 3, a - 2) + 7

    a, b, turn = t // rng.randint(1, 4), rng.choice([t % 5, 2]), rng.randrange(40)
    found = substituted(formula(variable("a"), variable("b")), {"a": a, "b": b})
    values = (bounds(each, {"t": (turn, turn)})[0] for each in (a, b))
    assert substituted(found, {"t": turn}) == formula(*values)


def test_attention_that_is_interleaved_is_cut_by_positions():
    model = "zoo:gpt2:layers=1,width=16,heads=2,vocabulary=9,positions=64"
    passes = (f"h.0.attn.scores/{each}" for each in (3, 4, "exponentials", 5, 6))
    schedule = paired(["transpose18", *passes, "h.0.attn.mix/1"], ["h.0.attn.mix/1"])
    schedule["lowering"] = {"keep_exponentials": True}
    job = Job(model, "gemmini", dims={"tokens": 33, "past": 7}, schedule=schedule)
    assert_valid(job)
    assert any(each.interleave for each in job.schedule.cascades)
    schedule["cascades"][0]["causal"] = True
    with pytest.raises(NpulabError, match="by queries cannot be interleaved"):
        Job(model, "gemmini", dims={"tokens": 33, "past": 7}, schedule=schedule).compile()
