"""All that touches numba or BLAS: compiling kernels, short vectors and threads."""
