"""A kernel's own code, with its accesses turned to where the windows have the elements.

The kernel is given a pointer that puts the window's first element at its true index. That is all that a cut along the
outermost axis needs. Other cuts leave gaps, which each access closes by dividing by a true stride, a constant.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from pipeline.ir.kernel import nodes as ir
from pipeline.ir.kernel.build import LONG, UINT, ULONG, BlockBuilder, Proxy, call, choose, number, value
from pipeline.ir.kernel.spelling import Names
from pipeline.ir.kernel.traversal import rewrite
from pipeline.ir.kernel.types import INT, AddressSpace, Pointer
from pipeline.planner.blocking.sites import site_at
from pipeline.planner.linking.bodies import KernelBody
from pipeline.support.dtypes import Numeric
from pipeline.tiles.kernels.code import SitedKernel, is_global_pointer

BYTE = Numeric("int8")
_VECTOR_ACCESS = re.compile(r"v(?:load|store)(?P<aligned>a?)(?:_half)?(?P<lanes>\d*)(?:_rt[enpz])?")


class Remapping(NamedTuple):
    """What the accesses through one parameter need. An axis is given by the true bytes of one whole run along it."""

    gaps: tuple[int, ...]  # the inner axes that are cut
    turns: tuple[int, ...]  # those whose windows go round
    checks: tuple[int, ...]  # those along which an index is tested
    nbytes: int
    is_narrow: bool  # 32 bits will do for the divisions

    @property
    def value_names(self) -> list[str]:
        """Of the numbers that each tile gives, in bytes."""
        names = ["corner"] * bool(self.turns or self.checks) + [f"gap{n}" for n in range(len(self.gaps))]
        names += [f"turn{n}" for n in range(len(self.turns))]
        return names + [f"{end}{n}" for n in range(len(self.checks)) for end in ("first", "length")]

    def variables(self) -> dict[str, ir.Variable]:
        pointers = {"window": Pointer(BYTE, "global")} | ({"fault": Pointer(INT, "global")} if self.checks else {})
        return {
            name: ir.Variable(type, name) for name, type in (pointers | dict.fromkeys(self.value_names, LONG)).items()
        }


def redirected(code: SitedKernel, remappings: Mapping[str, Remapping]) -> KernelBody:
    """Every function takes the `variables` of each remapping after its own parameters."""
    names = Names(function.name for function in code.body.module.functions)
    locators: dict[tuple[str, AddressSpace], ir.Function] = {}

    def converted(function: ir.Function) -> ir.Function:
        added = {name: list(each.variables().values()) for name, each in remappings.items()}
        extras = [variable for variables in added.values() for variable in variables]

        def located(address: ir.Expr, parameter: str, size: int) -> ir.Expr:
            assert isinstance(address.type, Pointer)
            if (key := (parameter, address.type.space)) not in locators:
                locators[key] = _locator(names.fresh("in_window"), remappings[parameter], address.type.space)
            byte = Proxy(address).to(Pointer(BYTE, address.type.space))
            return value(call(locators[key], byte, size, *added[parameter]).to(address.type))

        def rule(node: ir.Node) -> ir.Node | None:
            if isinstance(node, ir.FunctionCall):
                return replace(node, arguments=(*node.arguments, *map(value, extras)))
            if (site := site_at(node.location)) is None:
                return None
            assert isinstance(node, ir.Expr)
            node = replace(node, location=code.sites[site].location)
            if (parameter := code.parameter_at.get(site)) not in remappings:
                return node
            assert parameter is not None
            if isinstance(node, ir.BuiltinCall):
                position, address, arguments = _address_in(node)
                arguments[position] = located(address, parameter, sizes[site])
                return replace(node, arguments=tuple(arguments))
            address = ir.AddressOf(replace(_pointer_below(node), target=node.type), node)
            return ir.Element(node.type, located(address, parameter, sizes[site]), value(0), location=node.location)

        return replace(rewrite(function, rule), parameters=(*function.parameters, *extras))

    sizes = {site_at(access.location): access.size for access in code.traced.accesses}
    functions = tuple(map(converted, code.body.module.functions))
    return replace(code.body, module=replace(code.body.module, functions=(*locators.values(), *functions)))


def _pointer_below(place: ir.Expr) -> Pointer:
    assert isinstance(place, ir.Element | ir.Member)
    return place.base.type if isinstance(place.base.type, Pointer) else _pointer_below(place.base)


def _address_in(access: ir.BuiltinCall) -> tuple[int, ir.Expr, list[ir.Expr]]:
    """The pointer's position, the address that is touched, and arguments that add nothing to the pointer."""
    arguments = list(access.arguments)
    position = next(number for number, each in enumerate(arguments) if is_global_pointer(each))
    address = arguments[position]
    if named := _VECTOR_ACCESS.fullmatch(access.name):
        lanes, count = int(named["lanes"] or 1), arguments[position - 1]
        address = value(Proxy(address) + Proxy(count) * (lanes + (lanes == 3 and bool(named["aligned"]))))
        arguments[position - 1] = number(0, count.type).node
    return position, address, arguments


def _locator(name: str, remapping: Remapping, space: AddressSpace) -> ir.Function:
    """Gives the address in the window. Where a test fails, that is the window's start."""
    pointer, given, code = Pointer(BYTE, space), remapping.variables(), BlockBuilder()
    address, size = Proxy(ir.Variable(pointer, "address")), Proxy(ir.Variable(INT, "size"))
    known = {key: Proxy(variable) for key, variable in given.items()}
    window = known["window"].to(pointer)
    beyond = code.declare("beyond", Proxy(ir.BinaryOp(LONG, "-", value(address), value(window))))
    if remapping.turns or remapping.checks:
        true = code.declare("true_offset", beyond + known["corner"])

        def within(run: int) -> Proxy:
            return true if run == remapping.nbytes else (true.to(ULONG) % run).to(LONG)

        for n, run in enumerate(remapping.checks):
            byte, first = code.declare("byte", within(run)), known[f"first{n}"]
            end = code.declare("end", byte + size.to(LONG))
            is_outside = (true < 0).or_(true >= remapping.nbytes).or_(end > run)
            with code.if_(is_outside.or_(choose(byte < first, end + run, end) - first > known[f"length{n}"])):
                code.assign(known["fault"][0], 1)
                code.return_(window)
        for n, run in enumerate(remapping.turns):
            code.assign(beyond, choose(within(run) < known[f"turn{n}"], number(run, LONG), 0), "+")
    offset = beyond
    for n, run in enumerate(remapping.gaps):
        unit = run & -run
        runs = (beyond >> unit.bit_length() - 1).to(UINT if remapping.is_narrow else ULONG)
        offset -= (runs / (run // unit)).to(LONG) * known[f"gap{n}"]
    code.return_(window + offset)
    parameters = (address.node, size.node, *given.values())
    return ir.Function(name, pointer, parameters, code.block(), attributes=("always_inline",))  # type: ignore[arg-type]
