"""Decoders with a key-value cache. `--dim tokens=N` new tokens attend to `--dim past=N` cached ones.

Inputs: input_ids, position_ids, past_mask (1 for each cache slot in use), and past.L.key and
past.L.value. Outputs: logits for the last token, or for all, and new.L.key and new.L.value.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from onnx import TensorProto

from ....compiler.graph.ir import Graph
from .builder import Checkpoint
from .transformer import Transformer


class Decoder(Transformer):
    def start(self) -> tuple[str, str]:
        """The ids and positions. Also builds the mask that all layers share."""
        ids, positions = (
            self.port(name, "int64", 1, "tokens") for name in ("input_ids", "position_ids")
        )
        self.past_mask, self.results = self.port("past_mask", "int64", 1, "past"), dict[str, str]()
        count = self.node("Shape", ids, start=1)
        ones = self.node(
            "ConstantOfShape", self.node("Concat", count, count, axis=0), value=np.ones(1, np.int64)
        )
        rows = self.node(
            "Expand",
            self.past_mask,
            self.node("Concat", count, self.node("Shape", self.past_mask, start=1), axis=0),
        )
        visible = self.node(
            "Cast",
            self.node("Concat", rows, self.node("Trilu", ones, upper=0), axis=1),
            to=TensorProto.BOOL,
        )
        self.mask = self.node("Where", visible, self.constant(0.0), self.constant(-np.inf))
        return ids, positions

    def cache(self, layer: int, kind: str, new: str) -> str:
        self.results[f"new.{layer}.{kind}"] = new
        return self.node(
            "Concat",
            self.port(f"past.{layer}.{kind}", "float32", 1, self.heads, "past", self.head_width),
            new,
            axis=2,
        )

    def cached_attention(self, layer: int, name: str, parts: Sequence[str]) -> str:
        query, key, value = parts
        return self.attend(
            name, query, self.cache(layer, "key", key), self.cache(layer, "value", value), self.mask
        )

    def last_token(self, x: str, keep_all: int) -> str:
        return (
            x if keep_all else self.node("Slice", x, *(self.constant([n]) for n in (-1, 2**31, 1)))
        )


class Gpt2Style(NamedTuple):
    """What a checkpoint's config.json may change."""

    hidden: int = 0  # four times the width, if 0
    activation: str = "gelu_new"
    epsilon: float = 1e-5
    scales_by_width: bool = True
    scales_by_layer: bool = False
    tied: bool = True


def gpt2(
    layers: int = 6,
    width: int = 768,
    heads: int = 12,
    vocabulary: int = 50257,
    positions: int = 1024,
    all_logits: int = 0,
    checkpoint: Checkpoint = None,
    style: Gpt2Style = Gpt2Style(),  # noqa: B008  (it is immutable)
) -> Graph:
    """The defaults are distilgpt2's, and the tensor names those of its checkpoint."""
    net = Decoder(width, heads, checkpoint, tokens=1, past=min(127, positions - 1))
    net.epsilon, scale = float(style.epsilon), net.score_scale if style.scales_by_width else 1.0
    ids, places = net.start()
    x = net.node(
        "Add", net.embedding(ids, "wte", vocabulary), net.embedding(places, "wpe", positions)
    )
    for layer in range(layers):
        name, net.score_scale = f"h.{layer}", scale / (layer + 1 if style.scales_by_layer else 1)
        net.node(
            "Split",
            net.linear(net.layer_norm(x, f"{name}.ln_1"), f"{name}.attn.c_attn", width, 3 * width),
            outputs=3,
            axis=2,
            num_outputs=3,
        )
        mixed = net.cached_attention(
            layer, f"{name}.attn", [net.split_heads(part) for part in net.nodes[-1].outputs]
        )
        x = net.node("Add", x, net.linear(mixed, f"{name}.attn.c_proj", width, width))
        x = net.node(
            "Add",
            x,
            net.perceptron(
                net.layer_norm(x, f"{name}.ln_2"),
                f"{name}.mlp.c_fc",
                f"{name}.mlp.c_proj",
                style.activation,
                style.hidden,
            ),
        )
    head = "wte.weight" if style.tied else net.parameter("lm_head.weight", (vocabulary, width), 1)
    net.constants["lm_head.weight"] = np.ascontiguousarray(net.constants[head].T)
    logits = net.node(
        "MatMul",
        net.layer_norm(net.last_token(x, all_logits), "ln_f"),
        "lm_head.weight",
        name="lm_head",
    )
    return net.finish(logits=logits, **net.results)
