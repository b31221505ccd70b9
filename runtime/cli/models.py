"""quantize, export, transform, and the commands that measure accuracy."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from . import options as shared

Text = str | None
Switch = bool | None


def quantize(
    model: shared.Model,
    out: Annotated[
        Path,
        Option(
            metavar="FILE.onnx",
            help="The quantized model. Its .tranges and .record.txt go beside it.",
        ),
    ],
    preset: Annotated[
        str,
        Option(
            metavar="NAME",
            help="A8W8, A16W8, A8W4, A16W4 or XINT8; add _GPTQ, _ADAROUND or _ADAQUANT.",
        ),
    ] = "A8W8",
    calib: Annotated[
        Path | None,
        Option(
            metavar="DIR", help="Photos, .npy or .npz, or text for a decoder. Default: random data."
        ),
    ] = None,
    max_samples: shared.MaxSamples = None,
    passes: Annotated[
        Path | None,
        Option(metavar="FILE.yaml", help="Passes in place of the built-in preprocessing."),
    ] = None,
    target: Annotated[
        Text, Option(metavar="cnn|transformer|cpu", help="Default: by the graph.")
    ] = None,
    form: Annotated[Text, Option("--form", "--format", metavar="qdq|qoperator")] = None,
    calibration: Annotated[Text, Option(metavar="minmax|percentile|entropy|mse")] = None,
    percentile: Annotated[float | None, Option(metavar="P")] = None,
    symmetric: Annotated[Switch, Option("--symmetric/--asymmetric", help="Of activations.")] = None,
    per_channel: Annotated[Switch, Option("--per-channel/--per-tensor", help="Of weights.")] = None,
    weights: Annotated[Text, Option(metavar="int8|int4")] = None,
    block_size: Annotated[
        int | None, Option(metavar="N", help="One scale for each N inputs of a MatMul or Gemm.")
    ] = None,
    dynamic: Annotated[
        Switch, Option("--dynamic/--static", help="Find activation scales at run time.")
    ] = None,
    equalize: Annotated[Switch, Option("--equalize", help="Cross-layer equalization.")] = None,
    bias_correction: Annotated[Switch, Option("--bias-correction")] = None,
    min_cosine: Annotated[
        float | None,
        Option(metavar="X", help="Widen the fewest layers that bring each output to this cosine."),
    ] = None,
    smooth: Annotated[
        float | None,
        Option(metavar="0..1", help="SmoothQuant, for activations with outliers. Try 0.5."),
    ] = None,
    headroom: Annotated[
        float | None,
        Option(
            metavar="X", help="Give 16-bit activations X times the range that they were seen in."
        ),
    ] = None,
    tuning: Annotated[
        Text,
        Option(
            metavar="none|gptq|adaround|adaquant",
            help="How weights are rounded. Default: gptq for 4 bits.",
        ),
    ] = None,
    cache: Annotated[
        Text, Option(metavar="float|int8", help="A decoder's keys and values.")
    ] = None,
    prune: Annotated[
        Text, Option(metavar="2:4", help="Zero two of every four weights, for sparsity=2:4.")
    ] = None,
    exclude_ops: Annotated[
        list[str] | None, Option(metavar="OP,OP", help="Operator types to leave in float.")
    ] = None,
    exclude_nodes: Annotated[
        list[str] | None, Option(metavar="NAME,NAME", help="Nodes to leave in float.")
    ] = None,
    shape: shared.Shapes = None,
    dim: shared.Dims = None,
    outputs: shared.Outputs = None,
    fix: shared.Fixes = None,
    resize: shared.Resize = None,
    crop: shared.Crop = None,
    mean: shared.Mean = None,
    std: shared.Std = None,
    json: shared.Json = False,
) -> None:
    """Quantize a float model."""
    from ...compiler.quantize.config import QuantConfig
    from ...hwconfigs.units import format_size
    from ...isa.syntax import plain_text

    given = {
        "target": target, "form": form, "calibration": calibration, "percentile": percentile,
        "symmetric": symmetric, "per_channel": per_channel, "weights": weights,
        "block_size": block_size, "dynamic": dynamic, "equalize": equalize,
        "bias_correction": bias_correction, "exclude_ops": shared.names(exclude_ops),
        "exclude_nodes": shared.names(exclude_nodes), "min_cosine": min_cosine, "smooth": smooth,
        "headroom": headroom, "tuning": tuning, "cache": cache, "prune": prune,
    }  # fmt: skip
    config = QuantConfig(
        preset, **{key: value for key, value in given.items() if value is not None}
    )
    from ..accuracy import quantization

    steps, choices = (
        shared.photo_steps(resize, crop, mean, std),
        shared.graph_choices(shape, dim, outputs, fix),
    )
    result = quantization.quantize(
        model,
        out,
        config,
        calib,
        max_samples=max_samples,
        passes=passes,
        preprocessing=steps,
        **choices,
    )
    if json:
        paths = {k: str(v) for k, v in vars(result).items() if isinstance(v, Path)}
        outputs_kept = [lost.model_dump() for lost in result.outputs]
        shared.print_json({**vars(result), **paths, "outputs": outputs_kept})
        return
    sizes = f"{format_size(result.float_bytes)} to {format_size(result.quantized_bytes)}"
    print(
        f"{sizes} ({result.float_bytes / result.quantized_bytes:.2f}x), calibrated on {result.samples} samples"
    )
    if result.widened:
        print(f"widened {len(result.widened)}: {plain_text(', '.join(result.widened))}")
    if config.prune != "none":
        print(f"pruned {len(result.pruned)} layer(s) to {config.prune}")
    for lost in result.outputs:
        print(
            f"{plain_text(lost.name)}: cosine {lost.cosine:.5f}, SNR {lost.snr_db:.1f} dB against the float model"
        )
    print(
        *(
            f"wrote {path}"
            for path in (result.model, result.ranges, result.record, result.float_model)
            if path
        ),
        sep="\n",
    )


def export(
    model: shared.Model,
    record: Annotated[
        Path, Argument(metavar="RECORD", help="The .record.txt of scales and offsets.")
    ],
    out: Annotated[
        Path,
        Option(
            metavar="PREFIX",
            help="Writes PREFIX_fake_quant_model.onnx and PREFIX_deploy_model.onnx.",
        ),
    ],
) -> None:
    """Write the fake_quant and deploy models from a float model and a record."""
    from ..accuracy.quantization import save_model

    print(
        *(
            f"wrote {path}"
            for path in save_model(model, record, out / "model" if out.is_dir() else out)
        ),
        sep="\n",
    )


def transform(file: Annotated[Path, Argument(metavar="FILE.yaml")]) -> None:
    """Run the graph passes that a YAML file lists."""
    from ..models.pass_files import transform as run_file

    before, after = run_file(file, print)
    rows = [(op, before[op], after[op]) for op in sorted(before | after)]
    shared.print_table(
        "Operators",
        ("operator", "before", "after"),
        [*rows, ("all", before.total(), after.total())],
    )


def compare(
    a: Annotated[Path, Argument(help="The reference: a .npy file, or a folder of them.")],
    b: Path,
    json: shared.Json = False,
) -> None:
    """L2, cosine, PSNR and the largest error between arrays."""
    from ..data.comparison import FIGURES
    from ..data.comparison import compare as compare_files

    result = compare_files(a, b)
    rows = (
        (row["name"], *(row[key] for key in FIGURES))
        for row in (*result["files"], {**result, "name": "mean"})
    )
    shared.print_json(result) if json else shared.print_table("Distances", ("file", *FIGURES), rows)


def evaluate(
    models: Annotated[
        list[str], Argument(metavar="MODEL...", help="L2 is the distance to the first.")
    ],
    data: Annotated[Path, Option(metavar="DIR", help="A folder of photos for each class.")],
    labels: Annotated[Path, Option(metavar="FILE", help="The classes, one on each line.")],
    simulate: Annotated[
        bool, Option("--simulate", help="Also run each quantized model on the ISS.")
    ] = False,
    threads: Annotated[int, Option(metavar="N", min=1, help="Simulate N photos at a time.")] = 1,
    hw: shared.Hardware = None,
    settings: shared.Settings = None,
    max_samples: shared.MaxSamples = None,
    resize: shared.Resize = None,
    crop: shared.Crop = None,
    mean: shared.Mean = None,
    std: shared.Std = None,
    json: shared.Json = False,
) -> None:
    """Top-1 and top-5 accuracy of float, quantized and simulated runs."""

    from ..accuracy import evaluation

    machine = shared.hardware(hw, settings) if simulate else None
    rows = evaluation.evaluate(
        models,
        data,
        labels,
        hw=machine,
        threads=threads,
        max_samples=max_samples,
        preprocessing=shared.photo_steps(resize, crop, mean, std),
    )
    cells = (
        (r["model"], r["run"], r["photos"], 100 * r["top1"], 100 * r["top5"], r["l2"]) for r in rows
    )
    shared.print_json(rows) if json else shared.print_table(
        "Accuracy", ("model", "run", "photos", "top-1 %", "top-5 %", "L2"), cells
    )


def layers(
    float_model: str,
    quantized_model: str,
    data: Annotated[
        Path | None, Option(metavar="DIR", help="Photos, .npy or .npz. Default: random data.")
    ] = None,
    max_samples: shared.MaxSamples = 16,
    plot: Annotated[Path | None, Option(metavar="FILE.png")] = None,
    json: shared.Json = False,
) -> None:
    """Show, layer by layer, where quantization loses accuracy."""
    from ..accuracy import evaluation

    rows = evaluation.layer_errors(float_model, quantized_model, data, max_samples=max_samples)
    if plot:
        evaluation.plot_layer_errors(rows, plot)
    cells = ((r["layer"], r["op"], r["own_sqnr_db"], r["sqnr_db"]) for r in rows)
    shared.print_json(rows) if json else shared.print_table(
        "Signal to noise, dB", ("layer", "operator", "alone", "with all before it"), cells
    )


COMMANDS: dict[str, Callable[..., None]] = {
    function.__name__: function
    for function in (quantize, export, transform, compare, evaluate, layers)
}
