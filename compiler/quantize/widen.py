"""Gives more bits to as few tensors and layers as bring every output to a cosine with the float model.

Errors add up, roughly. So the parts are ranked by what each loses alone, and then the shortest
run of the worst is found that is enough, by running the model that results.
"""

from bisect import bisect_left
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from ...isa.types import Array
from ..graph.evaluate import Session
from ..graph.ir import Graph
from .qdq import activation_quantizers, apply_record
from .record import Layer, Record
from .scales import UNQUANTIZED, Quantizer
from .selection import weighted_layers

Tensors = Mapping[str, Array]
# Of the error that the target allows, what the calibration samples may show. Other inputs show more.
_MARGIN = 0.7
_MOST_TRIALS = 64  # runs that rank the parts, for each step in width


class Part(NamedTuple):
    """An activation, with those that share its scale. Or a layer's weights."""

    names: tuple[str, ...]
    is_weights: bool


class Width(NamedTuple):
    quantizer: Quantizer
    constants: Tensors = {}  # a layer's own, as they were tuned for this quantizer


Choice = Mapping[Part, Width]  # a part that is not there stays in float


def choice_of(graph: Graph, record: Record, same_as: Mapping[str, str]) -> dict[Part, Width]:
    quantizers, groups = activation_quantizers(graph, record), dict[str, list[str]]()
    for name in quantizers:
        groups.setdefault(same_as.get(name, name), []).append(name)
    places = {name: graph.position[node] for name, node in graph.producers.items()}
    found = [
        (places.get(names[0], -1), Part(tuple(names), False), Width(quantizers[names[0]]))
        for names in groups.values()
    ]
    for node in (node for node in weighted_layers(graph) if node.name in record.layers):
        own = {name: graph.constants[name] for name in node.inputs[1:] if name in graph.constants}
        found.append(
            (
                graph.position[node],
                Part((node.name,), True),
                Width(record.layers[node.name].weights, own),
            )
        )
    return {part: width for _, part, width in sorted(found, key=lambda each: each[:2])}


def with_choice(graph: Graph, base: Record, choice: Choice) -> tuple[Graph, Record]:
    """`graph` is the float one as it was before any tuning."""
    tensors, weights = (
        {
            name: width.quantizer
            for part, width in choice.items()
            if part.is_weights == kind
            for name in part.names
        }
        for kind in (False, True)
    )
    nodes = weighted_layers(graph)
    layers = {
        n.name: Layer(tensors.get(n.inputs[0], UNQUANTIZED), weights[n.name])
        for n in nodes
        if n.name in weights
    }
    held = {node.inputs[0] for node in nodes if node.name in layers}
    record = replace(
        base,
        layers=layers,
        tensors={name: each for name, each in tensors.items() if name not in held},
        float_layers=[node.name for node in nodes if node.name not in layers],
    )
    constants = {
        name: array for width in choice.values() for name, array in width.constants.items()
    }
    return replace(graph, constants={**graph.constants, **constants}), record


class Widener:
    def __init__(
        self,
        graph: Graph,
        base: Record,
        samples: Sequence[Tensors],
        cosine: Callable[[Array, Array], float],
        tick: Callable[[], None],
    ) -> None:
        self.graph, self.base, self.samples, self.cosine, self.tick = (
            graph,
            base,
            samples,
            cosine,
            tick,
        )
        self.exact = list(map(Session(graph, feeds_weights=True), samples))
        self.hardest = 0

    def errors(self, choice: Choice, numbers: Sequence[int]) -> list[float]:
        """For each of these samples, 1 less the least of its outputs' cosines."""
        session = Session(
            apply_record(*with_choice(self.graph, self.base, choice)), feeds_weights=True
        )
        self.tick()
        runs = ((self.exact[n], session(self.samples[n])) for n in numbers)
        return [
            1 - min(self.cosine(exact[name], ours[name]) for name in exact) for exact, ours in runs
        ]

    def error(self, choice: Choice) -> float:
        errors = self.errors(choice, range(len(self.samples)))
        self.hardest = errors.index(max(errors))
        return max(errors)

    def ranked(self, choice: Choice, parts: list[Part], allowed: float) -> list[list[Part]]:
        """Groups, with the most error for each part first. The worst group is halved again and again."""

        def alone(group: list[Part]) -> tuple[float, list[Part]]:
            return self.errors({part: choice[part] for part in group}, [self.hardest])[0], group

        groups = [
            alone(group)
            for kind in (False, True)
            if (group := [p for p in parts if p.is_weights == kind])
        ]
        for _ in range(_MOST_TRIALS // 2):
            divisible = [each for each in groups if len(each[1]) > 1]
            if sum(error for error, _ in divisible) <= allowed / 4:
                break
            groups.remove(worst := max(divisible, key=lambda each: each[0]))
            middle = len(worst[1]) // 2
            groups += alone(worst[1][:middle]), alone(worst[1][middle:])
        return [group for _, group in sorted(groups, key=lambda each: -each[0] / len(each[1]))]

    def between(self, narrow: Choice, wide: Choice, allowed: float) -> Choice:
        """`narrow`, with as few parts as in `wide` as keep the error `allowed`."""
        if self.error(narrow) <= allowed:
            return narrow
        parts = [
            p
            for p, width in narrow.items()
            if p not in wide or wide[p].quantizer.type != width.quantizer.type
        ]
        order = [part for group in self.ranked(narrow, parts, allowed) for part in group]

        def mixed(count: int) -> Choice:
            kept = narrow.keys() - order[:count]
            return {
                part: (narrow if part in kept else wide)[part]
                for part in narrow
                if part in kept or part in wide
            }

        return mixed(
            bisect_left(
                range(len(order)),
                True,
                min(1, len(order)),
                key=lambda n: self.error(mixed(n)) <= allowed,
            )
        )

    def reaching(self, narrow: Choice, wide: Choice, least_cosine: float) -> Choice:
        """First what needs more even than `wide`, and then what needs that."""
        allowed = _MARGIN * (1 - least_cosine)
        if self.error(narrow) <= allowed:
            return narrow
        if self.error(wide) > allowed:
            wide = self.between(wide, {}, allowed * 0.8)
        return self.between(narrow, wide, allowed)
