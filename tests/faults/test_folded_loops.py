"""Crashes, hangs and Ctrl-C within a folded loop."""

import signal

import pytest
from faults.watching import Command, finished, needs_cpu, needs_linux, warm_up
from support import write_spec

pytestmark = [needs_linux, needs_cpu, pytest.mark.usefixtures("off_the_gpu", "on_a_device_that_folds")]

KERNELS = """
kernel void count_up(volatile global int *a) { a[get_global_id(0)] ^= 2; }
kernel void misbehave(volatile global int *a, int crashes) { if (crashes) a[(long)(a[1] + 1) << 44] = 1; }
"""
SPEC = """
params = { passes = 2000, crash = -1 }
kernels.k.file = "k.cl"
buffers.a = { dtype = "int32", shape = 256, output = true }

[[tasks]]
name = "spin"
for = "t in range(passes)"
body = [
  { kernel = "count_up", global = 256 },
  { name = "culprit", kernel = "misbehave", global = 1, args = { a = "a", crashes = "t == crash" } },
]
"""
IN_FLIGHT = """  in flight:
    loop "spin" (over t, folded into one kernel), with:
      task "spin/count_up" (kernel count_up, k.cl:1)
      task "spin/culprit" (kernel misbehave, k.cl:2)
"""
ENDLESS = ("--set", "passes=2000000000")


@pytest.fixture
def spec(tmp_path):
    return write_spec(tmp_path, SPEC, {"k.cl": KERNELS})


def test_a_crash_names_the_loop_and_its_tasks(spec):
    run = finished(spec.parent, "run", spec, "--device", "cpu", "--set", "crash=1500")
    assert run.status == 1 and IN_FLIGHT in run.stderr


def test_a_timeout_names_them_too(spec):
    warm_up(spec, "--device", "cpu")
    for seconds in (2, 10, 60):  # a busy machine may not get as far as the loop
        run = finished(spec.parent, "run", spec, "--device", "cpu", *ENDLESS, "--timeout", seconds)
        if "  in flight:" in run.stderr:
            break
    assert run.status == 1 and IN_FLIGHT in run.stderr


def test_ctrl_c_ends_it(spec):
    mark = '[[tasks]]\nname = "mark"\npython = "steps.py:mark"\n[[tasks]]\nafter = ["mark"]'
    write_spec(spec.parent, SPEC.replace("[[tasks]]", mark), {"steps.py": "def mark(): open('started', 'w').close()"})
    with Command(spec.parent, "run", spec, "--device", "cpu", *ENDLESS) as run:
        run.wait_for((spec.parent / "started").exists)
        run.signal_group(signal.SIGINT)
        assert (run.end().status, run.stderr) == (130, "interrupted\n")
