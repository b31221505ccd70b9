"""A schedule holds choices, as plain data. Whatever it leaves out, the search chooses."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, is_dataclass
from functools import cache
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, ConfigDict, Field, TypeAdapter, ValidationError

from ...hwconfigs.common.errors import NpulabError
from ...hwconfigs.common.files import PathLike
from ...hwconfigs.common.writing import write_file
from ...hwconfigs.units import parse_count, parse_size
from ...isa.program import MAX_FOLD
from .text import Origin, as_yaml, explained, read_tree, without_blanks

_WORD = BeforeValidator(lambda value: value.strip().lower() if isinstance(value, str) else value)
Count = Annotated[int, BeforeValidator(parse_count), Field(ge=1, lt=1 << 40)]
Size = Annotated[int, BeforeValidator(parse_size), Field(ge=1, lt=1 << 40)]
Dim = Annotated[str, _WORD]
BufferCount = Annotated[Count | Literal["all"], _WORD]


class _Choices:
    __pydantic_config__ = ConfigDict(extra="forbid", coerce_numbers_to_str=True)


@dataclass(frozen=True)
class Fetch(_Choices):
    """How much is read from external memory at one time."""

    inputs: Annotated[Literal["nest", "slab", "stripe", "tile", "k_tile"], _WORD] | None = None
    weights: Annotated[Literal["slab", "k_tile", "step"], _WORD] | None = None


@dataclass(frozen=True)
class Buffers(_Choices):
    """How many such fetches L2M holds at one time."""

    inputs: Annotated[Count, Field(le=2)] | None = None
    weights: BufferCount | None = None
    parameters: BufferCount | None = None


@dataclass(frozen=True)
class Split(_Choices):
    """Each core computes a share of one dim."""

    along: Dim
    share: Count | None = None


@dataclass(frozen=True)
class NestChoices(_Choices):
    split: Split | None = None
    unit: Annotated[Literal["matrix", "vector", "both", "gathered"], _WORD] | None = None
    vector_percent: Annotated[Count, Field(le=99)] | None = None
    fold: Annotated[Count, Field(le=MAX_FOLD)] | None = None
    tile: dict[Dim, Count] = field(default_factory=dict)
    groups: Count | None = None
    links: bool | None = None
    halves: bool | None = None
    order: tuple[Dim, ...] = ()
    slab: Count | None = None
    fetch: Fetch = Fetch()
    buffers: Buffers = Buffers()


@dataclass(frozen=True)
class CascadeChoices(_Choices):
    nests: Annotated[tuple[str, ...], Field(min_length=1)]
    keeps: Annotated[Literal["l2m", "lrm"], _WORD] | None = None
    block: dict[Dim, Count] = field(default_factory=dict)
    causal: bool | None = None
    # These are for LRM.
    patch: Count | None = None
    groups: Count | None = None
    chunk: Count | None = None
    buffers: Count | None = None
    halves: bool | None = None
    interleave: tuple[str, ...] = ()  # for L2M


@dataclass(frozen=True)
class TensorChoices(_Choices):
    name: str
    held_in: Annotated[Literal["l2m", "pool", "external"], _WORD]
    end: Annotated[Literal["bottom", "top"], _WORD] | None = None
    address: Annotated[int, BeforeValidator(parse_size), Field(ge=0, lt=1 << 40)] | None = None


@dataclass(frozen=True)
class StageChoices(_Choices):
    first: str
    keeps_weights: bool | None = None


@dataclass(frozen=True)
class Cores(_Choices):
    parallel: Annotated[Literal["split", "batch", "pipeline"], _WORD] | None = None
    used: Count | None = None
    in_flight: Count | None = None
    stages: tuple[StageChoices, ...] = ()


@dataclass(frozen=True)
class Lowering(_Choices):
    """The choices that decide which nests there are."""

    fusion: bool | None = None
    integer_io: bool | None = None
    keep_exponentials: bool | None = None
    gather_results: bool | None = None
    transpose_inputs: bool | None = None
    hoist_invariants: bool | None = None
    fold_layers: bool | None = None
    partial_sums: dict[str, Count] = field(default_factory=dict)


def _plain(value: Any) -> Any:
    if is_dataclass(value):
        names = (each.name for each in fields(value) if each.compare)
        found = {name: _plain(getattr(value, name)) for name in names}
        return {name: each for name, each in found.items() if each not in (None, {}, [])}
    if isinstance(value, Mapping):
        return {key: _plain(each) for key, each in value.items()}
    return list(map(_plain, value)) if isinstance(value, tuple) else value


@dataclass(frozen=True)
class Schedule(_Choices):
    """How a model is tiled, fused and held in memory. docs/schedules.md has the keys.

    Get one from `Job.schedule`, `Schedule.load` or `Schedule.of`. `str` gives its text.
    """

    lowering: Lowering = Lowering()
    made_for_l2m: Size | None = None
    prefetch: bool | None = None
    cores: Cores = Cores()
    sequence: tuple[str, ...] = ()
    nests: dict[str, NestChoices] = field(default_factory=dict)
    cascades: tuple[CascadeChoices, ...] = ()
    tensors: tuple[TensorChoices, ...] = ()
    origin: Any = field(default=Origin(), init=False, compare=False, repr=False)

    def __post_init__(self) -> None:
        parts = (self.lowering, self.cores, *self.nests.values(), *self.cascades, *self.tensors)
        if not all(isinstance(part, _Choices) for part in parts):
            raise NpulabError("to make a Schedule from dicts and lists, use Schedule.of.")

    @staticmethod
    def of(choices: Mapping[str, Any]) -> "Schedule":
        """From dicts and lists, as `to_dict` gives them."""
        return _validated(choices, Origin())

    @staticmethod
    def load(path: PathLike) -> "Schedule":
        return _validated(*read_tree(path))

    def to_dict(self) -> dict[str, Any]:
        return dict(_plain(self))

    def save(self, path: PathLike) -> None:
        write_file(path, str(self))

    def with_origin(self, origin: Origin) -> "Schedule":
        object.__setattr__(self, "origin", origin)
        return self

    def __str__(self) -> str:
        return as_yaml(self.to_dict(), self.origin.notes)


@cache
def _adapter() -> TypeAdapter[Schedule]:
    return TypeAdapter(Schedule)


_PARTS = {
    "nests": NestChoices, "cascades": CascadeChoices, "tensors": TensorChoices, "stages": StageChoices,
    "fetch": Fetch, "buffers": Buffers, "split": Split, "cores": Cores, "lowering": Lowering,
}  # fmt: skip


def _keys_at(path: tuple[Any, ...]) -> list[str]:
    """Those of the mapping that holds this unknown key."""
    holder = (
        path[:1] if len(path) == 3 and path[0] in ("nests", "cascades", "tensors") else path[:-1]
    )
    names = [name for name in holder if name in _PARTS]
    part: Any = _PARTS[names[-1]] if names else Schedule
    return [each.name for each in fields(part) if each.compare]


def _validated(choices: Mapping[str, Any], origin: Origin) -> Schedule:
    tree = without_blanks(choices, origin)
    try:
        schedule = _adapter().validate_python(tree)
    except ValidationError as error:
        raise explained(error, tree, origin, _keys_at) from None
    return schedule.with_origin(origin.by_names(tree))
