"""Marks the functions that are compiled to machine code. Only compiling them imports Numba."""

from collections.abc import Callable
from types import FunctionType, ModuleType
from typing import Any, TypeVar, cast

import numpy as np

from ...isa import costs

Function = TypeVar("Function", bound=Callable[..., Any])
as_int: Callable[[Any], int] = cast(Any, np.int64)
MARKED: dict[Callable[..., Any], bool] = {}  # and whether each must be inlined


def inner(function: Function) -> Function:
    """A function that kernels may call. Its integer arguments are widened to 64 bits. It cannot raise, or index from an array's end."""
    MARKED[function] = False
    return function


def inline(function: Function) -> Function:
    """As `inner`, for what an innermost loop calls: a real call would pass its vectors through memory."""
    MARKED[function] = True
    return function


def register_costs(module: ModuleType) -> None:
    """Lets kernels call the plain functions of a module in `isa`."""
    for cost in vars(module).values():
        if isinstance(cost, FunctionType) and cost.__module__ == module.__name__:
            inner(cost)


register_costs(costs)
