"""A model from one file."""

from dataclasses import replace

from ...hwconfigs.files import PathLike
from .source import Source

TFLITE = (".tflite", ".lite")


def read_onnx(path: PathLike) -> Source:
    from ...compiler.graph.load import from_onnx
    from .onnx_files import OnnxFile

    file = OnnxFile.read(path)
    model, external = file.model(str(path))
    return Source(replace(from_onnx(model, str(path)), has_external_data=external), file)


def read_file(path: PathLike) -> Source:
    if not str(path).lower().endswith(TFLITE):
        return read_onnx(path)
    from .tflite import read_tflite

    return Source(read_tflite(path))
