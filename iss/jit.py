"""Numba's decorators, with a disk cache that notices a change in any file the kernels use."""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any, TypeVar, cast

import llvmlite
import numba
from numba.core.compiler_lock import global_compiler_lock
from numba.extending import register_jitable

from ..hwconfigs.collector import collector_paused
from ..isa import costs
from .kernel_builds import chosen_build
from .kernel_cache import KernelFiles, usable_folder

Function = TypeVar("Function", bound=Callable[..., Any])
# Widening an argument saves compiling its callee a second time.
as_int: Callable[[Any], int] = cast(Any, numba.int64)
_OPTIONS = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


@cache
def variant() -> str:
    return chosen_build(cache_folder())


@cache
def cache_folder() -> Path:
    # Numba looks only at the file of the function it caches, so the folder stands for the rest.
    digest = hashlib.sha256(
        f"{numba.__version__} {llvmlite.__version__} {costs.Machine._fields}".encode()
    )
    here, isa = Path(__file__).parent, Path(costs.__file__).parent
    names = ("compression", "costs", "table", "types")
    shared = (*(isa / f"{name}.py" for name in names), *isa.glob("kinds/*.py"))
    for path in sorted((*here.rglob("*.py"), *shared)):
        source = path.read_bytes()
        if (
            b"from .jit import" in source
            or path.parent != here
            or path.name in ("jit.py", "records.py")
        ):
            digest.update(source)
    return usable_folder(digest.hexdigest()[:16])


@contextmanager
def _numba_settings(**settings: Any) -> Iterator[None]:
    """Numba's settings are global, and the user's own code may rely on them."""
    before = {name: getattr(numba.config, name) for name in settings}
    vars(numba.config).update(settings)
    try:
        yield
    finally:
        vars(numba.config).update(before)


@contextmanager
def _compiling() -> Iterator[None]:
    """Shortens the first run. The kernels are vectorized by hand, and need none of LLVM's costlier passes."""
    level = type(numba.config.OPT)(1)
    with collector_paused(), _numba_settings(OPT=level, LOOP_VECTORIZE=0, SLP_VECTORIZE=0):
        yield


def _files_of(kernel: Any) -> KernelFiles:
    stem = f"{Path(kernel.py_func.__code__.co_filename).stem}.{kernel.__name__}"
    return KernelFiles(Path(kernel.stats.cache_path), stem)


def entry(function: Function, build: str = "any") -> Function:
    """A kernel that Python calls. It is cached on disk for its `build`, and releases the GIL."""
    with global_compiler_lock, _numba_settings(CACHE_DIR=str(cache_folder() / build)):
        kernel = numba.njit(cache=True, nogil=True, **_OPTIONS)(function)
    compile_, files = kernel.compile, _files_of(kernel)

    def compile_or_load(signature: Any) -> Any:
        with global_compiler_lock, _compiling():
            if not files.are_whole():
                files.discard()
            misses = sum(kernel.stats.cache_misses.values())
            try:
                result = compile_(signature)
            except OSError:  # it compiled, and the disk is too full to keep the result
                return compile_(signature)
            if sum(kernel.stats.cache_misses.values()) > misses:
                files.seal()
            return result

    kernel.compile = compile_or_load
    return cast(Function, kernel)


def entry_of_build(function: Function) -> Function:
    """As `entry`, for what calls the micro-kernels."""
    return entry(function, variant())


def inner(function: Function) -> Function:
    """A function that only kernels call. Each layer of callers compiles it again, so keep them few."""
    # Left unsaid, `forceinline` would be inherited from the caller.
    return cast(Function, register_jitable(forceinline=False, **_OPTIONS)(function))


def inline(function: Function) -> Function:
    """As `inner`, for what an innermost loop calls: a real call would pass its vectors through memory."""
    return cast(Function, register_jitable(forceinline=True, **_OPTIONS)(function))


def needs_compiling(kernel: Any) -> bool:
    return not kernel.signatures and not _files_of(kernel).are_whole()


def register_costs(module: ModuleType) -> None:
    """Lets kernels call the plain functions of a module in `isa`."""
    for cost in vars(module).values():
        if isinstance(cost, FunctionType) and cost.__module__ == module.__name__:
            inner(cost)


register_costs(costs)
