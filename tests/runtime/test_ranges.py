"""A range that npulab chose is npulab's to keep."""

import json

import numpy as np
import onnx
import pytest
from PIL import Image

from npulab.runtime import Job, NpulabError, ScheduleOptions, quantize

from testkit.later_inputs import outcomes
from testkit.models.graphs import Net, on_onnx_runtime, one_node

RANDOM = np.random.default_rng(0)
NORMAL = RANDOM.standard_normal((1, 3, 12, 12), np.float32)
PIXELS = RANDOM.uniform(0, 255, NORMAL.shape).astype(np.float32)


def two_layers():
    net = Net(17)
    hidden = net.node(
        "Relu", net.node("Conv", net.input("x", *NORMAL.shape), net.weights(8, 3, 3, 3))
    )
    return net.model(net.node("Conv", hidden, net.weights(4, 8, 1, 1)))


MODEL = two_layers()


def assert_near(result, x, model=MODEL, share=0.04):
    """As near as 8 bits come."""
    expected = on_onnx_runtime(model, {"x": x})["y"]
    np.testing.assert_allclose(result, expected, 0, share * abs(expected).max())


@pytest.mark.parametrize("integer_io", [False, True])
def test_a_float_model_follows_each_input_that_it_is_given(integer_io):
    job = Job(MODEL, "qc-n", options=ScheduleOptions(integer_io=integer_io))
    assert job.report.warnings  # so far it has seen only synthetic data
    for x in (PIXELS, -PIXELS, NORMAL / 1000, NORMAL, 0 * NORMAL, 0 * NORMAL + 3, 1e4 * PIXELS):
        assert_near(job.run({"x": x})["y"], x)
        assert not job.report.saturated and not job.report.warnings and job.validate().passed


def test_an_input_inside_the_ranges_compiles_nothing():
    job = Job(MODEL, "qc-n")
    job.run({"x": PIXELS})
    program = job.program
    job.run({"x": 0.9 * PIXELS})
    assert job.program is program


def test_an_inner_tensor_may_leave_its_range_alone():
    net = Net(17)
    model = net.model(net.node("MatMul", net.input("x", 8, 256), net.constant(np.ones((256, 4)))))
    noise, job = RANDOM.uniform(-1, 1, (8, 256)).astype(np.float32), Job(model, "qc-n")
    job.run({"x": noise})
    assert_near(job.run({"x": abs(noise)})["y"], abs(noise), model)


@pytest.mark.parametrize("threads", [1, 3])
def test_a_dataset_compiles_again_where_it_must(threads):
    samples = [NORMAL, NORMAL / 2, PIXELS, PIXELS / 2, NORMAL, -PIXELS, -PIXELS]
    results = list(Job(MODEL, "qc-n").run_many(({"x": x} for x in samples), threads=threads))
    for result, x in zip(results, samples, strict=True):
        assert_near(result["y"], x)


def test_a_photo_calibrates_too(tmp_path):
    Image.fromarray(PIXELS[0].transpose(1, 2, 0).astype(np.uint8)).save(tmp_path / "p.png")
    job = Job(MODEL, "qc-n", preprocessing={"mean": [0], "std": [1 / 255], "crop_fraction": 1})
    assert_near(job.run({"x": tmp_path / "p.png"})["y"], np.floor(PIXELS))


@pytest.mark.parametrize("x", [PIXELS, NORMAL / 100], ids=["loud", "faint"])
def test_a_compiled_float_model_stops_and_names_the_way_out(npulab, tmp_path, monkeypatch, x):
    monkeypatch.chdir(tmp_path)
    onnx.save(MODEL, "m.onnx")
    np.save("x.npy", x), np.save("usual.npy", NORMAL)
    assert npulab("compile", "m.onnx", "--out", "P")[0] == 0
    assert npulab("run", "P", "--input", "usual.npy", "--against", "m.onnx")[0] == 0
    status, _, error = npulab("run", "P", "--input", "x.npy", "--out", "D")
    assert (
        status == 2 and "'x" in error and "this --input" in error and not (tmp_path / "D").exists()
    )
    assert npulab("run", "P", "--input", "x.npy", "--against", "m.onnx")[0] == 1
    assert npulab("compile", "m.onnx", "--out", "P", "--input", "x.npy")[0] == 0
    assert npulab("run", "P", "--input", "x.npy", "--against", "m.onnx", "--out", "D")[0] == 0
    assert_near(np.load("D/outputs/y.npy"), x)


