"""The places where the user's code calls a module, and what a change there would have to know."""

from __future__ import annotations

import itertools
import os
import sys
from types import CodeType, FrameType
from typing import Any

sites: dict[tuple[CodeType, int], dict[str, Any]] = {}


def add(frame: FrameType, module: Any, is_outermost: bool) -> dict[str, Any]:
    code = frame.f_code
    site = sites.get((code, frame.f_lasti))
    if site is None:
        torch, end = sys.modules["torch"], None
        if sys.version_info >= (3, 11):
            _, line, _, column = next(
                itertools.islice(code.co_positions(), frame.f_lasti // 2, None)
            )
            end = [line, column]
        site = sites[code, frame.f_lasti] = {
            "file": os.path.abspath(code.co_filename),
            "line": frame.f_lineno,
            "end": end,
            "outermost": is_outermost,
            "has_parts": next(module.children(), None) is not None,
            "sequence": len(module) if type(module) is torch.nn.Sequential else 0,
            "makes_graph": False,
            "gets_gradient": False,
        }
    return site
