"""Whether an input lies inside the ranges that a program was compiled for."""

from collections.abc import Mapping

import numpy as np

from ...hwconfigs.common.errors import NpulabError
from ...isa.program import Manifest
from ...isa.types import Array
from ...iss.simulator import Run
from ..data.metrics import ordinary_largest
from ..data.tensors import read_tensor, step_of

SYNTHETIC_SIZE = 4.0  # about the largest of many normal values
# An input is faint if it is so many times smaller than those that the ranges came from.
FAINT_FOR_A_JOB, _FAINT_FOR_A_PROGRAM = 4, 16  # with quantizers that npulab chose
# In fixed point: the run's tensors are looked at; a job asks the reference, and decisions are
# in doubt; a program stops.
_FAINT, FAINT_IN_FIXED_POINT, _FAINTEST = 4, 64, 1 << 16
_STEPS_NEEDED = 1 << 16  # by a tensor's largest value, as a curve may be some dozens off


def sizes_of(inputs: Mapping[str, Array]) -> dict[str, float]:
    """The largest ordinary value of each float input. One that is all 0 is exact in any format."""
    floats = (item for item in inputs.items() if "float" in item[1].dtype.name)
    return {name: size for name, array in floats if (size := ordinary_largest(array))}


def faint(inputs: Mapping[str, Array], usual: Mapping[str, float], factor: int) -> dict[str, float]:
    sizes = sizes_of({name: array for name, array in inputs.items() if name in usual})
    return {name: size for name, size in sizes.items() if factor * size < usual[name]}


def may_be_coarse(usual: Mapping[str, float], inputs: Mapping[str, Array]) -> bool:
    return bool(faint(inputs, usual, _FAINT))


def in_doubt(manifest: Manifest, inputs: Mapping[str, Array]) -> dict[str, float]:
    """The inputs that are too faint to decide on: values that differ may have become equal."""
    deciding = {name: array for name, array in inputs.items() if name in manifest.deciding_inputs}
    return faint(deciding, manifest.input_sizes, FAINT_IN_FIXED_POINT)


def coarse_tensors(run: Run) -> dict[str, float]:
    """The largest value of each that is too few steps of fixed point. Powers of a faint input shrink fast.

    `run` must have captured its tensors.
    """
    manifest, found = run.simulator.program.manifest, {}
    for tensor in (t for region in manifest.regions for t in region.outputs):
        if (tensor.fraction_bits is not None) and all(tensor.shape) and tensor.diagonal is None:
            size = ordinary_largest(read_tensor(run, manifest, tensor))
            is_whole = tensor.fraction_bits == 0
            if size < _STEPS_NEEDED * step_of(tensor) and not is_whole:
                found[tensor.name] = size
    return found


def no_switches(manifest: Manifest, inputs: Mapping[str, Array]) -> list[str]:
    """The inputs that were compiled as masks of 0 and 1, and hold other values."""
    names = (e.name for e in manifest.fixed_point if e.source == "switch" and e.name in inputs)
    return [name for name in names if not np.isin(inputs[name], (0, 1)).all()]


def misfit(
    manifest: Manifest,
    inputs: Mapping[str, Array],
    saturated: Mapping[str, int],
    coarse: Mapping[str, float] | None = None,
) -> str:
    """Why a compiled program's outputs for these inputs cannot be trusted, if they cannot."""
    if not manifest.regions:  # it was written by hand, and may mean to saturate
        return ""
    factor = _FAINT_FOR_A_PROGRAM if manifest.quantizers else _FAINTEST
    too_faint = faint(inputs, manifest.input_sizes, factor) | in_doubt(manifest, inputs)
    counts = [f"{count:,} value(s) of '{name}'" for name, count in saturated.items()]
    problems = [
        *([f"{', '.join(counts[:3])} left the range that it was compiled for"] if counts else []),
        *(
            f"input '{name}' was compiled as a mask of 0 and 1, and holds other values"
            for name in no_switches(manifest, inputs)
        ),
        *(
            f"input '{name}' only reaches {size:.3g}, and was compiled for {manifest.input_sizes[name]:.3g}"
            for name, size in too_faint.items()
        ),
        *(
            f"'{name}' only reaches {size:.3g}, and was compiled for far larger values"
            for name, size in (coarse or {}).items()
        ),
    ]
    if not problems:
        return ""
    other = "use 'npulab quantize --calib'" if manifest.quantizers else "give it --ranges"
    return (
        f"{problems[0]}, so the outputs would be wrong. Run the model itself, or compile it again "
        f"with this --input, or {other}."
    )


def require_fit(run: Run, inputs: Mapping[str, Array], saturated: Mapping[str, int]) -> None:
    """`run` must have captured its tensors if they `may_be_coarse`."""
    manifest = run.simulator.program.manifest
    coarse = coarse_tensors(run) if may_be_coarse(manifest.input_sizes, inputs) else {}
    if problem := misfit(manifest, inputs, saturated, coarse):
        raise NpulabError(f"{manifest.model}: {problem}")
