"""A fused chain gives the bits that its launches give one by one."""

import os

import numpy as np
import pytest
from fusion.random_chains import ChainMaker
from support import write_spec

from pipeline.engine.job import Job, resolve_on
from pipeline.frontend.resolve import Request
from pipeline.ir.kernel.verify import verify
from pipeline.ir.plan import launches_of
from pipeline.planner import Options
from pipeline.runtime.machine import OpenCLMachine

FIRST = int(os.environ.get("PIPELINE_FIRST_SEED", "0"))
COUNT = int(os.environ.get("PIPELINE_RANDOM_GRAPHS", "6"))


@pytest.mark.parametrize("seed", range(FIRST, FIRST + COUNT))
@pytest.mark.parametrize("mode", ["eager", "in_blocks"])
def test_random_chains(tmp_path, request, mode, seed):
    request.getfixturevalue(mode)
    machine = OpenCLMachine()
    spec = write_spec(tmp_path, ChainMaker(2 * seed + (mode == "eager")).spec())
    graph = resolve_on(machine, spec, Request()).graph
    fused, serial = Job(graph, machine, Options()), Job(graph, machine, Options(overlap=False, fold=False))
    decisions = [decision.text for decision in fused.plan.decisions if "fused" in decision.text]
    assert not any("does not build" in text for text in decisions)
    for _, launch in launches_of(fused.plan.steps):
        if launch.parts:
            verify(fused.plan.graph.programs[launch.program].module())
    expected = serial.run({}).outputs
    for _ in range(2):  # the second run finds memory that is not fresh
        for name, array in fused.run({}).outputs.items():
            np.testing.assert_array_equal(array.view(np.uint32), expected[name].view(np.uint32), f"{name}: {decisions}")
