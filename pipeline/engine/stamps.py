"""What the records of batches and of tiled runs both go by, to tell whether a run would be the same again."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from pipeline.formats import DataPath
from pipeline.ir.account import Account


def account_stamps(account: Account, spec: Path, of_input: Callable[[DataPath], Any]) -> dict[str, Any]:
    """All that a run depends on, by the words that say what has changed."""
    parts: dict[str, Any] = source_digests(account.sources, spec)
    parts |= {f"the param {name}": setting for name, setting in account.settings.items()}
    return parts | {f"the input {name}": of_input(path) for name, path in account.inputs.items()}


def source_digests(files: Iterable[Path], spec: Path) -> dict[str, str]:
    """Files of one name share a digest."""
    digests: dict[str, str] = {}
    for file in files:
        with suppress(OSError):
            name = "the spec" if file == spec else file.name
            digests[name] = _digest(digests.get(name, "").encode() + file.read_bytes())
    return digests


def values_digest(values: Iterable[Any]) -> str:
    return _digest(repr(list(values)).encode())


def files_digest(files: Iterable[Path], stamped: Callable[[DataPath], tuple[str, Any]]) -> str:
    # A folder's time says nothing that the list of its files does not, and a copy changes it.
    return _digest(ascii([stamped(DataPath(file)) for file in files if not file.is_dir()]).encode())


def first_change(earlier: Mapping[str, Any], now: Mapping[str, Any]) -> str | None:
    return next((f"{name} changed" for name in {**now, **earlier} if earlier.get(name) != now.get(name)), None)


def name_from(home: Path, folder: str) -> str:
    with suppress(ValueError):  # on another drive
        folder = os.path.relpath(folder, home)
    return "" if folder == os.curdir else os.path.join(folder, "").replace(os.sep, "/")


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
