"""Functions that exist only inside the kernels that call them.

Numba optimises and assembles every function on its own, and then again inside each caller, so a hot loop made of small
named functions takes many seconds to compile. A part is only translated; its kernel optimises it, once.
"""

import functools
from collections.abc import Callable
from typing import Any

from numba import types
from numba.core import compiler
from numba.core.codegen import JITCodeLibrary
from numba.core.registry import cpu_target
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin


class _Unoptimised(JITCodeLibrary):
    def add_ir_module(self, ir_module: Any) -> None:
        for function in ir_module.functions:
            if not function.is_declaration and "alwaysinline" not in function.attributes:
                function.attributes.add("noinline")
                function.attributes.alignstack = 64  # Otherwise vectors spill to slots that straddle cache lines.
        super().add_ir_module(ir_module)

    def _optimize_functions(self, ll_module: Any) -> None:
        ll_module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


@functools.cache
def translate(function: Callable[..., Any], arguments: tuple[Any, ...], inlined: bool, returns: Any = None) -> Any:
    flags = compiler.Flags()
    flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
    flags.error_model, flags.forceinline = "numpy", inlined
    typing, target = cpu_target.typing_context, cpu_target.target_context
    library = _Unoptimised(target.codegen(), function.__qualname__)
    return compiler.compile_extra(typing, target, function, arguments, returns, flags, {}, library=library)


def register_part(function: Callable[..., Any], *, inlined: bool) -> None:
    """Let compiled code call `function`, with positional arguments."""

    class Template(AbstractTemplate):
        key = staticmethod(function)

        def generic(self, args: Any, kws: Any) -> Any:
            return None if kws else translate(function, tuple(map(types.unliteral, args)), inlined).signature

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        result = translate(function, signature.args, inlined)
        context.add_linking_libs([result.library])
        return context.call_internal(builder, result.fndesc, signature, values)

    infer_global(function, types.Function(Template))
    lower_builtin(function, types.VarArg(types.Any))(lower)
