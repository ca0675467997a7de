"""Real JAX on the simulated GPU. The file's name keeps it out of `make test`.

JAX waits 10 seconds for room before it gives up on a request.
"""

import json
import os

import pytest
from harness import GiB, MiB, live_at, marked, place

PYTHON = os.environ["GPUWATCH_MATRIX_PYTHON"]
# Otherwise the compiler builds and times dozens of kernels for each product of matrices, and may
# squeeze a step that is a little too large into the card.
QUICK = {"XLA_FLAGS": "--xla_gpu_autotune_level=0 --xla_disable_hlo_passes=rematerialization"}
# JAX rounds each block up to 256 bytes, and a run here has a few dozen.
ROUNDING = 16 << 10

TRAINING = """
    import sys
    import jax, jax.numpy as jnp

    layers, width, batch = map(int, sys.argv[1:4])

    def layer(x, w):
        return jnp.tanh(jnp.sin(x @ w) @ w)

    def loss(weights, x):
        for w in weights:
            x = layer(x, w)
        return (x**2).mean()

    def train(weights, x):
        value, gradients = jax.value_and_grad(loss)(weights, x)
        return [w - 0.1 * g for w, g in zip(weights, gradients)], value

    step = jax.jit(train)
    weights = [jnp.ones((width, width)) for _ in range(layers)]
    x = jnp.ones((batch, width))
    sizes = step.lower(weights, x).compile().memory_analysis()
    print(sizes.temp_size_in_bytes + sizes.output_size_in_bytes, flush=True)
    for _ in range(4):
        weights, value = step(weights, x)  # blamed
    value.block_until_ready()
    print(jax.devices()[0].memory_stats()["peak_bytes_in_use"])
"""


def near(size):
    return pytest.approx(size, abs=ROUNDING)


def the_oom(result, script):
    """The one error, which must be at the marked line, with the report and its first finding."""
    assert result.full_reports == 1 and "again" not in " ".join(result.own_lines), result
    report = result.report()
    (oom,) = report["ooms"]
    assert (place(oom), oom["count"]) == (marked(script), 1), result
    assert "torch." not in result.text()
    return oom, report, report["findings"][0]


def with_edits(script, change):
    lines = script.read_text().splitlines()
    (edit,) = change["edits"]
    line = lines[edit["line"] - 1]
    lines[edit["line"] - 1] = line[: edit["column"]] + edit["text"] + line[edit["end_column"] :]
    script.write_text("\n".join(lines))
    return script


@pytest.mark.parametrize(
    "env",
    [{}, {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}, {"XLA_PYTHON_CLIENT_ALLOCATOR": "cuda_async"}],
)
def test_arrays_equal_jax_s_counters_and_go_to_the_user_s_lines(machine, env):
    script = machine.script("""
        import json
        import jax, jax.numpy as jnp, numpy as np
        def show():
            print(json.dumps([gpu.memory_stats() for gpu in jax.devices()]), flush=True)
            input()
        made = jnp.ones((64, 1024, 256))  # made
        moved = jax.device_put(np.ones((8, 1024, 256), np.float32))  # moved
        copied = jax.device_put(made, jax.devices()[1])  # copied
        show()
        update = jax.jit(lambda x: (x + 1, x.sum()), donate_argnums=0)
        for _ in range(3):
            made, total = update(made)  # donated
        moved.delete()
        del copied
        show()
    """)
    expected = [{"made": 64, "moved": 8, "copied": 64}, {"made": 0, "moved": 0, "donated": 64}]
    with machine.start(PYTHON, script, spec="2x4GiB", env=env | QUICK) as (process, out):
        for sizes in expected:
            counters = json.loads(process.stdout.readline())
            report = machine.report(out, "--at", "end")
            for gpu, own in zip(report["gpus"], counters):
                assert gpu["breakdown"]["tensors"] == near(own["bytes_in_use"])
                assert gpu["peak_tensor_bytes"] == near(own["peak_bytes_in_use"])
                if "pool_bytes" in own:
                    assert gpu["breakdown"]["cache"] == near(
                        own["pool_bytes"] - own["bytes_in_use"]
                    )
            for mark, size in sizes.items():
                assert live_at(report, marked(script, mark), "tensor") == near(size * MiB)
            process.stdin.write("\n")
            process.stdin.flush()


