"""A model once it is read, wherever it came from."""

from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from ...hwconfigs.files import PathLike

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


def read_onnx(path: PathLike) -> Source:
    from ...compiler.graph.load import from_onnx
    from .onnx_files import OnnxFile

    file = OnnxFile.read(path)
    model, external = file.model(str(path))
    return Source(replace(from_onnx(model, str(path)), has_external_data=external), file)
