"""Which nests can hand their results on in LRM, and what each then finds there. None of this depends on the hardware.

Fused nests lie on one grid of *cells*, one to a PE. Before a window with a stride, a cell is a *patch*
of several positions. A *local* is what one tensor has in a cell, and its *line* the elements of one position.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from math import gcd, prod
from typing import NamedTuple

from ...isa.costs import ceil_div
from ...isa.kinds import Kind
from ...isa.table import Duty
from ...isa.types import Type
from ..nests.caching import cached_in_first_argument, cached_property
from ..nests.ir import Nest, Role
from ..nests.views import Buffer, Index, View
from ..nests.windows import fill_beside_links, link_axes
from .uses import NoCascade

_LINE = -1  # in a pattern: the dim along which a position's elements lie
LARGEST_PATCH = 16  # positions; their work is done one after another
_LARGE_PATCH = f"a PE would hold more than {LARGEST_PATCH} of its positions"
_OTHER_LAYOUT = "its result is read at other positions than those that compute it"
Halo = tuple[tuple[int, int], ...]  # for each axis: how much lies before a block's own, and after


class Pattern(NamedTuple):
    """A tensor's elements, by the grid's axes and the line. Two steps with one pattern can share a local."""

    view: View  # with its axes sorted by stride
    indices: tuple[Index, ...]
    line: int
    patch: tuple[int, ...]  # for each axis


@dataclass(eq=False)
class Local:
    pattern: Pattern
    producer: int  # a member, or -1 if it is loaded
    fill: int = 0
    readers: list[int] = field(default_factory=list)
    taps: int = 1  # of the largest window that reads it
    is_multiplied: bool = False  # a product reads its whole line
    is_split: bool = False  # a member reads it channel by channel, so groups can share it out
    is_summed_ahead: bool = False  # by a matrix unit, which fills it as a load would

    @property
    def arrives(self) -> bool:
        """Whether an engine fills it that need not take turns with the nests."""
        return self.producer < 0 or self.is_summed_ahead

    @property
    def type(self) -> Type:
        return self.pattern.view.buffer.type


@dataclass(frozen=True, eq=False)
class FusedNest:
    nest: Nest
    axis_of: Mapping[int, int]  # for each position or outer dim
    patch: tuple[int, ...]
    sources: Mapping[int, Local]  # by the step that would have loaded it
    loads: tuple[int, ...]  # of those steps, the ones that are the first to need a tensor
    result: Local  # for a nest that only copies, its source
    on_matrix_unit: bool  # which reads its input from L2M, and so has no local for that

    @property
    def copies_only(self) -> bool:
        return len(self.nest.steps) == 2


@dataclass(frozen=True, eq=False)
class Fusion:
    members: tuple[FusedNest, ...]
    cells: tuple[int, ...]  # along each axis
    outer: tuple[int, ...]  # the axes along which a product's second operand changes
    halo: Halo  # in cells
    locals: tuple[Local, ...]

    @cached_property
    def nests(self) -> tuple[Nest, ...]:
        return tuple(member.nest for member in self.members)

    @cached_property
    def has_windows(self) -> bool:
        return any(map(link_axes, self.nests))

    @cached_property
    def grid_axes(self) -> list[int]:
        """Those that lie along the array's z, y and x. A block covers one cell of any other."""
        return [axis for axis in range(len(self.cells)) if axis not in self.outer][-3:]

    @property
    def heads(self) -> int | None:
        """The axis that groups can take, each with its own second operand. Constants would reach only the first."""
        has_constants = any(nest.weights or nest.per_channel for nest in self.nests)
        return self.outer[-1] if self.outer and not has_constants else None

    @cached_property
    def group_counts(self) -> list[int]:
        """The numbers of groups among which every line can be shared out evenly."""
        plain = (nest for nest in self.nests if not (nest.is_product or link_axes(nest)))
        # Each group reduces a part of these, and then they combine their parts.
        reduced = {nest.dims[dim].size for nest in plain for dim in nest.reduced}
        lines = {local.pattern.line for local in self.locals if local.is_split} - {1} | reduced
        needs_whole_lines = any(local.is_multiplied and local.is_split for local in self.locals)
        # The bus gives each group the next run of constants, and all would need the same one.
        has_one_filter = any(
            (nest.weights or nest.per_channel) and nest.dims[nest.channel].size == 1
            for nest in self.nests
        )
        # Windows want each group in a rectangle, and combining wants the groups side by side.
        if not lines or needs_whole_lines or has_one_filter or (reduced and self.has_windows):
            return [1]
        return [count for count in range(1, gcd(*lines) + 1) if gcd(*lines) % count == 0]


