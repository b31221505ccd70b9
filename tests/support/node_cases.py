"""ONNX's own node tests, run through the backend."""

import warnings
from functools import cache

import numpy as np
from onnx import TensorProto, numpy_helper

from npulab.runtime import NpulabError, backend

RTOL, ATOL = (
    1e-3,
    1e-4,
)  # the latter as a part of the output's largest value, or of 1 if that is less


@cache
def node_cases():
    """All cases, by their first operator. Those that only repeat one, spelled out, are left out."""
    from onnx.backend.test.case.node import collect_testcases

    with warnings.catch_warnings(action="ignore"):
        cases = collect_testcases(None)
    found = {}
    for case in (case for case in cases if "expanded" not in case.name):
        found.setdefault(case.model.graph.node[0].op_type, []).append(case)
    return found


def outcome(case):
    """'passed', 'refused' with a message, or 'wrong'."""
    inputs, wanted = (
        [numpy_helper.to_array(x) if isinstance(x, TensorProto) else x for x in side]
        for side in case.data_sets[0]
    )
    try:
        outputs = backend.prepare(case.model).run(inputs)
    except NpulabError:
        return "refused"
    for actual, expected in zip(outputs, map(np.asarray, wanted), strict=True):
        if (actual.shape, actual.dtype) != (expected.shape, expected.dtype):
            return "wrong"
        is_float, actual, real = (
            "float" in expected.dtype.name,
            actual.astype(float),
            expected.astype(float),
        )
        rtol = {"float16": 4e-3, "bfloat16": 2e-2}.get(expected.dtype.name, RTOL) * is_float
        if not np.allclose(
            actual, real, rtol, is_float * ATOL * abs(real[np.isfinite(real)]).max(initial=1)
        ):
            return "wrong"
    return "passed"
