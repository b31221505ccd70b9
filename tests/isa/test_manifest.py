"""A manifest that was edited: each fault gets a message that names the file."""

import json

import numpy as np
import pytest

from npulab.runtime import Job, NpulabError


def edited(model, folder, edit):
    Job(model).compile().save(folder)
    manifest = json.loads((folder / "manifest.json").read_text())
    edit(manifest)
    (folder / "manifest.json").write_text(json.dumps(manifest))
    return folder


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda m: m["regions"].insert(0, m["regions"][0]), "two regions are labelled 'r0'"),
        (lambda m: m["regions"][1].update(label="r0"), "two regions are labelled 'r0'"),
        (lambda m: m["inputs"].append(m["inputs"][0] | {"shape": [1] * 4}), "two inputs are named"),
        (lambda m: m["inputs"][0].update(scale=0), "input 'x' has a scale of 0"),
    ],
)
def test_a_manifest_that_contradicts_itself_is_refused(model, tmp_path, edit, message):
    with pytest.raises(NpulabError, match=f"manifest.json: .*{message}.*Compile the model again"):
        Job(edited(model, tmp_path, edit)).run()


def test_an_output_may_be_listed_twice_as_onnx_allows(model, tmp_path):
    twice = edited(model, tmp_path, lambda m: m["outputs"].append(m["outputs"][0]))
    np.testing.assert_equal(Job(twice).run(), Job(model).run())
