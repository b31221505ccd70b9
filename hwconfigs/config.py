"""The hardware schema. Every cost in the simulator comes from a key declared here."""

from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, get_args

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, TypeAdapter, ValidationError

from . import units
from .errors import NpulabError, suggest
from .files import PathLike, check_format, read_yaml

DEFAULT_PRESET = "qc-u"
FORMAT, VERSION = "npulab-hw", 1
MAX_SIMULATED_BYTES = 4 << 30
HEADLINE_KEYS = (
    "cores",
    "array_rows",
    "array_cols",
    "macs_per_pe",
    "clock",
    "lrm_size",
    "l2m_size",
    "ext_rd_bw",
    "ext_wr_bw",
)
_PRESETS = Path(__file__).parent / "presets"
_ALIASES = {"ocm_size": "l2m_size", "product": "base", "num_cores": "cores"}


class Unit(NamedTuple):
    name: str
    show: Callable[[Any], str] = str


Count = Annotated[int, BeforeValidator(units.parse_count), Unit("count")]
Cycles = Annotated[int, BeforeValidator(units.parse_count), Unit("cycles")]
Size = Annotated[int, BeforeValidator(units.parse_size), Unit("bytes", units.format_size)]
Width = Annotated[int, BeforeValidator(units.parse_size), Unit("bytes per cycle")]
Bandwidth = Annotated[
    int, BeforeValidator(units.parse_bandwidth), Unit("bytes per second", units.format_bandwidth)
]
Hertz = Annotated[
    int, BeforeValidator(units.parse_frequency), Unit("hertz", units.format_frequency)
]
Nanoseconds = Annotated[int, BeforeValidator(units.parse_nanoseconds), Unit("ns")]
Nanometres = Annotated[int, BeforeValidator(units.parse_nanometres), Unit("nm")]
WORD = BeforeValidator(units.parse_word), Unit("word")


def _key(low: int, high: int, meaning: str, default: Any = ...) -> Any:
    """A key with a default need not stand in any preset, and older files still open."""
    return Field(default, ge=low, le=high, description=meaning)


class HWConfig(BaseModel):
    """A machine: a preset or a YAML file as `product`, with any keys changed.

    `HWConfig(product="QC-U", ocm_size="8MB", ext_rd_bw="128GBps")`
    """

    model_config = ConfigDict(frozen=True, extra="forbid")

    kind: Annotated[Literal["mesh"], *WORD] = Field("mesh", description="The kind of machine.")
    array_rows: Count = _key(1, 256, "Rows of PEs in a core.")
    array_cols: Count = _key(1, 256, "Columns of PEs in a core.")
    macs_per_pe: Count = _key(1, 4096, "8-bit multiply-accumulates that a PE does in a cycle.")
    lrm_size: Size = _key(1, 1 << 20, "Each PE's local memory.")
    l2m_size: Size = _key(1, 1 << 30, "Each core's on-chip memory. Also `ocm_size`.")
    ext_rd_bw: Bandwidth = _key(10**6, 10**14, "External read channel, shared by all cores.")
    ext_wr_bw: Bandwidth = _key(10**6, 10**14, "External write channel, shared by all cores.")
    clock: Hertz = _key(10**6, 10**10, "The one clock of all engines.")
    cores: Count = _key(1, 64, "Cores, each with its own array and L2M.")
    weight_bus_bytes: Width = _key(1, 1 << 16, "Broadcast bus from L2M, shared by all groups.")
    flow_bytes: Width = _key(1, 1 << 16, "Flow between L2M and the array, in each direction.")
    link_bytes: Width = _key(1, 1 << 12, "A link between neighbouring PEs.")
    lrm_port_bytes: Width = _key(1, 1 << 12, "What the flow can move into or out of one PE.")
    l2m_word_bytes: Size = _key(1, 1 << 12, "A contiguous run in L2M pays for whole words.")
    ext_burst_bytes: Size = _key(1, 1 << 12, "A contiguous external run pays for whole bursts.")
    ext_latency_ns: Nanoseconds = _key(0, 10**5, "From a DMA's last burst to its completion.")
    ext_slice_cycles: Cycles = _key(16, 1 << 20, "How long a core keeps a contended channel.")
    flow_latency_cycles: Cycles = _key(0, 10**4, "From a flow's last word to its completion.")
    array_start_cycles: Cycles = _key(0, 10**4, "Pipeline fill of each array instruction.")
    multiply_cycles: Cycles = _key(1, 1000, "A 32-bit multiply on the ALU. An add takes one.")
    divide_cycles: Cycles = _key(1, 1000, "A 32-bit divide or square root on the ALU.")
    lookup_cycles: Cycles = _key(1, 1000, "Reading one table entry in a PE.")
    process_nm: Nanometres = _key(
        1, 1000, "The row of the technology table that energy and area use."
    )
    queue_depth: Count = _key(1, 4096, "Instructions that can wait in each engine's queue.")

    def __init__(self, product: PathLike | None = None, **keys: Any) -> None:
        given = _normalized(keys, "hardware")
        base = given.pop("base", None) or product or DEFAULT_PRESET
        inherited, origins = _resolve(str(base), Path(), ())
        try:
            super().__init__(**{**inherited, **given})
        except ValidationError as error:
            origins = {key: origin for key, origin in origins.items() if key not in given}
            raise NpulabError(_explain(error, origins)) from None
        simulated = self.cores * (self.pes * self.lrm_size + self.l2m_size)
        if simulated > MAX_SIMULATED_BYTES:
            raise NpulabError(
                f"hardware: all LRMs and L2Ms add up to {units.format_size(simulated)}, past the "
                f"limit of {units.format_size(MAX_SIMULATED_BYTES)}. Lower lrm_size or l2m_size."
            )

    @property
    def pes(self) -> int:
        return self.array_rows * self.array_cols

    @property
    def mac_units(self) -> int:
        return self.cores * self.pes * self.macs_per_pe

    def replace(self, **keys: Any) -> "HWConfig":
        """This machine with some keys changed."""
        changed = _normalized(keys, "hardware")
        return HWConfig(**(changed if "base" in changed else {**self.model_dump(), **changed}))

    def readable(self) -> dict[str, str]:
        """Each key's value, rounded and with its unit."""
        return {key: unit_of(key).show(value) for key, value in self.model_dump().items()}


