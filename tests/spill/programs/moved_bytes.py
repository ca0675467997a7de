"""Threads write and read back tensors, by the driver's copies, while their pages go to and fro.

No kernel runs, so the simulated GPU knows every byte too. It prints, for each round, whether
pages left the card and whether they came back, and then how many reads were wrong.
"""

import ctypes
import random
import threading

import torch
from driver import MiB, c_size_t, c_uint64, check, cuda, use


def empty(mebibytes):
    return torch.empty(mebibytes * MiB, dtype=torch.uint8, device="cuda")


def churn(tensor, seed):
    use()
    chance, held = random.Random(seed), {}
    # Each lies across the edge of two pages.
    places = [tensor.data_ptr() + page * 2 * MiB - 64 for page in range(1, tensor.nbytes >> 21)]
    while not done.is_set():
        place = chance.choice(places)
        if place in held:
            read = ctypes.create_string_buffer(128)
            result = cuda.cuMemcpyDtoH_v2(read, c_uint64(place), c_size_t(128))
            reads.append(result == 0 and read.raw == held[place])
        held[place] = chance.randbytes(128)
        reads.append(cuda.cuMemcpyHtoD_v2(c_uint64(place), held[place], c_size_t(128)) == 0)


kept, reads, done = [empty(size) for size in (100, 62, 34, 200)], [], threading.Event()
threads = [threading.Thread(target=churn, args=pair) for pair in zip(kept, range(4))]
for thread in threads:
    thread.start()
empty(2)
free = torch.cuda.mem_get_info()[0] // MiB
for _ in range(2):
    for _ in range(4000):
        empty(free - 20)
    torch.cuda.empty_cache()
    left = torch.cuda.mem_get_info()[0] // MiB > free + 100
    for _ in range(30000):
        empty(2)
    print(left, abs(torch.cuda.mem_get_info()[0] // MiB - free) < 30)
done.set()
for thread in threads:
    thread.join()
check(cuda.cuCtxSynchronize())
print(len(reads) > 100, reads.count(False))
