"""Chains of users' own kernels, fused and not."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

import numpy as np
import pyopencl as cl
import pyopencl.array as cl_array

from benchmarks.fusion import COPY
from benchmarks.harness import Bench, Case, Contender
from benchmarks.host_code import NEVER_SLOWER, UNTRANSFORMED, Arrays, Host, contenders

FOLDER = Path(__file__).parent


def pointwise(bench: Bench) -> Case:
    power = 27 if bench.on_gpu else 23
    title = f"8 pointwise kernels on 2^{power} floats"
    return _case(bench, title, "pointwise.toml", (1 << power,), _pointwise_by_hand, {UNTRANSFORMED: 7, COPY: 0.85})


def stencils(bench: Bench) -> Case:
    n = 8192 if bench.on_gpu else 2048
    title = f"3 stencil kernels on {n} x {n}"
    return _case(bench, title, "stencils.toml", (n, n), _stencils_by_hand, {UNTRANSFORMED: 2})


CASES = {"pointwise": pointwise, "stencils": stencils}


def _case(
    bench: Bench,
    title: str,
    spec: str,
    shape: tuple[int, ...],
    host_code: Callable[[Host], Callable[[], Arrays]],
    targets: dict[str, float],
) -> Case:
    x = cl_array.to_device(bench.queue, np.random.default_rng(0).random(shape, np.float32))
    copied = cl_array.empty_like(x)
    copy = Contender(lambda: cl.enqueue_copy(bench.queue, copied.data, x.data).wait(), compared=False)
    peers = contenders(bench, FOLDER / spec, {}, host_code, {"x": x}) | {COPY: copy}
    return Case(title, peers, targets if bench.on_gpu else NEVER_SLOWER, repeats=41 if bench.on_gpu else 11, rtol=0)


def _pointwise_by_hand(host: Host) -> Callable[[], Arrays]:
    n = host.arrays["x"].size
    kernels = [
        host.kernel("subtract_dark", "x", "t1", 0.05, n),
        host.kernel("amplify", "t1", "t2", 1.2, n),
        host.kernel("add_bias", "t2", "t1", 0.01, n),
        host.kernel("linearise", "t1", "t2", n),
        host.kernel("limit", "t2", "t1", 0.0, 1.0, n),
        host.kernel("contrast", "t1", "t2", n),
        host.kernel("cut_below", "t2", "t1", 0.02, n),
        host.kernel("invert", "t1", "y", n),
    ]
    return _in_a_row(host, kernels, (n,), (256,))


def _stencils_by_hand(host: Host) -> Callable[[], Arrays]:
    height, width = host.arrays["x"].shape
    kernels = [
        host.kernel("blur_rows", "x", "t1", width),
        host.kernel("blur_columns", "t1", "t2", width, height),
        host.kernel("laplacian", "t2", "y", width, height),
    ]
    return _in_a_row(host, kernels, (width, height), (64, 4))


def _in_a_row(
    host: Host, kernels: list[cl.Kernel], size: tuple[int, ...], gpu_group: tuple[int, ...]
) -> Callable[[], Arrays]:
    group = gpu_group if host.bench.on_gpu else None

    def run() -> Arrays:
        for kernel in kernels:
            cl.enqueue_nd_range_kernel(host.queue, kernel, size, group)
        return host.outputs("y")

    return run
