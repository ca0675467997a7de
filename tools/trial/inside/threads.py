"""Notes a thread that dies for lack of GPU memory, which leaves the exit status at 0."""

from __future__ import annotations

import threading
from typing import Any

from .notes import note
from .patching import around


def note_deaths(torch: Any) -> None:
    @around(threading, "excepthook")
    def _(report: Any, death: Any) -> None:
        if isinstance(death.exc_value, torch.cuda.OutOfMemoryError):
            note("thread_ran_out")
        report(death)
