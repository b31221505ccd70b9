"""A compiled program, and its folder: program.s, weights.bin and manifest.json."""

import hashlib
import json
import os
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from math import prod
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    ValidationError,
    model_validator,
)

from ..hwconfigs.common.errors import NpulabError, first_problem
from ..hwconfigs.common.files import PathLike, check_format, read_bytes, read_json, read_text
from ..hwconfigs.common.guard import PROGRAM_FILES, TEXT_MARK, Content, is_input, same_file
from ..hwconfigs.common.ledger import digest_of
from ..hwconfigs.common.writing import Drafts, replacing
from ..hwconfigs.keys import with_defaults
from ..hwconfigs.units import format_size
from .types import Array, Type

SCHEDULE_FILE, SCHEDULE_WRITER = "schedule.yaml", "schedule"
FORMAT, VERSION = "npulab-program", 3
MAX_EXTERNAL_BYTES = 1 << 38
SYNTHETIC_WARNING = (
    "the model is float, so it was quantized on synthetic data: its timing holds, but its outputs "
    "do not. Give it an --input, or use 'npulab quantize' with --calib."
)
MAX_REPLICAS = 64
MAX_FOLD = 16  # the columns that a schedule can put side by side in the matrix unit
MAX_TENSOR_ELEMENTS = 1 << 31
# A program that has no weights is only timed, so its memories are never laid out.
MAX_TIMED_BYTES, MAX_TIMED_ELEMENTS = 1 << 47, 1 << 40
MAX_FRACTION_BITS = 200
Bytes = Annotated[int, Field(ge=0, le=MAX_TIMED_BYTES)]
Amount = Annotated[int, Field(ge=0, le=1 << 62)]
ModelType = Literal[
    "float32", "float16", "float64", "bfloat16", "bool",
    "int4", "int8", "int16", "int32", "int64", "uint4", "uint8", "uint16", "uint32", "uint64",
]  # fmt: skip


