import pytest
from compute.reference import pretend
from planner.invariants import verify_generated

from pipeline.planner.codegen import launches, programs


@pytest.fixture(autouse=True)
def verified_kernels(monkeypatch):
    monkeypatch.setattr(launches, "program_of", lambda *parts: verify_generated(programs.program_of(*parts)))


@pytest.fixture(params=["for a CPU", "for a GPU"])
def kernel_shape(request, monkeypatch):
    """Kernels are written differently for the two. Any device can run both."""
    pretend(monkeypatch, is_cpu=request.param == "for a CPU")
