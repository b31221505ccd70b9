"""Operators on several tensors, which broadcast together."""

from dataclasses import replace
from functools import reduce
from math import inf

import numpy as np

from ....isa.types import Type
from ..numerics import arithmetic
from ..numerics.arithmetic import BOOL, Number
from ..sentinels import Plain
from ..shapes import reshaped
from ..site import Context, Site, fixed_value, lowers
from ..terms import Const, alu
from ..values import FLOAT, Value

# Up to eight products. A higher power is a curve.
_MULTIPLIED_DEGREES = range(2, 33)


def numbers(site: Site) -> list[Number]:
    return [
        site.constant(i) if site.is_constant(i) else site.value(i)
        for i in range(len(site.node.inputs))
    ]


@lowers("Add", "Sub", "Mul", "Div", elementwise=True)
def binary(site: Site) -> Value:
    """Floats and integers, with broadcasting."""
    functions = {"Add": arithmetic.add, "Sub": arithmetic.subtract, "Mul": arithmetic.multiply}
    left, right = numbers(site)
    return functions.get(site.node.op, arithmetic.divide)(
        site.context, left, right, site.node.outputs[0]
    )


@lowers("Mod", elementwise=True)
def remainder(site: Site) -> Value:
    """Floats and integers, with the sign of either operand."""
    context = site.context
    values = [
        arithmetic.ranged(context, v if isinstance(v.term, Const) else context.stored(v)[0])
        for v in map(arithmetic.as_value, numbers(site))
    ]
    (a, b), fraction = arithmetic.aligned(context, values)
    rest, bound = alu("sub", a, alu("mul", alu("div", a, b), b)), values[1].largest
    low = 0 if values[0].low >= 0 else -bound
    if not site.attribute("fmod"):
        signs = (alu("min", alu("max", term, -1), 1) for term in (rest, b))
        is_apart = alu("less", alu("mul", *signs), 0, result=Type.u8)
        rest, low = alu("add", rest, alu("select", is_apart, b, 0)), min(0, values[1].low)
    if values[0].is_float:
        return fixed_value(rest, fraction, low, bound, False)
    element = values[0].term.type
    return Value(
        replace(rest, type=element),
        values[0].dtype,
        max(low, element.low),
        min(bound, element.high),
    )


@lowers("Sum", "Mean", elementwise=True)
def total(site: Site) -> Value:
    """Any number of inputs."""
    inputs = sorted(numbers(site), key=lambda number: not isinstance(number, Value))
    result = reduce(lambda a, b: arithmetic.add(site.context, a, b), inputs)
    return (
        arithmetic.multiply(site.context, result, 1 / len(inputs))
        if site.node.op == "Mean"
        else arithmetic.as_value(result)
    )


@lowers("Min", "Max", elementwise=True)
def extreme(site: Site) -> Value:
    """Any number of inputs."""
    op = site.node.op.lower()
    return arithmetic.as_value(
        reduce(lambda a, b: arithmetic.extreme(site.context, op, a, b), numbers(site))
    )


@lowers("Clip", elementwise=True)
def clip(site: Site) -> Value:
    """With constant bounds, it becomes part of the requantization before it."""
    context, value = site.context, site.value(0)
    if all(site.is_constant(index) for index in (1, 2) if site.has(index)):
        low, high = site.setting(1, "min", -inf), site.setting(2, "max", inf)
        return arithmetic.clip(context, value, np.asarray(low).item(), np.asarray(high).item())
    for index, op in ((1, "max"), (2, "min")):
        if site.has(index) and site.is_constant(index):
            # As an operand, a bound that is infinite or far out would take all of the format.
            bound = site.constant(index).item()
            value = arithmetic.clip(
                context, value, *((bound, inf) if op == "max" else (-inf, bound))
            )
        elif site.has(index):
            value = arithmetic.extreme(context, op, value, site.value(index))
    return value


@lowers("PRelu", elementwise=True)
def prelu(site: Site) -> Value:
    """Any slope that broadcasts."""
    value, slope = numbers(site)
    table = arithmetic.tabulate(
        site.context, lambda x, s: np.where(x < 0, x * s, x), (value, slope)
    )
    return table or leaky(site, site.value(0), slope)


def leaky(site: Site, value: Value, slope: Number) -> Value:
    context = site.context
    value = arithmetic.fusable(context, value, slope)[0]
    value = context.fixed(value) if value.is_float else value
    below = arithmetic.multiply(context, arithmetic.clip(context, value, -inf, 0), slope)
    return arithmetic.add(
        context, arithmetic.clip(context, value, 0, inf), below, site.node.outputs[0]
    )


