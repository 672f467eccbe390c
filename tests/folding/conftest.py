from dataclasses import replace

import pytest

from pipeline.planner.folding import costs, memo, teams
from pipeline.runtime.execute import pace
from pipeline.runtime.machine import OpenCLMachine


@pytest.fixture
def eager(monkeypatch):
    """Folds every loop that can be folded, whatever it gains."""
    monkeypatch.setattr(memo, "remembered", lambda *arguments: arguments[-1]())  # it would not see these changes
    monkeypatch.setattr(costs, "_LEAST_SAVING", {False: 0, True: 0})
    monkeypatch.setattr(costs, "check_gain", lambda *_: None)
    monkeypatch.setattr(pace, "_SLOW_LAUNCHES", 1 << 30)


@pytest.fixture
def with_tickets(eager, monkeypatch, on_a_device_that_folds):
    """Shares even small launches among groups. On a CPU that is slow, but it tries the same waits as on a GPU."""
    own = OpenCLMachine.target

    def target(*arguments):
        found = own(*arguments)
        return replace(found, takes_tickets=True, compute_units=2) if found.is_cpu else found

    monkeypatch.setattr(OpenCLMachine, "target", target)
    monkeypatch.setattr(teams, "_LIGHT_WORK", 0)
