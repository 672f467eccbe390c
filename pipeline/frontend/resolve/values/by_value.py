"""Scalars, vectors and structs, as a spec writes them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from pipeline.diagnostics import Problem, did_you_mean, listing, those_of
from pipeline.expr.values import UNKNOWN, Late, Value, fold, is_list, items_of
from pipeline.frontend.resolve.context.scope import Scope
from pipeline.frontend.resolve.values.evaluation import evaluate
from pipeline.frontend.spec.positions import SpecPlace
from pipeline.ir.packing import check_length
from pipeline.support.dtypes import ElementType, Field, Shape, Struct


def by_value(
    scope: Scope, raw: Any, element: ElementType, what: str, place: SpecPlace, extra: Mapping[str, Any]
) -> Value:
    """The value in the form that `pack` takes."""
    if not isinstance(element, Struct):
        value = evaluate(scope, raw, place, extra)
        if isinstance(value, Late) and is_list(value) and element.lanes > 1:
            check_length(len(items_of(value)), element.lanes, element.c_name, what)
        return value
    names = [field.name for field in element.fields]
    if not isinstance(raw, dict):
        example = ", ".join(f"{name} = ..." for name in names[:3])
        message = f"{what} is the struct {element}, but is not given a table"
        raise Problem("argument-kind", message, f"give its fields: {{ {example} }}", place=place)
    for name in raw:
        if name not in names:
            remedy = did_you_mean(name, names, those_of("it", "fields", names))
            raise Problem("unknown-field", f'{element} has no field "{name}"', remedy, place=(place / name).key)
    is_union = len(names) > 1 and not any(field.offset for field in element.fields)
    overlapping = len({field.offset for field in element.fields}) < len(names)  # it may hold an unnamed union
    if is_union and len(raw) > 1:
        message = f"{what} is the union {element}, but is given {len(raw)} of its members"
        raise Problem("conflicting-keys", message, "keep one of them", place=place)
    missing = [name for name in names if name not in raw]
    if missing and not (overlapping and raw):
        raise Problem("argument-count", f"{what} lacks the fields {listing(missing)}", "give every field", place=place)
    fields = [
        _field(scope, raw[field.name], field, field.shape, place / field.name, extra) if field.name in raw else None
        for field in element.fields
    ]
    return UNKNOWN if any(field is UNKNOWN for field in fields) else fold("list", *fields)


def _field(scope: Scope, raw: Any, field: Field, shape: Shape, place: SpecPlace, extra: Mapping[str, Any]) -> Value:
    what = f'the field "{field.name}"'
    if not shape:
        return by_value(scope, raw, field.type, what, place, extra)
    if not isinstance(field.type, Struct):
        return evaluate(scope, raw, place, extra)
    check_length(len(raw) if isinstance(raw, list) else None, shape[0], f"an array of {shape[0]}", what)
    return fold("list", *[_field(scope, item, field, shape[1:], place / n, extra) for n, item in enumerate(raw)])