@pytest.mark.parametrize(
    ("op", "later"),
    [("Exp", 9), ("Exp", 30), ("Sinh", -9), ("Cosh", 9), ("Reciprocal", 1e-3), ("Pow", 15)],
)
def test_a_curve_counts_its_saturation(tmp_path, op, later):
    usual = np.linspace(1, 2.5, 19, dtype=np.float32)
    model, _ = one_node(op, [usual, *[np.array(4.5, np.float32)] * (op == "Pow")], constants=[1])
    job, x = Job(model, "qc-n"), {"x0": np.float32([later, *usual[1:]])}
    job.compile({"x0": usual}).save(tmp_path)
    with pytest.raises(NpulabError, match="of 'y' left the range"):
        Job(tmp_path).run(x)
    expected = on_onnx_runtime(model, x)["y"]
    np.testing.assert_allclose(job.run(x)["y"], expected, 0, 1e-4 * abs(expected).max())


def test_the_shared_cases_are_right_or_stop(shared, npulab, tmp_path):
    curve, pixels = (shared / "cases/meaning" / n for n in ("curve_past_its_range", "pixels_into_float_model"))  # fmt: skip
    npulab("compile", f"{curve}.onnx", "--out", tmp_path / "P")
    assert npulab("run", tmp_path / "P", "--input", f"{curve}.npz")[0] == 2
    assert npulab("run", f"{pixels}.onnx", "--input", f"{pixels}.npz", "--validate", "--out", tmp_path / "D")[0] == 0  # fmt: skip
    x = np.load(f"{pixels}.npz")["x"]
    assert_near(np.load(tmp_path / "D/outputs/y.npy"), x, onnx.load(f"{pixels}.onnx"))


def test_what_saturates_only_in_padding_or_to_no_effect_stops_nothing(tmp_path):
    net = Net(17)
    floor = net.node("Max", net.node("Log", net.input("x", 3, 7)), net.constant(-5.0))
    x = {"x": np.arange(21, dtype=np.float32).reshape(3, 7)}
    Job(net.model(floor), "qc-n").compile(x).save(tmp_path)
    job = Job(tmp_path)
    np.testing.assert_allclose(job.run(x)["y"], np.log(x["x"].clip(np.exp(-5))), 0, 1e-4)
    assert not job.report.saturated


@pytest.mark.parametrize(
    ("op", "x"), [("Log", np.float32([0, 1, 2])), ("Abs", np.int64([1, -(2**40)]))]
)
def test_what_no_range_can_hold_is_an_error(op, x):
    model, inputs = one_node(op, [x])
    with pytest.raises(NpulabError, match="infinite" if op == "Log" else "saturated"):
        Job(model, "qc-n").run(inputs)


def test_the_models_own_quantizers_may_clip_and_its_measured_ranges_widen(tmp_path):
    net = Net(17)
    x = net.input("x", *NORMAL.shape)
    model = net.model(
        net.node("Conv", x, net.weights(2, 3, 1, 1)), net.node("Exp", net.input("z", 5))
    )
    z = np.float32([0, 1, -1, 0.5, 2])
    path = quantize(model, tmp_path / "q.onnx", data={"x": NORMAL, "z": z}).model
    Job(path, "qc-n").compile().save(tmp_path / "P")
    for job, inputs in (
        (Job(tmp_path / "P"), {"x": PIXELS, "z": z}),
        (Job(path, "qc-n"), {"x": PIXELS, "z": 5 * z}),
    ):
        outputs = job.run(inputs)
        for name, array in on_onnx_runtime(onnx.load(path), inputs).items():
            np.testing.assert_allclose(outputs[name], array, 0, 0.01 * abs(array).max())


def test_a_range_that_the_user_gave_is_kept_and_reported(tmp_path):
    model, inputs = one_node("Neg", [np.float32([1, 50])])
    job = Job(model, "qc-n", ranges={"x0": (-1, 1)})
    job.run(inputs)
    assert job.report.saturated["x0"] == 1
    (tmp_path / "r.json").write_text(json.dumps({"x1": [0, 1]}))
    with pytest.raises(NpulabError, match="no tensor 'x1'. Choose from: x0"):
        Job(model, ranges=tmp_path / "r.json").compile()


def test_validation_takes_the_inputs_that_the_job_was_last_given():
    model, inputs = one_node("Neg", [np.float32([1, 2, 3])])
    job = Job(model, "qc-n")
    job.run(inputs)
    inputs["x0"][:] = 0  # the caller may fill its arrays again
    assert job.validate().passed and job.outputs["y"].tolist() == [-1, -2, -3]


