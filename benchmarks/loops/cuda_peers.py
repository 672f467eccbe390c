"""Heat steps as a CUDA graph and in JAX. Each sets up in its first run, which is not timed and may fail by itself."""

from __future__ import annotations

from functools import cache
from typing import Any

import numpy as np

from benchmarks.harness import Bench, Contender

CUDA_GRAPH, JAX = "CUDA graph", "JAX"
ROUNDING = 0.01  # of temperatures up to 100: these compilers may add in another order
MOST_NODES = 1000

DIFFUSE = """
extern "C" __global__ void diffuse(const float *src, float *dst, int n)
{
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    int at = y * n + x;
    if (x == 0 || y == 0 || x == n - 1 || y == n - 1)
        dst[at] = src[at];
    else
        dst[at] = 0.2f * (src[at] + src[at - 1] + src[at + 1] + src[at - n] + src[at + n]);
}
"""


def cuda_graph(bench: Bench, start: np.ndarray, steps: int) -> Contender | None:
    if not (cupy := bench.gpu_library("cupy")):
        return None
    n, nodes = len(start), min(steps, MOST_NODES)
    assert steps % nodes == 0 and nodes % 2 == 0 and n % 64 == 0

    @cache
    def captured() -> tuple[Any, ...]:
        first = cupy.asarray(start)
        u, v = first.copy(), first.copy()
        diffuse, grid, block = cupy.RawKernel(DIFFUSE, "diffuse"), (n // 64, n // 4), (64, 4)
        diffuse(grid, block, (u, v, np.int32(n)))  # nothing may be compiled or loaded during the capture
        cupy.cuda.runtime.deviceSynchronize()
        stream = cupy.cuda.Stream(non_blocking=True)
        with stream:
            stream.begin_capture()
            for _ in range(nodes // 2):
                diffuse(grid, block, (u, v, np.int32(n)))
                diffuse(grid, block, (v, u, np.int32(n)))
            graph = stream.end_capture()
        return graph, stream, first, u, v, diffuse  # the graph does not keep its memory or its module alive

    def run() -> Any:
        graph, stream, first, u, *_ = captured()
        with stream:
            cupy.copyto(u, first)
            for _ in range(steps // nodes):
                graph.launch(stream)
        stream.synchronize()
        return u

    return Contender(run, lambda u: [cupy.asnumpy(u)], atol=ROUNDING)


def jax_loop(bench: Bench, start: np.ndarray, steps: int) -> Contender | None:
    if not (jax := bench.gpu_library("jax")):
        return None

    def step(u: Any) -> Any:
        """Whole-array operations, which XLA fuses into one kernel."""
        rows, columns = (jax.lax.broadcasted_iota(np.int32, u.shape, axis) for axis in (0, 1))
        inside = (rows > 0) & (columns > 0) & (rows < len(u) - 1) & (columns < len(u) - 1)
        wide = jax.numpy.pad(u, 1)
        total = u + wide[1:-1, :-2] + wide[1:-1, 2:] + wide[:-2, 1:-1] + wide[2:, 1:-1]
        return jax.numpy.where(inside, np.float32(0.2) * total, u)

    @cache
    def compiled() -> tuple[Any, Any]:
        assert jax.default_backend() == "gpu", "this JAX would run on the CPU"
        # Two steps a pass let XLA alternate between two buffers, where one step would need a copy.
        loop = jax.jit(lambda u: jax.lax.fori_loop(0, steps // 2, lambda _, plate: step(step(plate)), u))
        return loop, jax.device_put(start)

    def run() -> Any:
        loop, first = compiled()
        return loop(first).block_until_ready()

    return Contender(run, lambda u: [np.asarray(u)], atol=ROUNDING)
