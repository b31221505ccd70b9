"""From a kernel's Python to its machine code.

Numba types each function and gives its LLVM IR, and LLVM then optimizes all of them as one module.
Numba's own pipeline would optimize a function, and generate its code, again for each layer of its callers.
"""

from collections.abc import Callable
from functools import cache
from typing import Any
from unittest.mock import patch

import numba
import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import compiler
from numba.core.codegen import CodeLibrary
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from numba.core.typing import templates
from numba.extending import (
    infer_getattr,
    lower_builtin,
    lower_getattr_generic,
    models,
    register_model,
)
from numba.np import arrayobj

from .abi import SYMBOL, lay_out
from .hosts import target_machine
from .jit import MARKED

_WORD = ir.IntType(64)
_FROM_THE_SYSTEM = ("sched_yield",)
_typing, _target = cpu_target.typing_context, cpu_target.target_context
_modules: dict[Any, str] = {}  # all IR so far; a kernel keeps what it calls
_inlined: set[str] = set()


class _Fields(types.Type):
    """A named tuple from Python. It stays where `lay_out` put it, so a call passes just its address."""

    def __init__(self, value: Any) -> None:
        self.places = dict(zip(value._fields, _places(value), strict=True))
        self._key = tuple(self.places.items())
        super().__init__(type(value).__name__)

    @property
    def key(self) -> Any:
        return self._key


def _places(values: tuple[Any, ...]) -> list[tuple[int, Any]]:
    """Each value's first word, and its type."""
    places, words = [], list[int]()
    for value in values:
        kind = numba.typeof(value) if isinstance(value, np.ndarray) else types.int64
        places.append((len(words), _Fields(value) if isinstance(value, tuple) else kind))
        lay_out(value, words)
    return places


def _value_at(builder: Any, words: Any, offset: int, kind: Any) -> Any:
    address = builder.gep(words, [_WORD(offset)], inbounds=True)
    if isinstance(kind, _Fields):
        return address
    value = builder.load(builder.bitcast(address, _target.get_value_type(kind).as_pointer()))
    value.set_metadata("invariant.load", builder.module.add_metadata([]))
    return value


@register_model(_Fields)
class _FieldsModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _WORD.as_pointer())


@infer_getattr
class _FieldTypes(templates.AttributeTemplate):
    key = _Fields

    def generic_resolve(self, fields: _Fields, name: str) -> Any:
        return fields.places[name][1] if name in fields.places else None


@lower_getattr_generic(_Fields)
def _field(_context: Any, builder: Any, fields: _Fields, words: Any, name: str) -> Any:
    return _value_at(builder, words, *fields.places[name])


class _Collector(CodeLibrary):
    """A library that only keeps the IR that it is given."""

    def add_ir_module(self, module: Any) -> None:
        _modules[module] = str(module)

    def add_linking_library(self, library: Any) -> None:
        if library not in _modules:  # one of Numba's own functions, such as `min`
            # Asking also makes it link what it calls.
            if library.has_dynamic_globals:
                raise ValueError(f"{library.name} holds an address of this process")
            _modules[library] = library.get_llvm_str()

    def _unused(self, *_: Any) -> None:
        raise NotImplementedError

    finalize = get_function = get_llvm_str = get_asm_str = _unused


def _index_from_the_start(context: Any, builder: Any, kind: Any, index: Any, _size: Any) -> Any:
    """No kernel counts from an array's end, and Numba has no flag that spares each access the test."""
    return context.cast(builder, index, kind, types.intp)


@cache
def _lowered(function: Callable[..., Any], kinds: tuple[Any, ...]) -> Any:
    flags = compiler.Flags()
    flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
    flags.error_model, flags.nrt = "numpy", False
    library = _Collector(_target.codegen(), function.__name__)
    with patch.object(arrayobj, "fix_integer_index", _index_from_the_start):
        result = compiler.compile_extra(_typing, _target, function, kinds, None, flags, {}, library)
    if MARKED[function]:
        _inlined.add(result.fndesc.mangled_name)
    return result


def _call(builder: Any, callee: Any, values: Any) -> Any:
    return _target.call_internal_no_propagate(builder, callee.fndesc, callee.signature, values)[1]


def _widened(kind: Any) -> Any:
    return types.int64 if isinstance(kind, types.Integer) else types.unliteral(kind)


@cache
def _register(function: Callable[..., Any]) -> None:
    @templates.infer_global(function)
    class Typed(templates.AbstractTemplate):
        def generic(self, kinds: Any, named: Any) -> Any:
            return None if named else _lowered(function, tuple(map(_widened, kinds))).signature

    @lower_builtin(function, types.VarArg(types.Any))
    def called(_context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _call(builder, _lowered(function, signature.args), values)


def _entry(function: Callable[..., Any], arguments: tuple[Any, ...], count: int) -> str:
    """The C function `kernel(words, ...)`, with `count` integers after the words."""
    places = _places(arguments)
    callee = _lowered(function, (*(kind for _, kind in places), *[types.int64] * count))
    module = _target.create_module(SYMBOL)
    entry = ir.Function(
        module, ir.FunctionType(_WORD, [_WORD.as_pointer(), *[_WORD] * count]), SYMBOL
    )
    builder, (words, *numbers) = ir.IRBuilder(entry.append_basic_block()), entry.args
    result = _call(builder, callee, [*(_value_at(builder, words, *at) for at in places), *numbers])
    builder.ret(_target.cast(builder, result, callee.signature.return_type, types.int64))
    return str(module)


@global_compiler_lock
def machine_code(function: Callable[..., Any], arguments: tuple[Any, ...], count: int) -> bytes:
    """An object file, for arguments of the same types as these."""
    for marked in MARKED:
        _register(marked)
    whole, machine = binding.parse_assembly(_entry(function, arguments, count)), target_machine()
    for text in _modules.values():
        whole.link_in(binding.parse_assembly(text))
    for each in (*whole.functions, *whole.global_variables):
        if not each.is_declaration and each.name != SYMBOL:
            each.linkage = "internal"
        if each.name in _inlined:
            each.add_function_attribute("alwaysinline")
    # The kernels are vectorized by hand, and need none of LLVM's costlier passes.
    options = binding.create_pipeline_tuning_options(speed_level=1)
    options.loop_vectorization = options.slp_vectorization = options.loop_unrolling = False
    passes = binding.create_pass_builder(machine, options)
    passes.getModulePassManager().run(whole, passes)
    for needed in (each.name for each in whole.functions if each.is_declaration):
        if not needed.startswith("llvm.") and needed not in _FROM_THE_SYSTEM:
            raise ValueError(f"{function.__name__} calls {needed}, which only Numba can supply")
    return bytes(machine.emit_object(whole))
