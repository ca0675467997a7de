"""The tracker under ThreadSanitizer, and the reader under a fuzzer, AddressSanitizer and UBSan."""

import os
import re

import pytest
from harness import BUILD

pytestmark = pytest.mark.simulated_only
SECONDS = os.environ.get("FUZZ_SECONDS", "15")


def test_the_tracker_has_no_race(machine):
    # Older ThreadSanitizers can't live with the address randomisation of newer kernels.
    command = ["setarch", "-R", BUILD / "sanitized/tracker_race"]
    done = machine.execute(*command, env={"GPUWATCH_OUT": "out"})
    assert done.returncode == 0 and "ThreadSanitizer" not in done.stderr, done.stderr[:6000]
    report = machine.report("out", "--at", "end")
    assert sum(site["live_count"] for site in report["sites"]) == 4 * 1000
    assert len(report["ooms"]) == 4 * 3


def test_pages_move_without_a_race(machine):
    command = ["setarch", "-R", BUILD / "sanitized/spill_race"]
    result = machine.preload(*command, watched=False)
    assert "ThreadSanitizer" not in result.stderr, result.stderr[:6000]
    assert (result.status, result.stdout) == (0, "300 moves, 0 faults\n"), result


def test_no_capture_breaks_the_reader(machine):
    script = machine.script("""
        import torch
        model, kept = torch.nn.Linear(64, 1 << 16).cuda(), []
        for _ in range(99):
            kept.append(model(torch.ones(256, 64).cuda()))
            kept[-1].sum().backward()
    """)
    (capture,) = machine.preload(script, spec="1GiB").out.glob("*.gpuwatch")
    options = [f"-max_total_time={SECONDS}", "-seed=1", "-max_len=64", "-len_control=0"]
    command = ["setarch", "-R", BUILD / "sanitized/fuzz_reader", *options, "-timeout=20"]
    done = machine.execute(*command, env={"FUZZ_CAPTURE": capture}, timeout=None)
    assert done.returncode == 0, done.stderr[-6000:]
    assert int(re.search(r"Done (\d+) runs", done.stderr)[1]) > 10
