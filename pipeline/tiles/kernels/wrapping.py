"""The kernel that a tile launches. It works out a work-item's true ids, and calls the user's kernel with them."""

from __future__ import annotations

from dataclasses import replace
from functools import lru_cache, reduce
from typing import NamedTuple, cast

from pipeline.ir.kernel import nodes as ir
from pipeline.ir.kernel.build import LONG, UINT, ULONG, BlockBuilder, Proxy, call, choose, number, query
from pipeline.ir.kernel.render import render
from pipeline.ir.kernel.spelling import Names
from pipeline.ir.kernel.types import INT, VOID, Pointer, Type
from pipeline.ir.kernels import Kernel, Parameter, Source
from pipeline.planner.linking.callees import SIZE_QUERIES, Callee, callee_of, linked
from pipeline.support.dtypes import Numeric
from pipeline.tiles.kernels.code import SitedKernel
from pipeline.tiles.kernels.redirection import BYTE, Remapping, redirected


class Segment(NamedTuple):
    """Some of an id's digits. A tile launches `count` values from `first`, and the id gains each times `radix`."""

    radix: int
    period: int | None  # after which they start again
    has_owner: bool  # those from `own` to `disown` are this tile's


class IdRule(NamedTuple):
    """How the launched ids of one dimension stand for the true ones."""

    segments: tuple[Segment, ...]  # the lowest first
    local: int | None
    is_guarded: bool  # the segments may give ids outside `least` to `most`
    is_long: bool  # it launches 2 ** 32 ids or more
    is_offset: bool  # the launch's own offset makes its ids the true ones
    hides_its_end: bool  # or else Intel's compiler would run the last few ids outside its vector code


class Recipe(NamedTuple):
    """All that the text depends on. The rest comes as arguments, so that one program serves many tiles and passes."""

    code: SitedKernel
    rules: tuple[IdRule, ...]
    shifted: tuple[str, ...]  # the parameters that are given a window
    remappings: tuple[tuple[str, Remapping], ...]
    spared: tuple[str, ...]  # those that point to a spare buffer in the work-items that the tile does not own
    address_bits: int


class Wrapper(NamedTuple):
    source: Source
    kernel: Kernel
    extras: tuple[tuple[str, str | int], ...]  # the keys of the parameters that follow the user's


@lru_cache(maxsize=256)
def wrapper_for(recipe: Recipe) -> Wrapper:
    return _WrapperWriter(recipe).wrapper()