class _Place(NamedTuple):
    """How a nest lies on the grid, and the positions that it must compute beyond a block's own."""

    axis_of: dict[int, int]
    patch: tuple[int, ...]
    halo: Halo


@cached_in_first_argument
def line_dim(nest: Nest, step: int) -> int | None:
    """The dim along which a step's elements lie in one position. A window's taps do not count."""
    is_inner, taps = step < nest.reduction, [link.tap for link in link_axes(nest) or ()]
    dims = [dim for dim in nest.reduced if is_inner and dim not in taps]
    if nest.dims[nest.channel].size > 1 and not (is_inner and nest.is_product):
        dims.append(nest.channel)
    if len(dims) > 1:
        raise NoCascade(nest, "each of its positions reads along more than one dim")
    return dims[0] if dims else None


def _pattern(nest: Nest, step: int, place: _Place) -> Pattern:
    return _pattern_at(nest, step, tuple(place.axis_of.items()), place.patch)


@cached_in_first_argument
def _pattern_at(
    nest: Nest, step: int, axes: tuple[tuple[int, int], ...], sides: tuple[int, ...]
) -> Pattern:
    place = _Place(dict(axes), sides, halo=())
    access, patch, line = nest.accesses[step], list(place.patch), line_dim(nest, step)
    if access.clamp or access.rows or any(index.divisor > 1 for index in access.index):
        raise NoCascade(nest, "it gathers or resizes")
    renamed = [Index.of(place.axis_of.get(dim, _LINE)) for dim in range(len(nest.dims))]
    index = list(access.through(renamed).index)
    for link in (link_axes(nest) or ()) if step == 0 else ():
        if link.axis >= 0:  # each cell holds its own patch, and the window comes over the links
            axis = place.axis_of[link.position]
            index[link.axis], patch[axis] = Index.of(axis), patch[axis] * link.stride
            if link.size != nest.dims[link.position].size * link.stride:
                raise NoCascade(
                    nest, "its window's input is not its result's size times the stride"
                )
    order = access.view.order
    size = nest.dims[line].size if line is not None and access.uses(line) else 1
    return Pattern(access.view.transpose(order), tuple(index[a] for a in order), size, tuple(patch))


def _needed(reader: Nest, step: int, place: _Place) -> list[tuple[int, int]]:
    """The halo of what a step reads, in its own positions."""
    halo = list(place.halo)
    for link in (link_axes(reader) or ()) if step == 0 else ():
        if link.axis >= 0:
            before, after = halo[axis := place.axis_of[link.position]]
            last = link.offset + (link.taps - 1) * link.step - (link.stride - 1)
            halo[axis] = (
                max(0, before * link.stride - link.offset),
                max(0, after * link.stride + last),
            )
    return halo


def _widest(halos: Sequence[Sequence[tuple[int, int]]]) -> Halo:
    return tuple(
        (max(h[0] for h in axis), max(h[1] for h in axis)) for axis in zip(*halos, strict=True)
    )


