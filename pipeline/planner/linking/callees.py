"""Turns a kernel into a plain function, whose caller gives it its ids, its sizes and its local memory."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TypeAlias

from pipeline.ir.kernel import nodes as ir
from pipeline.ir.kernel.build import Proxy, choose, number, value
from pipeline.ir.kernel.spelling import Names
from pipeline.ir.kernel.traversal import find, rewrite, walk
from pipeline.ir.kernel.types import Pointer
from pipeline.planner.linking.bodies import KernelBody
from pipeline.planner.linking.refusal import Refusal

AxisQuery: TypeAlias = tuple[ir.Query, int]
AXES = 3
SIZE_QUERIES = ("global_size", "local_size", "num_groups")  # beyond the last axis these give 1, and the others 0
GROUP_QUERIES = ("local_id", "group_id", "local_size", "num_groups")


@dataclass(frozen=True)
class Callee:
    """`function` takes the kernel's own arguments, then `queries`, pointers to `local_variables`, and `extras`."""

    function: ir.Function
    queries: tuple[AxisQuery, ...]
    local_variables: tuple[ir.Variable, ...]
    module: ir.Module  # the function, and all that it needs


@dataclass(frozen=True)
class OwnBarriers:
    """What to call in place of `barrier`, given the values of more parameters."""

    extras: tuple[ir.Variable, ...]
    call: Callable[[list[Proxy]], Proxy]


def queries_of(body: KernelBody) -> tuple[AxisQuery, ...]:
    found: set[AxisQuery] = set()
    for node in find(body.module, ir.WorkItemQuery):
        axis = constant_axis(node.axis)
        found.update((node.query, each) for each in range(AXES) if axis in (None, each))
    return tuple(sorted(found))


def local_variables_of(body: KernelBody) -> tuple[ir.Variable, ...]:
    return tuple(each.variable for each in find(body.entry, ir.Declare) if each.variable.space == "local")


def cooperates(body: KernelBody) -> bool:
    """Whether its work-items need the rest of their group."""
    has_local = any(isinstance(each.type, Pointer) and each.type.space == "local" for each in body.entry.parameters)
    return has_local or bool(local_variables_of(body)) or any(find(body.module, ir.Barrier))


def sees_groups(body: KernelBody) -> bool:
    """Whether it can tell how its work-items are grouped."""
    return cooperates(body) or any(name in GROUP_QUERIES for name, _ in queries_of(body))


def callee_of(body: KernelBody, dimensions: int, names: Names, barriers: OwnBarriers | None = None) -> Callee:
    """Its functions take fresh names from `names`, and share no variable with any other callee."""
    queries, shared = queries_of(body), local_variables_of(body)
    size_type = next((node.type for node in find(body.module, ir.WorkItemQuery)), None)
    renamed = {function.name: names.fresh(f"pipeline_{function.name}") for function in body.module.functions}
    pointers = {
        old: ir.Variable(Pointer(old.type, "local", volatile=old.volatile), old.name, location=old.location)
        for old in shared
    }
    # What one launch may assume of its pointers does not hold between two.
    copies = {old: replace(old, restrict=False) for old in find(body.module, ir.Variable)}

    def converted(function: ir.Function) -> ir.Function:
        given = {each: ir.Variable(size_type, f"{each[0]}{each[1]}") for each in queries if size_type}
        extras = [replace(extra) for extra in barriers.extras] if barriers else []

        def rule(node: ir.Node) -> ir.Node | None:
            match node:
                case ir.Variable():
                    return Proxy(pointers[node])[0].node if node in pointers else copies[node]
                case ir.WorkItemQuery():
                    return _answer(node, given, body.name)
                case ir.BuiltinCall(type, "get_work_dim"):
                    return number(dimensions, type).node
                case ir.Barrier() if barriers:
                    return barriers.call([Proxy(extra) for extra in extras]).node
                case ir.FunctionCall(type, name, arguments):
                    if name == body.name:
                        raise Refusal(f"{name} calls itself", node.location)
                    passed = (*arguments, *map(value, [*given.values(), *extras]))
                    return replace(node, name=renamed[name], arguments=passed)
            return None

        is_entry = function.name == body.name
        kept = tuple(each for each in function.body.statements if not _declares(each, "local", "constant"))
        function = rewrite(replace(function, body=replace(function.body, statements=kept)), rule)
        return replace(
            function,
            name=renamed[function.name],
            parameters=(*function.parameters, *given.values(), *(pointers.values() if is_entry else ()), *extras),
            is_kernel=False,
            required_local=None,
            specifiers=("static",),
            attributes=("always_inline",) if function.is_kernel else function.attributes,
        )

    functions = tuple(map(converted, body.module.functions))
    constants = [each for each in find(body.entry, ir.Declare) if each.variable.space == "constant"]
    variables = tuple(
        rewrite(declare, lambda node: copies[node] if isinstance(node, ir.Variable) else None)
        for declare in (*body.module.variables, *constants)
    )
    entry = next(function for function in functions if function.name == renamed[body.name])
    return Callee(entry, queries, shared, ir.Module(variables, functions, body.module.extensions))


def _declares(statement: ir.Stmt, *spaces: str) -> bool:
    return isinstance(statement, ir.Declare) and statement.variable.space in spaces


def constant_axis(expression: ir.Expr) -> int | None:
    while isinstance(expression, ir.Convert):
        expression = expression.operand
    is_small = isinstance(expression, ir.Number) and 0 <= expression.value < 128
    return int(expression.value) if is_small and isinstance(expression, ir.Number) else None


def _answer(node: ir.WorkItemQuery, given: dict[AxisQuery, ir.Variable], kernel: str) -> ir.Expr:
    answer = number(int(node.query in SIZE_QUERIES), node.type)
    if (axis := constant_axis(node.axis)) is not None:
        return value(given[node.query, axis]) if axis < AXES else answer.node
    if any(isinstance(each, ir.Assign | ir.Increment | ir.FunctionCall | ir.BuiltinCall) for each in walk(node.axis)):
        raise Refusal(f"{kernel} works out the axis of get_{node.query} with a side effect", node.location)
    for each in reversed(range(AXES)):
        answer = choose(Proxy(node.axis).eq(each), given[node.query, each], answer)
    return answer.node


def linked(modules: list[ir.Module], *own: ir.Function) -> ir.Module:
    return ir.Module(
        tuple(declare for module in modules for declare in module.variables),
        (*(function for module in modules for function in module.functions), *own),
        tuple(dict.fromkeys(name for module in modules for name in module.extensions)),
    )
