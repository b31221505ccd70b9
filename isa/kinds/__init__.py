"""The kinds of machine. They share one instruction set, and differ in engines, capacities and costs."""

from ...hwconfigs.config import HWConfig
from .kind import Kind
from .mesh import MESH

KINDS = {"mesh": MESH}


def kind_of(hw: HWConfig) -> Kind:
    return KINDS[hw.kind]
