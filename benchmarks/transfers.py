"""A large file from the page cache to the device."""

from __future__ import annotations

import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyopencl as cl

from benchmarks.dispatch import BY_HAND, NOT_SLOWER_ON_CPU, PLAIN
from benchmarks.harness import PRODUCT, Bench, Case, Contender

# Every contender samples what arrived, so that the results can be compared.
SOURCE = (
    "kernel void sample(global const float *x, global float *y) { y[get_global_id(0)] = x[get_global_id(0) * 4099]; }"
)
SIZE = 1 << 28
SAMPLES = SIZE // 4099
CHUNK = 8 << 20


def cases(bench: Bench) -> Iterator[Case]:
    path, queue = bench.folder / "large.npy", bench.queue
    np.save(path, np.random.default_rng(0).random(SIZE, np.float32))
    loaded = bench.load(f"""
        kernels.k.source = "{SOURCE}"
        [buffers]
        x = {{ input = "large.npy" }}
        y = {{ dtype = "float32", shape = {SAMPLES}, output = true }}
        [[tasks]]
        kernel = "sample"
        global = {SAMPLES}
    """)
    sample = cl.Kernel(bench.build(SOURCE), "sample")
    x, y = (cl.Buffer(bench.context, cl.mem_flags.READ_WRITE, 4 * size) for size in (SIZE, SAMPLES))
    header = path.stat().st_size - 4 * SIZE

    def product() -> np.ndarray:
        os.utime(path)  # or the loaded pipeline would know that the device already has this file
        return loaded.run()["y"]

    def sampled() -> np.ndarray:
        result = np.empty(SAMPLES, np.float32)
        sample(queue, (SAMPLES,), None, x, y)
        cl.enqueue_copy(queue, result, y)
        return result

    def plain() -> np.ndarray:
        cl.enqueue_copy(queue, x, np.load(path))
        return sampled()

    def mapped(memory: cl.Buffer, nbytes: int) -> np.ndarray:
        return cl.enqueue_map_buffer(queue, memory, cl.map_flags.WRITE, 0, (nbytes,), np.uint8)[0]

    threads = min(8, os.cpu_count() or 1)
    flags = cl.mem_flags.READ_WRITE | cl.mem_flags.ALLOC_HOST_PTR
    stages = [
        (cl.CommandQueue(bench.context), mapped(cl.Buffer(bench.context, flags, CHUNK), CHUNK)) for _ in range(threads)
    ]

    def by_hand() -> np.ndarray:
        whole = None if bench.on_gpu else mapped(x, 4 * SIZE)

        def send(thread: int) -> None:
            own, stage = stages[thread]
            for start in range(thread * CHUNK, 4 * SIZE, threads * CHUNK):
                os.preadv(file.fileno(), [stage if whole is None else whole[start : start + CHUNK]], header + start)
                if whole is None:
                    cl.enqueue_copy(own, x, stage, dst_offset=start)

        with path.open("rb") as file, ThreadPoolExecutor(threads) as pool:
            list(pool.map(send, range(threads)))
        if whole is not None:
            whole.base.release(queue)
        return sampled()

    contenders = {PRODUCT: Contender(product), PLAIN: Contender(plain), BY_HAND: Contender(by_hand)}
    targets = {PLAIN: 4} if bench.on_gpu else NOT_SLOWER_ON_CPU
    yield Case("A 1 GiB .npy in the page cache, to the device", contenders, targets, repeats=5)
    path.unlink()