class _Record(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class Sentinel(_Record):
    """An integer that stands for a value far outside its tensor's format."""

    code: int = Field(ge=-(2**31), le=2**31)
    value: str = Field(pattern=r"^-?(inf|\d+\.?\d*(e[+-]?\d+)?)$")  # text, as JSON has no infinity


class Tensor(_Record):
    """Where a tensor of the model lies on the device, and how its integers are read."""

    name: str
    shape: list[Annotated[int, Field(ge=0)]] = Field(max_length=32)
    dtype: ModelType
    element: Literal["u8", "i8", "u16", "i16", "i32"]
    space: Literal["ext", "probe", "l2m"]
    core: int = Field(default=0, ge=0, lt=64)  # whose L2M it is
    at_start: bool = False  # of an input in L2M, which the run may overwrite
    address: Bytes
    strides: list[Annotated[int, Field(ge=-MAX_TIMED_BYTES, le=MAX_TIMED_BYTES)]]
    fraction_bits: int | None = Field(None, ge=-MAX_FRACTION_BITS, le=MAX_FRACTION_BITS)
    # A float tensor that the device holds quantized: (integer - zero_point) * scale.
    scale: float | None = None
    zero_point: int = Field(0, ge=-(2**31), le=2**31)
    sentinels: list[Sentinel] = Field([], max_length=64)
    # Of scores under a causal mask: columns past `row + diagonal` may not have been computed.
    diagonal: int | None = Field(None, ge=-(2**31), le=2**31)

    @property
    def device_type(self) -> str:
        if self.fraction_bits is not None:
            return f"FixedPoint32<{self.fraction_bits}>"
        return Type[self.element].numpy.name

    def span(self) -> tuple[int, int]:
        """The first byte, and the one after the last."""
        if 0 in self.shape:
            return 0, 0
        reach = [(n - 1) * stride for n, stride in zip(self.shape, self.strides, strict=True)]
        last = self.address + sum(r for r in reach if r > 0) + Type[self.element].bytes
        return self.address + sum(r for r in reach if r < 0), last


class Product(_Record):
    macs: Amount
    a_bits: int = Field(default=8, ge=1, le=64)
    b_bits: int = Field(default=8, ge=1, le=64)
    b_bytes: Amount = 0  # of the weights, or of the tensor in their place
    k: int = Field(default=0, ge=0, le=1 << 62)  # 0 if it is depthwise, or not known
    n: int = Field(default=1, ge=1, le=1 << 62)
    # If its columns can be folded: what each further one adds to k.
    k_per_fold: int = Field(default=0, ge=0, le=1 << 62)


class Work(_Record):
    """What a region must do, however it is scheduled."""

    products: list[Product] = []
    alu: dict[str, Amount] = {}  # elements, by instruction
    weight_bytes: Amount = 0  # as external memory holds them


class Region(_Record):
    label: str  # its name in program.s
    name: str
    nodes: list[str] = []
    ops: list[str] = []
    macs: Amount = 0
    skipped_macs: Amount = 0  # of those, the ones that a causal mask made needless
    work: Work = Work()
    outputs: list[Tensor] = []
    tolerance: float = Field(default=0.0, ge=0, le=2**-8)  # of a tensor's full scale
    schedule: str = ""


class Allocation(_Record):
    """A block of L2M, and the regions during which it is held."""

    name: str
    kind: Literal["tensor", "weights", "staging"]
    address: Bytes
    size: Bytes
    first_region: int = Field(ge=0)
    last_region: int = Field(ge=0)


class FixedPoint(_Record):
    name: str
    largest: float
    fraction_bits: int
    source: str
    clipped: bool = False  # an input that a quantizer clips within this range, so it may saturate


class Quantizer(_Record):
    """Of a tensor of a float model: `real = (integer - zero_point) * scale`."""

    type: str = Field(pattern=r"^u?int(8|16)$")
    scale: float = Field(gt=0, lt=1e38)
    zero_point: int = Field(ge=-(2**16), le=2**16)


class State(_Record):
    """What a streaming model keeps: each run's output is the next one's input."""

    input: str
    output: str
    first: list[int] | list[float] = Field(
        default=[0], min_length=1
    )  # row by row, or one value for all
    is_hidden: bool = False  # the model itself does not list the output

    @staticmethod
    def starting_at(input: str, output: str, first: Array) -> "State":
        values = (0 + first).ravel()
        return State(
            input=input,
            output=output,
            is_hidden=True,
            first=(values[:1] if (values == values[:1]).all() else values).tolist() or [0],
        )


class Manifest(_Record):
    format: str = FORMAT
    version: int = VERSION
    model: str = ""
    hw: dict[str, int | str] = {}
    weight_bytes: Bytes = 0  # weights.bin lies at external address 0
    # These tie the folder's other two files to this one. Where one is left out, any file is taken.
    text_id: str = ""
    weights_sha256: str = ""
    ext_bytes: Bytes
    temp_ext_bytes: Bytes = 0
    probe_bytes: Bytes = 0
    # What any schedule moves, weights aside: from external memory, of that on into LRM, and back out.
    read_bytes: Amount = 0
    loaded_bytes: Amount = 0
    written_bytes: Amount = 0
    # With a batch spread over cores, each has its own copy of every tensor, this many bytes further on.
    replicas: int = Field(default=1, ge=1, le=MAX_REPLICAS)
    idle_cores: int = Field(default=0, ge=0, lt=64)  # the last ones, which run nothing
    # With more, the replicas pass through a pipeline of cores.
    stages: int = Field(default=1, ge=1, le=64)
    pool_bytes: Bytes = 0  # spread evenly over the ends of the working cores' L2Ms
    ext_stride: Bytes = 0
    probe_stride: Bytes = 0
    inputs: list[Tensor] = []
    outputs: list[Tensor] = []
    state: list[State] = []
    regions: list[Region] = []
    allocations: list[Allocation] = []
    fixed_point: list[FixedPoint] = []
    quantizers: dict[str, Quantizer] = {}  # those that npulab chose, by tensor
    # How large each float input was in the data that npulab chose the ranges from.
    input_sizes: dict[str, Annotated[float, Field(ge=0)]] = {}
    deciding_inputs: list[str] = []  # float inputs on which a comparison or the like depends
    index_limits: dict[str, Annotated[int, Field(gt=0, lt=1 << 62)]] = {}  # for synthetic inputs
    fixed: dict[
        str, list[int] | list[float]
    ] = {}  # the model's inputs that became constants, row by row
    preprocessing: dict[str, Any] | None = None
    warnings: list[str] = []
    notes: list[str] = []  # on what its figures assume

    def text(self) -> str:
        return json.dumps(self.model_dump(), indent=1)

    def copies(self, tensor: Tensor) -> list[Tensor]:
        """A tensor as each replica has it."""
        if tensor.space == "l2m":
            return [
                tensor.model_copy(update={"core": tensor.core + n}) for n in range(self.replicas)
            ]
        stride = self.ext_stride if tensor.space == "ext" else self.probe_stride
        return [
            tensor.model_copy(update={"address": tensor.address + n * stride})
            for n in range(self.replicas)
        ]

    def outer_shape(self, tensor: Tensor) -> list[int]:
        """The shape that a user sees: the replicas joined along the first axis."""
        first, *rest = tensor.shape or [1]
        return tensor.shape if self.replicas == 1 else [self.replicas * first, *rest]

    @property
    def tensors(self) -> list[Tensor]:
        probes = (tensor for region in self.regions for tensor in region.outputs)
        return [*self.inputs, *self.outputs, *probes]

    def excess(self) -> str:
        """What makes it too large to be run, and not only timed."""
        for key in ("ext_bytes", "probe_bytes"):
            if getattr(self, key) > MAX_EXTERNAL_BYTES:
                return f"{key}: its tensors pass the limit of {format_size(MAX_EXTERNAL_BYTES)}"
        large = (each.name for each in self.tensors if prod(each.shape) > MAX_TENSOR_ELEMENTS)
        name = next(large, None)
        problem = f"tensor '{name}' has more elements than the limit of {MAX_TENSOR_ELEMENTS:,}"
        return "" if name is None else problem

    def without_state(self) -> tuple[list[Tensor], list[Tensor]]:
        """The inputs that a user gives, and the outputs that a user gets."""
        carried, hidden = (
            {s.input for s in self.state},
            {s.output for s in self.state if s.is_hidden},
        )
        return [t for t in self.inputs if t.name not in carried], [
            t for t in self.outputs if t.name not in hidden
        ]

    def unlike_state(self) -> str:
        inputs, outputs = (
            {t.name: (t.shape, t.dtype) for t in side} for side in (self.inputs, self.outputs)
        )
        for each in self.state:
            own = inputs.get(each.input)
            if (
                not own
                or own != outputs.get(each.output)
                or len(each.first) not in (1, prod(own[0]))
            ):
                return f"'{each.input}' and '{each.output}' are no input and output of one shape and type"
        return ""

    @model_validator(mode="after")
    def _consistent(self) -> "Manifest":
        if self.weight_bytes > self.ext_bytes:
            raise ValueError("weight_bytes is more than ext_bytes")
        for tensor in self.tensors:
            stride = self.ext_stride if tensor.space == "ext" else self.probe_stride
            first, end = tensor.span()
            end += (self.replicas - 1) * stride * (end > 0)
            size = {"ext": self.ext_bytes, "probe": self.probe_bytes}.get(tensor.space, end)
            if first < 0 or end > size or prod(tensor.shape) > MAX_TIMED_ELEMENTS:
                raise ValueError(f"tensor '{tensor.name}' lies outside its memory")
        if any(tensor.space == "probe" for tensor in (*self.inputs, *self.outputs)):
            raise ValueError("inputs and outputs must lie in ext or l2m")
        # ONNX lets a model list an output twice, so those may repeat.
        for problem, names in (
            ("two regions are labelled", [region.label for region in self.regions]),
            ("two inputs are named", [tensor.name for tensor in self.inputs]),
        ):
            for name, count in Counter(names).items():
                if count > 1:
                    raise ValueError(f"{problem} '{name}'")
        for tensor in self.inputs:
            if tensor.scale == 0:
                raise ValueError(f"input '{tensor.name}' has a scale of 0")
        if problem := self.unlike_state():
            raise ValueError(problem)
        for block in self.allocations:
            if not block.first_region <= block.last_region < len(self.regions):
                raise ValueError(f"allocation '{block.name}' names no region")
        return self


def with_id(text: str) -> str:
    """Names a compiled text in a comment on its first line, which an edit by hand leaves as it is."""
    first, newline, rest = text.partition("\n")
    return f"{first} {TEXT_MARK}{hashlib.sha256(text.encode()).hexdigest()[:16]}{newline}{rest}"


def id_of(text: str) -> str:
    found = re.search(rf"(?m)^\s*\.npulab\b[^#\n]*{TEXT_MARK}([0-9a-f]{{16}})", text)
    return found[1] if found else ""


@dataclass
class Program:
    text: str
    manifest: Manifest
    # A timing-only run never needs the weights, so they are packed or read on first use.
    make_weights: Callable[[], Array] = lambda: np.zeros(0, np.uint8)
    source: str = "program.s"
    has_weights: bool = True  # or else it was compiled from shapes, and can only be timed
    schedule: Callable[[], object] | None = None  # if it was compiled here; `str` gives its text

    @cached_property
    def weights(self) -> Array:
        return self.make_weights()

    def draft(self, drafts: Drafts, folder: PathLike) -> None:
        text, image, manifest = (Path(folder, name) for name in PROGRAM_FILES)
        # The text goes first: beside an older manifest it is refused, and an older text might not be.
        drafts.write(text, self.text, Content.PROGRAM)
        if self.has_weights:
            drafts.write(image, self.weights.data, Content.PROGRAM)
        else:
            drafts.guard.check(image, Content.PROGRAM)
            drafts.retire(image, Path(folder))
        ties = {
            "text_id": id_of(self.text),
            "weights_sha256": drafts.digest(image) if self.has_weights else "",
        }
        drafts.write(manifest, self.manifest.model_copy(update=ties).text(), Content.PROGRAM)
        self._draft_schedule(drafts, Path(folder))

    def _draft_schedule(self, drafts: Drafts, folder: Path) -> None:
        """One that the program was compiled from, or loaded beside, stays as it is."""
        own, target = drafts.derived(folder, SCHEDULE_WRITER), folder / SCHEDULE_FILE
        if self.schedule and not is_input(target):
            own.write(target, str(self.schedule()))
        elif not same_file(self.source, folder / PROGRAM_FILES[0]):
            own.retire()

    def save(self, folder: PathLike) -> None:
        with replacing() as drafts:
            self.draft(drafts, folder)


def _with_clipped_inputs(manifest: Manifest) -> None:
    """An input's range was derived only from a quantizer, and `quantize` names those after their inputs."""
    nodes = {node for region in manifest.regions for node in region.nodes}
    inputs = {tensor.name for tensor in manifest.inputs}
    for entry in (entry for entry in manifest.fixed_point if entry.name in inputs):
        entry.clipped = entry.source == "derived" or f"{entry.name}_QuantizeLinear" in nodes


def _with_work_from_macs(manifest: Manifest) -> None:
    """Its floors then come from its MACs alone."""
    for region in (region for region in manifest.regions if "work" not in region.model_fields_set):
        region.work = Work(products=[Product(macs=region.macs)])


# Each for programs up to a version.
MIGRATIONS = ((2, _with_work_from_macs), (2, _with_clipped_inputs))


def _read_manifest(path: Path, image: Path) -> Manifest:
    content = read_json(path)
    check_format(path, content, FORMAT, VERSION)
    if image.is_file():
        content.setdefault("weight_bytes", image.stat().st_size)
    try:
        manifest = Manifest.model_validate(content)
    except ValidationError as error:
        problem = first_problem(error, "manifest")
        raise NpulabError(f"{path}: {problem}. Compile the model again.") from None
    for version, migrate in MIGRATIONS:
        if manifest.version <= version:
            migrate(manifest)
    manifest.version, manifest.hw = VERSION, manifest.hw and with_defaults(manifest.hw)
    return manifest


def _check_weights(image: Path, manifest: Manifest, size: int, digest: Callable[[], str]) -> None:
    if size != manifest.weight_bytes:
        raise NpulabError(
            f"{image}: has {size:,} bytes, and the manifest says {manifest.weight_bytes:,}. "
            "Compile the model again."
        )
    if manifest.weights_sha256 and manifest.weights_sha256 != digest():
        raise NpulabError(
            f"{image}: is not the file that was compiled with this manifest. Compile the model "
            "again, or if you changed it on purpose, take weights_sha256 out of the manifest."
        )


def load_program(folder: PathLike) -> Program:
    source, image, path = (Path(folder, name) for name in PROGRAM_FILES)
    manifest, text = _read_manifest(path, image), read_text(source)
    if id_of(text) not in ("", manifest.text_id):
        raise NpulabError(
            f"{source}: was not compiled with {path.name}, so the folder mixes two programs. Compile "
            "the model again, or if you mix them on purpose, take the comment off its .npulab line."
        )
    has_weights = image.exists() or not manifest.weight_bytes
    if has_weights and (excess := manifest.excess()):
        raise NpulabError(f"{path}: {excess}. Compile the model again.")
    if image.is_file() and os.access(image, os.R_OK):
        _check_weights(image, manifest, image.stat().st_size, lambda: digest_of(image))

    def read_weights() -> Array:
        if not has_weights:
            raise NpulabError(
                f"{image}: is missing, so the program can only be timed. Add --timing-only."
            )
        data = read_bytes(image, MAX_EXTERNAL_BYTES) if manifest.weight_bytes else b""
        # Another compile may have replaced it since.
        _check_weights(image, manifest, len(data), lambda: hashlib.sha256(data).hexdigest())
        return np.frombuffer(data, np.uint8)

    return Program(text, manifest, read_weights, str(source), has_weights)
