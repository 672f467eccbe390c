"""A script that sanitizes many specs in one process, and prints the codes found in each."""

import json
import sys
from pathlib import Path

import pytest

from pipeline.cli.running.sanitizing import SanitizedJob
from pipeline.diagnostics import PipelineError
from pipeline.engine.job import resolve_on
from pipeline.frontend.resolve import Request
from pipeline.planner import Options
from pipeline.runtime.sanitizer.simulator import simulator


def codes_in(path, machine):
    try:
        graph = resolve_on(machine, path, Request(needs_inputs=True)).complete()
        SanitizedJob(graph, machine, Options()).run({})
    except PipelineError as error:
        return sorted({each.code.removeprefix("data-") for each in error.diagnostics}) or [str(error)]
    return []


if __name__ == "__main__":
    with simulator() as machine:
        print(json.dumps([codes_in(Path(name), machine) for name in sys.argv[1:]]))
    with pytest.raises(PipelineError, match="only once"), simulator():
        pass
