"""Standard output and error, made so that losing one does not lose the run."""

from __future__ import annotations

import io
import os
import sys
from typing import Any

# Why results could not be written, unless it is only that their reader has gone away, as `head` does.
lost_results: list[OSError] = []


class _Outlet(io.FileIO):
    def write(self, data: Any, /) -> int:
        try:
            return super().write(data)
        except OSError as error:
            if self.fileno() == 1 and not isinstance(error, BrokenPipeError):
                lost_results.append(error)
            return memoryview(data).nbytes


def open_streams() -> None:
    # A closed standard descriptor would be given to the next file that is opened.
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(descriptor, True)
    os.close(descriptor)
    if sys.platform != "win32":
        sys.stdout, sys.stderr = _reopened(1, sys.stdout), _reopened(2, sys.stderr)


def _reopened(descriptor: int, stream: Any) -> io.TextIOWrapper:
    # Line by line, since what a python task has printed must survive a crash.
    outlet = io.BufferedWriter(_Outlet(descriptor, "w", closefd=False))
    return io.TextIOWrapper(outlet, stream and stream.encoding, "backslashreplace", line_buffering=True)
