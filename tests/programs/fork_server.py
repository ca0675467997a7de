"""Runs scripts in forked copies of itself, so that PyTorch is imported once for all of them.

Each line of its input is a folder, the state file of some simulated GPUs, and a command, as JSON.
It answers with the exit status.
"""

import ast
import atexit
import gc
import json
import os
import runpy
import shutil
import sys


def import_for(script):
    with open(script) as file:
        statements = ast.parse(file.read()).body
    imports = [node for node in statements if isinstance(node, (ast.Import, ast.ImportFrom))]
    before = dict(os.environ)
    exec(compile(ast.Module(imports, []), "<imports>", "exec"), {})
    # Lightning, for one, sets a variable that would change how later scripts start CUDA.
    for name in os.environ.keys() - before.keys():
        del os.environ[name]


def serve():
    """Returns only in a copy."""
    import torch._dynamo  # noqa: F401 (every optimizer imports it)

    for line in sys.stdin:
        folder, gpus, *command = json.loads(line)
        # The server never starts CUDA itself, so each copy opens whatever file has this name then.
        os.unlink(os.environ["GPUWATCH_SIMULATED"])
        shutil.copy(gpus, os.environ["GPUWATCH_SIMULATED"])
        import_for(command[0])
        child = os.fork()
        if child == 0:
            os.chdir(folder)
            for number, name in enumerate([os.devnull, "stdout", "stderr"]):
                os.dup2(os.open(name, os.O_RDWR | os.O_CREAT | os.O_TRUNC, 0o600), number)
            # Collecting every library's objects at exit would take longer than most scripts.
            atexit.register(gc.freeze)
            return command
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
    os._exit(0)


if __name__ == "__main__":
    sys.argv = serve()
    runpy.run_path(sys.argv[0], run_name="__main__")
