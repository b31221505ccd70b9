"""Chooses the points to time, where a space is too large for all of them.

Optuna's TPE proposes. A machine's area needs no timing, so a proposal that cannot win, or has been
timed, gives way to the nearest point that can. The same seed and results give the same points, so a search resumes.
"""

import random
import warnings
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from math import asinh, inf
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, IntDistribution

from .designs import Design, best_of
from .goals import Objective
from .space import Point, Space

_FOR_THE_FRONT = 0.3  # of the budget. The rest goes to the goal.
_LEAST_BATCH, _BATCHES = 4, 25
_MOST_VISITS = 3000  # on the way to the nearest point that can win
_SHORTFALL_WEIGHT = 3  # missing a constraint by 1% is as bad as 3% of the goal
_CANDIDATE = "candidate"


@contextmanager
def _quietly() -> Iterator[None]:
    level = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings(
                "ignore", module="optuna|npulab", message=".*(experimental|deprecated)"
            )
            yield
    finally:
        optuna.logging.set_verbosity(level)


def _in_percent(cost: float) -> float:
    """Like a logarithm, so that differences are shares, but for either sign."""
    return asinh(1e9 * cost)


class _Proposer:
    """Optuna sees a number by its rank among the key's values, and a word as a category."""

    def __init__(
        self, space: Space, costs: Callable[[Design], list[float]], count: int, seed: int
    ) -> None:
        sampler = optuna.samplers.TPESampler(seed=seed, multivariate=True, group=True)
        self.study = optuna.create_study(sampler=sampler, directions=["minimize"] * count)
        self.space, self.costs, self.count = space, costs, count
        self.candidates = CategoricalDistribution(range(len(space.candidates)))

    def _axes(self, candidate: int) -> Iterator[tuple[str, BaseDistribution, list[int]]]:
        for key, values in self.space.candidates[candidate].values.items():
            order, name = _ranked(tuple(values)), f"{candidate}.{key}"
            if isinstance(values[0], str):
                yield name, CategoricalDistribution(range(len(values))), order
            else:
                yield name, IntDistribution(0, len(values) - 1), order

    def ask(self) -> Point:
        trial = self.study.ask({_CANDIDATE: self.candidates})
        candidate, places = trial.params[_CANDIDATE], []
        for name, kind, order in self._axes(candidate):
            if isinstance(kind, IntDistribution):
                places.append(order[trial.suggest_int(name, kind.low, kind.high)])
            else:
                places.append(order[trial.suggest_categorical(name, range(len(order)))])
        self.study.tell(trial, state=optuna.trial.TrialState.FAIL)  # another may be timed instead
        return Point(candidate, tuple(places))

    def tell(self, design: Design) -> None:
        candidate, places = design.point
        params: dict[str, Any] = {_CANDIDATE: candidate}
        kinds: dict[str, BaseDistribution] = {_CANDIDATE: self.candidates}
        for (name, kind, order), place in zip(self._axes(candidate), places, strict=True):
            params[name], kinds[name] = order.index(place), kind
        values = self.costs(design) if design.runs else [1e9] * self.count
        self.study.add_trial(
            optuna.trial.create_trial(params=params, distributions=kinds, values=values)
        )


@cache
def _ranked(values: tuple[Any, ...]) -> list[int]:
    return sorted(range(len(values)), key=values.__getitem__)


class Search:
    def __init__(
        self,
        space: Space,
        area_at: Callable[[Point], float],
        judge: Callable[[list[Point]], list[Design]],
        seed: int,
    ) -> None:
        """`area_at` is infinite for a point that is known to be of no use."""
        self.space, self.area_at, self.judge = space, cache(area_at), judge
        self.random, self.designs, self.taken = random.Random(seed), list[Design](), set[Point]()

    def _neighbours(self, point: Point) -> list[Point]:
        found, lists = [], self.space.candidates[point.candidate].values.values()
        for axis, (values, place) in enumerate(zip(lists, point.places, strict=True)):
            order = _ranked(tuple(values))
            rank = order.index(place)
            for other in (
                order if isinstance(values[0], str) else order[max(0, rank - 1) : rank + 2]
            ):
                found.append(
                    point._replace(places=(*point.places[:axis], other, *point.places[axis + 1 :]))
                )
        self.random.shuffle(found)
        return found

    def _nearest(self, start: Point, below: float | None) -> Point | None:
        """That is not yet taken, and whose area is `below`. It leaves its candidate only if that has none."""
        others = [n for n in range(len(self.space.candidates)) if n != start.candidate]
        corners = (
            Point(n, tuple(_ranked(tuple(v))[0] for v in self.space.candidates[n].values.values()))
            for n in others
        )
        for first in (start, *corners):
            queue, seen = deque([first]), {first}
            while queue and len(seen) - len(queue) < _MOST_VISITS + len(self.taken):
                point = queue.popleft()
                if point not in self.taken and (below is None or self.area_at(point) < below):
                    return point
                fresh = [each for each in self._neighbours(point) if each not in seen]
                seen.update(fresh)
                queue.extend(fresh)
        return None

    def _spend(
        self, proposer: _Proposer, until: int, batch: int, limit: Callable[[], float | None]
    ) -> None:
        for design in self.designs:
            proposer.tell(design)
        while len(self.taken) < until:
            points, below = list[Point](), limit()
            while len(points) < batch and len(self.taken) < until:
                if (point := self._nearest(proposer.ask(), below)) is None:
                    until = 0
                    break
                points.append(point)
                self.taken.add(point)
            for design in self.judge(points):
                self.designs.append(design)
                proposer.tell(design)

    def run(self, budget: int, goal: Objective, objectives: Sequence[Objective]) -> list[Design]:
        def for_goal(design: Design) -> list[float]:
            return [_in_percent(design.cost(goal)) + _SHORTFALL_WEIGHT * design.shortfall]

        def for_front(design: Design) -> list[float]:
            penalty = _SHORTFALL_WEIGHT * design.shortfall
            return [_in_percent(o.sign * design.joint(o.figure)) + penalty for o in objectives]

        def least_area() -> float:
            best = best_of(self.designs, goal) if goal == Objective("area_mm2", 1) else None
            return self.area_at(best.point) if best else inf

        def proposer(costs: Callable[[Design], list[float]], count: int) -> _Proposer:
            return _Proposer(self.space, costs, count, self.random.getrandbits(32))

        batch = max(_LEAST_BATCH, budget // _BATCHES)
        with _quietly():
            self._spend(
                proposer(for_front, len(objectives)),
                int(_FOR_THE_FRONT * budget),
                batch,
                lambda: inf,
            )
            self._spend(proposer(for_goal, 1), budget, batch, least_area)
            # Once no point is left that could be better, the rest fills in the front.
            self._spend(proposer(for_front, len(objectives)), budget, batch, lambda: inf)
            if not self.designs:  # no point can meet the constraints, so show by how much they miss
                self._spend(proposer(for_goal, 1), budget, batch, lambda: None)
        return sorted(self.designs, key=lambda design: design.point)
