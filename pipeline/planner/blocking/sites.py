"""Numbers the places at which a kernel indexes global memory, so that a footprint can say which one it means."""

from __future__ import annotations

from dataclasses import dataclass, replace

from pipeline.diagnostics import Location
from pipeline.ir.footprints.accesses import MemoryAccess
from pipeline.ir.kernel import nodes as ir
from pipeline.ir.kernel.spelling import Names
from pipeline.ir.kernel.traversal import find, rewrite
from pipeline.ir.kernel.types import Pointer
from pipeline.planner.linking.bodies import KernelBody
from pipeline.planner.linking.refusal import Refusal

_LABEL = "\0site"  # no file has this name
_MOST_COPIES = 200


@dataclass(frozen=True)
class Sites:
    """In `body`, each site has its number in place of its location, and lies in a function that has one caller."""

    body: KernelBody
    elements: list[ir.Element]  # as they were

    def location_of(self, access: MemoryAccess) -> Location | None:
        site = site_at(access.location)
        return access.location if site is None else self.elements[site].location


def site_at(location: Location | None) -> int | None:
    return location.line if location and location.file == _LABEL else None


def site_label(site: int) -> Location:
    return Location(_LABEL, site)


def sites_of(body: KernelBody) -> Sites:
    """A helper is copied for each call, since each may reach another neighbour."""
    written = {function.name: function for function in body.module.functions}
    shared = {declare.variable for declare in body.module.variables}
    functions: list[ir.Function] = []
    elements: list[ir.Element] = []
    names = Names()
    names.taken.add(body.name)

    def copy(function: ir.Function, name: str, callers: tuple[str, ...]) -> None:
        if function.name in callers or len(functions) > _MOST_COPIES:
            raise Refusal(f"{body.name} makes too many calls", function.location)
        variables = {old: replace(old) for old in find(function, ir.Variable) if old not in shared}

        def rule(node: ir.Node) -> ir.Node | None:
            match node:
                case ir.Variable():
                    return variables.get(node)
                case ir.Element(_, ir.Expr(Pointer(_, "global" | "generic"))):
                    elements.append(node)
                    return replace(node, location=site_label(len(elements) - 1))
                case ir.FunctionCall(_, callee):
                    copy(written[callee], fresh := names.fresh(callee), (*callers, function.name))
                    return replace(node, name=fresh)
            return None

        functions.append(replace(rewrite(function, rule), name=name))

    copy(body.entry, body.name, ())
    return Sites(replace(body, module=replace(body.module, functions=tuple(functions))), elements)


def transposed(body: KernelBody) -> KernelBody:
    """The kernel for a range whose first two dimensions have changed places."""

    def rule(node: ir.Node) -> ir.Node | None:
        if not isinstance(node, ir.WorkItemQuery):
            return None
        axis = node.axis
        while isinstance(axis, ir.Convert):
            axis = axis.operand
        if not isinstance(axis, ir.Number) or axis.value not in (0, 1, 2):
            raise Refusal(f"{body.name} works out the axis of get_{node.query}", node.location)
        return replace(node, axis=replace(axis, value=(1, 0, 2)[int(axis.value)]))

    return replace(body, module=rewrite(body.module, rule))