def unit_of(key: str) -> Unit:
    return next(item for item in HWConfig.model_fields[key].metadata if isinstance(item, Unit))


def with_defaults(keys: Mapping[str, Any]) -> dict[str, Any]:
    """Stored keys, and those that the schema has gained since."""
    fields = HWConfig.model_fields.items()
    return {**{key: field.default for key, field in fields if not field.is_required()}, **keys}


def words_of(key: str) -> tuple[str, ...]:
    """The values of a key that is a word, and none for a number."""
    return get_args(HWConfig.model_fields[key].annotation)


def parse_key(key: str, value: Any) -> Any:
    """One key's value: a word, or an integer in its base unit."""
    field = HWConfig.model_fields[key]
    checked: Any = Annotated[field.annotation, *field.metadata]
    try:
        return TypeAdapter(checked).validate_python(value)
    except ValidationError as error:
        raise NpulabError(_problem(key, error.errors()[0], "hardware")) from None


def preset_names() -> list[str]:
    return sorted((path.stem for path in _PRESETS.glob("*.yaml")), key=lambda n: (len(n), n))


def canonical_key(typed: str, origin: str = "hardware") -> str:
    key = typed.strip().lower().replace("-", "_").replace(" ", "_")
    key = _ALIASES.get(key, key)
    if key != "base" and key not in HWConfig.model_fields:
        known = [*HWConfig.model_fields, "ocm_size", "base"]
        raise NpulabError(f"{origin}: there is no key '{typed}'. {suggest(key, known)}")
    return key


def _normalized(keys: Mapping[str, Any], origin: str) -> dict[str, Any]:
    result: dict[str, Any] = {}
    for typed, value in keys.items():
        key = canonical_key(typed, origin)
        if key in result:
            raise NpulabError(f"{origin}: '{key}' is given twice, once as '{typed}'. Keep one.")
        result[key] = value
    return result


@cache
def _preset(name: str) -> tuple[dict[str, Any], dict[str, str]]:
    return _read(_PRESETS / f"{name}.yaml", ())


def _resolve(
    name: str, folder: Path, chain: tuple[Path, ...]
) -> tuple[dict[str, Any], dict[str, str]]:
    """The keys of a preset or a file, and the file that each came from."""
    preset = name.strip().lower().replace("_", "-")
    if preset in preset_names():
        return _preset(preset)
    path = folder / name
    try:
        found = path.is_file()
    except OSError:
        found = False
    if not found:
        where = f"{chain[-1]}: base" if chain else "hardware"
        raise NpulabError(
            f"{where}: '{name}' is neither a preset nor a file. {suggest(preset, preset_names())}"
        )
    if any(path.samefile(earlier) for earlier in chain):
        raise NpulabError(f"{path}: inherits from itself through 'base'. Name a preset there.")
    return _read(path, chain)


def _read(path: Path, chain: tuple[Path, ...]) -> tuple[dict[str, Any], dict[str, str]]:
    content = read_yaml(path)
    header = {"format": FORMAT, "version": VERSION}
    for typed in [key for key in content if key.lower() in header]:
        header[typed.lower()] = content.pop(typed)
    if empty := [key for key, value in content.items() if value is None]:
        raise NpulabError(f"{path}: {empty[0]}: has no value. Give one, or delete the line.")
    check_format(path, header, FORMAT, VERSION)
    keys = _normalized(content, str(path))
    base = keys.pop("base", None if path.parent == _PRESETS else DEFAULT_PRESET)
    inherited, origins = _resolve(str(base), path.parent, (*chain, path)) if base else ({}, {})
    return {**inherited, **keys}, {**origins, **dict.fromkeys(keys, str(path))}


def _problem(key: str, problem: Any, origin: str) -> str:
    context, show = problem.get("ctx", {}), unit_of(key).show
    if words := words_of(key):
        what = f"'{problem['input']}' is not known. Choose from: {', '.join(words)}."
    elif "ge" in context:
        what = f"'{problem['input']}' is below the least value, {show(context['ge'])}."
    elif "le" in context:
        what = f"'{problem['input']}' is past the limit of {show(context['le'])}."
    else:
        what = str(context.get("error", problem["msg"]))
    return f"{origin}: {key}: {what}"


def _explain(error: ValidationError, origins: Mapping[str, str]) -> str:
    problems = {str(problem["loc"][0]): problem for problem in error.errors()}
    return "\n".join(
        _problem(key, problem, origins.get(key, "hardware")) for key, problem in problems.items()
    )
