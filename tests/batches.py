"""A folder of frames and a spec over it, for the tests of batches."""

import json
from contextlib import closing

import numpy as np
from support import cli, write_spec

from pipeline.batch.local import LocalCrew
from pipeline.batch.opening import open_batch
from pipeline.batch.running import batch_run
from pipeline.frontend.resolve import Request
from pipeline.planner import Options
from pipeline.runtime.machine import OpenCLMachine

SPEC = """
    params.gain = 2
    kernels.k.file = "k.cl"
    batch.id = "files"
    [buffers]
    dark = { input = "dark.npy" }
    frame = { input = "frames/{id}.npy" }
    clean = { like = "frame", output = "clean/{id}.npy" }
    [[tasks]]
    compute = "offset = dark * 3"
    [[tasks]]
    kernel = "correct"
    global = "frame.size"
"""
KERNEL = """
    kernel void correct(global const float *frame, global const float *offset, global float *clean, float gain) {
        size_t i = get_global_id(0);
        clean[i] = gain * (frame[i] - offset[0]);
    }
"""
# The order of the items shows in the result.
CARRY = """
    [buffers.trail]
    like = "frame"
    fill = 1
    carry = true
    output = "trail.npy"
    [[tasks]]
    compute = "trail = trail * 0.5 + clean"
"""
GATHER = """
    [buffers.stack]
    like = "frame"
    slice = "id"
    output = "stack.npy"
    [[tasks]]
    compute = "stack = clean"
"""
# A host step that notes each item it sees, and ends its process at the one that the file "die" names.
SPY = """
    [[tasks]]
    python = "spy.py:see"
    args = { name = "id" }
"""
SPY_CODE = """
    import os, signal, time
    from pathlib import Path

    HOME = Path({home!r})

    def see(name):
        with open(HOME / "seen", "a") as seen:
            print(name, os.getpid(), file=seen)
        if (HOME / "pause").exists():
            time.sleep(float((HOME / "pause").read_text()))
        if (HOME / "die").exists() and (HOME / "die").read_text() == name:
            (HOME / "die").unlink()
            os.kill(os.getpid(), signal.SIGKILL)
"""


def make_batch(folder, names=range(1, 13), extra="", shape=(6, 5)):
    """Gives the spec's path, and the frames by name."""
    random = np.random.default_rng(0)
    frames = {str(name): random.integers(0, 100, shape).astype(np.float32) for name in names}
    (folder / "frames").mkdir(parents=True, exist_ok=True)
    for name, frame in frames.items():
        np.save(folder / "frames" / f"{name}.npy", frame)
    np.save(folder / "dark.npy", np.float32([1.5]))
    return write_spec(folder, SPEC + extra, {"k.cl": KERNEL, "spy.py": SPY_CODE.format(home=str(folder))}), frames


def cleaned(frame, gain=2):
    return gain * (frame - 4.5)


def trail_of(frames):
    trail = np.float32(1)
    for frame in frames:
        trail = trail * 0.5 + cleaned(frame)
    return trail


def assert_cleaned(folder, frames, gain=2):
    written = {path.stem: np.load(path) for path in (folder / "clean").iterdir() if not path.name.startswith(".")}
    assert written.keys() == frames.keys()
    for name, frame in frames.items():
        np.testing.assert_array_equal(written[name], cleaned(frame, gain))


def seen(folder):
    """The items that the spy has seen since the last look."""
    lines = (folder / "seen").read_text().splitlines() if (folder / "seen").exists() else []
    (folder / "seen").unlink(missing_ok=True)
    return [line.split()[0] for line in lines]


def resume(spec, **request):
    """`run --resume` in this process, which is much quicker. Gives the tally."""
    with closing(OpenCLMachine(())) as machine:
        assignment, graph, _ = open_batch(spec, Request(**request), machine)
        with (
            closing(LocalCrew(assignment, [machine], Options())) as crew,
            batch_run(assignment, graph, resume=True, machine=machine) as run,
        ):
            return run.run(crew)


def run_json(spec, *options, status=0, **how):
    result = cli("run", spec, "--json", *options, **how)
    assert result.returncode == status, result.stderr
    assert "Traceback" not in result.stderr
    return json.loads(result.stdout) | {"stderr": result.stderr}
