"""The one way in which this package replaces a name in another library."""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False  # importing `typing` would slow the start of every process
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any


def cannot_follow(what: str) -> None:
    """A trial then can't give a yes. Any other simulated run tells its user."""
    clause = f"gpuwatch can't follow {what} in the release that is installed"
    if "GPUWATCH_TRIAL" in os.environ:
        from .notes import doubt

        doubt(clause)
    else:
        print(clause.replace("gpuwatch", "gpuwatch: the simulated run"), file=sys.stderr)


def patch(module: Any, path: str, wrap: Callable[[Any], Any]) -> None:
    """Replaces what `path`, such as "Trainer.train", names in the module by `wrap` of it.

    The name must be there already, since a release that has renamed it would ignore ours.
    """
    *outer, name = path.split(".")
    try:
        holder = module
        for part in outer:
            holder = getattr(holder, part)
        old = getattr(holder, name)
        new = wrap(old)
        if callable(new) and "functools" in sys.modules:
            sys.modules["functools"].update_wrapper(new, old)
        setattr(holder, name, new)
    except (AttributeError, TypeError):
        cannot_follow(f"{module.__name__}.{path}")


def around(module: Any, path: str) -> Callable[[Callable[..., Any]], None]:
    """Decorates a function that takes that one's place, and gets it as its first argument."""

    def install(ours: Callable[..., Any]) -> None:
        patch(module, path, lambda old: lambda *rest, **options: ours(old, *rest, **options))

    return install
