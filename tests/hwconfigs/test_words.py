"""Hardware keys whose values are words."""

import json
from pathlib import Path

import pytest

from npulab.runtime import HWConfig, NpulabError, sweep

STORED = Path(__file__).parents[1] / "releases/8b7b279/run/report.json"


@pytest.mark.parametrize("typed", ["mesh", "Mesh", " MESH ", "'mesh'"])
def test_a_word_is_read_as_people_type_it(typed, tmp_path):
    (tmp_path / "hw.yaml").write_text(f"Kind: {typed}\n")
    assert HWConfig(kind=typed) == HWConfig(tmp_path / "hw.yaml") == HWConfig()


@pytest.mark.parametrize("typed", ["torus", 0, True, ["mesh"]])
def test_an_unknown_word_lists_the_known(typed):
    with pytest.raises(NpulabError, match="kind: .* Choose from: mesh"):
        HWConfig(kind=typed)


def test_a_word_can_be_varied_and_asked_for(model, tmp_path):
    found = sweep(
        model, {"kind": "mesh", "cores": [1, 2]}, tmp_path, where="kind == Mesh", workers=1
    )
    assert found.best == {"kind": "mesh", "cores": 1}
    assert "kind == mesh" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize(
    ("choice", "message"),
    [
        ({"where": "kind > mesh"}, "with =="),
        ({"best": "kind"}, "no order"),
        ({"pareto": "fps,kind"}, "no order"),
    ],
)
def test_a_word_has_no_order(choice, message, model, tmp_path):
    with pytest.raises(NpulabError, match=message):
        sweep(model, {"kind": "mesh"}, tmp_path, **choice)


def test_a_report_from_before_a_key_has_its_default(npulab, tmp_path):
    newer = json.loads(STORED.read_text())
    assert "kind" not in newer["hw"]
    (tmp_path / "report.json").write_text(
        json.dumps({**newer, "hw": {**newer["hw"], "kind": "mesh"}})
    )
    assert json.loads(npulab("diff", STORED, tmp_path, "--json")[1])["hw"] == []
