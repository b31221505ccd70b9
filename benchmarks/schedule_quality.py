"""Whether the figures describe the hardware rather than the scheduler. Timing only.

Usage: python benchmarks/schedule_quality.py [ZOO_NAME...]
"""

import sys
from itertools import pairwise

from npulab.compiler.pipeline import compile_for, prepare
from npulab.compiler.schedule.plan import ScheduleOptions
from npulab.iss.simulator import Simulator
from npulab.runtime import HWConfig
from npulab.runtime.models.opening import ModelSpec, read_source
from npulab.runtime.report.model import report_of

MODELS = ("resnet18", "resnet50", "vgg11", "mobilenet_v2", "efficientnet_b0", "yolo", "unet")
LADDERS = {
    "l2m_size": [2**power for power in range(17, 26)],
    "lrm_size": [2**power for power in range(9, 15)],
    "ext_rd_bw": [10**9 * 2**power for power in range(2, 9)],
    "ext_wr_bw": [10**9 * 2**power for power in range(2, 9)],
}
BASES = {
    "qc-u": HWConfig("qc-u"),
    "qc-n": HWConfig("qc-n"),
    "qc-u, 1MB, 16GBps": HWConfig("qc-u", l2m_size="1MB", ext_rd_bw="16GBps", ext_wr_bw="16GBps"),
}


def prepared(name):
    return prepare(ModelSpec(name).fixed(read_source(f"zoo:{name}")), {})


def timed(model, hw, options=None):
    return report_of(Simulator(compile_for(model, hw, options), hw))


def least_bytes(model):
    """Weights and I/O, from the graph's own constants."""
    ports = (*model.lowered.inputs, *model.lowered.outputs)
    weights = (a for a in model.model.constants.values() if a.dtype.kind == "i" and a.ndim)
    return sum(a.nbytes for a in weights) + sum(port.view.buffer.size for port in ports)


def main(names):
    doublings = []
    for name in names:
        model = prepared(name)
        for base, hw in BASES.items():
            for key, values in LADDERS.items():
                cycles = [timed(model, hw.replace(**{key: value})).cycles for value in values]
                for value, (before, after) in zip(values, pairwise(cycles), strict=False):
                    doublings.append(
                        (after / before - 1, f"{name} on {base}: {key} from {value:,}")
                    )
        roomy = timed(model, HWConfig(l2m_size="256MB"))
        moved = roomy.ext_read_bytes + roomy.ext_write_bytes
        print(
            f"{name}: with room, traffic is {moved / least_bytes(model):.3f} of weights and I/O",
            flush=True,
        )
        if name == "resnet18":
            slow = timed(model, HWConfig(ext_rd_bw="4GBps", ext_wr_bw="4GBps"))
            floor = least_bytes(model) / 4e9 * slow.hw["clock"]
            print(f"{name}: at 4GBps, cycles are {slow.cycles / floor:.3f} of the bandwidth floor")
    over = [entry for entry in sorted(doublings, reverse=True) if entry[0] > 0.01]
    print(
        f"{len(over)} of {len(doublings)} doublings cost more than 1%; the worst is {max(doublings)[0]:+.2%}"
    )
    for cost, where in over:
        print(f"  {cost:+.2%} {where}")


def chain():
    model, hw = prepared("conv_chain"), HWConfig(l2m_size="1MB")
    fused, layered = (timed(model, hw, ScheduleOptions(depth_first=on)) for on in (True, False))
    moved = [report.ext_read_bytes + report.ext_write_bytes for report in (fused, layered)]
    print(
        f"1080p chain at 1MB: {moved[1] / moved[0]:.1f}x fewer external bytes than layer by layer, in {fused.cycles / layered.cycles:.2f} of its cycles"
    )


if __name__ == "__main__":
    main(sys.argv[1:] or MODELS)
    if not sys.argv[1:]:
        chain()
