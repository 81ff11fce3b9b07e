"""Which source files a kernel depends on.

numba discards a cached kernel when the kernel's own file changes. But steps and constants from
other files are compiled into it too, so its cache has to depend on all that its module imports.
"""

import hashlib
import re
import sys
from functools import cache
from pathlib import Path

_IMPORT = re.compile(r"^from ([\w.]+) import (\([^)]*|.*)", re.MULTILINE)


@cache
def sources_digest(module: str) -> str:
    """Hash a module, and each that it imports from its own package, directly or not."""
    found, waiting = dict[str, bytes](), [module]
    while waiting:
        if (name := waiting.pop()) not in found:
            found[name], imported = _read(name)
            waiting += imported
    return hashlib.sha256(b"".join(found[name] for name in sorted(found))).hexdigest()


@cache
def _read(module: str) -> tuple[bytes, list[str]]:
    """Return a module's hash, and the modules of its package that it has imported."""
    text, named = Path(sys.modules[module].__file__ or "").read_text("utf-8"), []
    for source, names in _IMPORT.findall(text):
        if source.partition(".")[0] == module.partition(".")[0]:
            named += [source, *(f"{source}.{name}" for name in re.findall(r"\w+", names))]
    return hashlib.sha256(text.encode()).digest(), [each for each in named if each in sys.modules]
