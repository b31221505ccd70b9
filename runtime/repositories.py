"""Models in a folder or a Hugging Face repository: an ONNX file, or safetensors for the zoo's architectures."""

import json
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from ..compiler.graph.ir import Graph
from ..hwconfigs.errors import NpulabError
from ..hwconfigs.files import read_json
from ..isa.types import Array
from .images import METADATA_KEY, Preprocessing
from .sources import HUB, Source, read_onnx
from .zoo import classifiers, decoders

_EXTRA = "In npulab's folder, run: pip install '.[hub]'"
_CHECKPOINT = "model.safetensors"
_RESAMPLING = {0: "nearest", 1: "lanczos", 2: "bilinear", 3: "bicubic"}


class Repository(NamedTuple):
    name: str
    files: list[str]
    fetch: Callable[[str], Path]
    chosen: str = ""

    def config(self, file: str) -> dict[str, Any]:
        return read_json(self.fetch(file)) if file in self.files else {}

    def checkpoint(self) -> dict[str, Array]:
        try:
            from safetensors import SafetensorError
            from safetensors.numpy import load_file
        except ImportError:
            raise NpulabError(f"{self.name}: needs safetensors. {_EXTRA}") from None
        try:
            return load_file(self.fetch(_CHECKPOINT))
        except (SafetensorError, OSError, TypeError) as error:
            raise NpulabError(
                f"{self.name}: {_CHECKPOINT} cannot be read: {error}. Download it again."
            ) from None


def open_repository(name: str) -> Repository:
    if not name.lower().startswith(HUB):
        files = sorted(
            path.relative_to(name).as_posix()
            for pattern in ("*", "onnx/*")
            for path in Path(name).glob(pattern)
        )
        return Repository(name, files, lambda file: Path(name, file))
    try:
        import huggingface_hub as hub
    except ImportError:
        raise NpulabError(f"{name}: needs huggingface_hub. {_EXTRA}") from None
    parts = name[len(HUB) :].split("/")
    repository = "/".join(parts[:2])

    def ask(function: Callable[..., Any], *arguments: str, **options: Any) -> Any:
        try:
            return function(repository, *arguments, **options)
        except Exception as error:  # the client raises its own, its HTTP library's and OS errors
            reason = str(error).strip().splitlines()[0][:200]
            raise NpulabError(
                f"{name}: cannot be fetched: {reason} Check hf:OWNER/NAME and the network."
            ) from None

    try:
        files = ask(hub.list_repo_files)
    except NpulabError as offline:
        try:
            files = open_repository(ask(hub.snapshot_download, local_files_only=True)).files
        except NpulabError:
            raise offline from None
    return Repository(
        name, files, lambda file: Path(ask(hub.hf_hub_download, file)), "/".join(parts[2:])
    )


def _preprocessing(repository: Repository, config: dict[str, Any]) -> dict[str, Any]:
    if timm := config.get("pretrained_cfg"):
        return {
            "crop_fraction": timm.get("crop_pct"),
            **{key: timm.get(key) for key in ("interpolation", "mean", "std")},
        }
    if not (given := repository.config("preprocessor_config.json")).get("image_mean"):
        return {}
    size, steps = (
        given.get("size"),
        {
            "mean": given["image_mean"],
            "std": given.get("image_std"),
            "interpolation": _RESAMPLING.get(given.get("resample", 2)),
        },
    )
    if given.get("do_center_crop") and not given.get("crop_pct"):
        return {
            **steps,
            "resize": size.get("shortest_edge", size.get("height"))
            if isinstance(size, dict)
            else size,
        }
    return {**steps, "crop_fraction": given.get("crop_pct", 1)}


def _onnx(repository: Repository, file: str) -> Source:
    for name in repository.files:
        if name.startswith(file):  # its external data
            repository.fetch(name)
    return read_onnx(repository.fetch(file))


def _from_checkpoint(repository: Repository, config: dict[str, Any]) -> Graph:
    architecture, classes = (
        str(config.get("architecture") or config.get("model_type")),
        config.get("num_classes", 1000),
    )
    if architecture in classifiers.RESNETS:
        return classifiers.resnet(
            *classifiers.RESNETS[architecture], classes, repository.checkpoint()
        )
    if (plain := architecture.removesuffix("_bn")) in classifiers.VGGS:
        return classifiers.vgg(
            classifiers.VGGS[plain], plain != architecture, classes, repository.checkpoint()
        )
    if architecture == "gpt2":
        names = {
            "layers": "n_layer",
            "width": "n_embd",
            "heads": "n_head",
            "vocabulary": "vocab_size",
            "positions": "n_positions",
        }
        sizes = {ours: config[theirs] for ours, theirs in names.items() if theirs in config}
        tensors = {
            name.removeprefix("transformer."): array
            for name, array in repository.checkpoint().items()
        }
        return decoders.gpt2(**sizes, checkpoint=tensors)
    known = ", ".join([*classifiers.RESNETS, *classifiers.VGGS, "gpt2"])
    raise NpulabError(
        f"its architecture '{architecture}' is not one of {known}. Export it to ONNX."
    )


def read_repository(name: str) -> Source:
    repository = open_repository(name)
    config, models = (
        repository.config("config.json"),
        [file for file in repository.files if file.lower().endswith(".onnx")],
    )
    usual = [file for file in models if file in ("model.onnx", "onnx/model.onnx")]
    choices = (
        [file for file in models if file == repository.chosen]
        if repository.chosen
        else usual[:1] or models
    )
    if len(choices) == 1:
        graph, original = _onnx(repository, choices[0])
    elif models or repository.chosen:
        raise NpulabError(
            f"{name}: name one of its ONNX files after a slash: {', '.join(models) or 'it has none'}."
        )
    elif _CHECKPOINT in repository.files and config:
        try:
            graph, original = _from_checkpoint(repository, config), None
        except NpulabError as error:
            raise NpulabError(str(error) if name in str(error) else f"{name}: {error}") from None
    else:
        raise NpulabError(
            f"{name}: holds no .onnx file, compiled program, or {_CHECKPOINT} with config.json."
        )
    steps = _preprocessing(repository, config)
    metadata = {METADATA_KEY: json.dumps(Preprocessing.of(steps).model_dump())} if steps else {}
    return Source(replace(graph, name=name, metadata={**metadata, **graph.metadata}), original)
