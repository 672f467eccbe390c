"""Start the command line, do things to it while it runs, and see what it leaves."""

import os
import resource
import signal
import subprocess
import sys
import time
import uuid
from contextlib import suppress
from pathlib import Path

import pytest
from support import cli

PATIENCE = 120  # only a failing test waits this long

needs_linux = pytest.mark.skipif(sys.platform != "linux", reason="processes are found through /proc")


def has_cpu_device():
    from pipeline.runtime.device.devices import all_devices

    return any(device.type == "cpu" for device in all_devices())


needs_cpu = pytest.mark.skipif(not has_cpu_device(), reason="kernels that crash or hang run only on a CPU runtime")


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.002)


def temporaries(folder):
    return sorted(path.name for path in folder.rglob(".pipeline-*"))


class Command:
    """A command in a session and a temporary folder of its own. A variable marks all that it starts."""

    def __init__(self, folder, *arguments, env=None, limits=None, ignoring=(), **streams):
        self.folder = folder
        self.mark = uuid.uuid4().hex
        (folder / "tmp").mkdir(exist_ok=True)

        def prepare():
            for number in (signal.SIGINT, signal.SIGHUP, signal.SIGQUIT):
                signal.signal(number, signal.SIG_IGN if number in ignoring else signal.SIG_DFL)
            for limit, value in {resource.RLIMIT_CORE: 0, **(limits or {})}.items():
                resource.setrlimit(limit, (value, value))

        self.process = subprocess.Popen(
            [sys.executable, "-m", "pipeline", *map(str, arguments)],
            cwd=folder,
            env={**os.environ, "TMPDIR": str(folder / "tmp"), "TEST_MARK": self.mark, **(env or {})},
            **{"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **streams},
            text=True,
            start_new_session=True,
            preexec_fn=prepare,
        )

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        for pid in self.processes():
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        self.process.__exit__(*exception)

    def processes(self):
        found = []
        for file in Path("/proc").glob("[0-9]*/environ"):
            with suppress(OSError):
                if self.mark.encode() in file.read_bytes():
                    found.append(int(file.parent.name))
        return found

    def wait_for(self, condition):
        wait_until(lambda: condition() or self.process.poll() is not None)
        assert self.process.poll() is None, self.process.communicate()

    def wait_for_processes(self, count):
        """One look may miss a process, whose environment reads as empty while it is in `exec`."""
        self.wait_for(lambda: len(self.processes()) >= count)

    def signal_group(self, number):
        """As a terminal does."""
        os.killpg(self.process.pid, number)

    def end(self, text=None):
        """Wait for the command, and check that it has left nothing."""
        self.stdout, self.stderr = self.process.communicate(text, timeout=PATIENCE)
        self.status = self.process.returncode
        if self.status < 0:
            wait_until(lambda: not self.processes())
        assert self.processes() == []
        assert temporaries(self.folder) == []
        assert "Traceback" not in (self.stderr or "")
        return self


def finished(folder, *arguments, **options):
    with Command(folder, *arguments, **options) as command:
        return command.end()


def warm_up(spec, *arguments):
    """Build a spec's kernels, so that a later run goes straight to them."""
    done = cli("run", spec, *arguments, cwd=spec.parent)
    assert done.returncode == 0, done.stderr
