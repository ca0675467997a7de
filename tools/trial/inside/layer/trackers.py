"""Keeps experiment trackers away from their servers, whatever the program asks for.

The layer would refuse their connections anyway, but then they would wait, retry or raise.
"""

from __future__ import annotations

import os
import tempfile
from typing import Any

from ..patching import around, patch


def disable_wandb(wandb: Any) -> None:
    @around(wandb, "init")
    def _(init: Any, /, *arguments: Any, **options: Any) -> Any:
        return init(*arguments, **options | {"mode": "disabled"})

    patch(wandb, "login", lambda _: lambda *arguments, **options: True)


def keep_mlflow_local(utils: Any) -> None:
    def local(resolve: Any, /, *arguments: Any, **options: Any) -> Any:
        uri = resolve(*arguments, **options)
        if str(uri).startswith(("sqlite:", "file:", "/", ".")):
            return uri
        os.environ["MLFLOW_ALLOW_FILE_STORE"] = "true"
        return f"file://{tempfile.gettempdir()}/mlruns"

    for name in ["get_tracking_uri", "_resolve_tracking_uri"]:
        around(utils, name)(local)
