"""A wheel of the existing build. release.py tests the one that is given to others."""

import importlib.resources
import json
import os
import re
import shutil
import subprocess
import sys

import pytest
from harness import BUILD, GPUWATCH, LIBRARY, ROOT, marked
from installs import HATCHLING, Install

TOO_MUCH = """
    import driver
    driver.use()
    driver.check(driver.alloc(*driver.arguments(1 << 39)))  # blamed
"""


def both_ways(machine, install, script):
    preload = 'LD_PRELOAD="$(gpuwatch path) $LD_PRELOAD" python "$0"'
    for command in (["sh", "-c", preload, script], ["gpuwatch", "run", "python", script]):
        with machine.gpus("16GiB") as prefix:
            prefix = [install.gpuwatch, *prefix[1:]] if prefix else []
            yield machine.execute(*prefix, *command, env=install.path_first(machine))


def test_both_ways_give_a_report_under_a_name_that_isnt_ascii(machine, install):
    script = machine.script(TOO_MUCH)
    for done in both_ways(machine, install, script):
        assert done.returncode == 1
        assert "ran out of memory" in done.stderr
        assert f"train.py:{marked(script)[1]}" in done.stderr
    path = machine.execute(install.gpuwatch, "path").stdout
    assert path == f"{install.prefix}/lib/libgpuwatch.so\n"


def test_both_ways_give_a_report_under_a_name_with_a_space(machine, wheel):
    install = Install(machine.folder / "my env", "--no-index", wheel)
    for done in both_ways(machine, install, machine.script(TOO_MUCH)):
        assert "ran out of memory" in done.stderr


def test_a_path_with_a_colon_works_or_says_why_not(machine, install):
    moved = shutil.copytree(install.prefix, machine.folder / "a:b", symlinks=True)
    words = ["run", "--simulate", "16GiB", sys.executable, machine.script(TOO_MUCH)]
    assert "ran out of memory" in machine.execute(moved / "bin/gpuwatch", *words).stderr
    done = machine.execute(moved / "bin/gpuwatch", "path", env={"TMPDIR": moved})
    assert (done.returncode, done.stdout) == (1, "")
    assert "a space or a colon" in done.stderr


def test_the_command_leaves_signals_and_variables_alone(machine, install):
    show = ["sh", "-c", "grep '^Sig[IB]' /proc/self/status; env | grep -vE '^(GPUWATCH|LD_PRE)'"]
    plain = machine.execute(*show, env={"LANG": "C"})
    watched = machine.execute(install.gpuwatch, "run", *show, env={"LANG": "C"})
    assert "SigIgn" in plain.stdout
    assert sorted(watched.stdout.splitlines()) == sorted(plain.stdout.splitlines())


def test_path_in_a_build(machine):
    assert machine.gpuwatch("path").stdout == f"{LIBRARY.resolve()}\n"


def test_a_source_build_names_the_packages_that_are_missing(machine):
    tools = machine.folder / "tools"
    tools.mkdir()
    for name in ("make", "g++"):
        if not shutil.which(name):
            pytest.skip(f"needs {name}")
        (tools / name).symlink_to(os.path.realpath(shutil.which(name)))
    pytest.importorskip("hatchling")
    env = {"PATH": tools, "CXXFLAGS": "-nostdinc"}
    done = machine.execute(*HATCHLING, "wheel", "-d", machine.folder, env=env, cwd=ROOT)
    assert done.returncode == 1
    assert "apt-get install pkg-config libabsl-dev libcli11-dev libdw-dev libncur" in done.stderr
    assert "Traceback" not in done.stderr


def test_the_source_archive_has_the_sources_and_no_build(machine):
    pytest.importorskip("hatchling")
    machine.execute(*HATCHLING, "sdist", "-d", machine.folder, cwd=ROOT)
    (archive,) = machine.folder.glob("libgpuwatch-*.tar.gz")
    listing = subprocess.check_output(["tar", "tf", archive], text=True)
    tops = {line.split("/")[1] for line in listing.splitlines()}
    assert tops >= {"Makefile", "PKG-INFO", "pyproject.toml", "interpose", "report", "tools"}
    assert not tops & {"build", "dist", ".git"}


def test_kernel_install_without_the_package_says_what_to_install(machine):
    done = machine.execute(
        GPUWATCH, "kernel", "install", env={"PATH": os.path.dirname(sys.executable)}
    )
    assert done.returncode == 1
    assert "install the libgpuwatch wheel" in done.stderr


def test_no_binary_needs_a_newer_cxx_runtime_than_a_manylinux_wheel_may(machine):
    """The limits are auditwheel's own. Those of glibc follow from the wheel's toolchain."""
    policies = importlib.resources.files("auditwheel") / "policy/manylinux-policy.json"
    (policy,) = [it for it in json.loads(policies.read_text()) if it["name"] == "manylinux_2_28"]
    allowed = policy["symbol_versions"]["x86_64"]
    binaries = [GPUWATCH, LIBRARY, *(BUILD / "gpuwatch-simgpu").iterdir()]
    shown = machine.execute("readelf", "--version-info", *binaries, check=True).stdout
    needed = set(re.findall(r"Name: (GLIBCXX|CXXABI|GCC)_(\S+)", shown))
    assert needed and [it for it in needed if it[1] not in allowed[it[0]]] == []
