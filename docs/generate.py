"""Writes the parts of the docs that derive from the code. `make docs` runs it, and a test holds it."""

import inspect
import re
import runpy
import sys
from collections.abc import Iterable, Sequence
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory

from npulab.compiler.graph.passes import PASSES
from npulab.compiler.graph.qoperator import QOPERATORS
from npulab.compiler.lower.driver import OPERATORS
from npulab.hwconfigs.config import HWConfig, preset_names, unit_of
from npulab.isa.kinds import MESH
from npulab.isa.table import REQUIRED, TABLE, Operand
from npulab.runtime import Job
from npulab.runtime.debug.dumps import dump_irs
from npulab.runtime.models import zoo

DOCS = Path(__file__).parent


def table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [headers, ["---"] * len(headers), *rows]
    return "".join(
        "| " + " | ".join(str(cell).replace("|", r"\|") for cell in row) + " |\n" for row in lines
    )


def _operand(operand: Operand) -> str:
    return f"`{operand.name}`" if operand.default is REQUIRED else f"[`{operand.name}`]"


def instructions() -> str:
    rows = (
        (
            f"`{s.mnemonic}{' NAME' * s.named}`",
            MESH.engines[MESH.engine_for(s.duty)].name if s.duty is not None else "",
            " ".join(map(_operand, s.operands)),
            s.meaning,
        )
        for s in TABLE.values()
    )
    return table(("line", "engine", "operands", "meaning"), rows)


def hardware() -> str:
    presets = {name: HWConfig(name).readable() for name in preset_names()}
    rows = (
        (
            f"`{key}`",
            unit_of(key).name,
            *(preset[key] for preset in presets.values()),
            field.description,
        )
        for key, field in HWConfig.model_fields.items()
    )
    return table(("key", "unit", *presets, "meaning"), rows)


def operators() -> str:
    groups: dict[object, list[str]] = {}
    for name, operator in sorted(OPERATORS.items()):
        if "." not in name:
            groups.setdefault(operator.lower, []).append(name)
    rows = [(", ".join(names), inspect.getdoc(lowering)) for lowering, names in groups.items()]
    return table(
        ("operators", "notes"),
        [
            *rows,
            (", ".join(QOPERATORS), "As DequantizeLinear, the float operator, and QuantizeLinear."),
        ],
    )


def passes() -> str:
    rows = (
        (
            f"`{name}`",
            ", ".join(f"`{p}`" for p in list(inspect.signature(function).parameters)[1:]),
            inspect.getdoc(function),
        )
        for name, function in PASSES.items()
        if name.startswith("onnx_")
    )
    return table(("pass", "parameter", "effect"), rows)


def models() -> str:
    return table(
        ("model", "settings"),
        (
            (f"`zoo:{name}`", ", ".join(f"{k}={v}" for k, v in zoo.settings_of(name).items()))
            for name in zoo.MODELS
        ),
    )


@cache
def _small_conv() -> dict[str, str]:
    model = runpy.run_path(str(DOCS.parent / "examples/small_conv.py"))["small_conv"]()
    with TemporaryDirectory() as folder:
        dump_irs(Job(model, HWConfig("qc-n", array_rows=4)), Path(folder))
        return {path.stem[2:]: path.read_text() for path in Path(folder).iterdir()}


def ir(name: str) -> str:
    return f"```text\n{_small_conv()[name]}```\n"


def regenerated(text: str) -> str:
    parts = {part.__name__: part for part in (instructions, hardware, operators, passes, models)}
    parts |= {f"{name}_ir": partial(ir, name) for name in _small_conv()}
    return re.sub(
        r"(?s)(<!-- generated: (\w+) -->\n).*?(<!-- end -->)",
        lambda m: m[1] + parts[m[2]]() + m[3],
        text,
    )


if __name__ == "__main__":
    stale = [
        page for page in DOCS.glob("*.md") if regenerated(page.read_text()) != page.read_text()
    ]
    if "--check" in sys.argv:
        sys.exit(f"run 'make docs' for: {', '.join(page.name for page in stale)}" if stale else 0)
    for page in stale:
        page.write_text(regenerated(page.read_text()))
