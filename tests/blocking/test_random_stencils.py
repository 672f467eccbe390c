"""A loop on tiles leaves the bits that its launches leave one by one."""

import os

import numpy as np
import pytest
from blocking.random_stencils import StencilMaker
from support import write_spec

from pipeline.engine.job import Job, resolve_on
from pipeline.frontend.resolve import Request
from pipeline.planner import Options
from pipeline.planner.folding import costs
from pipeline.runtime.machine import OpenCLMachine

FIRST = int(os.environ.get("PIPELINE_FIRST_SEED", "0"))
COUNT = int(os.environ.get("PIPELINE_RANDOM_GRAPHS", "6"))


@pytest.mark.parametrize("seed", range(FIRST, FIRST + COUNT))
def test_random_stencils(tmp_path, tile_with, monkeypatch, seed):
    maker = StencilMaker(seed)
    spec = write_spec(tmp_path, maker.spec())
    tile_with(*maker.pick((32, 16, 64), (32, 32, 256), (64, 16, 64), (16, 16, 128)), passes=maker.pick(2, 3, 4, 6))
    if seed % 3 == 0:  # fold the loops too, whatever that gains
        monkeypatch.setattr(costs, "check_worth", lambda *_: None)
        monkeypatch.setattr(costs, "check_gain", lambda *_: None)
    machine = OpenCLMachine()
    graph = resolve_on(machine, spec, Request()).graph
    job = Job(graph, machine, Options())
    said = [decision.text for decision in job.plan.decisions if "steps: " in decision.text]
    if maker.flaw:
        assert "not tiled" in said[0]
        return  # its work-items may race
    assert "in tiles of" in said[0] or "one product twice" in said[0]
    expected = Job(graph, machine, Options(overlap=False, fold=False)).run({}).outputs
    assert all(np.isfinite(array).all() for array in expected.values())
    found = job.run({}).outputs
    assert [name for name in expected if found[name].tobytes() != expected[name].tobytes()] == []
