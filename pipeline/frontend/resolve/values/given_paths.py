"""Paths from the command line or from Python. They are text with holes, as a path in a spec is.

Unlike a spec's, they are often made by a shell or another program, so braces that cannot be meant as holes stay.
"""

from __future__ import annotations

import os
import re
from pathlib import Path

from pipeline.diagnostics import Problem, did_you_mean
from pipeline.expr import text as holes
from pipeline.expr.syntax import names_in
from pipeline.formats import DataPath, is_present, layout
from pipeline.frontend.resolve.context.scope import Scope
from pipeline.frontend.resolve.context.unknown import known
from pipeline.frontend.resolve.values.evaluation import evaluate_text
from pipeline.frontend.resolve.values.name_checks import check_names
from pipeline.frontend.spec.positions import SpecPlace

_OPENED = re.compile(r"\{\s*(\w+)")
_SEPARATOR = re.compile(r"[/\\]")


def has_braces(text: str) -> bool:
    return "{" in text or "}" in text


def plain_input(given: str) -> DataPath | None:
    """The input, unless it may have holes to fill. The braces in the name of a file that exists are no holes."""
    path = DataPath.parse(given, Path())
    if not has_braces(given):
        return path
    if has_braces(path.member or ""):
        try:
            layout(path)
        except Problem:
            return None
    return path if is_present(path.text) else None


def given_path(scope: Scope, given: str | DataPath, place: SpecPlace) -> DataPath:
    return given if isinstance(given, DataPath) else DataPath.parse(filled(scope, given, place), Path())


def filled(scope: Scope, given: str, place: SpecPlace) -> str:
    text = known(evaluate_text(scope, as_in_a_spec(scope, given, place), place) if has_braces(given) else given)
    return str(text)


def as_in_a_spec(scope: Scope, given: str, place: SpecPlace) -> str:
    """The text that a spec would have for the path."""
    text = _sparing_folders(scope, given)
    found = _holes_in(text)
    names = _names_in(text)
    is_meant = bool(scope.spec.batch) or _uses_the_spec(scope, text) or scope.names.has_lost_section
    if found is None and any(scope.names.kind_of(word) for word in _OPENED.findall(text)):
        return text  # a hole with a mistake, which reading it reports
    if found is None or (found and not is_meant):
        for name in names[:1]:
            message = f'the spec has no "{name}", so the braces in "{given}" are taken as part of a name'
            remedy = did_you_mean(name, scope.names, "double the braces if that is meant")
            scope.findings.report(Problem("unknown-name", message, remedy), place, "warning")
        return _escaped(given)
    try:
        for hole in found:
            check_names(scope, hole.expression, {})
    except Problem as problem:
        raise Problem(problem.code, f'in the path "{given}": {problem.message}', problem.help) from None
    return text


def names_a_key(scope: Scope, given: str) -> bool:
    return any(name in scope.spec.batch for name in _names_in(_sparing_folders(scope, given)))


def _sparing_folders(scope: Scope, given: str) -> str:
    """A folder such as "{3F2504E0}" keeps its name if it exists."""
    parts = _SEPARATOR.split(given)
    return "/".join(
        _escaped(part)
        if has_braces(part) and os.path.isdir("/".join(parts[:count])) and not _uses_the_spec(scope, part)
        else part
        for count, part in enumerate(parts, 1)
    )


def _escaped(text: str) -> str:
    return text.replace("{", "{{").replace("}", "}}")


def _uses_the_spec(scope: Scope, text: str) -> bool:
    return any(name == "device" or scope.names.kind_of(name) for name in _names_in(text))


def _names_in(text: str) -> list[str]:
    return [name for hole in _holes_in(text) or () for name in names_in(hole.expression)]


def _holes_in(text: str) -> list[holes.ReplacementField] | None:
    """None if its braces do not make holes."""
    try:
        return [piece for piece in holes.parse_text(text) if isinstance(piece, holes.ReplacementField)]
    except Problem:
        return None
