"""Questions about the shape of a function's control flow, and about its variables."""

from __future__ import annotations

from dataclasses import dataclass

from pipeline.frontend.opencl_c.tree import Function, Node, Variable

_PLAIN_USES = ("cast", "reinterpret", "list", "assign", "step")
_NEVER_RETURNING = ("__builtin_trap", "__builtin_unreachable")


@dataclass(frozen=True, slots=True)
class CountedLoop:
    """`while (test) { body; step }`, where `step` alone adds to `counter` or takes from it."""

    counter: Variable
    test: Node
    step: Node
    body: list[Node]


def is_followable(variable: Variable) -> bool:
    """Whether its value changes only by assignments that name it."""
    if not variable.private or variable.type.category not in ("integer", "bool", "pointer"):
        return False
    return all(use.parent and use.parent.kind in _PLAIN_USES for use in variable.uses)


def assigned_in(*nodes: Node) -> set[Variable]:
    assigned = set()
    for root in nodes:
        for node in root.walk():
            target = node.children[0] if node.kind in ("assign", "step") else node
            if target.variable and node.kind != "variable":
                assigned.add(target.variable)
    return assigned


def may_jump_out(root: Node) -> bool:
    """Whether control can leave `root` other than at its end."""
    for node in root.walk():
        if node.kind in ("return", "exit") or (node.kind == "call" and node.text in _NEVER_RETURNING):
            return True
        if node.kind in ("break", "continue") and not _is_caught_within(node, root):
            return True
    return False


def runs_to_its_end(function: Function) -> bool:
    """Whether its only `return`, if any, is its last statement."""
    if function.body is None:
        return False
    parts = list(function.body.children)
    if parts and parts[-1].kind == "return":
        parts += parts.pop().children
    return not any(map(may_jump_out, parts))


def counted_loop(loop: Node) -> CountedLoop | None:
    if loop.kind == "for" and len(loop.children) == 4:
        test, step, *body = loop.children[1:]
    elif loop.kind == "while" and loop.children[1].kind == "block" and loop.children[1].children:
        test = loop.children[0]
        *body, step = loop.children[1].children
    else:
        return None
    if test.kind != "binary" or test.text not in ("<", "<=", ">", ">="):
        return None
    if not (step.kind == "step" or (step.kind == "assign" and step.text in ("+", "-"))):
        return None
    counter = step.children[0].variable
    if counter is None or counter.type.category != "integer" or not is_followable(counter):
        return None
    if assigned_in(test, *step.children) or counter in assigned_in(*body):
        return None
    if any(map(may_jump_out, (test, step, *body))):
        return None
    return CountedLoop(counter, test, step, body)


def _is_caught_within(jump: Node, root: Node) -> bool:
    catchers = ("for", "while", "do", "switch") if jump.kind == "break" else ("for", "while", "do")
    node = jump
    while node is not root and node.parent:
        node = node.parent
        if node.kind in catchers:
            return True
    return False