def test_a_list_that_grows_is_named_and_the_edit_lets_the_program_finish(machine):
    script = machine.script("""
        import jax, jax.numpy as jnp
        @jax.jit
        def step(state):
            return {"w": state["w"] + 1, "b": state["b"] * 2}, jnp.tile(state["w"], (8, 1))
        def main():
            state, history = {"w": jnp.ones((2048, 1024)), "b": jnp.ones(1024)}, []
            for _ in range(LAST):
                state, out = step(state)  # blamed
                history.append(out)  # kept
            jax.block_until_ready(history)
        LAST = 13
        main()
    """)
    env = {"XLA_PYTHON_CLIENT_MEM_FRACTION": "0.5"}
    result = machine.preload(PYTHON, script, spec="1536MiB", env=env)
    assert result.status == 1 and "RESOURCE_EXHAUSTED" in result.stderr, result
    oom, report, finding = the_oom(result, script)
    assert oom["requested_bytes"] == near(72 * MiB)
    owner = report["owners"][0]
    assert (owner["path"], owner["function"], owner["shape"]) == ("history", "main", [16384, 1024])
    assert owner["bytes"] == owner["count"] * 64 * MiB
    assert (finding["cause"], finding["owner"]) == ("retained-across-steps", "history")
    assert place(finding["change_frame"]) == marked(script, "kept")
    assert f"By step {owner['count'] + 1}," in finding["evidence"][0]
    mended = with_edits(script, finding["changes"][0])
    assert machine.preload(PYTHON, mended, spec="1536MiB", env=env).status == 0


@pytest.mark.parametrize("allocator", ["default", "platform"])
def test_one_array_that_is_too_large(machine, allocator):
    script = machine.script("""
        import jax.numpy as jnp
        points = jnp.ones((32768, 1, 2))
        pairs = points - points.reshape(1, 32768, 2)  # blamed
        distances = (pairs**2).sum(-1)
        print(distances[0, 0])
    """)
    env = {"XLA_PYTHON_CLIENT_ALLOCATOR": allocator}
    result = machine.preload(PYTHON, script, spec="4GiB", env=env)
    oom, _, finding = the_oom(result, script)
    assert (oom["requested_bytes"], oom["shape"]) == (8 * GiB, [32768, 32768, 2])
    assert finding["cause"] == "oversized-request"
    assert any("@jax.jit" in fix for fix in finding["fixes"])


def test_data_that_can_t_be_moved_to_the_gpu(machine):
    script = machine.script("""
        import jax, numpy as np
        data = jax.device_put(np.zeros((3, 1 << 30), np.uint8))  # blamed
        data.block_until_ready()
    """)
    oom, report, finding = the_oom(machine.preload(PYTHON, script, spec="2GiB"), script)
    assert (oom["requested_bytes"], oom["shape"]) == (3 * GiB, [3, 1 << 30])
    assert "one batch at a time" in finding["fixes"][0]
    assert report["gpus"][0]["breakdown"]["other_allocations"] < 64 * MiB


def test_a_step_with_too_many_activations(machine):
    script = machine.script(TRAINING)
    command = (PYTHON, script, 8, 256, 1 << 17)
    result = machine.preload(*command, spec="2560MiB", env=QUICK)
    oom, _, finding = the_oom(result, script)
    assert oom["requested_bytes"] == int(result.stdout)
    assert finding["cause"] == "step-too-big" and "`train`" in finding["summary"]
    advice = " ".join(finding["fixes"])
    assert "jax.checkpoint" in advice and "donate" not in advice
    script.write_text(script.read_text().replace("= layer(", "= jax.checkpoint(layer)("))
    assert machine.preload(*command, spec="2560MiB", env=QUICK).status == 0


def test_a_step_that_keeps_old_weights_beside_new_ones(machine):
    script = machine.script(TRAINING)
    command = (PYTHON, script, 8, 8192, 8)
    _, _, finding = the_oom(machine.preload(*command, spec="4GiB", env=QUICK), script)
    assert finding["fixes"][0].startswith("jax.jit(train, donate_argnums=")
    script.write_text(script.read_text().replace("jit(train)", "jit(train, donate_argnums=0)"))
    assert machine.preload(*command, spec="4GiB", env=QUICK).status == 0


@pytest.mark.parametrize("variable", ["XLA_PYTHON_CLIENT_MEM_FRACTION", "XLA_CLIENT_MEM_FRACTION"])
def test_the_pool_s_own_limit(machine, variable):
    script = machine.script("""
        import jax.numpy as jnp
        first = jnp.ones((1024, 1 << 18))
        second = jnp.ones((1536, 1 << 18))  # blamed
        print(first.block_until_ready().shape, second.block_until_ready().shape)
    """)
    env = {variable: "0.5"}
    _, _, finding = the_oom(machine.preload(PYTHON, script, spec="4GiB", env=env), script)
    assert finding["cause"] == "memory-cap"
    raised = env | finding["changes"][0]["env"]
    assert machine.preload(PYTHON, script, spec="4GiB", env=raised).status == 0


def test_gaps_in_the_pool(machine):
    script = machine.script("""
        import jax.numpy as jnp
        arrays = [jnp.ones((256, 1 << 18)) for _ in range(10)]
        del arrays[::2]
        large = jnp.ones((1280, 1 << 18))  # blamed
        print(len(arrays), large.block_until_ready().shape)
    """)
    _, _, finding = the_oom(machine.preload(PYTHON, script, spec="4GiB"), script)
    assert finding["cause"] == "fragmentation"
    assert (
        machine.preload(PYTHON, script, spec="4GiB", env=finding["changes"][0]["env"]).status == 0
    )


