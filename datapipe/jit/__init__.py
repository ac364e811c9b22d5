"""What kernels are made of: the compiler's flags and cache, bit operations, and vectors."""
