"""Tells the user how a doubtful file was read."""

from __future__ import annotations

from collections.abc import Hashable
from functools import lru_cache

from pipeline.support.notices import notify


@lru_cache(maxsize=4096)
def note_once(message: str, remedy: str, version: Hashable) -> None:
    """Once for each version of a file, however often it is read."""
    notify(f"note: {message}\n  help: {remedy}")
