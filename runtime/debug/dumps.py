"""Files for a closer look: the compiler's IRs, the regions' tensors, and a failing region alone."""

from pathlib import Path
from typing import TYPE_CHECKING
from zipfile import ZipFile

import numpy as np

from ...compiler.graph.printing import graph_text, inferred_ports
from ...compiler.lower.printing import lowered_text
from ...compiler.schedule.plan import schedule
from ...hwconfigs.guard import Content
from ...hwconfigs.writing import replacing
from ..data.tensors import file_names

if TYPE_CHECKING:
    from ..job import Job


def dump_irs(job: "Job", folder: Path) -> None:
    prepared, options = job.lowered()
    ports = {port.name: port for port in prepared.lowered.tensors}
    forms = {
        "1-model": graph_text(prepared.model, inferred_ports(prepared.model, ports)),
        "2-canonical": graph_text(prepared.canonical, ports),
        "3-lowered": lowered_text(prepared.lowered),
        "4-plan": str(schedule(prepared.lowered, job.hw, options)),
    }
    with replacing() as drafts:
        for name, form in forms.items():
            drafts.write(folder / f"{name}.txt", form)
        drafts.write(folder / "5-program.s", job.program.text)


def dump_tensors(tensors: dict[str, np.ndarray], folder: Path) -> None:
    with replacing() as drafts:
        for name, stem in file_names(list(tensors)).items():
            np.save(drafts.path(folder / f"{stem}.npy"), tensors[name])


def dump_failure(job: "Job", folder: Path) -> None:
    """Writes the first region that failed validation as model.onnx and inputs.npz, if one did."""
    if not (failure := job.first_failure):
        return
    with replacing() as drafts:
        drafts.write(folder / "model.onnx", failure.model.SerializeToString(), Content.MODEL)
        # numpy.savez would take a tensor that is named `file` for its own argument.
        with ZipFile(drafts.path(folder / "inputs.npz"), "w") as archive:
            for name, array in failure.inputs.items():
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    np.save(member, array)
