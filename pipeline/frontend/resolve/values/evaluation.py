"""A spec's expressions and text as host values. Each `evaluate` reports its own mistakes, and then gives UNKNOWN."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from itertools import islice
from typing import Any

from pipeline.diagnostics import Problem
from pipeline.expr.functions import bounded, whole_number
from pipeline.expr.syntax import Syntax, parse_expression
from pipeline.expr.text import fill_text, parse_text
from pipeline.expr.values import UNKNOWN, Late, Value, describe, fold, is_list, items_of, walk
from pipeline.frontend.resolve.context.scope import Scope
from pipeline.frontend.resolve.context.unknown import Undetermined
from pipeline.frontend.resolve.values.binding import Binder
from pipeline.frontend.spec.fields import is_text_table
from pipeline.frontend.spec.positions import SpecPlace
from pipeline.support import limits

_CONTROL = re.compile("[\x00-\x1f\ud800-\udc7f\udd00-\udfff]")  # the other surrogates are a file name's raw bytes


def evaluate(scope: Scope, raw: Any, place: SpecPlace, extra: Mapping[str, Any] | None = None) -> Value:
    """A TOML value as a host value: strings are expressions, and `{ text = ... }` is text."""
    if isinstance(raw, str):
        return scope.findings.attempt(place, _host_value, scope, raw, place, extra or {})
    if isinstance(raw, list):
        items = [
            evaluate(scope, item, place / n, extra) if _needs_reading(item) else item for n, item in enumerate(raw)
        ]
        return scope.findings.attempt(place, fold, "list", *items)
    if is_text_table(raw):
        return evaluate_free_text(scope, raw["text"], place / "text")
    if isinstance(raw, dict):
        scope.findings.report(Problem("wrong-type", "a table is not a value", "give a number or a list"), place)
        return UNKNOWN
    return scope.findings.attempt(place, bounded, raw)


def _host_value(scope: Scope, text: str, place: SpecPlace, extra: Mapping[str, Any]) -> Value:
    binder = Binder(scope, place, extra)
    value = binder.host(binder.bind_checked(parse_expression(text)))
    if isinstance(value, Late) and any(islice(walk(value), limits.EXPRESSION_PARTS, None)):
        message = f"with its params written out, the expression has more than {limits.EXPRESSION_PARTS:,} parts"
        raise Problem("limit", message, "work it out in steps, with let")
    scope.try_out(value)
    return value


def evaluate_constant(scope: Scope, raw: Any, place: SpecPlace, what: str) -> Value:
    """A value that must be known before the run."""
    return scope.findings.attempt(place, known_now, evaluate(scope, raw, place), what)


def evaluate_integer(scope: Scope, raw: Any, place: SpecPlace, what: str, least: int = 0) -> Value:
    value = evaluate_constant(scope, raw, place, what)
    return value if value is UNKNOWN else scope.findings.attempt(place, at_least, value, least, what)


def evaluate_sizes(scope: Scope, raw: Any, place: SpecPlace) -> Value:
    """One size or a list of them, as a tuple; UNKNOWN if not even their number is known."""
    value = evaluate(scope, raw, place)
    if value is UNKNOWN:
        return UNKNOWN
    return items_of(value) if is_list(value) else (value,)


def evaluate_text(scope: Scope, raw: str, place: SpecPlace) -> Any:
    """Text that names something: a path, a type or an option."""
    text = evaluate_free_text(scope, raw, place)
    return text if text is UNKNOWN else scope.findings.attempt(place, _without_controls, text)


def evaluate_free_text(
    scope: Scope, raw: str, place: SpecPlace, show: Callable[[Any], Any] = lambda value: value
) -> Any:
    if "{" not in raw and "}" not in raw:
        return raw

    def value_of(syntax: Syntax) -> Any:
        binder = Binder(scope, place, {})
        value = known_now(binder.host(binder.bind_checked(syntax)), "text")
        scope.resolution.budget.spend([value], place)
        return show(value)

    return scope.findings.attempt(place, lambda: fill_text(parse_text(raw), value_of))


def evaluate_path(scope: Scope, raw: str, place: SpecPlace) -> Any:
    text = evaluate_text(scope, raw, place)
    return UNKNOWN if text is UNKNOWN else scope.folder / text.replace("\\", "/")


def _without_controls(text: str) -> str:
    # In "out\result.npy" TOML reads a carriage return, and a file of that name is never what was meant.
    if found := _CONTROL.search(text):
        raise Problem(
            "text-syntax",
            f"the text holds the control character {found.group()!r}",
            "a backslash in double quotes starts an escape: write a path with / or in 'single quotes'",
        )
    return text


def _needs_reading(item: Any) -> bool:
    return isinstance(item, str | list | dict)


def known_now(value: Value, what: str) -> Value:
    if not isinstance(value, Late):
        return value
    if any(part is UNKNOWN for part in walk(value)):
        raise Undetermined
    raise Problem(
        "not-constant",
        f"{what} must be known before the run, but depends on {describe(value)}",
        "use params and shapes here, not loop indices, let variables or elements",
    )


def at_least(value: Value, least: int, what: str) -> int:
    number = whole_number(value, what)
    if number < least:
        raise Problem("value-range", f"{what} is {number}", f"give {least} or more")
    return number
