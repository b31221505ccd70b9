"""The lowered IR: loop nests of instructions, grouped into regions, with no tile sizes yet."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ...isa.program import FixedPoint
from ...isa.table import TABLE, Duty, Family
from ...isa.types import PACK_DEPTH, SPARSE, Array, Type
from ..graph.repeats import Fold
from .caching import cached_property
from .views import Access, Buffer, View

if TYPE_CHECKING:
    from ..graph.nodes import Port


class Role(Enum):
    OUTER = "outer"  # the weights change along it, so a tile covers one of it
    POSITION = "position"  # all positions share the same weights
    CHANNEL = "channel"  # each channel has weights of its own
    REDUCE = "reduce"  # summed or compared away


class Dim(NamedTuple):
    size: int
    role: Role


class Weights(NamedTuple):
    """Constant weights, as [outer dimensions..., channels, reduced dimensions...]."""

    type: Type
    array: Callable[[], Array]
    block: int = 0
    block_words: Callable[[], Array] | None = None  # [..., channels, blocks]
    coded_share: float = 1.0  # about what is left of their bytes, if they are to be compressed


class Result(NamedTuple):
    """The value of an earlier step."""

    step: int


@dataclass(frozen=True, eq=False)
class PerChannel:
    """A constant that all positions share, as [outer dimensions..., channels]."""

    type: Type
    array: Array


Source = Result | PerChannel | int


@dataclass(frozen=True, eq=False)
class Step:
    """One instruction for each tile. A load, a store or mac.view also has an `access`."""

    op: str
    type: Type
    sources: tuple[Source, ...] = ()
    operands: Mapping[str, int] = field(default_factory=dict)
    access: Access | None = None
    weights: Weights | None = None
    table: Array | None = None

    @cached_property
    def duty(self) -> Duty:
        duty = TABLE[self.op].duty
        assert duty is not None, "a step is an instruction"
        return duty


@dataclass(frozen=True, eq=False)
class Nest:
    """Its dims run outer, position, channel, reduce. Steps up to `reduction` repeat along the last."""

    dims: tuple[Dim, ...]
    steps: tuple[Step, ...]
    reduction: int = -1
    macs: int = 0
    label: str = ""  # of a nest that only some schedules have
    whole: "Nest | None" = None  # the product of which it sums a part

    def with_role(self, role: Role) -> list[int]:
        return [number for number, dim in enumerate(self.dims) if dim.role is role]

    @cached_property
    def channel(self) -> int:
        return self.with_role(Role.CHANNEL)[0]

    @cached_property
    def positions(self) -> list[int]:
        return self.with_role(Role.POSITION)

    @cached_property
    def spread(self) -> list[int]:
        """The dims that are neither channels nor reduced."""
        return [*self.with_role(Role.OUTER), *self.positions]

    @cached_property
    def reduced(self) -> list[int]:
        return self.with_role(Role.REDUCE)

    @cached_property
    def accesses(self) -> dict[int, Access]:
        """By step, the store's last."""
        return {number: step.access for number, step in enumerate(self.steps) if step.access}

    @cached_property
    def store(self) -> int:
        """The last step."""
        return len(self.steps) - 1

    @property
    def output(self) -> Access:
        return self.accesses[self.store]

    @cached_property
    def reads(self) -> list[Buffer]:
        sources = list(self.accesses.values())[:-1]
        views = [view for access in sources for view in (access.view, access.rows) if view]
        return list(dict.fromkeys(view.buffer for view in views))

    @cached_property
    def tensors(self) -> tuple[Buffer, ...]:
        return (*self.reads, self.output.view.buffer)

    @property
    def multiplies(self) -> bool:
        return self.reduction >= 0 and self.steps[self.reduction].duty is Duty.multiply

    @property
    def multiplies_tensors(self) -> bool:
        """Whether the reduction's second operand is a tensor, and no constant."""
        return self.reduction in self.accesses

    @cached_property
    def heads(self) -> int | None:
        """The innermost dim along which a second tensor changes, unless constants change too."""
        outer = self.with_role(Role.OUTER)
        return outer[-1] if outer and self.multiplies_tensors and not self.per_channel else None

    @cached_property
    def is_product(self) -> bool:
        """Whether the reduction's input is the same for all channels."""
        return self.reduction >= 0 and TABLE[self.steps[self.reduction].op].family is Family.PRODUCT

    @cached_property
    def weights(self) -> Weights | None:
        return self.steps[self.reduction].weights if self.reduction >= 0 else None

    def with_reduction(self, **changes: Any) -> "Nest":
        steps = list(self.steps)
        steps[self.reduction] = replace(steps[self.reduction], **changes)
        return replace(self, steps=tuple(steps))

    @property
    def k_grain(self) -> int:
        """A tile of the last reduced dim is a multiple of this, as sparse weights come in quads."""
        return PACK_DEPTH if self.weights and self.weights.type in SPARSE.values() else 1

    @cached_property
    def pads_its_depth(self) -> bool:
        """Whether a product's last k tile may run past the end. There, its input must be the zero point."""
        last = self.reduced[-1]
        axes = (i for each in self.accesses.values() for i in each.index if last in dict(i.steps))
        is_tap = any(len(index.steps) > 1 or index.offset for index in axes)
        return not is_tap and self.steps[self.reduction].op != "mac.each"

    @cached_property
    def per_channel(self) -> list[PerChannel]:
        sources = (source for step in self.steps for source in step.sources)
        return [source for source in sources if isinstance(source, PerChannel)]

    @cached_property
    def tables(self) -> dict[int, Array]:
        return {n: step.table for n, step in enumerate(self.steps) if step.table is not None}


