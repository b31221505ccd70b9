"""Runs Python on kernels that stop the process at a negative index. The usual ones would read outside the array.

Usage: python -m benchmarks.checks.indexes -m pytest tests/iss | -m benchmarks.checks.skipping | ...
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parents[2]
TRAPPING = """

def _index_from_the_start(context, builder, kind, index, _size):
    place = context.cast(builder, index, kind, types.intp)
    with builder.if_then(builder.icmp_signed("<", place, _WORD(0)), likely=False):
        signature = ir.FunctionType(ir.VoidType(), [])
        builder.call(builder.module.declare_intrinsic("llvm.trap", fnty=signature), [])
    return place
"""
PROBE = """
import sys, numpy
from npulab.iss.native.calls import Kernel
from npulab.iss.native.jit import inner
@inner
def pick(array, index):
    return array[index]
Kernel("probe", lambda: pick, numbers=1).bound(numpy.arange(4))(int(sys.argv[1]))
"""


def main(*arguments):
    with tempfile.TemporaryDirectory() as folder:
        for package in ("compiler", "hwconfigs", "isa", "iss", "runtime"):
            shutil.copytree(ROOT / package, Path(folder, "npulab", package))
        Path(folder, "npulab/__init__.py").touch()
        with Path(folder, "npulab/iss/native/codegen.py").open("a") as source:
            source.write(TRAPPING)

        def run(*words):
            environment = {**os.environ, "PYTHONPATH": os.pathsep.join((folder, str(ROOT)))}
            return subprocess.run([sys.executable, *words], env=environment).returncode

        assert run("-c", PROBE, "3") == 0 and run("-c", PROBE, "-1") < 0, "the trap does not work"
        return run(*arguments)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
