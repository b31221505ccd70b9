"""Shortens a host's first run: a second process compiles the simulator's kernels beside the timing kernels."""

import atexit
import os
import subprocess
import sys

import numpy as np

from ..hwconfigs.config import HWConfig
from ..isa.program import Manifest, Program
from .execute import execute, new_workspace
from .jit import needs_compiling
from .loading import Loaded
from .operands import new_frame
from .state import new_state, new_totals
from .trace import new_trace

_helpers: list[subprocess.Popen[bytes]] = []


def begin() -> None:
    if not _helpers and (os.cpu_count() or 1) > 1 and needs_compiling(execute):
        environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
        command = [sys.executable, "-m", __name__]
        # Whatever stops it, this process then compiles the kernels itself, and reports it.
        _helpers.append(
            subprocess.Popen(
                command, env=environment, stdin=subprocess.DEVNULL, stderr=subprocess.DEVNULL
            )
        )
        atexit.register(_helpers[0].kill)


def wait() -> None:
    for helper in _helpers:
        helper.wait()


def _compile() -> None:
    """Runs a program of no instructions, whose arguments have the types of any."""
    empty = Loaded(Program(".npulab version=1", Manifest(ext_bytes=1)), HWConfig())
    state = new_state(empty.decoded, empty.machine, empty.kind, empty.program.manifest)
    space = new_workspace(empty.machine, 1, 1, new_totals(empty.decoded, state))
    code = empty.decoded.code
    execute(
        code,
        new_frame(code),
        new_trace([np.zeros(0, np.int32)], 0),
        np.zeros(0, np.int32),
        space,
        False,
    )


if __name__ == "__main__":
    _compile()
