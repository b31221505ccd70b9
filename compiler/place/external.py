"""Addresses in external memory, and in the probe memory that validation reads."""

from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import partial
from math import frexp
from typing import Any

import numpy as np

from ...hwconfigs.common.errors import NpulabError
from ...hwconfigs.units import format_size
from ...isa.costs import round_up
from ...isa.expr import Int, bounds, variable
from ...isa.program import MAX_EXTERNAL_BYTES, MAX_FRACTION_BITS, MAX_TIMED_BYTES, Tensor
from ...isa.repeats import LAYER
from ...isa.table import CORE
from ...isa.types import Array, Type
from ..graph.repeats import Fold
from ..nests.folding import layers_of, owners_of
from ..nests.ir import Nest, Stored
from ..nests.views import Buffer
from ..plan.plan import Plan
from ..plan.streams import Stream
from ..plan.tiling import Tiling
from .allocator import ALIGNMENT, by_lifetimes, extent
from .image import coded_tile_bytes, coded_weights, stream_bytes
from .l2m import Placed
from .pool import Pool

_CORE = variable(CORE)
SAMPLE = "sample"  # the counter of a pipeline's outermost loop


class _Area:
    """Things one after another. Those of a folded model's layers come last, at the same places in each."""

    def __init__(self, fold: Fold | None) -> None:
        self.layers, self.sizes = len(fold.names) if fold else 0, Counter[int]()
        self.places: dict[Hashable, tuple[int, int]] = {}

    def add(self, key: Hashable, size: int, layer: int) -> None:
        self.places[key] = layer, self.sizes[layer]
        self.sizes[layer] += round_up(size, ALIGNMENT)

    def settled(self, start: int, grain: int) -> tuple[dict[Any, Int], int]:
        """The addresses, and the end. With whole grains between them, layers touch as many bursts."""
        step = round_up(max((n for layer, n in self.sizes.items() if layer), default=0), grain)
        first = start + self.sizes[0] + step * (variable(LAYER) - 1)
        return {
            key: (first + layer * step if layer else start) + offset
            for key, (layer, offset) in self.places.items()
        }, start + self.sizes[0] + self.layers * step


def in_turn(address: Int, turn: int) -> int:
    """Of a folded model's `.repeat`."""
    return bounds(address, {LAYER: (turn, turn)})[0]


