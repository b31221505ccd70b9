"""Spells composite operators and control flow out in simpler operators, once all shapes are fixed.

It comes before quantizing, so that the products inside them are quantized like any other.
"""

from . import attention, control, einsum, indexing, normalization, sampling, sequences, standard
from .speller import SPELLINGS, Spelled, spelled_out

__all__ = [
    "SPELLINGS",
    "Spelled",
    "attention",
    "control",
    "einsum",
    "indexing",
    "normalization",
    "sampling",
    "sequences",
    "spelled_out",
    "standard",
]
