"""The carried buffers after some of a batch's items, kept so that `--resume` can go on from there."""

from __future__ import annotations

import hashlib
import json
import time
import zipfile
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from pipeline.batch.assignment import StateKey
from pipeline.batch.resume.journal import VERSION, Journal, item_key
from pipeline.ir.batch import Item
from pipeline.runtime.memory.held import on_host
from pipeline.support.files import replacing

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
        """Begun at its first use, which is after the journal is read."""
        batch = self._journal.assignment.batch
        streams = [batch.outputs.get(name) for name in batch.carried]
        state_keys = [sorted(stream.path.keys) if stream and stream.path else [] for stream in streams]
        return _history_of([self._journal.stamps.shared, state_keys])

    def restore(self, items: Sequence[Item], standing: int) -> int:
        """Take up the stored states if they cover no more than the first `standing` items. Gives how many."""
        assignment, first_record = self._journal.assignment, self._journal.first_record
        try:
            with np.load(str(self._path), allow_pickle=False) as stored:
                about = json.loads(stored["about"].item())
                covered = items[: about["items"]]
                history = expected = _extended(self._history, covered, self._journal.stamps.read_by)
                if about["version"] == 1 and first_record:
                    expected = _extended(_history_of(first_record.depends_on), covered, first_record.input_stamps)
                if about["version"] > VERSION or about["items"] > standing or about["history"] != expected.hexdigest():
                    return 0
                states = {
                    (name, _hashable(values)): stored[f"state{n}"] for n, (name, values) in enumerate(about["states"])
                }
        except (OSError, ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile):
            return 0
        if states.keys() != {assignment.state_key(name, item) for item in covered for name in assignment.batch.carried}:
            return 0
        self.states, self._count, self._history = states, len(covered), history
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


def _history_of(shared: object) -> Any:
    return hashlib.sha256(json.dumps(shared, sort_keys=True).encode())


def _extended(history: Any, items: Sequence[Item], stamps_of: Callable[[Item], Mapping[str, Any]]) -> Any:
    history = history.copy()
    for item in items:
        history.update(_line(item, stamps_of(item)))
    return history


def _line(item: Item, input_stamps: Mapping[str, Any]) -> bytes:
    return json.dumps([item_key(item), input_stamps]).encode()


def _hashable(value: Any) -> Any:
    return tuple(map(_hashable, value)) if isinstance(value, list) else value
