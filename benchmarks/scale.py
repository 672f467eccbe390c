"""python -m benchmarks.scale [CASE ...]: time and peak memory of `pipeline run`, at a size and at ten times that."""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.batches import SPEC
from benchmarks.tiles import LABELS

LIMIT = ["--memory-limit", "256MiB"]
BUMP = 'kernels.k.source = "kernel void bump(global int *x) { x[0] += 1; }"\n'


def chain(folder: Path, count: int) -> str:
    task = '[[tasks]]\nkernel = "bump"\nglobal = 1\n'
    return BUMP + 'buffers.x = { dtype = "int32", shape = 1, output = true }\n' + task * count


def join(folder: Path, count: int) -> str:
    buffers = "".join(f'b{n} = {{ dtype = "int32", shape = 1 }}\n' for n in range(count))
    tasks = "".join(f'[[tasks]]\nname = "t{n}"\nkernel = "bump"\nargs = ["b{n}"]\nglobal = 1\n' for n in range(count))
    last = f'[[tasks]]\nkernel = "bump"\nglobal = 1\nafter = {[f"t{n}" for n in range(count)]}\n'
    return f'{BUMP}[buffers]\nx = {{ dtype = "int32", shape = 1, output = true }}\n{buffers}{tasks}{last}'


def loop(folder: Path, count: int) -> str:
    task = f'[[tasks]]\nfor = "t in range({count})"\nbody = [{{ kernel = "bump", global = 1 }}]\n'
    return BUMP + 'buffers.x = { dtype = "int32", shape = 1, output = true }\n' + task


def batch(folder: Path, count: int) -> str:
    (folder / "frames").mkdir()
    for name in ("dark", *(f"frames/{n}" for n in range(count))):
        np.save(folder / f"{name}.npy", np.ones((1024, 1024), np.uint16))
    return SPEC


def volume(folder: Path, count: int) -> str:
    """It is run with a memory limit."""
    plane = np.zeros((1024, 1024), "float32")
    plane[100:200, ::50] = 1000
    np.save(folder / "volume.npy", np.broadcast_to(plane, (count, 1024, 1024)))
    return LABELS


def main() -> None:
    cases = {
        "loop passes": (loop, 100_000),
        "frames": (batch, 50),
        "planes": (volume, 128),
        "joined tasks": (join, 4_000),
        "chained tasks": (chain, 10_000),
    }
    for name in sys.argv[1:] or cases:
        write, size = cases[name]
        for count in (size, 10 * size):
            with tempfile.TemporaryDirectory() as folder:
                spec = Path(folder, "spec.toml")
                spec.write_text(write(Path(folder), count))
                started = time.perf_counter()
                child = subprocess.Popen(
                    [sys.executable, "-m", "pipeline", "run", spec, "--json", *LIMIT * (write is volume)],
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                )
                _, status, usage = os.wait4(child.pid, 0)
                if status:
                    sys.exit(f"{count:,} {name}: the run failed")
                print(
                    f"{count:>10,} {name:<14} {time.perf_counter() - started:6.1f} s {usage.ru_maxrss / 1024:6.0f} MiB",
                    flush=True,
                )


if __name__ == "__main__":
    main()
