"""The carried buffers after some of a batch's items, kept so that `--resume` can go on from there."""

from __future__ import annotations

import hashlib
import json
import time
import zipfile
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from pipeline.batch.assignment import StateKey
from pipeline.batch.journal import VERSION, Journal, item_key
from pipeline.files import replacing
from pipeline.ir.batch import Item
from pipeline.runtime.held import on_host

_LEAST_SECONDS = 2.0
_SHARE_OF_TIME = 0.02


class Checkpoints:
    """A checkpoint is good for a run whose first items are the very ones that made it."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._path = journal.path and journal.path.with_suffix(".npz")
        self._count = 0
        self._due = time.monotonic() + _LEAST_SECONDS
        self.states: dict[StateKey, Any] = {}

    @cached_property
    def _history(self) -> Any:
        """Begun at its first use, since reading the journal can change the fingerprint."""
        return hashlib.sha256(json.dumps(self._journal.fingerprint, sort_keys=True).encode())

    def restore(self, items: Sequence[Item], standing: int) -> int:
        """Take up the stored states if they cover no more than the first `standing` items. Gives how many."""
        try:
            with np.load(str(self._path), allow_pickle=False) as stored:
                about = json.loads(stored["about"].item())
                count, history = about["items"], self._history.copy()
                for item in items[:count]:
                    history.update(_line(item, self._journal.input_stamps(item)))
                if about["version"] != VERSION or count > standing or about["history"] != history.hexdigest():
                    return 0
                states = {
                    (name, _hashable(values)): stored[f"state{n}"] for n, (name, values) in enumerate(about["states"])
                }
        except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile):
            return 0
        self.states, self._count, self._history = states, int(count), history
        return self._count

    def advance(self, item: Item, input_stamps: Mapping[str, Any], states: Mapping[StateKey, Any]) -> None:
        self._history.update(_line(item, input_stamps))
        self._count += 1
        self.states.update(states)

    def save(self, only_if_due: bool = False) -> None:
        started = time.monotonic()
        if self._path is None or not self.states or (only_if_due and started < self._due):
            return
        about = {
            "version": VERSION,
            "items": self._count,
            "history": self._history.hexdigest(),
            "states": list(self.states),
        }
        arrays: dict[str, Any] = {f"state{n}": on_host(state) for n, state in enumerate(self.states.values())}
        with replacing(self._path) as temporary, temporary.open("wb") as file:
            np.savez(file, about=np.array(json.dumps(about)), **arrays)
        now = time.monotonic()
        self._due = now + max(_LEAST_SECONDS, (now - started) / _SHARE_OF_TIME)


def _line(item: Item, input_stamps: Mapping[str, Any]) -> bytes:
    return json.dumps([item_key(item), input_stamps]).encode()


def _hashable(value: Any) -> Any:
    return tuple(map(_hashable, value)) if isinstance(value, list) else value
