"""Photos as model inputs, and class labels for their outputs."""

import json
import re
import unicodedata
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_serializer

from ...hwconfigs.errors import NpulabError
from ...hwconfigs.files import PathLike, read_text
from ...hwconfigs.guard import note_input
from ...isa.types import Array

IMAGE_SUFFIXES = (
    ".jpg",
    ".jpeg",
    ".jfif",
    ".png",
    ".bmp",
    ".webp",
    ".tif",
    ".tiff",
    ".gif",
    ".ppm",
    ".pgm",
)
_SAMPLE_FORMAT = 339  # the TIFF tag
METADATA_KEY = "npulab.preprocessing"


class Preprocessing(BaseModel):
    """How a photo becomes an input. The defaults are the usual ones for ImageNet."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    resize: int | None = Field(None, gt=0, le=1 << 14)  # the shorter side before the centre crop
    crop_fraction: float = Field(0.875, ge=0.1, le=2)  # sets that side, where `resize` is not given
    interpolation: Literal["nearest", "bilinear", "bicubic", "lanczos", "box", "hamming"] = (
        "bicubic"
    )
    mean: tuple[float, ...] = Field((0.485, 0.456, 0.406), min_length=1)
    std: tuple[float, ...] = Field((0.229, 0.224, 0.225), min_length=1)

    # How it is resized before the crop: keeping its proportions, taking the input's, or not at all.
    fit: Literal["crop", "stretch", "none"] = "crop"
    bgr: bool = False

    @model_serializer(mode="wrap")
    def _as_the_first_release_reads_it(self, serialize: Any) -> Any:
        unsaid = (("fit", "crop"), ("bgr", False))
        return dict(item for item in serialize(self).items() if item not in unsaid)

    @staticmethod
    def of(*layers: Mapping[str, Any] | str | None) -> "Preprocessing":
        """Later layers, mappings or JSON, override earlier ones."""
        merged: dict[str, Any] = {}
        try:
            for layer in filter(None, layers):
                given = json.loads(layer) if isinstance(layer, str) else layer
                merged |= {"resize": None} if given.get("crop_fraction") else {}
                merged |= (
                    {"fit": "crop"} if given.get("crop_fraction") or given.get("resize") else {}
                )
                merged |= {key: value for key, value in given.items() if value is not None}
            result = Preprocessing(**merged)
        except ValidationError as error:
            problem = error.errors()[0]
            raise NpulabError(f"preprocessing: {problem['loc'][0]}: {problem['msg']}.") from None
        except (ValueError, AttributeError):
            raise NpulabError(f"the model's '{METADATA_KEY}' is not a JSON object.") from None
        if {len(result.mean), len(result.std)} - {1, 3} or not all(result.std):
            raise NpulabError(
                "preprocessing: mean and std take one or three numbers, and std none that is 0."
            )
        return result


def is_image(path: PathLike) -> bool:
    return Path(path).suffix.lower() in IMAGE_SUFFIXES


def _as_bytes(file: Any, values: Array, path: PathLike) -> Array:
    """Grey of more than 8 bits, which a plain conversion would clip."""
    if values.dtype.kind == "i" and getattr(file, "tag_v2", {}).get(_SAMPLE_FORMAT, (1,))[0] == 1:
        values = values.view(np.uint32)  # Pillow reads unsigned samples as signed
    if not np.isfinite(values).all() or values.min() < 0:
        raise NpulabError(
            f"{path}: has negative or undefined pixels. Save it with 8 bits, or give a .npy file."
        )
    if values.itemsize == 2 or (values.dtype.kind != "f" and file.format != "TIFF"):
        return (values >> 8).astype(np.uint8)
    # Floats and 32 bits have no agreed white, so it is the least usual one that holds the photo.
    whites = (1,) * (values.dtype.kind == "f") + (255, 65535, 2**24 - 1, 2**31 - 1, np.inf)
    white = next(white for white in whites if values.max() <= 1.001 * white)
    white = max(float(values.max()), 2**32 - 1) if white == np.inf else white
    return np.rint(values * (255 / white)).clip(0, 255).astype(np.uint8)


def _open(path: PathLike, mode: str) -> Any:
    from PIL import Image, ImageOps

    note_input(path)
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(path) as file:
            image = ImageOps.exif_transpose(file)
            if image.mode.startswith(("I", "F")):
                image = Image.fromarray(_as_bytes(file, np.asarray(image), path))
            return image.convert(mode)
    except FileNotFoundError:
        raise NpulabError(
            f"{path}: cannot be read: No such file or directory. Check the path."
        ) from None
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise NpulabError(
            f"{path}: is a corrupt image, or none ({error}). Remove or replace it."
        ) from None


def read_image(path: PathLike, shape: Sequence[int], dtype: str, steps: Preprocessing) -> Array:
    """A photo in an input's shape, NCHW or NHWC. Every image of a batch is that photo."""
    from PIL import Image

    channels_first = len(shape) in (3, 4) and shape[-3] in (1, 3)
    if not channels_first and not (len(shape) in (3, 4) and shape[-1] in (1, 3)):
        raise NpulabError(
            f"{path}: an image cannot fill an input of shape {list(shape)}. Give a .npy file."
        )
    channels, height, width = shape[-3:] if channels_first else (shape[-1], *shape[-3:-1])
    image = _open(path, "RGB" if channels == 3 else "L")
    zoom = steps.resize / min(height, width) if steps.resize else 1 / steps.crop_fraction
    factor = max(int(height * zoom + 1e-6) / image.height, int(width * zoom + 1e-6) / image.width)
    size = (int(image.width * factor + 1e-6), int(image.height * factor + 1e-6))
    stretched = int(width * zoom + 1e-6), int(height * zoom + 1e-6)
    size = {"stretch": stretched, "none": image.size}.get(steps.fit, size)
    left, top = round((size[0] - width) / 2), round((size[1] - height) / 2)
    image = image.resize(size, Image.Resampling[steps.interpolation.upper()]).crop(
        (left, top, left + width, top + height)
    )
    pixels = np.asarray(image).reshape(height, width, channels)[..., :: -1 if steps.bgr else 1]
    if "float" in dtype:
        mean, std = (
            np.asarray(v if len(v) == channels else np.mean(v), np.float32)
            for v in (steps.mean, steps.std)
        )
        pixels = (pixels / np.float32(255) - mean) / std
    elif dtype == "int8":
        pixels = pixels.astype(np.int16) - 128
    return np.ascontiguousarray(
        np.broadcast_to(pixels.transpose(2, 0, 1) if channels_first else pixels, shape)
    ).astype(dtype)


