import numpy as np
import pytest

from npulab.compiler.graph.ir import to_onnx
from npulab.compiler.schedule.options import ScheduleOptions
from npulab.runtime import HWConfig, Job, NpulabError

from testkit.estimates import MACHINES, estimated_and_timed
from testkit.models.graphs import Net, assert_valid, quantized

SMALL = {"input": (1, 3, 64, 64)}


def moved(job):
    return job.report.ext_read_bytes + job.report.ext_write_bytes


@pytest.mark.parametrize("name", ["resnet18", "mobilenet_v2", "efficientnet_b0", "yolo", "unet"])
def test_the_zoo_validates_in_a_small_memory_with_activations_alive(name):
    job = assert_valid(
        Job(f"zoo:{name}", HWConfig("qc-n", l2m_size="48kB", lrm_size="1kB"), shapes=SMALL)
    )
    assert all(len(np.unique(output)) > 30 for output in job.outputs.values())
    assert job.report.max_l2m_bytes <= 48 << 10 and job.report.max_lrm_bytes <= 1024


def test_depth_first_keeps_a_large_tensor_on_chip():
    hw, shapes = HWConfig("qc-p", l2m_size="192kB"), {"input": (1, 3, 400, 500)}
    fused, layered = (
        Job(
            "zoo:conv_chain:layers=4,width=16",
            hw,
            shapes=shapes,
            options=ScheduleOptions(depth_first=on),
        )
        for on in (True, False)
    )
    assert 3 * moved(assert_valid(fused)) < moved(layered)
    assert np.array_equal(fused.outputs["output"], layered.run()["output"])
    assert fused.report.macs == layered.report.macs == 400 * 500 * 9 * 16 * (3 + 16 + 16 + 3)


def test_depth_first_through_strides_pools_and_a_residual():
    net = Net()
    x = net.conv(net.input("x", 1, 3, 301, 203), "a", 24, 3)
    x = net.node(
        "Add", net.conv(net.node("Relu", net.conv(x, "b", 24, 3, groups=24)), "c", 24, 1), x
    )
    job = assert_valid(
        Job(
            net.model(net.conv(net.max_pool(x, 3, 2), "d", 4, 3, 2)),
            HWConfig("qc-n", l2m_size="64kB", ext_rd_bw="2GBps"),
        )
    )
    assert sum("depth first" in region.schedule for region in job.report.regions) >= 4


@pytest.fixture(scope="module")
def heavy():
    """Its weights, 1.2MB, far outweigh its activations."""
    net = Net()
    x = net.input("x", 1, 128, 14, 14)
    for layer in range(8):
        x = net.node("Relu", net.conv(x, f"conv{layer}", 128, 3))
    return to_onnx(quantized(net.graph(x)))


def test_with_room_only_weights_and_io_cross_the_channel(heavy):
    assert moved(Job(heavy)) == pytest.approx(8 * 128 * 128 * 9 + 2 * 4 * 128 * 14 * 14, rel=0.02)


def test_prefetching_hides_the_weights():
    early, late = (
        Job(
            "zoo:resnet18", HWConfig(ext_rd_bw="64GBps"), options=ScheduleOptions(prefetch=on)
        ).report
        for on in (True, False)
    )
    # The array waits for weights beside its loads too, so both classes count.
    waiting = [each.breakdown.data_external + each.breakdown.data_ocm for each in (early, late)]
    assert waiting[0] < waiting[1] / 2


@pytest.mark.parametrize("l2m", ["96kB", "16MB"])
def test_a_slow_channel_is_kept_busy(heavy, l2m):
    report = Job(heavy, HWConfig(ext_rd_bw="2GBps", l2m_size=l2m)).report
    floor = report.ext_read_bytes / 2e9 * 1.7e9
    assert floor <= report.cycles < 1.1 * floor
    assert report.regions[3].bound == "ext_rd_bw"


@pytest.mark.parametrize(
    ("key", "start"), [("l2m_size", 1 << 15), ("lrm_size", 256), ("ext_rd_bw", 10**10)]
)
def test_doubling_a_resource_costs_nothing(heavy, key, start):
    cycles = np.array(
        [Job(heavy, HWConfig(**{key: start << power})).report.cycles for power in range(6)]
    )
    assert (cycles[1:] <= 1.01 * cycles[:-1]).all() and cycles[-1] < cycles[0]


def cycles_by_l2m(job, sizes):
    for size in sizes:
        job.hw = job.hw.replace(l2m_size=size)
        yield job.report.cycles


def test_a_longer_ring_does_not_hold_its_own_prefetch_back():
    """With more L2M, half of it is still more than fits beside the layer before."""
    hw = HWConfig("micro-256", dram="lpddr4x", ext_rd_bw="6.7GBps", ext_wr_bw="6.7GBps")
    job = Job("zoo:resnet18", hw, shapes={"input": (1, 3, 96, 96)})
    less, more = cycles_by_l2m(job, (1_300_000, 1_800_000))
    assert more <= 1.002 * less


def test_scores_that_just_fit_do_not_crowd_out_the_residual():
    hw = HWConfig("qc-n", dram="lpddr4x", ext_rd_bw="2.5GBps", ext_wr_bw="2.5GBps")
    job = Job("zoo:vit:layers=2,width=384,heads=6", hw)
    less, more = cycles_by_l2m(job, (1_024_000, 1_435_000))
    assert more <= less and job.report.ext_write_bytes == 4000


def test_program_length_does_not_grow_with_the_tiles():
    lines = [
        Job("zoo:conv_chain", HWConfig(l2m_size="512MB"), shapes={"input": (1, 3, side, side)})
        .compile()
        .text.count("\n")
        for side in (100, 400)
    ]
    assert lines[1] < 1.2 * lines[0]


@pytest.mark.parametrize("key", ["lrm_size", "l2m_size"])
def test_a_memory_too_small_names_a_size_that_works(model, key):
    with pytest.raises(
        NpulabError, match=f"needs .* for its smallest tile, and {key} is 8"
    ) as refusal:
        Job(model, HWConfig(**{key: 8})).compile()
    assert_valid(Job(model, HWConfig(**{key: str(refusal.value).rpartition("=")[2].rstrip(".")})))


def test_spare_l2m_does_not_leave_the_channel_idle_between_streamed_layers():
    model = "zoo:llama:layers=1,width=4096,heads=32,hidden=11008,vocabulary=4000,shapes_only=1"
    assert Job(model, HWConfig(ext_rd_bw="64GBps")).report.ext_read_gbps > 64 / 1.06


@pytest.mark.parametrize(
    "name", ["resnet18", "mobilenet_v2", "yolo", "vit:layers=1", "llama:layers=1"]
)
def test_estimates_stay_near_the_cycles_of_the_iss(name):
    # An estimate is made before prefetches are placed, so it is held to a run without them.
    job = Job(f"zoo:{name}", options=ScheduleOptions(prefetch=False))
    for job.hw in MACHINES:
        regions = estimated_and_timed(job)
        for region, estimate, cycles in regions:
            assert cycles / 2 - 500 <= estimate <= 2 * cycles + 500, region
        estimates, timed = np.array([region[1:] for region in regions]).T
        assert timed.sum() == job.report.cycles
        assert abs(estimates - timed).sum() <= 0.15 * timed.sum()
