"""Kernel files that a C++ host includes as raw string literals: `R"(...)"`."""

from __future__ import annotations

import re

_FILLER = re.compile(r"(?:[\s;]|//[^\n]*|/\*.*?\*/)*+", re.DOTALL)
_OPENING = re.compile(r'(?:u8)?R"([^\s()\\]{0,16})\(')


def unwrapped(text: str) -> str:
    """If the text is only such literals and comments, what they hold, at the same lines and columns."""
    if 'R"' not in text:
        return text
    parts, position = [], 0
    while (filler := _FILLER.match(text, position)) and filler.end() < len(text):
        opening = _OPENING.match(text, filler.end())
        end = text.find(f'){opening[1]}"', opening.end()) if opening else -1
        if opening is None or end < 0:
            return text
        closing = " " * (len(opening[1]) + 2)
        parts += [re.sub(r"[^\n]", " ", text[position : opening.end()]), text[opening.end() : end], closing]
        position = end + len(closing)
    return "".join(parts) or text
