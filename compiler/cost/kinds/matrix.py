"""A tile's cycles on the matrix machine, where positions take turns."""

from collections import defaultdict
from collections.abc import Iterator
from math import prod

import numpy as np

from ....isa.costs import Count, Machine, bus_bound_cycles, ceil_div
from ....isa.kinds import kind_of, matrix
from ....isa.resources import resources_of
from ....isa.table import Duty
from ...nests.caching import cached_in_first_argument
from ...nests.ir import Nest
from ...nests.windows import fold_axis
from ...plan.slots import Unit
from ...plan.tiling import DOUBLE, Level, Tiling
from ..operands import (
    OnChip,
    alu_step_cycles,
    constant_bytes,
    hidden_by_halves,
    largest,
    second_operand,
    tile_bytes,
    transposing_cycles,
)


def effort(tiling: Tiling) -> Count:
    if not tiling.nest.is_product:
        # A window in several k tiles reads and writes its sums for each, and each tile reads the weights.
        return 1 + 1 / tiling.n + 1 / tiling.positions + (1 - 1 / tiling.k_tiles)
    # In bytes for each product: an input is read once for n channels, a weight once for the tile's
    # positions, and the sums are read and written for each k tile.
    return 1 + 2 / tiling.n + 2 / tiling.positions + 8 / tiling.k


@cached_in_first_argument
def _taps(nest: Nest) -> set[int]:
    """The reduced dims that move along an axis of the input together with the positions."""
    axes = (dict(index.steps) for index in nest.accesses[0].index)
    windows = (axis for axis in axes if not axis.keys().isdisjoint(nest.positions[-3:]))
    return {dim for axis in windows for dim in axis}.intersection(nest.reduced)


def _vector_share(tiling: Tiling) -> Count:
    """Of a product that both units work on."""
    return tiling.vector_columns / tiling.tile[tiling.nest.positions[-1]]


def _second_transposing(tiling: Tiling, machine: Machine) -> Count:
    nest = tiling.nest
    return transposing_cycles(tiling, nest.reduction, machine) if nest.multiplies_tensors else 0


