"""Where a model comes from: a file, a folder, the zoo, the hub, or memory."""

import json
import os
from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import cache
from math import gcd
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ...hwconfigs.errors import NpulabError, suggest
from ...hwconfigs.files import PathLike
from ...isa.program import MAX_REPLICAS
from ...isa.types import Array
from .. import arguments
from .files import read_file
from .repository import is_repository
from .source import DEFAULT_DIMS_KEY, ZOO, Source

if TYPE_CHECKING:
    from onnx import ModelProto

    from ...compiler.graph.ir import Graph
    from ...compiler.lower.ranges import Ranges
    from ..validation.network import Network


@cache
def load_plugins() -> None:
    """Imports the modules that other packages name under the entry point `npulab.plugins`."""
    from importlib.metadata import entry_points

    for plugin in entry_points(group="npulab.plugins"):
        try:
            plugin.load()
        except Exception as error:  # a stranger's code can raise anything
            raise NpulabError(
                f"the plugin '{plugin.value}' cannot be loaded: {error}. Mend or uninstall it."
            ) from None


def is_program_folder(model: object) -> bool:
    return isinstance(model, str | Path) and any(
        Path(model, name).is_file() for name in ("manifest.json", "program.s")
    )


def open_source(model: "PathLike | ModelProto") -> Source:
    from onnx import ModelProto

    from ...compiler.graph.load import from_onnx

    if isinstance(model, ModelProto):
        original = deepcopy(model)
        return Source(from_onnx(model, model.graph.name or "model"), original)
    if not isinstance(model, str | os.PathLike):
        raise NpulabError(
            f"a model is a path, a name or an onnx.ModelProto, not a {type(model).__name__}."
        )
    name = os.fspath(model)
    if name.lower().startswith(ZOO):
        from .zoo import build

        return Source(build(name[len(ZOO) :]))
    if is_program_folder(name):
        raise NpulabError(f"{name}: is a compiled program, and this needs the model itself.")
    if is_repository(name):
        from .repositories import read_repository

        return read_repository(name)
    return read_file(name)


def read_source(model: "PathLike | ModelProto") -> "Graph":
    return open_source(model).graph


def network_of(graph: "Graph") -> "Network":
    """A graph as validation takes it: written out as ONNX."""
    from ...compiler.graph.evaluate import REFERENCES
    from ...compiler.graph.ir import to_onnx
    from ..validation.network import Network

    return Network.of(to_onnx(graph), graph.name, REFERENCES)


def original_network(source: Source, fixed: Mapping[str, Array] | None = None) -> "Network":
    """The user's own file, with the inputs that were `fixed`. A model that was built in code is its own."""
    from ...compiler.graph.evaluate import REFERENCES
    from ..validation.network import Network
    from .onnx_files import OnnxFile

    original, name = source.original, source.graph.name
    if original is None:
        return network_of(source.graph).with_constants(fixed or {})
    model = original.model(name)[0] if isinstance(original, OnnxFile) else original
    return Network.of(model, name, REFERENCES).with_constants(fixed or {})


def exact_runner(graph: "Graph") -> Callable[[Mapping[str, Any]], dict[str, Any]]:
    """A quantized graph with fixed shapes on ONNX Runtime, set up as the reference is."""
    from ...compiler.graph.evaluate import synthetic_inputs
    from ..validation.reference import runner

    return runner(network_of(graph), synthetic_inputs(graph), graph.output_names)


@dataclass(frozen=True)
class ModelSpec:
    """A model, and the choices that make it one fixed graph."""

    model: Any
    shapes: Mapping[str, Sequence[int]] = field(default_factory=dict)
    dims: Mapping[str, int] = field(default_factory=dict)
    outputs: Sequence[str] = ()
    ranges: PathLike | Mapping[str, tuple[float, float]] | None = None
    fix: Mapping[str, Array] = field(default_factory=dict)

    @staticmethod
    def of(
        model: Any, shapes: Any, dims: Any, outputs: Any, ranges: Any = None, fix: Any = None
    ) -> "ModelSpec":
        """From the arguments of a public function."""
        sizes = arguments.shapes(shapes), arguments.dims(dims)
        return ModelSpec(model, *sizes, arguments.names(outputs), ranges, arguments.values(fix))

    def fixed(self, graph: "Graph", seen: Mapping[str, Sequence[int]] | None = None) -> "Graph":
        """`seen` are the shapes of actual inputs, which settle what the flags leave open."""
        from ...compiler.graph.ports import cut, fix_shapes, with_constants

        names = [port.name for port in graph.inputs]
        for name in self.fix.keys() - names:
            raise NpulabError(
                f"{graph.name}: --fix: the model has no input '{name}'. {suggest(name, names)}"
            )
        graph = cut(graph, self.outputs) if self.outputs else graph
        shapes = dict(self.shapes)
        seen = {**(seen or {}), **{name: a.shape for name, a in self.fix.items() if a.size > 1}}
        for port in graph.inputs:
            shape, declared = seen.get(port.name), port.shape or ()
            if shape is not None and any(
                isinstance(d, str) and d not in self.dims for d in declared
            ):
                shapes.setdefault(port.name, [1] * (len(shape) == len(declared) - 1) + list(shape))
        defaults = json.loads(graph.metadata.get(DEFAULT_DIMS_KEY, "{}"))
        return with_constants(fix_shapes(graph, shapes, self.dims, defaults), self.fix)

    def constants_of(self, fixed: "Graph") -> dict[str, Array]:
        """What `fix` gave, in the inputs' own shapes and types."""
        return {name: fixed.constants[name] for name in self.fix if name in fixed.constants}

    def given_ranges(self) -> "Ranges":
        from ...compiler.lower.ranges import checked_ranges, read_ranges

        if isinstance(self.ranges, Mapping):
            return checked_ranges(self.ranges, "ranges")
        if self.ranges:
            return read_ranges(self.ranges)
        if not isinstance(self.model, str | Path) or not str(self.model).lower().endswith(".onnx"):
            return {}
        beside = (Path(self.model).with_suffix(".tranges"), Path(f"{self.model}.tranges"))
        return next((read_ranges(path) for path in beside if path.is_file()), {})


def per_core(graph: "Graph", source: "Graph", cores: int, parallel: str) -> tuple["Graph", int]:
    """The graph that runs, and how many copies of it do: with 0, the cores split one between them.

    A symbolic batch is shared out, among the cores or as a pipeline's samples. Otherwise there is a copy for each core.
    """
    declared = {port.name: port.shape for port in source.inputs}
    batches = [
        p.shape[0] if p.shape and isinstance((declared[p.name] or (0,))[0], str) else 1
        for p in graph.inputs
    ]
    batch, copies = gcd(*batches) or 1, cores
    if parallel == "pipeline" and batch > 1:
        copies = max(n for n in range(1, MAX_REPLICAS + 1) if batch % n == 0)
    if copies > 1 and parallel != "split" and batch % copies == 0:
        inputs = tuple(
            replace(p, shape=(p.shape[0] // copies, *p.shape[1:])) for p in graph.inputs if p.shape
        )
        return replace(graph, inputs=inputs), copies
    return graph, cores if parallel in ("batch", "pipeline") else 0
