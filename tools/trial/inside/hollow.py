"""Gives a trial hollow weights in place of those that it would download.

A safetensors file is a header and then data, and the simulated GPU never looks at a weight's
values. So only the header is fetched, and the rest of the file is a hole. The file stays in the
private layer, because only what the real downloader has finished may join a cache.
"""

from __future__ import annotations

import concurrent.futures
import contextlib
import ctypes
import json
import os
import sys
from pathlib import Path
from typing import Any
from urllib.parse import urlparse

from . import hollow_use
from .notes import is_wanted, note
from .patching import around

LARGEST_HEADER = 100_000_000  # the format's own limit
# Small tensors of integers hold what a loader reads, such as positions or how weights are packed.
LARGEST_FETCHED = 16 << 10
LARGEST_UNANNOUNCED = 16 << 20
PASSING_STATUSES = (408, 429, *range(500, 600))
OTHER_WEIGHTS = (
    ".bin",
    ".ckpt",
    ".gguf",
    ".h5",
    ".msgpack",
    ".onnx",
    ".pt",
    ".pth",
    ".safetensors",
)
CAVEAT = (
    "Only the shapes of its weights were downloaded, so anything that it computed from them on the "
    "CPU is made up too. --download fetches the real ones."
)


def _request(hub: Any, method: str, url: str, headers: dict[str, str], follows: bool) -> Any:
    """Gives a context for the response, after the Hub client's own retries."""
    options = {"headers": headers, "timeout": 60, "retry_on_status_codes": PASSING_STATUSES}
    # huggingface_hub has used httpx since 1.0, and requests before.
    if stream := getattr(hub.utils, "http_stream_backoff", None):
        return stream(method, url, follow_redirects=follows, **options)
    return hub.utils.http_backoff(method, url, stream=True, allow_redirects=follows, **options)


def _is_final(hub: Any, error: Exception) -> bool:
    """Whether the real downloader would be refused too, and so would download nothing."""
    status = getattr(getattr(error, "response", None), "status_code", None)
    return bool(hub.constants.HF_HUB_OFFLINE or (status and status not in PASSING_STATUSES))


class _RemoteFile:
    def __init__(self, hub: Any, url: str, headers: dict[str, str]) -> None:
        self._hub = hub
        self._url = url
        self._headers = headers | {"Accept-Encoding": "identity"}
        self.takes_ranges = True

    def read(self, start: int, end: int) -> bytes:
        """Where a server ignores the range, this reads only a range at the file's start."""
        headers = self._headers | {"Range": f"bytes={start}-{end - 1}"}
        with _request(self._hub, "GET", self._url, headers, follows=True) as response:
            self._hub.utils.hf_raise_for_status(response)
            is_range = response.status_code == 206
            self.takes_ranges &= is_range
            if not is_range and start > 0:
                return b""
            data = bytearray()
            pieces = getattr(response, "iter_bytes", None) or response.iter_content
            for piece in pieces(1 << 16):
                data += piece
                if not is_range and len(data) >= end:
                    break
        if start + len(data) < end:
            raise OSError(f"the server sent only a part of {urlparse(self._url).path}")
        return bytes(data[: end - start])


def _write_hollow(remote: _RemoteFile, size: int, path: Path) -> None:
    data_start = 8 + int.from_bytes(remote.read(0, 8), "little")
    if data_start > min(size, LARGEST_HEADER):
        raise OSError(f"{path.name} on the server is not a safetensors file")
    header = remote.read(0, data_start)
    spans = [
        (data_start + start, data_start + end)
        for name, tensor in json.loads(header[8:]).items()
        if name != "__metadata__" and tensor["dtype"].startswith(("I", "U", "BOOL"))
        for start, end in [tensor["data_offsets"]]
        if remote.takes_ranges and 0 < end - start <= LARGEST_FETCHED
    ]
    path.parent.mkdir(parents=True, exist_ok=True)
    # Several ranks may write this file at once, so each writes its own copy and renames it.
    part = path.with_name(f"{path.name}.{os.getpid()}.incomplete")
    with part.open("wb") as file, concurrent.futures.ThreadPoolExecutor(8) as pool:
        file.write(header)
        for (start, _), data in zip(spans, pool.map(lambda span: remote.read(*span), spans)):
            file.seek(start)
            file.write(data)
        file.truncate(size)
    part.replace(path)


