"""The keeper: it waits for the worker, and speaks and cleans up for it if it cannot."""

from __future__ import annotations

import os
import select
import signal
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from pipeline.cli.guard import processes
from pipeline.cli.guard.channel import STOP_SIGNALS, Channel
from pipeline.support.temporaries import keep_ledger, scratch_folder, settle_ledger

_FAILED = 1
_ANSWER_SECONDS = 1.0
_CLEAR_PROGRESS_BAR = "\r\x1b[2K\x1b[?25h"


class Keeper:
    def __init__(self, worker: int, channel: Channel, crashes: int, front: int, ledger: str, started: float) -> None:
        self._worker = worker
        self._channel = channel
        self._crashes = crashes
        self._front = front
        self._ledger = ledger
        self._started = started
        self._told: dict[str, Any] = {}  # the worker's latest word on each subject
        self._crash_report = ""
        self._stopped_by: int | None = None
        self._statuses: dict[int, int] = {}  # of the children that have ended
        self._signals, alarm = os.pipe()
        self._sources = [self._signals, channel.incoming, crashes, front]
        self._terminal = _terminal_modes()
        processes.adopt_orphans()
        os.set_blocking(alarm, False)
        signal.set_wakeup_fd(alarm)
        for number in (*STOP_SIGNALS, signal.SIGCHLD):
            signal.signal(number, lambda number, frame: None)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, (*STOP_SIGNALS, signal.SIGCHLD))

    def watch(self) -> int:
        """The command's exit status, once nothing of it is left."""
        self._wait(lambda: self._worker_ended() or bool(self._crash_report) or self._time_left() <= 0)
        if "status" in self._told and self._worker_ended():
            status: int = self._told["status"]
            # What a python task has left running after a good run is the user's own affair.
            if status:
                processes.end_descendants(None)
            settle_ledger(self._ledger)
            return status

        timed_out = not self._worker_ended() and not self._crash_report
        if not self._worker_ended() and not self._stopped_by:
            self._channel.send("what is in flight?")
            self._wait(lambda: "in flight" in self._told or self._worker_ended(), _ANSWER_SECONDS)
        processes.end_descendants(None if self._worker_ended() else self._worker)
        settle_ledger(self._ledger)
        self._restore_terminal()
        status = self._explain(timed_out)
        if self._told.get("advice"):
            _say(self._told["advice"])
        return status

    # Waiting

    def _worker_ended(self) -> bool:
        return self._worker in self._statuses

    def _time_left(self) -> float:
        return float(self._started + self._told.get("timeout", float("inf")) - time.monotonic())

    def _wait(self, is_over: Callable[[], bool], seconds: float | None = None) -> None:
        """Wait until `is_over`, or a signal says to stop. With no `seconds`, it is asked again at the timeout."""
        deadline = time.monotonic() + (seconds or float("inf"))
        while not is_over() and not self._stopped_by and time.monotonic() < deadline:
            self._listen(deadline - time.monotonic() if seconds else self._time_left())
        while self._listen(0):
            pass

    def _listen(self, seconds: float) -> bool:
        ready = select.select(self._sources, [], [], min(max(seconds, 0), 3600))[0]
        if self._signals in ready:
            stops = [number for number in os.read(self._signals, 256) if number != signal.SIGCHLD]
            self._stopped_by = self._stopped_by or next(iter(stops), None)
            self._collect_children()
        if self._front in ready:
            self._sources.remove(self._front)
            self._stopped_by = signal.SIGKILL
        if self._crashes in ready:
            self._crash_report += os.read(self._crashes, 1 << 16).decode(errors="replace")
            time.sleep(0.02)  # the report comes in many small writes
        if self._channel.incoming in ready:
            if message := self._channel.receive():
                self._told[message[0]] = message[1]
            else:
                self._sources.remove(self._channel.incoming)
        return bool(ready)

    def _collect_children(self) -> None:
        with suppress(ChildProcessError):
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                self._statuses[ended[0]] = os.waitstatus_to_exitcode(ended[1])

    # Cleaning up

    def _restore_terminal(self) -> None:
        if self._stopped_by == signal.SIGKILL:
            return  # the shell has already taken the terminal back
        if os.isatty(2) and os.environ.get("TERM") != "dumb":
            _say(_CLEAR_PROGRESS_BAR, end="")
        if self._terminal and _terminal_modes() not in (None, self._terminal):
            import termios

            with suppress(termios.error):
                termios.tcsetattr(0, termios.TCSANOW, self._terminal)

    # Explaining

    def _explain(self, timed_out: bool) -> int:
        from pipeline.cli.guard import messages

        ending = self._statuses.get(self._worker)
        stop = self._stopped_by or next((number for number in STOP_SIGNALS if ending == -number), None)
        if stop:
            if stop != signal.SIGKILL:
                _say("interrupted" if stop == signal.SIGINT else f"stopped by {signal.Signals(stop).name}")
            return 128 + stop
        in_flight, suspects = self._told.get("in flight"), self._told.get("suspects", [])
        if timed_out:
            _say(messages.timeout_text(self._told["timeout"], in_flight, suspects))
            return _FAILED
        if "status" in self._told:
            return int(self._told["status"])  # a library crashed while it was being unloaded

        tasks = messages.task_lines(in_flight, suspects)
        crash = messages.crash_name(self._crash_report, ending)
        if os.environ.get("PIPELINE_DEBUG"):
            _say(self._crash_report)
        if crash is None:
            headline, remedy = messages.ending_text(ending or 0)
            _say(headline, *tasks, *messages.limit_lines())
        elif (frames := messages.python_culprit(self._crash_report)) is not None:
            _say(f"error[crash]: a python task crashed ({crash})", *filter(None, [frames]), *tasks)
            remedy = "the fault is in native code that the function calls, or in a kernel before it: try --sanitize"
        elif self._told.get("crashes are held") is False:
            _say(f"error[crash]: the run crashed ({crash})", *tasks, *messages.limit_lines())
            remedy = messages.FAULTHANDLER
        else:
            _say(f"error[crash]: the OpenCL runtime crashed ({crash})", *tasks, *messages.limit_lines())
            if "devices" not in self._told:
                remedy = messages.TOO_EARLY
            elif self._trial_launch_fails():
                remedy = messages.DOCTOR
            else:
                # No handler can run on a stack that has overflowed.
                remedy = messages.SANITIZE if self._crash_report else messages.STACK
        _say(f"  help: {remedy}")
        return 128 + self._stopped_by if self._stopped_by else _FAILED

    def _trial_launch_fails(self) -> bool:
        """Even listing the devices may crash, so that too is left to a child."""
        try:
            child = os.fork()
        except OSError:
            return False
        if not child:
            _try_devices(self._told["devices"], self._ledger)
        self._wait(lambda: child in self._statuses, seconds=30)
        processes.end_descendants(None if child in self._statuses else child)
        settle_ledger(self._ledger)
        return self._statuses.get(child, 0) != 0 and not self._stopped_by


def _try_devices(addresses: list[str], ledger: str) -> None:
    status = _FAILED
    try:
        signal.set_wakeup_fd(-1)
        keep_ledger(ledger)
        import tempfile

        with scratch_folder() as scratch:
            from pipeline.runtime.device.devices import every_listing
            from pipeline.runtime.device.health import try_launch

            used = [device for device in every_listing() if device.address in addresses]
            tempfile.tempdir = scratch
            status = _FAILED if not used or any(map(try_launch, used)) else 0
    finally:
        os._exit(status)


def _terminal_modes() -> list[Any] | None:
    """The settings of the terminal, if this job is in its foreground. A python task may turn its echo off."""
    if not os.isatty(0):
        return None
    import termios

    with suppress(OSError, termios.error):
        if os.tcgetpgrp(0) == os.getpgrp():
            return termios.tcgetattr(0)
    return None


def _say(*lines: str, end: str = "\n") -> None:
    with suppress(OSError):
        print(*lines, sep="\n", end=end, file=sys.stderr, flush=True)
