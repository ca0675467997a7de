"""What is measured inside a watched process. Each prints its figures as JSON."""

import ctypes
import json
import os
import re
import statistics
import sys
import time
from pathlib import Path


def tensor_cost(stacks):
    """Nanoseconds added to an allocation and its free, 32 different Python functions deep."""
    import torch

    torch.empty(1, device="cuda")
    from switch import watch

    def loop(count=5000):
        start = time.thread_time_ns()
        for _ in range(count):
            torch.empty(1, device=device)
        return (time.thread_time_ns() - start) / count

    device, scope = torch.device("cuda", 0), {"f0": loop}
    for depth in range(1, 30):
        exec(f"def f{depth}():\n    return f{depth - 1}()", scope)
    times = {"off": [], "ours": [], "theirs": []}
    for _ in range(40):
        for mode, results in times.items():
            watch(mode == "ours")
            recording = "all" if mode == "theirs" else None
            torch.cuda.memory._record_memory_history(recording, stacks=stacks, max_entries=100_000)
            results.append(scope["f29"]())
    return {mode: min(times[mode]) - min(times["off"]) for mode in ["ours", "theirs"]}


def train(steps, on_step):
    import torch
    import transformers as hf
    from tokens import Tokens

    class Callback(hf.TrainerCallback):
        def on_step_end(self, args, state, control, **_):
            control.should_training_stop = bool(on_step(state.global_step))

    with torch.device("cuda"):
        model = hf.BertForSequenceClassification(hf.BertConfig())
    quiet = {"save_strategy": "no", "logging_strategy": "no", "disable_tqdm": True}
    arguments = hf.TrainingArguments("out", max_steps=steps, report_to=[], **quiet)
    trainer = hf.Trainer(model, arguments, train_dataset=Tokens(8 * steps, 128))
    trainer.add_callback(Callback())
    trainer.train()


