"""Finds the imports that a warm process may make in advance, by watching a cold trial make them.

They are the script's first imports of libraries, up to the point where its own code changes
something that an import could see, or an import does something that a forked copy can't share.
"""

from __future__ import annotations

import ast
import atexit
import builtins
import contextlib
import ctypes
import functools
import gc
import os
import re
import stat
import sys
import threading
from collections.abc import Callable
from types import ModuleType
from typing import Any

from .imports import when_imported
from .launchers import hand_on
from .notes import note
from .source import in_package, is_stub, is_users, tree_of

# A module's name, and the names that are taken from it.
Import = tuple[str, tuple[str, ...]]
_COMPILER = "torch._dynamo"
_VARIABLE = "GPUWATCH_TRIAL_LEARNER"


@functools.cache
def _own_package() -> str:
    """The installed package that a command such as `trl` starts, or that the script is in."""
    script = sys.argv[0] if os.path.isfile(sys.argv[0]) else ""
    if is_stub(script) and (tree := tree_of(script)):
        names = [it.module or "" for it in tree.body if isinstance(it, ast.ImportFrom)]
        return "".join(names[-1:]).partition(".")[0]
    return in_package(script).partition("/")[0]


def _is_programs(file: str) -> bool:
    """The command's own package counts, since it often starts CUDA as it is imported."""
    return is_users(file) or in_package(file).partition("/")[0] == (_own_package() or None)


def _is_own(module: object) -> bool:
    file = vars(module).get("__file__") if isinstance(module, ModuleType) else None
    return isinstance(file, str) and _is_programs(file)


def _is_imported(module: object) -> bool:
    """Whether an import made it. A program may also put a module of its own making in place."""
    spec = vars(module).get("__spec__") if isinstance(module, ModuleType) else None
    return spec is not None and sys.modules.get(spec.name) is module


class _Stage:
    """What an import could see, and the program could have changed."""

    def __init__(self) -> None:
        written = ctypes.CDLL(None).gpuwatch_layer_files_written()
        self._process = dict(os.environ), os.getcwd(), [*sys.path], [*sys.meta_path], written
        self._libraries = {
            name: self._contents(name, module)
            for name, module in list(sys.modules.items())
            if not _is_own(module)
            and not name.startswith(("__main__", "__mp_main__", str(__package__)))
        }

    @staticmethod
    def _contents(name: str, module: object) -> int:
        things = list(vars(module).items()) if isinstance(module, ModuleType) else []
        return hash(
            tuple(
                id(it)
                for part, it in things
                if not issubclass(type(it), ModuleType)
                or sys.modules.get(f"{name}.{part}") is not it
            )
        )

    def has_changed(self) -> bool:
        """A library that imports more of itself when it is called doesn't change it."""
        now = _Stage()
        added = now._libraries.keys() - self._libraries.keys()
        return not (
            now._process == self._process
            and self._libraries.items() <= now._libraries.items()
            and all(_is_imported(sys.modules[name]) for name in added)
        )


def unshareable() -> object:
    """What forked copies would lose, or would have to share with each other."""
    descriptors = []
    for number in os.listdir("/proc/self/fd"):
        with contextlib.suppress(OSError):
            descriptors += [] if stat.S_ISCHR(os.fstat(int(number)).st_mode) else [number]
    with open("/proc/self/maps") as maps:
        has_used_gpu = os.environ["GPUWATCH_SIMULATED"] in maps.read()
    # `fix` may edit the user's modules and files of settings, so they must be read afresh.
    users = {id(module) for module in list(sys.modules.values()) if _is_own(module)}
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
    """Gives `watch` each absolute import by the program's code, to make. The result stops that."""
    plain, is_on = builtins.__import__, True

    def __import__(
        name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
    ) -> Any:
        caller = sys._getframe().f_back
        if is_on and level == 0 and caller and _is_programs(caller.f_code.co_filename):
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
        return not _is_own(sys.modules[package])
    specs = (it.find_spec(package, None) for it in sys.meta_path if hasattr(it, "find_spec"))
    spec = next(filter(None, specs), None)
    return bool(spec and spec.origin and not (spec.has_location and _is_programs(spec.origin)))


def end_quickly() -> None:
    """For the command's own process, after which nothing runs. Python would spend a second or two
    collecting the libraries' objects as it exits."""
    atexit.register(gc.freeze)


class _Learner:
    def __init__(self, in_child: bool) -> None:
        self._in_child = in_child
        self._safe: list[Import] = []
        self._stop = _watch_imports(self._watch)
        self._left = _Stage()
        self._variables = dict(os.environ)
        when_imported(_COMPILER, self._add_compiler)

    def _add(self, wanted: Import) -> None:
        self._safe.append(wanted)
        if "torch" in sys.modules:
            note("preloadable", start={"imports": self._safe, "in_child": self._in_child})

    def _watch(self, wanted: Import, make: Callable[[], Any]) -> Any:
        name, parts = wanted
        has_it = name in sys.modules and set(parts) <= set(
            getattr(sys.modules[name], "__dict__", ())
        )
        if has_it or not _is_library(name):
            return make()
        if self._left.has_changed():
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
            self._left, self._variables = _Stage(), dict(os.environ)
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
    """Only the command's own process can be warm, or the one that it starts as a launcher."""
    parent, _, command = os.environ.pop(_VARIABLE).partition(" ")
    # A shell script that ends by starting Python may be edited itself, and must then run again.
    is_command = re.fullmatch(r"python[\d.t]*", command) or command == os.path.basename(sys.argv[0])
    if parent == str(os.getppid()) and (is_command or not command):
        if command:
            hand_on(_VARIABLE, str(os.getpid()))
        _Learner(in_child=not command)
        end_quickly()


def check(preloaded: list[Import]) -> None:
    """In a warm trial, notes if an edit or an option has the script prepare for one of these."""
    waiting = {it for it in preloaded if it != (_COMPILER, ())}
    start: _Stage

    def watch(wanted: Import, make: Callable[[], Any]) -> Any:
        nonlocal start
        if wanted not in waiting:
            return make()
        waiting.discard(wanted)
        if start.has_changed():
            note("warm_start_differs")
            waiting.clear()
        if not waiting:
            stop()
            return make()
        module = make()
        # A library that loads its parts lazily may have kept one more name by now.
        start = _Stage()
        return module

    stop = _watch_imports(watch)
    start = _Stage()  # after the line above, which itself changes a module
