"""The cycles of a decoder with its equal layers folded, over those of the same decoder written out.

Usage: python -m benchmarks.compiler.folding
"""

import logging

from npulab.compiler.backend import compile_nests
from npulab.compiler.nests.folding import unrolled
from npulab.iss.simulator import Simulator
from npulab.runtime import Job

MODEL = "zoo:llama:layers=7,width={},heads={},hidden={},shapes_only=1"
SIZES = ((64, 4, 176), (576, 9, 1536), (4096, 32, 11008))
PRESETS = ("qc-u", "qc-n", "gemmini", "tpu-v6e", "nvdla-512")


def main():
    logging.disable(logging.WARNING)
    for sizes in SIZES:
        job = Job(MODEL.format(*sizes), dims={"tokens": 128, "past": 0})
        for preset in PRESETS:
            job.hw = preset
            prepared, options = job.lowered()
            whole = compile_nests(unrolled(prepared.lowered), job.hw, options)[0].program
            ratio = job.report.cycles / Simulator(whole, job.hw).cycles
            found = f"{ratio:.3f}" if ".repeat" in job.program.text else "not folded"
            print(f"width {sizes[0]} on {preset}: {found}", flush=True)


if __name__ == "__main__":
    main()
