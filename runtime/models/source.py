"""A model once it is read, wherever it came from."""

from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from onnx import ModelProto

    from ...compiler.graph.ir import Graph
    from .onnx_files import OnnxFile

ZOO, HUB = "zoo:", "hf:"
DEFAULT_DIMS_KEY = "npulab.dims"


class Source(NamedTuple):
    """A model as the compiler reads it, and the file or message that it was read from, if any."""

    graph: "Graph"
    original: "OnnxFile | ModelProto | None" = None
