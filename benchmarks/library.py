"""The standard library with its data on the device, beside CuPy on a GPU and beside SciPy and NumPy on a CPU."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyopencl.array as cl_array

from benchmarks.harness import PRODUCT, Bench, Case, Contender, optional
from benchmarks.segmentation import tiled_coins

NO_SLOWER = ("gaussian", "median", "label")


@dataclass
class Step:
    """`peer` takes an array library, its ndimage module and the inputs."""

    name: str
    about: str
    inputs: dict[str, np.ndarray]
    peer: Callable[..., Any]
    params: dict[str, int] = field(default_factory=dict)
    atol: float = 0.0


def cases(bench: Bench) -> Iterator[Case]:
    for step in steps(8192 if bench.on_gpu else 1024):
        args = {name: f'"{name}"' for name in [*step.inputs, "dst"]} | step.params
        spec = "[buffers]\ndst = { output = true }\n" + "".join(
            f"{name} = {{ input = true }}\n" for name in step.inputs
        )
        spec += f'[[tasks]]\nuse = "std:{step.name}"\n' + "".join(f"args.{key} = {args[key]}\n" for key in args)
        with bench.load(spec, on_queue=True) as loaded:
            peer_name, peer = _peer(bench, step)
            src = step.inputs["src"]
            yield Case(
                f"std:{step.name}, {step.about}, {' x '.join(map(str, src.shape))} {src.dtype}",
                {PRODUCT: _product(bench, loaded, step), peer_name: peer},
                {peer_name: 1} if bench.on_gpu and step.name in NO_SLOWER else {},
                repeats=11 if bench.on_gpu else 3,
                rtol=0,
                atol=step.atol,
            )


def steps(side: int) -> Iterator[Step]:
    generator = np.random.default_rng(0)
    noise = generator.random((side, side), np.float32)
    coins = tiled_coins(side)
    floats, photo = {"src": noise}, {"src": coins}
    for sigma in (2, 8):
        yield _filter("gaussian", floats, "sigma", sigma, atol=1e-5)
    for inputs, size in ((floats, 3), (floats, 5), (floats, 9), (photo, 3)):
        yield _filter("median", inputs, "size", size)
    for about, mask in (("coins", coins > 120), ("noise", noise < 0.6)):
        yield Step("label", about, {"src": mask}, lambda xp, ndimage, src: ndimage.label(src)[0])
    yield _filter("minimum", floats, "size", 3)
    yield _filter("maximum", floats, "size", 81)
    yield Step("sobel", "last axis", floats, lambda xp, ndimage, src: ndimage.sobel(src), atol=1e-5)
    weighted = floats | {"weights": generator.random((7, 7), np.float32)}
    yield Step("convolve", "7 x 7", weighted, lambda xp, ndimage, *arrays: ndimage.convolve(*arrays), atol=1e-4)
    yield Step("histogram", "256 bins", photo, lambda xp, ndimage, src: xp.histogram(src, 256)[0], {"bins": 256})
    yield Step("transpose", "2-D", floats, lambda xp, ndimage, src: xp.ascontiguousarray(src.T))


def _filter(name: str, inputs: dict[str, np.ndarray], param: str, value: int, atol: float = 0.0) -> Step:
    def peer(xp: Any, ndimage: Any, src: Any) -> Any:
        return getattr(ndimage, f"{name}_filter")(src, value)

    return Step(name, f"{param} {value}", inputs, peer, {param: value}, atol)


def _product(bench: Bench, loaded: Any, step: Step) -> Contender:
    inputs = {name: cl_array.to_device(bench.queue, array) for name, array in step.inputs.items()}

    def run() -> Any:
        result = loaded.run(inputs, to_host=False)["dst"]
        bench.queue.finish()
        return result

    return Contender(run, lambda result: result.get())


def _peer(bench: Bench, step: Step) -> tuple[str, Contender | None]:
    if not bench.on_gpu:
        ndimage = optional("scipy.ndimage")
        return "SciPy or NumPy", ndimage and Contender(lambda: step.peer(np, ndimage, *step.inputs.values()))
    cupy = bench.gpu_library("cupy")
    if cupy is None:
        return "CuPy", None
    ndimage, arrays = optional("cupyx.scipy.ndimage"), [cupy.asarray(array) for array in step.inputs.values()]

    def run() -> Any:
        result = step.peer(cupy, ndimage, *arrays)
        cupy.cuda.runtime.deviceSynchronize()
        return result

    return "CuPy", Contender(run, cupy.asnumpy)
