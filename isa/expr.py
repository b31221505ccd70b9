"""Integer operands: sums of loop counters, with floor division, remainder, min and max."""

from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache
from operator import floordiv, mod
from typing import Any, NamedTuple


class Call(NamedTuple):
    """A term that is not linear. `op` is one of / % min max."""

    op: str
    left: "Int"
    right: "Int"

    def __str__(self) -> str:
        if self.op in ("min", "max"):
            return f"{self.op}({self.left},{self.right})"
        bare = isinstance(self.left, Expr) and self.left.name is not None
        return (
            f"{self.left}{self.op}{self.right}" if bare else f"({self.left}){self.op}{self.right}"
        )


class Expr:
    """`constant + sum(factor * term)`, with at least one term: otherwise arithmetic gives an int."""

    __slots__ = ("constant", "terms")

    def __init__(self, terms: dict[str | Call, int], constant: int = 0) -> None:
        self.terms = terms
        self.constant = constant

    @property
    def name(self) -> str | None:
        """The variable's name, if this is nothing but one variable."""
        if self.constant or len(self.terms) > 1:
            return None
        ((term, factor),) = self.terms.items()
        return term if factor == 1 and type(term) is str else None

    def __add__(self, other: "Int") -> "Int":
        if not isinstance(other, Expr):
            return Expr(self.terms, self.constant + other) if other else self
        terms = dict(self.terms)
        for term, factor in other.terms.items():
            terms[term] = terms.get(term, 0) + factor
        return linear(terms, self.constant + other.constant)

    __radd__ = __add__

    def __mul__(self, factor: "Int") -> "Int":
        if isinstance(factor, Expr):
            raise ValueError("a product needs a constant on one side")
        if factor in (0, 1):
            return self if factor else 0
        return Expr({t: f * factor for t, f in self.terms.items()}, self.constant * factor)

    __rmul__ = __mul__

    def __neg__(self) -> "Int":
        return self * -1

    def __sub__(self, other: "Int") -> "Int":
        return self + other * -1

    def __rsub__(self, other: int) -> "Int":
        return self * -1 + other

    def __floordiv__(self, divisor: int) -> "Int":
        return self if divisor == 1 else Expr({Call("/", self, divisor): 1})

    def __mod__(self, divisor: int) -> "Int":
        terms = {term: factor for term, factor in self.terms.items() if factor % divisor}
        rest = linear(terms, self.constant % divisor)
        return rest if isinstance(rest, int) else Expr({Call("%", rest, divisor): 1})

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Expr)
            and self.constant == other.constant
            and self.terms == other.terms
        )

    def __hash__(self) -> int:
        return hash((self.constant, frozenset(self.terms.items())))

    def __repr__(self) -> str:
        text = ""
        for term, factor in self.terms.items():
            if factor == 1:
                text += f"+{term}"
                continue
            shown = f"({term})" if type(term) is Call and term.op in "/%" else term
            text += f"-{shown}" if factor == -1 else f"{factor:+}*{shown}"
        return (f"{text}{self.constant:+}" if self.constant else text).removeprefix("+")


Int = int | Expr


def linear(terms: dict[str | Call, int], constant: int) -> Int:
    if not all(terms.values()):
        terms = {term: factor for term, factor in terms.items() if factor}
    return Expr(terms, constant) if terms else constant


@lru_cache(maxsize=1 << 14)
def variable(name: str) -> Expr:
    return Expr({name: 1})


def least(left: Int, right: Int) -> Int:
    if isinstance(left, int) and isinstance(right, int):
        return min(left, right)
    return Expr({Call("min", left, right): 1})


def greatest(left: Int, right: Int) -> Int:
    if isinstance(left, int) and isinstance(right, int):
        return max(left, right)
    return Expr({Call("max", left, right): 1})


def substituted(value: Int, values: Mapping[str, Int]) -> Int:
    """With those expressions in place of the variables that they are given for."""
    if isinstance(value, int):
        return value
    total: Int = value.constant
    for term, factor in value.terms.items():
        if isinstance(term, str):
            own = values.get(term, variable(term))
        else:
            own = _CALLS[term.op](substituted(term.left, values), substituted(term.right, values))
        total += own * factor
    return total


_CALLS: dict[str, Callable[[Any, Any], Int]] = {
    "/": floordiv,
    "%": mod,
    "min": least,
    "max": greatest,
}


def variables(value: Int) -> Iterator[str]:
    for term in value.terms if isinstance(value, Expr) else ():
        if isinstance(term, str):
            yield term
        else:
            yield from variables(term.left)
            yield from variables(term.right)


def _call_bounds(call: Call, ranges: Mapping[str, tuple[int, int]]) -> tuple[int, int]:
    (low, high), (other_low, other_high) = bounds(call.left, ranges), bounds(call.right, ranges)
    if call.op in ("min", "max"):
        pick = min if call.op == "min" else max
        return pick(low, other_low), pick(high, other_high)
    if call.op == "/":
        return low // other_low, high // other_low
    wraps = low // other_low != high // other_low
    return (0, other_low - 1) if wraps else (low % other_low, high % other_low)


def bounds(value: Int, ranges: Mapping[str, tuple[int, int]]) -> tuple[int, int]:
    """Limits to a value, from the least and the greatest of each variable. They are exact where those are equal."""
    if isinstance(value, int):
        return value, value
    low = high = value.constant
    for term, factor in value.terms.items():
        ends = ranges[term] if isinstance(term, str) else _call_bounds(term, ranges)
        low, high = low + factor * ends[factor < 0], high + factor * ends[factor > 0]
    return low, high


def magnitude(value: Int, largest: dict[str, int]) -> int:
    """A bound on a value, given each variable's largest. It is vast if any partial result could overflow."""
    if isinstance(value, int):
        return abs(value)
    total = abs(value.constant)
    for term, factor in value.terms.items():
        if isinstance(term, str):
            size = largest[term]
        else:
            left, right = magnitude(term.left, largest), magnitude(term.right, largest)
            size = max(left, right)
            if term.op in ("%", "/") and size < 1 << 60:  # its parts then fit a word themselves
                size = right if term.op == "%" else left // max(1, right) + 1
        total += abs(factor) * max(size, 1)
    return total
