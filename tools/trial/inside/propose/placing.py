"""Edits that choose where a tensor, a process or a graph has its memory."""

from __future__ import annotations

import ast

from .request import CHANGES_RESULTS, ROUNDING, SAME, attempt, facts, finding, propose, users_files
from .texts import FUNCTIONS, Edit, File, NoEdit, at, calls_in, keyword, last_name, only


def _where_given(stack: list[list[str | int]], value: ast.expr) -> tuple[File, ast.expr]:
    """Follows a name out through the running calls, to the expression that it stands for."""
    file, statement = at(stack[0])
    scope = file.scope(statement)
    names = [it.arg for it in scope.args.args] if isinstance(scope, FUNCTIONS) else []
    if isinstance(value, ast.Name) and isinstance(scope, FUNCTIONS) and value.id in names:
        call = only(calls_in(at(stack[1] if stack[1:] else None)[1], scope.name))
        index = names.index(value.id) - (names[0] == "self")
        return _where_given(stack[1:], keyword(call, value.id) or only(call.args[index:][:1]))
    return file, value


def propose_host_buffers() -> None:
    """For a large tensor that the program makes empty, and then fills in piece by piece."""
    file, statement = at(facts.stack[0] if facts.asks_for_buffer else None)
    made = only([call for call in calls_in(statement) if keyword(call, "device")])
    device = keyword(made, "device") or made
    more = {"cost": "It is slower, and fills host memory instead.", "waste": True}
    with attempt:
        caller, given = _where_given(facts.stack, device)
        if given is not device:
            propose(
                "the CPU for this call's buffers", ROUNDING, caller.replace(given, '"cpu"'), **more
            )
    scope = list(ast.walk(file.scope(statement)))
    filled: dict[str, list[ast.expr]] = {}
    for node in scope:
        if isinstance(node, (ast.Assign, ast.AugAssign)):
            target = node.targets[0] if isinstance(node, ast.Assign) else node.target
            if isinstance(target, ast.Subscript):
                filled.setdefault(ast.unparse(target.value), []).append(node.value)
    edits: list[Edit] = []
    for node in scope:
        if isinstance(node, ast.Assign) and isinstance(node.value, ast.Call):
            place = keyword(node.value, "device")
            if place and (values := filled.get(ast.unparse(node.targets[0]))):
                edits += file.replace(place, '"cpu"')
                tensors = [it for it in values if not isinstance(it, ast.Constant)]
                edits += [edit for it in tensors for edit in file.call_method(it, ".cpu()")]
    propose("buffers on the CPU", ROUNDING, edits, **more)


def propose_shared_graph_pool() -> None:
    finding("graph-pools")
    file, statement = at(facts.graph)
    edits = file.after(file.last_import(), "graph_pool = torch.cuda.graph_pool_handle()")
    propose(
        "one pool for all CUDA graphs",
        CHANGES_RESULTS,
        file.import_of("torch")
        + edits
        + file.set_keywords(only(calls_in(statement, "graph")), pool="graph_pool"),
        cost="One graph may now overwrite another's result, so copy each result that you keep.",
        waste=True,
    )


def propose_sparing_workers() -> None:
    file, statement = at(finding("worker-contexts").line)
    if not isinstance(statement, ast.Expr) or last_name(statement.value) != "set_device":
        raise NoEdit
    head = "if torch.utils.data.get_worker_info() is None:"
    edits = file.import_of("torch") + file.put_under(statement, statement, head)
    propose("no GPU for the loader's workers", SAME, edits, waste=True)


def propose_keeping_visible_devices() -> None:
    file, statement = at(finding("visible-devices-overwritten").line)
    if not isinstance(statement, ast.Assign):
        raise NoEdit
    target = statement.targets[0]
    if not isinstance(target, ast.Subscript):
        raise NoEdit
    line = f"{file.text(target.value)}.setdefault({file.text(target.slice)}, "
    edits = file.replace(statement, f"{line}{file.text(statement.value)})")
    propose("keep the GPUs that the program is given", ROUNDING, edits, waste=True)


def propose_one_visible_gpu() -> None:
    """With one GPU in sight, a line that chooses another by its number would fail."""
    found = finding("implicit-data-parallel")
    edits = [
        edit
        for file in users_files()
        for call in file.calls("set_device")
        if isinstance(statement := file.parents[call], ast.Expr)
        for edit in file.remove(statement)
    ]
    if found.environment:
        title = "one visible GPU, in place of set_device"
        cost = "Each update has the examples of one GPU only."
        propose(title, CHANGES_RESULTS, edits, environment=found.environment, cost=cost, waste=True)