@pytest.mark.parametrize("op", ["Greater", "Sign", "Ceil", "ArgMax", "Cast"])
def test_a_faint_input_is_not_decided_on_in_a_loud_ones_format(tmp_path, op):
    net = Net(17)
    x = net.input("x", 2, 3)
    options = {"ArgMax": {"axis": 1}, "Cast": {"to": onnx.TensorProto.BOOL}}.get(op, {})
    decided = net.node(op, x, *[net.constant(0.0)] * (op == "Greater"), **options)
    model = net.model(net.node("Cast", decided, to=onnx.TensorProto.FLOAT))
    loud = np.float32([[1000, -1000, 5], [1e-3, 2e-3, -1e-3]])
    job, later = Job(model, "qc-n", quantize=False), {"x": loud / 1000}
    job.compile({"x": loud}).save(tmp_path)
    with pytest.raises(NpulabError, match="input 'x' only reaches 1, and was compiled for 1e"):
        Job(tmp_path).run(later)
    np.testing.assert_array_equal(job.run(later)["y"], on_onnx_runtime(model, later)["y"])


def test_an_input_that_fades_step_by_step_is_in_doubt_all_the_same():
    net = Net(17)
    model = net.model(net.node("Sign", net.input("x", 3)))
    job, loud = Job(model, "qc-n", quantize=False), np.float32([1000, 1e-4, -1e-4])
    job.run({"x": loud})
    job._faintest["x"] = 1000 / 40  # as when the reference has passed such an input
    assert job.run({"x": loud / 100})["y"].tolist() == [1, 1, -1]


def test_a_decision_behind_a_quantizer_puts_no_input_in_doubt():
    net = Net(17)
    grid = net.constant(0.1), net.constant(np.int8(0), np.int8)
    coarse = net.node("QuantizeLinear", net.input("x", 2, 3), *grid)
    both = net.node("Add", net.node("DequantizeLinear", coarse, *grid), net.input("z", 2, 3))
    program = Job(net.model(net.node("Floor", both)), "qc-n", quantize=False).compile()
    assert program.manifest.deciding_inputs == ["z"]
    net = Net(17)
    grid = net.constant(0.1), net.constant(np.int8(0), np.int8)
    direct = net.node("ArgMax", net.node("QuantizeLinear", net.input("x", 2, 3), *grid))
    assert not Job(net.model(direct), "qc-n", quantize=False).compile().manifest.deciding_inputs


def test_the_cube_of_a_smaller_input_keeps_its_digits(tmp_path):
    usual = np.linspace(-40, 40, 101, dtype=np.float32)
    model, _ = one_node("Pow", [usual, np.array(3, np.float32)], constants=[1])
    Job(model, "qc-n").compile({"x0": usual}).save(tmp_path)
    x = np.float32([40, *usual[1:] / 40])
    np.testing.assert_allclose(Job(tmp_path).run({"x0": x})["y"], x**3, 1e-6, 1e-3)


@pytest.mark.parametrize("degree", [4, 5, 6, 7, 8, 11, 20, 31, 32])
@pytest.mark.parametrize(("low", "high"), [(-12, 12), (-3, 1), (0.5, 0.9), (-9, -8)])
def test_a_whole_power_has_the_digits_of_a_product(tmp_path, degree, low, high):
    x = np.linspace(low, high, 101, dtype=np.float32)
    model, _ = one_node("Pow", [x, np.array(degree, np.float32)], constants=[1])
    Job(model, "qc-n").compile({"x0": x}).save(tmp_path)
    expected = x.astype(float) ** degree
    error = abs(Job(tmp_path).run({"x0": x})["y"] - expected).max()
    assert error < 2**-21 * abs(expected).max()
    with pytest.raises(NpulabError, match="left the range"):
        Job(tmp_path).run({"x0": 3 * x})


@pytest.mark.parametrize(("degree", "largest"), [(3, 1e30), (32, 1e12), (33, 1e12)])
def test_a_power_past_the_largest_float_is_refused(degree, largest):
    x = np.linspace(0, largest, 101, dtype=np.float32)
    model, _ = one_node("Pow", [x, np.array(degree, np.float32)], constants=[1])
    with pytest.raises(NpulabError, match="makes 'y' infinite"):
        Job(model, "qc-n").run({"x0": x})


@pytest.mark.parametrize("seed", [576, 857, 1178, 1544, 1756])
def test_later_inputs_near_ties_and_through_cubes(tmp_path, seed):
    assert outcomes(seed, tmp_path) in {("right", "right"), ("right", "stopped")}


def test_a_sample_of_later_inputs_is_right_or_stopped(tmp_path):
    found = {outcomes(seed, tmp_path) for seed in range(40)} - {("left out", "left out")}
    assert found == {("right", "right"), ("right", "stopped")}
