"""What the searches of one model share: between equal layers, and between machines that differ in few keys."""

from collections.abc import Callable, Hashable
from typing import Any, TypeVar

from ...isa.costs import Machine
from ...isa.resources import resources_of
from ...isa.table import Duty

Value = TypeVar("Value")
_OUTSIDE_THE_ARRAY = dict.fromkeys(
    (
        *("l2m_size", "unpack_bytes", "l2m_results", "read_rate", "write_rate", "dram"),
        *("cores", "launch_cycles", "sparsity", "weight_compression", "unfinished_sums"),
        *(key for key in Machine._fields if key.startswith(("ext_", "core_link_"))),
    ),
    0,
)


def array_only(machine: Machine) -> Machine:
    """The machine without the keys that play no part on chip."""
    port = machine.l2m_port_bytes if resources_of(machine).l2m_port.use(Duty.store) else 0
    return machine._replace(**_OUTSIDE_THE_ARRAY, l2m_port_bytes=port)


class Recent:
    """Results by key. Past so many, the oldest is forgotten."""

    def __init__(self, most: int) -> None:
        self.most, self.results = most, dict[Hashable, Any]()

    def get(self, key: Hashable, compute: Callable[[], Value]) -> Value:
        if key not in self.results:
            if len(self.results) >= self.most:
                del self.results[next(iter(self.results))]
            self.results[key] = compute()
        return self.results[key]


class SearchCache:
    """A job owns one, so it dies with the model. It changes no result."""

    def __init__(self) -> None:
        # More than a large model has unlike nests, yet little for a sweep's worker to hold.
        self.candidates = Recent(256)
        self.contenders = Recent(4)  # each for a machine, at any size of L2M
        self.fused = Recent(2)  # each for an array
        self.ladders = Recent(4)  # each for a machine with flash, at any size of L2M
        self.uses = Recent(2)  # each for a sequence of nests

    def __reduce__(self) -> tuple[Any, ...]:
        return SearchCache, ()
