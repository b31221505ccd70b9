"""Checks that a model which npulab rewrote still means what the user's file does."""

from collections.abc import Collection

from ...hwconfigs.errors import NpulabError
from .floats import fed, in_float32, with_exact_sigmoids
from .judge import Judge
from .network import Network, describe
from .results import TensorCheck, measured
from .sessions import Tensors, run

# What these read is compared too, so that a small change is not lost in a deep network.
_LAYERS = ("Conv", "ConvTranspose", "Gemm", "MatMul")


def check_rewrite(
    original: Network, rewritten: Network, inputs: Tensors, outputs: Collection[str]
) -> tuple[list[TensorCheck], Tensors]:
    """The checks, and the original's outputs."""
    original, rewritten = (
        with_exact_sigmoids(in_float32(side, inputs, outputs)) for side in (original, rewritten)
    )
    layers = (node for node in original.upstream(outputs, inputs) if node.op_type in _LAYERS)
    between = [
        name
        for name in (node.input[0] for node in layers)
        if name in original.producers and name in rewritten.producers
    ]
    shared = {*between, *outputs}
    made = [name for node in original.upstream(outputs, inputs) for name in node.output]
    names = [name for name in dict.fromkeys([*made, *outputs]) if name in shared]
    # Both sides are float32, so what grows along an island is the model's own doing.
    judge, checks = Judge(original, fed(original, inputs), outputs, islands=False), []
    try:
        computed = run(rewritten, fed(rewritten, inputs), names)
    except NpulabError as error:
        expected = run(original, judge.exact, outputs)
        name, array = next(iter(expected.items()))
        check = measured(name, name, 0 * array, array, array == array)
        cause = f"after npulab's rewrites, {error}"
        return [check.model_copy(update={"status": "FAIL", "cause": cause})], expected
    for name, actual in computed.items():
        expected_here, wrong, rtol, atol, *_ = judge.judge(name, actual)
        check = measured(name, name, actual, expected_here, wrong)
        check.rtol, check.atol = rtol, atol
        if wrong.any():
            nodes = original.upstream([name], judge.reference.keys() - {name})
            check.cause = (
                f"loading or rewriting the model changed '{name}', at one of: "
                f"{', '.join(map(describe, nodes[-8:]))}. Export it with a newer opset, or spell those otherwise."
            )
        checks.append(check)
    return checks, judge.reference
