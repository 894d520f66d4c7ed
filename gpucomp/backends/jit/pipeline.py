"""Numba's compiler with less to do, which halves the first run of a command."""

from typing import Any

import llvmlite.binding as llvm
from numba.core import compiler, typed_passes
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler_machinery import register_pass

from gpucomp.backends.jit.inference import Inference
from gpucomp.backends.jit.lowering import LeanLower


class _KernelLibrary(JITCodeLibrary):
    """Numba simplifies each function in full, and then the whole module simplifies it again."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout
        passes = llvm.create_new_module_pass_manager()
        passes.add_sroa_pass()
        passes.add_instruction_combine_pass()
        passes.add_simplify_cfg_pass()
        passes.add_refprune_pass()
        passes.run(module, self._codegen._pass_builder())


class _HelperLibrary(_KernelLibrary):
    """A helper is optimised and turned into machine code only as a part of its kernels."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


@register_pass(mutates_CFG=True, analysis_only=False)
class _Typing(typed_passes.NopythonTypeInference):
    _name = "gpucomp_typing"

    def run_pass(self, state: Any) -> bool:
        state.typingctx = Inference(context := state.typingctx)
        try:
            return bool(super().run_pass(state))
        finally:
            state.typingctx = context


@register_pass(mutates_CFG=True, analysis_only=False)
class _Lowering(typed_passes.BaseNativeLowering):
    _name = "gpucomp_lowering"
    lowering_class = LeanLower

    def run_pass(self, state: Any) -> bool:
        library = _HelperLibrary if state.flags.no_cpython_wrapper else _KernelLibrary
        state.library = library(state.targetctx.codegen(), state.func_id.func_qualname)
        if library is _KernelLibrary:
            state.library.enable_object_caching()
            return bool(super().run_pass(state))
        state.flags.no_compile = True
        super().run_pass(state)
        # An entry point is only a key to a helper, so any distinct built-in method will do.
        state["cr"] = lowered = state["cr"]._replace(cfunc=[].clear)
        state.targetctx.insert_user_function(lowered.cfunc, lowered.fndesc, [state.library])
        return True


class LeanCompiler(compiler.CompilerBase):
    def define_pipelines(self) -> list[Any]:
        own = {typed_passes.NopythonTypeInference: _Typing, typed_passes.NativeLowering: _Lowering}
        pipeline = compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)
        pipeline.passes = [
            (own.get(step, step), name)
            for step, name in pipeline.passes
            if step is not typed_passes.NopythonRewrites  # It fuses whole-array expressions.
        ]
        pipeline.finalize()
        return [pipeline]
