"""The front end's flow, from a graph to nests. It is independent of the hardware, so a sweep runs it once."""

from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

from ..hwconfigs.common.errors import NpulabError
from ..isa.program import SYNTHETIC_WARNING, Quantizer
from ..isa.types import Array
from .graph.decompositions import Decomposed, decomposed
from .graph.evaluate import index_limits, synthetic_tensors
from .graph.ir import SHAPES_ONLY, Graph
from .graph.masks import find_masks
from .graph.nodes import Node
from .graph.ports import cut
from .graph.repeats import Fold, folded
from .graph.rewrites.exponentials import through_logarithms
from .graph.rewrites.opset import at_least_opset
from .graph.rewrites.patterns import fuse_patterns
from .graph.rewrites.qoperator import expand_qoperators
from .graph.rewrites.simplify import fold_batch_norm, fold_constants, to_float32
from .graph.unsupported import Refused, cut_before, refusal
from .lower.decisions import deciding_inputs
from .lower.driver import is_supported, lower, unknown_nodes
from .lower.ranges import RangeBook, Ranges
from .nests.folding import can_unroll
from .nests.ir import Lowered
from .quantize.automatic import record_from, stored_quantizers
from .quantize.qdq import apply_record
from .quantize.record import Record
from .quantize.selection import is_quantized, weighted_layers
from .search.cache import SearchCache


class Samples(NamedTuple):
    """The user's inputs, from which ranges are chosen. Without any, a synthetic one stands in."""

    inputs: Sequence[Mapping[str, Array]] = ()
    widenings: int = 0  # each doubles the margin of a float model's quantizers
    widens_given: bool = False  # a given range that they leave is inferred instead


NO_SAMPLES = Samples()


@dataclass(frozen=True)
class Prepared:
    model: Graph  # the one that runs, without the layers that `lowered` folds
    unquantized: Graph | None  # the float model that it was made from, if it was quantized here
    canonical: Graph
    lowered: Lowered
    index_limits: dict[str, int]  # for synthetic inputs
    is_decomposed: bool  # it has tensors that the user's file lacks
    quantizers: Mapping[str, Quantizer]  # of `unquantized`
    has_samples: bool
    cache: SearchCache = field(default_factory=SearchCache)


def simplify(graph: Graph) -> Graph:
    return fold_batch_norm(fold_constants(to_float32(graph)))


def quantized(
    graph: Graph, quantize: bool, record_for: Callable[[Graph], Record]
) -> tuple[Graph, Graph | None, dict[str, Quantizer]]:
    """The model that will run. If that is quantized here, also the float model just before, and its quantizers."""
    if is_quantized(graph) or not quantize:
        return to_float32(graph), None, {}
    graph = simplify(graph)
    if not weighted_layers(graph):
        return graph, None, {}
    # ONNX Runtime's integer kernels, which validation compares with, start at opset 10.
    graph = at_least_opset(graph, 10, required=False)
    record = record_for(graph)
    return apply_record(graph, record), graph, stored_quantizers(graph, record)


def _with_problems(graph: Graph, spelled: Decomposed, problems: Mapping[str, str]) -> NpulabError:
    """`problems` go by names in a rewritten graph, and the message by the user's own nodes."""
    nodes = {node.name: node for node in graph.nodes}
    found: dict[Node, str] = {}
    for name, problem in problems.items():
        origin = spelled.origins.get(name, name)
        if origin not in nodes:
            return NpulabError(f"{graph.name}: '{name}': {problem}.")
        found.setdefault(
            nodes[origin], problem if origin == name else f"its part '{name}': {problem}"
        )
    return refusal(graph, found)


def plain_form(graph: Graph) -> Decomposed:
    return decomposed(graph.rewritten(graph.nodes), is_supported)


def prepare(
    graph: Graph,
    ranges: Ranges,
    samples: Samples = NO_SAMPLES,
    quantize: bool = True,
    fusion: bool = True,
    integer_io: bool = False,
) -> Prepared:
    if not ranges and (found := SHAPES_ONLY in graph.metadata and folded(graph)):
        short, fold = found
        with suppress(NpulabError):  # the whole model then gives the message
            prepared = _checked(short, ranges, samples, quantize, fusion, integer_io, fold)
            if can_unroll(prepared.lowered):
                return prepared
    return _checked(graph, ranges, samples, quantize, fusion, integer_io)


def _checked(
    graph: Graph,
    ranges: Ranges,
    samples: Samples,
    quantize: bool,
    fusion: bool,
    integer_io: bool,
    fold: Fold | None = None,
) -> Prepared:
    plain = plain_form(graph)
    unknown = {node.name: why for node, why in unknown_nodes(plain.graph).items()}
    left = {node.name for node in plain.graph.nodes}
    problems = {
        k: v
        for k, v in {**unknown, **plain.problems}.items()
        if k in left and k not in plain.blocked
    }
    problems = problems or dict([each for each in plain.blocked.items() if each[0] in left][:1])
    try:
        if not problems:
            return _prepared(plain, ranges, samples, quantize, fusion, integer_io, fold)
        problems |= _found_by_lowering(plain.graph, problems, ranges)
    except Refused as refused:
        problems = dict(refused.problems)
    raise _with_problems(graph, plain, problems)


def _found_by_lowering(graph: Graph, refused: Collection[str], ranges: Ranges) -> Mapping[str, str]:
    """What is wrong before the refused nodes, so that one cut is enough."""
    outputs = cut_before(graph, [node for node in graph.nodes if node.name in refused])
    try:
        if outputs:
            _prepared(
                Decomposed(cut(graph, outputs), {}, {}), ranges, NO_SAMPLES, False, True, False
            )
    except Refused as more:
        return more.problems
    except NpulabError:  # the cut model will say so itself
        pass
    return {}


def _prepared(
    plain: Decomposed,
    ranges: Ranges,
    samples: Samples,
    quantize: bool,
    fusion: bool,
    integer_io: bool,
    fold: Fold | None = None,
) -> Prepared:
    graph, has_weights = plain.graph, SHAPES_ONLY not in plain.graph.metadata
    inputs = samples.inputs if has_weights else ()
    record_for = partial(record_from, samples=inputs, widenings=samples.widenings)
    model, unquantized, quantizers = quantized(graph, quantize, record_for)
    spelled = through_logarithms(expand_qoperators(model))
    canonical = fuse_patterns(spelled)
    masks = find_masks(canonical, inputs, ranges)
    limits = index_limits(model) | dict.fromkeys(masks.switch_inputs, 2)
    synthetic = partial(synthetic_tensors, limits=limits) if has_weights and not inputs else None
    book = RangeBook(spelled, ranges, inputs, synthetic, samples.widens_given)
    lowered = lower(canonical, model, book, masks, fusion, integer_io, bool(unquantized), fold)
    lowered = replace(lowered, has_weights=has_weights)
    is_decomposed = bool(plain.origins)
    return Prepared(
        model, unquantized, canonical, lowered, limits, is_decomposed, quantizers, bool(inputs)
    )


def facts_of(prepared: Prepared) -> dict[str, Any]:
    """The fields of a manifest that the nests do not hold."""
    is_synthetic = bool(prepared.unquantized) and not prepared.has_samples
    return {
        "quantizers": dict(prepared.quantizers),
        "index_limits": dict(prepared.index_limits),
        "deciding_inputs": deciding_inputs(prepared.canonical),
        "warnings": [SYNTHETIC_WARNING] * is_synthetic,
    }
