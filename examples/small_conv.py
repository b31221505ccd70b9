"""Writes conv.onnx: one quantized 3x3 convolution, from 4 channels to 16, on 8x8 pixels."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper


def small_conv() -> onnx.ModelProto:
    random = np.random.default_rng(0)
    constants = {
        "x_scale": np.float32(0.02),
        "x_zero": np.uint8(128),
        "w": random.integers(-127, 128, (16, 4, 3, 3), np.int8),
        "w_scale": np.float32(0.005),
        "y_scale": np.float32(0.1),
        "y_zero": np.uint8(120),
    }
    inputs = ["x", "x_scale", "x_zero", "w", "w_scale", "w_zero", "y_scale", "y_zero"]
    graph = helper.make_graph(
        [helper.make_node("QLinearConv", inputs, ["y"], "conv", pads=[1, 1, 1, 1])],
        "conv",
        [helper.make_tensor_value_info("x", TensorProto.UINT8, [1, 4, 8, 8])],
        [helper.make_tensor_value_info("y", TensorProto.UINT8, [1, 16, 8, 8])],
        [
            numpy_helper.from_array(np.asarray(value), name)
            for name, value in {**constants, "w_zero": np.int8(0)}.items()
        ],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=10)


if __name__ == "__main__":
    onnx.save(small_conv(), "conv.onnx")
