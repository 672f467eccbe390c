"""The library's steps on objects, with their data on the device, and the whole job of splitting touching nuclei."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
import pyopencl.array as cl_array

from benchmarks.harness import PRODUCT, Bench, Case, Contender, optional

SIGMA = 1.5
PEER = "SciPy and scikit-image"
COLUMNS = ("label", "area", "centroid", "bbox", "intensity_mean", "intensity_min", "intensity_max", "intensity_std")
NUCLEI = f"""
    tasks = [
      {{ use = "std:gaussian", args = {{ src = "stack", dst = "soft", sigma = {SIGMA} }} }},
      {{ use = "std:otsu", args = {{ src = "soft", dst = "threshold" }} }},
      {{ compute = "mask = soft > threshold[0]" }},
      {{ use = "std:distance_transform", args = {{ src = "mask", dst = "depth" }} }},
      {{ use = "std:gaussian", args = {{ src = "depth", dst = "hills", sigma = {SIGMA} }} }},
      {{ use = "std:local_maxima", args = {{ src = "hills", dst = "peaks" }} }},
      {{ use = "std:label", args = {{ src = "peaks", dst = "markers", connectivity = 3 }} }},
      {{ compute = "valleys = -hills" }},
      {{ use = "std:watershed", args = {{ src = "valleys", markers = "markers", mask = "mask", dst = "labels" }} }},
      {{ use = "std:regionprops", args = {{ src = "labels", intensity = "stack", dst = "table" }} }},
    ]
    [buffers]
    stack = {{ input = true }}
    soft = {{ like = "stack", dtype = "float32" }}
    depth = {{ like = "soft" }}
    labels = {{ output = true }}
    table = {{ output = true }}