def middle_mean(values):
    """The mean of the middle half. A median would miss work that only some steps do."""
    return statistics.mean(sorted(values)[len(values) // 4 : -len(values) // 4])


def step_cost(steps=3000):
    """The CPU time that watching adds to a step, from pairs of a watched and an unwatched step."""
    import torch

    warm_up, times, started, tensors = 20, {True: [], False: []}, [0], [0]

    def is_watched(step):
        return step % 4 in (0, 3)

    def on_step(step):
        torch.cuda.synchronize()
        if step > warm_up:
            times[is_watched(step - 1)].append(time.process_time() - started[0])
        from switch import watch

        watch(is_watched(step))
        if step in (warm_up, warm_up + 1):
            tensors[0] = torch.cuda.memory_stats()["allocation.all.allocated"] - tensors[0]
        started[0] = time.process_time()

    train(warm_up + int(steps), on_step)
    added = [on / off - 1 for on, off in zip(times[True], times[False])]
    tenths = [middle_mean(added[start::10]) for start in range(10)]
    return {
        "added": middle_mean(added),
        "error": statistics.stdev(tenths) / 10**0.5,
        "step": middle_mean(times[False]),
        "tensors": tensors[0],
    }


def generate_cost(rounds=20):
    """Seconds for 8 tokens from 1.1 billion weights: plain, watched, and by PyTorch's recorder."""
    import torch
    import transformers as hf

    sizes = {"hidden_size": 2048, "intermediate_size": 5632, "num_hidden_layers": 22}
    config = hf.LlamaConfig(num_attention_heads=32, num_key_value_heads=4, **sizes)
    with torch.device("cuda"):
        model = hf.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
    prompt = torch.randint(3, 32000, (1, 128), device="cuda")

    def seconds():
        start = time.thread_time()
        model.generate(prompt, min_new_tokens=8, max_new_tokens=8, pad_token_id=0)
        torch.cuda.synchronize()
        return time.thread_time() - start

    seconds()
    from switch import watch

    times = {"off": [], "ours": [], "theirs": []}
    for _ in range(int(rounds)):
        for mode, results in times.items():
            watch(mode == "ours")
            recording = "all" if mode == "theirs" else None
            torch.cuda.memory._record_memory_history(
                recording, stacks="python", max_entries=100_000
            )
            results.append(seconds())
    return {mode: middle_mean(results) for mode, results in times.items()}


def hook_loop():
    loop = ctypes.CDLL(f"{os.environ['BUILD']}/tests/hook_loop.so")
    loop.Threads.restype = ctypes.c_double
    return loop


def threads():
    import torch  # noqa: F401 (for the function that the hook forwards to)

    assert ctypes.CDLL("libcuda.so.1").cuInit(0) == 0
    loop, times = hook_loop(), {(count, on): [] for count in (1, 2) for on in (True, False)}
    for _ in range(30):
        for (count, on), results in times.items():
            results.append(loop.Threads(count, ctypes.c_int64(100_000 if on else 500_000), on))
    return [min(times[2, on]) / min(times[1, on]) for on in (True, False)]


def launch_cost(places):
    """Nanoseconds of CPU time for a cudaLaunchKernel, in a process with PyTorch's libraries."""
    import torch

    torch.empty(1, device="cuda")
    loop = ctypes.CDLL(f"{os.environ['BUILD']}/tests/launch_loop.so")
    loop.Launches.restype = ctypes.c_double
    launch = ctypes.CDLL(None).cudaLaunchKernel
    best = min(loop.Launches(launch, int(places)) for _ in range(40))
    assert best > 0
    return best


def footprint():
    """After a million events of BERT's own, and after 99 million more at one of its lines."""
    import torch

    figures = []

    def measure():
        files = Path(os.environ["GPUWATCH_OUT"]).glob("*")
        status = Path("/proc/self/status").read_text()
        private = int(re.search(r"RssAnon:\s*(\d+)", status)[1]) << 10
        figures.append({"disk": sum(file.stat().st_size for file in files), "private": private})

    def on_step(_):
        if torch.cuda.memory_stats()["allocation.all.allocated"] < 500_000:
            return False
        measure()
        if "libgpuwatch" in os.environ["LD_PRELOAD"]:
            hook_loop().Tensors(0, ctypes.c_int64(49_500_000))
        measure()
        return True

    train(10_000, on_step)
    return figures


def report_time(count):
    """Seconds that the failing call takes, with this many tensors alive."""
    import torch

    kept = [torch.empty(1, device="cuda") for _ in range(int(count))]
    start = time.perf_counter()
    try:
        torch.empty(1 << 40, device="cuda")
    except torch.OutOfMemoryError:
        return {"seconds": time.perf_counter() - start, "live": len(kept)}


def census_time(kind):
    """Seconds that a failing call takes, in a 7B model's last layer or beside many objects."""
    import torch

    def fail(*_):
        start = time.perf_counter()
        try:
            torch.empty(1 << 40, device="cuda")
        except torch.OutOfMemoryError:
            seconds = time.perf_counter() - start
        files = Path(os.environ["GPUWATCH_OUT"]).glob("*.census")
        complete = any(json.loads(file.read_text())["complete"] for file in files)
        print("\n" + json.dumps({"seconds": seconds, "complete": complete}), flush=True)
        os._exit(0)

    if count := {"objects": 10**6, "heap": 5 * 10**6}.get(kind):
        records = [{"words": [str(number)], "span": (number, [])} for number in range(count)]
        records.append(torch.empty(1, device="cuda"))
        fail()
    from transformers.models.llama.modeling_llama import LlamaForCausalLM

    LlamaForCausalLM.loss_function = property(fail)
    sys.argv = ["lora.py", "1"]
    import lora  # noqa: F401 (importing it trains)


def bert_oom():
    import torch

    train(100, lambda step: step == 40 and torch.empty(1 << 40, device="cuda"))


if __name__ == "__main__":
    print("\n" + json.dumps(globals()[sys.argv[1]](*sys.argv[2:])))
