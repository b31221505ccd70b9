"""How a repository says that photos are prepared, in the terms of `Preprocessing`."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from .images import Preprocessing

_RESAMPLING = ("nearest", "lanczos", "bilinear", "bicubic", "box", "hamming")  # by Pillow's numbers
_PHOTO_KEYS = {"image_mean", "size", "crop_size", "do_rescale", "rescale_factor", "do_center_crop"}
_CROPPED_BELOW = 384  # ConvNeXt's processor, the one with `crop_pct`, stretches a larger photo


def from_timm(config: Mapping[str, Any]) -> dict[str, Any]:
    return {
        "crop_fraction": config.get("crop_pct"),
        "fit": "stretch" if config.get("crop_mode") == "squash" else "crop",
        **{key: config.get(key) for key in ("interpolation", "mean", "std")},
    }


def _normalization(config: Mapping[str, Any]) -> dict[str, Any]:
    """`Preprocessing` always divides by 255, so another factor goes into the mean and deviation."""
    usual, mean, std = Preprocessing.of(), np.zeros(1), np.ones(1)
    if config.get("do_normalize", True):
        given = config.get("image_mean"), config.get("image_std")
        mean, std = (
            np.atleast_1d(np.asarray(default if value is None else value, float))
            for value, default in zip(given, (usual.mean, usual.std), strict=True)
        )
        std = std**2 if config.get("include_top") else std  # EfficientNet's divides twice
    rescales = config.get("do_rescale", True)
    factor = 255 * float(config.get("rescale_factor") or 1 / 255) if rescales else 255
    offset = bool(rescales and config.get("rescale_offset"))
    return {"mean": ((mean + offset) / factor).tolist(), "std": (std / factor).tolist()}


def _geometry(config: Mapping[str, Any]) -> dict[str, Any]:
    size = config.get("size")
    sides = size if isinstance(size, Mapping) else {"shortest_edge": size}
    shorter = sides.get("shortest_edge") or sides.get("height")
    if not config.get("do_resize", True):
        return {"fit": "none"}
    if config.get("crop_pct") and (shorter or 0) < _CROPPED_BELOW:
        return {"crop_fraction": config["crop_pct"]}
    if config.get("do_center_crop", "crop_size" in config) and shorter:
        return {"resize": shorter, "fit": "stretch" if "height" in sides else "crop"}
    return {"crop_fraction": 1, "fit": "stretch"}


def from_transformers(config: Mapping[str, Any]) -> dict[str, Any]:
    """Nothing, if preprocessor_config.json is not about photos."""
    if _PHOTO_KEYS.isdisjoint(config):
        return {}
    resample = config.get("resample", 2)
    return {
        "interpolation": _RESAMPLING[resample] if isinstance(resample, int) else resample,
        "bgr": bool(config.get("do_flip_channel_order")),
        **_normalization(config),
        **_geometry(config),
    }
