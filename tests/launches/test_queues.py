import json

import pytest
from support import SPECS, choice_of, cli_in_process, working_devices


def test_intels_cpu_runtime_gets_no_queue_that_can_hang():
    device = next((device for device in working_devices() if device.is_intel_cpu), None) or pytest.skip("not installed")
    done = cli_in_process(["plan", "saxpy.toml", "--format", "json", "--device", choice_of(device)], SPECS)
    assert {lane["in_order"] for lane in json.loads(done.stdout)["lanes"]} == {True}
