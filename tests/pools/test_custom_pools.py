"""A torch.cuda.MemPool whose segments come from the program's own allocator."""

import json

import pytest
from harness import GiB, MiB, live_at, marked, native, place

POOLS = f"""
    import ctypes, json, torch
    path = "{native("custom_allocator.so")}"
    library, allocators = ctypes.CDLL(path), []
    def pool(allocate, free="Free"):
        allocators.append(torch.cuda.memory.CUDAPluggableAllocator(path, allocate, free))
        allocators.append(torch.cuda.MemPool(allocators[-1].allocator()))
        return torch.cuda.use_mem_pool(allocators[-1])
    def empty(mebibytes):
        return torch.empty(mebibytes << 20, dtype=torch.uint8, device="cuda")
    def pause():
        counters = torch.cuda.memory_allocated(), torch.cuda.memory_reserved()
        print(json.dumps([*counters, torch.cuda.mem_get_info()[0]]), flush=True)
        input()
"""


def test_each_byte_counts_once_however_the_allocator_gets_it(machine):
    script = machine.script(
        POOLS
        + """
    with pool("Plain"):
        plain = [empty(3000), empty(3), empty(3)]
    pause()
    with pool("Mapped", "Unmap"):
        weights, dropped = empty(6000), empty(500)
    pause()
    library.Sleep()
    del dropped
    meanwhile = empty(9000)
    pause()
    del meanwhile
    torch.cuda.empty_cache()
    library.Wake()
    pause()
    with pool("StreamOrdered"):
        ordered = empty(1024)
    pause()
    library.MakeSlab(ctypes.c_size_t(2000 << 20))
    with pool("FromSlab", "Keep"):
        cut = [empty(900), empty(900)]
    pause()
    with pool("Managed"):
        managed = [empty(2000), empty(3), empty(3)]
    pause()
    """
    )
    # In MiB: the tensors and the segments that PyTorch counts, but that aren't on the card.
    slab_left_over = -200
    away = [(0, 0), (0, 0), (6000, 6500), (0, 0), (0, 0), (0, slab_left_over)]
    away.append((2006, 2020 + slab_left_over))
    unaccounted = set()
    with machine.start(script) as (process, out):
        for tensors_away, segments_away in away:
            allocated, reserved, free = json.loads(process.stdout.readline())
            report = machine.report(out)
            (gpu,) = report["gpus"]
            parts = gpu["breakdown"]
            assert parts["other_allocations"] == 0
            assert parts["tensors"] == allocated - tensors_away * MiB
            assert parts["tensors"] + parts["cache"] == reserved - segments_away * MiB
            unaccounted.add(gpu["total_bytes"] - free - parts["tensors"] - parts["cache"])
            print(file=process.stdin, flush=True)
    # By the driver's own figure, all but the context was accounted for at every pause.
    assert len(unaccounted) == 1


@pytest.mark.simulated_only
def test_a_test_that_oversubscribes_managed_memory_is_stopped(machine):
    script = machine.script(
        POOLS
        + """
    with pool("Managed"):
        kept = [empty(1000), empty(1000)]
    """
    )
    assert machine.preload(script, spec="2GiB").status == 0
    machine.may_use_hardware = True
    result = machine.preload(script, spec="2GiB")
    assert result.status != 0 and "more managed memory" in result.stderr


def test_pytorch_makes_room_for_the_allocator_and_its_failure_is_one_error(machine):
    script = machine.script(
        POOLS
        + """
    for allocator in [("Plain",), ("Mapped", "Unmap")]:
        with pool(*allocator):
            allocators.append(torch.empty(1 << 30, dtype=torch.uint8, device="cuda"))  # kept
            try:
                torch.empty(6 << 30, dtype=torch.uint8, device="cuda")  # blamed
            except torch.OutOfMemoryError:
                print("caught")
    """
    )
    result = machine.preload(script, spec="4GiB")
    assert (result.status, result.stdout) == (0, "caught\n" * 2), result
    report = result.report()
    errors = [(oom["request"], oom["requested_bytes"], place(oom)) for oom in report["ooms"]]
    assert errors == [("tensor", 6 * GiB, marked(script))] * 2
    assert live_at(report, marked(script, "kept")) == 2 * GiB
    assert "memory-cap" not in result.causes
