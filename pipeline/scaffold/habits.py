"""What a kernel's body shows of the way it expects to be launched."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import islice, pairwise

from pipeline.ir.kernel import nodes as ir
from pipeline.ir.kernel.analysis.calls import CallGraph
from pipeline.ir.kernel.traversal import children, find, walk
from pipeline.ir.kernel.types import ArrayOf, Pointer, is_integer

_POSITIONS = ("global_id", "group_id", "local_id")
_GROUP_QUERIES = ("group_id", "local_id", "local_size", "num_groups")
_GROUP_CALLS = re.compile(r"(async_)?work_group_\w+")
_IMAGE_CALL = re.compile(r"(read|write)_image(f|i|ui|h)")
_LARGEST_TABLE = 1 << 20
_TEXELS = {"f": "float4", "i": "int4", "ui": "uint4", "h": "half4"}


@dataclass(frozen=True)
class Habits:
    dimensions: int = 1  # 0 if it never asks which work-item it is
    works_in_groups: bool = False
    tiles: tuple[ArrayOf, ...] = ()  # its own arrays in local memory
    texels: Mapping[str, str] = field(default_factory=dict)  # the dtype of each image
    counters: frozenset[str] = frozenset()  # pointers that atomic functions change
    multipliers: frozenset[str] = frozenset()  # arguments used as `y * argument + x`
    float_scale: int = 0  # the largest number by which it may scale a float to make an integer
    is_one_group: bool = False  # it asks only for its place within the group
    indices: frozenset[str] = frozenset()  # arguments whose values or contents may reach an address or a loop's test


def habits_of(calls: CallGraph, name: str) -> Habits:
    kernel, nodes = calls.functions[name], list(calls.nodes_reached(name))
    queries = [node for node in nodes if isinstance(node, ir.WorkItemQuery)]
    in_local_memory = [node.type for node in nodes if isinstance(node, ir.Variable) and node.space == "local"]
    uses = {parameter.name: list(_uses(parameter, kernel)) for parameter in kernel.parameters}
    texels, counters = {}, set()
    for parameter in kernel.parameters:
        for call in _builtins_given(parameter, kernel, calls):
            if image_call := _IMAGE_CALL.fullmatch(call):
                texels[parameter.name] = _TEXELS[image_call[2]]
            elif call.startswith(("atomic_", "atom_")):
                counters.add(parameter.name)
    return Habits(
        dimensions=max((_dimension(each) + 1 for each in queries if each.query in _POSITIONS), default=0),
        works_in_groups=any(map(_concerns_the_group, nodes)),
        tiles=tuple(type for type in in_local_memory if isinstance(type, ArrayOf)),
        texels=texels,
        counters=frozenset(counters),
        multipliers=frozenset(name for name, each in uses.items() if any(map(_is_multiplier, each))),
        float_scale=_float_scale(nodes),
        is_one_group={each.query for each in queries if each.query in _POSITIONS} == {"local_id"},
        indices=frozenset(each.name for each in _index_sources(calls, name) & set(kernel.parameters)),
    )


def _float_scale(nodes: list[ir.Node]) -> int:
    casts = (node.operand for node in nodes if isinstance(node, ir.Convert) and is_integer(node.type))
    numbers = (each.value for cast in casts if not is_integer(cast.type) for each in find(cast, ir.Number))
    return int(max((number for number in numbers if 0 < number <= _LARGEST_TABLE), default=0))


def _concerns_the_group(node: ir.Node) -> bool:
    if isinstance(node, ir.WorkItemQuery):
        return node.query in _GROUP_QUERIES
    return isinstance(node, ir.Barrier) or (
        isinstance(node, ir.BuiltinCall) and bool(_GROUP_CALLS.fullmatch(node.name))
    )


def _dimension(query: ir.WorkItemQuery) -> int:
    axis = query.axis
    while isinstance(axis, ir.Convert):
        axis = axis.operand
    return int(axis.value) if isinstance(axis, ir.Number) and axis.value in (1, 2) else 0


def _uses(variable: ir.Variable, function: ir.Function) -> Iterator[list[ir.Node]]:
    """For each, the variable and then the nodes around it, outward."""
    pending: list[list[ir.Node]] = [[function.body]]
    while pending:
        path = pending.pop()
        if path[0] is variable:
            yield path
        pending += [[child, *path] for child in reversed(children(path[0]))]


def _builtins_given(variable: ir.Variable, function: ir.Function, calls: CallGraph) -> Iterator[str]:
    """The built-in functions whose first argument is the variable, or an address within it."""
    holders = [(variable, function)]
    for holder, within in holders:
        for path in _uses(holder, within):
            for node, user in pairwise(path):
                position = [child is node for child in children(user)].index(True)
                if isinstance(user, ir.BuiltinCall) and position == 0:
                    yield user.name
                elif isinstance(user, ir.FunctionCall):
                    callee = calls.functions[user.name]
                    if all(callee.parameters[position] is not each for each, _ in holders):
                        holders.append((callee.parameters[position], callee))
                if position or isinstance(user, ir.BuiltinCall | ir.FunctionCall):
                    break


def _users(path: list[ir.Node]) -> list[ir.Node]:
    return [node for node in path[1:] if not isinstance(node, ir.Load | ir.Convert)]


def _is_multiplier(path: list[ir.Node]) -> bool:
    match _users(path):
        case [ir.BinaryOp(operator="*") | ir.Assign(operator="*") as product, total, *_] if is_integer(product.type):
            is_sum = isinstance(total, ir.BinaryOp | ir.Assign) and total.operator == "+"
            return is_sum and not any(find(product, ir.Element))
    return False


def _index_sources(calls: CallGraph, name: str) -> set[ir.Variable]:
    """Values are followed through assignments and calls, in any order."""
    sources: defaultdict[ir.Variable | str, list[ir.Node]] = defaultdict(list)  # of each variable, or function's result
    pending: list[ir.Node] = []
    for function in calls.callees_first(name):
        for node in walk(function.body):
            match node:
                case ir.Element(index=index) | ir.For(condition=ir.Expr() as index) | ir.DoWhile(condition=index):
                    pending.append(index)
                case ir.BinaryOp(Pointer(), _, left, right):
                    pending.append(right if isinstance(left.type, Pointer) else left)
                case ir.BuiltinCall(name=call, arguments=[*_, index, _]) if call.startswith(("vload", "vstore")):
                    pending.append(index)
                case ir.Declare(variable, ir.Expr() as value):
                    sources[variable].append(value)
                case ir.Assign(place=place, value=value):
                    for variable in islice(find(place, ir.Variable), 1):
                        sources[variable].append(value)
                    pending += [value] if isinstance(place.type, Pointer) and node.operator else []
                case ir.Return(ir.Expr() as value):
                    sources[function.name].append(value)
                case ir.FunctionCall(name=callee, arguments=arguments):
                    for parameter, argument in zip(calls.functions[callee].parameters, arguments, strict=False):
                        sources[parameter].append(argument)
    found = set()
    while pending:
        for node in walk(pending.pop()):
            if isinstance(node, ir.Variable):
                found.add(node)
                pending += sources.pop(node, ())
            elif isinstance(node, ir.FunctionCall):
                pending += sources.pop(node.name, ())
    return found
