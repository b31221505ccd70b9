"""The folder of `--out`. It describes one model: what an earlier command left there is not kept beside it."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ...hwconfigs.errors import NpulabError
from ...hwconfigs.files import read_json
from ...hwconfigs.guard import PROGRAM_FILES, Content, Guard, has_format, same_file
from ...hwconfigs.writing import Drafts, replacing
from ...isa import program as programs
from ...isa.program import Program
from ...isa.types import Array
from ..data.tensors import file_names

if TYPE_CHECKING:
    from ..report.model import Report

REPORT_FORMAT = "npulab-report"
FAILURE_FILES = ("failed_region/model.onnx", "failed_region/inputs.npz")


def _holds_program(folder: Path) -> bool:
    return has_format(folder / "manifest.json", programs.FORMAT)


def check_run_folder(folder: Path) -> None:
    guard = Guard()
    guard.check(folder / "report.json", format=REPORT_FORMAT)
    for name in PROGRAM_FILES:
        guard.check(folder / "program" / name, Content.PROGRAM)


def retire_run(drafts: Drafts, folder: Path, root: Path) -> None:
    """Only the files that npulab wrote there: its report lists them."""
    names = [f"program/{name}" for name in PROGRAM_FILES if _holds_program(folder / "program")]
    if has_format(folder / "report.json", REPORT_FORMAT):
        names += ["report.json", "statistics.png", *FAILURE_FILES]
        with suppress(NpulabError, KeyError, TypeError, ValueError):  # it is damaged
            ports = read_json(folder / "report.json", as_input=False)["outputs"]
            names += [f"outputs/{Path(port['file']).name}" for port in ports if port["file"]]
    for name in names:
        drafts.retire(folder / name, root)


def save_compiled(program: Program, folder: Path) -> None:
    with replacing() as drafts:
        program.draft(drafts, folder)
        same = all(
            (folder / "program" / name).is_file()
            and (folder / "program" / name).read_bytes() == drafts.path(folder / name).read_bytes()
            for name in PROGRAM_FILES
            if folder / name in drafts.drafts
        )
        if not same and _holds_program(folder / "program"):
            retire_run(drafts, folder, folder)


def save_run(
    folder: Path, program: Program, report: "Report", outputs: Mapping[str, Array], picture: bytes
) -> None:
    stems = file_names(list(outputs))
    with replacing() as drafts:
        retire_run(drafts, folder, folder)
        program.draft(drafts, folder / "program")
        # `run` prefers a program that lies at the top, so that one must not be older.
        if _holds_program(folder) and not same_file(program.source, folder / "program.s"):
            program.draft(drafts, folder)
        for port in report.outputs:
            port.file = f"outputs/{stems[port.name]}.npy" if port.name in stems else None
            if port.file:
                np.save(drafts.path(folder / port.file), outputs[port.name])
        drafts.write(folder / "statistics.png", picture)
        drafts.write(folder / "report.json", report.model_dump_json(indent=1), format=REPORT_FORMAT)
