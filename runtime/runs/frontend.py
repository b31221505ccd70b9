"""From a model as the user names it to its lowered form, which every machine shares."""

from collections.abc import Mapping
from copy import copy, deepcopy
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ...hwconfigs.config import HWConfig
from ...hwconfigs.errors import NpulabError, suggest
from ...hwconfigs.files import PathLike
from ...isa.program import Manifest, Program
from ...isa.types import Array
from ..data import tensors
from ..models.opening import (
    ModelSpec,
    load_plugins,
    network_of,
    open_source,
    original_network,
    per_core,
)
from ..models.source import Source

if TYPE_CHECKING:
    from ...compiler.graph.ir import Graph
    from ...compiler.pipeline import Prepared
    from ...compiler.schedule.plan import ScheduleOptions
    from ..validation.check import Models

PARALLEL = ("auto", "batch", "split", "pipeline")
Inputs = Mapping[str, Any]


class Frontend:
    """Imports the compiler only when asked to compile, so that a compiled folder runs without it."""

    def __init__(
        self,
        spec: ModelSpec,
        cores: int,
        quantize: bool,
        parallel: str,
        options: "ScheduleOptions | None",
    ) -> None:
        if parallel.lower() not in PARALLEL:
            raise NpulabError(
                f"--parallel: there is no mode '{parallel}'. {suggest(parallel, PARALLEL)}"
            )
        self.spec, self.cores, self.quantize = spec, cores, quantize
        self.parallel, self._options = parallel.lower(), options
        self._prepared: Prepared | None = None
        self._sample: Inputs | None = None
        self._copies = 0
        self._fixed: dict[str, Array] = {}

    def __deepcopy__(self, memo: dict[int, Any]) -> "Frontend":
        return copy(self)  # nothing that it holds is changed in place, and weights are large

    def use_cores(self, cores: int) -> None:
        """Their number decides each one's share of a batch, and so what is lowered."""
        if cores != self.cores:
            self.cores, self._prepared = cores, None

    @cached_property
    def _source(self) -> Source:
        return open_source(self.spec.model)

    @property
    def source(self) -> "Graph":
        return self._source.graph

    @property
    def input_names(self) -> list[str]:
        from ...compiler.graph.ports import cut

        graph = cut(self.source, self.spec.outputs) if self.spec.outputs else self.source
        return [port.name for port in graph.inputs if port.name not in self.spec.fix]

    def prepared(self, inputs: Inputs | None = None) -> "Prepared":
        """The first call's `inputs` settle symbolic shapes, and widen inferred ranges."""
        if self._prepared is None:
            load_plugins()
            if inputs:
                free = {name: value for name, value in inputs.items() if name not in self.spec.fix}
                tensors.check_names(free, self.input_names)
            sample = (inputs or {}) if self._sample is None else self._sample
            self._prepared, self._sample = self._prepare(sample), deepcopy(dict(sample))
        return self._prepared

    def _prepare(self, inputs: Inputs) -> "Prepared":
        from ...compiler.pipeline import prepare

        arrays = {
            name: np.asarray(value)
            for name, value in inputs.items()
            if not isinstance(value, str | Path)
        }
        graph = self.spec.fixed(self.source, {name: array.shape for name, array in arrays.items()})
        self._fixed = self.spec.constants_of(graph)
        graph, self._copies = per_core(graph, self.source, self.cores, self.parallel)
        sample = {}
        for port in (port for port in graph.inputs if port.name in arrays):
            array, shape = arrays[port.name], port.shape or ()
            if shape and self._copies > 1:
                array = array[: shape[0]]  # the first core's share of the batch
            sample[port.name] = tensors.checked(port.name, array, shape, str(port.dtype))
        samples = [sample] if sample and len(sample) == len(graph.inputs) else []
        options, ranges = self.options(), self.spec.given_ranges()
        return prepare(graph, ranges, samples, self.quantize, options.fusion, options.integer_io)

    def options(self) -> "ScheduleOptions":
        """Holds only once the model is prepared, which settles how the cores share it."""
        from ...compiler.schedule.plan import ScheduleOptions

        pipelined = self._copies * (self.parallel == "pipeline")
        return replace(
            self._options or ScheduleOptions(), split=not self._copies, pipelined=pipelined
        )

    def compile_for(self, hw: HWConfig, technology: PathLike | None = None) -> Program:
        from ...compiler.pipeline import finished
        from .portfolio import best_program

        prepared = self.prepared()
        program = finished(best_program(prepared.lowered, hw, self.options(), technology), prepared)
        program.manifest.fixed = {
            name: (0 + array).ravel().tolist() for name, array in self._fixed.items()
        }
        return program

    def models(self) -> "Models":
        """The user's file, and what was made of it, for validation."""
        prepared = self.prepared()
        return _models(
            self._source, self._fixed, prepared.model, prepared.unquantized, prepared.is_spelled_out
        )

    def models_of(self, model: Any, manifest: Manifest) -> "Models":
        """The same, for the model that a compiled program is said to come from."""
        from ...compiler.pipeline import plain_form, quantized

        load_plugins()
        source = open_source(model)
        spec = ModelSpec(
            model,
            {t.name: t.shape for t in manifest.inputs},
            outputs=[t.name for t in manifest.outputs],
            fix={name: np.array(each) for name, each in manifest.fixed.items()},
        )
        plain = plain_form(fixed := spec.fixed(source.graph))
        graph, unquantized = quantized(plain.graph, self.quantize)
        for tensor in (tensor for region in manifest.regions for tensor in region.outputs):
            if tensor.name not in graph.names | source.graph.names:
                raise NpulabError(
                    f"{graph.name}: has no tensor '{tensor.name}', so {self.spec.model} was compiled from another model."
                )
        return _models(source, spec.constants_of(fixed), graph, unquantized, bool(plain.origins))


def _models(
    source: Source,
    fixed: Mapping[str, Array],
    model: "Graph",
    unquantized: "Graph | None",
    is_spelled_out: bool,
) -> "Models":
    from ..models.onnx_files import OnnxFile
    from ..validation.check import Models

    original, file = original_network(source, fixed), source.original
    path = str(file.path) if isinstance(file, OnnxFile) and source.graph.has_external_data else ""
    if unquantized:
        return Models(original, network_of(unquantized), network_of(model), path)
    # The tensors inside a function or an operator have no names in the file.
    has_more = is_spelled_out or original.file.functions
    return Models(original, network_of(model) if has_more else None, None, path)
