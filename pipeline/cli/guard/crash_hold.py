"""Keep a crashed worker alive, so that the keeper can ask it what was in flight.

A thread that crashes writes a report to the keeper, and then sleeps. Neither step needs the interpreter's lock or the
heap: faulthandler writes, and then calls the handler that was there before it, which is the C library's pause().
"""

from __future__ import annotations

import ctypes
import faulthandler
import io
import signal
import weakref
from collections.abc import Callable

_SIGACTION_BYTES = 512  # more than any system's struct sigaction
_CRASHES = (signal.SIGSEGV, signal.SIGBUS, signal.SIGILL, signal.SIGABRT, signal.SIGFPE)


class CrashHold:
    """`tell` hears whether crashes are held, each time that this changes."""

    def __init__(self, outlet: int, tell: Callable[[bool], None]) -> None:
        self._outlet = outlet
        self._tell = tell
        self._libc = ctypes.CDLL(None)
        self._begin()
        # The LLVM in a CPU runtime sets handlers of its own. They pass a fault on to ours, but not an abort,
        # and they ask for a bug report when a write meets ulimit -f.
        self._actions = {number: self._action(number) for number in (signal.SIGABRT, signal.SIGXFSZ)}

    def renew(self) -> None:
        """Take back the signals that libraries took as they were loaded."""
        if not self._holding.alive:
            self._begin()
        for number, action in self._actions.items():
            self._libc.sigaction(number.value, action, None)

    def end(self) -> None:
        self._holding()

    def _begin(self) -> None:
        faulthandler.disable()
        self._handle_crashes(self._libc.pause)
        # faulthandler alone refers to this file, and drops it if other code enables or disables faulthandler.
        # The hold must end then, and at exit: a thread would sleep for ever, with nobody told.
        report = io.FileIO(self._outlet, "w", closefd=False)
        self._holding = weakref.finalize(report, self._let_crashes_kill)
        faulthandler.enable(report, all_threads=False)
        self._tell(True)

    def _let_crashes_kill(self) -> None:
        if faulthandler.is_enabled():
            self._actions[signal.SIGFPE] = self._action(signal.SIGFPE)  # PoCL's steps over a division by zero
            faulthandler.disable()
        self._handle_crashes(None)
        self._tell(False)

    def _handle_crashes(self, handler: object) -> None:
        """None is the default action. Python's own signal() works only on the main thread."""
        for number in _CRASHES:
            self._libc.signal(number.value, handler)

    def _action(self, number: signal.Signals) -> ctypes.Array[ctypes.c_char]:
        action = ctypes.create_string_buffer(_SIGACTION_BYTES)
        self._libc.sigaction(number.value, None, action)
        return action
