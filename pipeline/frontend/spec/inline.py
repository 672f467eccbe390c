"""Specs that come from Python, as text or as a dict, and have no file."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from pipeline.diagnostics import Location
from pipeline.frontend.spec.positions import Document, KeyPath

_NUMBERS = (np.number, np.bool_, int, float, complex)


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


def spec_data(spec: str | Mapping[str, Any]) -> Any:
    """`as_toml_data`, in which a buffer whose `values` are an array keeps that array's type."""
    data = as_toml_data(spec)
    buffers = spec.get("buffers") if isinstance(spec, Mapping) else None
    for name, keys in buffers.items() if isinstance(buffers, Mapping) else ():
        values = keys.get("values") if isinstance(keys, Mapping) else None
        if isinstance(values, np.ndarray) and values.dtype.kind in "biuf" and keys.get("like") is None:
            data["buffers"][str(name)].setdefault("dtype", values.dtype.name)
    return data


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
    if isinstance(value, np.dtype) or (isinstance(value, type) and issubclass(value, _NUMBERS)):
        return np.dtype(value).name
    return value
