"""The worker's side of the guard. Nothing here runs on a launch, and all of it also works with no keeper."""

from __future__ import annotations

import _thread
import faulthandler
import os
import signal
import sys
import time
import weakref
from collections.abc import Iterable
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from pipeline.cli.guard.channel import STOP_SIGNALS, Channel
from pipeline.observers import observers

if TYPE_CHECKING:
    from pipeline.ir.plan import Step

_MOST_TASKS = 12
_SIGACTION_BYTES = 512  # more than any system's struct sigaction
_CRASH_SIGNALS = ("SIGSEGV", "SIGBUS", "SIGILL", "SIGABRT", "SIGFPE")

_started = time.monotonic()
_keeper: Channel | None = None
_executors: weakref.WeakSet[Any] = weakref.WeakSet()
_enable_faulthandler, _disable_faulthandler = faulthandler.enable, faulthandler.disable


def attend(keeper: Channel, crash_outlet: int) -> None:
    global _keeper
    _keeper = keeper
    # KeyboardInterrupt would wait for a hung kernel. The keeper does the cleaning up.
    if signal.SIGINT in STOP_SIGNALS:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    with suppress(ImportError):  # without ctypes, the keeper still sees the worker die
        _hold_crashed_threads(crash_outlet)
    os.register_at_fork(after_in_child=_leave)
    _thread.start_new_thread(_answer, (keeper,))


def set_timeout(seconds: float) -> None:
    """End the command, with status 1, once it has lasted this long."""
    if _keeper:
        _keeper.send("timeout", seconds)
    else:
        _thread.start_new_thread(_time_out, (seconds,))


def advise(text: str) -> None:
    """Add a line to what is said if the command is cut short."""
    if _keeper:
        _keeper.send("advice", text)


def finished(status: int) -> None:
    """Say that the command has come to its own end, so that whatever happens later is no crash."""
    if _keeper:
        _keeper.send("status", status)


def _observe(executor: Any) -> None:
    """A crash may leave this process unable to answer, so the keeper is told the suspects beforehand."""
    _executors.add(executor)
    if _keeper:
        from pipeline.ir import operations as op

        steps = executor.submission.steps
        written = (step for step in steps if _runs_users_code(step))
        generated = (step for step in steps if isinstance(step.operation, op.Launch))
        _keeper.send("suspects", _described(written) or _described(generated))
        _keeper.send("devices", [device.address for device in executor.state.machine.devices.values()])


observers.append(_observe)


def _hold_crashed_threads(outlet: int) -> None:
    """A thread that crashes writes to `outlet` and then sleeps, which leaves the process alive to be questioned.

    Neither handler needs the interpreter's lock or the heap: faulthandler writes, and then calls the
    handler that was there before it, which is the C library's pause().
    """
    import ctypes

    _disable_faulthandler()
    libc = ctypes.CDLL(None)
    for name in _CRASH_SIGNALS:
        libc.signal(getattr(signal, name).value, libc.pause)
    _enable_faulthandler(outlet, all_threads=False)
    # The LLVM in a CPU runtime sets handlers of its own. They pass a fault on to ours, but not an abort,
    # and they ask for a bug report when a write meets ulimit -f.
    ours = {number.value: ctypes.create_string_buffer(_SIGACTION_BYTES) for number in (signal.SIGABRT, signal.SIGXFSZ)}
    for number, action in ours.items():
        libc.sigaction(number, None, action)

    def take_back(executor: Any) -> None:
        if _keeper:
            for number, action in ours.items():
                libc.sigaction(number, action, None)

    observers.append(take_back)
    # Some libraries call these on import. A crash would then sleep for ever, with nobody told.
    faulthandler.enable = faulthandler.disable = _do_nothing


def _do_nothing(*arguments: Any, **options: Any) -> None:
    pass


def _leave() -> None:
    """A process that a python task forks is not the worker, and must die of its own crashes."""
    global _keeper
    if _keeper:
        _keeper = None
        faulthandler.enable, faulthandler.disable = _enable_faulthandler, _disable_faulthandler
        _disable_faulthandler()
        for name in _CRASH_SIGNALS:
            signal.signal(getattr(signal, name), signal.SIG_DFL)


def _answer(keeper: Channel) -> None:
    while keeper.receive():
        with suppress(Exception):  # after a crash, anything may be broken
            keeper.send("in flight", _in_flight())
    from pipeline.cli.guard.processes import descendants

    # The keeper itself was killed.
    for pid in [*descendants(), os.getpid()]:
        with suppress(OSError):
            os.kill(pid, signal.SIGKILL)


def _time_out(seconds: float) -> None:
    from pipeline.cli.guard.messages import timeout_text

    while (left := _started + seconds - time.monotonic()) > 0:
        time.sleep(min(left, 3600))
    print(timeout_text(seconds, _in_flight(), []), file=sys.stderr, flush=True)
    os._exit(1)


def _in_flight() -> list[str]:
    return _described(step for executor in list(_executors) for step in steps_in_flight(executor))


def steps_in_flight(executor: Any) -> list[Step]:
    """The sanitizer runs each launch to its end before the submission hears of it."""
    simulated = getattr(executor, "simulating", None)
    return [simulated] if simulated else list(executor.submission.in_flight())


def _runs_users_code(step: Step) -> bool:
    from pipeline.ir import operations as op

    operation = step.operation
    return isinstance(operation, op.HostCall) or (isinstance(operation, op.Launch) and not operation.statements)


def _described(steps: Iterable[Step]) -> list[str]:
    lines: dict[str, None] = {}
    for step in steps:
        lines[_description(step)] = None
        if len(lines) > _MOST_TASKS:
            return [*list(lines)[:-1], "and more"]
    return list(lines)


def _description(step: Step) -> str:
    from pipeline.ir import operations as op

    operation = step.operation
    name = operation.origin.name
    match operation:
        case op.Launch(kernel=kernel, statements=()):
            where = f", {_short(kernel.location.file)}:{kernel.location.line}" if kernel.location else ""
            return f'task "{name}" (kernel {kernel.name}{where})'
        case op.Launch(statements=statements):
            return f'task "{name}" (compute {statements[0]})'
        case op.HostCall(function=function):
            return f'task "{name}" (python {_short(function.module)}:{function.name})'
        case op.Upload(view=view):
            return f'loading "{view.buffer}"'
        case op.Download(output=output):
            return f'fetching "{output}"'
    return f'task "{name}"'


def _short(file: str) -> str:
    return file.removeprefix(os.getcwd() + os.sep)
