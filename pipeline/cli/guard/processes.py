"""Find and end the processes that this one has started, however far down."""

from __future__ import annotations

import os
import signal
import sys
import time
from contextlib import suppress

_PR_SET_CHILD_SUBREAPER = 36
_GRACE_SECONDS = 0.25
_LONGEST_WAIT_SECONDS = 5.0


def adopt_orphans() -> None:
    """Become the parent of any descendant whose own parent dies, so that it can still be found."""
    if sys.platform == "linux":
        with suppress(ImportError, OSError):
            import ctypes

            ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, *map(ctypes.c_ulong, (1, 0, 0, 0)))


def end_descendants(worker: int | None) -> None:
    """Kill `worker`, and give the others a moment to clean up before they are killed too."""
    started = time.monotonic()
    others = descendants()  # where orphans are not adopted, they can be found only now
    if worker is not None:
        _send(worker, signal.SIGKILL)
    for pid in others:
        _send(pid, signal.SIGTERM)
    while _has_children() and (waited := time.monotonic() - started) < _LONGEST_WAIT_SECONDS:
        if waited > _GRACE_SECONDS:
            for pid in descendants():
                _send(pid, signal.SIGKILL)
        time.sleep(0.005)


def descendants() -> list[int]:
    children: dict[int, list[int]] = {}
    for pid, parent in _parents().items():
        children.setdefault(parent, []).append(pid)
    found = children.pop(os.getpid(), [])
    for pid in found:
        found += children.pop(pid, [])
    return found


def _parents() -> dict[int, int]:
    if not os.path.exists("/proc/self/stat"):
        return _parents_from_ps()
    parents = {}
    for name in filter(str.isdecimal, os.listdir("/proc")):
        with suppress(OSError, IndexError), open(f"/proc/{name}/stat", "rb") as file:
            parents[int(name)] = int(file.read().rpartition(b")")[2].split()[1])
    return parents


def _parents_from_ps() -> dict[int, int]:
    import subprocess

    try:
        table = subprocess.run(["ps", "-A", "-o", "pid=", "-o", "ppid="], capture_output=True).stdout
    except OSError:
        return {}
    return {int(pid): int(parent) for pid, parent in map(bytes.split, table.splitlines())}


def _send(pid: int, number: int) -> None:
    with suppress(OSError):
        os.kill(pid, number)


def _has_children() -> bool:
    """Collects those that have ended."""
    try:
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass
    except ChildProcessError:
        return False
    return True
