"""Runs a timed program's instructions on real byte memories, in the order in which they start."""

from typing import NamedTuple

import numpy as np

from ..isa.costs import Machine, round_up
from ..isa.kinds import kind_of
from ..isa.table import Duty, Family, Space
from ..isa.types import Array, Type
from .decode import Code
from .footprint import (
    UNPACK,
    is_idle,
    is_probe,
    is_sparse,
    lengths,
    positions_of,
    row_pitch,
    window_pitch,
)
from .jit import as_int, entry_of_build, inner
from .kernels import alu, byte_gemm, exchanges, gemm, links, moves, reductions, teams, unpacking
from .kernels.core import LISTED_WORDS, Core, list_active
from .kernels.vectors import SLACK
from .operands import Frame, resolve
from .records import ELEMENT, INSTRUCTION, LRM_SPACE, WINDOW, Record
from .state import Totals
from .trace import Trace

_CACHE_LINE, _I8 = 64, Type.i8.value
_OWN_BYTES = ("scratch", "windows", "dense")
_OWN_ARRAYS = ("pes", "window_rows", "coordinates", "element", "saturated", "own")


def _aligned(size: int) -> Array:
    block = np.zeros(size + SLACK + _CACHE_LINE, np.uint8)
    skip = -block.ctypes.data % _CACHE_LINE
    return block[skip : skip + size]


class Workspace(NamedTuple):
    ext: Array
    l2m: Array  # [core, byte]
    probe: Array
    pool: Array
    lrm: Array  # [core, PE, byte]
    shared_lrm_size: int  # where positions are rows of one LRM, and else 0
    scratch: Array
    pes: Array
    windows: Array  # a matmul's `a`, as the matrix unit sees it
    window_rows: Array
    dense: Array  # a sparse `b`, with its zeros
    coordinates: Array
    element: Array
    saturated: Array  # for each pc
    own: Array  # this thread's part of the instruction at hand
    member: int
    steps: Array  # how far each thread has come, a cache line apart


def new_workspace(machine: Machine, ext_bytes: int, probe_bytes: int, totals: Totals) -> Workspace:
    is_shared = kind_of(machine).shares_lrm
    positions, window_bytes, dense_bytes = totals.largest.tolist()
    pes = 1 if is_shared else machine.array_rows * machine.array_cols
    lrm_bytes = int(totals.reach[:, LRM_SPACE, 1].max(initial=1))
    # An odd number of cache lines between PEs, as a power of two would alias in the host's cache.
    pitch = round_up(lrm_bytes, _CACHE_LINE) | _CACHE_LINE
    return Workspace(
        _aligned(ext_bytes),
        _aligned(machine.cores * machine.l2m_size).reshape(machine.cores, -1),
        _aligned(probe_bytes),
        _aligned(int(totals.reach[:, Space.pool, 1].max(initial=0))),
        _aligned(machine.cores * pes * pitch).reshape(machine.cores, pes, pitch),
        machine.lrm_size if is_shared else 0,
        _aligned(gemm.SCRATCH_BYTES),
        np.zeros(positions + LISTED_WORDS, np.int64),
        _aligned(window_bytes),
        np.zeros(positions, np.int64),
        _aligned(dense_bytes),
        np.zeros(32, np.int64),
        np.zeros(1, ELEMENT),
        np.zeros(len(totals.events), np.int64),
        np.zeros(1, INSTRUCTION),
        0,
        np.zeros((1, _CACHE_LINE), np.int64),
    )


def team_of(space: Workspace, members: int) -> list[Workspace]:
    """A workspace for each thread, on the same simulated memories."""
    steps = np.zeros((members, _CACHE_LINE), np.int64)

    def own(member: int) -> Workspace:
        fresh = {name: _aligned(len(getattr(space, name))) for name in _OWN_BYTES}
        fresh |= {name: np.zeros_like(getattr(space, name)) for name in _OWN_ARRAYS}
        return space._replace(member=member, steps=steps, **fresh)  # type: ignore[arg-type]

    return [space._replace(steps=steps), *map(own, range(1, members))]


