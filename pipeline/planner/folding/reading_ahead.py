"""Lets a launch of few work-items with long loops load for several passes at once.

A GPU hides the wait for memory behind other work-items. With too few of those, each pass of a loop waits in full.
"""

from __future__ import annotations

from dataclasses import replace

from pipeline.ir import operations as op
from pipeline.ir.kernel import nodes as ir
from pipeline.ir.kernel.build import UINT, BlockBuilder, Proxy, value
from pipeline.ir.kernel.traversal import AnyNode, find, rewrite
from pipeline.ir.target import Target
from pipeline.planner.folding.launches import PlayedLaunch, size_of
from pipeline.planner.folding.streams import StreamFinder, Streams
from pipeline.planner.folding.teams import Team
from pipeline.planner.linking.bodies import RELAXED_MATHS
from pipeline.support.dtypes import Numeric

_FEW_ITEMS = 256  # for each compute unit
_MOST_PASSES, _LEAST_PASSES = 16, 4
_EARLY_BYTES_A_GROUP = 64 * 1024  # a quarter of a compute unit's registers


def waits_for_memory(launch: PlayedLaunch, target: Target) -> bool:
    return target.has_ptx and launch.items <= _FEW_ITEMS * target.compute_units


def reading_ahead(launch: PlayedLaunch, team: Team, target: Target) -> PlayedLaunch:
    body = launch.body
    if not launch.has_loops or not waits_for_memory(launch, target) or body.options & RELAXED_MATHS:
        return launch
    bound = zip(body.entry.parameters, launch.arguments, strict=True)
    finder = StreamFinder(
        body.entry, {each: given.view.buffer for each, given in bound if isinstance(given, op.Memory)}
    )

    def rule(node: ir.Node) -> ir.Node | None:
        if not isinstance(node, ir.For) or not (streams := finder.streams(node)):
            return None
        pass_bytes = sum(size_of(element.type) for element in (*streams.read, *streams.updated))
        passes = min(_MOST_PASSES, _EARLY_BYTES_A_GROUP // max(team.size, 512) // pass_bytes)
        if passes < _LEAST_PASSES:
            return None
        return ir.Block((*node.start, _in_bursts(node, streams, passes), replace(node, start=())))

    functions = tuple(rewrite(each, rule) if each is body.entry else each for each in body.module.functions)
    return replace(launch, body=replace(body, module=replace(body.module, functions=functions)))


def _in_bursts(loop: ir.For, streams: Streams, passes: int) -> ir.Stmt:
    """A loop that runs `passes` of the original's at a time, and leaves the rest to it."""
    counter, code = Proxy(streams.counter), BlockBuilder()

    def later(node: AnyNode, by: int) -> AnyNode:
        now, then = value(counter), value(counter + by * streams.stride)
        return rewrite(node, lambda each: then if isinstance(each, ir.Load) and each == now else None) if by else node

    assert loop.condition
    assert isinstance(streams.tested.type, Numeric)
    unsigned = Numeric(f"uint{8 * streams.tested.type.itemsize}")
    room = Proxy(streams.bound).to(unsigned) - Proxy(streams.tested).to(unsigned)
    may_burst = Proxy(loop.condition).and_(room > (passes - 1) * streams.stride)
    for element in streams.updated:
        # No two of 16 passes meet in one element, unless they are a multiple of 2^28 apart.
        distance = Proxy(later(element.index, 1)).to(UINT) - Proxy(element.index).to(UINT)
        may_burst = may_burst.and_((distance << 4).ne(0))

    with code.while_(may_burst):
        elements = (*streams.read, *streams.updated)
        early = [{each: code.declare("early", later(each, by)) for each in elements} for by in range(passes)]
        for loaded in early:
            own = {each.variable: replace(each.variable) for each in find(loop.body, ir.Declare)}
            code.add(replace(loop.body, statements=_one_pass(streams, loaded, own)))
            assert loop.step
            code.evaluate(loop.step)
    return code.block().statements[0]


def _one_pass(
    streams: Streams, loaded: dict[ir.Element, Proxy], own: dict[ir.Variable, ir.Variable]
) -> tuple[ir.Stmt, ...]:
    def rule(node: ir.Node) -> ir.Node | None:
        if isinstance(node, ir.Element) and node in loaded:
            return loaded[node].node
        return own.get(node) if isinstance(node, ir.Variable) else None

    code = BlockBuilder()
    for statement in streams.statements:
        code.add(rewrite(statement, rule))
        for element in streams.updated:
            if element in find(statement, ir.Element):
                code.assign(Proxy(element), loaded[element])
    return code.block().statements