class _WrapperWriter:
    def __init__(self, recipe: Recipe) -> None:
        self._recipe, self._code = recipe, BlockBuilder()
        self._size_type = Numeric(f"uint{recipe.address_bits}")
        self._extras: dict[tuple[str, str | int], ir.Variable] = {}
        self._owned: list[Proxy] = []

    def wrapper(self) -> Wrapper:
        recipe, code, sited = self._recipe, self._code, self._recipe.code
        entry, names = sited.body.entry, Names([sited.body.name])
        callee = callee_of(redirected(sited, dict(recipe.remappings)), len(recipe.rules), names)
        shared = [replace(variable) for variable in callee.local_variables]
        code.add(*map(ir.Declare, shared))
        own = {each.name: replace(old) for each, old in zip(sited.kernel.parameters, entry.parameters, strict=True)}
        positions = [self._position(dimension, rule) for dimension, rule in enumerate(recipe.rules)]
        arguments = [self._argument(name, Proxy(variable)) for name, variable in own.items()]
        for name, remapping in recipe.remappings:
            arguments += [
                Proxy(own[name]).to(each.type) if key == "window" else self._extra(key, name, each.type)
                for key, each in remapping.variables().items()
            ]
        arguments += [
            self._answer(asked, axis, positions).to(self._query_type(callee)) for asked, axis in callee.queries
        ]
        wanted = callee.function.parameters[len(arguments) :]
        arguments += [Proxy(ir.AddressOf(to.type, each)) for each, to in zip(shared, wanted, strict=True)]
        code.evaluate(call(callee.function, *arguments))
        parameters = (*own.values(), *self._extras.values())
        function = ir.Function(
            entry.name,
            VOID,
            parameters,
            code.block(),
            is_kernel=True,
            required_local=entry.required_local if sited.cooperates else None,
            contraction=entry.contraction,
        )
        module = linked([callee.module], function)
        added = (
            Parameter(f"{key} of {owner}", "global", None, "")
            if isinstance(each.type, Pointer)
            else Parameter(f"{key} of {owner}", "value", LONG, "")
            for (key, owner), each in self._extras.items()
        )
        kernel = Kernel(entry.name, (*sited.kernel.parameters, *added), sited.kernel.location)
        source = Source(render(module, with_lines=True), options=tuple(sorted(sited.body.options)))
        return Wrapper(source, kernel, tuple(self._extras))

    def _query_type(self, callee: Callee) -> Type:
        return callee.function.parameters[-1 - len(callee.local_variables)].type

    def _extra(self, key: str, owner: str | int, type: Type = LONG) -> Proxy:
        return Proxy(self._extras.setdefault((key, owner), ir.Variable(type, f"{key}_{owner}")))

    def _position(self, dimension: int, rule: IdRule) -> Proxy:
        """The true id; or, if groups are launched as they were, that of the group's first work-item."""
        code, counter = self._code, ULONG if rule.is_long else UINT

        def asked(name: ir.Query) -> Proxy:
            return query(name, self._size_type, dimension)

        own_id = asked("global_id")
        if self._recipe.code.cooperates:
            launched, own_id = asked("group_id").to(counter) * cast(int, rule.local), own_id - asked("local_id")
        else:
            launched = (own_id - asked("global_offset") if rule.is_offset else own_id).to(counter)
            tested = own_id ^ self._extra("zero", dimension).to(own_id.type) if rule.hides_its_end else own_id
            with code.if_(tested >= self._extra("stop", dimension).to(own_id.type)):
                code.return_()
        rest, position = code.declare("rest", launched), self._extra("base", dimension)
        for n, segment in enumerate(rule.segments):
            step = rest
            if n + 1 < len(rule.segments):
                count = self._extra(f"count{n}", dimension).to(counter)
                rest = code.declare("rest", step / count)
                step = step - rest * count
            step = code.declare("step", step.to(LONG))
            if segment.has_owner:
                own, disown = (self._extra(f"{key}{n}", dimension) for key in ("own", "disown"))
                self._owned.append((step >= own).and_(step < disown))
            digits = step + self._extra(f"first{n}", dimension)
            if segment.period:
                digits = choose(digits < segment.period, digits, digits - segment.period)
            position += digits * segment.radix if segment.radix > 1 else digits
        position = code.declare("position", own_id.to(LONG) if rule.is_offset else position)
        if rule.is_guarded:
            with code.if_((position < self._extra("least", dimension)).or_(position > self._extra("most", dimension))):
                code.return_()
        return position

    def _argument(self, name: str, given: Proxy) -> Proxy:
        if name not in self._recipe.shifted:
            return given
        start = given.to(Pointer(BYTE, "global"))
        if name in self._recipe.spared:
            is_owned = reduce(Proxy.and_, self._owned)
            start = choose(is_owned, start, self._extra("spare", name, start.type))
        return (start + self._extra("shift", name)).to(given.type)

    def _answer(self, asked: ir.Query, dimension: int, positions: list[Proxy]) -> Proxy:
        """Sizes are arguments, since a compiler might round otherwise with what it can fold."""
        if dimension >= len(positions):
            return number(int(asked in SIZE_QUERIES), INT)
        if asked in (*SIZE_QUERIES, "global_offset"):
            return self._extra(asked, dimension)
        position, local = positions[dimension], cast(int, self._recipe.rules[dimension].local)
        within = query("local_id", self._size_type, dimension).to(LONG) if self._recipe.code.cooperates else None
        if asked == "global_id":
            return position if within is None else position + within
        if asked == "local_id" and within is not None:
            return within
        counted = (position - self._extra("global_offset", dimension)).to(ULONG)
        return counted / local if asked == "group_id" else counted % local
