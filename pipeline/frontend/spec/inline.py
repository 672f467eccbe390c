"""Specs that come from Python, as text or as a dict, and have no file."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from pipeline.diagnostics import Location
from pipeline.frontend.spec.positions import Document, KeyPath


class InlineSpec(NamedTuple):
    content: str | Mapping[str, Any]
    base: Path

    @property
    def path(self) -> Path:
        """Where its file would be."""
        return self.base / ("<text>" if isinstance(self.content, str) else "<dict>")


class DictDocument(Document):
    """A dict has no lines, so a place is the path of its keys. Only a place within a string has a line."""

    def locate(self, path: KeyPath, key: bool = False, line: int | None = None) -> Location:
        steps = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in path)
        return Location(f"{self.file} {steps[1:]}".rstrip(), 0 if line is None else line + 1)


def as_toml_data(value: Any) -> Any:
    """A copy, made of what TOML holds. A key that is None is left out."""
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, Mapping):
        return {str(key): as_toml_data(item) for key, item in value.items() if item is not None}
    if isinstance(value, list | tuple):
        return [as_toml_data(item) for item in value]
    if isinstance(value, range):
        return repr(value)
    if isinstance(value, os.PathLike):
        return os.fsdecode(value).replace("{", "{{").replace("}", "}}")
    if isinstance(value, np.dtype) or (isinstance(value, type) and issubclass(value, np.number | np.bool_)):
        return np.dtype(value).name
    return value
