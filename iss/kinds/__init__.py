"""What the ISS asks of a kind of machine: whether an instruction fits, its cycles, and a region's bound.

Numba cannot look a module up by name, so the two kernels here branch on `machine.kind`.
"""

from ...hwconfigs.config import words_of
from ...isa.costs import Machine
from ..jit import inner
from ..records import Fault, Record
from . import mesh

ON_CHIP_BOUNDS = {"mesh": mesh.on_chip_bound}
_MESH = words_of("kind").index("mesh")


@inner
def misfit(ins: Record, machine: Machine) -> Fault:
    """Why this machine cannot place an on-chip instruction, if it cannot."""
    if machine.kind == _MESH:
        return mesh.misfit(ins, machine)
    return Fault.GRID


@inner
def on_chip_cycles(
    ins: Record, machine: Machine, l2m_bytes: int, elements: int, events: Record
) -> int:
    """`l2m_bytes` are those paid for, and `elements` what each position gets."""
    if machine.kind == _MESH:
        return mesh.on_chip_cycles(ins, machine, l2m_bytes, elements, events)
    return 0  # `misfit` has refused it