def _make_hollow(download: Any, repo_id: str, filename: str, options: dict[str, Any]) -> str | None:
    """Writes a hollow file, and gives its path.

    Gives None if the file is cached or the hub refuses, so that the real downloader answers.
    """
    hub = __import__("huggingface_hub")
    name = "/".join(filter(None, [options.get("subfolder"), filename]))
    revision = options.get("revision") or "main"
    cache = Path(options.get("cache_dir") or hub.constants.HF_HUB_CACHE).expanduser().resolve()
    repository = cache / ("models--" + repo_id.replace("/", "--"))
    url = hub.hf_hub_url(repo_id, name, revision=revision, endpoint=options.get("endpoint"))
    own_headers = hub.utils.build_hf_headers(token=options.get("token"))
    try:
        found = hub.get_hf_file_metadata(url, token=options.get("token"))
    except Exception as error:
        if _is_final(hub, error):
            return None
        with contextlib.suppress(hub.utils.LocalEntryNotFoundError):
            return str(download(repo_id, filename, **options | {"local_files_only": True}))
        with _request(hub, "HEAD", url, own_headers, follows=False):
            found = hub.get_hf_file_metadata(url, token=options.get("token"))
    cached = repository / "snapshots" / found.commit_hash / name
    if not options.get("force_download") and (
        cached.exists() or (repository / "blobs" / found.etag).exists()
    ):
        return None
    path = Path(options["local_dir"]).expanduser() / name if options.get("local_dir") else cached
    if not (path.exists() and path.stat().st_size == found.size):
        # The hub may redirect us to another server, which must not be given the user's token.
        at_hub = urlparse(found.location).netloc == urlparse(url).netloc
        headers = own_headers if at_hub else {}
        ctypes.CDLL(None).gpuwatch_layer_note_made_up()
        _write_hollow(_RemoteFile(hub, found.location, headers), found.size, path)
        hollow_use.from_hollow_files = True
        note("caveat", text=CAVEAT)
        note("hollow_download")
    if revision != found.commit_hash and path == cached:
        hub.file_download._cache_commit_hash_for_specific_revision(
            str(repository), revision, found.commit_hash
        )
    return str(path)


def _announce(name: str, size: int) -> None:
    if size > LARGEST_UNANNOUNCED or name.endswith(OTHER_WEIGHTS):
        note("download", name=name, bytes=size)


def hollow_hub_files(file_download: Any) -> None:
    @around(file_download, "hf_hub_download")
    def _hollow_or_real(download: Any, /, repo_id: str, filename: str, **options: Any) -> Any:
        may_be_hollow = (
            filename.endswith(".safetensors")
            and options.get("repo_type") in (None, "model")
            and not (options.get("local_files_only") or options.get("dry_run"))
            and is_wanted("hollow")
        )
        try:
            hollow = _make_hollow(download, repo_id, filename, options) if may_be_hollow else None
        except Exception as error:
            if _is_final(sys.modules["huggingface_hub"], error):
                raise
            # A library would take one of the Hub's own errors as a reason to fetch another format.
            raise RuntimeError(
                f"gpuwatch couldn't read the header of {filename} in {repo_id}. Try again later, "
                f"or add --download to fetch the whole file. The error was: {error}"
            ) from None
        return hollow or download(repo_id, filename, **options)

    @around(file_download, "_download_to_tmp_and_move")
    def _announced(fetch: Any, /, *arguments: Any, **options: Any) -> Any:
        _announce(options.get("filename", ""), options.get("expected_size") or 0)
        return fetch(*arguments, **options)


def announce_torch_hub(hub: Any) -> None:
    @around(hub, "urlopen")
    def _(urlopen: Any, /, *arguments: Any, **options: Any) -> Any:
        response = urlopen(*arguments, **options)
        with contextlib.suppress(TypeError):  # a server needn't give the size
            name = Path(urlparse(response.url).path).name
            _announce(name, int(response.headers["Content-Length"]))
        return response
