"""Keeps a job's ranges right for its inputs, by compiling again when one leaves them."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass

from ...hwconfigs.common.errors import NpulabError
from ...isa.program import Manifest
from ...isa.types import Array
from ...iss.simulator import Run
from ..validation.results import Validation
from . import ranges
from .frontend import Frontend

Arrays = Mapping[str, Array]
Saturated = Mapping[str, int]


@dataclass
class Refitter:
    frontend: Frontend
    # The least sizes of inputs for which the reference has passed the program.
    faintest: dict[str, float]
    is_from_zoo: bool  # its weights are random, so a synthetic input suits it as well as any
    manifest: Callable[[], Manifest]
    recompile: Callable[[], None]
    execute: Callable[[Arrays, bool], tuple[Run, Saturated]]  # with or without capturing tensors
    judge: Callable[[Arrays, Run], Validation]

    def _refit(self, inputs: Arrays, alone: bool = False) -> bool:
        if is_changed := self.frontend.refit(inputs, alone):
            self.faintest.clear()
            self.recompile()
        return is_changed

    def wants_calibrating(self, inputs: Arrays) -> bool:
        manifest = self.manifest()
        is_made_up = not self.frontend.has_samples and not self.is_from_zoo
        is_faint = ranges.faint(inputs, manifest.input_sizes, ranges.FAINT_FOR_A_JOB)
        return bool(manifest.quantizers and (is_made_up or is_faint))

    def _is_too_faint(self, inputs: Arrays) -> bool:
        """Asking the reference keeps a stream of loud and quiet inputs from compiling at each turn."""
        # The reference is of no help with a decision, as it lets a tie fall either way.
        if ranges.in_doubt(self.manifest(), inputs) and not self.frontend.has_users_ranges:
            return True
        if not ranges.may_be_coarse(self._usual, inputs):
            return False
        run, _ = self.execute(inputs, True)
        is_faint = ranges.faint(inputs, self._usual, ranges.FAINT_IN_FIXED_POINT)
        if not is_faint and not ranges.coarse_tensors(run):
            return False
        if self.judge(inputs, run).passed:
            self.faintest |= ranges.faint(inputs, self._usual, 1)
            return False
        return True

    @property
    def _usual(self) -> dict[str, float]:
        return self.manifest().input_sizes | self.faintest

    def in_range(self, inputs: Arrays, capture: bool) -> tuple[Run, Saturated]:
        """Runs, after compiling again for as long as that helps."""
        if self.wants_calibrating(inputs):
            self._refit(inputs, alone=True)
        elif ranges.no_switches(self.manifest(), inputs):
            self._refit(inputs)
        if self._is_too_faint(inputs):
            self._refit(inputs, alone=True)
        run, saturated = self.execute(inputs, capture)
        while saturated and self._refit(inputs):
            run, saturated = self.execute(inputs, capture)
        return run, saturated

    def rightly(self, inputs: Arrays) -> tuple[Run, Saturated]:
        """As `in_range`, and it is an error if the outputs are still wrong for want of range."""
        run, saturated = self.in_range(inputs, False)
        if not saturated or self.frontend.has_users_ranges:
            return run, saturated
        # No range holds an infinity. It may still move the outputs too little to count.
        run, saturated = self.execute(inputs, True)
        name, count = next(iter(saturated.items()))
        cause = (
            f"{count:,} value(s) of '{name}' saturate in any range. Cut before it with --outputs."
        )
        with suppress(NpulabError):  # the reference cannot run it
            if (validation := self.judge(inputs, run)).passed:
                return run, saturated
            cause = validation.cause
        raise NpulabError(f"{self.manifest().model}: {cause}")
