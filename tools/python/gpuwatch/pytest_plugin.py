"""The markers ``no_gpu`` and ``gpu_memory``."""

from __future__ import annotations

import shlex
from collections.abc import Iterator
from typing import Any

import pytest

from ._library import Error, Library

_USAGE = 'gpuwatch: gpu_memory takes one size, as in @pytest.mark.gpu_memory("2GiB")'


class _Markers:
    def __init__(self) -> None:
        library = Library.loaded()
        # Loaded late it misses the driver's calls, so it could prove nothing.
        self._library = library if library and not library.loaded_late() else None
        self._setting_up: pytest.Item | None = None

    def _begin(self) -> None:
        if self._library:
            self._library.begin_span()

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> Iterator[None]:
        self._begin()
        self._setting_up = item
        yield
        self._setting_up = None

    @pytest.hookimpl(hookwrapper=True)
    def pytest_fixture_setup(self, fixturedef: Any) -> Iterator[None]:
        yield
        # Shared fixtures are set up first, and aren't charged to whichever test comes first.
        item = self._setting_up
        if item and fixturedef.scope != "function" and not item.get_closest_marker("no_gpu"):
            self._begin()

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
        marker = item.get_closest_marker("no_gpu") or item.get_closest_marker("gpu_memory")
        if not marker:
            return ""
        limit = [_size(marker)] if marker.name == "gpu_memory" else []
        if not self._library:
            command = shlex.join(["pytest", *item.config.invocation_params.args])
            raise Error(
                f"gpuwatch: {marker.name} can't be checked: this process isn't watched. Run:\n"
                f"  gpuwatch run {command}\n"
                "or on a machine with no GPU:\n"
                f"  gpuwatch run --simulate 16GiB {command}"
            )
        self._library.require_recording()
        return self._library.run("span", self._library.capture(), self._library.span(), *limit)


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
    config.pluginmanager.register(_Markers(), "gpuwatch-markers")
