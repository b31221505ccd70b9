"""Photos against what the model's own processor makes of them."""

import json
from importlib.util import find_spec

import numpy as np
import onnx
import pytest
from PIL import Image

from npulab.runtime import Job, NpulabError
from npulab.runtime.data import photo_configs, processors
from npulab.runtime.data.images import read_image
from npulab.runtime.data.preprocessing import Preprocessing

from testkit.models.float_graphs import Sketch
from testkit.models.tflite.files import Lite

PHOTO = Image.fromarray(np.random.default_rng(0).integers(0, 256, (12, 19, 3), np.uint8)).resize((75, 52), 3)  # fmt: skip
# Theirs are steps that npulab does not take by itself.
UNUSUAL = {
    "GLPN": {"size_divisor": 8},
    "Swin2SR": {"do_pad": True, "size_divisor": 8},
    "Sam": {"size": {"longest_edge": 32}, "pad_size": {"height": 32, "width": 32}},
    "Perceiver": {"size": {"height": 24, "width": 24}, "crop_size": {"height": 32, "width": 32}},
    "Donut": {"size": {"height": 40, "width": 32}, "do_thumbnail": True},
    "ZoeDepth": {"size": {"height": 32, "width": 64}, "keep_aspect_ratio": True},
}


@pytest.fixture
def photo(tmp_path):
    PHOTO.save(tmp_path / "p.png")
    return tmp_path / "p.png"


@pytest.fixture
def without_libraries(monkeypatch):
    monkeypatch.setattr(processors, "find_spec", lambda _: None)


def passed_through(folder, config, photo, shape):
    s = Sketch()
    y = s("Identity", s.normal(1, *shape))
    onnx.save(s.model(y), folder / "model.onnx")
    (folder / "preprocessor_config.json").write_text(json.dumps(config))
    return Job(folder, "qc-n", quantize=False).run({"x0": photo})[y][0]


def by_transformers(folder, config, **options):
    transformers = pytest.importorskip("transformers", reason="needs it: make transformers")
    (folder / "preprocessor_config.json").write_text(json.dumps(config))
    processor = transformers.AutoImageProcessor.from_pretrained(folder, **options)
    return np.asarray(processor(images=PHOTO)["pixel_values"][0])


def assert_alike(actual, expected):
    """Pillow and torchvision resize a grey level apart."""
    np.testing.assert_allclose(actual, expected, atol=1.01 * np.ptp(expected) / 200)


@pytest.mark.parametrize("has_libraries", [False, True])
@pytest.mark.parametrize("name", ["deit_old_keys", "mobilevit", "vit_without_mean"])
def test_the_shared_photo_is_prepared_as_transformers_did(
    request, shared, tmp_path, name, has_libraries
):
    if not has_libraries:
        request.getfixturevalue("without_libraries")
    folder = shared / "cases/photos"
    config = json.loads((folder / name / "preprocessor_config.json").read_text())
    expected = np.load(folder / name / "expected.npz")["pixel_values"][0]
    assert_alike(passed_through(tmp_path, config, folder / "photo.png", expected.shape), expected)


@pytest.mark.parametrize("sizes", [{}, {"size": 40}, {"size": 41, "crop_size": 32}])
@pytest.mark.parametrize("name", photo_configs.DEFAULTS)
def test_the_stand_in_for_a_processor_agrees_with_it_or_refuses(
    tmp_path, photo, without_libraries, name, sizes
):
    config = {"image_processor_type": f"{name}ImageProcessor", **sizes}
    steps = Preprocessing.of(photo_configs.from_transformers(config, ""))
    if steps.refusal:
        assert "size" in steps.refusal and (sizes or name in ("Siglip", "MobileViT"))
        return
    # Where torchvision is installed, transformers would take that, which resizes in its own way.
    expected = by_transformers(tmp_path, config, backend="pil")
    assert_alike(read_image(photo, expected.shape, "float32", steps), expected)


@pytest.mark.parametrize("name", UNUSUAL)
def test_an_unusual_processor_prepares_its_own_photos(tmp_path, photo, name):
    config = {"image_processor_type": f"{name}ImageProcessor", **UNUSUAL[name]}
    expected = by_transformers(tmp_path, config)
    assert_alike(passed_through(tmp_path, config, photo, expected.shape), expected)


@pytest.mark.parametrize(
    "config",
    [
        *({"image_processor_type": f"{name}ImageProcessor", **keys} for name, keys in UNUSUAL.items()),
        {"image_processor_type": "ViTImageProcessor", "size": 32, "do_pad": True},
    ],
)  # fmt: skip
def test_without_its_library_a_step_that_is_not_taken_is_refused(
    tmp_path, photo, without_libraries, config
):
    with pytest.raises(
        NpulabError, match="only transformers .*Install transformers, or give --mean"
    ):
        passed_through(tmp_path, config, photo, (3, 32, 32))


@pytest.mark.parametrize("mode", ["center", "squash", "border"])
def test_timm_s_crop_modes(photo, monkeypatch, mode):
    config = {"input_size": [3, 32, 32], "crop_pct": 0.8, "crop_mode": mode, "interpolation": "bicubic", "mean": [0.5] * 3, "std": [0.25] * 3}  # fmt: skip
    steps = Preprocessing.of(photo_configs.from_timm(config))
    assert bool(steps.refusal) == (mode == "border")
    if not find_spec("timm"):
        pytest.skip("needs timm")
    from timm import data

    expected = data.create_transform(**data.resolve_data_config(pretrained_cfg=config))(PHOTO)
    assert_alike(read_image(photo, (3, 32, 32), "float32", steps), np.asarray(expected))
    monkeypatch.setattr(processors, "find_spec", lambda _: None)
    if not steps.refusal:
        assert_alike(read_image(photo, (3, 32, 32), "float32", steps), np.asarray(expected))


@pytest.mark.parametrize(
    ("scale", "zero", "shift"), [(1 / 255, -128, -128), (1 / 127.5, -1, -128.5), (1.0, -128, -128), (1 / 255, 0, None)]
)  # fmt: skip
def test_a_photo_goes_onto_the_grid_of_a_quantized_input(tmp_path, photo, scale, zero, shift):
    net = Lite(np.int8)
    grid = {"scale": scale, "zero": zero}
    x = net.tensor((1, 52, 75, 3), **grid)
    net.graph.inputs.append(x)
    (path := tmp_path / "m.tflite").write_bytes(net.content(net.op("RESHAPE", [x, net.ints([-1])], (52 * 75 * 3,), grid=grid)))  # fmt: skip
    job = Job(path, "qc-n", preprocessing={"crop_fraction": 1})
    given = {job.report.inputs[0].name: photo}
    if shift is None:
        with pytest.raises(NpulabError, match="no usual range of pixels. Give --mean"):
            job.run(given)
    else:
        (pixels,) = job.run(given).values()
        np.testing.assert_allclose(pixels, np.asarray(PHOTO, float).ravel() + shift, atol=0.5)
