"""What every kind of machine states about itself."""

from collections.abc import Callable
from typing import NamedTuple

from ..costs import Machine
from ..table import EXTERNAL, Duty


class Engine(NamedTuple):
    """A unit with a queue of its own. It runs one instruction at a time, beside the other engines."""

    name: str
    duties: tuple[Duty, ...]
    # From the moment that it is free again to its instruction's signal.
    latency_cycles: Callable[[Machine], int] = lambda machine: 0

    @property
    def is_external(self) -> bool:
        """Whether it uses an external channel, which all cores share."""
        return all(duty in EXTERNAL for duty in self.duties)


class Kind(NamedTuple):
    engines: tuple[Engine, ...]  # of two that can start in one cycle, the earlier goes first
    capacities: tuple[str, ...]  # the keys that a compiled program needs to be no smaller
    resources: tuple[str, ...]  # the keys that --what-if doubles

    def engine_for(self, duty: Duty) -> int:
        return next(number for number, engine in enumerate(self.engines) if duty in engine.duties)
