"""A stencil's own code, with its loads and stores of the fields turned to the tiles."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from pipeline.ir.footprints.sets.integers import wrapped
from pipeline.ir.footprints.trace.variables import assigned_in, escaping
from pipeline.ir.kernel import nodes as ir
from pipeline.ir.kernel.build import LONG, UINT, ULONG, BlockBuilder, Proxy, call, number, query, value
from pipeline.ir.kernel.spelling import Names
from pipeline.ir.kernel.traversal import find, reachable, rewrite, walk
from pipeline.ir.kernel.types import INT, Pointer, is_integer
from pipeline.planner.blocking.boxes import Pair
from pipeline.planner.blocking.sites import site_at
from pipeline.planner.blocking.stencils import Stencil
from pipeline.planner.linking.bodies import KernelBody

_PLAIN = (ir.Number, ir.Convert, ir.BinaryOp, ir.UnaryOp, ir.WorkItemQuery)
_LONGEST_FORMULA = 40  # nodes


def redirected(stencil: Stencil, neighbours: Mapping[int, Pair | None], pitch: int) -> KernelBody:
    """For each of the stencil's `uses`, every function takes two more parameters: the start of the field, and the
    address of the work-item's cell in its tile, whose rows are `pitch` apart.
    """
    body, formulas, locator = stencil.code.body, _Formulas(stencil), _locator(stencil, pitch)

    def converted(function: ir.Function) -> ir.Function:
        starts = {at: ir.Variable(body.entry.parameters[at].type, "field") for at in stencil.uses}
        cells = {at: ir.Variable(Pointer(use.element, "local"), "cell") for at, use in stencil.uses.items()}
        added = tuple(each for at in stencil.uses for each in (starts[at], cells[at]))

        def rule(node: ir.Node) -> ir.Node | None:
            if isinstance(node, ir.FunctionCall):
                return replace(node, arguments=(*node.arguments, *map(value, added)))
            if not isinstance(node, ir.Element) or (site := site_at(node.location)) is None:
                return None
            location = stencil.code.elements[site].location
            if site not in stencil.sites:
                return replace(node, location=location)
            at = stencil.sites[site].position
            if neighbour := neighbours[site]:
                offset = _after(node, number(neighbour[1] * pitch + neighbour[0]))
            else:
                base = Proxy(ir.BinaryOp(LONG, "-", node.base, value(Proxy(starts[at]).to(node.base.type))))
                offset = call(locator, base.to(UINT) + Proxy(formulas.put_into(node.index)).to(UINT))
            return ir.Element(node.type, value(cells[at]), value(offset), location=location)

        return replace(rewrite(function, rule), parameters=(*function.parameters, *added))

    module = replace(body.module, functions=(locator, *map(converted, body.module.functions)))
    return replace(body, module=reachable(module, body.name))


def _after(site: ir.Element, offset: Proxy) -> Proxy:
    """The offset, after whatever else the site's address does."""
    for part in (site.index, site.base):
        if any(isinstance(each, ir.Assign | ir.Increment | ir.FunctionCall | ir.BuiltinCall) for each in walk(part)):
            offset = Proxy(ir.BinaryOp(INT, ",", part, value(offset)))
    return offset


def _locator(stencil: Stencil, pitch: int) -> ir.Function:
    """Gives where the element with some index lies in the tile, from the work-item's cell. It is within reach."""
    size_type = next((each.type for each in find(stencil.code.body.module, ir.WorkItemQuery)), ULONG)
    assert is_integer(size_type)
    x, y = (query("global_id", size_type, axis).to(UINT) for axis in range(2))
    (left, _), (top, bottom) = stencil.reach
    index, width, code = ir.Variable(UINT, "index"), stencil.grid[0], BlockBuilder()
    corner = (stencil.shift[1] + top) * width + stencil.shift[0] + left  # the first cell within reach
    beyond = code.declare("beyond", Proxy(index) - (y * width + x) - corner % (1 << 32))
    if top < bottom:
        beyond += beyond / width * ((pitch - width) % (1 << 32))
    code.return_(beyond.to(INT) + (top * pitch + left))
    names = Names()
    names.taken.update(function.name for function in stencil.code.body.module.functions)
    return ir.Function(names.fresh("in_tile"), INT, (index,), code.block(), attributes=("always_inline",))


class _Formulas:
    """Integer variables that are plain functions of the ids, given the launch's sizes and arguments.

    They go only into the index of a site, so that a compiler can work out the neighbour once it has unrolled a loop.
    Elsewhere a constant might change how floats are contracted.
    """

    def __init__(self, stencil: Stencil) -> None:
        module, self._sizes = stencil.code.body.module, (*stencil.traced.global_size, 1, 1)
        self._changing = {*assigned_in(module), *escaping(module)}
        self._known: dict[ir.Expr, ir.Expr] = {}
        for parameter, declared in zip(
            stencil.code.body.entry.parameters, stencil.launch.kernel.parameters, strict=True
        ):
            if isinstance(given := stencil.traced.scalars.get(declared.name), int) and is_integer(parameter.type):
                self._note(parameter, ir.Number(parameter.type, wrapped(int(given), parameter.type)))
        parameters = {function.name: function.parameters for function in module.functions}
        for node in (node for function in reversed(module.functions) for node in walk(function)):
            if isinstance(node, ir.Declare) and node.initial:
                self._note(node.variable, node.initial)
            elif isinstance(node, ir.FunctionCall):
                for parameter, argument in zip(parameters[node.name], node.arguments, strict=True):
                    self._note(parameter, argument)

    def put_into(self, expression: ir.Expr) -> ir.Expr:
        def rule(node: ir.Node) -> ir.Node | None:
            match node:
                case ir.Load(_, ir.Variable() as variable):
                    return self._known.get(variable)
                case ir.WorkItemQuery(type, "global_size", ir.Number(_, axis) | ir.Convert(_, ir.Number(_, axis))):
                    return number(self._sizes[int(axis)], type).node if axis in (0, 1, 2) else None
            return None

        return rewrite(expression, rule)

    def _note(self, variable: ir.Variable, initial: ir.Expr) -> None:
        if variable not in self._changing and is_integer(variable.type):
            nodes = list(walk(formula := self.put_into(initial)))
            if len(nodes) <= _LONGEST_FORMULA and all(isinstance(n, _PLAIN) and is_integer(n.type) for n in nodes):
                self._known[variable] = formula
