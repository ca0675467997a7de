"""Prints cuInit's result and the number of GPUs, for ways of setting CUDA_VISIBLE_DEVICES."""

import ctypes
import json
import multiprocessing
import os

NAME = "CUDA_VISIBLE_DEVICES"
LISTS = ["", "-1", "0", "0,0", "0,-1,0", "0,63", "63", "0,", " 0", "0gpu", '"0"', "[0]", "GPU-0000"]
# In order. "hide" empties the variable, and "show" unsets it.
MOMENTS = [
    "load cuInit",
    "load hide cuInit",
    "load cuDriverGetVersion hide cuInit",
    "hide load show cuInit",
    "load cuInit hide",
    "load cuInit hide cuInit",
    "load hide cuInit show cuInit",
]


def follow(steps, value=None):
    if value is not None:
        os.environ[NAME] = value
    for step in steps.split():
        if step == "hide":
            os.environ[NAME] = ""
        elif step == "show":
            del os.environ[NAME]
        elif step == "load":
            cuda = ctypes.CDLL("libcuda.so.1")
        elif step == "cuInit":
            result = cuda.cuInit(0)
        else:
            cuda.cuDriverGetVersion(ctypes.byref(ctypes.c_int()))
    count = ctypes.c_int()
    cuda.cuDeviceGetCount(ctypes.byref(count))
    return {"cuInit": result, "gpus": count.value}


def in_a_new_process(*arguments):
    with multiprocessing.get_context("fork").Pool(1) as pool:
        return pool.apply_async(follow, arguments).get(30)


moments = {steps: in_a_new_process(steps) for steps in MOMENTS}
lists = {value: in_a_new_process("load cuInit", value) for value in LISTS}
print(json.dumps({"moments": moments, "lists": lists}))
