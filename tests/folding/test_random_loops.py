"""A folded loop gives the bits, or the error, that its launches give one by one."""

import os

import pytest
from folding.random_loops import LoopMaker
from support import write_spec

import pipeline
from pipeline.engine.job import Job, resolve_on
from pipeline.frontend.resolve import Request
from pipeline.ir.target import DEFAULT_DEVICE, DeviceFilter
from pipeline.planner import Options
from pipeline.runtime.machine import OpenCLMachine

FIRST = int(os.environ.get("PIPELINE_FIRST_SEED", "0"))
COUNT = int(os.environ.get("PIPELINE_RANDOM_GRAPHS", "6"))


def outcome(job):
    try:
        return {name: array.tobytes() for name, array in job.run({}).outputs.items()}
    except pipeline.RunError as error:
        return str(error)


@pytest.mark.parametrize("seed", range(FIRST, FIRST + COUNT))
@pytest.mark.parametrize("mode", ["eager", "with_tickets"])
def test_random_loops(tmp_path, request, mode, seed):
    request.getfixturevalue(mode)
    machine = OpenCLMachine()
    target = machine.target(DEFAULT_DEVICE, DeviceFilter())
    spec = write_spec(tmp_path, LoopMaker(2 * seed + (mode == "eager"), target.has_ptx).spec())
    graph = resolve_on(machine, spec, Request()).graph
    folded, serial = Job(graph, machine, Options()), Job(graph, machine, Options(overlap=False, fold=False))
    assert folded.plan.folds, [decision.text for decision in folded.plan.decisions if "fold" in decision.text]
    expected = outcome(serial)
    for _ in range(2):  # the second run has longer launches
        assert outcome(folded) == expected
