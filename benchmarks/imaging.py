"""Morphology, resampling and filters with their data on the device.

On a GPU the peers are CuPy's ndimage and pyclesperanto, and on a CPU SciPy.
"""

from __future__ import annotations

import json
import os
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
import pyopencl.array as cl_array

from benchmarks.harness import PRODUCT, Bench, Case, Contender, optional

TURN = [[0.98, 0.1, -0.05], [-0.1, 0.94, 0.3], [0.08, -0.3, 0.95]]  # about a slanting axis
OFFSET = [1.5, -20.25, 30.5]
EDGE = {"mode": "nearest"}  # the only one that pyclesperanto has
LINEAR = {"order": 1, **EDGE}

Call = Callable[[Any, Any], Any]  # takes a library and src


def morphology(bench: Bench, step: str, ndim: int, size: int = 0, radius: int = 0, dtype: str = "float32") -> Case:
    src, reach = _noise(bench, ndim, dtype), radius or size // 2
    offsets = np.ogrid[(slice(-reach, reach + 1),) * ndim]
    ball = sum(offset**2 for offset in offsets) <= reach**2
    cupy = bench.gpu_library("cupy")
    window = {"footprint": cupy.asarray(ball) if cupy else ball} if radius else {"size": size}

    def in_ndimage(ndimage: Any, array: Any) -> Any:
        return getattr(ndimage, step if step == "white_tophat" else f"grey_{step}")(array, **window, **EDGE)

    def in_clesperanto(cle: Any, array: Any) -> Any:
        name = {"erosion": "minimum_filter", "opening": "grayscale_opening", "white_tophat": "top_hat"}[step]
        radii = {"radius_x": reach, "radius_y": reach, "radius_z": reach if ndim == 3 else 0}
        return getattr(cle, name)(array, **radii, connectivity="sphere" if radius else "box")

    params = {"radius": radius} if radius else {"size": size}
    about = f"radius {radius}" if radius else f"size {size}"
    return _case(bench, step, about, src, params | EDGE, in_ndimage, _clesperanto(bench, src, in_clesperanto))


def zoom(bench: Bench, ndim: int) -> Case:
    src = _noise(bench, ndim)[(slice(None, None, 2),) * ndim].copy()
    factors = {"factor_x": 2, "factor_y": 2, "factor_z": 2 if ndim == 3 else 1}
    other = _clesperanto(
        bench, src, lambda cle, array: cle.scale(array, **factors, centered=False, interpolate=True, resize=True), False
    )
    params = {"zoom": 2, **LINEAR}
    return _case(bench, "zoom", "twice", src, params, lambda ndimage, array: ndimage.zoom(array, **params), other)


def affine(bench: Bench) -> Case:
    src, cupy = _noise(bench, 3), bench.gpu_library("cupy")
    matrix = (cupy or np).asarray(TURN)
    backward = np.eye(4)
    backward[:3, :3], backward[:3, 3] = np.flip(TURN), OFFSET[::-1]
    forward = np.linalg.inv(backward).ravel().tolist()
    return _case(
        bench,
        "affine_transform",
        "a turn",
        src,
        {"matrix": TURN, "offset": OFFSET, **LINEAR},
        lambda ndimage, array: ndimage.affine_transform(array, matrix, OFFSET, **LINEAR),
        _clesperanto(
            bench,
            src,
            lambda cle, array: cle.affine_transform(array, transform_matrix=forward, interpolate=True),
            False,
        ),
    )


def plain(bench: Bench, step: str, function: str, ndim: int, **params: Any) -> Case:
    """A step whose params are its namesake's, beside ndimage alone."""
    about = ", ".join(f"{name} {value}" for name, value in params.items() if name != "mode") or "defaults"
    return _case(
        bench, step, about, _noise(bench, ndim), params, lambda ndimage, src: getattr(ndimage, function)(src, **params)
    )


