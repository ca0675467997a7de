"""Finds the imports that a warm process may make in advance, by watching a cold trial make them.

They are the script's first imports of libraries, up to the point where its own code changes
something that an import could see, or an import does something that a forked copy can't share.
"""

from __future__ import annotations

import builtins
import contextlib
import ctypes
import os
import stat
import sys
import threading
from collections.abc import Callable
from types import ModuleType
from typing import Any

from .imports import when_imported
from .notes import note
from .source import is_users

# A module's name, and the names that are taken from it.
Import = tuple[str, tuple[str, ...]]
_COMPILER = "torch._dynamo"


def _is_users(module: object) -> bool:
    file = vars(module).get("__file__") if isinstance(module, ModuleType) else None
    return isinstance(file, str) and is_users(file)


def _stage() -> object:
    """What an import could see, and the program could have changed."""
    libraries = [
        (name, isinstance(module, ModuleType) and hash(tuple(map(id, vars(module).values()))))
        for name, module in list(sys.modules.items())
        if not _is_users(module)
        and not name.startswith(("__main__", "__mp_main__", str(__package__)))
    ]
    written = ctypes.CDLL(None).gpuwatch_layer_files_written()
    return dict(os.environ), os.getcwd(), [*sys.path], [*sys.meta_path], libraries, written


def unshareable() -> object:
    """What forked copies would lose, or would have to share with each other."""
    descriptors = []
    for number in os.listdir("/proc/self/fd"):
        with contextlib.suppress(OSError):
            descriptors += [] if stat.S_ISCHR(os.fstat(int(number)).st_mode) else [number]
    with open("/proc/self/maps") as maps:
        has_used_gpu = os.environ["GPUWATCH_SIMULATED"] in maps.read()
    # `fix` may edit the user's modules and files of settings, so they must be read afresh.
    users = {id(module) for module in list(sys.modules.values()) if _is_users(module)}
    settings = getattr(sys.modules.get(f"{__package__}.settings"), "found", {}).get("settings", [])
    return descriptors, has_used_gpu, threading.active_count(), users, [*settings]


class _Arguments(list[str]):
    """Stands for sys.argv, to notice a library that reads the command while it is imported."""

    were_read = False

    def __getitem__(self, index: Any) -> Any:
        self.were_read |= index != 0 and index != slice(None, 1)
        return super().__getitem__(index)

    def __iter__(self) -> Any:
        self.were_read = True
        return super().__iter__()

    def __contains__(self, word: object) -> bool:
        self.were_read = True
        return super().__contains__(word)


def _watch_imports(watch: Callable[[Import, Callable[[], Any]], Any]) -> Callable[[], None]:
    """Gives `watch` each absolute import by the user's code, to make. The result stops that."""
    plain, is_on = builtins.__import__, True

    def __import__(
        name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
    ) -> Any:
        caller = sys._getframe().f_back
        if is_on and level == 0 and caller and is_users(caller.f_code.co_filename):
            wanted = name, tuple(fromlist or ())
            return watch(wanted, lambda: plain(name, globals, locals, fromlist, level))
        return plain(name, globals, locals, fromlist, level)

    def stop() -> None:
        nonlocal is_on
        is_on = False
        if builtins.__import__ is __import__:
            builtins.__import__ = plain

    builtins.__import__ = __import__
    return stop


def _is_library(name: str) -> bool:
    package = name.partition(".")[0]
    if package in sys.modules:
        return not _is_users(sys.modules[package])
    specs = (it.find_spec(package, None) for it in sys.meta_path if hasattr(it, "find_spec"))
    spec = next(filter(None, specs), None)
    return bool(spec and spec.origin and not (spec.has_location and is_users(spec.origin)))


class _Learner:
    def __init__(self) -> None:
        self._safe: list[Import] = []
        self._stop = _watch_imports(self._watch)
        self._left = _stage()
        self._variables = dict(os.environ)
        when_imported(_COMPILER, self._add_compiler)

    def _add(self, wanted: Import) -> None:
        self._safe.append(wanted)
        if "torch" in sys.modules:
            note("preloadable", imports=self._safe)

    def _watch(self, wanted: Import, make: Callable[[], Any]) -> Any:
        name, parts = wanted
        has_it = name in sys.modules and set(parts) <= set(
            getattr(sys.modules[name], "__dict__", ())
        )
        if has_it or not _is_library(name):
            return make()
        if _stage() != self._left:
            self._stop()
            return make()
        before, arguments = unshareable(), sys.argv
        sys.argv = watched = _Arguments(arguments)
        try:
            module = make()
        except BaseException:
            self._stop()
            raise
        finally:
            is_safe = sys.argv is watched and not watched.were_read and watched == arguments
            if sys.argv is watched:
                arguments[:], sys.argv = list.copy(watched), arguments
        if is_safe and unshareable() == before:
            self._add(wanted)
            self._left, self._variables = _stage(), dict(os.environ)
        else:
            self._stop()
        return module

    def _add_compiler(self, _: object) -> None:
        """The first optimizer imports it, which takes half as long as PyTorch itself."""
        changed = {name for name, _ in os.environ.items() ^ self._variables.items()}
        # It sets this one itself.
        changed.discard("TORCHINDUCTOR_CACHE_DIR")
        has_torch = any(name.partition(".")[0] == "torch" for name, _ in self._safe)
        if has_torch and not any("TORCH" in name or "TRITON" in name for name in changed):
            self._add((_COMPILER, ()))


def learn(_: object) -> None:
    # Only the script's own process can be warm.
    if os.environ.pop("GPUWATCH_TRIAL_LEARNER") == str(os.getppid()):
        _Learner()


def check(preloaded: list[Import]) -> None:
    """In a warm trial, notes if an edit or an option has the script prepare for one of these."""
    waiting = {it for it in preloaded if it != (_COMPILER, ())}

    def watch(wanted: Import, make: Callable[[], Any]) -> Any:
        if wanted in waiting:
            waiting.discard(wanted)
            if _stage() != start:
                note("warm_start_differs")
                waiting.clear()
        if not waiting:
            stop()
        return make()

    stop = _watch_imports(watch)
    start = _stage()
