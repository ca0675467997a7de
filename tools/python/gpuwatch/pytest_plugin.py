"""The markers ``no_gpu`` and ``gpu_memory``."""

from __future__ import annotations

import shlex
import sys
from collections.abc import Iterator
from typing import Any

import pytest

from ._library import Error, Library

_USAGE = 'gpuwatch: gpu_memory takes one size, as in @pytest.mark.gpu_memory("2GiB")'


class _Unwatched:
    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_call(self, item: pytest.Item) -> None:
        if marker := _marker(item):
            start = (
                ["python", "-m", "pytest"] if sys.argv[0].endswith("__main__.py") else ["pytest"]
            )
            command = shlex.join([*start, *item.config.invocation_params.args])
            pytest.fail(
                f"gpuwatch: {marker.name} can't be checked: this process isn't watched. Run:\n"
                f"  gpuwatch run {command}\n"
                "or on a machine with no GPU:\n"
                f"  gpuwatch run --simulate 16GiB {command}",
                pytrace=False,
            )


class _Watched:
    def __init__(self, library: Library) -> None:
        self._library = library
        self._setting_up: pytest.Item | None = None

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> Iterator[None]:
        self._library.begin_span()
        self._setting_up = item
        yield
        self._setting_up = None

    @pytest.hookimpl(hookwrapper=True)
    def pytest_fixture_setup(self, fixturedef: Any) -> Iterator[None]:
        yield
        # Shared fixtures are set up first, and aren't charged to whichever test comes first.
        item = self._setting_up
        if item and fixturedef.scope != "function" and not item.get_closest_marker("no_gpu"):
            self._library.begin_span()

    # After the test has run, and only if it raised nothing.
    @pytest.hookimpl(trylast=True)
    def pytest_runtest_call(self, item: pytest.Item) -> None:
        try:
            violation = self._judge(item)
        except Error as error:
            violation = str(error)
        if violation:
            pytest.fail(violation.rstrip(), pytrace=False)

    def _judge(self, item: pytest.Item) -> str:
        marker = _marker(item)
        if not marker:
            return ""
        limit = [_size(marker)] if marker.name == "gpu_memory" else []
        self._library.require_recording()
        return self._library.run("span", self._library.capture(), self._library.span(), *limit)


def _marker(item: pytest.Item) -> pytest.Mark | None:
    return item.get_closest_marker("no_gpu") or item.get_closest_marker("gpu_memory")


def _size(marker: pytest.Mark) -> str:
    sizes = [*marker.args, *marker.kwargs.values()]
    if len(sizes) != 1 or type(sizes[0]) not in (str, int):
        raise Error(_USAGE)
    return sizes[0] if isinstance(sizes[0], str) else f"{sizes[0]}B"


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "no_gpu: fail if the test uses a GPU")
    config.addinivalue_line(
        "markers", "gpu_memory(size): fail if the test peaks above a size, such as '2GiB', on a GPU"
    )
    library = Library.loaded()
    # Loaded late it misses the driver's calls, so it could prove nothing.
    hooks = _Watched(library) if library and not library.loaded_late() else _Unwatched()
    config.pluginmanager.register(hooks, "gpuwatch-markers")
