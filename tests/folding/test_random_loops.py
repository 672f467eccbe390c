"""A folded loop gives the bits, or the error, that its launches give one by one."""

import os

import pytest
from folding.jobs import both_ways, outcome, said
from folding.random_loops import LoopMaker

from pipeline.ir.target import DEFAULT_DEVICE, DeviceFilter
from pipeline.runtime.machine import OpenCLMachine

FIRST = int(os.environ.get("PIPELINE_FIRST_SEED", "0"))
COUNT = int(os.environ.get("PIPELINE_RANDOM_GRAPHS", "6"))


@pytest.mark.parametrize("seed", range(FIRST, FIRST + COUNT))
@pytest.mark.parametrize("mode", ["eager", "with_tickets"])
def test_random_loops(tmp_path, request, mode, seed):
    request.getfixturevalue(mode)
    target = OpenCLMachine().target(DEFAULT_DEVICE, DeviceFilter())
    maker = LoopMaker(2 * seed + (mode == "eager"), target.has_ptx, with_barriers=not target.is_pocl_cpu)
    folded, serial = both_ways(tmp_path, maker.spec_with_host_work() if seed % 3 == 2 else maker.spec())
    assert folded.plan.folds, said(folded)
    expected = outcome(serial)
    for _ in range(2):  # the second run has longer launches
        assert outcome(folded) == expected
