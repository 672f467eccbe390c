"""Helpers for tests that write a spec and use it as a user would."""

import io
import os
import subprocess
import sys
from contextlib import chdir, redirect_stderr, redirect_stdout
from pathlib import Path
from textwrap import dedent

import pipeline
from pipeline.cli import execute

ROOT = Path(__file__).parent.parent
SPECS = ROOT / "specs"

stays_in_process = False  # set by --quick


def write_spec(folder, text, files=None, name="spec.toml"):
    """Write a spec, and the other text files that it needs. Gives the spec's path."""
    for file, content in {name: text, **(files or {})}.items():
        (folder / file).parent.mkdir(parents=True, exist_ok=True)
        (folder / file).write_text(dedent(content).removeprefix("\n"), encoding="utf-8")
    return folder / name


def run_spec(folder, text, inputs=None, files=None, **options):
    """The outputs of one run through the Python interface."""
    with pipeline.load(write_spec(folder, text, files), **options) as loaded:
        return loaded.run(inputs)


def cli(*arguments, cwd=None, env=None, timeout=300, own_process=False):
    """Run the command line in a process of its own. Under --quick it runs in this one, if it can."""
    if stays_in_process and not (own_process or env or "--timeout" in arguments):
        return cli_in_process(list(map(str, arguments)), cwd)
    return subprocess.run(
        [sys.executable, "-m", "pipeline", *map(str, arguments)],
        cwd=cwd,
        env={**os.environ, **(env or {})},
        capture_output=True,
        text=True,
        timeout=timeout,
    )


def cli_in_process(arguments, cwd):
    out, err = (io.TextIOWrapper(io.BytesIO(), "utf-8", "backslashreplace", write_through=True) for _ in range(2))
    with chdir(cwd or "."), redirect_stdout(out), redirect_stderr(err):
        status = execute(arguments)
    return subprocess.CompletedProcess(arguments, status, *(each.buffer.getvalue().decode() for each in (out, err)))


def working_devices():
    """A machine may list runtimes that cannot run kernels on it."""
    from pipeline.runtime.device.devices import all_devices
    from pipeline.runtime.device.health import known_fault

    return [device for device in all_devices() if not known_fault(device)]


def choice_of(device):
    """What `--device` takes for a device. A simulator answers only to its name."""
    return device.name if device.is_simulator else device.address
