"""The guard: it turns a crash, a hang or a signal into a message and an exit status, and leaves nothing behind.

A guarded command is three processes, forked before anything large is imported:

- the front is the one that the user started. It passes signals on, and exits with the keeper's status;
- the keeper watches the clock and the worker, and cleans up. It can do so even if the front gets SIGKILL;
- the worker runs the command. Its responder thread sleeps until the keeper asks what is in flight.

All three stay in the user's process group, so the terminal treats them as one job.
"""

from __future__ import annotations

import os
import signal
import time

from pipeline.cli.guard.channel import STOP_SIGNALS, Channel
from pipeline.support.temporaries import keep_ledger, new_ledger

_WATCHED = {*STOP_SIGNALS, getattr(signal, "SIGCHLD", signal.SIGTERM)}


def start() -> None:
    """Returns only in the worker, or in this same process where it cannot fork."""
    started = time.monotonic()
    if not hasattr(os, "fork") or os.environ.get("PIPELINE_NO_GUARD"):
        return
    # Each process takes signals only once it has its handlers.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, _WATCHED)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # if it is ignored, no status can be collected
    try:
        _split(started)
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def _split(started: float) -> None:
    front_gone, front_alive = os.pipe()
    try:
        keeper = os.fork()
    except OSError:
        return
    if keeper:
        _be_front(keeper)
    os.close(front_alive)

    keepers_end, workers_end = Channel.pair()
    crash_report, crash_outlet = os.pipe()
    ledger = new_ledger()
    try:
        worker = os.fork()
    except OSError:
        return
    if worker:
        from pipeline.cli.guard.keeper import Keeper

        workers_end.close()
        os._exit(Keeper(worker, keepers_end, crash_report, front_gone, ledger, started).watch())

    from pipeline.cli.guard import responder

    keepers_end.close()
    os.close(front_gone)
    os.close(crash_report)
    keep_ledger(ledger)
    responder.attend(workers_end, crash_outlet)


def _be_front(keeper: int) -> None:
    while True:
        number = signal.sigwait(_WATCHED)
        if number != signal.SIGCHLD:
            os.kill(keeper, number)
        elif (ended := os.waitpid(keeper, os.WNOHANG))[0]:
            status = os.waitstatus_to_exitcode(ended[1])
            os._exit(status if status >= 0 else 128 - status)
