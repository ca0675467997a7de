"""Keeps the bytecode of installed packages in gpuwatch's own folder, from one run to the next.

uv installs packages without it, and the layer would throw it away. PyTorch would then be compiled
again in every trial. Python checks each file against its source, so a stale one does no harm.
"""

from __future__ import annotations

import os
import sys

from ..patching import around, patch

TYPE_CHECKING = False  # importing `typing` would slow the start of every process
if TYPE_CHECKING:
    from typing import Any


def keep(importlib: Any) -> None:
    folder = os.path.dirname(os.environ.get("GPUWATCH_SIMULATED", "")) + "/../.bytecode"

    # Importing source.py for this would slow the start of every process.
    def is_installed(path: Any) -> bool:
        return isinstance(path, str) and ("/site-packages/" in path or "/dist-packages/" in path)

    def place(path: Any) -> Any:
        is_lacking = is_installed(path) and path.endswith(".pyc") and not os.path.exists(path)
        return f"{folder}/{path}" if is_lacking else path

    def moved(old: Any) -> Any:
        return lambda self, path, *data, **how: old(self, place(path), *data, **how)

    patch(importlib, "SourceFileLoader.get_data", moved)
    patch(importlib, "SourceFileLoader.set_data", moved)

    @around(importlib, "SourceFileLoader.get_code")
    def _(get_code: Any, loader: Any, fullname: str) -> Any:
        # Many containers set PYTHONDONTWRITEBYTECODE, to keep such files out of their own folders.
        own = sys.dont_write_bytecode and importlib.cache_from_source(loader.path)
        if not own or place(own) == own:
            return get_code(loader, fullname)
        sys.dont_write_bytecode = False
        try:
            return get_code(loader, fullname)
        finally:
            sys.dont_write_bytecode = True
