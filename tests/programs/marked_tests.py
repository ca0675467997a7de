"""A user's tests, in an order that matters. Those that fail blame the line with their name."""

import driver
import pytest
import torch
from driver import GiB, MiB

no_gpu, gpu_memory = pytest.mark.no_gpu, pytest.mark.gpu_memory


def tensor(size):
    return torch.empty(size, dtype=torch.uint8, device="cuda")


@pytest.fixture(scope="module")
def shared():
    return [tensor(2 * GiB)]


@pytest.fixture
def own():
    return torch.empty(GiB, dtype=torch.uint8, device="cuda")  # fixture


@no_gpu
def test_counting():
    assert torch.cuda.is_available()


@no_gpu
def test_context():
    driver.cuda.cuDevicePrimaryCtxRetain(driver.byref(driver.c_void_p()), 0)  # context


@gpu_memory("4GiB")
def test_first_tensors():
    tensor(4 * GiB)


@no_gpu
def test_cpu():
    torch.ones(8).sum()


@no_gpu
def test_cached():
    torch.empty(8, device="cuda")  # cached


@no_gpu
def test_refused():
    with pytest.raises(torch.OutOfMemoryError):
        torch.empty(1 << 36, device="cuda")  # refused


@no_gpu
def test_fixture(own):
    pass


@pytest.mark.parametrize(
    "_", [pytest.param(0, marks=gpu_memory(size)) for size in ("1GiB", "1 gb", "1024M", GiB)]
)
def test_at_the_limit(shared, _):
    for _ in range(3):
        tensor(GiB)


@gpu_memory("1.5G")
def test_over(shared):
    shared.clear()
    kept = [tensor(GiB)]
    kept.append(torch.empty(GiB, dtype=torch.uint8, device="cuda"))  # over
    kept.clear()
    tensor(MiB)


@gpu_memory("1.5G")
def test_outside_the_pool(own):
    driver.alloc(*driver.arguments(GiB))  # outside_the_pool


@gpu_memory("lots")
def test_bad_size():
    pass


@gpu_memory
def test_no_size():
    pass


def test_unmarked():
    tensor(GiB)
