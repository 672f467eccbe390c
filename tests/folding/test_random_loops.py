"""A folded loop gives the bits, or the error, that its launches give one by one."""

import os
import signal

import pytest
from folding.jobs import both_ways, outcome, said
from folding.random_loops import LoopMaker

from pipeline.ir.target import DEFAULT_DEVICE, DeviceFilter
from pipeline.runtime.device import trials
from pipeline.runtime.machine import OpenCLMachine

FIRST = int(os.environ.get("PIPELINE_FIRST_SEED", "0"))
COUNT = int(os.environ.get("PIPELINE_RANDOM_GRAPHS", "6"))


@pytest.fixture
def compiler_crashes(monkeypatch):
    """Intel's compiler crashes on about one of these loops in 250. That alone excuses a loop that is not folded."""
    crashes, compile_apart = [], trials.compile_apart

    def noting(*given):
        answer = compile_apart(*given)
        if isinstance(answer, trials.TrialFailure) and answer.last_line == signal.strsignal(signal.SIGSEGV):
            crashes.append(answer)
        return answer

    monkeypatch.setattr(trials, "compile_apart", noting)
    return crashes


@pytest.mark.parametrize("seed", range(FIRST, FIRST + COUNT))
@pytest.mark.parametrize("mode", ["eager", "with_tickets"])
def test_random_loops(tmp_path, request, compiler_crashes, mode, seed):
    request.getfixturevalue(mode)
    target = OpenCLMachine().target(DEFAULT_DEVICE, DeviceFilter())
    maker = LoopMaker(2 * seed + (mode == "eager"), target.has_ptx, with_barriers=not target.is_pocl_cpu)
    folded, serial = both_ways(tmp_path, maker.spec_with_host_work() if seed % 3 == 2 else maker.spec())
    assert folded.plan.folds or compiler_crashes, said(folded)
    expected = outcome(serial)
    for _ in range(2):  # the second run has longer launches
        assert outcome(folded) == expected
