"""Inlines a model's local functions. ONNX's own inliner drops default attributes, and skips older opsets."""

from collections.abc import Iterable, Iterator, Mapping

from onnx import AttributeProto, FunctionProto, GraphProto, ModelProto, NodeProto

_DEEPEST = 64  # calls within calls; a function that calls itself would never end


def _rebound(
    source: NodeProto, prefix: str, names: Mapping[str, str], given: Mapping[str, AttributeProto]
) -> NodeProto:
    """A node of a function's body, with the caller's tensors and attributes."""

    def renamed(name: str) -> str:
        return names.get(name, prefix + name) if name else ""

    node = NodeProto(op_type=source.op_type, domain=source.domain, overload=source.overload)
    node.name = prefix + (source.name or source.op_type)
    node.input.extend(map(renamed, source.input))
    node.output.extend(map(renamed, source.output))
    for item in source.attribute:
        if not item.ref_attr_name or item.ref_attr_name in given:
            node.attribute.append(given[item.ref_attr_name] if item.ref_attr_name else item)
            node.attribute[-1].name = item.name
        if item.HasField("g"):
            body: GraphProto = node.attribute[-1].g
            del body.node[:]
            body.node.extend(_rebound(inner, prefix, names, given) for inner in item.g.node)
            for port in (*body.input, *body.output, *body.initializer):
                port.name = renamed(port.name)
    return node


def _body(call: NodeProto, function: FunctionProto, prefix: str) -> Iterator[NodeProto]:
    given = {item.name: item for item in (*function.attribute_proto, *call.attribute)}
    names = dict.fromkeys(function.input, "") | dict(zip(function.input, call.input, strict=False))
    copies = []
    for formal, actual in zip(function.output, call.output, strict=False):
        if actual and formal in names:  # it hands back an input, or one tensor twice
            copies.append(NodeProto(op_type="Identity", input=[names[formal]], output=[actual]))
        elif actual:
            names[formal] = actual
    yield from (_rebound(node, prefix, names, given) for node in function.node)
    yield from copies


def inlined_nodes(model: ModelProto) -> Iterator[NodeProto]:
    functions = {(item.domain, item.name, item.overload): item for item in model.functions}

    def expand(nodes: Iterable[NodeProto], depth: int) -> Iterator[NodeProto]:
        for node in nodes:
            function = functions.get((node.domain, node.op_type, node.overload))
            if function is None:
                yield node
            elif depth == _DEEPEST:
                raise ValueError(f"the function '{function.name}' calls itself")
            else:  # no two calls share an output, so that makes their tensors' names distinct
                prefix = f"{node.op_type}({next(filter(None, node.output), '')})/"
                yield from expand(_body(node, function, prefix), depth + 1)

    return expand(model.graph.node, 0)
