"""A tiled matrix product after `pipeline tune`, beside the best that an exhaustive search by hand finds."""

from __future__ import annotations

import itertools
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import pyopencl as cl
import pyopencl.array as cla

from benchmarks.harness import PRODUCT, ROOT, Bench, Case, Contender

# A work-group makes a TILE x TILE block of the product, and each work-item ROWS elements of one column of it.
SOURCE = """
kernel void product(global const float *a, global const float *b, global float *c, int n)
{
    local float left[TILE][TILE], right[TILE][TILE];
    int x = get_local_id(0), y = get_local_id(1) * ROWS;
    int column = get_global_id(0), row = get_global_id(1) * ROWS;
    float sums[ROWS] = {0};
    for (int start = 0; start < n; start += TILE) {
        for (int r = 0; r < ROWS; r++) {
            left[y + r][x] = a[(row + r) * n + start + x];
            right[y + r][x] = b[(start + y + r) * n + column];
        }
        barrier(CLK_LOCAL_MEM_FENCE);
        for (int k = 0; k < TILE; k++)
            for (int r = 0; r < ROWS; r++)
                sums[r] += left[y + r][k] * right[k][x];
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    for (int r = 0; r < ROWS; r++)
        c[(row + r) * n + column] = sums[r];
}
"""
SPEC = """
[params]
n = {n}
tile = 8
rows = 1

[kernels.matrices]
source = '''{source}'''
defines = {{ TILE = "{{tile}}", ROWS = "{{rows}}" }}

[buffers]
a = {{ dtype = "float32", shape = ["n", "n"], input = true }}
b = {{ like = "a", input = true }}
c = {{ like = "a", output = true }}

[[tasks]]
kernel = "product"
global = ["n", "n // rows"]
local = ["tile", "tile // rows"]
access = {{ c = "write" }}
"""
TILES, ROWS = (8, 16, 32, 64), (1, 2, 4, 8)


def cases(bench: Bench) -> Iterator[Case]:
    n = 4096 if bench.on_gpu else 256
    spec = bench.spec(SPEC.format(n=n, source=SOURCE), "product.toml")
    grid = [f"--param={name}={','.join(map(str, values))}" for name, values in (("tile", TILES), ("rows", ROWS))]
    limit = 20 if bench.on_gpu else 180  # PoCL takes seconds to compile each candidate
    command = [sys.executable, "-m", "pipeline", "tune", str(spec), *grid, f"--time-limit={limit}"]
    subprocess.run([*command, "--device", bench.device], check=True, cwd=ROOT, stdout=sys.stderr)

    generator = np.random.default_rng(0)
    a, b = (cla.to_device(bench.queue, generator.random((n, n), np.float32)) for _ in range(2))
    by_hand = _by_hand(bench, a, b)
    best = _fastest(by_hand)

    def fetch(c: Any) -> Any:
        return c.get()

    with bench.load(spec, on_queue=True) as loaded:

        def run() -> Any:
            c = loaded.run({"a": a, "b": b}, to_host=False)["c"]
            bench.queue.finish()
            return c

        yield Case(
            f"a tiled product of {n} x {n} matrices after tune (by hand, tile {best[0]} and rows {best[1]} win)",
            {
                PRODUCT: Contender(run, fetch),
                "exhaustive search": Contender(by_hand[best], fetch),
                "untuned": Contender(by_hand[8, 1], fetch, repeats=3),
            },
            {"exhaustive search": 1 / 1.05},
            repeats=15,
            rtol=1e-4,
        )


def _by_hand(bench: Bench, a: Any, b: Any) -> dict[tuple[int, int], Callable[[], Any]]:
    """A function for each tile and rows that the device accepts."""
    n, c = a.shape[0], cla.empty_like(a)

    def prepare(tile: int, rows: int) -> Callable[[], Any]:
        kernel = cl.Kernel(bench.build(f"#define TILE {tile}\n#define ROWS {rows}\n{SOURCE}"), "product")
        kernel.set_args(a.data, b.data, c.data, np.int32(n))

        def run() -> Any:
            cl.enqueue_nd_range_kernel(bench.queue, kernel, (n, n // rows), (tile, tile // rows))
            bench.queue.finish()
            return c

        return run

    with ThreadPoolExecutor(8) as pool:
        building = {choice: pool.submit(prepare, *choice) for choice in itertools.product(TILES, ROWS)}
    runs = {}
    for choice, built in building.items():
        try:
            built.result()()
        except cl.Error:
            continue
        runs[choice] = built.result()
    return runs


def _fastest(runs: dict[tuple[int, int], Callable[[], Any]]) -> tuple[int, int]:
    times: dict[tuple[int, int], list[float]] = {choice: [] for choice in runs}
    for _ in range(5):
        for choice, run in runs.items():
            started = time.perf_counter()
            run()
            times[choice].append(time.perf_counter() - started)
    return min(times, key=lambda choice: statistics.median(times[choice]))