def _noise(bench: Bench, ndim: int, dtype: str = "float32") -> np.ndarray:
    shape = [(4096, 4096), (256, 512, 512)][ndim - 2] if bench.on_gpu else [(1024, 1024), (32, 128, 128)][ndim - 2]
    values = np.random.default_rng(0).random(shape, "float32")
    return values if dtype == "float32" else (values * np.iinfo(dtype).max).astype(dtype)


def _case(
    bench: Bench, step: str, about: str, src: np.ndarray, params: dict[str, Any], call: Call, *other: Contender | None
) -> Case:
    """`other` is pyclesperanto, if it has the step."""
    args = "".join(f"args.{name} = {json.dumps(value)}\n" for name, value in params.items())
    spec = f'[buffers]\nsrc.input = true\ndst.output = true\n[[tasks]]\nuse = "std:{step}"\n{args}'
    loaded = bench.load(spec + 'args.src = "src"\nargs.dst = "dst"', on_queue=True)
    inputs = {"src": cl_array.to_device(bench.queue, src)}

    def run() -> Any:
        result = loaded.run(inputs, to_host=False)["dst"]
        bench.queue.finish()
        return result

    if bench.on_gpu:
        peers = {"CuPy": _cupy(bench, src, call)} | ({"pyclesperanto": other[0]} if other else {})
    else:
        ndimage = optional("scipy.ndimage")
        peers = {"SciPy": ndimage and Contender(partial(call, ndimage, src))}
    return Case(
        f"std:{step}, {about}, {' x '.join(map(str, src.shape))} {src.dtype}",
        {PRODUCT: Contender(run, lambda result: result.get()), **peers},
        {"CuPy": 1, "pyclesperanto": 2, "SciPy": 0.5},
        repeats=7 if bench.on_gpu else 3,
        rtol=0,
        atol=1e-5,
    )


def _cupy(bench: Bench, src: np.ndarray, call: Call) -> Contender | None:
    cupy = bench.gpu_library("cupy")
    if cupy is None:
        return None
    ndimage, held = optional("cupyx.scipy.ndimage"), cupy.asarray(src)

    def run() -> Any:
        result = call(ndimage, held)
        cupy.cuda.runtime.deviceSynchronize()
        return result

    return Contender(run, cupy.asnumpy, atol=2e-3)  # it may work out coordinates in float32


def _clesperanto(bench: Bench, src: np.ndarray, call: Call, compared: bool = True) -> Contender | None:
    """Its resampling is not compared: it has other centres and edges, and the GPU's samplers round their weights."""
    cle = _opened_clesperanto(bench.target.name) if bench.on_gpu else None
    if cle is None:
        return None
    return Contender(partial(call, cle, cle.push(src)), np.asarray, compared)


@cache
def _opened_clesperanto(device: str) -> Any:
    drivers = os.environ.get("OCL_ICD_FILENAMES")
    cle = optional("pyclesperanto")
    if cle:
        cle.select_device(device)
        cle.wait_for_kernel_to_finish(True)
    if drivers:
        os.environ["OCL_ICD_FILENAMES"] = drivers  # its loader cuts the variable at the first name
    return cle


CASES = {
    "small_box": partial(morphology, step="erosion", ndim=2, size=3),
    "large_box": partial(morphology, step="erosion", ndim=3, size=15),
    "small_ball": partial(morphology, step="erosion", ndim=3, radius=1),
    "ball": partial(morphology, step="opening", ndim=3, radius=4, dtype="uint16"),
    "top_hat": partial(morphology, step="white_tophat", ndim=2, radius=12),
    "zoom": partial(zoom, ndim=2),
    "zoom_3d": partial(zoom, ndim=3),
    "affine": affine,
    "rotate": partial(plain, step="rotate", function="rotate", ndim=2, angle=30, **LINEAR),
    "shift": partial(plain, step="shift", function="shift", ndim=2, shift=2.5, **LINEAR),
    "uniform": partial(plain, step="uniform", function="uniform_filter", ndim=2, size=9),
    "laplace": partial(plain, step="laplace", function="laplace", ndim=3),
}
