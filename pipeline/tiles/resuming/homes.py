"""The hidden folders that a run of the command line finds again. Each run has a folder in them, named by its token."""

from __future__ import annotations

import os
import re
import secrets
import shutil
import stat
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path

from pipeline.diagnostics import Problem
from pipeline.engine.unfinished import steady_name, unfinished_folder
from pipeline.formats import DataPath
from pipeline.support.files import write_errors
from pipeline.support.locks import locked
from pipeline.support.temporaries import remove_leftovers
from pipeline.tiles.running.folders import WorkFolders, kept_only_if_used, on_disk, temporary_base

_TOKEN = re.compile(r"run-[0-9a-f]{16}")


def new_token() -> str:
    """A killed run's workers may write on for a while, and must not write into the next run's files."""
    return f"run-{secrets.token_hex(8)}"


def is_token(name: object) -> bool:
    return isinstance(name, str) and bool(_TOKEN.fullmatch(name))


class Homes:
    """`name` and `key` tell a run that writes no file from others."""

    def __init__(self, paths: Mapping[str, DataPath], name: str, key: str) -> None:
        self._outputs = list(paths)
        self._beside = {output: unfinished_folder(path) for output, path in on_disk(paths).items()}
        first = next(iter(self._beside.values()), None)
        base = Path(os.path.realpath(temporary_base([first.parent] if first else [])))
        self._name_elsewhere = steady_name(name, str(first or f"{key} {_user()}"))
        self._temporary = first if first and base == first.parent else base / self._name_elsewhere
        self.all = list(dict.fromkeys([*self._beside.values(), self._temporary]))
        self.record = self.all[0] / "record.jsonl"

    @property
    def elsewhere(self) -> Path | None:
        """The folder of the temporary files, if it is beside no output."""
        return None if self._temporary in self._beside.values() else self._temporary

    def folders(self, token: str) -> WorkFolders:
        beside = {output: folder / token for output, folder in self._beside.items()}
        return WorkFolders.within(self._temporary / token, beside, self._outputs)

    @contextmanager
    def turn(self, on_wait: Callable[[Path], None]) -> Iterator[None]:
        """Wait for any other run that has one of these outputs."""
        with ExitStack() as held:
            for home in sorted(self.all):
                held.enter_context(kept_only_if_used(home.parent))
                with write_errors(home):
                    if not self._beside:
                        _make_private(home)
                    held.callback(_remove_if_empty, home)
                    held.enter_context(locked(home / "lock", partial(on_wait, home)))
                remove_leftovers(home.parent)  # before the free space is measured
            yield

    def empty(self, earlier: Path | None = None) -> None:
        """Remove every run's files, but not the record. `earlier` is where a record says that it had more."""
        for home in self.all:
            _remove_runs(home)
        if earlier and earlier not in self.all and earlier.name == self._name_elsewhere:
            _remove_runs(earlier)
            with suppress(OSError):
                (earlier / "lock").unlink()
            _remove_if_empty(earlier)

    def forget(self) -> None:
        for home in self.all:
            with write_errors(home):
                (home / self.record.name).unlink(missing_ok=True)


def _remove_runs(home: Path) -> None:
    with suppress(OSError):
        for name in filter(is_token, os.listdir(home)):
            shutil.rmtree(home / name, ignore_errors=True)


def _remove_if_empty(home: Path) -> None:
    with suppress(OSError):
        home.rmdir()


def _user() -> int:
    return os.getuid() if hasattr(os, "getuid") else 0


def _make_private(home: Path) -> None:
    """Anyone can foresee its name in the system's temporary folder."""
    home.mkdir(0o700, parents=True, exist_ok=True)
    status = home.lstat()
    if not stat.S_ISDIR(status.st_mode) or status.st_uid != _user():
        raise Problem("output-write", f"{home} is not a folder of yours", "remove it, or give an output a path")