def _matmul(tiling: Tiling, machine: Machine) -> Count:
    """One k tile, in the mean over the whole position tiles and those at the edges."""
    nest, taps = tiling.nest, set() if tiling.unit is Unit.GATHERED else _taps(tiling.nest)
    row_taps: Count = 1
    for dim in sorted(taps):
        row_taps = np.where(tiling.tile[dim] > 1, tiling.tile[dim], row_taps)
    if (fold := tiling.fold) > 1 and (axis := fold_axis(nest)):
        row_taps = axis.span(fold)
    b = second_operand(tiling, machine)
    product = matrix.Product(
        groups=tiling.groups if tiling.has_heads else 1,
        positions=tiling.positions // fold,
        k=tiling.folded_k(tiling.k),
        n=tiling.n * fold,
        depth=prod(tiling.tile[dim] for dim in nest.reduced if dim not in taps),
        row_taps=row_taps,
        a_bits=nest.steps[0].type.bits,
        b_bits=b.bits,
        block=b.block,
        is_depthwise=not nest.is_product,
        stacks=not nest.is_product or tiling.has_heads,
    )
    a_paid = (
        tiling.gathered_bytes if tiling.unit is Unit.GATHERED else tile_bytes(tiling, 0, machine)
    )
    b_paid, transposing = b.paid_bytes, _second_transposing(tiling, machine)
    if tiling.unit is not Unit.GATHERED:
        transposing = transposing + transposing_cycles(tiling, 0, machine)
    # An edge tile keeps the matrix unit's columns, and so costs as much.
    if tiling.unit is Unit.BOTH:
        columns = tiling.tile[nest.positions[-1]]
        own = columns - tiling.vector_columns
        part = product._replace(positions=tiling.positions // columns * own)
        cycles = matrix.matmul_cycles(machine, part, a_paid * own // columns, b_paid, transposing)
        return cycles * tiling.filled(nest.positions[:-1])
    whole = prod(tiling.sizes[dim] // tiling.tile[dim] for dim in nest.positions)
    edges = tiling.position_tiles - whole
    rest = prod(tiling.sizes[dim] for dim in nest.positions) - whole * tiling.positions
    at_edge = ceil_div(rest, np.maximum(1, edges))
    edge = (
        product._replace(positions=ceil_div(at_edge, fold)),
        a_paid * at_edge // tiling.positions,
        b_paid,
        transposing * at_edge // tiling.positions,
    )
    total = whole * matrix.matmul_cycles(machine, product, a_paid, b_paid, transposing)
    return (total + edges * matrix.matmul_cycles(machine, *edge)) / tiling.position_tiles


def flow_cycles(
    tiling: Tiling, step: int, paid: Count, position_bytes: Count, share: Count, machine: Machine
) -> Count:
    rows = 0 if step == tiling.nest.store else tiling.rows * share
    return matrix.flow_cycles(machine, paid, rows * position_bytes)


def _moving(tiling: Tiling, step: int, share: Count, machine: Machine) -> Count:
    """A load or a store of that share of a tile."""
    paid = tile_bytes(tiling, step, machine) * share
    each = (
        tiling.elements(step) * tiling.nest.steps[step].type.bytes if machine.lrm_fill_bytes else 0
    )
    cycles = flow_cycles(tiling, step, paid, each, share, machine)
    return cycles + transposing_cycles(tiling, step, machine) * share


def exchange_cycles(tiling: Tiling, machine: Machine) -> Count:
    return 0  # it has no links


def _vector_mac(tiling: Tiling, positions: Count, machine: Machine) -> Count:
    a, b = tiling.nest.steps[tiling.nest.reduction - 1].type, second_operand(tiling, machine)
    busy = matrix.vector_mac_cycles(
        machine, positions * tiling.n, tiling.k, a.bits, b.bits, b.block
    )
    return bus_bound_cycles(machine, busy, b.paid_bytes) + _second_transposing(tiling, machine)


def step_cycles(tiling: Tiling, number: int, filled: Count, machine: Machine) -> Count:
    steps, positions = tiling.nest.steps, tiling.rows * filled
    if steps[number].duty is not Duty.multiply:
        return alu_step_cycles(tiling, number, positions, machine.vector_lanes, machine)
    if tiling.on_matrix_unit:
        return _matmul(tiling, machine)
    return _vector_mac(tiling, positions, machine)


def _any_step(tiling: Tiling, number: int, filled: Count, machine: Machine) -> Count:
    """One run, in the mean."""
    if tiling.nest.steps[number].duty not in (Duty.load, Duty.store):
        return step_cycles(tiling, number, filled, machine)
    if tiling.on_matrix_unit and number == 0:  # it loads by itself
        if tiling.unit is not Unit.BOTH:
            return 0
        filled = filled * _vector_share(tiling)
    return _moving(tiling, number, filled, machine)


def _holding_the_vector_unit(tiling: Tiling, machine: Machine) -> list[int]:
    """Steps of the epilogue. It works in order, so it also waits for the output pipeline's before its last."""
    nest, vector = tiling.nest, kind_of(machine).engine_for(Duty.multiply)
    last = max((n for n, engine in enumerate(tiling.engines) if engine == vector), default=0)
    return [n for n in range(nest.reduction + 1, last + 1) if nest.steps[n].duty is not Duty.load]


def _beside_the_matrix_unit(
    tiling: Tiling, cycles: list[Count], filled: Count, machine: Machine
) -> Count:
    """One tile on the vector unit: its share of the product, and then its steps of the epilogue."""
    product = _vector_mac(tiling, tiling.positions * filled * _vector_share(tiling), machine)
    epilogue = _holding_the_vector_unit(tiling, machine)
    loading = (cycles[0] + machine.flow_latency_cycles + product) / DOUBLE
    return largest(product, loading) * tiling.k_tiles + sum(cycles[number] for number in epilogue)


def _gathering(
    tiling: Tiling, first_tile: Count, tile: Count, filled: Count, machine: Machine
) -> tuple[Count, Count]:
    """The cycles, and their drain. A tile's windows are stored only after the results of the tile before."""
    load = _moving(tiling, 0, filled, machine)
    store = matrix.flow_cycles(machine, tiling.gathered_bytes * filled, 0)
    in_turn = store + first_tile + (tiling.slab - 1) * tile
    drain = np.minimum(load, in_turn) + machine.flow_latency_cycles
    return tiling.visits[Level.TILE] * largest(load, in_turn) + drain, drain


def _pace(tiling: Tiling, steps: range, cycles: list[Count], latencies: list[int]) -> Count:
    """The cycles from one pass over these steps to the next: those of the busiest engine or buffer."""
    nest, engines = tiling.nest, tiling.engines
    computing = [n for n in steps if nest.steps[n].duty not in (Duty.load, Duty.store)]
    paces: list[Count] = [len(steps)]  # the sequencer issues one instruction a cycle
    for engine in {engines[number] for number in steps}:
        paces.append(sum(cycles[number] for number in steps if engines[number] == engine))
    hidden = hidden_by_halves(tiling, cycles) if nest.store in steps else 0
    paces.append(sum(cycles[number] for number in steps if number in tiling.slots.turns) - hidden)
    for producer, _, last in tiling.slots.handovers:
        if producer in steps:
            users = {producer, last, *(n for n in computing if producer < n < last)}
            life = sum(cycles[number] for number in users) + latencies[producer] + latencies[last]
            paces.append(life / DOUBLE)
    return largest(*paces)


def _shared_paces(
    tiling: Tiling, cycles: list[Count], filled: Count, machine: Machine
) -> Iterator[Count]:
    """For one tile, whose steps take these cycles: the time for which each resource is taken."""
    nest, (port, bus) = tiling.nest, resources_of(machine)
    if tiling.on_matrix_unit and port.use(Duty.store):
        moved = [s for s in nest.accesses if s > nest.reduction]
        moved += [0] * (tiling.unit is not Unit.MATRIX)
        share = (
            _vector_share(tiling) * tiling.k_tiles if tiling.unit is Unit.BOTH else 2 / tiling.slab
        )
        size = sum(tile_bytes(tiling, s, machine) * (1 if s else share) for s in moved)
        yield cycles[nest.reduction] + size * filled / port.width
    if bus.users and nest.weights:
        size = tiling.weight_tile_bytes * tiling.k_tiles * (1 + (tiling.unit is Unit.BOTH))
        yield (size + sum(constant_bytes(tiling, step) for step in nest.steps)) / bus.width


def step_runs(tiling: Tiling, machine: Machine) -> list[Count]:
    """One run of each step, in the mean."""
    filled = tiling.filled(tiling.nest.positions)
    return [_any_step(tiling, number, filled, machine) for number in range(len(tiling.nest.steps))]


def engine_cycles(tiling: Tiling, runs: list[Count], machine: Machine) -> dict[int, Count]:
    """For how long all tiles keep another nest from each engine."""
    nest, engines, vector = tiling.nest, tiling.engines, kind_of(machine).engine_for(Duty.multiply)
    holding = _holding_the_vector_unit(tiling, machine)
    found, filled = defaultdict[int, Count](int), tiling.filled(nest.positions)
    found[vector] = -hidden_by_halves(tiling, runs)
    for number, run in enumerate(runs):
        cycles = run * (tiling.k_tiles if number <= nest.reduction else 1)
        for engine in {engines[number], *[vector] * (number in holding)}:
            found[engine] = found[engine] + cycles
    if tiling.unit is Unit.BOTH:
        share = tiling.positions * filled * _vector_share(tiling)
        found[vector] = found[vector] + _vector_mac(tiling, share, machine) * tiling.k_tiles
    kind, (port, bus) = kind_of(machine), resources_of(machine)
    if port.use(Duty.store):  # loads and stores hold up the matrix unit
        moving = sum(found[kind.engine_for(duty)] for duty in (Duty.load, Duty.store))
        unit = kind.engine_for(Duty.matmul)
        found[unit] = found[unit] + moving * machine.flow_bytes / port.width
    if bus.users and nest.is_product:  # its weights hold up all that computes
        for engine in {vector, kind.engine_for(Duty.requantize)}:
            found[engine] = found[engine] + tiling.weight_tile_bytes * tiling.k_tiles / bus.width
    if tiling.unit is Unit.GATHERED:
        # Its product cannot run ahead of the store engine, so all that follows it waits for that too.
        store = matrix.flow_cycles(machine, tiling.gathered_bytes * filled, 0) / tiling.slab
        found |= dict.fromkeys(engines[nest.reduction :], store + sum(runs[nest.reduction :]))
    return {engine: each * tiling.visits[Level.CHANNELS] for engine, each in found.items()}


def on_chip(tiling: Tiling, machine: Machine) -> OnChip:
    return pipelined(tiling, step_runs(tiling, machine), machine)


def pipelined(tiling: Tiling, cycles: list[Count], machine: Machine) -> OnChip:
    """A pipeline of tiles: the slowest stage for each, and once the way through all the others."""
    nest, engines = tiling.nest, kind_of(machine).engines
    filled = tiling.filled(nest.positions)
    latencies = [engines[e].latency_cycles(machine) if e >= 0 else 0 for e in tiling.engines]
    inner, outer = range(nest.reduction + 1), range(nest.reduction + 1, len(nest.steps))
    through = sum(cycles) + sum(latencies) - hidden_by_halves(tiling, cycles)
    # The sums are handed over once for all k tiles, so that is left to the pace of whole tiles.
    alone = [cycles[number] if number in inner else 0 for number in range(len(cycles))]
    k_tile = (
        _pace(
            tiling, inner, alone, [0 if n >= nest.reduction else t for n, t in enumerate(latencies)]
        )
        if inner
        else 0
    )
    whole = [
        each * tiling.k_tiles if number in inner else each for number, each in enumerate(cycles)
    ]
    tile = largest(k_tile * tiling.k_tiles, _pace(tiling, range(len(cycles)), whole, latencies))
    tile = largest(tile, *_shared_paces(tiling, whole, filled, machine))
    if tiling.unit is Unit.BOTH:
        tile = largest(tile, _beside_the_matrix_unit(tiling, cycles, filled, machine))
    first_tile = largest(tile, through + k_tile * (tiling.k_tiles - 1))
    total, drain = first_tile + (tiling.visits[Level.CHANNELS] - 1) * tile, first_tile - tile
    if tiling.unit is Unit.GATHERED:
        total, drain = _gathering(tiling, first_tile, tile, filled, machine)
    return OnChip(
        cycles=total,
        drain=drain,
        k_tile=k_tile + latencies[nest.reduction],
        epilogue=largest(*(cycles[number] for number in outer)),
    )
