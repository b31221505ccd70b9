"""The hardware schema. Every cost in the simulator comes from a key declared here."""

from collections.abc import Callable, Mapping
from functools import cache
from typing import Annotated, Any, Literal, NamedTuple, get_args

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, TypeAdapter, ValidationError

from . import units
from .common.errors import NpulabError, suggest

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
Bits = Annotated[int, BeforeValidator(units.parse_count), Unit("bits")]
Picojoules = Annotated[int, BeforeValidator(units.parse_picojoules), Unit("pJ")]
Microwatts = Annotated[int, BeforeValidator(units.parse_microwatts), Unit("µW")]
WORD = BeforeValidator(units.parse_word), Unit("word")
Kind = Annotated[Literal["mesh", "matrix"], *WORD]
Dataflow = Annotated[Literal["ws", "os", "tree"], *WORD]
Im2col = Annotated[Literal["full", "row", "none"], *WORD]
Dram = Annotated[Literal["ideal", "lpddr4x", "lpddr5", "ddr4", "hbm2", "hbm3", "flash"], *WORD]
Results = Annotated[Literal["kept", "written"], *WORD]
Sums = Annotated[Literal["stored", "held"], *WORD]
Sparsity = Annotated[Literal["none", "2:4"], *WORD]
Compression = Annotated[Literal["none", "rice"], *WORD]
Bus = Annotated[Literal["split", "shared"], *WORD]
BurstStart = Annotated[Literal["anywhere", "aligned"], *WORD]
PortUsers = Annotated[Literal["dmas", "all"], *WORD]
Sleep = Annotated[Literal["none", "clock", "power"], *WORD]
Retention = Annotated[Literal["lost", "kept"], *WORD]


def _key(low: int, high: int, meaning: str, default: Any = ..., step: int | None = None) -> Any:
    """A key with a default need not stand in any preset, and older files still open."""
    return Field(default, ge=low, le=high, multiple_of=step, description=meaning)


def _word(default: str, meaning: str) -> Any:
    return Field(default, description=meaning)


