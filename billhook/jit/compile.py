"""The decorators that compile a function with numba.

A *kernel* is called from Python, and is kept on disk where a folder can be written. A *step* is
called only from kernels, allocates nothing, and is inlined into them.
"""

import logging
from collections.abc import Callable
from typing import Any

from numba import njit

from billhook.jit.numba_internals import KERNEL_OPTIONS, STEP_OPTIONS, on_compile, stamp_cache
from billhook.jit.sources import sources_digest

Scalar = Any
"""A number inside a kernel, where numba settles its width and Python's types do not apply."""

_FIRST_RUN_COMPILES = 3
"""One or two compiles may be for a rare path. This many mean that nothing is cached."""

_kernels: list[Any] = []
_compiles = 0


def compiled(**options: Any) -> Any:
    """Return a decorator for a kernel. By default the kernel releases the GIL."""
    options = {"nogil": True} | KERNEL_OPTIONS | options

    def decorate(function: Callable[..., Any]) -> Any:
        try:
            dispatcher = njit(cache=True, **options)(function)
        except RuntimeError:  # No folder can be written, so each process compiles for itself.
            dispatcher = njit(**options)(function)
        else:
            stamp_cache(dispatcher, sources_digest(function.__module__))
        _kernels.append(dispatcher)
        return dispatcher

    return decorate


def _announce(dispatcher: Any) -> None:
    global _compiles
    if dispatcher in _kernels:
        _compiles += 1
        if _compiles == _FIRST_RUN_COMPILES:
            logging.getLogger("billhook").warning(
                "Compiling the model's kernels, which takes about a minute. They are kept "
                "for later runs, unless no folder is writable; NUMBA_CACHE_DIR names one."
            )


on_compile(_announce)

# Sums may be reordered so that they vectorise, but NaN keeps its meaning: it marks a missing value.
_FAST: dict[str, Any] = {"error_model": "numpy", "fastmath": {"reassoc", "contract", "nsz", "arcp"}}
_EXACT: dict[str, Any] = {"error_model": "numpy", "fastmath": False}

kernel: Any = compiled(**_FAST)
step: Any = njit(**_FAST | STEP_OPTIONS)

exact_kernel: Any = compiled(**_EXACT)
exact_step: Any = njit(**_EXACT | STEP_OPTIONS)
"""For a loop over rows, whose last bits would otherwise depend on how many rows it is given."""

brief_kernel: Any = compiled(**_EXACT, nogil=False)
"""An exact kernel that keeps the GIL. A prediction would wait longer to get it back."""
