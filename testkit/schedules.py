"""Schedules drawn at random from the legal space, and damaged ones. Any that runs must give the same outputs."""

import random
import re
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple
from unittest.mock import patch

import numpy as np

from npulab.compiler.check.cascades import Request, shareable_dims, split_of
from npulab.compiler.check.given import Given
from npulab.compiler.check.tilings import check_tiling, tiling_of, wanted_of
from npulab.compiler.graph.ir import to_onnx
from npulab.compiler.nests.variants.partial_sums import cuttable, depth_grain
from npulab.compiler.plan.cascade import Cascade, lifetimes, passed_on, step_by_step
from npulab.compiler.plan.halves import stretches_of
from npulab.compiler.plan.rules import Illegal
from npulab.compiler.plan.uses import Uses
from npulab.compiler.schedule.names import dim_names, names_in
from npulab.compiler.schedule.recording import tiled_dims
from npulab.compiler.schedule.value import (
    Buffers,
    CascadeChoices,
    Fetch,
    Lowering,
    NestChoices,
    Split,
)
from npulab.compiler.specialize import specialize
from npulab.isa.costs import machine_of, round_up
from npulab.isa.kinds import kind_of
from npulab.runtime import Job, NpulabError, ProgramFault, Schedule, ScheduleOptions
from npulab.runtime.runs.inputs import synthetic_for

from testkit.models import graphs, packing, product_graphs, recurrents

SCHEDULES_OF_A_MODEL = 10
_MOST_TILES = 3000  # of one nest, so that a run stays short
_TRIES = 400


class Subject(NamedTuple):
    """A model, and what it gives on one core with no cascade."""

    model: object
    choices: dict
    inputs: dict
    expected: dict
    is_fixed: bool  # its first axis, so that each core or sample gets a copy
    keys: dict  # of its machines


def without_search():
    """Within it, a compile that needs the search fails."""
    return patch(
        "npulab.compiler.backend.searched_schedules", side_effect=AssertionError("it searched")
    )


def _windows(seed):
    """Padded windows on even sizes, which links can fuse."""
    rng, net = random.Random(seed), graphs.Net(seed=seed)
    x = net.input("x", 1, rng.randint(1, 8), 4 * rng.randint(1, 6), 4 * rng.randint(1, 6))
    x = net.conv(x, "first", width := 4 * rng.randint(1, 4), rng.choice([1, 3]))
    for number in range(rng.randint(1, 4)):
        kind, stride = (
            rng.choice(["depthwise", "depthwise", "dense", "sum", "pool"]),
            rng.choice([1, 1, 2]),
        )
        if kind == "pool":
            x = net.node("MaxPool", x, kernel_shape=[3, 3], pads=[1] * 4, strides=[stride] * 2)
        elif kind == "sum":
            x = net.node(
                "Add", x, net.conv(x, f"conv{number}", width, rng.choice([1, 3]), bias=True)
            )
        else:
            groups = width if kind == "depthwise" else 1
            x = net.node(
                "Relu",
                net.conv(x, f"conv{number}", width, rng.choice([1, 3, 3, 5]), stride, groups, True),
            )
    if seed % 3 == 0:  # a strided output, once the host dequantizes it
        x = net.node("ConvTranspose", x, net.weights(width, 8, 2, 2), strides=[2, 2])
    return to_onnx(graphs.quantized(net.graph(x)))


def subject(seed):
    rng, choices, inputs, keys = random.Random(seed), {}, None, {}
    family = seed % 10
    if family < 2:
        model = graphs.random_model(seed)
    elif family < 4:
        model, choices = _windows(seed), {"options": ScheduleOptions(integer_io=seed % 3 == 0)}
    elif family < 7:
        (model, inputs), choices = product_graphs.random_products(seed), {"quantize": False}
    elif family == 7:
        model, keys = packing.random_packable(seed), packing.PACKING
    elif family == 8:
        sizes = rng.randint(1, 6), rng.randint(1, 3), rng.randint(1, 20)
        model, inputs = recurrents.recurrent(
            rng.choice(list(recurrents.GATES)), *sizes, seed % 3 == 0, seed
        )
    else:
        model = f"zoo:{rng.choice(['llama:hidden=16,', 'gpt2:'])}layers=1,width=16,heads=2,vocabulary=9,positions=64"
        choices = {"dims": {"tokens": rng.randint(28, 50), "past": rng.choice([0, 0, 7])}}
    searched = Job(model, "qc-n", **choices)
    manifest = searched.compile(inputs).manifest
    inputs = inputs or synthetic_for(manifest)
    alone = {"nests": dict.fromkeys(names_in(searched.lowered()[0].lowered).of_nest.values())}
    expected = Job(model, "qc-n", schedule=alone, **choices).run(inputs)
    return Subject(model, choices, inputs, expected, family < 4 or family == 7, keys)


