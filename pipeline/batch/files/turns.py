"""Two runs that gather the same stack would fill one partial file, so they take turns."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial

from pipeline.batch.files.stacks import partial_path
from pipeline.formats import DataPath
from pipeline.ir.batch import Batch
from pipeline.support.files import write_errors
from pipeline.support.locks import lock_for, locked


@contextmanager
def turn_to_gather(batch: Batch, on_wait: Callable[[DataPath], None]) -> Iterator[None]:
    """An output's first stack stands for all of them, which may be more than can be open at once."""
    gathered = [stream.path for stream in batch.outputs.values() if stream.slice or stream.gathers]
    stacks = [path.at(batch.first) for path in gathered if path]
    locks = {lock_for(partial_path(stack)): stack for stack in stacks}
    with ExitStack() as held:
        for lock in sorted(locks):
            with write_errors(locks[lock].file):
                held.enter_context(locked(lock, partial(on_wait, locks[lock])))
        yield
