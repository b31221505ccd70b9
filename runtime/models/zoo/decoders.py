"""Decoders with a key-value cache. `--dim tokens=N` new tokens attend to `--dim past=N` cached ones.

Inputs: input_ids, position_ids, past_mask (1 for each cache slot in use), and past.L.key and
past.L.value. Outputs: logits for the last token, or for all, and new.L.key and new.L.value.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from onnx import TensorProto, helper

from ....compiler.graph.ir import SHAPES_ONLY, Graph
from ....hwconfigs.errors import NpulabError
from .builder import FLOAT, Checkpoint
from .transformer import Transformer

_INT4_BLOCK = 128


class _Decoder(Transformer):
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
    net = _Decoder(width, heads, checkpoint, tokens=1, past=min(127, positions - 1))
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


class _Llama(_Decoder):
    """Built quantized, so that a model too large to calibrate, or to hold, can still be timed."""

    bits, placeholders = 8, False

    def integers(self, name: str, shape: tuple[int, ...], bits: int) -> str:
        dtype = helper.tensor_dtype_to_np_dtype(TensorProto.INT4 if bits == 4 else TensorProto.INT8)
        drawn = self.random.integers(
            1 - 2 ** (bits - 1), 2 ** (bits - 1), () if self.placeholders else shape, np.int8
        )
        self.constants[name] = np.broadcast_to(np.asarray(drawn).astype(dtype), shape)
        return name

    def quantizer(self, largest: float) -> tuple[str, str]:
        return self.constant(largest / 127), self.constant(0, np.int8)

    def in_bytes(self, x: str, largest: float) -> str:
        parameters = self.quantizer(largest)
        return self.node(
            "DequantizeLinear", self.node("QuantizeLinear", x, *parameters), *parameters
        )

    def linear(self, x: str, name: str, inputs: int, outputs: int, bias: bool = False) -> str:
        blocks: dict[str, Any] = (
            {"axis": 0, "block_size": _INT4_BLOCK} if self.bits == 4 else {"axis": 1}
        )
        shape = (-(-inputs // _INT4_BLOCK), outputs) if self.bits == 4 else (outputs,)
        spread = 1 if self.placeholders else self.random.uniform(0.7, 1.3, shape)
        self.constants[f"{name}.scale"] = np.broadcast_to(
            np.asarray(spread * (3 / inputs) ** 0.5 / 2 ** (self.bits - 1), FLOAT), shape
        )
        weights = self.node(
            "DequantizeLinear",
            self.integers(f"{name}.weight", (inputs, outputs), self.bits),
            f"{name}.scale",
            **blocks,
        )
        return self.node("MatMul", x, weights, name=name)

    def rms_norm(self, x: str, name: str) -> str:
        mean = self.node("ReduceMean", self.node("Pow", x, self.constant(2.0)), self.constant([-1]))
        x = self.node(
            "Div", x, self.node("Sqrt", self.node("Add", mean, self.constant(1e-5))), name=name
        )
        return self.in_bytes(
            self.node("Mul", x, self.parameter(f"{name}.weight", (self.width,), 0.05, 1)), 4
        )

    def rotated(self, x: str, cosine: str, sine: str) -> str:
        self.node("Split", x, outputs=2, axis=3, num_outputs=2)
        first, second = self.nodes[-1].outputs
        turned = self.node("Concat", self.node("Neg", second), first, axis=3)
        return self.node("Add", self.node("Mul", x, cosine), self.node("Mul", turned, sine))

    def cached_attention(self, layer: int, name: str, parts: Sequence[str]) -> str:
        """The cache is int8. It is multiplied where it lies, apart from the new tokens, and so never copied."""
        parameters, sides = self.quantizer(4), []
        for kind, new in zip(("key", "value"), parts[1:], strict=True):
            self.results[f"new.{layer}.{kind}"] = integers = self.node(
                "QuantizeLinear", new, *parameters
            )
            past = self.port(f"past.{layer}.{kind}", "int8", 1, self.heads, "past", self.head_width)
            sides.append(
                [self.node("DequantizeLinear", part, *parameters) for part in (past, integers)]
            )
        query = self.in_bytes(parts[0], 4)
        scores = [
            self.node(
                "MatMul",
                query,
                self.node("Transpose", keys, perm=[0, 1, 3, 2]),
                name=f"{name}.scores{n}",
            )
            for n, keys in enumerate(sides[0])
        ]
        scaled = self.node(
            "Mul", self.node("Concat", *scores, axis=3), self.constant(self.head_width**-0.5)
        )
        weights = self.in_bytes(
            self.node(
                "Softmax", self.node("Add", scaled, self.mask), name=f"{name}.softmax", axis=-1
            ),
            1,
        )
        cuts = [
            self.constant([0]),
            self.node("Shape", self.past_mask, start=1),
            self.constant([2**31]),
        ]
        mixes = [
            self.node(
                "MatMul",
                self.node("Slice", weights, cuts[n], cuts[n + 1], self.constant([3])),
                values,
                name=f"{name}.mix{n}",
            )
            for n, values in enumerate(sides[1])
        ]
        mixed = self.node(
            "Transpose", self.in_bytes(self.node("Add", *mixes), 4), perm=[0, 2, 1, 3]
        )
        return self.node("Reshape", mixed, self.constant([0, 0, self.width]))


def llama(
    layers: int = 4,
    width: int = 512,
    heads: int = 8,
    hidden: int = 1408,
    vocabulary: int = 32000,
    positions: int = 4096,
    bits: int = 8,
    shapes_only: int = 0,
) -> Graph:
    """`bits` is 8, or 4 for block weights. With `shapes_only`, the weights take no memory and it can only be timed."""
    if bits not in (4, 8):
        raise NpulabError(f"zoo:llama: bits is 4 or 8, not {bits}.")
    net = _Llama(width, heads, tokens=1, past=min(127, positions - 1))
    net.bits, net.placeholders = bits, bool(shapes_only)
    net.metadata |= {SHAPES_ONLY: "1"} if shapes_only else {}
    ids, places = net.start()
    x = net.node(
        "DequantizeLinear",
        net.node("Gather", net.integers("embed.weight", (vocabulary, width), 8), ids, name="embed"),
        *net.quantizer(1.7),
    )
    angles = np.tile(
        np.outer(
            np.arange(positions), 1e4 ** -np.linspace(0, 1, net.head_width // 2, endpoint=False)
        ),
        2,
    )
    turns = [
        net.node("Unsqueeze", net.node("Gather", net.constant(table), places), net.constant([1]))
        for table in (np.cos(angles), np.sin(angles))
    ]
    for layer in range(layers):
        name = f"layers.{layer}"
        normed = net.rms_norm(x, f"{name}.norm1")
        query, key, value = (
            net.split_heads(net.linear(normed, f"{name}.{part}", width, width)) for part in "qkv"
        )
        mixed = net.cached_attention(
            layer, f"{name}.attn", [net.rotated(query, *turns), net.rotated(key, *turns), value]
        )
        x = net.node("Add", x, net.linear(mixed, f"{name}.out", width, width))
        normed = net.rms_norm(x, f"{name}.norm2")
        gated = net.node(
            "Mul",
            net.silu(net.linear(normed, f"{name}.gate", width, hidden)),
            net.linear(normed, f"{name}.up", width, hidden),
        )
        x = net.node("Add", x, net.linear(net.in_bytes(gated, 6), f"{name}.down", hidden, width))
    return net.finish(
        logits=net.linear(net.rms_norm(net.last_token(x, 0), "norm"), "lm_head", width, vocabulary),
        **net.results,
    )


def llama_7b(bits: int = 8) -> Graph:
    """Llama 2 7B's sizes, as shapes alone."""
    return llama(32, 4096, 32, 11008, bits=bits, shapes_only=1)
