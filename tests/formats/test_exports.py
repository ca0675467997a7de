"""Each export is read back by its real consumer, and its totals are the JSON report's."""

import collections
import csv
import json
import os
import pickle
import pty
import re
import shutil
import subprocess

import pytest
from harness import GiB
from pictured import HOSTILE, bert, expandable, export, long, ranks

pytestmark = pytest.mark.simulated_only


def load(path):
    return pickle.loads(path.read_bytes())


def replay_backwards(snapshot, device):
    """Undoes the trace as the viewer does, which needs each block to be in a segment throughout."""
    own = [segment for segment in snapshot["segments"] if segment["device"] == device]
    segments = {segment["address"]: segment["total_size"] for segment in own}
    blocks = {b["address"] for s in own for b in s["blocks"] if b["state"] == "active_allocated"}
    for event in reversed(snapshot["device_traces"][device]):
        action, at, size = event["action"], event.get("addr"), event["size"]
        if action == "alloc":
            blocks.remove(at)
        elif action == "free_completed":
            assert at not in blocks
            assert any(start <= at <= start + length - size for start, length in segments.items())
            blocks.add(at)
        elif action == "segment_alloc":
            assert segments.pop(at) == size
            assert not any(at <= block < at + size for block in blocks)
        elif action == "segment_free":
            segments[at] = size


@pytest.mark.parametrize(
    ("scenario", "at"),
    [(bert, "oom"), (bert, "peak"), (expandable, "peak"), (long, "peak"), (ranks, "oom")],
)
def test_snapshot_has_the_totals_of_the_report(recorded, tmp_path, scenario, at):
    result = recorded(scenario)
    snapshot = load(export(result, "pytorch", tmp_path, "--at", at))
    (device,) = {segment["device"] for segment in snapshot["segments"]}
    (parts,) = [g["breakdown"] for g in result.report("--at", at)["gpus"] if g["ordinal"] == device]
    states = collections.Counter()
    for segment in snapshot["segments"]:
        address = segment["address"]
        for block in segment["blocks"]:
            assert block["address"] == address
            address += block["size"]
            states[block["state"]] += block["size"]
        assert address == segment["address"] + segment["total_size"] < 2**53
    assert states["active_allocated"] == parts["tensors"] + parts["other_allocations"] > 0
    assert states["inactive"] == parts["cache"]
    assert any("simulated GPU" in note for note in snapshot["gpuwatch"])
    replay_backwards(snapshot, device)


def test_pytorch_reads_the_snapshot(recorded, tmp_path):
    viz = pytest.importorskip("torch.cuda._memory_viz")
    result = recorded(bert)
    snapshot = load(export(result, "pytorch", tmp_path))
    report = result.report()
    parts = report["gpus"][0]["breakdown"]
    summary = viz.segsum(snapshot)
    assert f"total_allocated: {viz.Bytes(parts['tensors'] + parts['other_allocations'])}" in summary
    folded = viz.memory(snapshot, format_flamegraph=lambda lines: lines)
    sizes = [int(line.split()[-1]) for line in folded.splitlines()]
    assert sum(sizes) == parts["tensors"] + parts["cache"] + parts["other_allocations"]
    assert "torch_pad_and_concatenate" in folded
    assert "raise OutOfMemoryError" in viz.trace(snapshot)
    assert snapshot["device_traces"][0][-1]["size"] == report["ooms"][0]["requested_bytes"]


