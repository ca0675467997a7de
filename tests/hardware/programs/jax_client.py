"""Holds an array, and with an argument then asks for too much."""

import sys

import jax
import jax.numpy as jnp

MiB = 1 << 20
held = jax.block_until_ready(jnp.zeros((64, MiB), jnp.uint8))  # held
print(jax.default_backend(), flush=True)
if sys.argv[1:]:
    jax.block_until_ready(jnp.zeros((20, 1024, MiB), jnp.uint8))  # too much
