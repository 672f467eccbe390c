"""The worker's side of the guard. Nothing here runs on a launch, and all of it also works with no keeper."""

from __future__ import annotations

import _thread
import os
import signal
import sys
import time
import weakref
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from pipeline.cli.guard.channel import STOP_SIGNALS, Channel
from pipeline.support.observers import observers

if TYPE_CHECKING:
    from pipeline.ir.operations import Operation
    from pipeline.ir.plan import Plan, Step

_MOST_TASKS = 12

_started = time.monotonic()
_keeper: Channel | None = None
_executors: weakref.WeakSet[Any] = weakref.WeakSet()


def attend(keeper: Channel, crash_outlet: int) -> None:
    global _keeper
    _keeper = keeper
    # KeyboardInterrupt would wait for a hung kernel. The keeper does the cleaning up.
    if signal.SIGINT in STOP_SIGNALS:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    os.register_at_fork(after_in_child=_leave)
    with suppress(ImportError):  # without ctypes, the keeper still sees the worker die
        _hold_crashes(crash_outlet)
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

        steps, plan = executor.submission.steps, executor.plan
        written = (step for step in steps if _runs_users_code(step))
        generated = (step for step in steps if isinstance(step.operation, op.Launch))
        _keeper.send("suspects", _listed(_lines(written, plan)) or _listed(_lines(generated, plan)))
        _keeper.send("devices", [device.address for device in executor.state.machine.devices.values()])


observers.append(_observe)


def _hold_crashes(outlet: int) -> None:
    from pipeline.cli.guard.crash_hold import CrashHold

    def tell(is_held: bool) -> None:
        if _keeper:
            _keeper.send("crashes are held", is_held)

    def renew(executor: Any) -> None:
        if _keeper:
            hold.renew()

    hold = CrashHold(outlet, tell)
    observers.append(renew)
    os.register_at_fork(after_in_child=hold.end)


def _leave() -> None:
    """A process that a python task forks is not the worker: it tells the keeper nothing, not even of a crash."""
    global _keeper
    _keeper = None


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
    return _listed(line for executor in list(_executors) for line in _lines(executor.steps_in_flight(), executor.plan))


def _runs_users_code(step: Step) -> bool:
    from pipeline.ir import operations as op

    operation = step.operation
    if isinstance(operation, op.Launch):
        return any(not launch.statements for launch in operation.parts or (operation,))
    return type(operation) is op.HostCall  # the probes of `debug` are a subclass


def _listed(found: Iterable[str]) -> list[str]:
    lines: dict[str, None] = {}
    for line in found:
        lines[line] = None
        if len(lines) > _MOST_TASKS:
            return [*list(lines)[:-1], "and more"]
    return list(lines)


def _lines(steps: Iterable[Step], plan: Plan) -> Iterator[str]:
    """A generated kernel that runs users' kernels is told as the tasks that they wrote."""
    from pipeline.ir import operations as op

    for step in steps:
        operation = step.operation
        if isinstance(operation, op.Loop) and step.number in plan.folds:
            yield f'loop "{operation.origin.name}" (over {operation.written_index}, folded into one kernel), with:'
            yield from (f"  {line}" for line in _lines(_launches_in(step), plan))
        elif isinstance(operation, op.Launch) and operation.parts:
            yield from map(_description, operation.parts)
        else:
            yield _description(operation)


def _launches_in(loop: Step) -> list[Step]:
    from pipeline.ir import operations as op
    from pipeline.ir.plan import all_steps

    return [step for step in all_steps(loop.body) if isinstance(step.operation, op.Launch)]


def _description(operation: Operation) -> str:
    from pipeline.ir import operations as op

    name = operation.origin.name
    match operation:
        case op.Launch(kernel=kernel, statements=()):
            where = f", {_short(kernel.location.file)}:{kernel.location.line}" if kernel.location else ""
            return f'task "{name}" (kernel {kernel.name}{where})'
        case op.Launch(statements=statements):
            return f'task "{name}" (compute {statements[0]})'
        case op.HostCall(function=function) if type(operation) is op.HostCall:
            return f'task "{name}" (python {_short(function.module)}:{function.name})'
        case op.Upload(view=view):
            return f'loading "{view.buffer}"'
        case op.Download(output=output):
            return f'fetching "{output}"'
    return f'task "{name}"'


def _short(file: str) -> str:
    return file.removeprefix(os.getcwd() + os.sep)
