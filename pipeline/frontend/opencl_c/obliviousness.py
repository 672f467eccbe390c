"""Whether a kernel does the same thing whatever its buffers hold: the same branches, at the same addresses.

Addresses and branches hang on integers. So it is enough that no integer comes from memory or from a float.
"""

from __future__ import annotations

from pipeline.frontend.opencl_c.tree import Function, Node, reachable

_STEERING = ("integer", "bool", "pointer")
_DATA = ("other", "vector")
_FETCHES = ("dereference", "subscript", "member", "lanes")
_NOT_UNDERSTOOD = ("assembly", "closure", "other", "statements")


def is_oblivious(kernel: Function) -> bool:
    return all(
        function.body is not None and not any(_follows_data(node) for node in function.body.walk())
        for function in reachable(kernel)
    )


def _follows_data(node: Node) -> bool:
    if node.kind in _NOT_UNDERSTOOD:
        return True
    if node.kind == "address":
        return node.children[0].type.category not in _DATA  # an integer could be written through it
    is_builtin = node.kind == "call" and node.callee is None and not node.text.startswith(("vload", "vstore"))
    if is_builtin and any(child.type.is_address for child in node.children):
        return True  # atomics, printf, and functions that give a second result through a pointer
    if any(test.type.category in _DATA and test.kind not in ("declare", "block") for test in _tests(node)):
        return True
    return node.type.category in _STEERING and (
        node.kind in _FETCHES or any(child.type.category in _DATA for child in node.children)
    )


def _tests(node: Node) -> list[Node]:
    if node.kind in ("if", "while", "switch", "choice"):
        return node.children[:1]
    return node.children[-1:] if node.kind == "do" else node.children[:-1] if node.kind == "for" else []
