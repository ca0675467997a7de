"""Edits of the lines that load a model, or move it to the GPU."""

from __future__ import annotations

import ast

from .passes import under_autocast
from .request import CHANGES_RESULTS, ROUNDING, SAME, attempt, conduct, facts, propose, users_files
from .texts import Edit, File, NoEdit, at, calls_in, keyword, last_name, only


def _move() -> tuple[File, ast.stmt, ast.Call, ast.expr]:
    """The call that put the weights on the GPU, and the model that it was called on."""
    file, statement = at(facts.weights_line)
    call = only(calls_in(statement, "cuda", "to")[:1])
    if not isinstance(call.func, ast.Attribute) or "float" in file.text(call)[-20:]:
        raise NoEdit
    return file, statement, call, call.func.value


def _without_move() -> list[Edit]:
    with attempt:
        file, statement, call, model = _move()
        if isinstance(model, ast.Call):
            return file.edit(file.span(model)[1], file.span(call)[1], "")
        is_whole = getattr(statement, "value", None) is call
        targets = [file.text(it) for it in getattr(statement, "targets", [model])]
        if is_whole and targets == [file.text(model)] and not isinstance(statement, ast.Return):
            return file.remove(statement)
        return file.replace(call, file.text(model))
    return []


def propose_half_weights() -> None:
    """For a model that no library's call loads. Its inputs are cast as they reach it."""
    dtype, method = ("bfloat16", "bfloat16") if facts.has_bfloat16 else ("float16", "half")
    file, _, _, model = _move()
    propose(
        f"weights in {dtype}",
        ROUNDING,
        file.call_method(model, f".{method}()") + under_autocast(dtype, everywhere=True),
        cost="Updates that are too small for 16 bits are lost, so watch the loss." * facts.trains,
        frees=facts.weight_bytes // 2 * (4 if facts.trains else 1),
        last_resort=facts.trains,
    )


def propose_other_loading() -> None:
    file, statement = at(facts.loading_line)
    call = only([it for it in calls_in(statement) if last_name(it) == "from_pretrained"])
    if not facts.trains:
        propose(
            'device_map="auto"',
            SAME,
            file.set_keywords(call, device_map='"auto"') + _without_move(),
            cost="It is many times slower, since a part of the weights waits in host memory.",
            package="accelerate",
            frees=facts.weight_bytes,
            is_slow=True,
        )
    if not facts.trains_most_weights:
        dtype = "bfloat16" if facts.has_bfloat16 else "float16"
        config = f'BitsAndBytesConfig(load_in_4bit=True, bnb_4bit_compute_dtype="{dtype}")'
        edits = file.import_of("transformers", "BitsAndBytesConfig") + _without_move()
        propose(
            "weights in 4 bits",
            CHANGES_RESULTS,
            edits + file.set_keywords(call, quantization_config=config, device_map="0"),
            cost="The model loses some accuracy.",
            package="bitsandbytes",
            frees=facts.weight_bytes * 3 // 4,
        )


def _mentions(node: ast.AST, name: str) -> bool:
    return any(isinstance(it, ast.Name) and it.id == name for it in ast.walk(node))


def _parking(file: File, statement: ast.stmt, name: str) -> list[Edit]:
    """From before this statement until the model's next use, or else the end of the block."""
    later = file.block(statement)[file.block(statement).index(statement) :]
    count = next((i for i, it in enumerate(later) if i and _mentions(it, name)), len(later))
    last, gone = later[count - 1], ""
    if isinstance(last, (ast.Return, ast.Break, ast.Continue)):
        raise NoEdit
    # An optimizer reaches the weights by no name of the model's, and would update them on the CPU.
    if any(
        last_name(it) in ("step", "backward")
        for one in later[:count]
        for it in ast.walk(one)
        if isinstance(it, ast.Call)
    ):
        raise NoEdit
    # What this statement makes must leave before the model comes back, if it isn't needed by then.
    if isinstance(statement, ast.Assign) and isinstance(made := statement.targets[0], ast.Name):
        names = [it for it in ast.walk(file.scope(statement)) if isinstance(it, ast.Name)]
        lines = [it.lineno for it in names if it.id == made.id]
        is_local = not isinstance(file.scope(statement), ast.Module) or len(later) > count
        if is_local and statement.lineno <= min(lines) and max(lines) <= (last.end_lineno or 0):
            gone = f"del {made.id}"
    edits = file.before(statement, f"{name}.cpu()")
    return edits + (file.after(last, gone) if gone else []) + file.after(last, f"{name}.cuda()")


def propose_parking() -> None:
    """A model that waits while other work needs the room can do so in host memory."""
    for model in facts.large_models:
        for place in facts.stack:
            with attempt:
                file, statement = at(place)
                function = getattr(file.scope(statement), "name", "")
                scopes = [it.rpartition(":") for it in model["names"]]
                names = [name for scope, _, name in scopes if scope.rpartition(".")[2] == function]
                # A statement that is given the model may run it, unless it only copies it.
                is_used = model["running"] or bool(names) and _mentions(statement, names[0])
                if not names or (is_used and not calls_in(statement, "deepcopy")):
                    continue
                propose(
                    f"{names[0]} in host memory meanwhile",
                    ROUNDING if is_used else SAME,
                    _parking(file, statement, names[0]),
                    cost="It is slower, and the host needs room for the model."
                    + " The copy is then on the CPU." * is_used,
                    frees=model["bytes"],
                )
                break


def propose_sharding_by_layer() -> None:
    """With no policy, FSDP gathers the whole model at once."""
    blocks = [it["block"] for it in conduct.models.values() if it["block"]]
    for file in users_files() if blocks else ():
        for call in file.calls("FSDP", "FullyShardedDataParallel"):
            if len(call.args) == 1 and not keyword(call, "auto_wrap_policy"):
                is_block = f'type(module).__name__ == "{blocks[0]}"'
                policy = f"lambda module, recurse, **_: recurse or {is_block}"
                edits = file.set_keywords(call, auto_wrap_policy=policy)
                propose(f"FSDP for each {blocks[0]}", ROUNDING, edits, waste=True)


def propose_fused_attention() -> None:
    """Wherever the program asks transformers for the attention that stores every score."""
    edits = [
        edit
        for file in users_files()
        for given in file.nodes(ast.keyword)
        if (given.arg or "").endswith("attn_implementation")
        and getattr(given.value, "value", "") == "eager"
        for edit in file.replace(given.value, file.text(given.value).replace("eager", "sdpa"))
    ]
    propose('attn_implementation="sdpa"', ROUNDING, edits)
