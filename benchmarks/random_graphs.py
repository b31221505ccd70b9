"""Validates seeded random graphs, each on two random meshes whose outputs must agree.

Usage: python benchmarks/random_graphs.py [COUNT [FIRST_SEED [OTHERS]]]
With OTHERS as 1, the machines are a matrix machine, and a mesh with an output pipeline and a real memory.
"""

import logging
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from support.graphs import check_random_graph, check_random_graph_on_other_kinds  # noqa: E402


def main(count: int = 2000, first: int = 0, others: int = 0) -> int:
    logging.disable(logging.WARNING)
    failures = 0
    for seed in range(first, first + count):
        try:
            (check_random_graph_on_other_kinds if others else check_random_graph)(seed)
        except Exception as error:
            failures += 1
            print(f"seed {seed}: {type(error).__name__}: {str(error)[:400]}", flush=True)
    print(f"{count - failures} passed, {failures} failed")
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