# fmt: off
class Keys(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    kind: Kind = _word("mesh", "The kind of machine.")
    array_rows: Count = _key(1, 4096, "Rows of PEs, or the depth that the matrix unit sums at a time.")
    array_cols: Count = _key(1, 4096, "Columns of PEs, or the matrix unit's output channels.")
    macs_per_pe: Count = _key(1, 4096, "Multiply-accumulates that a PE does in a cycle; 1 in a matrix unit.")
    lrm_size: Size = _key(1, 1 << 28, "Each PE's local memory, or the whole accumulator memory.")
    l2m_size: Size = _key(1, 1 << 30, "Each core's on-chip memory. Also `ocm_size`.")
    ext_rd_bw: Bandwidth = _key(10**5, 10**14, "External reads, shared by all cores.")
    ext_wr_bw: Bandwidth = _key(10**5, 10**14, "External writes, shared by all cores.")
    clock: Hertz = _key(10**6, 10**10, "The one clock of all engines.")
    cores: Count = _key(1, 64, "Cores, each with its own array and L2M.")
    weight_bus_bytes: Width = _key(1, 1 << 16, "The bus that brings weights and other constants from L2M.")
    flow_bytes: Width = _key(1, 1 << 16, "Flow between L2M and LRM, in each direction.")
    link_bytes: Width = _key(1, 1 << 12, "A link between neighbouring PEs.", 1)
    lrm_port_bytes: Width = _key(1, 1 << 12, "What the flow can move into or out of one PE.", 16)
    l2m_word_bytes: Size = _key(1, 1 << 12, "A contiguous run in L2M pays for whole words.")
    ext_burst_bytes: Size = _key(1, 1 << 12, "A contiguous external run pays for whole bursts.")
    ext_latency_ns: Nanoseconds = _key(0, 10**5, "From a DMA's last burst to its completion.")
    ext_slice_cycles: Cycles = _key(16, 1 << 20, "How long a transfer keeps a contended channel.")
    flow_latency_cycles: Cycles = _key(0, 10**4, "From a flow's last word to its completion.")
    array_start_cycles: Cycles = _key(0, 10**4, "Starting each instruction that computes.")
    multiply_cycles: Cycles = _key(1, 1000, "A 32-bit multiply on the ALU. An add takes one.")
    divide_cycles: Cycles = _key(1, 1000, "A 32-bit divide or square root on the ALU.")
    lookup_cycles: Cycles = _key(1, 1000, "Reading one table entry on the ALU.")
    process_nm: Nanometres = _key(1, 1000, "The row of the technology table that energy and area use.")
    queue_depth: Count = _key(1, 4096, "Instructions that can wait in each engine's queue.")
    launch_ns: Nanoseconds = _key(0, 10**9, "From the start of a run to its first instruction.", 0)
    core_link_bytes: Width = _key(0, 1 << 16, "What a core can move to and from the other cores' L2Ms, in each direction. With 0, they have no link.", 0)
    core_link_latency_cycles: Cycles = _key(0, 10**4, "From the last word over that link to the transfer's completion.", 64)
    alu_lanes: Count = _key(1, 4096, "Elements that a PE's ALU works on at a time.", 1)
    requant_lanes: Count = _key(0, 1 << 16, "Elements that the output pipeline requantizes in a cycle: in each PE, or in a matrix core. With 0, the ALU does that.", 0)
    sparsity: Sparsity = _word("none", "With `2:4`, weights of which two in every four are zero are stored and multiplied without those.")
    int4_macs: Count = _key(1, 2, "Products with 4-bit weights that one multiplier does in a cycle.", 1)
    weight_compression: Compression = _word("none", "With `rice`, weights lie coded in external memory, and the read engine decodes them.")
    unpack_bytes: Width = _key(0, 1 << 16, "The weights that it decodes. With 0, it keeps up with any read.", 0)
    weight_bus: Bus = _word("split", "Each unit that computes has a weight bus of its own (`split`), or they take turns on one (`shared`).")
    sleep: Sleep = _word("power", "What a core can switch off between runs: nothing (`none`), its `clock`, or its `power` too.")
    l2m_asleep: Retention = _word("lost", "Between runs L2M's contents are `lost`, but for a model's state, or `kept`, so that weights which fit are read only once.")

    dataflow: Dataflow = _word("ws", "What stays in the array: weights (`ws`), results (`os`), or weights above adder trees (`tree`).")
    arrays: Count = _key(1, 64, "Arrays in a core's matrix unit.", 1)
    weight_buffers: Count = _key(1, 2, "With 2, the array changes what stays in it while it works.", 2)
    swap_rows: Count = _key(1, 4096, "The rows of a piece that are shifted into or out of an array in a cycle.", 1)
    multiplier_bits: Bits = _key(8, 16, "The widest operands that the matrix unit multiplies in one pass.", 8, step=8)
    im2col: Im2col = _word("full", "Which taps of a window can fill the array's rows together: all (`full`), those of one `row`, or `none`.")
    vector_lanes: Count = _key(1, 1 << 16, "Elements that the vector unit works on at a time.", 32)
    l2m_port_bytes: Width = _key(0, 1 << 20, "A port of L2M that DMAs take from the matrix unit. With 0, they have their own.", 0)
    l2m_banks: Count = _key(1, 1 << 12, "Banks that each have such a port.", 1)
    l2m_port_users: PortUsers = _word("dmas", "What takes that port from the matrix unit: the `dmas`, or `all`, which adds loads and stores.")
    transpose_bytes: Width = _key(0, 1 << 20, "What the transposer reorders. With 0, a transposing access costs nothing more.", 0)
    lrm_fill_bytes: Width = _key(0, 1 << 20, "What a load can write into LRM, which bounds a broadcast. With 0, there is no limit.", 0)
    tile_cycles: Cycles = _key(0, 10**6, "The least time of an instruction of the matrix unit.", 0)
    depthwise_macs: Count = _key(0, 1 << 20, "Depthwise products that the matrix unit does in a cycle, in a mode of its own. With 0, they lie on its diagonal.", 0)
    pool_lanes: Count = _key(0, 1 << 20, "Elements that a pooling unit adds or compares in a cycle. With 0, the vector lanes do that.", 0)
    curve_lanes: Count = _key(0, 1 << 20, "Exponentials and other tabled functions that a unit for them gives in a cycle. With 0, the vector lanes do that.", 0)
    l2m_results: Results = _word("kept", "A layer's result can be `kept` in L2M for the next, or is always `written` out.")
    unfinished_sums: Sums = _word("stored", "A product's 32-bit sums can be `stored` and taken up again, or are `held` in LRM until it is done.")

    dram: Dram = _word("ideal", "Names an external memory, which sets the `ext_` keys.")
    ext_bus: Bus = _word("split", "A channel for each direction (`split`), or one bus for both (`shared`).")
    ext_turnaround_ns: Nanoseconds = _key(0, 10**5, "A shared bus rests so long between a read and a write.", 0)
    ext_refresh_ns: Nanoseconds = _key(0, 10**5, "A refresh, during which nothing moves.", 0)
    ext_refresh_interval_ns: Nanoseconds = _key(1, 10**7, "From one refresh to the next.", 3900)
    ext_page_bytes: Size = _key(1, 1 << 24, "A page: what the memory opens at a time.", 2048)
    ext_page_miss_ns: Nanoseconds = _key(0, 10**5, "Closing a page and opening another.", 0)
    ext_banks: Count = _key(1, 1 << 16, "Pages that can be opening at one time.", 1)
    ext_burst_start: BurstStart = _word("anywhere", "A burst starts `anywhere`, or is `aligned` to its size, so that a run pays for each that it touches.")
    ext_request_bytes: Size = _key(0, 1 << 24, "The most that a DMA asks for at a time, once a cycle. With 0, there is no limit.", 0)
    ext_requests: Count = _key(0, 1 << 16, "Requests that a DMA can have under way, each for `ext_latency_ns`. With 0, there is no limit.", 0)
    ext_pj_per_byte: Picojoules = _key(0, 10**7, "Energy of an external byte. With 0, the technology table gives it.", 0)
    ext_idle_uw: Microwatts = _key(0, 10**8, "What the external memory draws at all times, to keep its contents.", 0)
# fmt: on


class KindOfKeys(NamedTuple):
    own: tuple[str, ...]  # the keys that no other kind has
    limits: Mapping[str, int]  # where they are below the schema's
    # These mean something else on another kind, so a change of kind does not inherit them.
    fresh: Mapping[str, int]
    shares_lrm: bool = False  # positions are rows of one LRM, and do not each have their own


KEYS_BY_KIND = {
    "mesh": KindOfKeys(
        own=("link_bytes", "lrm_port_bytes", "alu_lanes"),
        limits={"array_rows": 256, "array_cols": 256, "lrm_size": 1 << 20},
        fresh={"lrm_size": 4 << 10, "macs_per_pe": 16, "requant_lanes": 0},
    ),
    "matrix": KindOfKeys(
        own=(
            *(
                "dataflow",
                "arrays",
                "weight_buffers",
                "swap_rows",
                "multiplier_bits",
                "im2col",
                "vector_lanes",
            ),
            *("l2m_port_bytes", "l2m_banks", "l2m_port_users", "l2m_results", "transpose_bytes"),
            *("lrm_fill_bytes", "tile_cycles", "depthwise_macs", "pool_lanes", "curve_lanes"),
            "unfinished_sums",
        ),
        limits={"macs_per_pe": 1},
        fresh={"lrm_size": 512 << 10, "macs_per_pe": 1, "requant_lanes": 32},
        shares_lrm=True,
    ),
}


@cache
def keys_of(kind: str) -> tuple[str, ...]:
    others = {key for each in KEYS_BY_KIND.values() for key in each.own}
    return tuple(k for k in Keys.model_fields if k not in others or k in KEYS_BY_KIND[kind].own)


@cache
def unit_of(key: str) -> Unit:
    return next(item for item in Keys.model_fields[key].metadata if isinstance(item, Unit))


@cache
def words_of(key: str) -> tuple[str, ...]:
    """The values of a key that is a word, and none for a number."""
    return get_args(Keys.model_fields[key].annotation)


def with_defaults(keys: Mapping[str, Any]) -> dict[str, Any]:
    """Stored keys, and those that the schema has gained since. Their defaults keep its cycles."""
    kind = keys.get("kind", "mesh")
    fields = (
        (key, Keys.model_fields[key])
        for key in (keys_of(kind) if str(kind) in KEYS_BY_KIND else ())
    )
    return {**{key: field.default for key, field in fields if not field.is_required()}, **keys}


def canonical_key(typed: str, origin: str = "hardware") -> str:
    key = typed.strip().lower().replace("-", "_").replace(" ", "_")
    key = _ALIASES.get(key, key)
    if key != "base" and key not in Keys.model_fields:
        known = [*Keys.model_fields, "ocm_size", "base"]
        raise NpulabError(f"{origin}: there is no key '{typed}'. {suggest(key, known)}")
    return key


@cache
def _parser(key: str) -> TypeAdapter[Any]:
    field = Keys.model_fields[key]
    checked: Any = Annotated[field.annotation, *field.metadata]
    return TypeAdapter(checked)


def parse_key(key: str, value: Any, origin: str = "hardware") -> Any:
    """One key's value: a word, or an integer in its base unit."""
    try:
        return _parser(key).validate_python(value)
    except ValidationError as error:
        raise NpulabError(problem_with(key, error.errors()[0], origin)) from None


def problem_with(key: str, problem: Any, origin: str) -> str:
    context, show = problem.get("ctx", {}), unit_of(key).show
    if words := words_of(key):
        what = f"'{problem['input']}' is not known. Choose from: {', '.join(words)}."
    elif "ge" in context:
        what = f"'{problem['input']}' is below the least value, {show(context['ge'])}."
    elif "le" in context:
        what = f"'{problem['input']}' is past the limit of {show(context['le'])}."
    elif "multiple_of" in context:
        what = f"'{problem['input']}' is not a multiple of {context['multiple_of']}."
    else:
        what = str(context.get("error", problem["msg"]))
    return f"{origin}: {key}: {what}"


def check_for_kind(kind: str, key: str, value: Any, origin: str = "hardware") -> None:
    """Refuses a key that this kind lacks, or a parsed value past its limit."""
    if key not in keys_of(kind):
        owner = next(name for name, each in KEYS_BY_KIND.items() if key in each.own)
        raise NpulabError(
            f"{origin}: {key}: is a key of kind '{owner}', and this machine's kind is '{kind}'. "
            f"Remove it, or start from a {owner} preset ('npulab hw' lists them)."
        )
    if key in (limits := KEYS_BY_KIND[kind].limits) and value > limits[key]:
        show, hint = unit_of(key).show, " For more MACs, set arrays." * (key == "macs_per_pe")
        raise NpulabError(
            f"{origin}: {key}: '{show(value)}' is past the limit of {show(limits[key])} "
            f"for kind '{kind}'.{hint}"
        )