"""


def volume_shape(bench: Bench) -> tuple[int, ...]:
    return (256, 512, 512) if bench.on_gpu else (64, 128, 256)


@cache
def balls(shape: tuple[int, ...]) -> np.ndarray:
    """In each block of 32 x 32 x 64, two balls that touch."""
    z, y, x = (np.arange(length, dtype="float32") for length in shape)
    squares = np.ix_((z % 32 - 16) ** 2, (y % 32 - 16) ** 2, (abs(x % 64 - 31.5) - 10) ** 2)
    return np.asarray(sum(squares) < 12**2)


def twins(shape: tuple[int, ...]) -> np.ndarray:
    """A label for each ball."""
    z, y, x = np.ix_(*(np.arange(length, dtype="int32") // 32 for length in shape))
    return np.asarray(balls(shape) * (1 + (z * 64 + y) * 64 + x), "int32")


def nuclei(bench: Bench) -> Case:
    shape = volume_shape(bench)
    noise = np.random.default_rng(0).standard_normal(shape, "float32")
    stack = (1000 + 200 * noise.clip(-4, 4) + 1500 * balls(shape)).astype("uint16")
    loaded = bench.load(NUCLEI)
    ours = Contender(lambda: loaded.run({"stack": stack}), lambda outputs: np.sort(outputs["table"]["area"]))
    peer = _once(lambda: _split_nuclei(stack), lambda table: np.sort(table["area"]))
    title = f"Touching nuclei to labels and a table, {_size(stack)}, transfers included"
    # Rounding and ties move a few elements from one nucleus to its twin.
    return Case(title, {PRODUCT: ours, PEER: peer}, {PEER: 100 if bench.on_gpu else 0.5}, repeats=5, rtol=0.01)


def _split_nuclei(stack: np.ndarray) -> Any:
    from scipy import ndimage
    from skimage import filters, measure, morphology, segmentation

    soft = ndimage.gaussian_filter(stack, SIGMA, output="float32")
    mask = soft > filters.threshold_otsu(soft)
    hills = ndimage.gaussian_filter(ndimage.distance_transform_edt(mask).astype("float32"), SIGMA)
    markers, _ = ndimage.label(morphology.local_maxima(hills), np.ones((3, 3, 3)))
    return measure.regionprops_table(segmentation.watershed(-hills, markers, mask=mask), stack, COLUMNS)


def distance(bench: Bench) -> Case:
    return _distances(bench, "balls", balls(volume_shape(bench)))


def far_distance(bench: Bench) -> Case:
    side = 8192 if bench.on_gpu else 1024
    return _distances(bench, "a few zeros", np.random.default_rng(0).random((side, side), "float32") > 1e-5)


def _distances(bench: Bench, about: str, src: np.ndarray) -> Case:
    case = _step(bench, "distance_transform", about, "scipy.ndimage.distance_transform_edt", {"src": src})
    if not bench.on_gpu:
        return case
    cupy, peer = bench.gpu_library("cupy"), None
    if cupy:
        ndimage, held = optional("cupyx.scipy.ndimage"), cupy.asarray(src)

        def run() -> Any:
            result = ndimage.distance_transform_edt(held)  # type: ignore[union-attr]
            cupy.cuda.runtime.deviceSynchronize()
            return result

        peer = Contender(run, cupy.asnumpy)
    return Case(case.title, {PRODUCT: case.contenders[PRODUCT], "CuPy": peer}, {"CuPy": 1})


def watershed(bench: Bench) -> Case:
    """Noise with few markers, so that most pools must fill and spill. No two heights are equal."""
    shape, generator = volume_shape(bench), np.random.default_rng(0)
    shape = (shape[0] // 2, *shape[1:])
    src = generator.permutation(np.prod(shape)).astype("int32").reshape(shape)
    markers = np.zeros(shape, "int32")
    markers.flat[generator.integers(src.size, size=100)] = np.arange(1, 101)
    return _step(bench, "watershed", "noise", "skimage.segmentation.watershed", {"src": src, "markers": markers})


def regionprops(bench: Bench) -> Case:
    src = twins(volume_shape(bench))
    intensity = np.random.default_rng(0).random(src.shape, "float32")
    ours = _on_device(bench, "regionprops", {"src": src, "intensity": intensity}, to_host=True)
    ours.fetch = lambda table: [table[name] for name in table.dtype.names]
    measure = optional("skimage.measure")
    peer = measure and _once(lambda: measure.regionprops_table(src, intensity, COLUMNS), lambda table: table.values())
    return Case(f"std:regionprops, balls, {_size(src)}", {PRODUCT: ours, PEER: peer}, _cpu_target(bench))


def _on_twins(step: str, function: str) -> Callable[[Bench], Case]:
    return lambda bench: _step(bench, step, "balls", function, {"src": twins(volume_shape(bench))})


def _step(bench: Bench, step: str, about: str, function: str, inputs: dict[str, np.ndarray]) -> Case:
    module, _, name = function.rpartition(".")
    peer = _once(lambda: getattr(optional(module), name)(*inputs.values()))
    title = f"std:{step}, {about}, {_size(inputs['src'])}"
    return Case(title, {PRODUCT: _on_device(bench, step, inputs), PEER: peer}, _cpu_target(bench))


def _on_device(bench: Bench, step: str, inputs: dict[str, np.ndarray], to_host: bool = False) -> Contender:
    buffers = "".join(f"buffers.{name}.input = true\n" for name in inputs)
    args = ", ".join(f'{name} = "{name}"' for name in [*inputs, "dst"])
    spec = f'{buffers}buffers.dst.output = true\ntasks = [{{ use = "std:{step}", args = {{ {args} }} }}]'
    loaded = bench.load(spec, on_queue=True)
    held = {name: cl_array.to_device(bench.queue, array) for name, array in inputs.items()}

    def run() -> Any:
        result = loaded.run(held, to_host=to_host)["dst"]
        bench.queue.finish()
        return result

    return Contender(run, lambda result: result.get())


def _once(run: Callable[[], Any], fetch: Callable[[Any], Any] = lambda result: result) -> Contender | None:
    """The slow peer. Its modules are imported before it is timed."""
    modules = [optional(f"skimage.{name}") for name in ("filters", "measure", "morphology", "segmentation")]
    return Contender(run, fetch, repeats=1, warm_up=False) if all(modules) else None


def _cpu_target(bench: Bench) -> dict[str, float]:
    return {} if bench.on_gpu else {PEER: 0.5}


def _size(array: np.ndarray) -> str:
    return " x ".join(map(str, array.shape))


CASES = {
    "distance": distance,
    "far_distance": far_distance,
    "expand_labels": _on_twins("expand_labels", "skimage.segmentation.expand_labels"),
    "fill_holes": _on_twins("fill_holes", "scipy.ndimage.binary_fill_holes"),
    "local_maxima": _on_twins("local_maxima", "skimage.morphology.local_maxima"),
    "clear_border": _on_twins("clear_border", "skimage.segmentation.clear_border"),
    "find_boundaries": _on_twins("find_boundaries", "skimage.segmentation.find_boundaries"),
    "watershed": watershed,
    "regionprops": regionprops,
    "nuclei": nuclei,
}
