"""Random graphs on a device, against NumPy. PIPELINE_RANDOM_GRAPHS scales their number: 6 gives about 240."""

import os
import subprocess
import sys
from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from graphs.generator import Recipe, random_spec, write
from graphs.interpreter import interpret, shape_of
from support import ROOT, working_devices

import pipeline
from pipeline.runtime.machine import OpenCLMachine

COUNT = int(os.environ.get("PIPELINE_RANDOM_GRAPHS", "6"))
FIRST = int(os.environ.get("PIPELINE_FIRST_SEED", "0"))
SWITCHES = [dict(zip(("serial", "fuse", "reuse", "prune"), on, strict=True)) for on in product([False, True], repeat=4)]
DEFAULTS = {"serial": False, "fuse": True, "reuse": True, "prune": True}
LARGE = 1 << 18  # elements; a transfer of this size goes to a thread


def seeds(kind, share=1):
    return pytest.mark.parametrize("seed", [f"{kind}{FIRST + n}" for n in range(max(1, COUNT // share))])


def switches_in_turn(number):
    """Every other graph runs as a user's would. The rest take the combinations in turn."""
    return [SWITCHES[number // 2 % len(SWITCHES)] if number % 2 else DEFAULTS]


def check(folder, seed, recipe, switches=SWITCHES):
    """Each pipeline runs twice, on different inputs, so that the second run meets what the first left behind."""
    spec = random_spec(seed, recipe)
    path, rng = write(folder, spec), np.random.default_rng(0)
    shapes = {name: shape_of(buffer, spec["params"]) for name, buffer in spec["buffers"].items() if "input" in buffer}
    runs = [{name: rng.integers(0, 2**32, shape, np.uint32) for name, shape in shapes.items()} for _ in range(2)]
    wanted = [interpret(spec, inputs) for inputs in runs]
    for options in switches:
        with pipeline.load(path, **options) as loaded:
            found = [loaded.run(inputs) for inputs in runs]
        for run, (ours, theirs) in enumerate(zip(found, wanted, strict=True)):
            wrong = [name for name in theirs if not np.array_equal(ours[name], theirs[name])]
            assert not wrong, f"run {run} with {options} of\n{path.read_text()}"


def change_targets(monkeypatch, change):
    real = OpenCLMachine.target
    monkeypatch.setattr(OpenCLMachine, "target", lambda self, name, wanted: change(name, real(self, name, wanted)))


@seeds("kernels")
def test_kernels(tmp_path, seed):
    check(tmp_path, seed, Recipe(compute=0))


@pytest.mark.parametrize("number", range(FIRST, FIRST + 34 * COUNT))
def test_many_graphs_of_one_program(tmp_path, number):
    """With no `compute`, they all use the one build of all.cl."""
    check(tmp_path, f"many{number}", Recipe(compute=0), switches_in_turn(number))


@pytest.mark.parametrize("number", range(FIRST, FIRST + 3 * COUNT))
def test_many_graphs_with_compute(tmp_path, number):
    check(tmp_path, f"mixed{number}", Recipe(), switches_in_turn(number))


@seeds("compute", share=6)
def test_kernels_and_compute(tmp_path, seed):
    check(tmp_path, seed, Recipe())


@seeds("fusion", share=3)
def test_mostly_compute(tmp_path, seed):
    check(tmp_path, seed, Recipe(compute=50), [DEFAULTS])


@seeds("large", share=2)
@pytest.mark.parametrize("staged", [False, True], ids=["direct", "staged"])
def test_large_buffers(tmp_path, monkeypatch, seed, staged):
    if staged:
        change_targets(monkeypatch, lambda name, target: replace(target, is_cpu=False, shares_host_memory=False))
    check(tmp_path, seed, Recipe(n=LARGE, compute=0), [DEFAULTS, DEFAULTS | {"serial": True}])


@seeds("contexts", share=2)
def test_two_contexts(tmp_path, monkeypatch, seed):
    """One device under two names, which the planner is told cannot share memory."""
    change_targets(monkeypatch, lambda name, target: replace(target, context=int(name == "other")))
    check(tmp_path, seed, Recipe(compute=0, devices={"default": {}, "other": {}}))


@seeds("platforms", share=2)
def test_a_gpu_with_a_cpu(tmp_path, seed):
    if not {"gpu", "cpu"} <= {device.type for device in working_devices() if not device.is_simulator}:
        pytest.skip("needs both a GPU and a CPU device")
    check(tmp_path, seed, Recipe(devices={"default": {"type": "gpu"}, "other": {"type": "cpu"}}))


def test_two_devices_of_one_context(tmp_path):
    if not any(device.is_pocl for device in working_devices()):
        pytest.skip("needs PoCL, which can show one processor as two devices")
    env = {
        **os.environ,
        "POCL_DEVICES": "pthread pthread",
        "PYTHONPATH": os.pathsep.join([str(ROOT), str(ROOT / "tests"), *sys.path]),
    }
    env.pop("PIPELINE_DEVICE", None)
    child = subprocess.run([sys.executable, __file__, tmp_path], env=env, capture_output=True, text=True)
    assert child.returncode == 0, child.stderr


if __name__ == "__main__":
    from pathlib import Path

    both = {"default": {"name": "pocl", "index": 0}, "other": {"name": "pocl", "index": 1}}
    for number in range(FIRST, FIRST + max(1, COUNT // 2)):
        check(Path(sys.argv[1]), f"devices{number}", Recipe(compute=0, devices=both))