class Softmax(NamedTuple):
    """One whose mask hides every key past `query + diagonal`, and its two passes over each row."""

    largest: Nest
    total: Nest
    queries: int
    keys: int
    diagonal: int


class Causal(NamedTuple):
    """Of a nest that need not compute the keys past `query + diagonal`."""

    query_dim: int
    key_dim: int
    first_key: int  # at which the nest's own start
    diagonal: int

    def needed_share(self, nest: Nest) -> float:
        keys = nest.dims[self.key_dim].size
        seen = np.arange(nest.dims[self.query_dim].size) + 1 + self.diagonal - self.first_key
        return float(seen.clip(0, keys).mean() / keys)


class Recurrence(NamedTuple):
    """Nests that must take turns along their first dim, as each step reads what the one before wrote."""

    nests: tuple[Nest, ...]

    @property
    def steps(self) -> int:
        return self.nests[0].dims[0].size


@dataclass(frozen=True)
class Stored:
    """A tensor of the model, in memory: each element is worth `(integer - zero) * scale`."""

    name: str
    view: View
    dtype: np.dtype[Any]
    scale: float = 1.0
    zero: int = 0
    sentinels: tuple[tuple[float, float], ...] = ()  # a stand-in, and its true value


@dataclass(frozen=True, eq=False)
class Region:
    name: str
    nodes: tuple[str, ...]
    ops: tuple[str, ...]
    nests: tuple[Nest, ...]
    outputs: tuple[Stored, ...]
    tolerance: float


@dataclass(frozen=True, eq=False)
class Lowered:
    name: str
    nests: tuple[Nest, ...]  # in an order in which they can run
    regions: tuple[Region, ...]
    inputs: tuple[Stored, ...]
    outputs: tuple[Stored, ...]
    fixed_point: tuple[FixedPoint, ...]
    tensors: tuple["Port", ...]  # the type and shape of each tensor of the graph, for printing it
    causal: Mapping[Nest, Causal]
    recurrences: tuple[Recurrence, ...] = ()
    has_weights: bool = True  # or else only their shapes
    # Those of a recurrence that read their weights in each step.
    rereading: frozenset[Nest] = frozenset()
    fold: Fold | None = None  # if it leaves out equal layers

    def with_nests(self, swapped: Mapping[Nest, Nest]) -> "Lowered":
        def anew(nests: tuple[Nest, ...]) -> tuple[Nest, ...]:
            return tuple(swapped.get(nest, nest) for nest in nests)

        if not swapped:
            return self
        return replace(
            self,
            nests=anew(self.nests),
            regions=tuple(replace(region, nests=anew(region.nests)) for region in self.regions),
            causal={swapped.get(nest, nest): each for nest, each in self.causal.items()},
            recurrences=tuple(Recurrence(anew(each.nests)) for each in self.recurrences),
        )

    def with_each_as(self, several: Mapping[Nest, Sequence[Nest]]) -> "Lowered":
        """The new nests take the place of the old one, in its region too."""

        def anew(nests: tuple[Nest, ...]) -> tuple[Nest, ...]:
            return tuple(each for nest in nests for each in several.get(nest, (nest,)))

        regions = tuple(replace(region, nests=anew(region.nests)) for region in self.regions)
        return replace(self, nests=anew(self.nests), regions=regions) if several else self

    def with_added(self, before: Mapping[Nest, Nest], after: Mapping[Nest, Nest]) -> "Lowered":
        """Each new nest runs before an old one, or after it."""
        around = {n: (before.get(n), n, after.get(n)) for n in (*before, *after)}
        return self.with_each_as({n: list(filter(None, each)) for n, each in around.items()})

    @cached_property
    def region_of(self) -> dict[Nest, int]:
        return {nest: n for n, region in enumerate(self.regions) for nest in region.nests}
