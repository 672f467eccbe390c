import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture
def off_the_gpu(monkeypatch):
    """For a test that crashes, hangs or kills a run: a GPU may be shared, and may not recover."""
    from pipeline.runtime.device.devices import all_devices

    types = {device.type for device in all_devices()}
    if "cpu" not in types:
        pytest.skip("runs that crash or hang need a CPU runtime")
    if "gpu" in types:
        monkeypatch.setenv("PIPELINE_DEVICE", "cpu")
