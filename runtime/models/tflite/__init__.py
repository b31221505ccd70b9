"""TFLite files as graphs. An integer model keeps its scales, as QuantizeLinear and DequantizeLinear."""

import struct

from ....compiler.graph.ir import Graph
from ....hwconfigs.errors import NpulabError
from ....hwconfigs.files import PathLike
from ..onnx_files import OnnxFile
from .converter import Converter
from .file import Damaged, parse
from .operators import CONVERTERS

# What following a wrong offset raises, and what a wrong count or index then does.
_DAMAGE = (Damaged, struct.error, LookupError, ValueError, TypeError, ArithmeticError)


def read_tflite(path: PathLike) -> Graph:
    data = OnnxFile.read(path).data
    if data[4:8] != b"TFL3":
        raise NpulabError(f"{path}: is not a TFLite model. Convert or download it again.")
    try:
        return Converter(parse(data), str(path)).graph(CONVERTERS)
    except _DAMAGE as error:
        reason = str(error) if isinstance(error, Damaged) else "its tables do not fit together"
        raise NpulabError(
            f"{path}: is damaged or truncated: {reason}. Convert or download it again."
        ) from None
