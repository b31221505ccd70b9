"""How far apart two arrays are."""

from typing import NamedTuple

import numpy as np
from pydantic import BaseModel

from ...isa.types import Array

IDENTICAL_PSNR = 300.0  # dB; JSON has no infinity
# A masked place is at least this large, and this many times larger than all that is not masked.
_LEAST_MASK, _MASK_GAP = 2.0**13, 2.0**9


class Distance(NamedTuple):
    l2: float
    cosine: float
    psnr: float
    max_abs_err: float
    rmse: float


IDENTICAL = Distance(0.0, 1.0, IDENTICAL_PSNR, 0.0, 0.0)


def distance(reference: Array, other: Array) -> Distance:
    """PSNR is against the reference's largest magnitude."""
    a, b = reference.astype(np.float64).ravel(), other.astype(np.float64).ravel()
    error = a - b
    l2, norms = float(np.sqrt(error @ error)), float(np.sqrt(a @ a) * np.sqrt(b @ b))
    rmse, peak = l2 / max(1, a.size) ** 0.5, float(abs(a).max(initial=0)) or 1.0
    psnr = min(IDENTICAL_PSNR, 20 * float(np.log10(peak / rmse))) if rmse else IDENTICAL_PSNR
    cosine = float(np.clip(a @ b / norms, -1, 1)) if norms and l2 else float(not l2)
    return Distance(l2, cosine, psnr, float(abs(error).max(initial=0)), rmse)


def _largest(array: Array) -> float:
    return max(abs(float(array.min(initial=0))), abs(float(array.max(initial=0))))


def is_ordinary(array: Array) -> Array:
    """The places that are finite, and are not masks such as -1e9 beside values near 1."""
    if "float" not in array.dtype.name:
        return np.ones(array.shape, bool)
    if _largest(array) < _LEAST_MASK:
        return np.ones(array.shape, bool)
    sizes = abs(array.astype(np.float64))
    ordinary = np.isfinite(sizes)
    huge = np.unique(sizes[ordinary & (sizes >= _LEAST_MASK)])
    rest = sizes[sizes < _LEAST_MASK].max(initial=0)
    steps = np.concatenate([[rest], huge])
    gaps = np.flatnonzero((steps[:-1] > 0) & (steps[1:] >= _MASK_GAP * steps[:-1]))
    return ordinary & (sizes <= steps[gaps[0]]) if len(gaps) else ordinary


def ordinary_largest(array: Array) -> float:
    if (largest := _largest(array)) < _LEAST_MASK:
        return largest
    return float(abs(array[is_ordinary(array)].astype(np.float64)).max(initial=0))


def decibels(signal: float, noise: float) -> float:
    ratio = 10 * np.log10(max(signal, 1e-300) / noise) if noise else IDENTICAL_PSNR
    return float(np.clip(ratio, -IDENTICAL_PSNR, IDENTICAL_PSNR))


class Loss(BaseModel):
    """What quantizing did to one output."""

    name: str
    cosine: float
    snr_db: float


def loss(name: str, exact: Array, quantized: Array) -> Loss:
    places = is_ordinary(exact)
    a, b = (
        np.nan_to_num(side[places].astype(np.float32)).astype(np.float64)
        for side in (exact, quantized)
    )
    apart = distance(a, b)
    return Loss(name=name, cosine=apart.cosine, snr_db=decibels(float(a @ a), apart.l2**2))
