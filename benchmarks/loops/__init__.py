"""Loops of short launches, and of long ones, beside the best host code."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

import numpy as np
import pyopencl as cl

from benchmarks.harness import Bench, Case
from benchmarks.host_code import HOST_CODE, NEVER_SLOWER, Arrays, Host, as_int, contenders, setter
from benchmarks.loops.cuda_peers import CUDA_GRAPH, JAX, cuda_graph, jax_loop
from benchmarks.solver import MEASURE

FOLDER = Path(__file__).parent
TURNS = (("u", "v"), ("v", "u"))


def small_heat(bench: Bench) -> Case:
    return _heat(bench, 256, 10_000 if bench.on_gpu else 2_000, {HOST_CODE: 3, CUDA_GRAPH: 1})


def large_heat(bench: Bench) -> Case:
    n, steps = (8192, 200) if bench.on_gpu else (2048, 40)
    return _heat(bench, n, steps, {HOST_CODE: 2, CUDA_GRAPH: 2, JAX: 2})


def _heat(bench: Bench, n: int, steps: int, targets: dict[str, float]) -> Case:
    peers = contenders(bench, FOLDER / "heat.toml", {"n": n, "steps": steps}, _heat_by_hand)
    if bench.on_gpu:
        rows, columns = np.ogrid[:n, :n]
        start = np.where(abs(rows - n // 2) + abs(columns - n // 2) < n // 10, np.float32(100), np.float32(1))
        peers |= {CUDA_GRAPH: cuda_graph(bench, start, steps), JAX: jax_loop(bench, start, steps)}
    title = f"{steps:,} heat steps on {n} x {n}"
    return Case(title, peers, NEVER_SLOWER | (targets if bench.on_gpu else {}), repeats=5, rtol=0)


def converge(bench: Bench) -> Case:
    peers = contenders(bench, FOLDER / "converge.toml", {} if bench.on_gpu else {"tolerance": 0.02}, _converge_by_hand)
    title = "Heat steps on 256 x 256, testing convergence on every pass"
    return Case(title, peers, NEVER_SLOWER | ({HOST_CODE: 8} if bench.on_gpu else {}), repeats=5, rtol=0)


def one_group(bench: Bench) -> Case:
    steps = 100_000 if bench.on_gpu else 20_000
    peers = contenders(bench, FOLDER / "ring.toml", {"steps": steps}, _ring_by_hand)
    title = f"{steps:,} passes of one work-group, with a changing scalar"
    return Case(title, peers, NEVER_SLOWER | ({HOST_CODE: 50} if bench.on_gpu else {}), repeats=3, rtol=0)


CASES = {"heat": small_heat, "converge": converge, "large_heat": large_heat, "one_group": one_group}


def _plate_group(host: Host) -> tuple[int, int]:
    return (64, 4) if host.bench.on_gpu else (host.params["n"], 1)


def _heat_by_hand(host: Host) -> Callable[[], Arrays]:
    n, steps, queue, launch = host.params["n"], host.params["steps"], host.queue, cl.enqueue_nd_range_kernel
    kernels, size, group = [host.kernel("diffuse", *turn, n) for turn in TURNS], (n, n), _plate_group(host)

    def run() -> Arrays:
        host.restore("u")
        for step in range(steps):
            launch(queue, kernels[step & 1], size, group)
        return {"u": host.arrays["uv"[steps & 1]]}

    return run


def _converge_by_hand(host: Host) -> Callable[[], Arrays]:
    n, tolerance, queue, launch = host.params["n"], host.params["tolerance"], host.queue, cl.enqueue_nd_range_kernel
    changes, seen = cl.Buffer(host.bench.context, cl.mem_flags.READ_WRITE, 8), host.pinned(2, np.float32)
    program, passes = host.bench.build(MEASURE), []
    for parity, (src, dst) in enumerate(TURNS):
        measure = cl.Kernel(program, "measure")
        measure.set_args(host.arrays[src].data, host.arrays[dst].data, np.int32(n * n // 4), changes, np.int32(parity))
        passes.append((host.kernel("diffuse", src, dst, n), measure, host.arrays[dst]))
    size, group = (n, n), _plate_group(host)
    measurers = (min(n * n // 4, 256 * host.bench.target.compute_units),)

    def run() -> Arrays:
        host.restore("u")
        cl.enqueue_fill_buffer(queue, changes, np.uint32(0), 0, 8)
        parity = 0
        while True:
            diffuse, measure, result = passes[parity]
            launch(queue, diffuse, size, group)
            launch(queue, measure, measurers, (256,))
            cl.enqueue_copy(queue, seen, changes)
            if float(seen[parity]) < tolerance:
                return {"u": result}
            parity = 1 - parity

    return run


def _ring_by_hand(host: Host) -> Callable[[], Arrays]:
    n, steps, queue, launch = host.params["n"], host.params["steps"], host.queue, cl.enqueue_nd_range_kernel
    kernels, size = [host.kernel("warm", *turn, n, 0) for turn in TURNS], (n,)
    passes = [(kernel, setter(kernel, 3)) for kernel in kernels]

    def run() -> Arrays:
        host.restore("u")
        for step in range(steps):
            kernel, set_step = passes[step & 1]
            set_step(as_int(step))
            launch(queue, kernel, size, size)
        return {"u": host.arrays["uv"[steps & 1]]}

    return run
