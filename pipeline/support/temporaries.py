"""Temporary files, named so that those of a process that was killed can be found and removed.

Under the command line's guard, each process lists in a ledger the folders where it makes them. The guard
reads it at the end. What even the guard leaves, the next process to use the same folder removes.
"""

from __future__ import annotations

import os
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress


def _pid_space() -> str:
    """A process id means something only on its own host or in its own container, and folders may be shared."""
    host = os.uname().nodename if hasattr(os, "uname") else os.environ.get("COMPUTERNAME", "")
    with suppress(OSError):
        host += os.readlink("/proc/self/ns/pid")
    return f"{zlib.crc32(os.fsencode(host)):08x}"


_PREFIX = f".pipeline-{_pid_space()}-"
_SUFFIX = ".tmp"
_LEDGER_VARIABLE = "PIPELINE_LEDGER"

_entered: set[str] = set()


def temporary_name(folder: os.PathLike[str] | str) -> str:
    """A new path in `folder`. Nothing is created."""
    _enter(os.path.abspath(folder))
    return _new_path(folder)


def temporary_beside(file: str) -> str:
    """The same for the folder of `file`. A batch asks for every item, so no path is parsed."""
    folder, separator, _ = file.rpartition(os.sep)
    if folder not in _entered:
        _enter(os.path.abspath(folder + separator))
    return folder + separator + _new_name()


@contextmanager
def scratch_folder() -> Iterator[str]:
    """A private folder under the system's temporary one."""
    import tempfile

    folder = temporary_name(tempfile.gettempdir())
    os.mkdir(folder, 0o700)
    try:
        yield folder
    finally:
        _remove(folder)


def remove_leftovers(folder: os.PathLike[str] | str, pid: int | None = None) -> None:
    """Remove the temporary files of process `pid`, or else those of this host's dead processes."""
    try:
        names = [name for name in os.listdir(folder) if name.startswith(_PREFIX) and name.endswith(_SUFFIX)]
    except OSError:
        return
    for name in names:
        owner = name.removeprefix(_PREFIX).partition("-")[0]
        is_pid = owner.isdecimal() and len(owner) < 10
        if is_pid and (int(owner) == pid if pid else not _is_alive(int(owner))):
            _remove(os.path.join(folder, name))


def new_ledger() -> str:
    """The path of a ledger. It is created by the first process that has something to list."""
    return _new_path(os.path.abspath(os.environ.get("TMPDIR") or "/tmp"))


def keep_ledger(ledger: str) -> None:
    """From now on, this process and those that it starts list their folders in `ledger`."""
    os.environ[_LEDGER_VARIABLE] = ledger


def settle_ledger(ledger: str) -> None:
    """Remove what dead processes have left in the ledger's folders, and the ledger."""
    with suppress(OSError):
        with open(ledger, "rb") as file:
            folders = set(file.read().split(b"\0")[:-1])
        for folder in folders:
            remove_leftovers(os.fsdecode(folder))
        os.unlink(ledger)


def _new_path(folder: os.PathLike[str] | str) -> str:
    return os.path.join(folder, _new_name())


def _new_name() -> str:
    return f"{_PREFIX}{os.getpid()}-{os.urandom(6).hex()}{_SUFFIX}"


def _enter(folder: str) -> None:
    if folder in _entered:
        return
    _entered.add(folder)
    remove_leftovers(folder)
    if ledger := os.environ.get(_LEDGER_VARIABLE):
        _enter(os.path.dirname(ledger))
        with suppress(OSError):
            flags = os.O_WRONLY | os.O_CREAT | os.O_APPEND | os.O_NOFOLLOW
            with open(os.open(ledger, flags, 0o600), "wb", buffering=0) as file:
                file.write(os.fsencode(folder) + b"\0")


def _remove(path: str) -> None:
    if os.path.isdir(path) and not os.path.islink(path):
        import shutil

        shutil.rmtree(path, ignore_errors=True)
    else:
        with suppress(OSError):
            os.unlink(path)


def _is_alive(pid: int) -> bool:
    if sys.platform == "win32":
        return True  # there, os.kill cannot ask without killing
    try:
        os.kill(pid, 0)
        # In a container, there may be nobody to collect a killed orphan.
        with suppress(FileNotFoundError), open(f"/proc/{pid}/stat", "rb") as file:
            return not file.read().rpartition(b") ")[2].startswith(b"Z")
    except OSError as error:
        return not isinstance(error, ProcessLookupError)
    return True
