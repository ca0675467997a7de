"""What each PyTorch of the matrix must pass. The file's name keeps it out of `make test`."""

import json
import os
import re
import subprocess

import pytest
from harness import SCENARIOS, GiB, MiB, marked, place
from pools.test_async_backend import assert_only_what_pytorch_gives_up_on_is_an_error
from recording.test_pytorch import BERT, assert_steps_go_to_their_lines, tensors

PYTHON = os.environ["GPUWATCH_MATRIX_PYTHON"]


def test_tensors_equal_the_counters_and_go_to_the_user_s_lines(machine):
    with machine.start(PYTHON, BERT) as (process, out):
        for _ in range(3):
            counters = json.loads(process.stdout.readline())
            report, peak = machine.report(out), machine.report(out, "--at", "peak")
            (gpu,) = report["gpus"]
            assert sum(site["live_bytes"] for site in tensors(report)) == counters["allocated"]
            assert sum(site["live_bytes"] for site in tensors(peak)) == counters["peak"]
            assert gpu["peak_tensor_bytes"] == counters["peak"]
            assert gpu["breakdown"]["tensors"] + gpu["breakdown"]["cache"] == counters["reserved"]
            process.stdin.write("\n")
            process.stdin.flush()
    assert_steps_go_to_their_lines(report)


@pytest.mark.parametrize("expandable", ["False", "True"])
def test_an_oom_is_reported_once_and_a_retry_is_not(machine, expandable):
    script = machine.script("""
        import torch
        small = [torch.empty(1 << 20, dtype=torch.uint8, device="cuda") for _ in range(2500)]
        del small
        large = torch.empty(2 << 30, dtype=torch.uint8, device="cuda")
        print(torch.cuda.memory_stats()["num_alloc_retries"], flush=True)
        torch.empty(6 << 30, dtype=torch.uint8, device="cuda")  # blamed
    """)
    env = {"PYTORCH_CUDA_ALLOC_CONF": f"expandable_segments:{expandable}"}
    result = machine.preload(PYTHON, script, spec="4GiB", env=env)
    assert (result.status, result.stdout, result.full_reports) == (1, "1\n", 1), result
    (oom,) = result.report()["ooms"]
    assert (oom["requested_bytes"], place(oom)) == (6 * GiB, marked(script))
    assert result.causes[0] == "oversized-request"


def test_the_census_names_the_owner_and_the_line_to_change(machine):
    script = machine.script("""
        import torch
        def train():
            model, running = torch.nn.Sequential(torch.nn.Linear(1024, 1024)).cuda(), 0
            while True:
                loss = model(torch.ones(4096, 1024, device="cuda")).tanh().sum()
                loss.backward(retain_graph=True)
                running += loss  # blamed
        train()
    """)
    result = machine.preload(PYTHON, script, spec="2GiB")
    report = result.report()
    finding, (oom,) = report["findings"][0], report["ooms"]
    assert (finding["owner"], report["owners"][0]["through"]) == ("running", "graph"), result
    assert place(finding["change_frame"]) == marked(script)
    assert report["owners"][0]["bytes"] > 1.5 * GiB and oom["grad_enabled"] is not None


def test_generation_runs_to_its_length(machine):
    script = machine.script("""
        import torch
        from transformers import GPT2Config, GPT2LMHeadModel
        model = GPT2LMHeadModel(GPT2Config(n_layer=1)).cuda()
        print(model.generate(torch.ones(2, 4, dtype=torch.long).cuda(), max_new_tokens=5).shape[1])
    """)
    result = machine.preload(PYTHON, script)
    assert result.stdout == "9\n", result


def test_the_cuda_malloc_async_backend(machine):
    assert_only_what_pytorch_gives_up_on_is_an_error(machine, PYTHON)


def test_evaluation_outputs_are_the_cause_of_an_oom(machine):
    script = SCENARIOS / "predict_keeps_outputs.py"
    result = machine.preload(PYTHON, script, spec="4GiB")
    assert (result.status, result.full_reports) == (1, 1), result
    (finding,) = result.findings
    assert (finding["cause"], place(finding)) == ("eval-accumulation", marked(script))