class Layout:
    """External memory holds the weight image, then inputs and outputs, then spilled tensors."""

    def __init__(
        self,
        plan: Plan,
        cascades: Sequence[Placed],
        alive: Mapping[Buffer, range],
        pool: Pool,
        grain: int,
    ) -> None:
        lowered, layers, owners = plan.lowered, layers_of(plan.lowered), owners_of(plan.lowered)
        self.pool, self.alive = pool, alive
        self.replica = 0 if plan.replicas == 1 else variable(SAMPLE) if plan.stages else _CORE
        self.coded: dict[Nest, int] = {}  # the bytes for each tile of compressed weights
        self._contents: dict[Hashable, Callable[[], Array]] = {}
        image, tensors, probes = (_Area(lowered.fold) for _ in range(3))
        shares: dict[tuple[Nest, str], range] = {}
        for placed in cascades:
            for tiling, streams, *_ in placed.members:
                own_channels = placed.cascade.shared_dim == tiling.nest.channel
                for stream, _ in streams:
                    cores = range(plan.cores if own_channels and stream.kind != "tables" else 1)
                    self._lay_out(image, tiling, stream, cores, layers[tiling.nest])
                    shares[tiling.nest, stream.kind] = cores
        ports = [port.view.buffer for port in (*lowered.inputs, *lowered.outputs)]
        self.on_chip = {b: plan.addresses[b] for b in ports if b in plan.addresses}
        self.inputs = set(ports[: len(lowered.inputs)])
        for buffer in self.alive:
            if buffer.data:
                image.add(buffer, buffer.size, owners.get(buffer, 0))
                self._contents[buffer] = buffer.data
        for buffer in (buffer for buffer in dict.fromkeys(ports) if buffer not in self.on_chip):
            tensors.add(buffer, buffer.size, owners.get(buffer, 0))
        self._fold, self._layers = lowered.fold, image.places
        self._in_image, self.weight_bytes = image.settled(0, grain)
        self.streams: dict[tuple[Nest, str], Int] = {}
        for key, cores in shares.items():
            first, second = (self._in_image[*key, core] for core in (0, cores[:2][-1]))
            self.streams[key] = first + _CORE * (second - first)
        self.ext: dict[Buffer, Int] = {b: self._in_image[b] for b in self.alive if b.data}
        at_ports, self.size = tensors.settled(self.weight_bytes, grain)
        self.ext |= at_ports
        self.permanent = {*self.ext, *self.on_chip}
        housed = self.ext.keys() | plan.in_l2m.keys() | pool.addresses.keys()
        spills = by_lifetimes({b: life for b, life in self.alive.items() if b not in housed})
        self.ext |= {buffer: self.size + offset for buffer, offset in spills.items()}
        self.temp_bytes = extent(spills)
        self.size += self.temp_bytes + ALIGNMENT
        for buffer in (
            output.view.buffer for region in lowered.regions for output in region.outputs
        ):
            if buffer not in self.permanent and buffer not in probes.places:
                probes.add(buffer, buffer.size + 1, owners.get(buffer, 0))
        self.probe, self.probe_bytes = probes.settled(0, ALIGNMENT)
        self.replicas = plan.replicas
        self.ext_stride, self.probe_stride = (
            round_up(self.size - self.weight_bytes, ALIGNMENT),
            self.probe_bytes,
        )
        self.size, self.probe_bytes = (
            self.weight_bytes + self.replicas * self.ext_stride,
            self.replicas * self.probe_stride,
        )
        most = MAX_EXTERNAL_BYTES if lowered.has_weights else MAX_TIMED_BYTES
        if max(self.size, self.probe_bytes) > most:
            raise NpulabError(
                f"{lowered.name}: its tensors pass the limit of {format_size(most)}. Give it a smaller --shape."
            )

    def _lay_out(
        self, image: _Area, tiling: Tiling, stream: Stream, cores: range, layer: int
    ) -> None:
        if coded := stream.kind == "weights" and coded_tile_bytes(tiling, cores):
            self.coded[tiling.nest] = coded
            size, content = stream.tiles * coded, partial(coded_weights, tiling, tile_bytes=coded)
        else:
            size, content = stream.size, partial(stream_bytes, tiling, stream.kind)
        for core in cores:
            image.add(key := (tiling.nest, stream.kind, core), size, layer)
            self._contents[key] = partial(content, core)

    def ext_address(self, buffer: Buffer) -> Int:
        return self.ext[buffer] + self.replica * (0 if buffer.data else self.ext_stride)

    def pool_address(self, buffer: Buffer) -> Int:
        return self.pool.addresses[buffer] + self.replica % self.pool.copies * self.pool.stride

    def probe_address(self, buffer: Buffer) -> Int:
        return self.probe[buffer] + self.replica * self.probe_stride

    def image(self) -> Array:
        image = np.zeros(self.weight_bytes, np.uint8)
        for key, content in self._contents.items():
            data = np.ascontiguousarray(content()).reshape(-1).view(np.uint8)
            for turn in self._fold.turns_of(self._layers[key][0]) if self._fold else (0,):
                address = in_turn(self._in_image[key], turn)
                image[address : address + len(data)] = data
        return image

    def step_of(self, buffer: Buffer) -> int:
        """From a port or a region's output to its like in the next layer."""
        address = self.probe[buffer] if buffer in self.probe else self.ext[buffer]
        return in_turn(address, 1) - in_turn(address, 0)

    def tensor(self, stored: Stored) -> Tensor:
        view, buffer = stored.view, stored.view.buffer
        homes: dict[str, Mapping[Buffer, Int]] = {
            "l2m": self.on_chip,
            "probe": self.probe,
            "ext": self.ext,
        }
        space = next(name for name, addresses in homes.items() if buffer in addresses)
        (mantissa, exponent), is_float = frexp(stored.scale), "float" in stored.dtype.name
        is_fixed = is_float and buffer.type is Type.i32 and mantissa == 0.5 and not stored.zero
        if is_fixed and exponent - 1 > MAX_FRACTION_BITS:
            raise NpulabError(
                f"the model makes '{stored.name}' infinite in places, or too large for fixed "
                "point. Clip it in the model, or cut before it with --outputs."
            )
        return Tensor.model_validate(
            {
                "name": stored.name,
                "shape": view.shape,
                "dtype": stored.dtype.name,
                "element": buffer.type.name,
                "space": space,
                "at_start": space == "l2m" and buffer in self.inputs,
                "address": in_turn(homes[space][buffer], 0) + view.offset * buffer.type.bytes,
                "strides": [stride * buffer.type.bytes for stride in view.strides],
                "fraction_bits": 1 - exponent if is_fixed else None,
                "scale": stored.scale if is_float and not is_fixed else None,
                "zero_point": stored.zero,
                "sentinels": [
                    {"code": max(round(near / stored.scale), Type.i32.low), "value": repr(true)}
                    for near, true in stored.sentinels
                ],
            }
        )
