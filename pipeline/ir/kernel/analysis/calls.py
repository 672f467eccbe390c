"""Which functions call which. Nothing here recurses, so no chain of calls is too long."""

from __future__ import annotations

from collections.abc import Iterator

from pipeline.ir.kernel import nodes as ir
from pipeline.ir.kernel.traversal import walk


class CallGraph:
    def __init__(self, module: ir.Module) -> None:
        self.functions = {function.name: function for function in module.functions}
        self._nodes = {name: list(walk(function.body)) for name, function in self.functions.items()}
        self._callees = {
            name: list(dict.fromkeys(node.name for node in nodes if isinstance(node, ir.FunctionCall)))
            for name, nodes in self._nodes.items()
        }

    def callees_first(self, *names: str) -> Iterator[ir.Function]:
        """These functions and all that they call, each after its callees unless they call it back."""
        seen = set()
        pending = [(name, False) for name in reversed(names)]
        while pending:
            name, is_ready = pending.pop()
            if is_ready:
                yield self.functions[name]
            elif name not in seen:
                seen.add(name)
                pending += [(name, True), *((callee, False) for callee in self._callees[name])]

    def nodes_reached(self, *names: str) -> Iterator[ir.Node]:
        """All that is in the bodies of these functions, and of those that they call."""
        for function in self.callees_first(*names):
            yield from self._nodes[function.name]
