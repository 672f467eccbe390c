"""Lets generated functions use their callers' variables."""

from __future__ import annotations

from dataclasses import replace

from pipeline.ir.kernel import nodes as ir
from pipeline.ir.kernel.build import value
from pipeline.ir.kernel.traversal import find, rewrite


def closed(module: ir.Module) -> ir.Module:
    """Each function gets variables of its own, and a parameter for each that it reads and does not declare.

    A function must come after those that it calls.
    """
    constants = {declare.variable for declare in module.variables}
    borrowed: dict[str, list[ir.Variable]] = {}

    def passing(node: ir.Node) -> ir.Node | None:
        if isinstance(node, ir.FunctionCall):
            return replace(node, arguments=(*node.arguments, *map(value, borrowed[node.name])))
        return None

    def close(function: ir.Function) -> ir.Function:
        body = rewrite(function.body, passing)
        own = {*function.parameters, *(declare.variable for declare in find(body, ir.Declare))}
        used = dict.fromkeys(find(body, ir.Variable))
        borrowed[function.name] = [each for each in used if each not in own and each not in constants]
        copies: dict[ir.Node, ir.Node] = {each: replace(each) for each in (*own, *borrowed[function.name])}
        function = replace(function, parameters=(*function.parameters, *borrowed[function.name]), body=body)
        return rewrite(function, lambda node: copies.get(node) if isinstance(node, ir.Variable) else None)

    return replace(module, functions=tuple(map(close, module.functions)))