def _place_of(producer: Nest, later: Mapping[Nest, _Place], rank: int) -> _Place:
    """A nest lies where its readers look for its results."""
    output = producer.output
    reads = [
        (nest, step, place)
        for nest, place in later.items()
        for step, access in nest.accesses.items()
        if access.view.buffer is output.view.buffer and step != nest.store
    ]
    if not reads:
        raise NoCascade(producer, "no later nest of the cascade reads its result")
    wanted, order = _pattern(*reads[0]), output.view.order
    if wanted.view != output.view.transpose(order):
        raise NoCascade(producer, _OTHER_LAYOUT)
    pairs = zip((output.index[axis] for axis in order), wanted.indices, strict=True)
    axis_of = {
        own.steps[0][0]: index.steps[0][0] for own, index in pairs if own.steps and index.steps
    }
    axis_of = {dim: axis_of.get(dim, _LINE) for dim in producer.spread}
    if sorted(axis_of.values()) != list(range(rank)):
        raise NoCascade(producer, _OTHER_LAYOUT)
    if prod(wanted.patch) > LARGEST_PATCH:
        raise NoCascade(producer, _LARGE_PATCH)
    return _Place(axis_of, wanted.patch, _widest([_needed(*read) for read in reads]))


def _check(nest: Nest, place: _Place, rank: int) -> None:
    window, reduction = link_axes(nest), nest.steps[nest.reduction]
    if nest.with_role(Role.OUTER) and (nest.weights or nest.per_channel):
        raise NoCascade(nest, "its constants change along an outer dim")
    if nest.reduction >= 0 and reduction.duty is Duty.multiply and nest.reduction != 1:
        raise NoCascade(nest, "it computes its product's input")
    lanes = [place.axis_of[link.position] for link in window or () if link.axis >= 0]
    is_unlinked = reduction.op == "mac.each" and nest.reduced and not window
    if is_unlinked or lanes != list(range(rank - len(lanes), rank)):
        raise NoCascade(nest, "its window cannot come over the links")


def _is_computed(buffer: Buffer, found: Sequence[Local]) -> bool:
    return any(local.producer >= 0 and local.pattern.view.buffer is buffer for local in found)


def _source(nest: Nest, step: int, place: _Place, found: list[Local]) -> Local:
    """The local that a load would bring: one that is there already, or a new one."""
    pattern, window = _pattern(nest, step, place), link_axes(nest) if step == 0 else None
    fill = fill_beside_links(nest) if window else nest.accesses[step].fill
    is_multiplied = nest.is_product and step == 0
    same = (x for x in found if x.pattern == pattern and (x.producer >= 0 or x.fill == fill))
    if (local := next(same, None)) is None:
        if _is_computed(pattern.view.buffer, found):
            raise NoCascade(nest, "it reads an earlier nest's result at other positions")
        found.append(local := Local(pattern, -1, fill))
    local.is_multiplied |= is_multiplied
    local.is_split |= not is_multiplied
    local.taps = max(local.taps, prod(link.taps for link in window or ()))
    line = line_dim(nest, step)
    if (is_multiplied or window) and line is not None and nest.dims[line].size != pattern.line:
        raise NoCascade(nest, "the input of its product or window is a broadcast")
    return local


def can_sum_ahead(nest: Nest) -> bool:
    """Whether a matrix unit can hand its sums on within LRM, as it can the scores of attention."""
    return nest.is_product and len(nest.reduced) == 1 and not link_axes(nest)


def _check_on_matrix_unit(nest: Nest, found: Sequence[Local]) -> None:
    if not can_sum_ahead(nest):
        raise NoCascade(nest, "the matrix unit hands on only the sums of a product with no window")
    if _is_computed(nest.accesses[0].view.buffer, found):
        raise NoCascade(nest, "the matrix unit reads its input from L2M")


def _member(
    nest: Nest, place: _Place, number: int, found: list[Local], has_matrix_unit: bool
) -> FusedNest:
    """Adds the nest's locals to `found`."""
    if is_direct := has_matrix_unit and nest.multiplies:
        _check_on_matrix_unit(nest, found)
    sources, loads = dict[int, Local](), list[int]()
    for step in (n for n, step in enumerate(nest.steps) if step.duty is Duty.load):
        if is_direct and not step:
            continue
        sources[step] = local = _source(nest, step, place, found)
        if local.producer < 0 and not local.readers:
            loads.append(step)
        local.readers.append(number)
    output, second = _pattern(nest, nest.store, place), nest.accesses.get(nest.reduction)
    if second and (second.clamp or _is_computed(second.view.buffer, found)):
        raise NoCascade(nest, "its product's second operand must lie in L2M")
    if len(nest.steps) > 2:
        is_bare = is_direct and nest.store == nest.reduction + 1
        found.append(result := Local(output, number, is_split=True, is_summed_ahead=is_bare))
    elif 0 in sources and sources[0].producer >= 0 and sources[0].pattern.line == output.line:
        result = sources[0]
    else:
        raise NoCascade(nest, "it only copies, and not an earlier nest's result")
    return FusedNest(nest, place.axis_of, place.patch, sources, tuple(loads), result, is_direct)


