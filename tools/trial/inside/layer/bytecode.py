"""Keeps the bytecode of installed packages in gpuwatch's own folder, from one run to the next.

uv installs packages without it, and the layer would throw it away. PyTorch would then be compiled
again in every trial. Python checks each file against its source, so a stale one does no harm.
"""

from __future__ import annotations

import os

from ..patching import patch

TYPE_CHECKING = False  # importing `typing` would slow the start of every process
if TYPE_CHECKING:
    from typing import Any


def keep(importlib: Any) -> None:
    folder = os.path.dirname(os.environ.get("GPUWATCH_SIMULATED", "")) + "/../.bytecode"

    def place(path: Any) -> Any:
        installed = isinstance(path, str) and path.endswith(".pyc") and "-packages/" in path
        return f"{folder}/{path}" if installed and not os.path.exists(path) else path

    def moved(old: Any) -> Any:
        return lambda self, path, *data, **how: old(self, place(path), *data, **how)

    patch(importlib, "SourceFileLoader.get_data", moved)
    patch(importlib, "SourceFileLoader.set_data", moved)
