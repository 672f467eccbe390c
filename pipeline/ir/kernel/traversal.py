"""The one way through the kernel IR. It finds a node's children in its fields, so a new node needs no code here."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, TypeVar, cast

from pipeline.ir.kernel.nodes import FunctionCall, Module, Node, Number, Variable

AnyNode = TypeVar("AnyNode", bound=Node)
_LEAVES = (Variable, Number)


def children(node: Node) -> list[Node]:
    found = []
    for name in _field_names(node):
        value = getattr(node, name)
        if isinstance(value, Node):
            found.append(value)
        elif isinstance(value, tuple):
            found += [each for each in value if isinstance(each, Node)]
    return found


def walk(node: Node) -> Iterator[Node]:
    """`node` and all below it, parents first, in the order of the source. It does not follow calls."""
    pending = [node]
    while pending:
        current = pending.pop()
        yield current
        if not isinstance(current, _LEAVES):  # half of all nodes, and with no children
            pending += reversed(children(current))


def find(node: Node, kind: type[AnyNode]) -> Iterator[AnyNode]:
    return (each for each in walk(node) if isinstance(each, kind))


def rewrite(node: AnyNode, rule: Callable[[Node], Node | None]) -> AnyNode:
    """Apply `rule` once to every node, children first. Where it gives None the node stays, and so is shared.

    The rule sees a variable in its declaration and in each use.
    """
    changes: dict[str, Any] = {}
    for name in _field_names(node):
        old = getattr(node, name)
        if isinstance(old, Node):
            if (new := rewrite(old, rule)) is not old:
                changes[name] = new
        elif isinstance(old, tuple):
            parts = tuple(rewrite(each, rule) if isinstance(each, Node) else each for each in old)
            if any(part is not each for part, each in zip(parts, old, strict=True)):
                changes[name] = parts
    rebuilt = replace(node, **changes) if changes else node
    return cast(AnyNode, rule(rebuilt) or rebuilt)


def reachable(module: Module, name: str) -> Module:
    """The function `name` with all that it calls. A kernel is understood if this has no opaque node."""
    by_name = {function.name: function for function in module.functions}
    needed = [name]
    for caller in needed:
        needed += {call.name for call in find(by_name[caller], FunctionCall)}.difference(needed)
    return replace(module, functions=tuple(function for function in module.functions if function.name in needed))


def _field_names(node: Node) -> tuple[str, ...]:
    return node.__match_args__  # a dataclass's positional fields, which leaves out the location
