"""Reductions along axes with their data on the device, beside CuPy and a copy on a GPU and beside NumPy on a CPU."""

from __future__ import annotations

from functools import partial
from math import prod
from typing import Any

import numpy as np
import pyopencl as cl
import pyopencl.array as cl_array

from benchmarks.harness import PRODUCT, Bench, Case, Contender

COPY = "a copy of half as much"  # it reads and writes, so it moves as many bytes as a reduction reads
FUNCTIONS = ("sum", "max", "std", "mean", "argmax")


def _case(expression: str, shape: tuple[int, ...], bench: Bench, has_target: bool = False) -> Case:
    """A size of 0 is the side of the volume, and -1 takes up the rest of its elements."""
    side = 512 if bench.on_gpu else 256
    sizes = [size or side for size in shape]
    sizes = [side**3 // -prod(sizes) if size < 0 else size for size in sizes]
    a = np.random.default_rng(0).random(sizes, np.float32)
    tasks = f'tasks = [{{ compute = "r = {expression}" }}]'
    contenders: dict[str, Contender | None] = {PRODUCT: bench.on_device(tasks, {"a": a}, "r")}
    targets = {"NumPy": 0.5}
    if bench.on_gpu:
        contenders |= {"CuPy": _cupy(bench, expression, a), COPY: _copy(bench, cl_array.to_device(bench.queue, a))}
        targets = ({"CuPy": 1} | ({} if "std" in expression else {COPY: 0.8})) if has_target else {}
    else:
        contenders["NumPy"] = Contender(partial(_evaluate, expression, np, a))
    # NumPy adds along an outer axis one by one, which loses this much over millions of rows.
    rtol = 1e-4 if max(sizes[:-1]) < 100_000 else 2e-2
    title = f"{expression}, {' x '.join(map(str, sizes))} float32"
    return Case(title, contenders, targets, repeats=21 if bench.on_gpu else 3, rtol=rtol, atol=1e-5)


def _evaluate(expression: str, library: Any, a: Any) -> Any:
    return eval(expression, {name: getattr(library, name) for name in FUNCTIONS}, {"a": a})


def _cupy(bench: Bench, expression: str, a: np.ndarray) -> Contender | None:
    cupy = bench.gpu_library("cupy")
    if cupy is None:
        return None
    on_device = cupy.asarray(a)

    def run() -> Any:
        result = _evaluate(expression, cupy, on_device)
        cupy.cuda.runtime.deviceSynchronize()
        return result

    return Contender(run, cupy.asnumpy)


def _copy(bench: Bench, source: cl_array.Array) -> Contender:
    half = source.nbytes // 2
    target = cl.Buffer(bench.context, cl.mem_flags.READ_WRITE, half)
    return Contender(lambda: cl.enqueue_copy(bench.queue, target, source.data, byte_count=half).wait(), compared=False)


VOLUME = (0, 0, 0)
CASES = {
    **{
        f"{name}{axis}": partial(_case, f"{name}(a, axis={axis})", VOLUME, has_target=True)
        for name in ("sum", "max", "std")
        for axis in range(3)
    },
    "argmax0": partial(_case, "argmax(a, axis=0)", VOLUME),
    "argmax2": partial(_case, "argmax(a, axis=2)", VOLUME),
    "two_axes": partial(_case, "sum(a, axis=(0, 2))", VOLUME),
    "short_rows": partial(_case, "sum(a, axis=1)", (-1, 16)),
    "long_rows": partial(_case, "sum(a, axis=1)", (4, -1)),
    "few_columns": partial(_case, "sum(a, axis=0)", (-1, 16)),
    "prime_columns": partial(_case, "sum(a, axis=0)", (-1, 4099)),
    "channels": partial(_case, "mean(a, axis=-1)", (-1, 3)),
    "strided": partial(_case, "sum(a[..., ::2], axis=2)", VOLUME),
    "centred": partial(_case, "a - mean(a, axis=-1, keepdims=True)", VOLUME),
}
