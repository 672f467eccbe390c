"""Match a kernel task's arguments with the kernel's real signature."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

from pipeline.diagnostics import Problem, did_you_mean, listing, size_text, those_of
from pipeline.expr.syntax import parse_expression
from pipeline.expr.values import UNKNOWN, Late, substitute
from pipeline.frontend.resolve.context.scope import Scope
from pipeline.frontend.resolve.context.unknown import known
from pipeline.frontend.resolve.values.binding import Binder
from pipeline.frontend.resolve.values.by_value import by_value
from pipeline.frontend.resolve.values.evaluation import at_least, evaluate
from pipeline.frontend.spec.positions import SpecPlace
from pipeline.ir import operations as op
from pipeline.ir.kernels import Access, Kernel, Parameter
from pipeline.ir.packing import pack
from pipeline.ir.ranges import declared_here
from pipeline.ir.views import View
from pipeline.support.dtypes import COMPLEX_PARTS, ElementType, Numeric, Struct, in_opencl

_SAMPLER_CHOICES: dict[str, tuple[Any, ...]] = {
    "normalized": (False, True),
    "address": ("clamp_to_edge", "clamp", "none", "repeat", "mirrored_repeat"),
    "filter": ("nearest", "linear"),
}
_REMEDIES = {
    "global": "give a buffer or a view, or { null = true }",
    "constant": "give a buffer or a view, or { null = true }",
    "local": "give its size in elements: { local = COUNT }",
    "value": "give a number or an expression; an element of a buffer is written a[0]",
    "image": "give a whole buffer that has image = true",
    "sampler": 'give { sampler = { address = "clamp_to_edge", filter = "linear" } }',
}


class WrittenArgument(NamedTuple):
    """What a task says for one parameter, and where."""

    parameter: Parameter
    raw: Any
    place: SpecPlace


def match_arguments(scope: Scope, kernel: Kernel, args: Any, task: SpecPlace) -> list[WrittenArgument | None]:
    names, place, notes = ([parameter.name for parameter in kernel.parameters], task / "args", declared_here(kernel))
    if isinstance(args, list):
        if len(args) != len(names):
            message = f"{kernel.name} takes {len(names)} arguments, but is given {len(args)}"
            raise Problem("argument-count", message, those_of("it", "parameters", names, 40), place=place, notes=notes)
        return [WrittenArgument(parameter, args[n], place / n) for n, parameter in enumerate(kernel.parameters)]
    args = args or {}
    strangers = [name for name in args if name not in names]
    for name in strangers:
        free = [other for other in names if other not in args]
        remedy = did_you_mean(name, free, those_of("it", "parameters", names, 40))
        problem = Problem("unknown-parameter", f'{kernel.name} has no parameter "{name}"', remedy, notes=notes)
        scope.findings.report(problem, (place / name).key)
    matched: list[WrittenArgument | None] = []
    for parameter in kernel.parameters:
        name = parameter.name
        if name in args:
            matched.append(WrittenArgument(parameter, args[name], place / name))
        elif scope.names.kind_of(name):
            matched.append(WrittenArgument(parameter, name, task / "kernel"))
        else:
            matched.append(None)
    missing = [name for name, given in zip(names, matched, strict=True) if given is None]
    if len(missing) > len(strangers) and not any(map(scope.names.may_be_lost, missing)):
        quoted = listing(f'"{name}"' for name in missing)
        remedy = "add it to args, or declare a buffer or param of that name"
        problem = Problem("argument-count", f"nothing is given for {kernel.name}'s {quoted}", remedy, notes=notes)
        scope.findings.report(problem, place if args else task / "kernel")
    return matched


def bind_argument(scope: Scope, kernel: Kernel, given: WrittenArgument, extra: Mapping[str, Any]) -> op.Argument:
    try:
        return _bind(scope, f'{kernel.name}\'s parameter "{given.parameter.name}"', given, extra)
    except Problem as problem:
        if problem.code.startswith("argument-"):
            problem.notes = (*problem.notes, *declared_here(kernel))
        raise


def _bind(scope: Scope, what: str, given: WrittenArgument, extra: Mapping[str, Any]) -> op.Argument:
    parameter, raw, kind = given.parameter, given.raw, given.parameter.kind
    if kind == "unsupported" or (kind == "value" and parameter.type is None):
        message = f"{what} is {parameter.spelling}, which a spec cannot supply"
        raise Problem("argument-kind", message, "use a pointer, a scalar, a vector, a struct, an image or a sampler")
    if isinstance(raw, dict) and not (kind == "value" and isinstance(parameter.type, Struct)):
        return _special(scope, what, given, extra)
    if kind == "value":
        if isinstance(raw, str) and scope.names.kind_of(raw.strip()) == "buffer":
            scope.names.used.add(raw.strip())
            raise _wrong_kind(what, parameter, f'the buffer "{raw.strip()}"')
        return _value(scope, what, given, extra)
    bound = known(Binder(scope, given.place, {}).bind_checked(parse_expression(raw)) if isinstance(raw, str) else raw)
    if not isinstance(bound, View):
        raise _wrong_kind(what, parameter, "a list" if isinstance(bound, list | tuple) else "a number")
    if kind not in ("global", "constant", "image"):
        raise _wrong_kind(what, parameter, f'the buffer "{scope.short_name(bound.buffer)}"')
    for size in bound.sizes:
        scope.try_out(size)
    _check_memory(scope, what, parameter, bound)
    return op.Memory(bound, _inferred_access(parameter))


def _wrong_kind(what: str, parameter: Parameter, found: str) -> Problem:
    return Problem("argument-kind", f"{what} is {parameter.spelling}, but is given {found}", _REMEDIES[parameter.kind])


def _inferred_access(parameter: Parameter) -> Access:
    return "update" if parameter.may_write else "read" if parameter.may_read else "unused"


def _value(scope: Scope, what: str, given: WrittenArgument, extra: Mapping[str, Any]) -> op.ByValue:
    element = given.parameter.type
    assert element is not None
    value = by_value(scope, given.raw, element, what, given.place, extra)
    if not isinstance(value, Late):
        pack(value, element, what)
        return op.ByValue(value, element)
    for sample in scope.flow.sure_passes():
        try:
            if not isinstance(example := substitute(value, sample), Late):
                pack(example, element, what)
        except Problem as problem:
            raise scope.on_pass(problem, sample) from None
    return op.ByValue(value, element)


def _special(scope: Scope, what: str, given: WrittenArgument, extra: Mapping[str, Any]) -> op.Argument:
    parameter, raw = given.parameter, given.raw
    key = next(iter(raw)) if len(raw) == 1 else None
    if key is not None and key not in ("local", "null", "sampler") and parameter.kind != "value":
        remedy = did_you_mean(key, ("local", "null", "sampler"), _REMEDIES[parameter.kind])
        raise Problem("unknown-key", f'unknown key "{key}"', remedy, place=(given.place / key).key)
    if key == "local" and parameter.kind == "local":
        count = evaluate(scope, raw["local"], given.place / "local", extra)
        if not isinstance(count, Late):
            count = at_least(count, 0, "the size of local memory")
        return op.Scratch(count, parameter.type.itemsize if parameter.type else 1)
    if raw == {"null": True} and parameter.kind in ("global", "constant"):
        return op.Null()
    if key == "sampler" and parameter.kind == "sampler" and isinstance(raw["sampler"], dict):
        return _sampler(raw["sampler"], given.place / "sampler")
    found = {"local": "local memory", "null": "a null pointer", "sampler": "a sampler"}.get(str(key), "a table")
    raise _wrong_kind(what, parameter, found)


def _sampler(raw: dict[str, Any], place: SpecPlace) -> op.Sampler:
    for key, value in raw.items():
        if key not in _SAMPLER_CHOICES:
            remedy = did_you_mean(key, _SAMPLER_CHOICES, f"a sampler has {listing(_SAMPLER_CHOICES)}")
            raise Problem("unknown-key", f'unknown key "{key}"', remedy, place=(place / key).key)
        if value not in _SAMPLER_CHOICES[key]:
            choices = [str(choice).lower() for choice in _SAMPLER_CHOICES[key]]
            remedy = did_you_mean(str(value), choices, f"use one of {listing(choices)}")
            raise Problem("wrong-type", f'a sampler\'s {key} cannot be "{value}"', remedy, place=place / key)
    sampler = op.Sampler(**{key: raw.get(key, choices[0]) for key, choices in _SAMPLER_CHOICES.items()})
    if "repeat" in sampler.address and not sampler.normalized:
        message = f'address = "{sampler.address}" works only with normalized coordinates'
        raise Problem("conflicting-keys", message, "add normalized = true", place=place / "address")
    return sampler


def _check_memory(scope: Scope, what: str, parameter: Parameter, view: View) -> None:
    name, buffer = scope.short_name(view.buffer), scope.resolution.draft.buffers.get(view.buffer)
    model = scope.spec.buffers.get(name)
    if bool(model and model.image) != (parameter.kind == "image") and ("buffers", name) not in scope.loaded.damaged:
        if parameter.kind == "image":
            raise _wrong_kind(what, parameter, f'the plain buffer "{name}"')
        message = f'{what} is {parameter.spelling}, but "{name}" is an image'
        raise Problem("argument-kind", message, f'copy it to a plain buffer first: compute = "plain = {name}"')
    if parameter.kind == "image":
        if buffer and (view != buffer.view or len(buffer.shape) != parameter.image_dimensions):
            found = f'the {len(buffer.shape)}-D image "{name}"' if view == buffer.view else "a view of an image"
            raise _wrong_kind(what, parameter, found)
        return
    _check_type(scope, what, parameter, view, has_input=bool(model and model.input))
    if view.is_unknown:
        return
    if not view.contiguous:
        message = f'{what} is a pointer, but this view of "{name}" has gaps'
        raise Problem("argument-view", message, "pass whole rows, or copy the view to a buffer of its own with compute")
    target = scope.resolution.devices.target(scope.flow.device)
    if (
        parameter.kind == "constant"
        and target
        and isinstance(view.nbytes, int)
        and view.nbytes > target.max_constant_size
    ):
        message = (
            f"{what} is constant memory, of which {target.name} has {size_text(target.max_constant_size)}, "
            f'but "{name}" takes {size_text(view.nbytes)}'
        )
        raise Problem("device-limit", message, "pass a smaller view, or make the parameter global const")


def _check_type(scope: Scope, what: str, parameter: Parameter, view: View, has_input: bool) -> None:
    held, wanted, name = view.element, parameter.type, scope.short_name(view.buffer)
    if wanted is None or held is UNKNOWN or same_layout(held, wanted):
        return
    if isinstance(held, Numeric) and held.scalar in COMPLEX_PARTS and _is_pair_of(wanted, in_opencl(held)):
        return
    if held == Numeric("bool") and wanted in (Numeric("int8"), Numeric("uint8")):
        return
    if isinstance(wanted, Numeric) and held == Numeric(wanted.scalar) and wanted.lanes != 3:
        if isinstance(view.size, int) and view.size % wanted.lanes:
            message = f'"{name}" has {view.size} elements, but {what} is {parameter.spelling}'
            raise Problem("argument-type", message, f"make its size a multiple of {wanted.lanes}")
        return
    remedy = f'give the buffer dtype = "{wanted}"' + ("; its input is converted on loading" if has_input else "")
    if isinstance(held, Numeric) and wanted == Numeric(in_opencl(held).scalar):
        remedy = f"pass its lanes: \"{name}.view('{wanted}')\""
    raise Problem("argument-type", f'"{name}" holds {held}, but {what} is {parameter.spelling}', remedy)


def _is_pair_of(wanted: ElementType, pair: Numeric) -> bool:
    """Whether it is that vector, or a struct of two such numbers, as pyopencl's `cfloat_t` is."""
    if isinstance(wanted, Numeric):
        return wanted == pair
    members = {(field.type, field.offset, field.shape) for field in wanted.fields}
    part = Numeric(pair.scalar)
    return wanted.itemsize == pair.itemsize and members == {(part, 0, ()), (part, part.itemsize, ())}


def same_layout(first: ElementType, second: ElementType) -> bool:
    """Two programs may each declare a struct, under any name."""
    if not isinstance(first, Struct) or not isinstance(second, Struct):
        return first == second
    if first.itemsize != second.itemsize or len(first.fields) != len(second.fields):
        return False
    return all(
        (ours.name, ours.offset, ours.shape) == (theirs.name, theirs.offset, theirs.shape)
        and same_layout(ours.type, theirs.type)
        for ours, theirs in zip(first.fields, second.fields, strict=True)
    )
