"""The model in a folder or a Hugging Face repository: its own file, an architecture built here, or an export."""

import json
import posixpath
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ...compiler.graph.ir import Graph
from ...hwconfigs.errors import NpulabError, suggest
from ...isa.types import Array
from ..data import photo_configs
from ..data.images import METADATA_KEY, Preprocessing
from . import llama_configs
from .exports import CHECKPOINTS, exported
from .files import TFLITE, read_file
from .onnx_files import OnnxFile
from .repository import PARTS, Checkpoint, Repository, open_repository
from .source import Source
from .zoo import classifiers, decoders, llamas

_LLAMA_SETTINGS = {"bits": 8, "shapes_only": 0, "all_logits": 0, "positions": 32768}
_TIMED_POSITIONS = 4096  # the size of the rotary tables changes no cycle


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


def _own_file(repository: Repository, file: str) -> Source:
    path = repository.fetch(file)
    if not file.lower().endswith(TFLITE):
        for location in OnnxFile.read(path).external_files(str(path)):
            if (
                name := posixpath.normpath(posixpath.join(posixpath.dirname(file), location))
            ) in repository.files:
                repository.fetch(name)
    return read_file(path)


def _gpt2(config: dict[str, Any], checkpoint: Mapping[str, Array]) -> Graph:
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


def _llama(repository: Repository, config: dict[str, Any]) -> Graph:
    given = dict(repository.settings)
    ignored = given.pop("ignore", "").split("+")
    for key, value in given.items():
        if key not in _LLAMA_SETTINGS:
            raise NpulabError(
                f"there is no setting '{key}'. {suggest(key, [*_LLAMA_SETTINGS, 'ignore'])}"
            )
        if not (value.isdecimal() and len(value) < 8 and (int(value) or not _LLAMA_SETTINGS[key])):
            raise NpulabError(f"{key}={value}: give a whole number.")
    settings = _LLAMA_SETTINGS | {key: int(value) for key, value in given.items()}
    is_timed = settings["shapes_only"] or not any(map(repository.weight_files, CHECKPOINTS))
    style = llama_configs.style_of(
        config, _TIMED_POSITIONS if is_timed else settings["positions"], ignored
    )
    style = replace(style, all_logits=bool(settings["all_logits"]))
    if is_timed:
        return llamas.built_quantized(style, settings["bits"], shapes_only=True)
    if "bits" in given:
        raise NpulabError(
            "bits is for timing, with shapes_only=1. For real weights, use 'npulab quantize --weights'."
        )
    if not repository.weight_files():
        raise NpulabError(
            "its weights are not in safetensors. Convert them, or time it with ':shapes_only=1'."
        )
    return llamas.from_checkpoint(style, Checkpoint(repository))


def _built_here(repository: Repository, config: dict[str, Any]) -> Graph | None:
    """The architectures that need no PyTorch."""
    architecture = str(config.get("architecture") or config.get("model_type"))
    if architecture in llama_configs.FAMILY and str(
        config.get("architectures") or "ForCausalLM"
    ).count("ForCausalLM"):
        return _llama(repository, config)
    if repository.settings:
        raise NpulabError(
            "only the Llama family takes settings after a colon. Use --dim or --shape."
        )
    classes, plain = config.get("num_classes", 1000), architecture.removesuffix("_bn")
    if not repository.weight_files() or config.get("model_args"):
        return None
    if architecture in classifiers.RESNETS:
        return classifiers.resnet(
            *classifiers.RESNETS[architecture], classes, Checkpoint(repository)
        )
    if plain in classifiers.VGGS:
        return classifiers.vgg(
            classifiers.VGGS[plain], plain != architecture, classes, Checkpoint(repository)
        )
    return _gpt2(config, Checkpoint(repository)) if architecture == "gpt2" else None


def _from_config(repository: Repository, config: dict[str, Any]) -> Source | None:
    try:
        if graph := None if repository.chosen else _built_here(repository, config):
            return Source(graph)
    except NpulabError as error:
        raise NpulabError(
            str(error) if repository.name in str(error) else f"{repository.name}: {error}"
        ) from None
    is_named = "model_type" in config or "architecture" in config
    if is_named and any(map(repository.weight_files, CHECKPOINTS)):
        return read_file(exported(repository, is_timm="model_type" not in config))
    return None


def _model_in(repository: Repository, config: dict[str, Any]) -> Source:
    """Its own file comes first. But for that of a Llama with a checkpoint, which was exported for one runtime."""
    name, chosen = repository.name, repository.chosen
    models = [file for file in repository.files if file.lower().endswith((".onnx", *TFLITE))]
    if chosen in models:
        return _own_file(repository, chosen)
    usual = [f"{folder}{chosen + '_' * bool(chosen)}model.onnx" for folder in ("", "onnx/")]
    choices = [file for file in usual if file in models][:1]
    choices = choices or (
        [] if chosen else [file for file in models if not file.lower().endswith(TFLITE)]
    )
    is_llama = config.get("model_type") in llama_configs.FAMILY
    is_built = is_llama and (repository.settings or repository.weight_files())
    if len(choices) == 1 and not is_built:
        return _own_file(repository, choices[0])
    has_weights = any(map(repository.weight_files, CHECKPOINTS))
    if (
        chosen in ("", *PARTS)
        and (has_weights or is_built or not models)
        and (source := _from_config(repository, config))
    ):
        return source
    if len(models) == 1 and not chosen:
        return _own_file(repository, models[0])
    if models or chosen not in ("", *PARTS):
        raise NpulabError(
            f"{name}: name one of its ONNX or TFLite files after a slash: {', '.join(models) or 'it has none'}."
        )
    raise NpulabError(
        f"{name}: holds no .onnx or .tflite file, no compiled program, and no checkpoint with a config.json "
        "of transformers or timm. Only a Llama, Mistral or Qwen2 can be timed from its config.json alone."
    )


def read_repository(name: str) -> Source:
    repository = open_repository(name)
    config = repository.config("config.json")
    graph, original = _model_in(repository, config)
    steps = _preprocessing(repository, config)
    metadata = {METADATA_KEY: json.dumps(Preprocessing.of(steps).model_dump())} if steps else {}
    return Source(replace(graph, name=name, metadata={**metadata, **graph.metadata}), original)
