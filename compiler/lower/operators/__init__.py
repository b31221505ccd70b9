"""One lowering for each ONNX operator. Importing a module registers its operators."""

from . import (
    activations,
    attention,
    convolution,
    elementwise,
    gathers,
    joining,
    matmul,
    movement,
    normalization,
    pooling,
    quantization,
    recurrent,
    reductions,
    resize,
    sorting,
)

__all__ = [
    "activations",
    "attention",
    "convolution",
    "elementwise",
    "gathers",
    "joining",
    "matmul",
    "movement",
    "normalization",
    "pooling",
    "quantization",
    "recurrent",
    "reductions",
    "resize",
    "sorting",
]