def test_an_idle_pool_that_leaves_others_no_room(machine):
    script = machine.script("""
        import jax.numpy as jnp
        small = jnp.ones(1024).block_until_ready()
        from driver import *
        use()
        check(cuda.cuMemAlloc_v2(byref(c_void_p()), c_size_t(2 * GiB)))  # blamed
    """)
    _, _, finding = the_oom(machine.preload(PYTHON, script, spec="4GiB"), script)
    assert finding["cause"] == "preallocation"
    for change in finding["changes"]:
        assert machine.preload(PYTHON, script, spec="4GiB", env=change["env"]).status == 0


def test_an_error_that_is_caught_and_one_that_is_never_read(machine):
    script = machine.script("""
        import jax, jax.numpy as jnp
        lost = jnp.ones(1)
        try:
            lost = jnp.ones((8192, 1 << 18))  # caught
            lost.block_until_ready()
        except jax.errors.JaxRuntimeError:
            print("caught")
        try:
            lost + 1
        except jax.errors.JaxRuntimeError:
            pass
        for _ in range(3):
            try:
                jnp.ones((9216, 1 << 18))  # again
            except jax.errors.JaxRuntimeError:
                break
    """)
    result = machine.preload(
        PYTHON, script, spec="4GiB", env={"XLA_PYTHON_CLIENT_ALLOCATOR": "platform"}
    )
    assert (result.status, result.stdout) == (0, "caught\n"), result
    places = [place(oom) for oom in result.report()["ooms"]]
    assert places == [marked(script, "caught"), marked(script, "again")]


def test_fit_goes_by_the_arrays_and_not_by_the_pool(machine):
    script = machine.script(TRAINING)

    def ask(gpu):
        options = ["--gpu", gpu, "--format", "json"]
        done = machine.gpuwatch("fit", *options, PYTHON, script, 8, 256, 1 << 17, env=QUICK)
        return json.loads(done.stdout)

    # JAX compiles differently for each generation, so its own peak comes from a card of the same.
    for gpu, roomy, verdict in [("t4", "t4", "yes"), ("2560MiB", "16GiB", "no")]:
        command = (PYTHON, script, 8, 256, 1 << 17)
        peak = int(
            machine.preload(*command, spec=roomy, watched=False, env=QUICK).stdout.split()[1]
        )
        answer = ask(gpu)
        assert answer["fits"] == verdict, answer
        # The rest is the CUDA context.
        assert peak * 0.99 < answer["needs_bytes"] < peak + 600 * MiB
        assert {card["fits"] for card in answer["cards"]} == {"yes"}


def test_the_compiler_can_try_kernels_on_the_simulated_gpu(machine):
    script = machine.script("""
        import jax.numpy as jnp
        x = jnp.ones((512, 512))
        print((x @ x).block_until_ready().shape)
    """)
    result = machine.preload(PYTHON, script)
    assert (result.status, result.stdout) == (0, "(512, 512)\n"), result
    assert "does not support" not in result.stderr


@pytest.mark.parametrize(("env", "status"), [({}, 3), ({"JAX_PLATFORMS": "cpu"}, 0)])
def test_only_jax_that_is_told_to_use_the_cpu_passes_the_check(machine, env, status):
    script = machine.script("""
        import jax.numpy as jnp
        print(jnp.ones(8).sum())
    """)
    done = machine.gpuwatch("run", "--no-gpu", PYTHON, script, env=env)
    assert done.returncode == status, done.stderr
    assert status != 0 or done.stdout == "8.0\n"
    if status == 3:
        assert f"{script.name}:2  print(" in done.stderr and "JAX_PLATFORMS=cpu" in done.stderr
        assert ".to(" not in done.stderr


def test_small_work_before_the_error_is_read_is_not_going_on(machine):
    script = machine.script("""
        import jax, jax.numpy as jnp
        result = jax.jit(lambda x: jnp.tanh(x @ x.T) @ x)(jnp.ones((65536, 64)))
        indexes = [jnp.asarray(n) for n in range(30)]
        print(result[indexes[0]].sum())
    """)
    result = machine.run(PYTHON, script, spec="4GiB", env=QUICK)
    assert result.status == 1 and "went on" not in result.stderr, result
    assert "The whole report is above" in result.stderr


def test_fix_only_advises_an_edit(machine):
    script = machine.script("""
        import jax, jax.numpy as jnp
        kept = []
        for step in range(60):
            result = jnp.ones((4096, 4096)) * step
            kept.append(result)
        result.block_until_ready()
    """)
    before, words = script.read_text(), ["--gpu", "2GiB", "--format", "json", "--apply", "--unsafe"]
    answer = json.loads(machine.gpuwatch("fix", *words, PYTHON, script, env=QUICK).stdout)
    assert (answer["result"], answer["patch"], script.read_text()) == ("not-fixed", "", before)
    assert any("make train.py:5 `kept.append(" in it["detail"] for it in answer["untried"]), answer
