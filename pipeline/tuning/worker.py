"""Keep the trials in a process of their own, so that a candidate that crashes or hangs costs only itself."""

from __future__ import annotations

import os
import signal
import subprocess
import sys
import threading
from multiprocessing.connection import Connection, Pipe
from typing import Any

from pipeline.diagnostics import PipelineError, RunError
from pipeline.tuning.candidates import Rejected, Setup, Survey


class Worker:
    """Calls the methods of a `Trials` in a child process, which is started again whenever it is lost."""

    def __init__(self, setup: Setup, survey_seconds: float) -> None:
        self._setup = setup
        self._survey_seconds = survey_seconds
        self._child: tuple[subprocess.Popen[bytes], Connection] | None = None
        self._is_fresh = True

    def start(self) -> Survey:
        ours, theirs = Pipe()
        with theirs:
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, str(theirs.fileno())],
                env={**os.environ, "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,  # what kernels and python tasks print, hundreds of times over
                pass_fds=[theirs.fileno()],
                start_new_session=True,  # Ctrl-C is for the parent, which then ends the child
            )
        self._child, self._is_fresh = (process, ours), True
        try:
            survey: Survey = self._exchange(self._setup, self._survey_seconds)
        except Rejected as rejection:
            remedy = "see that `pipeline run` works; for a long run, raise --time-limit or use a smaller input"
            raise RunError(f"{self._setup.spec}, as it is written, {rejection.reason}\n  help: {remedy}") from None
        return survey

    def call(self, method: str, argument: object, seconds: float) -> Any:
        """Raises Rejected, also if there is no answer within `seconds`."""
        if self._child is None:
            self.start()
        was_fresh, self._is_fresh = self._is_fresh, False
        try:
            return self._exchange((method, argument), seconds)
        except Rejected as rejection:
            if not rejection.harmful:
                raise
            self.close()
            if was_fresh:
                raise
        # An earlier candidate may have done the damage, by writing out of bounds.
        return self.call(method, argument, seconds)

    def _exchange(self, message: object, seconds: float) -> Any:
        assert self._child is not None
        process, connection = self._child
        try:
            connection.send(message)
            if not connection.poll(seconds):
                self.close()
                raise Rejected(f"had not ended after {seconds:.0f} s")
            answer = connection.recv()
        except (EOFError, OSError):
            raise Rejected(f"crashes ({_cause_of_death(process.wait())})", harmful=True) from None
        if isinstance(answer, Exception):
            raise answer
        return answer

    def close(self) -> None:
        if self._child is not None:
            process, connection = self._child
            self._child = None
            connection.close()
            process.kill()
            process.communicate()


def _cause_of_death(status: int) -> str:
    return (signal.strsignal(-status) or f"signal {-status}") if status < 0 else f"exit status {status}"


def _serve(connection: Connection) -> None:
    from pipeline.tuning.trials import Trials

    trials = None
    while True:
        try:
            message = connection.recv()
        except EOFError:
            os._exit(0)
        answer: object
        try:
            if trials is None:
                trials = Trials(message)
                answer = trials.survey()
            else:
                method, argument = message
                answer = getattr(trials, method)(argument)
        except (Rejected, PipelineError) as error:
            answer = error
        connection.send(answer)


def _end_with_parent() -> None:
    """The parent holds standard input open. Without this, a kernel that hangs would outlive a killed parent."""
    os.read(0, 1)
    os._exit(1)


if __name__ == "__main__":
    threading.Thread(target=_end_with_parent, daemon=True).start()
    _serve(Connection(int(sys.argv[1])))
