"""What a kernel's body shows of the way it expects to be launched."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from pipeline.diagnostics import Location
from pipeline.frontend.opencl_c.tree import CType, Function, Node, Variable, reachable

_POSITIONS = ("get_global_id", "get_group_id", "get_local_id")
_GROUP_CALLS = re.compile(r"get_(group_id|local_id|local_size|num_groups)|barrier|(async_)?work_group_\w+")
_IMAGE_CALL = re.compile(r"(read|write)_image(f|i|ui|h)")
_TEXELS = {"f": "float4", "i": "int4", "ui": "uint4", "h": "half4"}


@dataclass(frozen=True)
class Habits:
    dimensions: int = 1  # 0 if it never asks which work-item it is
    works_in_groups: bool = False
    tiles: tuple[CType, ...] = ()  # its own arrays in local memory
    texels: Mapping[str, str] = field(default_factory=dict)  # the dtype of each image
    counters: frozenset[str] = frozenset()  # pointers that atomic functions change
    multipliers: frozenset[str] = frozenset()  # arguments used as `y * argument + x`
    # For each pointer, where it is indexed. None stands for any other use.
    accesses: Mapping[str, set[Location | None]] = field(default_factory=dict)


def habits_of(function: Function | None) -> Habits:
    if function is None or function.body is None:
        return Habits()
    nodes = [node for called in reachable(function) if called.body for node in called.body.walk()]
    builtins = [node for node in nodes if node.kind == "call" and node.callee is None]
    in_local_memory = [node.variable for node in nodes if node.variable and node.variable.in_local_memory]
    texels, counters = {}, set()
    for parameter in function.parameters:
        for call in _builtins_given(parameter):
            if image_call := _IMAGE_CALL.fullmatch(call):
                texels[parameter.name] = _TEXELS[image_call[2]]
            elif call.startswith(("atomic_", "atom_")):
                counters.add(parameter.name)
    return Habits(
        dimensions=max((_dimension(call) + 1 for call in builtins if call.text in _POSITIONS), default=0),
        works_in_groups=any(_GROUP_CALLS.fullmatch(call.text) for call in builtins),
        tiles=tuple(variable.type for variable in in_local_memory if variable.type.category == "array"),
        texels=texels,
        counters=frozenset(counters),
        multipliers=frozenset(each.name for each in function.parameters if any(map(_is_multiplier, each.uses))),
        accesses={parameter.name: set(map(_access, parameter.uses)) for parameter in function.parameters},
    )


def _dimension(call: Node) -> int:
    operand = call.children[0]
    while operand.kind == "cast":
        operand = operand.children[0]
    return operand.value if operand.kind == "constant" and operand.value in (1, 2) else 0


def _builtins_given(variable: Variable) -> Iterator[str]:
    """The built-in functions whose first argument is the variable, or an address within it."""
    for use in variable.uses:
        node = use
        while node.parent and node.parent.kind != "call" and node.parent.children[0] is node:
            node = node.parent
        call = node.parent
        if call is None or call.kind != "call":
            continue
        position = call.children.index(node)
        if call.callee is None and position == 0:
            yield call.text
        elif call.callee and variable not in call.callee.parameters:
            for parameter in call.callee.parameters[position : position + 1]:
                yield from _builtins_given(parameter)


def _user(node: Node) -> Node | None:
    """The expression that takes the node's value."""
    user = node.parent
    while user and user.kind == "cast":
        user = user.parent
    return user


def _is_multiplier(use: Node) -> bool:
    product = _user(use)
    if product is None or (product.text, product.type.category) != ("*", "integer"):
        return False
    total = _user(product)
    return total is not None and total.text == "+" and all(node.kind != "subscript" for node in product.walk())


def _access(use: Node) -> Location | None:
    node = _user(use)
    if node is None or node.kind not in ("subscript", "dereference", "member", "call") or node.callee:
        return None
    while node.parent and node.parent.kind == "member":
        node = node.parent
    return node.location
