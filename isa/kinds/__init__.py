"""The kinds of machine. They share one instruction set, and differ in engines, capacities and costs."""

from functools import cache

from ...hwconfigs.config import HWConfig
from ...hwconfigs.keys import words_of
from ..costs import Machine
from .kind import Kind
from .matrix import MATRIX
from .mesh import MESH

KINDS = {"mesh": MESH, "matrix": MATRIX}


@cache
def _built(name: str, has_output_pipeline: bool) -> Kind:
    return KINDS[name].with_output_pipeline() if has_output_pipeline else KINDS[name]


def kind_of(hw: HWConfig | Machine) -> Kind:
    """With the engines that this machine has."""
    name = hw.kind if isinstance(hw.kind, str) else words_of("kind")[hw.kind]
    return _built(name, hw.requant_lanes > 0)
