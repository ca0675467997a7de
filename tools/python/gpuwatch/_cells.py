"""Which cell each of IPython's made-up file names stands for."""

from __future__ import annotations

import json
import linecache
import sys
import traceback
from typing import Any


class Cells:
    def __init__(self, shell: Any) -> None:
        # IPython 7, which Colab has, keeps no such map. There the running cell is on the stack.
        self._numbers: dict[str, int] = dict(getattr(shell.compile, "_filename_map", {}))
        for frame, _ in traceback.walk_stack(sys._getframe()):
            if frame.f_globals is shell.user_global_ns and frame.f_code.co_name == "<module>":
                self._numbers.setdefault(frame.f_code.co_filename, shell.execution_count)
        cache = shell.compile.cache

        def cache_and_note(code: str, number: int = 0, *more: Any, **options: Any) -> str:
            name: str = cache(code, number, *more, **options)
            self._numbers[name] = number
            return name

        shell.compile.cache = cache_and_note

    def as_json(self) -> str:
        cells = {
            name: {"number": number, "source": [_clean(line) for line in linecache.getlines(name)]}
            for name, number in self._numbers.items()
            if number
        }
        return json.dumps(cells)


def _clean(line: str) -> str:
    return line.rstrip("\n").encode(errors="replace").decode()
