"""Makes the ranks of a job skip alike. One that ran fewer steps would leave the others waiting."""

from __future__ import annotations

import datetime
import sys
from typing import Any

_PATIENCE = datetime.timedelta(seconds=45)


def _c10d() -> Any:
    module = sys.modules.get("torch.distributed.distributed_c10d")
    return module if module and module.is_initialized() and module.get_world_size() > 1 else None


def collectives() -> int:
    """Gives the number of collective operations that this rank has taken part in."""
    c10d = _c10d()
    return sum(g._get_sequence_number_for_group() for g in list(c10d._world.pg_map)) if c10d else 0


def exchange(topic: str, number: int) -> list[int] | None:
    """Shares a number, and gives those of all the ranks.

    Gives None if some rank doesn't answer in time, as when only one of them loads data.
    """
    c10d = _c10d()
    if not c10d:
        return [number]
    store = c10d._get_default_store()
    keys = [f"gpuwatch/{topic}/{rank}" for rank in range(c10d.get_world_size())]
    store.set(keys[c10d.get_rank()], str(number))
    try:
        store.wait(keys, _PATIENCE)
    except RuntimeError:
        return None
    return [int(store.get(key)) for key in keys]
