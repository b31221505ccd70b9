"""From a distribution of values to a scale and a zero point."""

from typing import NamedTuple

import numpy as np
from onnx import TensorProto, helper

from ...isa.types import Array
from ..lower.values import integer_range
from .config import QuantConfig

BINS = 8192
_CLIPPINGS = np.geomspace(1, 1 / 16, 49)
_ENTROPY_BINS = 2048


class Quantizer(NamedTuple):
    """`real = (integer - zero) * scale`. Weights may have a scale for each channel or block."""

    type: str
    scale: Array
    zero: Array
    block_size: int = 0

    def same(self, other: "Quantizer") -> bool:
        return (
            self.type == other.type
            and np.array_equal(self.scale, other.scale)
            and np.array_equal(self.zero, other.zero)
        )


UNQUANTIZED = Quantizer("float", np.ones((), np.float32), np.zeros((), np.int64))  # a layer's input


def dtype_of(name: str) -> np.dtype:
    return helper.tensor_dtype_to_np_dtype(TensorProto.DataType.Value(name.upper()))


class Distribution:
    """A tensor's range and histogram, in constant memory: bins merge as the range grows."""

    def __init__(self, with_histogram: bool) -> None:
        self.low = self.high = self.reach = 0.0
        self.counts = np.zeros(BINS if with_histogram else 0, np.int64)

    def add(self, values: Array, low: float, high: float) -> None:
        self.low, self.high = min(self.low, low), max(self.high, high)
        if not len(self.counts) or low == high == 0:
            return
        self.reach = self.reach or 1.001 * max(-low, high)
        while self.reach <= max(-low, high):
            self.counts = np.pad(self.counts.reshape(-1, 2).sum(1), BINS // 4)
            self.reach *= 2
        # Zero is always exact, so the many zeros after a Relu say nothing about the scale.
        places = values[values != 0] * np.float32(BINS / 2 / self.reach) + np.float32(BINS / 2)
        self.counts += np.bincount(places.clip(0, BINS - 1).astype(np.int16), minlength=BINS)

    @property
    def centres(self) -> Array:
        return (np.arange(BINS) + 0.5 - BINS / 2) * (2 * self.reach / BINS)


def _scale(span: Array | float, steps: int, power_of_two: bool) -> Array:
    scale = np.maximum(np.where(np.asarray(span) > 0, span, steps) / steps, 2.0**-100)
    return np.asarray(2 ** np.ceil(np.log2(scale)) if power_of_two else scale, np.float32)


def for_range(low: float, high: float, config: QuantConfig) -> Quantizer:
    first, last = integer_range(dtype_of(config.activations))
    if config.activations.endswith("16"):
        low, high = config.headroom * low, config.headroom * high
    if config.symmetric:
        zero = (first + last + 1) // 2
        return Quantizer(
            config.activations,
            _scale(max(-low, high), last - zero, config.power_of_two),
            np.array(zero),
        )
    scale = _scale(high - low, last - first, config.power_of_two)
    return Quantizer(
        config.activations, scale, np.array(int(np.clip(first - np.rint(low / scale), first, last)))
    )


def _rounded(values: Array, quantizer: Quantizer) -> Array:
    first, last = integer_range(dtype_of(quantizer.type))
    return np.clip(np.rint(values / quantizer.scale), first - quantizer.zero, last - quantizer.zero)


def _squared_error(values: Array, counts: Array, quantizer: Quantizer) -> float:
    return float(counts @ (_rounded(values, quantizer) * quantizer.scale - values) ** 2)


def _divergence(values: Array, counts: Array, quantizer: Quantizer) -> float:
    """Kullback-Leibler, between the clipped histogram and what quantizing leaves of the part inside."""
    levels = _rounded(values, quantizer)
    inside = np.flatnonzero(abs(levels * quantizer.scale - values) <= quantizer.scale / 2)
    if len(inside) < 2:
        return float("inf")
    clipped = np.bincount(
        np.clip(np.arange(len(values)), inside[0], inside[-1]) - inside[0], counts
    )
    level = (levels[inside] - levels[inside[0]]).astype(int)
    spread = (np.bincount(level, counts[inside]) / np.maximum(1, np.bincount(level)))[level]
    p, q = clipped / clipped.sum(), spread / spread.sum()
    return float(p @ np.log(p / q))


def for_activation(seen: Distribution, config: QuantConfig, may_clip: bool) -> Quantizer:
    if config.calibration == "minmax" or not may_clip or not seen.counts.any():
        return for_range(seen.low, seen.high, config)
    values, counts = seen.centres[seen.counts > 0], seen.counts[seen.counts > 0]
    if config.calibration == "percentile":
        order = np.argsort(abs(values))
        limit = abs(
            values[order][
                np.searchsorted(
                    counts[order].cumsum(), counts.sum() * config.percentile / 100
                ).clip(max=len(order) - 1)
            ]
        )
        return for_range(max(seen.low, -limit), min(seen.high, limit), config)
    limits = max(-seen.low, seen.high) * _CLIPPINGS
    trials = [for_range(max(seen.low, -limit), min(seen.high, limit), config) for limit in limits]
    loss = _squared_error if config.calibration == "mse" else _divergence
    return min(trials, key=lambda trial: loss(values, counts, trial))


def weight_limit(config: QuantConfig) -> int:
    return 7 if config.weights == "int4" else 63 if config.reduce_range else 127


def for_weights(rows: Array, config: QuantConfig, block_size: int, least_scale: Array) -> Quantizer:
    """`rows` is [channels, inputs]. No scale is below `least_scale`, with which the bias just fits."""
    limit, by_tensor = weight_limit(config), not config.per_channel and not block_size
    if block_size:
        rows = np.pad(rows, [(0, 0), (0, -rows.shape[1] % block_size)]).reshape(-1, block_size)
    rows = rows.reshape(1, -1) if by_tensor else rows
    span = np.maximum(rows.max(1), -rows.min(1)).astype(np.float64)
    span = np.where(span > 0, span, span.max())
    scale = _scale(span, limit, config.power_of_two)
    if config.power_of_two or config.weights == "int4":
        # With steps this coarse, clipping the few largest weights loses less.
        trials = np.array(
            [
                scale * factor
                for factor in ((1, 0.5, 0.25) if config.power_of_two else np.linspace(1, 0.5, 6))
            ],
            np.float32,
        )
        errors = [
            ((np.rint(rows / s[:, None]).clip(-limit, limit) * s[:, None] - rows) ** 2).sum(1)
            for s in trials
        ]
        scale = trials[np.argmin(errors, axis=0), np.arange(len(scale))]
    if not block_size:
        least = least_scale.max(keepdims=True) if by_tensor else least_scale
        scale = np.maximum(
            scale, np.where(least > 0, _scale(least, 1, config.power_of_two), 0)
        ).astype(np.float32)
    return Quantizer(config.weights, scale, np.zeros(scale.shape, np.int64), block_size)


def like(weights: Quantizer, rows: Array) -> Quantizer:
    """For a layer's other weights, which have no entry in the record."""
    config = QuantConfig(weights=weights.type, per_channel=weights.scale.size > 1)
    return for_weights(rows, config, 0, np.zeros(1))
