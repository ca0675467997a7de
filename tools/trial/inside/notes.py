"""Tells `fit` what a process saw, as lines of JSON in the trial's folder."""

from __future__ import annotations

import json
import os
from collections.abc import Callable

FOLDER = os.environ["GPUWATCH_TRIAL"]

# The process that imported PyTorch, and not one that the program has forked from it since.
main_pid = os.getpid()
# These are called again in a copy that warm.py has made for a trial.
starters: list[Callable[[], None]] = []


def start_trial() -> None:
    global main_pid
    main_pid = os.getpid()
    # What the warm process noted went with the files of an earlier trial.
    for text, keys in _doubts.items():
        if keys:
            note("doubt", text=text)
    for start in starters:
        start()


def note(kind: str, **facts: object) -> None:
    # One write to a file that is open for appending, so that the lines of processes don't mix.
    with open(os.path.join(FOLDER, "notes"), "ab", buffering=0) as file:
        file.write(json.dumps({"kind": kind, "pid": os.getpid(), **facts}).encode() + b"\n")


_said: set[str] = set()


def note_once(kind: str, **facts: object) -> None:
    key = repr((kind, facts))
    if key not in _said:
        _said.add(key)
        note(kind, **facts)


_doubts: dict[str, set[object]] = {}


def doubt(text: str, key: object = None) -> None:
    """Keeps the verdict from being a yes. `text` is a clause that says what wasn't seen.

    It is noted at once, and not at exit, since a process may end without running any more code.
    """
    if not _doubts.setdefault(text, set()):
        note("doubt", text=text)
    _doubts[text].add(key)


def settle(text: str, key: object = None) -> None:
    """Takes a doubt back. It stands while any other key has the same text."""
    if _doubts.get(text) == {key}:
        note("settled", text=text)
    _doubts.get(text, set()).discard(key)


def is_wanted(help: str) -> bool:
    """Whether this trial is to be given that help. tools/trial/variables.h lists the kinds."""
    return help in os.environ.get("GPUWATCH_TRIAL_HELP", "").split(",")
