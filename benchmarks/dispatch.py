"""Launching: overlap of independent chains, the choice of work-group size, and the cost of a launch."""

from __future__ import annotations

import struct
from collections.abc import Iterator

import numpy as np
import pyopencl as cl
import pyopencl.array as cl_array

from benchmarks.harness import PRODUCT, Bench, Case, Contender

SOURCE = """
kernel void churn(global float *x, int rounds) {
    float v = x[get_global_id(0)];
    for (int i = 0; i < rounds; i++) v = v * 0.999f + 1.0f;
    x[get_global_id(0)] = v;
}
kernel void scale(global const float *x, global float *y, float factor) {
    size_t i = get_global_id(0);
    y[i] = factor * x[i];
}
kernel void bump(global int *x, int step) { x[get_global_id(0)] += step; }
"""
KERNELS = f"[kernels.k]\nsource = '''{SOURCE}'''\n"
PLAIN, BY_HAND = "plain pyopencl", "best by hand"
NOT_SLOWER_ON_CPU = {PLAIN: 1 / 1.1}


def cases(bench: Bench) -> Iterator[Case]:
    yield chains(bench)
    yield awkward_range(bench)
    yield tiny_launches(bench, 10_000 if bench.on_gpu else 20_000)


def chains(bench: Bench) -> Case:
    size, links, rounds = 1024, 4, 300_000 if bench.on_gpu else 3_000
    starts = {f"x{n}": np.random.default_rng(n).random(size, np.float32) for n in range(8)}
    buffers = "".join(f"{name} = {{ input = true, output = true }}\n" for name in starts)
    task = f'[[tasks]]\nkernel = "churn"\nargs = ["{{}}", {rounds}]\nglobal = {size}\n'
    loaded = bench.load(f"{KERNELS}[buffers]\n{buffers}" + "".join(task.format(name) * links for name in starts))
    program, queue = bench.build(SOURCE), bench.queue
    memories = [cl.Buffer(bench.context, cl.mem_flags.READ_WRITE, 4 * size) for _ in starts]
    churn = cl.Kernel(program, "churn")

    def plain() -> list[np.ndarray]:
        results = [np.empty(size, np.float32) for _ in starts]
        for memory, start in zip(memories, starts.values(), strict=True):
            cl.enqueue_copy(queue, memory, start)
        for memory in memories:
            for _ in range(links):
                churn(queue, (size,), None, memory, np.int32(rounds))
        for memory, result in zip(memories, results, strict=True):
            cl.enqueue_copy(queue, result, memory)
        return results

    queues = [cl.CommandQueue(bench.context) for _ in starts]
    bound = [cl.Kernel(program, "churn") for _ in starts]
    for kernel, memory in zip(bound, memories, strict=True):
        kernel.set_args(memory, np.int32(rounds))

    def by_hand() -> list[np.ndarray]:
        results = [np.empty(size, np.float32) for _ in starts]
        for own, memory, kernel, start in zip(queues, memories, bound, starts.values(), strict=True):
            cl.enqueue_copy(own, memory, start)
            for _ in range(links):
                cl.enqueue_nd_range_kernel(own, kernel, (size,), (256,))
            own.flush()
        for own, memory, result in zip(queues, memories, results, strict=True):
            cl.enqueue_copy(own, result, memory)
        return results

    contenders = {
        PRODUCT: Contender(lambda: list(loaded.run(starts).values())),
        PLAIN: Contender(plain),
        BY_HAND: Contender(by_hand),
    }
    title = f"8 independent chains of {links} small, long-running kernels, transfers included"
    return Case(title, contenders, {PLAIN: 6} if bench.on_gpu else NOT_SLOWER_ON_CPU, repeats=15)


def awkward_range(bench: Bench) -> Case:
    size, queue = 100_000_007, bench.queue
    x = cl_array.to_device(queue, np.random.default_rng(0).random(size, np.float32))
    y = cl_array.empty_like(x)
    spec = """
        [buffers]
        x = { input = true }
        y = { like = "x", output = true }
        [[tasks]]
        kernel = "scale"
        args = { factor = 3 }
        global = "x.size"
    """
    loaded = bench.load(KERNELS + spec, on_queue=True)
    program = bench.build(SOURCE)
    scale, bound = cl.Kernel(program, "scale"), cl.Kernel(program, "scale")
    bound.set_args(x.data, y.data, np.float32(3))
    group = 256 if bench.on_gpu else 1024
    body = size // group * group

    def plain() -> cl_array.Array:
        scale(queue, (size,), None, x.data, y.data, np.float32(3))
        queue.finish()
        return y

    def by_hand() -> cl_array.Array:
        cl.enqueue_nd_range_kernel(queue, bound, (body,), (group,))
        cl.enqueue_nd_range_kernel(queue, bound, (size - body,), (size - body,), (body,))
        queue.finish()
        return y

    def product() -> cl_array.Array:
        result = loaded.run({"x": x}, to_host=False)["y"]
        queue.finish()
        return result

    runs = {PRODUCT: product, PLAIN: plain, BY_HAND: by_hand}
    contenders = {name: Contender(run, cl_array.Array.get) for name, run in runs.items()}
    title = f"A streaming kernel over {size:,} floats on the device, local left out"
    return Case(title, contenders, {PLAIN: 50} if bench.on_gpu else NOT_SLOWER_ON_CPU)


def tiny_launches(bench: Bench, count: int) -> Case:
    size, queue = 64, bench.queue
    spec = f"""
        [buffers]
        x = {{ dtype = "int32", shape = {size}, output = true }}
        [[tasks]]
        for = "step in range({count})"
        body = [{{ kernel = "bump", global = {size} }}]
    """
    loaded = bench.load(KERNELS + spec)
    program, memory = bench.build(SOURCE), cl.Buffer(bench.context, cl.mem_flags.READ_WRITE, 4 * size)
    bump, bound = cl.Kernel(program, "bump"), cl.Kernel(program, "bump")
    bound.set_arg(0, memory)

    def plain() -> np.ndarray:
        result = np.zeros(size, np.int32)
        cl.enqueue_copy(queue, memory, result)
        for step in range(count):
            bump(queue, (size,), None, memory, np.int32(step))
        cl.enqueue_copy(queue, result, memory)
        return result

    def by_hand() -> np.ndarray:
        result = np.zeros(size, np.int32)
        cl.enqueue_copy(queue, memory, result)
        set_bytes, pack, enqueue, sizes = (
            bound._set_arg_buf,
            struct.Struct("i").pack,
            cl.enqueue_nd_range_kernel,
            (size,),
        )
        for step in range(count):
            set_bytes(1, pack(step))
            enqueue(queue, bound, sizes, sizes)
        cl.enqueue_copy(queue, result, memory)
        return result

    contenders = {PRODUCT: Contender(lambda: loaded.run()["x"]), PLAIN: Contender(plain), BY_HAND: Contender(by_hand)}
    targets = {PLAIN: 1.0} | ({BY_HAND: 1 / 1.2} if bench.on_gpu else {})
    return Case(f"A loop of {count:,} tiny launches with a changing scalar", contenders, targets)
