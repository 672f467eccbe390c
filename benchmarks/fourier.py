"""Fourier transforms with their data on the device, beside CuPy on a GPU and beside SciPy on a CPU."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from benchmarks.harness import PRODUCT, Bench, Case, Contender, optional

Peer = Callable[..., Any]  # takes a module like numpy.fft, and then the arrays by name

_PASSES = 20
_RICHARDSON_LUCY = f'''
    [[tasks]]
    compute = """
    response = rfftn(psf)
    r = a
    """
    [[tasks]]
    for = "step in range({_PASSES})"
    body = [{{ compute = "r *= irfftn(rfftn(a / irfftn(rfftn(r) * response)) * conj(response))" }}]
'''


def _contenders(bench: Bench, tasks: str, peer: Peer, **arrays: np.ndarray) -> dict[str, Contender | None]:
    ours = {PRODUCT: bench.on_device(tasks, arrays, "r")}
    return ours | ({"CuPy": _cupy(bench, peer, arrays)} if bench.on_gpu else {"SciPy": _scipy(bench, peer, arrays)})


def _cupy(bench: Bench, peer: Peer, arrays: dict[str, np.ndarray]) -> Contender | None:
    cupy = bench.gpu_library("cupy")
    if cupy is None:
        return None
    on_device = {name: cupy.asarray(array) for name, array in arrays.items()}

    def run() -> Any:
        result = peer(cupy.fft, **on_device)
        cupy.cuda.runtime.deviceSynchronize()
        return result

    return Contender(run, cupy.asnumpy)


def _scipy(bench: Bench, peer: Peer, arrays: dict[str, np.ndarray]) -> Contender | None:
    fft = optional("scipy.fft")
    if fft is None:
        return None

    def run() -> Any:
        with fft.set_workers(bench.target.compute_units):
            return peer(fft, **arrays)

    return Contender(run)


def _transform(name: str, dtype: str, shapes: tuple[tuple[int, ...], ...], bench: Bench, target: bool = False) -> Case:
    """`shapes` has one for a GPU, and then a smaller one for a CPU."""
    shape = shapes[0 if bench.on_gpu else -1]
    parts = np.random.default_rng(0).random((2, *shape), np.float32) - 0.5
    a = (parts[0] + 1j * parts[1] if "complex" in dtype else parts[0]).astype(dtype)
    contenders = _contenders(
        bench, f'tasks = [{{ compute = "r = {name}(a)" }}]', lambda fft, a: getattr(fft, name)(a), a=a
    )
    points = a.size if name[-1] in "2n" else shape[-1]
    typical = points ** (-0.5 if name.startswith("i") else 0.5)
    return Case(
        f"{name}, {' x '.join(map(str, shape))} {dtype}",
        contenders,
        {"SciPy": 0.5} | ({"CuPy": 0.5} if target else {}),
        repeats=21 if bench.on_gpu else 3,
        atol=100 * float(np.finfo(dtype).eps) * typical,
        rtol=0,
    )


def _restored(fft: Any, a: Any, psf: Any) -> Any:
    response, estimate = fft.rfftn(psf), a.copy()
    mirrored = response.conj()
    for _ in range(_PASSES):
        estimate *= fft.irfftn(fft.rfftn(a / fft.irfftn(fft.rfftn(estimate) * response)) * mirrored)
    return estimate


def _richardson_lucy(bench: Bench) -> Case:
    side = 256 if bench.on_gpu else 96
    a = np.random.default_rng(0).random((side,) * 3, np.float32) + 1
    bell = np.exp(-((np.fft.fftfreq(side, 1 / side) / 2) ** 2))
    psf = (bell[:, None, None] * bell[:, None] * bell / bell.sum() ** 3).astype(np.float32)
    title = f"Richardson-Lucy by FFT, {side} x {side} x {side} float32, {_PASSES} passes"
    contenders = _contenders(bench, _RICHARDSON_LUCY, _restored, a=a, psf=psf)
    return Case(title, contenders, {"CuPy": 1, "SciPy": 0.5}, repeats=7 if bench.on_gpu else 3, rtol=1e-3)


CASES = {
    "fft2": partial(_transform, "fft2", "complex64", ((4096, 4096), (2048, 2048)), target=True),
    "fftn": partial(_transform, "fftn", "complex64", ((256, 256, 256), (128, 128, 256)), target=True),
    "rfft": partial(_transform, "rfft", "float32", ((4096, 2000),), target=True),
    "richardson_lucy": _richardson_lucy,
    "irfft2": partial(_transform, "irfft2", "complex64", ((2160, 1921), (1080, 961))),
    "double": partial(_transform, "fft2", "complex128", ((2048, 2048), (1024, 1024))),
    "long": partial(_transform, "fft", "complex64", ((1 << 24,), (1 << 21,))),
    "short": partial(_transform, "fft", "complex64", ((1 << 20, 16), (1 << 17, 16))),
    "prime": partial(_transform, "fft", "complex64", ((4096, 1009), (1024, 1009))),
}
