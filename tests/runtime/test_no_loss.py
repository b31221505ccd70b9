"""No command loses a user's file, and none leaves stale results beside new ones."""

import csv
import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import pytest
from support.float_graphs import Sketch, plain_outputs

from npulab.runtime import Job, NpulabError, quantize, save_model


def product(seed=0, width=16):
    s = Sketch(seed=seed)
    y = s("MatMul", s.normal(2, 16), s.rng.standard_normal((16, width)))
    return s.model(s("Relu", y) if seed else y)


def save(path, model, data=None):
    Path(path).parent.mkdir(exist_ok=True)
    onnx.save(model, str(path), save_as_external_data=bool(data), location=data, size_threshold=0)


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save("m.onnx", product(), "m.data")
    save("other.onnx", product(1), "other.data")
    save("d/model.onnx", product(), "weights.bin")
    np.save("x.npy", np.ones((2, 16), np.float32))
    for name in ("hw.yaml", "foreign/manifest.json", "foreign/report.json", "foreign/results.csv"):
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text('{"base": "qc-n"}')
    os.symlink("m.onnx", "link")
    os.link("x.npy", "hard")
    Job("m.onnx").compile().save("compiled")


@pytest.mark.parametrize(
    "command",
    [
        *(f"run m.onnx --{flag} m.onnx" for flag in ("trace", "listing", "critical-path", "report", "l2m-map")),
        *(f"run m.onnx --out new --trace {name}" for name in ("m.data", "link", "other.onnx", "other.data", "d/../m.onnx")),
        "run m.onnx --input x.npy --listing hard",
        "run m.onnx --hw hw.yaml --trace hw.yaml",
        "run m.onnx --trace same --listing same",
        "run m.onnx --out foreign",
        "run compiled --listing compiled/program.s",
        "run m.onnx --trace compiled/weights.bin",
        "compile d/model.onnx --out d",
        "compile m.onnx --out d",
        "compile m.onnx --out foreign",
        *(f"quantize m.onnx --out {name}" for name in ("m.onnx", "m.data", "other.data", "link", "other.q")),
        "quantize m.onnx --calib x.npy --out x.npy",
        "sweep m.onnx --vary array_rows=2 --out foreign",
    ],
)  # fmt: skip
def test_a_command_that_would_lose_a_file_writes_nothing(npulab, command):
    before = contents()
    status, _, errors = npulab(*command.split())
    assert status == 2 and "error: " in errors and contents() == before


def test_python_is_guarded_too():
    before, job = contents(), Job("m.onnx", "hw.yaml")
    shutil.copy("hw.yaml", "hw.json")
    with pytest.raises(NpulabError, match="one of the inputs"):
        Job("m.onnx", "hw.json").write_report("hw.json")
    with pytest.raises(NpulabError, match="holds the weights"):
        job.compile().save("d")
    assert before.items() <= contents().items()


def test_two_models_exported_into_one_folder_stay_whole():
    x, first = {"x0": np.ones((2, 16), np.float32)}, {}
    for name in ("m", "other", "m"):
        record = quantize(f"{name}.onnx", f"q/{name}.onnx").record
        for path in save_model(f"{name}.onnx", record, f"both/{name}"):
            first.setdefault(path, list(plain_outputs(path, x).values()))
    assert all(
        np.array_equal(list(plain_outputs(path, x).values()), y) for path, y in first.items()
    )
    assert (
        Path("both/c0_quantized_deploy.external").exists()
        and len(list(Path("both").iterdir())) == 8
    )


def model_in(npulab, folder):
    return json.loads(npulab("run", folder, "--json")[1])["model"]