def _by_squaring(context: Context, base: Value, degree: int, name: str) -> Value:
    """A curve errs by a share of its largest result, which swamps the powers of small values."""
    if degree == 2:
        return arithmetic.multiply(context, base, base, name)
    with np.errstate(over="ignore"):
        top = float(np.float64(base.largest) ** degree)
    reach = context.narrow(name, -top, top, base.loose)[1] ** (1 / degree)
    low, high = np.clip([base.low, base.high], -reach, reach).tolist()
    base = replace(base, low=low, high=high)
    if degree % 2:
        return arithmetic.multiply(context, _by_squaring(context, base, degree - 1, ""), base, name)
    root = _by_squaring(context, base, degree // 2, "")
    return arithmetic.multiply(context, root, root, name)


@lowers("Pow", elementwise=True)
def power(site: Site) -> Value:
    """On floats. A negative base needs a whole exponent."""
    context, name, (base, exponent) = site.context, site.node.outputs[0], numbers(site)
    site.require(site.value(0).is_float, "an integer base is not supported")
    if table := arithmetic.tabulate(context, np.power, (base, exponent)):
        return table
    if isinstance(base, Value) and not isinstance(exponent, Value) and np.size(exponent) == 1:
        degree, shape = (
            np.asarray(exponent).item(),
            np.broadcast_shapes(base.shape, np.shape(exponent)),
        )
        base = reshaped(context, base, shape) if shape != base.shape else base
        if degree not in _MULTIPLIED_DEGREES:
            return arithmetic.apply(context, lambda x: x**degree, base, name)
        base = context.fixed(arithmetic.fusable(context, base)[0])
        return _by_squaring(context, base, int(degree), name)
    return _power_by_logarithm(site, base, exponent)


def _is_odd(site: Site, exponent: Number) -> Number:
    if not isinstance(exponent, Value):
        return np.asarray(np.asarray(exponent) % 2 == 1)
    whole = site.context.fixed(site.context.fixed(exponent), 0) if exponent.is_float else exponent
    return Value(alu("and", whole.term, 1, result=Type.u8), BOOL, 0, 1)


def _power_by_logarithm(site: Site, base: Number, exponent: Number) -> Value:
    """exp(exponent * log |base|), with the sign and the zeros that the logarithm loses."""
    context, zero = site.context, np.zeros((), FLOAT)
    is_zero: Plain
    is_negative: Plain
    if isinstance(base, Value):
        base = context.stored(context.fixed(base))[0]
        is_zero, is_negative = (
            arithmetic.compare(context, op, base, zero) for op in ("equal", "less")
        )
        size = arithmetic.select(context, is_zero, 1.0, base)
        logarithm: Number = arithmetic.apply(context, lambda x: np.log(abs(x)), size)
    else:
        is_zero, is_negative = np.asarray(base == 0), np.asarray(base < 0)
        logarithm = np.log(np.where(is_zero, 1, np.abs(base)))
    factor = context.fixed(exponent) if isinstance(exponent, Value) else np.asarray(exponent, float)
    product = arithmetic.multiply(context, logarithm, factor)
    result = context.stored(arithmetic.exponential(context, product, site.node.outputs[0]))[0]
    if isinstance(is_negative, Value) or is_negative.any():
        flipped = arithmetic.select(
            context, _is_odd(site, exponent), arithmetic.subtract(context, zero, result), result
        )
        result = arithmetic.select(context, is_negative, flipped, result)
    if isinstance(is_zero, Value) or is_zero.any():
        is_one = arithmetic.compare(context, "equal", factor, zero)
        result = arithmetic.select(context, is_zero, replace(is_one, dtype=FLOAT), result)
    return result


def negated(value: Value) -> Value:
    return replace(value, term=alu("equal", value.term, 0, result=Type.u8))


@lowers("Less", "Greater", "LessOrEqual", "GreaterOrEqual", "Equal", elementwise=True)
def comparison(site: Site) -> Value:
    """Floats are compared in fixed point."""
    op, (left, right) = site.node.op, numbers(site)
    if op in ("Greater", "LessOrEqual"):
        left, right = right, left
    result = arithmetic.compare(site.context, "equal" if op == "Equal" else "less", left, right)
    return negated(result) if op.endswith("OrEqual") else result


@lowers("And", "Or", "Xor", "Not", elementwise=True)
def logical(site: Site) -> Value:
    """On bool."""
    if site.node.op == "Not":
        return negated(site.value(0))
    op = {"And": "min", "Or": "max", "Xor": "equal"}[site.node.op]
    terms = (value.term for value in arithmetic.fusable(site.context, *numbers(site)))
    result = Value(alu(op, *terms, result=Type.u8), BOOL, 0, 1)
    return negated(result) if op == "equal" else result


@lowers("Where", elementwise=True)
def where(site: Site) -> Value:
    """With broadcasting."""
    return arithmetic.select(site.context, *numbers(site))


@lowers("IsNaN", "IsInf", elementwise=True)
def special(site: Site) -> Value | np.ndarray:
    """True at an infinite sentinel, and in the Softmax of a row of them. Fixed point has no other."""
    nowhere = np.broadcast_to(False, site.operand(0).shape)
    is_nan = site.node.op == "IsNaN"
    return site.context.undefined.get(site.node.inputs[0], nowhere) if is_nan else nowhere
