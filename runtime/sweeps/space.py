"""What a sweep asks: the values of each key, the constraints, and what is best."""

import operator
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import product
from math import prod
from typing import Any, NamedTuple

from ...hwconfigs.config import HWConfig
from ...hwconfigs.errors import NpulabError, suggest
from ...hwconfigs.keys import canonical_key, check_for_kind, keys_of, parse_key, words_of
from ...hwconfigs.layers import Layers
from ..report.model import FIGURES

MAX_POINTS = 1_000_000
_RELATIONS = {
    ">=": operator.ge,
    "<=": operator.le,
    "==": operator.eq,
    "=": operator.eq,
    ">": operator.gt,
    "<": operator.lt,
}
_MORE_IS_BETTER = ("fps", "fps_per_watt", "mac_utilization")
# The search within the array is shared by points that differ only in these, so they vary fastest.
_CHEAP_TO_VARY = ("l2m_size", "ext_rd_bw", "ext_wr_bw", "clock", "process_nm")
# Three digits after a comma, with a leading zero or with a unit that the number before it lacks.
_THOUSANDS = re.compile(r"\d+,\s*0\d\d[^,:]*|(?<![\w.])\d{1,3},\d{3}\s*[kmgt][^,:]*", re.I)
Row = dict[str, Any]


def _range(key: str, text: str) -> list[int]:
    """`first:last` doubles; `first:last:x4` multiplies; `first:last:8` adds."""
    first, last, step = [*map(str.strip, text.split(":")), "x2"][:3]
    values, end, multiplies = (
        [parse_key(key, first)],
        parse_key(key, last),
        step.lower().startswith(("x", "*")),
    )
    factor = float(step[1:]) if multiplies and re.fullmatch(r"\d{1,9}(\.\d+)?", step[1:]) else 0
    gap = 0 if multiplies else parse_key(key, step)
    if gap and (end - values[0]) // gap > MAX_POINTS:
        gap = 0  # refused below, without listing them first
    while (following := round(values[-1] * factor) if multiplies else values[-1] + gap) <= end:
        if following <= values[-1] or len(values) > MAX_POINTS:
            break
        values.append(following)
    if following <= end or values[0] > end or text.count(":") > 2:
        raise NpulabError(
            f"--vary {key}={text}: write a rising range of few enough steps, like 1MB:16MB, 1MB:16MB:x4 or 8:32:8."
        )
    return values


def values_of(key: str, given: Any) -> list[Any]:
    if isinstance(given, str) and (grouped := _THOUSANDS.search(given)):
        raise NpulabError(
            f"--vary {key}={given}: '{grouped[0]}' could be one value or two. Drop the comma "
            "within a number, and give each value its own unit."
        )
    is_list = isinstance(given, Iterable) and getattr(given, "shape", None) != ()
    items = given.split(",") if isinstance(given, str) else list(given) if is_list else [given]
    values = [
        v
        for item in map(str, items)
        if item.strip()
        for v in (
            _range(key, item) if ":" in item and not words_of(key) else [parse_key(key, item)]
        )
    ]
    if not values:
        raise NpulabError(f"--vary {key}: has no values. Write it like --vary {key}=1,2,4.")
    return list(dict.fromkeys(values))


