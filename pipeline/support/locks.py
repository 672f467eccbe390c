"""Turns between processes, through a lock file that is there only while it is held."""

from __future__ import annotations

import os
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path


def lock_for(file: Path) -> Path:
    """The same for every way of writing the file's path."""
    folder, name = os.path.split(os.path.realpath(file))
    return Path(folder, f".pipeline-{zlib.crc32(os.fsencode(name)):08x}.lock")


@contextmanager
def locked(lock: Path, on_wait: Callable[[], None] = lambda: None) -> Iterator[None]:
    """Raises OSError if the lock file cannot be made."""
    descriptor = _acquire(lock, on_wait)
    try:
        yield
    finally:
        with suppress(OSError):
            lock.unlink()
        os.close(descriptor)


def _acquire(lock: Path, on_wait: Callable[[], None]) -> int:
    while True:
        lock.parent.mkdir(parents=True, exist_ok=True)
        with ExitStack() as unless_won:
            try:
                descriptor = os.open(lock, os.O_WRONLY | os.O_CREAT, 0o666)
            except FileNotFoundError:
                if lock.parent.exists():
                    raise
                continue  # the holder before has just removed the folder too
            unless_won.callback(os.close, descriptor)
            _wait_for(descriptor, on_wait)
            # The holder before removes the file as it ends, and a third may have made it anew.
            with suppress(FileNotFoundError):
                if os.path.samestat(os.fstat(descriptor), lock.stat()):
                    unless_won.pop_all()
                    return descriptor


def _wait_for(descriptor: int, on_wait: Callable[[], None]) -> None:
    with suppress(ImportError, OSError):  # Windows and some network mounts have no such locks
        import fcntl

        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            on_wait()
            fcntl.flock(descriptor, fcntl.LOCK_EX)
