"""Writes down when the blocks at the peak were read, and takes a census there if it is asked to."""

from __future__ import annotations

import atexit
import ctypes
import os
import sys
import threading
from typing import Any

from . import notes
from .notes import note
from .patching import around
from .simulator import FindLine, library, shared
from .source import is_users

_FIELDS = ("address", "bytes", "made", "before", "line", "after")


class Reads(ctypes.Structure):
    _fields_ = [(name, ctypes.c_int64) for name in _FIELDS]


class Moment(ctypes.Structure):
    _fields_ = [
        *((name, ctypes.c_int64) for name in ("time", "end", "peak_bytes", "count")),
        ("blocks", ctypes.POINTER(Reads)),
    ]


_lines: dict[tuple[str, int, str], int] = {}
_reads_are_hidden = False


def _find_line() -> int:
    # A backward pass has a thread of its own, while the main one waits at the user's line.
    frame = sys._getframe().f_back or sys._current_frames().get(threading.main_thread().ident or 0)
    while frame and not is_users(frame.f_code.co_filename):
        frame = frame.f_back
    if not frame:
        return 0
    line = frame.f_code.co_filename, frame.f_lineno, frame.f_code.co_name
    return _lines.setdefault(line, len(_lines) + 1)


_line_finder = FindLine(_find_line)


def _moment() -> Any:
    library.gpuwatchMoment.restype = ctypes.POINTER(Moment)
    return library.gpuwatchMoment().contents


def take_census() -> None:
    ctypes.PyDLL(None).gpuwatch_answer_census()


def _write() -> None:
    shared.find_line = FindLine()
    moment = _moment()
    if os.getpid() == notes.main_pid and moment.peak_bytes:
        blocks = [] if _reads_are_hidden else moment.blocks[: moment.count]
        note(
            "lifetimes",
            time=moment.time,
            end=moment.end,
            peak_bytes=moment.peak_bytes,
            blocks=[[getattr(block, name) for name in _FIELDS] for block in blocks],
            lines=list(_lines),
        )


def _hide_reads_after(module: Any, method: str) -> None:
    @around(module, method)
    def _(original: Any, /, *arguments: Any, **options: Any) -> Any:
        global _reads_are_hidden
        _reads_are_hidden = True
        return original(*arguments, **options)


def notice_triton(compiler: Any) -> None:
    """Its kernels, which torch.compile makes too, read tensors without any operator."""
    _hide_reads_after(compiler, "CompiledKernel.__init__")


def _await_census() -> None:
    shared.census_at_bytes = int(os.environ.get("GPUWATCH_TRIAL_CENSUS_AT", "0"))
    shared.find_line = _line_finder if shared.census_at_bytes else FindLine()


def start(torch: Any) -> None:
    _hide_reads_after(torch, "cuda.CUDAGraph.replay")
    notes.starters.append(_await_census)
    notes.start_trial()
    atexit.register(_write)
