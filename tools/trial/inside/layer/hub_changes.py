"""Skips every call that would change something on the Hugging Face Hub.

Apart from the uploads, a call is known to be one by its first request that isn't a read.
"""

from __future__ import annotations

import concurrent.futures
import contextlib
import contextvars
import ctypes
import inspect
from typing import Any

from ..patching import around
from .downloads import before_hub_requests, is_read

# Libraries use what these return, and they would first ask about a repository that was never made.
_UPLOADS = ("create_repo", "create_commit", "upload_file", "upload_folder", "upload_large_folder")

_is_in_call = contextvars.ContextVar("is_in_call", default=False)
_never_made: set[str] = set()


class _WouldChange(BaseException):
    """It isn't an Exception, so that the client neither retries nor wraps it."""


def stop_changing_requests(http: Any) -> None:
    """Outside a call of HfApi's, such a request is refused as any other client's is."""

    def check(request: Any) -> Any:
        if _is_in_call.get() and not is_read(request):
            raise _WouldChange
        return contextlib.nullcontext()

    before_hub_requests(http, check)


def _say_skipped(call: Any, name: str) -> None:
    text = f"{name} on the Hugging Face Hub for {call.__name__}"
    ctypes.CDLL(None).gpuwatch_layer_refuse(text.encode())


def _skip_if_changing(call: Any, /, *arguments: Any, **options: Any) -> Any:
    if _is_in_call.get():
        return call(*arguments, **options)
    token = _is_in_call.set(True)
    try:
        return call(*arguments, **options)
    except _WouldChange:
        names = (it for it in (options.get("repo_id"), *arguments) if isinstance(it, str))
        _say_skipped(call, next(names, "your account"))
        return None
    finally:
        _is_in_call.reset(token)


def skip_changing_calls(hub: Any) -> None:
    def skip_upload(call: Any, api: Any, /, repo_id: str = "", *_: Any, **options: Any) -> Any:
        _say_skipped(call, repo_id)
        url = f"{api.endpoint}/{repo_id if '/' in repo_id else f'nobody/{repo_id}'}"
        result = hub.RepoUrl(url, endpoint=api.endpoint)
        _never_made.add(result.repo_id)
        if call.__name__ != "create_repo":
            result = hub.CommitInfo(f"{hub.constants.ENDPOINT}/a/b/commit/0", "", "", "0")
        future: concurrent.futures.Future[Any] = concurrent.futures.Future()
        future.set_result(result)
        return future if options.get("run_as_future") else result

    for name, method in list(vars(hub.HfApi).items()):
        if inspect.isfunction(method) and not name.startswith("_"):
            around(hub, f"HfApi.{name}")(skip_upload if name in _UPLOADS else _skip_if_changing)
            # The module has most of them as functions too, bound before we came.
            if inspect.ismethod(vars(hub).get(name)):
                setattr(hub, name, getattr(vars(hub)[name].__self__, name))


def find_no_model_card(repocard: Any) -> None:
    """Before an upload, libraries ask the repository for its card. They expect it to have none."""

    @around(repocard, "hf_hub_download")
    def _(download: Any, /, repo_id: str, *arguments: Any, **options: Any) -> Any:
        if repo_id in _never_made:
            raise __import__("huggingface_hub").utils.LocalEntryNotFoundError(repo_id)
        return download(repo_id, *arguments, **options)
