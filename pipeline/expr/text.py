"""Text with `{expression}` holes, as in an f-string."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any, NamedTuple

from pipeline.diagnostics import Problem
from pipeline.expr.syntax import Syntax, parse_expression
from pipeline.support import limits

_HELP = 'a hole is written "{name}" or "{name:04}", and a literal brace is doubled'
_PIECE = re.compile(r"\{\{|\}\}|[{}]|[^{}]+")


class ReplacementField(NamedTuple):
    expression: Syntax
    format: tuple[str | ReplacementField, ...]


def parse_text(text: str, *, nested: bool = False) -> tuple[str | ReplacementField, ...]:
    pieces: list[str | ReplacementField] = []
    position = 0
    while match := _PIECE.match(text, position):
        piece, position = match.group(), match.end()
        if piece == "}":
            raise Problem("text-syntax", f'a "}}" in "{text}" closes no hole', _HELP)
        if piece == "{":
            hole, position = _parse_hole(text, position, nested)
            pieces.append(hole)
        else:
            pieces.append(piece[0] if piece in ("{{", "}}") else piece)
    return tuple(pieces)


def fill_text(pieces: tuple[str | ReplacementField, ...], value_of: Callable[[Syntax], Any]) -> str:
    """The text with each hole's value in it. A value is never scanned for holes in its turn."""
    text = "".join(
        piece if isinstance(piece, str) else format_value(value_of(piece.expression), fill_text(piece.format, value_of))
        for piece in pieces
    )
    if len(text) > limits.EXPRESSION_CHARACTERS:
        raise Problem("limit", f"the text is longer than {limits.EXPRESSION_CHARACTERS:,} characters", "shorten it")
    return text


def _parse_hole(text: str, start: int, nested: bool) -> tuple[ReplacementField, int]:
    depth, colon, quote = 0, None, ""
    for position in range(start, len(text)):
        character = text[position]
        if quote:
            quote = "" if character == quote else quote
        elif character in "'\"" and colon is None:
            quote = character
        elif character == "}" and depth == 0:
            layout = "" if colon is None else text[colon + 1 : position]
            if nested and "{" in layout:
                raise Problem("text-syntax", f'the holes in "{text}" are nested too deeply', _HELP)
            expression = parse_expression(text[start : position if colon is None else colon])
            return ReplacementField(expression, parse_text(layout, nested=True)), position + 1
        elif character in "([{":
            depth += 1
        elif character in ")]}":
            depth -= 1
        elif character == ":" and depth == 0 and colon is None:
            colon = position
    raise Problem("text-syntax", f'a "{{" in "{text}" is never closed', _HELP)


def format_value(value: Any, layout: str) -> str:
    if any(len(digits) > 9 or int(digits) > limits.FORMAT_WIDTH for digits in re.findall(r"\d+", layout)):
        raise Problem("limit", f'the format "{layout[:40]}" is wider than {limits.FORMAT_WIDTH}', "use a smaller width")
    try:
        return format(list(value) if isinstance(value, tuple) else value, layout)
    except (ValueError, TypeError, OverflowError) as error:
        raise Problem(
            "text-syntax",
            f'cannot format {value!r} with "{layout}": {error}',
            "use a format of Python's, such as 04 or .2f",
        ) from None
