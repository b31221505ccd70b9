"""ViT and BERT. The defaults are ViT-B/16 and BERT-base."""

from ....compiler.graph.ir import Graph
from .transformer import Transformer


def vit(
    layers: int = 12,
    width: int = 768,
    heads: int = 12,
    image: int = 224,
    patch: int = 16,
    classes: int = 1000,
) -> Graph:
    net = Transformer(width, heads)
    weights = net.parameter("patches.weight", (width, 3, patch, patch), (3 * patch**2) ** -0.5)
    x = net.node(
        "Conv",
        net.port("input", "float32", 1, 3, image, image),
        weights,
        name="patches",
        strides=[patch] * 2,
    )
    x = net.node("Transpose", net.node("Reshape", x, net.constant([1, width, -1])), perm=[0, 2, 1])
    x = net.node("Concat", net.parameter("class_token", (1, 1, width), 1), x, axis=1)
    x = net.node("Add", x, net.parameter("positions", (1, (image // patch) ** 2 + 1, width), 0.2))
    for name in (f"blocks.{layer}" for layer in range(layers)):
        x = net.node(
            "Add", x, net.self_attention(net.layer_norm(x, f"{name}.norm1"), f"{name}.attn")
        )
        x = net.node(
            "Add",
            x,
            net.perceptron(net.layer_norm(x, f"{name}.norm2"), f"{name}.fc1", f"{name}.fc2"),
        )
    x = net.layer_norm(net.node("Gather", x, net.constant(0), axis=1), "norm")
    return net.finish(logits=net.linear(x, "head", width, classes))


def bert(
    layers: int = 12,
    width: int = 768,
    heads: int = 12,
    vocabulary: int = 30522,
    positions: int = 512,
) -> Graph:
    net = Transformer(width, heads, batch=1, tokens=min(128, positions))
    ids, mask = (
        net.port(name, "int64", "batch", "tokens") for name in ("input_ids", "attention_mask")
    )
    places = net.node(
        "Range",
        net.constant(0),
        net.node("Gather", net.node("Shape", ids), net.constant(1)),
        net.constant(1),
    )
    x = net.node(
        "Add",
        net.embedding(ids, "words", vocabulary),
        net.embedding(places, "positions", positions),
    )
    x, mask = net.layer_norm(x, "embeddings.norm"), net.padding_mask(mask)
    for name in (f"layers.{layer}" for layer in range(layers)):
        x = net.layer_norm(
            net.node("Add", x, net.self_attention(x, f"{name}.attn", mask)), f"{name}.norm1"
        )
        x = net.layer_norm(
            net.node("Add", x, net.perceptron(x, f"{name}.fc1", f"{name}.fc2")), f"{name}.norm2"
        )
    return net.finish(hidden=x)
