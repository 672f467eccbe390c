"""Fused compute statements, beside separate kernels and beside other fusing compilers."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import pyopencl as cl
import pyopencl.array as cl_array

from benchmarks.dispatch import BY_HAND, SOURCE
from benchmarks.harness import PRODUCT, Bench, Case, Contender, optional

STAGES = [(1.0 + n / 16, 0.25 * (n + 1)) for n in range(8)]
COPY = "a device copy"
FUSERS = ("cupy.fuse", "jax.jit", "torch.compile")


class Call(NamedTuple):
    """Work on the device: `start` gives its result at once, and `wait` waits until that is ready."""

    start: Callable[[], Any]
    wait: Callable[[Any], object]
    fetch: Callable[[Any], Any] | None
    repeats: int | None = None

    def contender(self, calls: int) -> Contender:
        def run() -> Any:
            for _ in range(calls - 1):
                self.start()
            result = self.start()
            self.wait(result)
            return result

        return Contender(run, self.fetch or (lambda result: result), self.fetch is not None, self.repeats)


def cases(bench: Bench) -> Iterator[Case]:
    if bench.on_gpu:
        yield from stages_on_device(bench)
        yield from squared_distance(bench)
        yield from default_spec(bench)
    else:
        yield stages_from_host(bench)


def _alone_and_in_a_row(
    title: str, calls: Mapping[str, Call | None], targets: Mapping[str, float], rtol: float = 1e-5
) -> Iterator[Case]:
    """One call shows the latency, the host's share included. Calls in a row show what the device sustains."""
    for count, how in ((1, "one call"), (10, "10 calls in a row")):
        contenders = {name: call and call.contender(count) for name, call in calls.items()}
        yield Case(f"{title}: {how}", contenders, targets, repeats=41 if count == 1 else 11, rtol=rtol)


def _on_queue(bench: Bench, start: Callable[[], Any], compared: bool = True) -> Call:
    return Call(start, lambda _: bench.queue.finish(), cl_array.Array.get if compared else None)


def _staged_spec(stage: str) -> str:
    names = ["x", *(f"t{n}" for n in range(7)), "y"]
    tasks = [f'[[tasks]]\ncompute = "{names[n + 1]} = {stage.format(names[n], *STAGES[n])}"\n' for n in range(8)]
    return "[buffers]\nx = { input = true }\ny = { output = true }\n" + "".join(tasks)


def _fusers(bench: Bench, function: Callable[..., Any], arrays: list[np.ndarray]) -> dict[str, Call | None]:
    """`function` takes an array library and the arrays. Each peer has them on the GPU already."""
    peers: dict[str, Call | None] = dict.fromkeys(FUSERS)
    if cupy := bench.gpu_library("cupy"):
        on_cupy = [cupy.asarray(array) for array in arrays]
        fused = cupy.fuse(kernel_name="fused")(lambda *given: function(cupy, *given))
        peers["cupy.fuse"] = Call(
            lambda: fused(*on_cupy), lambda _: cupy.cuda.runtime.deviceSynchronize(), cupy.asnumpy
        )
    if jax := bench.gpu_library("jax"):
        on_jax = [jax.device_put(array) for array in arrays]
        jitted = jax.jit(lambda *given: function(jax.numpy, *given))
        peers["jax.jit"] = Call(lambda: jitted(*on_jax), lambda result: result.block_until_ready(), np.asarray)
    if torch := bench.gpu_library("torch"):
        on_torch = [torch.from_numpy(array).cuda() for array in arrays]
        compiled = torch.compile(lambda *given: function(torch, *given), dynamic=False)
        peers["torch.compile"] = Call(
            lambda: compiled(*on_torch), lambda _: torch.cuda.synchronize(), lambda result: result.cpu().numpy()
        )
    return peers


def _copy(bench: Bench, source: cl_array.Array) -> Call:
    """It reads and writes `source`'s size, which is as many bytes as the case has to move."""
    target = cl_array.empty_like(source)
    return _on_queue(bench, lambda: cl.enqueue_copy(bench.queue, target.data, source.data), compared=False)


