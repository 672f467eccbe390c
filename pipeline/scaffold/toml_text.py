"""TOML for people to edit: inline tables, and comments beside values."""

from __future__ import annotations

import re
from typing import Any

_BARE_KEY = re.compile(r"[A-Za-z0-9_-]+")
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f]")


def entry(name: str, value: Any, remark: str = "") -> str:
    line = f"{key(name)} = {inline(value)}"
    return f"{line}  {comment(remark)}" if remark else line


def comment(text: str) -> str:
    return "# " + _UNPRINTABLE.sub(" ", text)


def key(name: str) -> str:
    return name if _BARE_KEY.fullmatch(name) else inline(name)


def inline(value: Any) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(entry(name, item) for name, item in value.items()) + " }"
    if isinstance(value, list):
        return "[" + ", ".join(map(inline, value)) + "]"
    if isinstance(value, str):
        escaped = value.replace("\\", "\\\\").replace('"', '\\"')
        return '"' + _UNPRINTABLE.sub(lambda match: f"\\u{ord(match[0]):04x}", escaped) + '"'
    return str(value).lower()


def without_holes(text: str) -> str:
    """Text that a spec takes literally."""
    return text.replace("{", "{{").replace("}", "}}")
