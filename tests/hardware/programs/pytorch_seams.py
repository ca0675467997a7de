"""Prints the names of PyTorch's two profiler calls, and what its backward thread looks like."""

import json
import re
import threading
import traceback
from pathlib import Path

import torch


def profiler_symbols(library):
    contents = (Path(torch.__file__).parent / "lib" / library).read_bytes()
    names = re.findall(rb"\0(_ZN3c10\d+report\w+ToProfilerE\w+)(?=\0)", contents)
    return sorted({name.decode() for name in names})


seen = {}


class Spy(torch.autograd.Function):
    @staticmethod
    def forward(_, x):
        return x.clone()

    @staticmethod
    def backward(_, gradient):
        thread = threading.get_native_id()
        seen["on_calling_thread"] = thread == caller
        seen["thread_name"] = Path(f"/proc/self/task/{thread}/comm").read_text().strip()
        seen["python_frames"] = [frame.name for frame in traceback.extract_stack()]
        return gradient


caller = threading.get_native_id()
x = torch.ones(4 << 20, device="cuda", requires_grad=True)
loss = Spy.apply(x * 2).sum()
loss.backward()  # backward
symbols = {library: profiler_symbols(library) for library in ["libc10.so", "libc10_cuda.so"]}
print(json.dumps({"torch": torch.__version__, "symbols": symbols, "backward": seen}))
