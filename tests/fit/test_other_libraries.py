"""Installed packages, their other releases and other tools never turn into a wrong answer."""

import json
import sys
import textwrap

import pytest
from harness import GiB, Machine

pytestmark = pytest.mark.simulated_only


def install(machine, **files):
    """Gives the variables with which a program finds these files, as an installed package's."""
    folder = machine.folder / "env/site-packages"
    for name, code in files.items():
        path = folder / f"{name.replace('__', '/', 1)}.py"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(code))
    return {"PYTHONPATH": f"{folder}:{machine.env['PYTHONPATH']}"}


def ask(machine, code, *words, env=None, question="fit", gpu="t4"):
    words = [question, "--gpu", gpu, "--format", "json", "--show-output", sys.executable, *words]
    words.insert(words.index(sys.executable) + 1, machine.script(code))
    done = machine.gpuwatch(*words, env=env)
    return done.returncode, json.loads(done.stdout) | {"output": done.stderr}


def test_a_package_s_callback_acts_on_a_late_step(machine):
    sampler = """
        import torch
        class Sampler:
            steps = 0
            def after_step(self):
                self.steps += 1
                if self.steps == 150_000:
                    torch.empty(20 << 30, dtype=torch.uint8, device="cuda")
    """
    code = """
        import sampler, torch
        model, callback = torch.nn.Linear(8, 8).cuda(), sampler.Sampler()
        for batch in torch.utils.data.DataLoader(range(200_000), collate_fn=len):
            model(torch.ones(8, device="cuda")).sum().backward()
            callback.after_step()
    """
    status, answer = ask(machine, code, env=install(machine, sampler=sampler))
    assert status == 3 and answer["needs_bytes"] > 20 * GiB and answer["skipped_steps"] > 0


BRANCH = """
    import sys, torch
    {}
    loss = torch.nn.Linear(8192, 8).cuda()(torch.ones(8192, device="cuda")).sum()
    value = loss.item()
    if value > 0:
        loss.backward()
"""


def test_fix_has_the_doubts_of_fit(machine):
    status, answer = ask(machine, BRANCH.format(""), question="fix")
    assert (status, answer["result"], answer["fits"]) == (4, "unknown", "so-far")
    assert "train.py:5 chooses by a made-up result" in answer["reason"]


def test_another_tracer_is_a_doubt(machine):
    status, answer = ask(machine, BRANCH.format("sys.settrace(lambda *_: None)"))
    assert status == 4 and "a debugger or a coverage tool" in answer["reason"]


@pytest.mark.parametrize(
    ("files", "missing"),
    [
        ({"pytorch_lightning____init__": ""}, "pytorch_lightning.callbacks.early_stopping"),
        (
            {
                "pytorch_lightning____init__": "from .callbacks import early_stopping",
                "pytorch_lightning__callbacks/early_stopping": "class EarlyStopping: pass",
            },
            "EarlyStopping._evaluate_stopping_criteria",
        ),
        (
            {
                "pytorch_lightning____init__": "import accelerate.big_modeling",
                "accelerate____init__": "",
                "accelerate__big_modeling": "",
            },
            "dispatch_model",
        ),
    ],
)
def test_a_name_that_a_release_lacks_is_a_doubt(machine, files, missing):
    code = "import driver, pytorch_lightning; driver.use(); driver.alloc(*driver.arguments(1))"
    status, answer = ask(machine, code, env=install(machine, **files))
    assert (status, answer["fits"]) == (4, "so-far"), answer
    assert missing in " ".join([answer["reason"], *answer["caveats"]])


SEARCHED = """
    {}
    torch.empty({} * 96 << 20, dtype=torch.uint8, device="cuda")
"""


def largest(machine, start, size="int(sys.argv[1])", env=None):
    status, answer = ask(machine, SEARCHED.format(start, size), "{}", env=env, gpu="4GiB")
    assert status == 0 and answer["runs"] > 1, answer
    return answer["largest"]


@pytest.fixture(scope="module")
def usual(tmp_path_factory):
    return largest(Machine(tmp_path_factory.mktemp("usual")), "import sys, torch")


def test_a_package_that_starts_mpi_when_it_is_imported(machine, usual):
    env = {"OMPI_ALLOW_RUN_AS_ROOT": 1, "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": 1}
    start = "import sys, torch; from mpi4py import MPI; MPI.COMM_WORLD.Barrier()"
    assert largest(machine, start, env=env) == usual


def test_a_package_that_reads_the_command_when_it_is_imported(machine, usual):
    env = install(machine, options="import sys; size = int(sys.argv[1])")
    assert largest(machine, "import torch, options", "options.size", env) == usual


@pytest.mark.parametrize("condition", ["True", "int(sys.argv[1]) > 4"])
def test_a_variable_that_a_package_of_the_user_s_sets(machine, usual, condition):
    (machine.folder / "proj").mkdir()
    code = f"import os, sys\nif {condition}: os.environ['HF_HOME'] = 'mine'"
    machine.script(code, "proj/__init__.py")
    machine.script("from huggingface_hub.constants import HF_HOME", "proj/models.py")
    start = (
        f"import sys, torch, proj.models; assert (proj.models.HF_HOME == 'mine') == ({condition})"
    )
    assert largest(machine, start) == usual


def test_a_library_is_known_by_its_package_and_not_by_a_folder_above(machine):
    (folder := machine.folder / "envs/vllm/jax").mkdir(parents=True)
    (folder / "venv").symlink_to(sys.prefix)
    code = """
        import torch
        torch.nn.RNN(64, 2048).cuda()(torch.ones(512, 512, 64, device="cuda"))
    """
    script = machine.script(code, folder / "train.py")
    result = machine.preload(folder / "venv/bin/python", script, spec="2GiB")
    assert "/vllm/jax/venv/" in result.stderr and result.full_reports == 1, result
    assert result.findings and "LLM(" not in result.text() and "XLA_" not in result.text()
