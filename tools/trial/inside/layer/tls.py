"""Shows the layer the start of each HTTPS request, which it would otherwise see only encrypted.

Every HTTP client of Python's ends at these methods, so none of them needs a patch of its own.
"""

from __future__ import annotations

import ctypes
import errno
import os

from ..patching import around

TYPE_CHECKING = False  # importing `typing` would slow the start of every process
if TYPE_CHECKING:
    from typing import Any

_may_send = ctypes.CDLL(None).gpuwatch_layer_may_send


def _reset(*arguments: Any) -> None:
    raise ConnectionResetError(errno.ECONNRESET, os.strerror(errno.ECONNRESET))


def _send(send: Any, connection: Any, /, data: Any, *rest: Any, **options: Any) -> Any:
    start = memoryview(data).cast("B")[:16].tobytes() if len(data) else b""
    if start[:3].isupper() and not connection.server_side:
        # asyncio's connections encrypt in memory, and have no descriptor.
        file = connection.fileno() if hasattr(connection, "fileno") else -1
        whole, host = bytes(data), (connection.server_hostname or "a server").encode()
        if not _may_send(file, whole, ctypes.c_size_t(len(whole)), host):
            # A client may pass over the error, and wait for an answer.
            connection.read = connection.write = _reset
            _reset()
    return send(connection, data, *rest, **options)


def refuse_changing_requests(ssl: Any) -> None:
    for method in ["SSLSocket.send", "SSLSocket.write", "SSLObject.write"]:
        around(ssl, method)(_send)
