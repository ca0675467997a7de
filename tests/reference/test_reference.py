"""A quick sample of what an H100 measured. `make test-reference` compares all of it."""

import json

import pytest
from harness import MiB

from reference import compare

pytestmark = pytest.mark.simulated_only


def test_operators():
    names = list(compare.real("operators"))
    pairs = compare.measure("operators", names[::5])
    errors = [compare.operator_error(*pair) for pair in pairs]
    assert max(errors.count(-1), errors.count(1)) <= len(errors) / 20


def test_models():
    kinds = ("timm/model=vgg16", "deep_speech", "fourier", "text/model=distilbert")
    pairs = compare.measure(
        "models", [name for name in compare.real("models") if name.startswith(kinds)]
    )
    assert len(pairs) == len(kinds)
    assert [then["name"] for then, now in pairs if not compare.reserve_is_close(then, now)] == []


def test_memory_outside_pytorch(machine):
    script = machine.script("""
        import torch, torch.distributed as dist
        def show():
            free, total = torch.cuda.mem_get_info()
            print((total - free - torch.cuda.memory_reserved()) >> 20)
        print(torch.cuda.get_device_properties(0).total_memory >> 20)
        show()
        x = torch.ones(64, 64, device="cuda", requires_grad=True)
        show()
        y = (x @ x).sum()
        show()
        y.backward()
        show()
        torch.conv2d(x[None, None], x[None, None]).sum().backward()
        show()
        torch.fft.fft(x)
        show()
        torch.linalg.qr(x)
        show()
        dist.init_process_group("nccl", store=dist.HashStore(), rank=0, world_size=1)
        dist.all_reduce(x.detach())
        show()
        dist.destroy_process_group()
    """)
    result = machine.preload(script, spec="h100")
    total, *steps = map(int, result.stdout.split())
    assert total == 85_017_493_504 // MiB
    assert steps == pytest.approx([518, 610, 676, 740, 758, 766, 862, 1426], abs=4)


def test_the_card_has_the_size_that_pytorch_gives_and_nothing_is_unexplained(machine):
    script = machine.script("""
        import torch
        print(torch.cuda.mem_get_info()[1])
        kept = [torch.ones(1 << 30, device="cuda") for _ in range(20)]
    """)
    result = machine.preload(script, spec="h100")
    (gpu,) = result.report()["gpus"]
    assert (gpu["total_bytes"], gpu["breakdown"]["unexplained"]) == (int(result.stdout), 0)
    assert "total capacity of 79.18 GiB" in result.stderr and "79.2 GiB" in result.stderr


def test_a_long_mask_keeps_a_graph_s_edges(machine):
    script = machine.script("""
        import torch
        edges = torch.randint(1000, (2, 3_000_000))
        on_gpu = edges.cuda()
        print([on_gpu[:, on_gpu[0] != on_gpu[1]].shape[1], int((edges[0] != edges[1]).sum())])
    """)
    simulated, right = json.loads(machine.preload(script).stdout)
    assert simulated == right


def test_grouped_products_and_cudnn_s_ctc_loss(machine):
    script = machine.script("""
        import torch
        x = torch.ones(64, 32, device="cuda", dtype=torch.bfloat16)
        ends = torch.tensor([16, 64], device="cuda", dtype=torch.int32)
        print(*torch._grouped_mm(x, x.new_ones(2, 48, 32).mT, ends).shape)
        scores = torch.ones(50, 4, 20, device="cuda", requires_grad=True).log_softmax(2)
        labels = torch.ones(40, dtype=torch.int32)
        loss = torch.nn.functional.ctc_loss(scores, labels, [50] * 4, [10] * 4, reduction="none")
        print(loss.grad_fn.name())
        loss.sum().backward()
    """)
    result = machine.preload(script, spec="h100")
    assert (result.status, result.stdout) == (0, "64 48\nCudnnCtcLossBackward0\n"), result


def test_a_compiled_forward_pass_keeps_its_graph_so_pieces_are_not_advised(machine):
    script = machine.script("""
        import torch
        layers = [torch.nn.Linear(1024, 4096), torch.nn.GELU(), torch.nn.Linear(4096, 1024)]
        model = torch.compile(torch.nn.Sequential(*layers * 3).cuda(), backend="aot_eager")
        x = torch.randn(65536, 1024, device="cuda")
        model(x).sum().backward()
    """)
    result = machine.run(script, spec="4GiB")
    assert "with gradients on" in " ".join(result.stderr.split()), result
    assert result.causes == ["step-too-big"] and "split(" not in result.stderr


def test_a_fourier_transform_s_workspace_is_not_taken_for_a_wrong_shape(machine):
    script = machine.script("""
        import torch
        torch.fft.fft(torch.ones(256, 1048573, dtype=torch.complex64, device="cuda"))
    """)
    (finding,) = machine.preload(script, spec="rtx3060").findings
    assert "workspace of the Fourier transform" in " ".join(finding["evidence"])
    assert "2, 3, 5 and 7" in finding["fixes"][1]