def read_labels(path: PathLike) -> list[str]:
    """One class on each line that is not blank, in the order of the model's outputs."""
    lines = unicodedata.normalize("NFC", read_text(path)).split("\n")
    labels = [" ".join(line.split()) for line in lines if line.strip()]
    if not labels:
        raise NpulabError(f"{path}: holds no labels. Put one on each line.")
    return [re.sub(r'^"(.*)"$', r"\1", label) for label in labels]


def top_labels(
    outputs: Mapping[str, Array], labels: Sequence[str], count: int = 5
) -> list[dict[str, Any]]:
    """The best classes of the first image, with softmax scores."""
    scores = next(
        (
            array[0] if array.ndim > 1 else array
            for array in outputs.values()
            if array.size and (array[0] if array.ndim > 1 else array).size == len(labels)
        ),
        None,
    )
    if scores is None:
        shapes = ", ".join(str(list(array.shape)) for array in outputs.values())
        raise NpulabError(
            f"--labels: there are {len(labels)} labels, and the outputs have shapes {shapes}. Give one line for each class."
        )
    scores = scores.ravel().astype(np.float64)
    if scores.min() < 0 or abs(scores.sum() - 1) > 0.05:
        scores = np.exp(scores - scores.max())
        scores /= scores.sum()
    return [
        {"index": int(n), "label": labels[n], "score": float(scores[n])}
        for n in np.argsort(-scores, kind="stable")[:count]
    ]
