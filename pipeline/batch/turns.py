"""Two runs that gather the same stack would fill one partial file, so they take turns."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from pipeline.batch.stacks import partial_path
from pipeline.files import write_errors
from pipeline.formats import DataPath
from pipeline.ir.batch import Batch


@contextmanager
def turn_to_gather(batch: Batch, on_wait: Callable[[DataPath], None]) -> Iterator[None]:
    """An output's first stack stands for all of them, which may be more than can be open at once."""
    stacks = [stream.path.at(batch.first) for stream in batch.outputs.values() if stream.slice and stream.path]
    locks = {os.path.realpath(partial_path(stack).with_suffix(".lock")): stack for stack in stacks}
    with ExitStack() as held:
        for file in sorted(locks):
            with write_errors(locks[file].file):
                descriptor = _locked(Path(file), locks[file], on_wait)
            held.callback(os.close, descriptor)
            held.callback(_remove, file)
        yield


def _locked(file: Path, stack: DataPath, on_wait: Callable[[DataPath], None]) -> int:
    file.parent.mkdir(parents=True, exist_ok=True)
    while True:
        with ExitStack() as unless_won:
            descriptor = os.open(file, os.O_WRONLY | os.O_CREAT, 0o666)
            unless_won.callback(os.close, descriptor)
            _lock(descriptor, lambda: on_wait(stack))
            # The run before removes the file as it ends, and a third may have made it anew.
            with suppress(FileNotFoundError):
                if os.path.samestat(os.fstat(descriptor), file.stat()):
                    unless_won.pop_all()
                    return descriptor


def _lock(descriptor: int, on_wait: Callable[[], None]) -> None:
    if sys.platform != "win32":
        import fcntl

        with suppress(OSError):  # some network mounts have no locks
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                on_wait()
                fcntl.flock(descriptor, fcntl.LOCK_EX)


def _remove(file: str) -> None:
    with suppress(OSError):
        os.unlink(file)