@inner
def _move(ins: Record, core: Core, space: Workspace) -> bool:
    for copy in range(2 if core.probe and ins.shadow.rank else 1):
        view = ins.shadow if copy else ins.tensor
        if ins.family == Family.FLOW:
            storing = ins.duty != Duty.load
            lrm = core.lrm + (ins.a.address if storing else ins.dst.address)
            memory = moves.memory_of(core, view)
            moves.flow(
                view, ins.element, ins.grid, memory, lrm, core.lrm_pitch, storing, space.coordinates
            )
        elif not moves.dma(ins, view, core, space.coordinates):
            return False
    return True


@inner
def _lay_out_windows(ins: Record, core: Core, space: Workspace) -> None:
    """Also lists the address of each position's `a`."""
    first, pitch = as_int(space.windows.ctypes.data), window_pitch(ins)
    moves.flow(ins.source, ins.window, ins.active, core.l2m, first, pitch, False, space.coordinates)
    for row in range(positions_of(ins.active)):
        space.window_rows[row] = first + row * pitch


@entry_of_build
def execute(
    code: Code, frame: Frame, trace: Trace, entries: Array, space: Workspace, capture: bool
) -> int:
    """Runs `entries`. Gives how many ran: fewer, if an index was out of range.

    With a team, each of its threads runs all of them, and takes its part of each.
    """
    member, members = space.member, len(space.steps)
    for position in range(len(entries)):
        number = entries[position]
        pc, which = as_int(trace.pc[number]), as_int(trace.core[number])
        ins = resolve(code, frame, pc, as_int(trace.turn[number]), which)
        if is_idle(ins) or (is_probe(ins) and not capture):
            continue
        has_rows, first = space.shared_lrm_size > 0 and ins.grid[0] > 0, 0
        pitch = row_pitch(ins, space.shared_lrm_size) if has_rows else space.lrm.shape[2]
        if members > 1:
            if not teams.meet(space.steps, member):
                return position
            if teams.is_shared_out(ins) and ins.family != Family.SHIFT:
                space.own[0] = ins
                ins = space.own[0]
                first = teams.narrow(ins, member, members)
            if not positions_of(ins.active) if teams.is_shared_out(ins) else member > 0:
                continue
        core = Core(
            as_int(space.ext.ctypes.data),
            as_int(space.l2m[which].ctypes.data),
            as_int(space.probe.ctypes.data) if capture else 0,
            as_int(space.pool.ctypes.data),
            as_int(space.lrm[which].ctypes.data) + first * pitch,
            pitch,
            as_int(space.scratch.ctypes.data),
        )
        if ins.opcode == UNPACK:
            unpacking.unpack(ins, space.ext, space.l2m[which])
        elif ins.family == Family.DMA or ins.family == Family.FLOW:
            if not _move(ins, core, space):
                return position
        elif ins.family == Family.SHIFT:
            links.shift(ins, core, member, members)
        else:
            per_group = list_active(ins, core, space.pes)
            sources = space.pes
            if ins.a.place == WINDOW:
                _lay_out_windows(ins, core, space)
                sources = space.window_rows
            b_type, b_address = ins.b.type, ins.b.address
            if is_sparse(ins):  # the kernels take it as plain weights that lie outside L2M
                unpacking.spread_sparse(ins, lengths(ins)[2], space.l2m[which], space.dense)
                ins.b.type, ins.b.address = _I8, as_int(space.dense.ctypes.data) - core.l2m
            if ins.family == Family.SPREAD:
                exchanges.spread(ins, space.pes, positions_of(ins.active))
                count = 0
            elif ins.family == Family.COMBINE:
                count = exchanges.combine(ins, space.pes, per_group)
            elif byte_gemm.suits(ins):
                count = byte_gemm.product(ins, core, space.pes, sources, per_group)
            elif ins.family == Family.PRODUCT:
                count = gemm.product(
                    ins, core, space.pes, sources, per_group, space.element, space.coordinates
                )
            elif ins.family == Family.REDUCE:
                count = reductions.reduce(ins, core, space.pes, sources, per_group)
            else:
                count = alu.elementwise(ins, core, space.pes, per_group)
            ins.b.type, ins.b.address = b_type, b_address
            space.saturated[pc] += count
    return len(entries)
