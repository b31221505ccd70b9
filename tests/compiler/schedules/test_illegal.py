"""An illegal schedule gets its line, the nest, the numbers and a way out. A searched one that is illegal is a bug."""

import re
from dataclasses import replace

import pytest

from npulab.compiler import backend
from npulab.runtime import HWConfig, Job, NpulabError, ProgramFault, Schedule

CHAIN = "zoo:conv_chain:layers=4"
SHAPES = {"input": (1, 3, 64, 64)}


def nest(*lines):
    return "nests:\n  conv1:\n" + "".join(f"    {line}\n" for line in lines)


@pytest.fixture
def refusal(npulab, tmp_path):
    def of(text, hw="gemmini", *flags):
        (path := tmp_path / "s.yaml").write_text(text)
        model = CHAIN, "--shape", "input=1x3x64x64", "--hw", hw, *flags
        status, out, error = npulab("compile", *model, "--schedule", path, "--out", tmp_path / "o")
        assert (status, out) == (2, "") and not (tmp_path / "o").exists()
        return error.replace(f"{tmp_path}/", "")

    return of


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        ("nests:\n  conv7: {}", 2, "no nest 'conv7'. Did you mean"),
        (nest("slab: 1", "tiles: {}"), 4, "nest 'conv1': tiles: is no choice. Did you mean 'tile'"),
        (nest("tile: {row: 2}"), 3, "no dim 'row'. Did you mean 'rows'"),
        (nest("tile:", "  rows: 65"), 4, "rows: 65, and can have 64 at most"),
        (nest("tile: {rows: 0}"), 3, "tile.rows: must be greater than or equal to 1"),
        (nest("tile: {window_rows: 2}"), 3, "does not divide 3. Try one of 1, 3"),
        (nest("order: [in_channels, rows]"), 3, "Try order: [rows, in_channels]"),
        (nest("order: rows"), 3, "must be a list"),
        (nest("links: true"), 3, "links"),
        (nest("tile: {out_channels: 8}", "order: [out_channels]", "slab: 3"), 5, "slabs of 3"),
        (nest("split: {along: rows}"), 3, "only several cores"),
        ("cores: {used: 2}", 1, "--set cores=2"),
        ("cascades:\n  - nests: [conv0, conv2]", 2, "'conv1' has to run between"),
        ("cascades:\n  - nests: [conv2, conv1]", 2, "Write [conv1, conv2]"),
        ("cascades:\n  - {nests: [conv1, conv2], keeps: lrm}", 2, "try keeps: l2m"),
        ("sequence: [conv0]", 1, "List every nest, or none"),
        ("tensors:\n  - {name: output, held_in: l2m}", 2, "needs it in external memory"),
        ("prefetch: true\nprefetch: false", 2, "prefetch"),
    ],
)
def test_the_line_and_the_way_out(refusal, text, line, words):
    error = refusal(text)
    assert re.match(rf"error: s\.yaml(:|, line |: line ){line}\b", error) and words in error


def test_the_tile_that_an_error_offers_does_fit(refusal):
    tile = {"rows": 64, "columns": 64, "out_channels": 16}
    error = refusal(nest("tile: {rows: 64, columns: 64, out_channels: 16}"))
    assert re.search(
        r"s.yaml:3: nest 'conv1': its tile needs \S+ of LRM, and lrm_size is 64kB", error
    )
    dim, size = re.search(r"Try (\w+): (\d+)", error).groups()
    schedule = {"nests": {"conv1": {"tile": {**tile, dim: int(size)}}}}
    assert Job(CHAIN, "gemmini", shapes=SHAPES, schedule=schedule).compile()


def test_a_whole_schedule_on_a_machine_that_is_too_small(refusal):
    error = refusal(
        str(Job(CHAIN, "qc-n", shapes=SHAPES).schedule), "qc-n", "--set", "l2m_size=8kB"
    )
    assert re.match(r"error: s.yaml:\d+: .* of L2M", error) and "8kB" in error


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("version: 2", "Upgrade npulab"),
        ("format: npulab-hardware", "npulab-schedule"),
        ("[a]", "key: value"),
    ],
)
def test_a_file_that_is_no_schedule(refusal, text, words):
    error = refusal(text)
    assert "s.yaml" in error and words in error


def test_a_compiled_folder_takes_no_schedule(model, tmp_path):
    Job(model).compile().save(tmp_path)
    with pytest.raises(NpulabError, match="compiled"):
        Job(tmp_path, schedule=Schedule.load(tmp_path / "schedule.yaml"))


def test_a_searched_schedule_passes_through_the_same_check(monkeypatch):
    search = backend.searched_schedules

    def with_a_huge_tile(*arguments):
        for found in search(*arguments):
            own = found.nests["conv1"]
            huge = replace(own, tile={**own.tile, "rows": 64, "columns": 64})
            yield replace(found, nests={**found.nests, "conv1": huge})

    monkeypatch.setattr(backend, "searched_schedules", with_a_huge_tile)
    with pytest.raises(ProgramFault, match="the search has a bug.*'conv1'.*LRM"):
        Job(CHAIN, "gemmini", shapes=SHAPES).compile()


def test_a_candidate_that_faults_does_not_just_lose(monkeypatch):
    emit = backend.emit

    def deadlocked_on_one_core(plan, *rest):
        program = emit(plan, *rest)
        text = program.text.replace(">=1", ">=9999") if plan.cores == 1 else program.text
        return replace(program, text=text)

    monkeypatch.setattr(backend, "emit", deadlocked_on_one_core)
    with pytest.raises(ProgramFault, match="a bug in npulab"):
        Job(CHAIN, HWConfig("qc-n", cores=2), shapes=SHAPES).compile()