def test_a_dropped_cpu_flag_is_found_while_training(machine):
    ask = "from importlib.metadata import version; print(version('transformers'))"
    old = subprocess.check_output([PYTHON, "-c", ask], text=True).startswith("4.")
    flag = "no_cuda" if old else "use_cpu"
    script = machine.script(f"""
        from tokens import Tokens
        from transformers import BertConfig, BertForSequenceClassification
        from transformers import Trainer, TrainingArguments

        model = BertForSequenceClassification(BertConfig(num_hidden_layers=2))
        args = TrainingArguments("out", {flag}=True, report_to=[])
        args = TrainingArguments("out", max_steps=2, save_strategy="no", report_to=[])  # again
        Trainer(model=model, args=args, train_dataset=Tokens(16, 32)).train()  # trainer
    """)
    result = machine.preload(PYTHON, script)
    assert result.status == 0 and "does not support" not in result.stderr, result
    (finding,) = result.findings
    assert finding["cause"] == "gpu-used-when-disabled"
    # The arguments select GPU 0, but older PyTorch makes no context until the model is moved.
    assert place(finding) in (marked(script, "again"), marked(script, "trainer"))
    assert f"train.py:6 has {flag}=True." in finding["evidence"]


def test_the_simulation_serves_this_build(machine):
    script = machine.script("""
        import torch
        gpu = torch.cuda.get_device_properties(0)
        print(gpu.name, gpu.major, gpu.minor, gpu.total_memory >> 20, gpu.multi_processor_count > 0)
        model = torch.nn.Sequential(torch.nn.Conv2d(3, 8, 3), torch.nn.BatchNorm2d(8)).cuda()
        x = torch.ones(2, 3, 32, 32).pin_memory()
        model(x.cuda()).sum().backward()
        with torch.cuda.graph(torch.cuda.CUDAGraph()):
            torch.ones(9, device="cuda")
        print(x.is_pinned())
    """)
    result = machine.preload(PYTHON, script)
    assert result.stdout == "Simulated GPU 8 0 16384 True\nTrue\n", result
    (line,) = result.own_lines
    assert line.startswith("gpuwatch: used GPU 0")


TRAINER = """
    import torch
    from tokens import Tokens
    from transformers import BertConfig, BertForSequenceClassification, EarlyStoppingCallback
    from transformers import Trainer, TrainingArguments

    model = BertForSequenceClassification(BertConfig(num_hidden_layers=1))
    args = TrainingArguments("out", num_train_epochs=1, save_strategy="no", report_to=[])
    Trainer(model=model, args=args, train_dataset=Tokens(4000, 32)).train()
    print(torch.cuda.max_memory_allocated())
"""


def ask(machine, question, *words):
    done = machine.gpuwatch(question, "--format", "json", "--show-output", "--gpu", *words)
    assert "fault of its own" not in done.stderr, done.stderr
    return done.returncode, json.loads(done.stdout), done.stderr


def test_fit_follows_a_trainer_with_no_doubt(machine):
    status, answer, output = ask(machine, "fit", "16GiB", PYTHON, machine.script(TRAINER))
    assert (status, answer["fits"]) == (0, "yes") and answer["skipped_steps"] > 0, (answer, output)
    counted = int(re.findall(r"^\d+$", output, re.MULTILINE)[0])
    assert answer["needs_bytes"] == pytest.approx(counted + 256 * MiB, rel=0.1)


def test_fix_finds_a_leak(machine):
    script = machine.script("""
        import torch, transformers
        model, total = torch.nn.Linear(4096, 4096, device="cuda"), 0
        for step in range(60):
            total += model(torch.ones(4096, 4096, device="cuda")).mean()
        print(float(total))
    """)
    status, answer, output = ask(machine, "fix", "2GiB", PYTHON, script)
    assert (status, answer["result"]) == (0, "fixed"), (answer, output)
    assert answer["needs_bytes"] < GiB < 3 * GiB < answer["needs_bytes_before"]
    assert answer["effect"] == "same", answer
