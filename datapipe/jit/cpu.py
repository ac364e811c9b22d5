"""What the processor that we compile for does well."""

import llvmlite.binding as llvm
from numba.core import codegen, config

_NAME = config.CPU_NAME or llvm.get_host_cpu_name()
_FEATURES = (codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES).split(",")

# AMD's processors before Zen 3 have pext and pdep, but take hundreds of cycles over them.
FAST_PEXT = "+bmi2" in _FEATURES and _NAME not in ("bdver4", "znver1", "znver2")
VECTOR_BITS = 512 if "+avx512f" in _FEATURES else 256 if "+avx2" in _FEATURES else 128
