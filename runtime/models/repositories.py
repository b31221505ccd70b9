"""Models in a folder or a Hugging Face repository: an ONNX file, or safetensors for the zoo's architectures."""

import json
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from ...compiler.graph.ir import Graph
from ...hwconfigs.errors import NpulabError
from ...hwconfigs.files import read_json
from ...hwconfigs.guard import note_input
from ...isa.types import Array
from ..data import photo_configs
from ..data.images import METADATA_KEY, Preprocessing
from .source import HUB, Source, read_onnx
from .zoo import classifiers, decoders

_EXTRA = "In npulab's folder, run: pip install '.[hub]'"
_CHECKPOINT = "model.safetensors"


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
            note_input(path := self.fetch(_CHECKPOINT))
            return load_file(path)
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
    try:
        if timm := config.get("pretrained_cfg"):
            return photo_configs.from_timm(timm)
        return photo_configs.from_transformers(repository.config("preprocessor_config.json"))
    except (TypeError, ValueError, IndexError, AttributeError) as error:
        raise NpulabError(
            f"{repository.name}: its way of preparing photos is not understood ({error}). "
            "Mend preprocessor_config.json, or config.json."
        ) from None


def _onnx(repository: Repository, file: str) -> Source:
    for name in repository.files:
        if name.startswith(file):  # its external data
            repository.fetch(name)
    return read_onnx(repository.fetch(file))


def _gpt2(config: dict[str, Any], checkpoint: dict[str, Array]) -> Graph:
    def given(**names: tuple[str, ...]) -> dict[str, Any]:
        return {
            ours: config[key]
            for ours, keys in names.items()
            for key in keys
            if config.get(key) is not None
        }

    sizes = given(
        layers=("n_layer", "num_hidden_layers"),
        width=("n_embd", "hidden_size"),
        heads=("n_head", "num_attention_heads"),
        vocabulary=("vocab_size",),
        positions=("n_positions", "max_position_embeddings"),
    )
    style = given(
        hidden=("n_inner",),
        activation=("activation_function",),
        epsilon=("layer_norm_epsilon",),
        scales_by_width=("scale_attn_weights",),
        scales_by_layer=("scale_attn_by_inverse_layer_idx",),
        tied=("tie_word_embeddings",),
    )
    tensors = {name.removeprefix("transformer."): array for name, array in checkpoint.items()}
    # GPT-2's own default is twice as deep as the zoo's.
    return decoders.gpt2(
        **{"layers": 12, **sizes}, checkpoint=tensors, style=decoders.Gpt2Style(**style)
    )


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
        return _gpt2(config, repository.checkpoint())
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
