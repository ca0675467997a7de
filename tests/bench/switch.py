"""Turns gpuwatch's hooks off and on within one process, by rewriting PyTorch's import tables.

Two processes differ by more than the cost that is being measured.
"""

import ctypes
import mmap
import subprocess
from pathlib import Path

libc = ctypes.CDLL(None)
MAPS = [line.split() for line in Path("/proc/self/maps").read_text().splitlines()]


def module(name):
    """Its path, start and end."""
    rows = [row for row in MAPS if row[-1].endswith(f"/{name}")]
    return rows[0][-1], int(rows[0][0].split("-")[0], 16), int(rows[-1][0].split("-")[1], 16)


def find_slots():
    _, start, end = module("libgpuwatch.so")
    for name in ["libc10_cuda.so", "libtorch_cuda.so", "libtorch_python.so"]:
        path, base, _ = module(name)
        relocations = subprocess.check_output(["readelf", "-rW", path], text=True)
        for row in (line.split() for line in relocations.splitlines()):
            if len(row) < 5 or not row[2].endswith(("JUMP_SLOT", "GLOB_DAT")):
                continue
            slot = ctypes.c_size_t.from_address(base + int(row[0], 16))
            if start <= slot.value < end:
                real = getattr(ctypes.CDLL(path), row[4].split("@")[0])
                page = ctypes.c_void_p(ctypes.addressof(slot) & -mmap.PAGESIZE)
                assert libc.mprotect(page, mmap.PAGESIZE, mmap.PROT_READ | mmap.PROT_WRITE) == 0
                yield slot, slot.value, ctypes.cast(real, ctypes.c_void_p).value


SLOTS = list(find_slots())
assert SLOTS


def watch(on):
    for slot, ours, real in SLOTS:
        slot.value = ours if on else real
