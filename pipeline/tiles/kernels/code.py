"""A user's kernel, with each place that touches global memory numbered, so that a footprint can name it."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from dataclasses import dataclass, replace
from functools import lru_cache

from pipeline.diagnostics import Location
from pipeline.ir.footprints.accesses import KernelAccesses, MemoryAccess, accesses_of
from pipeline.ir.footprints.trace import footprint_of
from pipeline.ir.graph import Program
from pipeline.ir.kernel import nodes as ir
from pipeline.ir.kernel.traversal import find, rewrite, walk
from pipeline.ir.kernel.types import Pointer, Record, is_integer, is_vector
from pipeline.ir.kernels import Kernel
from pipeline.ir.target import Target
from pipeline.planner.blocking.sites import site_at, site_label, sites_of
from pipeline.planner.linking.bodies import KernelBody, body_of, varying_rounding
from pipeline.planner.linking.callees import cooperates
from pipeline.planner.linking.refusal import Refusal
from pipeline.tiles.cuttable import CannotCut
from pipeline.tiles.kernels.tables import with_bounded_tables

_ATOMIC = re.compile(r"atom(?:ic)?_(?:fetch_)?(add|sub|inc|dec|min|max|and|or|xor)(?:_explicit)?")
_SIGNED = {"atomic_int": "int32", "atomic_uint": "uint32", "atomic_long": "int64", "atomic_ulong": "uint64"}
_MOVABLE_CALL = re.compile(r"atom(ic)?_|vload|vstore")


@dataclass(frozen=True, eq=False)
class SitedKernel:
    body: KernelBody  # a site has its number in place of its location
    kernel: Kernel  # with the footprint of that body
    sites: list[ir.Expr]  # as they were written
    parameter_at: dict[int, str]  # for each site that touches what one parameter points to, and nothing else
    totals: dict[int, tuple[str, str]]  # the operation and the type of each integer atomic whose result is dropped
    cooperates: bool  # its work-items need the rest of their group
    needs_full_vectors: bool  # on this CPU, it rounds otherwise in what is left over at the end of a group

    @property
    def traced(self) -> KernelAccesses:
        return accesses_of(self.kernel.footprint)

    def can_redirect(self, parameter: str) -> bool:
        """Whether each access through it can be given another address."""
        return all(site_at(access.location) in self.parameter_at for access in self.traced.of(parameter))

    def total_of(self, access: MemoryAccess) -> tuple[str, str] | None:
        site = site_at(access.location)
        return None if site is None else self.totals.get(site)

    def line_of(self, access: MemoryAccess) -> str:
        """For the end of a reason."""
        site = site_at(access.location)
        return line_text(access.location if site is None else self.sites[site].location)


def line_text(location: Location | None) -> str:
    return f" ({os.path.basename(location.file)}:{location.line})" if location else ""


def sited_kernel(program: Program, kernel: Kernel, target: Target) -> SitedKernel:
    """Raises CannotCut."""
    if target.is_simulator:  # the sanitizer's own options change nothing that a kernel means
        target = replace(target, added_options="")
    try:
        return _sited(program, kernel, target, kernel.footprint and kernel.footprint.key)
    except Refusal as refusal:
        raise CannotCut(str(refusal)) from None


@lru_cache(maxsize=64)
def _sited(program: Program, kernel: Kernel, target: Target, version: str | None) -> SitedKernel:
    """`version` changes with the program's headers."""
    body = body_of(program, kernel.name, target, stays_alone=True)
    body, sites = _with_sites(replace(body, module=with_bounded_tables(body.module)))
    kernel = replace(kernel, footprint=footprint_of(kernel, body.module), required_local=None)
    traced = accesses_of(kernel.footprint)
    if not traced.is_complete:
        raise Refusal(f"{kernel.name} is too long to follow", kernel.location)
    storages: dict[int | None, set[str]] = defaultdict(set)
    for access in traced.accesses:
        storages[site_at(access.location)].add(access.storage.name)
    parameter_at = {
        site: min(names)
        for site, names in storages.items()
        if site is not None and len(names) == 1 and _is_movable(sites[site])
    }
    dropped = (each.expression for each in find(body.module, ir.Evaluate))
    totals = {
        site: total for each in dropped if (site := site_at(each.location)) is not None and (total := _total(each))
    }
    return SitedKernel(
        body, kernel, sites, parameter_at, totals, cooperates(body), bool(varying_rounding(body, target))
    )


def _with_sites(body: KernelBody) -> tuple[KernelBody, list[ir.Expr]]:
    """Besides each index into a pointer: the parts of what that gives, and built-in functions that take a pointer."""
    indexed = sites_of(body)
    sites: list[ir.Expr] = list(indexed.elements)

    def rule(node: ir.Node) -> ir.Node | None:
        match node:
            case ir.Member(_, base) | ir.Element(_, base) if not isinstance(base.type, Pointer):
                is_site = site_at(base.location) is not None and ir.is_place(base) and not is_vector(base.type)
            case ir.BuiltinCall(_, _, arguments):
                is_site = any(is_global_pointer(each) for each in arguments)
            case _:
                return None
        if not is_site:
            return None
        sites.append(node)
        return replace(node, location=site_label(len(sites) - 1))

    return replace(body, module=rewrite(indexed.body.module, rule)), sites


def is_global_pointer(expression: ir.Expr) -> bool:
    return isinstance(expression.type, Pointer) and expression.type.space in ("global", "generic")


def _is_movable(site: ir.Expr) -> bool:
    if isinstance(site, ir.BuiltinCall):
        return bool(_MOVABLE_CALL.match(site.name)) and sum(map(is_global_pointer, site.arguments)) == 1
    # A pointer to a field of a packed struct would promise an alignment that the field lacks.
    fields = (each for each in walk(site) if isinstance(each, ir.Member))
    return not any(isinstance(each.base.type, Record) and each.base.type.has_own_layout for each in fields)


def _total(call: ir.Expr) -> tuple[str, str] | None:
    if not isinstance(call, ir.BuiltinCall) or not (named := _ATOMIC.fullmatch(call.name)):
        return None
    pointer = call.arguments[0].type
    assert isinstance(pointer, Pointer)
    scalar = pointer.target.scalar if is_integer(pointer.target) else _SIGNED.get(getattr(pointer.target, "name", ""))
    return ("add" if named[1] in ("sub", "inc", "dec") else named[1], scalar) if scalar else None
