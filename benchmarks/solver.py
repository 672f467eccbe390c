"""Jacobi iteration until it has converged, tested after every pass."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import pyopencl as cl
import pyopencl.array as cl_array

from benchmarks.dispatch import BY_HAND, NOT_SLOWER_ON_CPU, PLAIN
from benchmarks.harness import PRODUCT, ROOT, Bench, Case, Contender

# What a careful person would write around the same diffuse kernel: one launch that measures the change.
MEASURE = """
kernel void measure(global const float4 *u, global const float4 *v, int count, global uint *changes, int pass) {
    local float best[256];
    float4 most = 0;
    for (int i = get_global_id(0); i < count; i += get_global_size(0)) most = fmax(most, fabs(v[i] - u[i]));
    int lane = get_local_id(0);
    best[lane] = fmax(fmax(most.x, most.y), fmax(most.z, most.w));
    for (int reach = 128; reach > 0; reach /= 2) {
        barrier(CLK_LOCAL_MEM_FENCE);
        if (lane < reach) best[lane] = fmax(best[lane], best[lane + reach]);
    }
    if (lane == 0) atomic_max(changes + pass % 2, as_uint(best[0]));
    if (get_global_id(0) == 0) changes[1 - pass % 2] = 0;
}
"""


def cases(bench: Bench) -> Iterator[Case]:
    from pyopencl.reduction import ReductionKernel

    n, tolerance, queue = (4096, 0.02, bench.queue) if bench.on_gpu else (1024, 0.2, bench.queue)
    source = (ROOT / "kernels" / "heat.cl").read_text()
    rows, columns = np.ogrid[:n, :n]
    start = cl_array.to_device(queue, np.where(np.hypot(rows - n / 2, columns - n / 2) < n / 12, 100, 0).astype("f4"))
    spec = f"""
        params.n = {n}
        kernels.heat.source = '''{source}'''
        [buffers]
        u = {{ input = true, output = true }}
        v = {{ like = "u" }}
        [[tasks]]
        for = "step in range(1000000)"
        until = "change[0] < {tolerance}"
        body = [
            {{ kernel = "diffuse", args = {{ src = "u", dst = "v" }}, global = ["n", "n"] }},
            {{ compute = "change = max(abs(v - u))" }},
            {{ swap = ["u", "v"] }},
        ]
    """
    loaded = bench.load(spec, on_queue=True)
    program, plates = bench.build(source + MEASURE), [cl_array.empty_like(start) for _ in range(2)]
    diffuse = cl.Kernel(program, "diffuse")
    largest_change = ReductionKernel(
        bench.context, np.float32, "0", "fmax(a, b)", "fabs(y[i] - x[i])", "float *x, float *y"
    )

    def plain() -> cl_array.Array:
        u, v = plates
        cl.enqueue_copy(queue, u.data, start.data)
        while True:
            diffuse(queue, (n, n), None, u.data, v.data, np.int32(n))
            change = float(largest_change(u, v, queue=queue, allocator=bench.pool).get())
            u, v = v, u
            if change < tolerance:
                return u

    changes = cl.Buffer(bench.context, cl.mem_flags.READ_WRITE, 8)
    pinned = cl.Buffer(bench.context, cl.mem_flags.READ_WRITE | cl.mem_flags.ALLOC_HOST_PTR, 8)
    seen = cl.enqueue_map_buffer(queue, pinned, cl.map_flags.READ | cl.map_flags.WRITE, 0, (2,), np.float32)[0]
    passes = []
    for parity, (u, v) in enumerate((plates, plates[::-1])):
        passes.append((cl.Kernel(program, "diffuse"), cl.Kernel(program, "measure"), v))
        passes[-1][0].set_args(u.data, v.data, np.int32(n))
        passes[-1][1].set_args(u.data, v.data, np.int32(n * n // 4), changes, np.int32(parity))
    measurers = (256 * 8 * bench.target.compute_units,)

    def by_hand() -> cl_array.Array:
        cl.enqueue_copy(queue, plates[0].data, start.data)
        cl.enqueue_fill_buffer(queue, changes, np.uint32(0), 0, 8)
        parity = 0
        while True:
            step, measure, result = passes[parity]
            cl.enqueue_nd_range_kernel(queue, step, (n, n), (64, 4) if bench.on_gpu else (n, 1))
            cl.enqueue_nd_range_kernel(queue, measure, measurers, (256,))
            cl.enqueue_copy(queue, seen, changes)
            if float(seen[parity]) < tolerance:
                return result
            parity = 1 - parity

    def product() -> cl_array.Array:
        result = loaded.run({"u": start}, to_host=False)["u"]
        queue.finish()
        return result

    runs = {PRODUCT: product, PLAIN: plain, BY_HAND: by_hand}
    contenders = {name: Contender(run, cl_array.Array.get) for name, run in runs.items()}
    targets = {PLAIN: 1.5, BY_HAND: 1.0} if bench.on_gpu else NOT_SLOWER_ON_CPU
    yield Case(f"Jacobi on {n} x {n} until converged, on the device", contenders, targets, repeats=5, atol=1e-4)
