"""A spec that takes several sweeps and a join, for the tests of tiled runs on the command line."""

import json
import os

import numpy as np
from scipy import ndimage
from support import cli_in_process, write_spec

LIMIT = ("--memory-limit", "1MiB")
SPEC = """
    params.gain = 2
    [buffers]
    volume = { input = "volume.npy" }
    luck = { dtype = "int32", shape = [2], output = "out/luck.npy" }
    result = { like = "volume", output = "out/result.SUFFIX" }
    [[tasks]]
    python = "spy.py:draw"
    args = { luck = "luck" }
    writes = ["luck"]
    [[tasks]]
    let = { offset = "luck[0]" }
    [[tasks]]
    use = "std:maximum"
    args = { src = "volume", dst = "spread" }
    [[tasks]]
    compute = "top = max(spread)"
    [[tasks]]
    python = "spy.py:between"
    args = { luck = "luck", top = "top" }
    [[tasks]]
    compute = "result = (top - spread) * gain + offset + luck[1]"
"""
# Its numbers differ from run to run. The file "then" has what is to happen between the two sweeps, once.
SPY = """
    import os, random, signal, time
    from pathlib import Path

    HOME = Path({home!r})

    def draw(luck):
        with open(HOME / "draws", "a") as draws:
            print(os.getpid(), file=draws)
        luck[:] = random.SystemRandom().sample(range(10**6), 2)

    def between(luck, top):
        if (HOME / "then").exists():
            statement = (HOME / "then").read_text()
            (HOME / "then").unlink()
            exec(statement)
"""


def make_project(folder, suffix="npy", shape=(14, 96, 128), seed=0):
    folder.mkdir(exist_ok=True)
    np.save(folder / "volume.npy", np.random.default_rng(seed).integers(0, 10**6, shape, "int32"))
    return write_spec(folder, SPEC.replace("SUFFIX", suffix), {"spy.py": SPY.format(home=str(folder))})


def read(path):
    if path.suffix == ".zarr":
        import zarr

        return zarr.open_array(path, mode="r")[...]
    return np.load(path)


def assert_right(folder, suffix="npy", is_tidy=True):
    spread = ndimage.maximum_filter(np.load(folder / "volume.npy"), 3)
    expected = (spread.max() - spread) * 2 + np.load(folder / "out/luck.npy").sum()
    np.testing.assert_array_equal(read(folder / f"out/result.{suffix}"), expected)
    found = sorted(os.listdir(folder / "out"))
    assert not is_tidy or found == ["luck.npy", f"result.{suffix}"], found


def draws(folder):
    return len((folder / "draws").read_text().splitlines())


def record_of(folder):
    return next(folder.glob("out/.*.tiles/record.jsonl"), None)


def run_here(spec, *options, status=0):
    """In this process, which is much quicker. Gives the JSON, with what was said."""
    done = cli_in_process(list(map(str, ["run", spec, "--json", *options])), spec.parent)
    assert done.returncode == status, done.stderr
    assert "Traceback" not in done.stderr or "python-failed" in done.stderr
    return json.loads(done.stdout or "{}") | {"said": done.stderr}
