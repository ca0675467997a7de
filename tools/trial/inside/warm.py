"""Imports a script's libraries once, and then runs each trial in a forked copy of this process.

Most of a short trial is its imports. preloading.py has found those that may be made in advance, and
tools/trial/supervisor.cc is the other side.
"""

from __future__ import annotations

import ctypes
import json
import os
import signal
import socket
import struct
import sys
import time

from . import notes, preloading
from .launchers import hand_on

_SET_PARENT_DEATH_SIGNAL = 1
_VARIABLE = "GPUWATCH_TRIAL_SERVER"


def _preload(imports: list[preloading.Import]) -> bool:
    """Gives whether this process can still be copied."""
    before = preloading.unshareable()
    try:
        for name, parts in imports:
            __import__(name, fromlist=parts)
    except Exception:
        return False
    return preloading.unshareable() == before


def _command_of(request: bytes) -> list[str]:
    return [os.fsdecode(word) for word in request.split(b"\0")[1:-1]]


def _take_arguments(command: list[str], first: list[str]) -> None:
    """A command ends with this process's arguments. The words before those must not change."""
    own = sys.argv[1:]
    fixed = len(first) - len(own)
    if fixed < 1 or first[fixed:] != own or command[:fixed] != first[:fixed]:
        notes.note("warm_start_differs")
        os._exit(0)
    whole = getattr(sys, "orig_argv", sys.argv)
    vars(sys)["orig_argv"] = whole[: len(whole) - len(own)] + command[fixed:]
    sys.argv[1:] = command[fixed:]


def _become_trial(request: bytes, standard_input: int, supervisor: int) -> None:
    while os.getppid() != supervisor:
        time.sleep(0.001)
    ctypes.CDLL(None).prctl(_SET_PARENT_DEATH_SIGNAL, signal.SIGKILL)
    os.setpgid(0, 0)
    os.dup2(standard_input, 0)
    os.close(standard_input)
    os.environ.update(json.loads(request.partition(b"\0")[0]))
    if os.environ["GPUWATCH_SPILL"]:
        ctypes.CDLL(None).gpuwatch_spill()
    sys.path_importer_cache.clear()
    notes.start_trial()


def serve(_: object) -> None:
    """Returns only in a copy. If this process ends before it is warm, the trial starts cold."""
    supervisor, requests, births, start = json.loads(os.environ.pop(_VARIABLE))
    for number in requests, births:
        os.set_inheritable(number, False)
    if start["in_child"]:
        start |= {"in_child": False, "parent": os.getpid()}
        hand_on(_VARIABLE, json.dumps([supervisor, requests, births, start]), (requests, births))
        return
    preloading.end_quickly()
    imports = [(name, tuple(parts)) for name, parts in start["imports"]]
    first = b""
    with socket.socket(fileno=requests) as line, open(births, "wb", buffering=0) as told:
        if os.getppid() != start.get("parent", supervisor) or not _preload(imports):
            os._exit(0)
        sys.stdout.flush()
        told.write(struct.pack("i", 0))
        while True:
            request, descriptors = socket.recv_fds(line, 1 << 20, 1)[:2]
            if not request:
                os._exit(0)
            first = first or request
            # The copy is made an orphan, so that the supervisor adopts it, and learns how it ends.
            if between := os.fork():
                os.close(descriptors[0])
                os.waitpid(between, 0)
            elif copy := os.fork():
                told.write(struct.pack("i", copy))
                os._exit(0)
            else:
                break
    _become_trial(request, descriptors[0], supervisor)
    _take_arguments(_command_of(request), _command_of(first))
    preloading.check(imports)
