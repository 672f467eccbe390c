"""Launches of one group that every real group can play for itself, and so need not wait for.

The second step of a reduction is the usual case. All the groups then store the same values in the same places.
"""

from __future__ import annotations

from collections.abc import Callable

from pipeline.ir import operations as op
from pipeline.ir.kernel import nodes as ir
from pipeline.ir.kernel.traversal import find, walk
from pipeline.planner.folding.launches import PlayedLaunch


def can_be_repeated(launch: PlayedLaunch, memory_of: Callable[[str], int]) -> bool:
    """Whether it reads nothing that it writes, and writes each place once. `memory_of` tells buffers' memory apart."""
    entry = launch.body.entry
    if any(call.name.startswith("atom") for call in find(launch.body.module, ir.BuiltinCall)):
        return False
    given = zip(entry.parameters, launch.arguments, strict=True)
    memories = [(parameter, argument) for parameter, argument in given if isinstance(argument, op.Memory)]
    used = [memory_of(argument.view.buffer) for _, argument in memories if argument.access != "unused"]
    return all(
        used.count(memory_of(argument.view.buffer)) == 1 and _is_stored_once(parameter, entry)
        for parameter, argument in memories
        if argument.access in ("write", "update")
    )


def _is_stored_once(pointer: ir.Variable, function: ir.Function) -> bool:
    """Whether its only mention is one store, outside any loop."""
    loops = [node for node in walk(function) if isinstance(node, ir.For | ir.DoWhile)]
    mentions = sum(variable is pointer for variable in find(function.body, ir.Variable))
    if mentions != 1 or any(variable is pointer for loop in loops for variable in find(loop, ir.Variable)):
        return False
    return any(
        not assign.operator
        and isinstance(assign.place, ir.Element)
        and assign.place.base == ir.Load(pointer.type, pointer)
        for assign in find(function, ir.Assign)
    )
