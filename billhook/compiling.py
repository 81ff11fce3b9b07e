"""Compile a kernel with numba, keep it on disk where that is possible, and say when it is slow."""

import logging
from collections.abc import Callable
from typing import Any

from numba import njit
from numba.core import event

_kernels: list[Any] = []


def compiled(**options: Any) -> Any:
    """Return a decorator for a kernel that Python calls. By default it releases the GIL."""
    options = {"nogil": True, "no_cfunc_wrapper": True} | options

    def decorate(function: Callable[..., Any]) -> Any:
        try:
            _kernels.append(njit(cache=True, **options)(function))
        except RuntimeError:  # No folder can be written, so each process compiles for itself.
            _kernels.append(njit(**options)(function))
        return _kernels[-1]

    return decorate


class _Notice(event.Listener):
    """It hears of real compiles only. One or two may be for a rare path; three are a first run."""

    heard = 0

    def on_start(self, happening: Any) -> None:
        if happening.data["dispatcher"] in _kernels:
            self.heard += 1
            if self.heard == 3:
                logging.getLogger("billhook").warning(
                    "Compiling the model's kernels, which takes about half a minute. They are kept "
                    "for later runs, unless no folder is writable; NUMBA_CACHE_DIR names one."
                )

    def on_end(self, happening: Any) -> None:
        pass


event.register("numba:compile", _Notice())
