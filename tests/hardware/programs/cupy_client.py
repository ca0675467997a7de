"""Holds an array, fills CuPy's cache until it must be flushed, then asks for too much."""

import cupy

MiB, GiB = 1 << 20, 1 << 30
held = cupy.empty(64 * MiB, cupy.uint8)  # held
cupy.empty(9 * GiB, cupy.uint8)
cupy.empty(10 * GiB, cupy.uint8)  # retried
print("recovered", flush=True)
cupy.empty(20 * GiB, cupy.uint8)  # too much
