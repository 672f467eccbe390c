"""Accounts as the record holds them: each part with a stamp that changes when the part does."""

from __future__ import annotations

import zlib
from collections.abc import Mapping
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np

from pipeline import formats
from pipeline.batch.files.accounts import Accounts
from pipeline.batch.files.real_files import RealFiles
from pipeline.batch.resume.rewrites import Rewrites
from pipeline.diagnostics import Problem
from pipeline.engine.stamps import account_stamps, files_digest, name_from, values_digest
from pipeline.formats import DataPath
from pipeline.formats.registry import is_store
from pipeline.ir.account import Account
from pipeline.ir.batch import Item
from pipeline.support.dtypes import Array, as_bytes
from pipeline.support.files import stamp

OWN_PLAN = "$plan"


class Stamps:
    """Files are named from `home`, the record's folder, so that a project can be moved whole.

    What several items read is stamped once, before the first of them reads it.
    """

    def __init__(self, accounts: Accounts, rewrites: Rewrites, home: Path) -> None:
        self._accounts = accounts
        self._assignment = accounts.assignment
        self._rewrites = rewrites
        self._real = RealFiles()
        self._folder_name = cache(lambda folder: name_from(home, folder))
        self._behind = cache(self._stamp_behind)
        self._plans: dict[int, dict[str, Any]] = {}

    @cached_property
    def shared(self) -> dict[str, Any]:
        """What every item depends on, by the words that say what has changed."""
        batch = self._assignment.batch
        parts = self._of_plan(self._accounts.shared)
        for key in batch.gathering_keys:
            parts[f"the values of {key}"] = values_digest(batch.keys[key].values)
        return parts

    def read_by(self, item: Item) -> dict[str, Any]:
        """What the item depends on besides."""
        read: dict[str, Any] = {name: self._input(path) for name, path in self._assignment.inputs(item).items()}
        if (plan := self._accounts.plan_of(item)) is not self._accounts.shared:
            if id(plan) not in self._plans:
                parts = self._of_plan(plan).items()
                self._plans[id(plan)] = {name: part for name, part in parts if part != self.shared.get(name)}
            read[OWN_PLAN] = self._plans[id(plan)]
        return read

    def written_by(self, item: Item, digests: Mapping[str, str]) -> dict[str, list[Any]]:
        """A stack has a stamp of its own, once it is whole. A member that `digests` lacks is read."""
        streams = self._assignment.batch.outputs
        return {
            name: [self.name(path), None] if streams[name].slice else self.output(path, digests.get(name))
            for name, path in self._assignment.outputs(item).items()
        }

    def output(self, path: DataPath, digest: str | None = None) -> list[Any]:
        """A member has a digest too, since its file's stamp changes when other members are written."""
        own = [self.name(path), output_stamp(path)]
        return [*own, digest or member_digest(path)] if path.member else own

    def name(self, path: DataPath) -> str:
        folder, name = self._real.of(path.text)
        return self._folder_name(folder) + (f"{name}::{path.member.strip('/')}" if path.member else name)

    def _of_plan(self, plan: Account) -> dict[str, Any]:
        return account_stamps(plan, self._assignment.spec, self._input)

    def _input(self, path: DataPath) -> list[Any]:
        own = [self.name(path), self._rewrites.original_stamp(path)]
        return [*own, self._behind(path)] if self._accounts.behind(path) else own

    def _stamp_behind(self, path: DataPath) -> str:
        files = self._accounts.behind(path)
        return files_digest(files, lambda file: (self.name(file), self._rewrites.original_stamp(file)))


def output_stamp(path: DataPath) -> list[int] | None:
    """For a Zarr store, that of all the member's files together. None if there is no such output."""
    if not is_store(path.text):
        return stamp(path.text)
    stamps = [stamp(str(file)) for file in formats.files_behind(path) if not file.is_dir()]
    return [len(stamps), zlib.crc32(repr(stamps).encode())] if stamps else None


def member_digest(path: DataPath) -> str | None:
    """None if it cannot be read."""
    try:
        return array_digest(formats.read(path))
    except Problem:
        return None


def array_digest(array: Array) -> str:
    return f"{array.dtype.str} {array.shape} {zlib.crc32(as_bytes(np.ascontiguousarray(array)).data):08x}"
