"""Numba's compiler, cut down to turning a function into LLVM's code. This is most of the first run's wait."""

import functools
from collections.abc import Callable
from typing import Any

from numba import types
from numba.core import compiler, typed_passes, untyped_passes
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler_machinery import PassManager, register_pass
from numba.core.lowering import Lower
from numba.core.registry import cpu_target
from numba.core.typing import Context

_resolved: dict[tuple[Any, ...], Any] = {}


class _Typing(Context):
    """Numba's own typing context, but it remembers calls: each one tries dozens of signatures."""

    def __init__(self) -> None:
        self.__dict__ = cpu_target.typing_context.__dict__

    def resolve_function_type(self, func: Any, args: Any, kws: Any) -> Any:
        if kws or not isinstance(func, types.Function):
            return super().resolve_function_type(func, args, kws)
        key = func, *args
        if key not in _resolved:
            _resolved[key] = super().resolve_function_type(func, args, kws)
        return _resolved[key]


class _Lower(Lower):
    def lower_binop(self, resty: Any, expr: Any, op: Any) -> Any:
        """Numba's would type each operation again."""
        context, typing, wanted = self.context, _Typing(), self.fndesc.calltypes[expr]
        function = typing.resolve_value_type(op)
        operands = [
            context.cast(self.builder, self.loadvar(operand.name), self.typeof(operand.name), kind)
            for operand, kind in zip((expr.lhs, expr.rhs), wanted.args, strict=True)
        ]
        emit = context.get_function(function, typing.resolve_function_type(function, wanted.args, {}))
        return context.cast(self.builder, emit(self.builder, operands), wanted.return_type, resty)


@register_pass(mutates_CFG=True, analysis_only=False)
class _Lowering(typed_passes.NativeLowering):
    _name, lowering_class = "datapipe_lowering", _Lower


class _Translator(compiler.CompilerBase):
    """It leaves out the passes for closures, `with`, array expressions and dead branches."""

    def define_pipelines(self) -> list[PassManager]:
        passes = PassManager("datapipe")
        for one in (
            untyped_passes.TranslateByteCode,
            untyped_passes.FixupArgs,
            untyped_passes.IRProcessing,
            untyped_passes.GenericRewrites,
            untyped_passes.ReconstructSSA,
            typed_passes.NopythonTypeInference,
            typed_passes.PreLowerStripPhis,
            typed_passes.IRLegalization,
            _Lowering,
            typed_passes.NoPythonBackend,
        ):
            passes.add_pass(one)
        passes.finalize()
        return [passes]


class _OptimisedOnce(JITCodeLibrary):
    """Numba's own goes over the code three times, in search of references that it need not count."""

    def _optimize_functions(self, ll_module: Any) -> None:
        ll_module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        passes, builder = self._codegen._module_pass_manager()
        passes.run(self._final_module, builder)


class KernelCompiler(_Translator):
    def __init__(self, typing: Any, target: Any, _: None, *others: Any) -> None:
        library = _OptimisedOnce(target.codegen(), "kernel")
        library.enable_object_caching()
        super().__init__(_Typing(), target, library, *others)


class _Unoptimised(_OptimisedOnce):
    """It links nothing in, since a function would be copied once for each level of its callers. See `link`."""

    def add_ir_module(self, ir_module: Any) -> None:
        for function in ir_module.functions:
            if not function.is_declaration and "alwaysinline" not in function.attributes:
                function.attributes.add("noinline")
                function.attributes.alignstack = 64  # Otherwise vectors spill to slots that straddle cache lines.
        super().add_ir_module(ir_module)

    def finalize(self) -> None:
        self._finalized = True


@functools.cache
def translate(function: Callable[..., Any], arguments: tuple[Any, ...], inlined: bool, returns: Any = None) -> Any:
    flags = compiler.Flags()
    flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
    flags.error_model, flags.forceinline = "numpy", inlined
    target = cpu_target.target_context
    library = _Unoptimised(target.codegen(), function.__qualname__)
    return compiler.compile_extra(_Typing(), target, function, arguments, returns, flags, {}, library, _Translator)


def link(context: Any, translated: Any) -> None:
    """Give the function that is being lowered a translated one, and after it all that this calls."""
    context.add_linking_libs(dict.fromkeys([translated.library, *translated.library._linking_libraries]))
