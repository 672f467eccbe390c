"""A whole first `pipeline run` of each application, with every cache empty, and the builds within it."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
from functools import cache, partial
from pathlib import Path

import numpy as np

from benchmarks.applications import APPLICATIONS, Application
from benchmarks.harness import PRODUCT, ROOT, Bench, Case, Contender
from benchmarks.host_code import NEVER_SLOWER, UNTRANSFORMED

CACHES = ("PIPELINE_CACHE_DIR", "CUDA_CACHE_PATH", "POCL_CACHE_DIR", "XDG_CACHE_HOME")


def _first_run(bench: Bench, application: Application, *switches: str) -> Contender:
    sets = [f"--set={name}={value}" for name, value in application.params(bench).items()]
    command = [sys.executable, "-m", "pipeline", "run", application.spec, "--json", "--device", bench.device]
    details: dict[str, float] = {}

    def run() -> Path:
        folder = Path(tempfile.mkdtemp(dir=bench.folder))
        for name in CACHES:
            (folder / name).mkdir()
        environment = os.environ | {name: str(folder / name) for name in CACHES}
        arguments = [*command, "--out-dir", folder, *sets, *switches]
        done = subprocess.run(arguments, cwd=ROOT, env=environment, stdout=subprocess.PIPE, check=True)
        seconds = json.loads(done.stdout)["seconds"]
        details.update(build=seconds["build"], run=seconds["run"])
        return folder / "out"

    def outputs(folder: Path) -> list[np.ndarray]:
        return [np.load(file) for file in sorted(folder.iterdir())]

    return Contender(run, outputs, warm_up=False, details=details)


@cache
def _warm_python(bench: Bench) -> None:
    """So that the first contender does not pay alone for Python's bytecode and for reading libraries from disk."""
    _first_run(bench, APPLICATIONS[0]).run()


def _case(application: Application, bench: Bench) -> Case:
    _warm_python(bench)
    peers = {
        PRODUCT: _first_run(bench, application),
        UNTRANSFORMED: _first_run(bench, application, "--no-fold", "--no-fuse"),
    }
    return Case(f"A first run: {application.heading(bench)}", peers, NEVER_SLOWER, repeats=1, rtol=0)


CASES = {application.name: partial(_case, application) for application in APPLICATIONS}
MEAN_TARGETS = NEVER_SLOWER
