"""Text generation on the ISS, for decoders with the zoo's inputs and outputs."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ..compiler.lower.ranges import GIVEN_HEADROOM, Ranges
from ..hwconfigs.config import HWConfig
from ..hwconfigs.errors import NpulabError
from ..isa.types import Array
from .arguments import Machine
from .data.tensors import dtype_named
from .job import Job
from .models.opening import ModelSpec, read_source


def decoding_speed(
    model: Any, hw: HWConfig, prompt: int, contexts: Sequence[int]
) -> dict[str, Any]:
    """Time to the first token after `prompt` tokens, and tokens per second at each context length."""
    first = Job(model, hw, dims={"tokens": prompt, "past": 0}).report
    steps = {
        context: Job(model, hw, dims={"tokens": 1, "past": context - 1}).report
        for context in contexts
    }
    rows = [
        {
            "context": n,
            "tokens_per_s": 1000 / r.latency_ms,
            "cycles": r.cycles,
            "ext_read_bytes": r.ext_read_bytes,
        }
        for n, r in steps.items()
    ]
    return {"prompt": prompt, "time_to_first_token_ms": first.latency_ms, "decoding": rows}


def _with_room_in_the_cache(ranges: Ranges) -> Ranges:
    """An input's range has no headroom, but a cache holds results that were computed with it."""
    return {
        name: (low * GIVEN_HEADROOM, high * GIVEN_HEADROOM)
        if name.startswith("past.")
        else (low, high)
        for name, (low, high) in ranges.items()
    }


class Generator:
    """Feeds one token at a time through one compiled program, with a cache of `context` slots, unless the model fixes it."""

    def __init__(self, model: Any, hw: Machine | None = None, context: int = 128) -> None:
        symbols = {size for port in read_source(model).inputs for size in port.shape or ()}
        self.job = Job(
            model,
            hw,
            dims={k: v for k, v in {"tokens": 1, "past": context - 1}.items() if k in symbols},
            ranges=_with_room_in_the_cache(ModelSpec(model).given_ranges()),
        )
        self.inputs = {
            t.name: np.zeros(t.shape, dtype_named(t.dtype))
            for t in self.job.compile().manifest.inputs
        }
        if not {"input_ids", "position_ids", "past_mask"} <= self.inputs.keys():
            raise NpulabError(
                f"{model}: is no decoder with the inputs input_ids, position_ids and past_mask."
            )
        self.context, self.length = self.inputs["past_mask"].shape[1] + 1, 0

    def reset(self) -> None:
        """Empties the cache."""
        self.inputs["past_mask"][:], self.length = 0, 0

    def _inputs_for(self, token: int) -> dict[str, Array]:
        if self.length >= self.context:
            raise NpulabError(f"the context of {self.context} tokens is full. Make it longer.")
        return {
            **self.inputs,
            "input_ids": np.array([[token]]),
            "position_ids": np.array([[self.length]]),
        }

    def step(self, token: int) -> Array:
        """The logits for the token after this one."""
        outputs = self.job.run(self._inputs_for(token))
        if self.length < self.context - 1:
            self.inputs["past_mask"][0, self.length] = 1
            for name in (name for name in outputs if name.startswith("new.")):
                self.inputs[name.replace("new.", "past.", 1)][:, :, self.length] = outputs[name][
                    :, :, 0
                ]
        self.length += 1
        return outputs["logits"][0, -1]

    def generate(self, prompt: Sequence[int], count: int) -> Iterator[int]:
        """The likeliest token, `count` times."""
        if not len(prompt):
            raise NpulabError("the prompt is empty. Give at least one token.")
        for token in prompt[:-1]:
            self.step(token)
        token = prompt[-1]
        for _ in range(count):
            token = int(self.step(token).argmax())
            yield token