class Space:
    def __init__(self, base: HWConfig, vary: Mapping[str, Any]) -> None:
        self.base = base
        self.columns = {canonical_key(typed, "--vary"): typed.strip().lower() for typed in vary}
        if len(self.columns) < len(vary) or "base" in self.columns:
            raise NpulabError("--vary: name each hardware key once, and the preset with --hw.")
        self.values = {
            key: values_of(key, given)
            for key, given in zip(self.columns, vary.values(), strict=True)
        }
        self.size = prod(map(len, self.values.values()))
        if self.size > MAX_POINTS:
            raise NpulabError(
                f"the sweep has {self.size:,} configs, past the limit of {MAX_POINTS:,}. Vary less."
            )
        # A value is refused here only if no kind of the sweep can take it; else its points say so.
        kinds = self.values.get("kind", [base.kind])
        for key, values in self.values.items():
            owners = [kind for kind in kinds if key in keys_of(kind)]
            if len(kinds) == 1 or not owners:
                check_for_kind(kinds[0], key, max(values), "--vary")

    def keys_at(self, point: Mapping[str, Any]) -> dict[str, Any]:
        """All of a point's keys, not yet checked."""
        return dict(Layers(self.base.model_dump(), {}).changed(point, "--vary").keys)

    def points(self, for_speed: bool = False) -> Iterator[dict[str, Any]]:
        keys = sorted(self.values, key=lambda key: for_speed and key in _CHEAP_TO_VARY)
        return (
            dict(zip(keys, values, strict=True))
            for values in product(*(self.values[key] for key in keys))
        )


def _figure(name: str, space: Space, where: str) -> str:
    name = name.strip().lower()
    known = [*FIGURES, *space.columns.values()]
    if name not in known:
        raise NpulabError(f"{where}: there is no figure '{name}'. {suggest(name, known)}")
    return name


def _is_word(figure: str) -> bool:
    return figure not in FIGURES and bool(words_of(canonical_key(figure)))


class Constraint(NamedTuple):
    figure: str
    relation: str
    bound: float | str

    @staticmethod
    def parse(text: str, space: Space) -> "Constraint":
        match = re.fullmatch(
            r"\s*(\w+)\s*(>=|<=|==|=|>|<)\s*(\S.*?)\s*",
            str(text).replace("≥", ">=").replace("≤", "<="),
        )
        if not match:
            raise NpulabError(f"--where {text}: write it like 'fps >= 1000'.")
        figure = _figure(match[1], space, f"--where {text}")
        if _is_word(figure) and match[2] not in ("=", "=="):
            raise NpulabError(f"--where {text}: {figure} is a word, so compare it with ==.")
        try:
            return Constraint(
                figure,
                match[2],
                float(match[3])
                if figure in FIGURES
                else parse_key(canonical_key(figure), match[3]),
            )
        except ValueError:
            raise NpulabError(
                f"--where {text}: '{match[3]}' is no plain number. The unit is in the figure's name."
            ) from None

    def holds(self, row: Row) -> bool:
        return bool(_RELATIONS[self.relation](row[self.figure], self.bound))

    def __str__(self) -> str:
        bound = self.bound if isinstance(self.bound, str) else f"{self.bound:g}"
        return f"{self.figure} {self.relation} {bound}"


class Objective(NamedTuple):
    figure: str
    sign: int

    @staticmethod
    def parse(text: str, space: Space) -> "Objective":
        """A figure, in its natural direction unless written `min:FIGURE` or `max:FIGURE`."""
        direction, _, name = text.strip().lower().rpartition(":")
        if direction not in ("", "min", "max"):
            raise NpulabError(f"'{text}': write a figure, or min:FIGURE or max:FIGURE.")
        figure = _figure(name, space, "--pareto and --best")
        if _is_word(figure):
            raise NpulabError(
                f"--pareto and --best: {figure} is a word, and has no order. Name a number."
            )
        return Objective(
            figure, -1 if direction == "max" or (not direction and figure in _MORE_IS_BETTER) else 1
        )

    def cost(self, row: Row) -> float:
        return float(self.sign * row[self.figure])


def pareto_front(rows: Sequence[Row], objectives: Sequence[Objective]) -> list[Row]:
    front: list[tuple[list[float], Row]] = []
    # In this order, no row can be dominated by a later one.
    for costs, row in sorted(
        (([o.cost(row) for o in objectives], row) for row in rows), key=lambda pair: pair[0]
    ):
        if not any(other != costs and all(map(operator.le, other, costs)) for other, _ in front):
            front.append((costs, row))
    return [row for _, row in front]