def test_a_folder_runs_the_model_that_was_put_there_last(npulab):
    npulab("run", "m.onnx", "--out", "D")
    Path("D/outputs/mine.txt").write_text("kept")
    npulab("compile", "other.onnx", "--out", "D")
    assert model_in(npulab, "D") == "other.onnx" and not Path("D/report.json").exists()
    assert [path.name for path in Path("D/outputs").iterdir()] == ["mine.txt"]
    npulab("run", "m.onnx", "--out", "D")
    assert model_in(npulab, "D") == model_in(npulab, "D/program") == "m.onnx"
    assert npulab("run", "D", "--out", "D")[0] == npulab("run", "D/program", "--out", "D")[0] == 0


def test_old_outputs_go(npulab):
    for name, files in (("m.onnx", ["t0.npy"]), ("other.onnx", ["t1.npy"])):
        npulab("run", name, "--out", "D")
        assert [path.name for path in Path("D/outputs").iterdir()] == files
    npulab("run", "m.onnx", "--out", "D", "--timing-only")
    assert not Path("D/outputs").exists()


def test_an_old_best_design_goes(npulab):
    sweep = ["sweep", "m.onnx", "--vary", "array_rows=2", "--workers", "1", "--out", "S"]
    npulab(*sweep)
    assert Path("S/best/m.onnx/report.html").exists()
    assert npulab(*sweep, "--where", "fps < 0")[0] == 0 and not Path("S/best").exists()


def test_a_model_of_shapes_gives_a_folder_that_can_be_timed_again(npulab):
    name = "zoo:llama:layers=1,width=32,heads=2,hidden=32,vocabulary=20,shapes_only=1"
    assert npulab("run", name, "--timing-only", "--out", "D")[0] == 0
    again = json.loads(npulab("run", "D", "--timing-only", "--json")[1])
    assert again["cycles"] == json.loads(Path("D/report.json").read_text())["cycles"]
    assert "--timing-only" in npulab("run", "D")[2]


def test_a_link_and_a_pipe_are_written_through(npulab):
    Path("real.json").write_text("old")
    os.chmod("real.json", 0o600)
    os.symlink("real.json", "link.json")
    os.mkfifo("pipe")
    with ThreadPoolExecutor() as pool:
        trace = pool.submit(Path("pipe").read_text)
        assert npulab("run", "m.onnx", "--report", "link.json", "--trace", "pipe")[0] == 0
    assert json.loads(trace.result()) and Path("pipe").is_fifo() and Path("link.json").is_symlink()
    assert (
        json.loads(Path("real.json").read_text()) and os.stat("real.json").st_mode & 0o777 == 0o600
    )


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
@pytest.mark.parametrize("command", ["hw --json", "run compiled --timing-only --json"])
def test_output_that_cannot_be_written_gives_a_message(command):
    reader, closed = os.pipe()
    os.close(reader)
    for target in (closed, os.open("/dev/full", os.O_WRONLY)):
        arguments = [sys.executable, "-m", "npulab.runtime", *command.split()]
        done = subprocess.run(arguments, stdout=target, stderr=subprocess.PIPE, text=True)
        os.close(target)
        assert done.returncode == 2 and done.stderr.startswith("error: standard output")
        assert done.stderr.count("\n") == 1


def test_external_data_may_lie_behind_links_as_in_the_hubs_cache():
    Path("snapshot").mkdir()
    for name in ("model.onnx", "weights.bin"):
        os.rename(f"d/{name}", f"d/blob-{name}")
        os.symlink(f"../d/blob-{name}", f"snapshot/{name}")
    assert Job("snapshot/model.onnx").validate().passed
    Path("snapshot/model.onnx").unlink()
    shutil.copy("d/blob-model.onnx", "snapshot/model.onnx")
    with pytest.raises(NpulabError, match="outside the model's folder"):
        Job("snapshot/model.onnx").compile()


@pytest.mark.parametrize("name", ["a\rb", "a\nb", 'a,"b'])
def test_a_name_stays_in_its_row(name):
    model = product()
    model.graph.node[0].name = name
    job = Job(model)
    job.write_report("r.csv")
    with open("r.csv", newline="") as file:
        rows = list(csv.reader(file))
    assert len(rows) == 1 + len(job.report.regions) and name in [row[0] for row in rows]