def random_machine(seed, keys):
    rng = random.Random(seed)
    keys = {
        **keys,
        "l2m_size": rng.randint(100_000, 4_000_000),
        "cores": rng.choice([1, 1, 2, 3, 4]),
    }
    keys["core_link_bytes"] = rng.choice([0, 7])
    if seed % 2:
        return graphs.random_matrix(seed, **keys)
    mesh = rng.choice([graphs.random_hardware, graphs.random_wide_mesh])
    return mesh(seed, lrm_size=rng.choice([600, 4000, 30_000]), **keys)


def _cuts(lowered, rng):
    """Some products, each with the depth of its two to four parts."""
    cuts = {}
    for nest in (each for each in cuttable(lowered) if rng.random() < 0.25):
        size = nest.dims[-1].size
        depth = round_up(rng.randint(-(-size // 4), size - 1), depth_grain(nest))
        cuts |= {names_in(lowered).of_nest[nest]: depth} if depth < size else {}
    return cuts


class _Drawer:
    """Draws each choice blindly, and again until the check takes it."""

    def __init__(self, lowered, hw, rng, is_fixed):
        self.hw, self.rng, self.machine, self.kind = hw, rng, machine_of(hw), kind_of(hw)
        looping = [nest for each in lowered.recurrences for nest in each.nests if nest.weights]
        fetches = {nest: Fetch(weights=rng.choice(["step", "slab"])) for nest in looping}
        names = names_in(lowered).of_nest
        self.lowering = Lowering(
            keep_exponentials=rng.random() < 0.5,
            gather_results=rng.random() < 0.7,
            hoist_invariants=rng.random() < 0.6,
            transpose_inputs=rng.random() < 0.6,
        )
        fitted = Schedule(
            self.lowering, nests={names[n]: NestChoices(fetch=each) for n, each in fetches.items()}
        )
        cuts = _cuts(specialize(lowered, hw, fitted), rng) if hw.unfinished_sums == "stored" else {}
        self.lowering = replace(self.lowering, partial_sums=cuts)
        self.lowered = specialize(lowered, hw, replace(fitted, lowering=self.lowering))
        self.names = names_in(self.lowered)
        modes = ["one", *["split"] * (not lowered.recurrences), *["batch", "pipeline"] * is_fixed]
        self.mode = rng.choice(modes) if hw.cores > 1 else "one"
        self.cores = {"one": 1, "batch": hw.cores}.get(self.mode) or rng.randint(2, hw.cores)
        self.keeps = hw.l2m_results == "kept"
        self.in_pairs = hw.kind == "matrix" and rng.random() < 0.4
        self.haloed = set()  # nests whose tile passes a dim, as only their block's halo allows

    def size(self, most):
        """Often all, a divisor or 1, and else any."""
        divisors = [n for n in range(1, most + 1) if most % n == 0]
        return self.rng.choice(
            [
                most,
                self.rng.choice(divisors),
                self.rng.randint(1, most),
                self.rng.randint(1, min(most, 9)),
            ]
        )

    def cascade(self, nests, uses):
        rng, last, keeps = self.rng, nests[-1], self.rng.choice(["lrm", "lrm", "l2m"])
        keeps = "l2m" if self.in_pairs else keeps
        dims = last.spread if keeps == "lrm" or rng.random() < 0.5 else last.positions[-2:]
        patch = rng.choice([1, 2, 2, 3]) if keeps == "lrm" else 1
        sides = {dim: patch if dim in last.spread[-2:] else 1 for dim in dims}
        block = {
            dim_names(last)[d]: n * self.size(max(1, last.dims[d].size // n))
            for d, n in sides.items()
        }
        if self.in_pairs and rng.random() < 0.6:
            block = {dim_names(last)[dim]: last.dims[dim].size for dim in sides}
        choices = CascadeChoices(
            tuple(self.names.of_nest[n] for n in nests), keeps, block, rng.random() < 0.7
        )
        if keeps == "lrm":
            choices = replace(
                choices, causal=None, patch=patch if patch > 1 else None, chunk=self.size(64),
                groups=rng.choice([1, 1, 2, 3, 4, 8]), buffers=rng.randint(1, 2),
                halves=self.hw.kind == "matrix" and rng.random() < 0.6 or None,
            )  # fmt: skip
        elif self.in_pairs:
            seconds = (name for name in choices.nests[rng.choice([1, 1, 2]) :: 2])
            choices = replace(choices, interleave=tuple(seconds))
        with suppress(Illegal):
            given = Given(Schedule(cascades=(choices,)), self.lowered)
            if (found := Request(nests, given, uses, self.machine).whole()) and found.blocks < 200:
                return found, choices
        return None

    def cascades(self):
        """Each with its choices, if it has any."""
        sequence = Given(Schedule(), self.lowered).sequence(self.mode == "split")
        loops = {each.nests[-1]: step_by_step(each) for each in self.lowered.recurrences}
        rng, uses, end, found = self.rng, Uses(sequence), len(sequence), []
        # Attention ends in a product, so a later cascade often leaves that alone.
        ends = [
            n + 1
            for n, nest in enumerate(sequence)
            if nest.multiplies_tensors and rng.random() < 0.5
        ]
        while end:
            one = (loops.get(sequence[end - 1]) or Cascade((sequence[end - 1],)), None)
            if self.keeps and self.mode != "split" and rng.random() < 0.85:
                last_end = max((n for n in ends if n < end), default=0)
                longest = min(
                    12, end if sequence[end - 1] in self.lowered.causal else end - last_end
                )
                lengths = (n for n in range(longest, 0, -1) for _ in range(12 if n > 1 else 1))
                tries = (
                    self.cascade(tuple(sequence[end - n : end]), uses)
                    for n in lengths
                    if rng.random() < 0.7
                )
                one = next(filter(None, tries), one)
            found.insert(0, one)
            end -= len(one[0].nests)
        return found

    def blind_choices(self, nest, sizes, holds):
        rng, names, is_matrix = self.rng, dim_names(nest), self.hw.kind == "matrix"
        order = rng.sample([*nest.positions, nest.channel], len(nest.positions) + 1)
        has = {"weights": nest.weights, "parameters": nest.per_channel}
        buffers = {k: "all" if holds else rng.choice(["all", 2, 2, 3, 5]) for k in has if has[k]}
        weights = rng.choice(["slab", "k_tile"]) if buffers else None
        unit = rng.choice(["matrix", "matrix", "vector", "both", "gathered"]) if is_matrix else None
        tile = {names[dim]: self.size(sizes[dim]) for dim in tiled_dims(nest)}
        tile |= {names[dim]: sizes[dim] for dim in nest.reduced if unit == "gathered"}
        folds = [n for n in (2, 3, 4) if nest.positions and sizes[nest.positions[-1]] % n == 0]
        if fold := rng.choice([None, *folds]) if unit == "matrix" else None:
            tile[names[nest.positions[-1]]] = -(-tile[names[nest.positions[-1]]] // fold) * fold
        groups = rng.choice([1, 1, 2, 3, 7])
        if is_matrix:
            groups = (
                min(groups, sizes[nest.heads])
                if unit == "matrix" and nest.heads is not None
                else None
            )
        return NestChoices(
            fold=fold,
            halves=is_matrix and rng.random() < 0.6 or None,
            unit=unit,
            vector_percent=rng.randint(1, 99) if unit == "both" else None,
            tile=tile,
            groups=groups,
            links=None if is_matrix else rng.random() < 0.6,
            order=tuple(names[dim] for dim in order),
            slab=None if order[-1] == nest.channel else rng.choice([1, 1, 2, 3, 4]),
            fetch=Fetch(
                rng.choice(["nest", "slab", "stripe", "tile", "k_tile"]),
                "step" if nest in self.lowered.rereading else weights,
            ),
            buffers=Buffers(rng.choice([None, 1]), **buffers),
        )

    def nest(self, nest, cascade, holds):
        """Empty if none was found, which leaves the nest to the search."""
        split = None
        if self.mode == "split":
            dim = self.rng.choice(shareable_dims(nest))
            size = nest.dims[dim].size
            least = -(-size // self.cores)
            split = Split(
                dim_names(nest)[dim],
                self.rng.choice([least, self.rng.randint(least, max(1, size - 1))]),
            )
            cascade = split_of(nest, split, self.cores)
        sizes, rereads = cascade.sizes(nest), nest in self.lowered.rereading
        machine = self.machine._replace(lrm_size=self.hw.lrm_size >> cascade.is_paired(nest))
        for _ in range(_TRIES):
            choices = replace(self.blind_choices(nest, sizes, holds), split=split)
            with suppress(Illegal):
                wanted = wanted_of(nest, sizes, choices, self.kind, rereads)
                check_tiling(
                    tiling := tiling_of(nest, sizes, wanted, self.kind, True, holds),
                    machine,
                    holds,
                )
                if np.prod(tiling.trips, dtype=float) * cascade.blocks <= _MOST_TILES:
                    if any(tiling.tile[dim] > nest.dims[dim].size for dim in nest.spread):
                        self.haloed.add(self.names.of_nest[nest])
                    return choices
        return NestChoices(split=split, fetch=Fetch(weights="step" if rereads else None))

    def schedule(self):
        rng, names = self.rng, self.names.of_nest
        cascades, listed = (
            zip(*found, strict=True) if (found := list(self.cascades())) else ((), ())
        )
        cores, passed, keeping = {"used": self.cores}, {}, set()
        if self.mode != "one":
            cores["parallel"] = self.mode
        if self.mode == "pipeline" and cascades:
            starts = [
                0,
                *sorted(rng.sample(range(1, len(cascades)), min(self.cores, len(cascades)) - 1)),
            ]
            parts = list(map(range, starts, [*starts[1:], len(cascades)]))
            keeping = {number for part in parts if rng.random() < 0.3 for number in part}
            stages = [
                {"first": names[cascades[n].nests[0]], "keeps_weights": n in keeping}
                for n in starts
            ]
            cores = {"parallel": "pipeline", "stages": stages, "in_flight": rng.randint(1, 4)}
            passed = passed_on(cascades, parts)
        has_pool = self.keeps and self.hw.core_link_bytes and self.mode in ("split", "pipeline")
        tensors = []
        for buffer in (
            b for b in lifetimes(cascades) if b in self.names.of_tensor and not b.external
        ):
            stays = self.keeps and self.mode != "split" and buffer not in passed
            memory = rng.choice(["external", *["l2m"] * 2 * stays, *["pool"] * bool(has_pool)])
            end = rng.choice(["bottom", "top"]) if memory == "l2m" else None
            tensors.append({"name": self.names.of_tensor[buffer], "held_in": memory, "end": end})
        nests = {
            names[nest]: self.nest(nest, cascade, cascade.holds_constants or number in keeping)
            for number, cascade in enumerate(cascades)
            for nest in cascade.nests
            if not cascade.locals
        }
        whole = Schedule(
            self.lowering,
            prefetch=rng.random() < 0.8,
            nests=nests,
            cascades=tuple(filter(None, listed)),
        )
        return {**whole.to_dict(), "cores": cores, "tensors": rng.sample(tensors, len(tensors))}


def _thinned(schedule, haloed, rng):
    """Without some of its choices, which the search must then fill in."""

    def some(entry, kept=()):
        return {key: value for key, value in entry.items() if key in kept or rng.random() < 0.6}

    def nest(entry):
        if entry.get("slab", 1) > 1:  # few other tiles would fall into such slabs
            return entry
        entry = some(entry, ("fetch", "split", *["order", "slab"] * ("slab" in entry)))
        return {**entry, "tile": some(entry.get("tile", {}))}

    cascades = [
        some(each, ("nests", "patch", "keeps", *["block"] * bool(haloed & set(each["nests"]))))
        for each in schedule.get("cascades", ())
    ]
    return {
        **schedule,
        "nests": {
            name: nest(entry)
            for name, entry in some(
                schedule.get("nests", {}),
                schedule.get("nests", ()) if "stages" in schedule["cores"] else (),
            ).items()
        },
        "cascades": cascades,
        "tensors": [each for each in schedule["tensors"] if rng.random() < 0.6],
    }


def _assert_honoured(given, whole):
    """A tile and its heads may be cut to its block, and a ring that holds everything is written as `all`."""
    for name, entry in given.get("nests", {}).items():
        own = whole["nests"][name]
        for key in ("unit", "split", "fold", "vector_percent", "halves"):
            assert own.get(key) == entry.get(key, own.get(key)), (name, key)
        is_cut = "split" in own or any(name in each["nests"] for each in whole.get("cascades", ()))
        if groups := entry.get("groups"):
            has_heads = own.get("unit") == "matrix"
            assert own["groups"] == groups or (is_cut and has_heads and own["groups"] < groups), (
                name
            )
        for dim, size in entry.get("tile", {}).items():
            assert own["tile"][dim] == size or (is_cut and own["tile"][dim] < size), (name, dim)
        assert own.get("links", False) == entry.get("links", own.get("links", False)), name
        positions = [
            [dim for dim in each.get("order", ()) if dim != "out_channels"] for each in (entry, own)
        ]
        assert positions[0] in ([], positions[1]), (name, "order")
        for kind, count in entry.get("buffers", {}).items():
            if kind != "inputs" or "inputs" in own.get("fetch", ()):
                assert own["buffers"][kind] in (count, "all"), (name, kind)
    cascades = {tuple(each["nests"]): each for each in whole.get("cascades", ())}
    for entry in given.get("cascades", ()):
        own = cascades[tuple(entry["nests"])]
        assert all(own.get(key, False) == value for key, value in entry.items()), entry
    memories = {each["name"]: each["held_in"] for each in whole.get("tensors", ())}
    assert all(memories[each["name"]] == each["held_in"] for each in given["tensors"])


def assert_right(job, what):
    """No hazard, and the subject's outputs, for each copy of it."""
    job.compile(None if job.hw.cores > 1 and what.is_fixed else what.inputs)
    copies = job.program.manifest.replicas if what.is_fixed else 1

    def repeated(array):
        return np.concatenate([np.atleast_1d(array)] * copies) if copies > 1 else array

    outputs = job.run({name: repeated(each) for name, each in what.inputs.items()}, check=True)
    for name, array in what.expected.items():
        assert np.array_equal(outputs[name], repeated(array), equal_nan=True), f"{name} differs"
    graphs.assert_above_floors(job.report)


def drawn_schedule(what, seed):
    """A job under a legal schedule, and that schedule. One in three is given only in part."""
    rng = random.Random(seed)
    for attempt in range(20):
        hw = random_machine(2 * rng.randrange(1 << 20) + seed % 2, what.keys)
        lowering = Job(what.model, "qc-n", **what.choices)
        lowering.compile(what.inputs)
        drawer = _Drawer(lowering.lowered()[0].lowered, hw, rng, what.is_fixed)
        schedule = drawer.schedule()
        given = _thinned(schedule, drawer.haloed, rng) if seed % 3 == 0 else schedule
        job = Job(what.model, hw, schedule=given, **what.choices)
        try:
            job.compile(None if hw.cores > 1 and what.is_fixed else what.inputs)
            return job, given
        except ProgramFault:
            raise
        except NpulabError as error:
            # Only placing shows whether all choices together fit L2M.
            if not re.search("of (each )?L2M|bytes of LRM", str(error)) or attempt == 19:
                raise
    raise AssertionError


def check_random_schedule(what, seed):
    """Gives the kinds of choice that it had."""
    job, given = drawn_schedule(what, seed)
    whole = job.schedule.to_dict()
    _assert_honoured(given, whole)
    if seed % 4 == 0:
        again = Job(what.model, job.hw, schedule=whole, **what.choices)
        again.compile(None if job.hw.cores > 1 and what.is_fixed else what.inputs)
        assert again.program.text == job.program.text, "its own schedule gives another text"
    assert_right(job, what)
    seen = Counter([job.hw.kind, whole["cores"].get("parallel", "one core")])
    for each in whole.get("cascades", ()):
        seen.update(
            [f"keeps {each['keeps']}", *(key for key in ("patch", "causal") if each.get(key))]
        )
    tilings = [tiling for tiled in job.compiled().plan.cascades for tiling in tiled.tilings]
    seen.update(tiling.unit.value for tiling in tilings if tiling.on_matrix_unit)
    seen.update(f"nests of {tiling.nest.label}" for tiling in tilings if tiling.nest.label)
    seen.update("folded" for tiling in tilings if tiling.fold > 1)
    seen.update("one input buffer" for tiling in tilings if tiling.input_buffers == 1)
    seen.update("halves" for tiling in tilings if stretches_of(tiling))
    seen.update("summed ahead" for tiling in tilings if tiling.fused and tiling.on_matrix_unit)
    seen.update("interleaved" for _ in re.findall(r"loop t count", job.program.text))
    seen.update("combines" for tiling in tilings if tiling.combines)
    seen.update("heads" for tiling in tilings if tiling.group_dim in tiling.nest.spread)
    seen.update("slabs within positions" for tiling in tilings if tiling.outside)
    return set(seen) | {f"in {each['held_in']}" for each in whole.get("tensors", ())}


def damaged(text, rng):
    """With a few numbers, words or lines changed."""
    lines = text.splitlines()
    words = re.findall(r"[A-Za-z_][\w./]*", text)
    for _ in range(rng.choice([1, 1, 2, 4])):
        at, how = rng.randrange(len(lines)), rng.random()
        numbers = list(re.finditer(r"\b\d+\b", lines[at].partition("#")[0]))
        if how < 0.55 and numbers:
            found = rng.choice(numbers)
            old = int(found[0])
            new = rng.choice(
                [0, 1, 2, 3, old + 1, old - 1, 2 * old, old // 2, 64 * old, 10**30, -old, 1.5, "x"]
            )
            lines[at] = f"{lines[at][: found.start()]}{new}{lines[at][found.end() :]}"
        elif how < 0.75 and (own := re.findall(r"[A-Za-z_][\w./]*", lines[at])):
            others = [
                *words,
                "top",
                "pool",
                "vector",
                "step",
                "all",
                "lrm",
                "l2m",
                "null",
                "[]",
                "{}",
                "pipeline",
            ]
            lines[at] = lines[at].replace(rng.choice(own), rng.choice(others), 1)
        elif how < 0.85 and len(lines) > 1:
            del lines[at]
        elif how < 0.95:
            lines.insert(
                rng.randrange(len(lines)), lines.pop(at) if rng.random() < 0.5 else lines[at]
            )
        else:
            lines[at] = lines[at][: rng.randrange(len(lines[at]) + 1)]
    return "\n".join(lines)


def check_damaged_schedule(what, seed, path):
    """It is `refused` with a message that names the file, or it runs and is `right`."""
    job, _ = drawn_schedule(what, seed)
    path.write_text(damaged(str(job.schedule), random.Random(seed)))
    try:
        other = Job(what.model, job.hw, schedule=path, **what.choices)
        other.compile(None if job.hw.cores > 1 and what.is_fixed else what.inputs)
    except NpulabError as error:
        assert error.exit_status == 2 and (path.name in str(error) or "--parallel" in str(error)), (
            str(error)
        )
        return "refused"
    # A model with an open first axis that is now run as a batch takes other inputs.
    if what.is_fixed or other.program.manifest.outer_shape(
        other.program.manifest.inputs[0]
    ) == job.program.manifest.outer_shape(job.program.manifest.inputs[0]):
        assert_right(other, what)
    else:
        assert other.validate().passed
    return "right"
