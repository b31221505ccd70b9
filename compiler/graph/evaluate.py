"""Running graphs on ONNX Runtime, for constant folding, calibration and validation."""

import warnings
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np
from onnx import TensorProto

from ...hwconfigs.common.errors import NpulabError
from ...isa.program import MAX_TIMED_ELEMENTS
from ...isa.types import Array
from .compact import is_compact, mapped, triangle
from .ir import SHAPES_ONLY, Graph, is_float, to_onnx
from .masks import find_masks
from .nodes import Node, Port

# A lazily broadcast constant of this many elements takes no memory until something reads it.
_LARGEST_CONSTANT = 1 << 32
_LEAST_COMPACT = 1 << 12  # elements
_MOST_INLINE_BYTES = 1 << 30  # of float weights in one message, as protobuf ends at twice that
_LEAST_FED = 1 << 12  # elements; a smaller constant may set a shape
REFERENCES: dict[
    tuple[str, str], Callable[..., Array]
] = {}  # of custom operators, by domain and name


class _Runtime:
    """A graph on ONNX Runtime. Unless `optimize` is set, each node runs exactly as written."""

    def __init__(self, graph: Graph, optimize: bool, threads: int, feeds_weights: bool) -> None:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4
        options.intra_op_num_threads = threads
        options.enable_cpu_mem_arena = optimize  # many short sessions would each keep their own
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        if not optimize:
            options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        self.name, self.outputs = graph.name, graph.output_names
        self.inputs = [port.name for port in graph.inputs]
        self.weights = {
            k: v
            for k, v in graph.constants.items()
            if v.dtype == np.float32 and v.size > _LEAST_FED
        }
        if (
            not feeds_weights
            and sum(array.nbytes for array in self.weights.values()) < _MOST_INLINE_BYTES
        ):
            self.weights = {}
        graph = replace(
            graph,
            constants={
                name: array for name, array in graph.constants.items() if name not in self.weights
            },
            inputs=(
                *graph.inputs,
                *(Port(name, a.dtype, a.shape) for name, a in self.weights.items()),
            ),
        )
        try:
            model = to_onnx(graph).SerializeToString()
            self._session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
        except Exception as error:  # its errors share no narrower base
            raise self._refusal(error) from None

    def _refusal(self, error: Exception) -> NpulabError:
        return NpulabError(f"{self.name}: ONNX Runtime cannot run it: {str(error).strip()[:600]}")

    def __call__(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        try:
            results = self._session.run(
                None, {name: np.asarray(inputs[name]) for name in self.inputs} | self.weights
            )
        except Exception as error:
            raise self._refusal(error) from None
        return dict(zip(self.outputs, results, strict=True))

    def output_ports(self) -> tuple[Port, ...]:
        """The outputs with the types and shapes that ONNX Runtime infers."""
        names = {"float": "float32", "double": "float64"}
        kinds = ((item, item.type[len("tensor(") : -1]) for item in self._session.get_outputs())
        return tuple(
            Port(item.name, np.dtype(names.get(kind, kind)), tuple(item.shape))
            for item, kind in kinds
        )


class Session:
    """A graph on ONNX Runtime, around any custom operators, which run on their Python references."""

    def __init__(
        self,
        graph: Graph,
        outputs: Iterable[str] | None = None,
        optimize: bool = False,
        threads: int = 0,
        feeds_weights: bool = False,
    ) -> None:
        """With `feeds_weights`, it starts sooner and runs slower: large constants are not copied in."""
        if outputs is not None:
            graph = replace(graph, outputs=tuple(Port(name) for name in outputs)).rewritten(
                graph.nodes
            )
        self.graph, self.options = graph, (optimize, threads, feeds_weights)
        self.custom = [node for node in graph.nodes if (node.domain, node.op) in REFERENCES]
        self.whole = None if self.custom else _Runtime(graph, *self.options)
        self.parts: dict[tuple[str, ...], _Runtime] = {}

    def _compute(self, names: Iterable[str], values: dict[str, Array]) -> list[Array]:
        graph = self.graph
        if missing := tuple(
            name for name in names if name not in values and name not in graph.constants
        ):
            if missing not in self.parts:
                nodes = graph.upstream(missing, values)
                reads = {name for node in nodes for name in node.reads if name in values}
                inputs = tuple(Port(name, values[name].dtype) for name in reads)
                part = replace(
                    graph, inputs=inputs, outputs=tuple(map(Port, missing)), nodes=tuple(nodes)
                )
                self.parts[missing] = _Runtime(part.rewritten(nodes), *self.options)
            values |= self.parts[missing](values)
        return [values[name] if name in values else graph.constants[name] for name in names]

    def __call__(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        if self.whole:
            return self.whole(inputs)
        values = {port.name: np.asarray(inputs[port.name]) for port in self.graph.inputs}
        for node in self.custom:
            values[node.outputs[0]] = REFERENCES[node.domain, node.op](
                *self._compute(node.inputs, values), **node.attributes
            )
        return dict(
            zip(
                self.graph.output_names, self._compute(self.graph.output_names, values), strict=True
            )
        )

    def output_ports(self) -> tuple[Port, ...]:
        """The outputs with their types and shapes."""
        if self.whole:
            return self.whole.output_ports()
        return tuple(
            Port(name, array.dtype, array.shape)
            for name, array in self(synthetic_inputs(self.graph)).items()
        )

    def float_outputs(self) -> list[str]:
        return [port.name for port in self.output_ports() if port.dtype == np.float32]


def any_runner(
    graph: Graph, outputs: list[str]
) -> Callable[[Mapping[str, Array]], dict[str, Array]]:
    """ONNX Runtime, or for an opset or a type that it lacks, ONNX's own slow reference."""
    if not outputs:
        return dict
    try:
        return Session(graph, outputs)
    except NpulabError as refusal:
        return partial(_run_reference, replace(graph, outputs=tuple(map(Port, outputs))), refusal)


def _run_reference(
    graph: Graph, refusal: NpulabError, inputs: Mapping[str, Array]
) -> dict[str, Array]:
    from onnx.reference import ReferenceEvaluator

    try:
        with warnings.catch_warnings(action="ignore"):
            results = ReferenceEvaluator(to_onnx(graph)).run(None, dict(inputs))
    except Exception:  # it raises whatever NumPy does
        raise refusal from None
    return {
        name: np.asarray(result) for name, result in zip(graph.output_names, results, strict=True)
    }


def evaluate_node(graph: Graph, node: Node, inputs: Mapping[str, Array]) -> dict[str, Array]:
    """The outputs of a node whose inputs are all constant."""
    first = inputs.get(node.input(0), np.zeros(0))
    if node.op == "Identity":
        return {node.outputs[0]: first}
    if (
        node.op == "Cast"
        and not node.domain
        and first.dtype == np.int32
        and node.attributes.get("to") == TensorProto.INT64
    ):
        return {node.outputs[0]: first.astype(np.int64)}  # as each shape of a TFLite file is
    if node.op == "ConstantOfShape":
        most = MAX_TIMED_ELEMENTS if SHAPES_ONLY in graph.metadata else _LARGEST_CONSTANT
        if np.prod(first, dtype=float) > most or (first < 0).any():
            raise NpulabError(f"{graph.name}: {node} asks for a constant past the size limit.")
        value = node.attributes.get("value", np.zeros(1, np.float32))
        return {node.outputs[0]: np.broadcast_to(value.reshape(()), first.tolist())}
    with suppress(ValueError):  # of a malformed node, for which ONNX Runtime has the message
        if (compact := _compactly(graph, node, inputs)) is not None:
            return {node.outputs[0]: compact}
    return _on_runtime(graph, node, inputs)


def _compactly(graph: Graph, node: Node, inputs: Mapping[str, Array]) -> Array | None:
    """The steps by which a mask is made, on a constant that is large only in its shape."""
    first, second = (inputs.get(node.input(n), np.zeros(1, np.int64)) for n in range(2))
    if node.op == "Concat" and len(filled := [n for n in node.inputs if inputs[n].size]) == 1:
        first = inputs[filled[0]]
    elif node.op == "Concat":
        return None
    if node.domain or first.size < _LEAST_COMPACT or not is_compact(first):
        return None
    if node.op == "Concat":
        return first
    if node.op == "Unsqueeze":
        return np.expand_dims(first, tuple(node.attributes.get("axes", second.ravel().tolist())))
    if node.op == "Where" and second.ndim == inputs[node.inputs[2]].ndim == 0:
        return mapped(lambda x: np.where(x, second, inputs[node.inputs[2]]), first)
    if node.op == "Trilu":
        return triangle(first, int(second.item()), bool(node.attributes.get("upper", 1)))
    if node.op == "Expand":
        return np.broadcast_to(first, np.broadcast_shapes(first.shape, tuple(second.tolist())))
    if node.op == "Cast":
        return mapped(
            lambda x: _on_runtime(graph, node, {node.inputs[0]: x})[node.outputs[0]], first
        )
    return None


def _on_runtime(graph: Graph, node: Node, inputs: Mapping[str, Array]) -> dict[str, Array]:
    return any_runner(
        Graph(graph.name, (node,), inputs, (), (), graph.opsets), list(filter(None, node.outputs))
    )({})


def shape_of(node: Node, shape: tuple[int, ...]) -> Array:
    """What a Shape or Size node gives."""
    if node.op == "Size":
        return np.asarray(np.prod(shape, dtype=np.int64))
    return np.array(shape[node.attributes.get("start") : node.attributes.get("end")], np.int64)


def _index_limit(graph: Graph, name: str, depth: int = 4) -> int | None:
    """The length of the shortest table that a tensor indexes."""
    limits = []
    for node in graph.consumers[name] if depth else ():
        if node.op in ("Gather", "GatherElements") and node.inputs[1] == name:
            source = graph.producers.get(node.inputs[0])
            table = graph.constants.get(source.input(0) if source else node.inputs[0])
            limits.append(1 if table is None else table.shape[node.attributes.get("axis", 0)])
        elif node.op in ("Cast", "Reshape", "Squeeze", "Unsqueeze", "Identity", "Flatten"):
            limits.append(_index_limit(graph, node.outputs[0], depth - 1) or 0)
    return min(filter(None, limits), default=None)


def index_limits(graph: Graph) -> dict[str, int]:
    return {port.name: limit for port in graph.inputs if (limit := _index_limit(graph, port.name))}


def synthetic_inputs(graph: Graph, seed: int = 0) -> dict[str, Array]:
    switches = dict.fromkeys(find_masks(graph).switch_inputs, 2)
    return synthetic_tensors(graph.inputs, index_limits(graph) | switches, seed)


def synthetic_tensors(
    ports: Iterable[Port], limits: Mapping[str, int], seed: int = 0
) -> dict[str, Array]:
    """Seeded inputs: normal floats, indices that fit their tables, and masks that hide nothing."""
    random = np.random.default_rng(seed)
    made = {port.name: _synthetic(random, port, limits.get(port.name)) for port in ports}
    if (places := made.get("position_ids")) is not None and "past_mask" in made and places.ndim:
        # A decoder's new tokens follow those in its cache.
        following = made["past_mask"].shape[-1] + np.arange(places.shape[-1])
        places[...] = following.clip(0, limits.get("position_ids", 1 << 30) - 1)
    return made


def _synthetic(random: "np.random.Generator", port: Port, limit: int | None) -> Array:
    assert port.dtype is not None and port.shape is not None
    is_real = is_float(port.dtype) and limit is None
    if "mask" in port.name.lower() and not is_real:
        return np.ones(port.shape, port.dtype)
    if is_real:
        return random.standard_normal(port.shape, np.float32).astype(port.dtype)
    if limit is None and port.dtype.name in ("int8", "uint8"):
        return random.integers(0, 256, port.shape).astype(port.dtype)
    return random.integers(0, limit or 2, port.shape).astype(port.dtype)
