import pytest
from support import working_devices

from pipeline.ir.target import DEFAULT_DEVICE, DeviceFilter
from pipeline.runtime.machine import OpenCLMachine


@pytest.fixture(scope="session")
def device():
    """The device that a run takes if nothing else is said."""
    machine = OpenCLMachine()
    machine.target(DEFAULT_DEVICE, DeviceFilter())
    return machine.devices[DEFAULT_DEVICE]


@pytest.fixture(scope="session")
def find_device(device):
    """Gives the default device if it passes a test, else any that does, and else skips."""

    def find(what, passes):
        for candidate in (device, *working_devices()):
            if passes(candidate):
                return candidate
        pytest.skip(f"no device here {what}")

    return find


@pytest.fixture
def with_images(device):
    if not device.handle.image_support:
        pytest.skip("the device has no images")