def _halo_in_cells(member: FusedNest, step: int, place: _Place) -> list[tuple[int, int]]:
    pairs = zip(_needed(member.nest, step, place), member.sources[step].pattern.patch, strict=True)
    return [(ceil_div(before, size), ceil_div(after, size)) for (before, after), size in pairs]


def _fusion(places: Mapping[Nest, _Place], cells: tuple[int, ...], has_matrix_unit: bool) -> Fusion:
    found: list[Local] = []
    members = tuple(
        _member(nest, at, n, found, has_matrix_unit) for n, (nest, at) in enumerate(places.items())
    )
    for member in members[:-1]:
        sizes = {axis: member.nest.dims[dim].size for dim, axis in member.axis_of.items()}
        if member.copies_only:
            raise NoCascade(member.nest, "it only copies, and is not the last")
        if any(sizes[axis] != count * member.patch[axis] for axis, count in enumerate(cells)):
            raise NoCascade(member.nest, _OTHER_LAYOUT)
    halos = [_halo_in_cells(m, step, places[m.nest]) for m in members for step in m.sources]
    outer = {m.axis_of[dim] for m in members for dim in m.nest.with_role(Role.OUTER)}
    halo = _widest([[(0, 0)] * len(cells), *halos])
    fusion = Fusion(members, cells, tuple(sorted(outer)), halo, tuple(found))
    if fusion.has_windows and has_matrix_unit:
        window = next(filter(link_axes, fusion.nests))
        raise NoCascade(window, "the matrix machine has no links to bring a window within LRM")
    if fusion.has_windows and outer:
        raise NoCascade(members[0].nest, "windows cannot be fused with a batched product")
    if fusion.has_windows and any(prod(x.pattern.patch) > LARGEST_PATCH for x in found):
        raise NoCascade(members[0].nest, _LARGE_PATCH)
    return fusion


@cached_in_first_argument
def _places(last: Nest, earlier: tuple[Nest, ...], side: int) -> dict[Nest, _Place]:
    first, rank = (*earlier, last)[0], len(last.spread)
    if earlier:
        later = _places(last, earlier[1:], side)
        place = _place_of(first, later, rank)
    else:
        later, patch = {}, (*[1] * (rank - 2), side, side)[:rank]
        if any(last.dims[dim].size % size for dim, size in zip(last.spread, patch, strict=True)):
            raise NoCascade(last, f"its positions do not fall into patches of {side}x{side}")
        place = _Place({dim: n for n, dim in enumerate(last.spread)}, patch, ((0, 0),) * rank)
    _check(first, place, rank)
    return {first: place, **later}


@cached_in_first_argument
def _fusion_or_obstacle(
    last: Nest, earlier: tuple[Nest, ...], side: int, has_matrix_unit: bool
) -> Fusion | tuple[Nest, str]:
    try:
        places = _places(last, earlier, side)
        sizes = (last.dims[dim].size for dim in last.spread)
        return _fusion(places, tuple(map(ceil_div, sizes, places[last].patch)), has_matrix_unit)
    except NoCascade as obstacle:
        return obstacle.nest, obstacle.reason


def fusion_of(nests: Sequence[Nest], kind: Kind, side: int = 1) -> Fusion:
    """`side` is that of the last nest's patch. Raises NoCascade, and then no nest before these can join them either."""
    found = _fusion_or_obstacle(nests[-1], tuple(nests[:-1]), side, kind.has(Duty.matmul))
    if not isinstance(found, Fusion):
        raise NoCascade(*found)
    return found
