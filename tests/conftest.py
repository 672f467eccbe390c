import compileall
import os
import signal
import sys

import pytest
import support
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="run commands in-process; skip tests that need a child")


def pytest_configure(config):
    # A shell's background job inherits an ignored SIGINT, and would hand it on to all that the tests interrupt.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    # Where Python is told to write no bytecode, each of a thousand commands would compile the whole package anew.
    if not hasattr(config, "workerinput"):
        compileall.compile_dir(support.ROOT / "pipeline", quiet=2)


def pytest_collection_finish(session):
    if session.config.getoption("--quick"):
        support.stays_in_process = True
        sys.addaudithook(_skip_at_a_child_process)


def _skip_at_a_child_process(event, arguments):
    # A device's trial is the product's own doing, and is remembered.
    if event == "subprocess.Popen" and "PYTEST_CURRENT_TEST" in os.environ and "trial_child" not in str(arguments[1]):
        pytest.skip("starts a process")


@pytest.fixture
def off_the_gpu(monkeypatch):
    """For a test that crashes, hangs or kills a run: a GPU may be shared, and may not recover."""
    from pipeline.runtime.device.devices import all_devices

    if support.stays_in_process:
        pytest.skip("needs a process of its own")
    types = {device.type for device in all_devices()}
    if "cpu" not in types:
        pytest.skip("runs that crash or hang need a CPU runtime")
    if "gpu" in types:
        monkeypatch.setenv("PIPELINE_DEVICE", "cpu")


@pytest.fixture
def on_a_device_that_folds():
    from pipeline.ir.target import DEFAULT_DEVICE, DeviceFilter
    from pipeline.runtime.machine import OpenCLMachine

    target = OpenCLMachine().target(DEFAULT_DEVICE, DeviceFilter())
    if target.cuts_loops_short or target.is_pocl_cpu:
        pytest.skip("this device folds no loops, or none with barriers")
