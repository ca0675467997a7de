"""Only real, finished downloads join their caches, and nothing is uploaded."""

import pytest
from layered import add, simulate
from local_hub import COMMIT, serving

pytestmark = pytest.mark.simulated_only


@pytest.fixture
def hub(machine):
    add(machine.folder / "hub/small", "before.json", "after.json", "changed.json", "cut.json")
    with serving(machine.folder / "hub") as hub:
        yield hub


def test_which_files_join_the_hubs_cache(machine, work, hub, launcher):
    hub.broken = ["cut.json"]
    code = """
        from huggingface_hub import hf_hub_download
        time.sleep = lambda seconds: None
        before = hf_hub_download("tests/small", "before.json")
        result = made_up()
        hf_hub_download("tests/small", "after.json")
        save(hf_hub_download("tests/small", "changed.json"), result)
        hf_hub_download("tests/small", "changed.json")
        save(os.path.dirname(before) + "/made_up.json", result)
        hub = __import__("huggingface_hub").file_download
        hub.http_get = lambda url, file, **options: (file.write(b"r"), file.flush(), os._exit(0))
        hf_hub_download("tests/small", "cut.json")
    """
    simulate(machine, work, code, launcher, env=machine.env | hub.variables(work))
    cached = work / "hub/models--tests--small"
    found = {p.name: p.read_text() for p in (cached / "snapshots" / COMMIT).iterdir() if p.exists()}
    assert found == {"before.json": "real before.json", "after.json": "real after.json"}
    assert (cached / "refs/main").read_text() == COMMIT and len(list(cached.glob("blobs/*"))) == 2


def test_torch_hub_and_an_upload(machine, work, hub):
    code = f"""
        import torch, transformers
        torch.save(torch.ones(1 << 13).cuda().exp().cpu(), "made_up.pt")
        os.makedirs(folder := torch.hub.get_dir() + "/checkpoints")
        url = "{hub.url}/tests/small/resolve/main/after.json"
        torch.hub.download_url_to_file(url, folder + "/real.pth")
        shutil.copy("made_up.pt", folder)
        transformers.BertConfig().push_to_hub("tests/mine")
    """
    env = machine.env | hub.variables(work / "hf") | {"TORCH_HOME": str(work)}
    done = simulate(machine, work, code, "fit", env=env)
    assert [path.name for path in work.rglob("*") if path.is_file()] == ["real.pth"]
    assert hub.writes == [] and "tests/mine on the Hugging Face Hub" in done.stdout + done.stderr


def test_no_call_changes_the_hub_even_before_anything_is_made_up(machine, work, hub, launcher):
    code = """
        import huggingface_hub as hub
        api = hub.HfApi(token="hf_mine")
        api.delete_repo("tests/small"), api.create_repo("tests/small")
        hub.delete_branch("tests/small", branch="old"), hub.create_tag("tests/small", tag="v1")
        api.move_repo("tests/small", "tests/other"), api.super_squash_history("tests/small")
        api.update_repo_settings("tests/small", private=False), api.restart_space("tests/small")
        assert api.delete_file("before.json", "tests/small").commit_url
        assert "before.json" in api.list_repo_files("tests/small")
        made_up()
    """
    done = simulate(machine, work, code, launcher, env=machine.env | hub.variables(work))
    assert hub.writes == [] and "tests/small on the Hugging Face Hub" in done.stderr
