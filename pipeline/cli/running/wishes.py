"""What `pipeline run` is asked for, beyond the spec's params, inputs and outputs."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

from pipeline.engine.job import Job
from pipeline.runtime.machine import OpenCLMachine


class RunWishes(NamedTuple):
    resume: bool = False
    keep_going: bool = False
    workers: int | None = None
    scheduler: str | None = None
    as_json: bool = False
    depfile: Path | None = None
    machine: OpenCLMachine | None = None  # in place of those that --device chooses
    job_type: type[Job] = Job
    tuned: bool = True
    trace: Path | None = None
    report: Path | None = None
    memory_limit: int | None = None