def stages_on_device(bench: Bench) -> Iterator[Case]:
    size, queue = 1 << 27, bench.queue
    host = np.random.default_rng(0).random(size, np.float32)
    x = cl_array.to_device(queue, host)
    loaded = bench.load(_staged_spec("{} * {} + {}"), on_queue=True)
    source = """kernel void stage(global const float *x, global float *y, float a, float b) {
        y[get_global_id(0)] = x[get_global_id(0)] * a + b;
    }"""
    stage, spares = cl.Kernel(bench.build(source), "stage"), [cl_array.empty_like(x) for _ in range(2)]

    def plain() -> cl_array.Array:
        current = x
        for number, (a, b) in enumerate(STAGES):
            stage(queue, (size,), None, current.data, spares[number % 2].data, np.float32(a), np.float32(b))
            current = spares[number % 2]
        return current

    def staged(library: Any, value: Any) -> Any:
        for a, b in STAGES:
            value = value * a + b
        return value

    calls = {
        PRODUCT: _on_queue(bench, lambda: loaded.run({"x": x}, to_host=False)["y"]),
        "8 plain pyopencl kernels": _on_queue(bench, plain),
        COPY: _copy(bench, x),
        **_fusers(bench, staged, [host]),
    }
    targets = {"8 plain pyopencl kernels": 8, COPY: 0.9, **dict.fromkeys(FUSERS, 1.0)}
    return _alone_and_in_a_row("8 elementwise stages on 2^27 floats, on the device", calls, targets)


def squared_distance(bench: Bench) -> Iterator[Case]:
    from pyopencl.reduction import ReductionKernel

    hosts = [np.random.default_rng(seed).random(1 << 28, np.float32) for seed in (0, 1)]
    a, b = (cl_array.to_device(bench.queue, host) for host in hosts)
    spec = """
        [buffers]
        a = { input = true }
        b = { input = true }
        total = { output = true }
        [[tasks]]
        compute = "total = sum((a - b) * (a - b))"
    """
    loaded = bench.load(spec, on_queue=True)
    reduction = ReductionKernel(
        bench.context, np.float32, "0", "a + b", "(x[i] - y[i]) * (x[i] - y[i])", "float *x, float *y"
    )
    a.allocator = b.allocator = bench.pool
    calls = {
        PRODUCT: _on_queue(bench, lambda: loaded.run({"a": a, "b": b}, to_host=False)["total"]),
        "ReductionKernel": _on_queue(bench, lambda: reduction(a, b, queue=bench.queue)),
        COPY: _copy(bench, a),
        **_fusers(bench, lambda library, x, y: library.sum((x - y) * (x - y)), hosts),
    }
    if calls["cupy.fuse"]:
        calls["cupy.fuse"] = calls["cupy.fuse"]._replace(repeats=1)  # it takes hundreds of times as long
    targets = {COPY: 0.85, **dict.fromkeys([*FUSERS, "ReductionKernel"], 1.0)}
    # Not every peer adds up as accurately as NumPy does.
    return _alone_and_in_a_row("sum((a - b) * (a - b)) on 2^28 floats, on the device", calls, targets, rtol=1e-2)


def default_spec(bench: Bench) -> Iterator[Case]:
    size, queue = 1 << 28, bench.queue
    x = cl_array.to_device(queue, np.random.default_rng(0).random(size, np.float32))
    y = cl_array.empty_like(x)
    spec = f"""
        kernels.k.source = '''{SOURCE}'''
        [buffers]
        x = {{ input = true }}
        y = {{ like = "x", output = true }}
        [[tasks]]
        kernel = "scale"
        args = {{ factor = 3 }}
        global = "x.size"
    """
    loaded = bench.load(spec, on_queue=True)
    scale = cl.Kernel(bench.build(SOURCE), "scale")
    scale.set_args(x.data, y.data, np.float32(3))

    def launch(group: int) -> Call:
        def start() -> cl_array.Array:
            cl.enqueue_nd_range_kernel(queue, scale, (size,), (group,))
            return y

        return _on_queue(bench, start)

    groups = {f"{BY_HAND}, local {group}": launch(group) for group in (256, 512, 1024)}
    calls = {PRODUCT: _on_queue(bench, lambda: loaded.run({"x": x}, to_host=False)["y"]), **groups}
    title = "A user's streaming kernel on 2^28 floats in a default spec, with no access"
    return _alone_and_in_a_row(title, calls, dict.fromkeys(groups, 1 / 1.05))


def stages_from_host(bench: Bench) -> Case:
    x = np.random.default_rng(0).random(1 << 24, np.float32)
    loaded = bench.load(_staged_spec("sqrt({} * {} + {})"))

    def with_numpy() -> np.ndarray:
        value = x
        for a, b in STAGES:
            value = np.sqrt(value * a + b)
        return value

    formula, names = "x", {"x": x}
    for n, (a, b) in enumerate(STAGES):
        formula, names = f"sqrt({formula} * a{n} + b{n})", names | {f"a{n}": np.float32(a), f"b{n}": np.float32(b)}
    numexpr = optional("numexpr")
    contenders = {
        PRODUCT: Contender(lambda: loaded.run({"x": x})["y"]),
        "NumPy": Contender(with_numpy),
        "numexpr": numexpr and Contender(lambda: numexpr.evaluate(formula, names)),
    }
    title = "8 stages with a square root each on 2^24 floats, host array in and out"
    return Case(title, contenders, {"NumPy": 3, "numexpr": 1}, repeats=11)
