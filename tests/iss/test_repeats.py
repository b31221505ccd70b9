import numpy as np
import pytest

from npulab.hwconfigs.common.errors import NpulabError, ProgramFault
from npulab.isa.program import Manifest, Program
from npulab.isa.table import Duty
from npulab.iss import statistics
from npulab.iss.simulator import Simulator
from npulab.iss.skipping import repeated_layers, repeated_passes
from npulab.runtime import HWConfig, Job

from testkit.long_loops import both_ways, check_long_loops
from testkit.models import graphs
from testkit.programs import simulate

GRID = ".grid g shape=[1,1,4,4]\n"
ADD = "add dst=lrm.u8[0] a=1 b=1 n=6 on=g"


def test_skipping_changes_no_total_of_random_loops():
    shares = [check_long_loops(seed) for seed in range(150)]
    assert sum(share is None for share in shares) > 5  # some fault, both ways
    assert sum(share > 0.5 for share in shares if share) > 30


@pytest.mark.parametrize(
    ("form", "module"), [("layers", repeated_layers), ("passes", repeated_passes)]
)
@pytest.mark.parametrize("is_one_core", [True, False])
def test_nor_does_timing_equal_layers_or_passes_once(monkeypatch, form, module, is_one_core):
    seeds = [seed for seed in (*range(50), 396, 460) if (seed % 5 < 3) == is_one_core]
    alone = [check_long_loops(seed, form) or 0 for seed in seeds]
    monkeypatch.setattr(module, "_FEWEST_INSTRUCTIONS", 1)
    shared = [check_long_loops(seed, form) or 0 for seed in seeds]
    assert (np.array(shared) > alone).sum() > len(seeds) / 4


@pytest.mark.parametrize(
    "hw",
    [
        HWConfig("qc-n", array_rows=2, array_cols=2, l2m_size="32kB", queue_depth=4),
        HWConfig("qc-n", array_rows=2, array_cols=2, cores=2, queue_depth=4),
        HWConfig("micro-256", lrm_size="4kB", ext_refresh_ns=0, queue_depth=4),
    ],
)
def test_nor_of_compiled_programs(hw):
    cnn = Job("zoo:conv_chain:layers=2,width=32", hw, shapes={"input": (1, 3, 96, 100)})
    decoder = Job(
        "zoo:llama:layers=1,width=64,heads=4,hidden=96,vocabulary=50",
        hw,
        dims={"tokens": 200, "past": 0},
    )
    for job in (cnn, decoder):
        simulator = both_ways(job.program, hw)
        assert simulator.stepped < simulator.entries


def test_nor_of_the_heads_of_causal_attention(monkeypatch):
    hw = HWConfig("qc-n", l2m_size="128kB")
    model = "zoo:llama:layers=1,width=256,heads=8,hidden=64,vocabulary=50,shapes_only=1"
    program = Job(model, hw, dims={"tokens": 1500, "past": 0}).program
    stepped = both_ways(program, hw).stepped
    monkeypatch.setattr(repeated_passes, "_FEWEST_INSTRUCTIONS", 1 << 60)
    assert stepped < 0.7 * Simulator(program, hw, skips=True).stepped


@pytest.mark.parametrize(("second", "faults"), [(64, False), (4090, True)])
def test_a_pass_that_starts_in_the_other_buffer_is_skipped_and_still_checked(
    monkeypatch, second, faults
):
    """Only turn 100 does the second sum. In the first pass it takes buffer 0, and in the next buffer 1."""
    monkeypatch.setattr(repeated_passes, "_FEWEST_INSTRUCTIONS", 1)
    text = f"""{GRID}loop head count=4
      loop row count=201
        add dst=lrm.u8[0] a=1 b=1 n=1+row on=g
        add dst=lrm.u8[{second}*((201*head+row)%2)] a=1 b=1 n=8 on=g when=min(row-99,101-row)
      end
    end"""
    simulator = both_ways(
        Program(".npulab version=1\n" + text, Manifest(ext_bytes=0)), HWConfig(queue_depth=2)
    )
    assert (simulator is None) == faults
    assert faults or simulator.stepped < 0.3 * simulator.entries


def test_a_trillion_turns_take_no_longer_than_a_few():
    text = f"{GRID}loop i count=1000000\nloop j count=1000000\n{ADD}\nend\nend"
    simulator = simulate(text)
    assert simulator.cycles == 1 + 10**12 * (4 + 6) and simulator.stepped < 2000
    assert simulator.totals.events["alu_ops"].sum() == 10**12 * 16 * 6
    with pytest.raises(NpulabError, match="can only be timed"):
        simulator.start()


def test_an_address_that_leaves_its_memory_late_in_a_loop_is_found():
    with pytest.raises(ProgramFault, match="out of bounds"):
        simulate(f"{GRID}loop i count=2000000\nadd dst=lrm.u8[0] a=bus.u8[i] b=1 n=1 on=g\nend")


def test_so_is_a_collision_in_its_middle():
    text = f"{GRID}loop i count=300000\nadd dst=lrm.u8[2000] a=lrm.u8[i/100] b=1 n=4 on=g\nend"
    with pytest.raises(ProgramFault, match="overlaps"):
        simulate(text)


def test_a_count_that_would_overflow_is_refused():
    product = "mac dst=lrm.i32[0] a=lrm.u8[2048] b=bus.i8[0] k=1024 n=256 on=g"
    with pytest.raises(ProgramFault, match=r"2\*\*62"):
        simulate(f"{GRID}loop i count=9000000000000\n{product}\nend")


def test_a_deadlock_names_the_signal_that_is_awaited():
    text = (
        "sync.read wait=a>=8 signal=b\nloop i count=3\nsync.load wait=b>=1 signal=a\n"
        "loop j count=2\nsync.load signal=a\nend\nend"
    )
    with pytest.raises(ProgramFault, match=":2: sync.read .* waits for .*:6: sync.load"):
        simulate(text)


def test_a_long_run_is_charted_by_regions_with_the_same_sums(monkeypatch):
    job = Job(graphs.to_onnx(graphs.quantized(graphs.small_cnn())))
    cuts = np.linspace(0, job.report.cycles, 30).astype(np.int64)

    def sums():
        simulator = job.simulator
        busy = statistics.busy_over_time(
            simulator, 0, simulator.kind.engine_for(Duty.multiply), cuts
        )
        return busy.sum(), statistics.traffic_over_time(simulator, Duty.read, cuts).sum()

    traced = sums()
    monkeypatch.setattr(statistics, "_MOST_CHARTED", 0)
    assert sums() == pytest.approx(traced) and traced[1] == job.report.ext_read_bytes
