import pytest

from pipeline.ir.target import DEFAULT_DEVICE, DeviceFilter
from pipeline.planner.fusion import costs
from pipeline.runtime.machine import OpenCLMachine


@pytest.fixture
def eager(monkeypatch):
    """Fuses all that is proved, whatever it gains."""
    monkeypatch.setattr(costs, "LEAST_SAVING", {False: -1e18, True: -1e18})
    monkeypatch.setattr(costs, "LAUNCH", 1e9)
    monkeypatch.setattr(costs, "LEAST_ITEMS_TO_RECOMPUTE", 0)
    monkeypatch.setattr(costs, "CPUS_LOSE_VECTORS", False)


@pytest.fixture
def takes_gpu_code():
    target = OpenCLMachine().target(DEFAULT_DEVICE, DeviceFilter())
    if target.is_cpu and not target.is_intel_cpu:
        pytest.skip("PoCL miscompiles branches that only a GPU's fused kernels have")


@pytest.fixture
def in_blocks(eager, takes_gpu_code, monkeypatch):
    """Gives each work-item several elements, as a GPU does for a large range."""
    monkeypatch.setattr(costs, "LEAST_ITEMS_A_UNIT", 0)
    monkeypatch.setattr(costs, "CPU_ELEMENTS_AN_ITEM", costs.ELEMENTS_AN_ITEM)
    monkeypatch.setattr(costs, "GROUP", 64)
    monkeypatch.setattr(costs, "GROUP_WIDTH", 16)
