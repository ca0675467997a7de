"""The hooks against NVIDIA's own libcuda.so.1, whose cuGetProcAddress needs no GPU.

Nothing here may call its cuInit. As root that creates /dev/nvidiactl, which other tests take for a
GPU.
"""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
from harness import LIBRARY, ROOT

# scripts/setup puts it beside the Python environment.
DRIVER = Path(sys.prefix).parent / "cuda-compat/cuda-compat/libcuda.so.1"
RESOLVE_ALL = Path(__file__).parent / "programs/resolve_all.py"
# cuda.h declares these forms with 32-bit sizes and addresses. They are passed through on purpose.
LEGACY = {"cuMemAlloc", "cuMemAllocPitch", "cuMemAllocHost", "cuMemFree", "cuModuleGetGlobal"}
LEGACY |= {"cuArrayCreate", "cuArray3DCreate", "cuMemGetAddressRange", "cuMemcpy2DUnaligned"}
LEGACY |= {
    f"cuMemcpy{way}{when}" for way in ["HtoD", "DtoH", "DtoD", "2D", "3D"] for when in ["", "Async"]
}
LEGACY |= {"cuMemcpyDtoA", "cuMemcpyAtoD"}
LEGACY |= {f"cuMemset{shape}D{bits}" for shape in ["", "D2"] for bits in [8, 16, 32]}

pytestmark = pytest.mark.skipif(
    not DRIVER.exists(), reason="no cuda-compat: scripts/setup needs micromamba, mamba or conda"
)


def driver_calls_in(library):
    symbols = subprocess.check_output(["nm", "-D", "--defined-only", "-j", library], text=True)
    return set(re.findall(r"^cu[A-Z]\w+", symbols, re.MULTILINE))


def base_name(symbol):
    return re.sub(r"(_v\d+)?(_ptsz|_ptds)?$", "", symbol)


def hooked_names():
    return {base_name(symbol) for symbol in driver_calls_in(LIBRARY)}


def forms_of_hooked_calls():
    names = hooked_names()
    return {symbol for symbol in driver_calls_in(DRIVER) if base_name(symbol) in names}


def only_for_spilling():
    """Without --spill, a lookup of one of these gives the driver's own."""
    text = '#include "interpose/hooks/spill_only.h"\n#define X(f) f\nGPUWATCH_SPILL_ONLY_HOOKS(X)'
    expanded = subprocess.check_output(["cpp", "-P", "-I", ROOT], input=text, text=True)
    return set(re.findall(r"\bcu[A-Z]\w+", expanded))


def test_every_form_of_a_hooked_call_is_hooked():
    assert driver_calls_in(LIBRARY) == forms_of_hooked_calls() - LEGACY


def test_each_name_resolves_to_the_same_export_with_and_without_the_preload(machine):
    forms = forms_of_hooked_calls()

    def resolve(watched):
        command = RESOLVE_ALL, DRIVER, *hooked_names()
        result = machine.preload(*command, spec=None, watched=watched, input=" ".join(forms))
        assert (result.status, result.stderr) == (0, ""), result
        return json.loads(result.stdout)

    plain, watched = resolve(False), resolve(True)
    differences = {
        question: (answer, watched["answers"][question])
        for question, answer in plain["answers"].items()
        if answer != watched["answers"][question]
    }
    assert differences == {}
    # So every form was reached, none was nameless, and the second run did go through the hooks.
    assert {export for _, _, export in plain["answers"].values()} == forms | {None}
    assert (plain["wrapped"], set(watched["wrapped"])) == ([], forms - LEGACY - only_for_spilling())
