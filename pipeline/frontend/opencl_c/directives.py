"""Preprocessor directives, found in text without running the preprocessor."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping

IDENTIFIER = re.compile(r"\b[A-Za-z_]\w*")

_CONTINUATION = re.compile(r"\\[ \t]*\n")
_LITERAL_OR_COMMENT = re.compile(r"""("(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*')|//[^\n]*|/\*[\s\S]*?\*/""")
_DIRECTIVE = re.compile(r"^[^\S\n]*(?:#|%:)[^\S\n]*(\w+)(.*)", re.MULTILINE)


def plain_text(text: str) -> str:
    """Without comments, and with continued lines joined."""
    text = text.replace("\ufeff", "").replace("\r\n", "\n").replace("\r", "\n")
    text = _CONTINUATION.sub("", text)
    return _LITERAL_OR_COMMENT.sub(lambda match: match[1] or " ", text)


def directives(text: str) -> list[tuple[str, str]]:
    """Each directive's keyword and the rest of its line, in every branch."""
    return [(keyword, rest.strip()) for keyword, rest in _DIRECTIVE.findall(plain_text(text))]


def code_of(plain: str) -> str:
    """Plain text without its directives and its quoted literals."""
    return _LITERAL_OR_COMMENT.sub(" ", _DIRECTIVE.sub("", plain))


def macro_bodies(found: Iterable[tuple[str, str]], given: Iterable[tuple[str, str | None]]) -> dict[str, list[str]]:
    """Every text that each macro is defined as, by a directive or on the command line."""
    definitions = [rest for keyword, rest in found if keyword == "define"]
    definitions += [f"{name} {body}" for name, body in given if body is not None]
    bodies: dict[str, list[str]] = {}
    for definition in definitions:
        if name := IDENTIFIER.match(definition):
            bodies.setdefault(name[0], []).append(definition[name.end() :].strip())
    return bodies


def expansions(text: str, bodies: Mapping[str, list[str]]) -> list[str]:
    """`text`, and the body of every macro that expanding it could reach."""
    texts = [text]
    seen = set()
    for current in texts:
        for name in IDENTIFIER.findall(current):
            if name not in seen:
                seen.add(name)
                texts.extend(bodies.get(name, ()))
    return texts