def pprof(path, *options):
    if not shutil.which("go"):
        pytest.skip("needs Go, for its pprof")
    done = subprocess.run(["go", "tool", "pprof", *options, path], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def pprof_total(path, index, *options):
    top = pprof(path, "-top", "-unit=B", "-nodefraction=0", f"-sample_index={index}", *options)
    return int(re.search(r"accounting for (\d+)", top)[1])


@pytest.mark.parametrize("scenario", [bert, ranks])
def test_pprof_has_the_totals_of_the_report(recorded, tmp_path, scenario):
    result = recorded(scenario)
    path, sites = export(result, "pprof", tmp_path), result.report()["sites"]
    for index, key in [
        ("inuse_space", "live_bytes"),
        ("inuse_objects", "live_count"),
        ("alloc_space", "allocated_bytes"),
        ("alloc_objects", "allocated_count"),
    ]:
        assert pprof_total(path, index) == sum(site[key] for site in sites)
    assert "simulated GPU" in pprof(path, "-comments")


def test_pprof_keeps_names_and_tells_ranks_apart(recorded, tmp_path):
    path = export(recorded(ranks), "pprof", tmp_path)
    assert pprof_total(path, "inuse_space", "-tagfocus=rank=^2$") == 3.5 * GiB
    top = pprof(path, "-top")
    assert HOSTILE in top
    assert "<module>" in top


def tracks(path):
    """Each counter's values in order, by process and by the name that Perfetto gives it."""
    values = collections.defaultdict(list)
    for event in json.loads(path.read_text())["traceEvents"]:
        for key, value in event["args"].items() if event["ph"] == "C" else ():
            values[event["pid"], f"{event['name']} {key}"].append(value)
    return values


def test_trace_ends_at_the_totals_of_the_report(recorded, tmp_path):
    result = recorded(bert)
    path, (gpu,) = export(result, "perfetto", tmp_path), result.report()["gpus"]
    values = {name: values for (_, name), values in tracks(path).items()}
    parts = gpu["breakdown"]
    assert values["GPU 0 tensors"][-1] == parts["tensors"]
    assert values["GPU 0 cache"][-1] == parts["cache"]
    assert max(values["GPU 0 tensors"]) == gpu["peak_tensor_bytes"]
    held = sum(series[-1] for name, series in values.items() if name.startswith("GPU 0 held by"))
    assert held == parts["tensors"] + parts["other_allocations"]
    names = [event["name"] for event in json.loads(path.read_text())["traceEvents"]]
    assert {"Out of memory", "CUDA context on GPU 0", "eval-accumulation"} <= set(names)
    assert any("simulated GPU" in name for name in names)


def test_trace_keeps_an_old_peak_and_invents_no_holder_for_it(recorded, tmp_path):
    values = {
        name: v for (_, name), v in tracks(export(recorded(long), "perfetto", tmp_path)).items()
    }
    assert max(values["GPU 0 other_allocations"]) == 4 * GiB
    assert values["GPU 0 held by cuMemAlloc at train.py:4"] == [GiB]
    assert max(values["GPU 0 held by holder not recorded"]) == 3 * GiB


def test_perfetto_reads_the_trace(recorded, tmp_path):
    processor = shutil.which("trace_processor_shell")
    if not processor:
        pytest.skip("needs Perfetto's trace_processor_shell on the PATH")
    result = recorded(bert)
    query = tmp_path / "query.sql"
    query.write_text(
        "select cast(max(value) as int) as peak from counter join counter_track"
        " on track_id = counter_track.id where name = 'GPU 0 tensors'"
    )
    done = result.machine.execute(processor, "-q", query, export(result, "perfetto", tmp_path))
    (row,) = csv.DictReader(done.stdout.split())
    assert int(row["peak"]) == result.report()["gpus"][0]["peak_tensor_bytes"]


def on_terminal(machine, *arguments):
    ours, theirs = pty.openpty()
    with open(ours, "rb", 0) as screen, open(theirs, "wb", 0) as terminal:
        streams = {"capture_output": False, "stdout": terminal, "stderr": terminal}
        done = machine.gpuwatch(*arguments, **streams)
        return done.returncode, os.read(screen.fileno(), 4096).decode()


@pytest.mark.parametrize("kind", ["pytorch", "pprof"])
def test_binary_formats_are_refused_on_a_terminal(recorded, machine, kind):
    status, said = on_terminal(machine, "report", recorded(ranks).out, "--format", kind)
    assert status != 0
    assert "add -o " in said


def test_html_on_a_terminal_goes_to_a_new_file(recorded, machine):
    for name in ["gpuwatch-report.html", "gpuwatch-report-2.html"]:
        status, said = on_terminal(machine, "report", recorded(ranks).out, "--format", "html")
        assert (status, said.split()[:2]) == (0, ["Wrote", f"{name}."])
        assert (machine.folder / name).read_text().startswith("<!doctype html>")
