"""Lets the usual downloaders work after a run has made-up data, and lists what they have finished.

Only the listed files join their real caches: see Overlay::KeepDownloads.
"""

from __future__ import annotations

import contextlib
import ctypes
import functools
import os
import re
import weakref
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from urllib.parse import urlparse

from ..patching import around, patch

_PATHS_INFO = re.compile(r"/api/\w+/([^/]+/){1,2}paths-info(/|$)")


@contextlib.contextmanager
def _fetching() -> Iterator[None]:
    """What this thread sends meanwhile is a request for a file, and holds no result."""
    count = ctypes.CDLL(None).gpuwatch_layer_count_fetches
    count(1)
    try:
        yield
    finally:
        count(-1)


def _finished(*paths: str | Path) -> None:
    with open(os.environ["GPUWATCH_LAYER"] + "/.work/downloads", "ab", buffering=0) as listed:
        for path in map(Path, paths):
            whole = path.parent.resolve() / path.name
            listed.write(b"%d %s\0" % (path.lstat().st_mtime_ns, bytes(whole)))


def is_read(request: Any) -> bool:
    """For a request of the Hub's client, which asks about some files by a POST."""
    path = urlparse(str(request.url)).path
    if request.method in ("GET", "HEAD"):
        return "/xet-write-token" not in path
    return request.method == "POST" and bool(_PATHS_INFO.search(path))


def before_hub_requests(http: Any, context: Callable[[Any], Any]) -> None:
    """Has the Hub's client send each request within `context(request)`."""
    sessions: weakref.WeakSet[Any] = weakref.WeakSet()

    def send(plain: Callable[..., Any], request: Any, **options: Any) -> Any:
        with context(request):
            return plain(request, **options)

    @around(http, "get_session")
    def _(get_session: Any) -> Any:
        session = get_session()
        if session not in sessions:
            sessions.add(session)
            session.send = functools.partial(send, session.send)
        return session


def follow_hub_requests(http: Any) -> None:
    before_hub_requests(http, lambda it: _fetching() if is_read(it) else contextlib.nullcontext())


def follow_hub_files(file_download: Any) -> None:
    @around(file_download, "hf_hub_download")
    def _(download: Any, /, *arguments: Any, **options: Any) -> Any:
        path = download(*arguments, **options)
        # A cache has the contents in blobs/, a link to them in snapshots/, and branches in refs/.
        if isinstance(path, str) and not options.get("local_dir") and os.path.islink(path):
            blob = Path(path).resolve()
            branches = (ref for ref in blob.parent.parent.glob("refs/**/*") if ref.is_file())
            _finished(blob, path, *branches)
        return path


def follow_torch_hub(hub: Any) -> None:
    @around(hub, "download_url_to_file")
    def _(download: Any, /, url: str, dst: str, *arguments: Any, **options: Any) -> None:
        with _fetching():
            download(url, dst, *arguments, **options)
        if Path(hub.get_dir(), "checkpoints").resolve() == Path(dst).resolve().parent:
            _finished(dst)


def follow_torchvision(utils: Any) -> None:
    patch(utils, "download_url", _fetching())
