"""Running sums, sorting and products with their data on the device, beside CuPy on a GPU and beside NumPy on a CPU."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from benchmarks.harness import PRODUCT, Bench, Case, Contender, optional

Arrays = dict[str, np.ndarray]
_CPU_SHRINK = 16  # times fewer elements than on a GPU


def _floats(*shape: int) -> np.ndarray:
    return np.random.default_rng(0).standard_normal(shape, np.float32)


def _doubles(size: int) -> np.ndarray:
    return np.random.default_rng(0).standard_normal(size)


def _integers(top: int, size: int, dtype: str = "int32") -> np.ndarray:
    return np.random.default_rng(0).integers(0, top, size, dtype)


def _steps(*shape: int) -> np.ndarray:
    """Floats whose running sums are exact in any order, so that they can be compared."""
    return np.random.default_rng(0).integers(-1, 2, shape, "int8").astype("float32")


def _statement(
    expression: str,
    make: Callable[[int], Arrays],
    size: int,
    bench: Bench,
    target: float | None = None,
    atol: float = 0.0,
    peer: str | None = None,
) -> Case:
    """`make` is given the number of elements. `peer` is NumPy's spelling, where that differs."""
    arrays = make(size if bench.on_gpu else size // _CPU_SHRINK)

    def prepare(library: Any) -> Callable[[], Any]:
        names = vars(library) | {name: library.asarray(array) for name, array in arrays.items()}
        return partial(eval, compile(peer or expression, "the peer", "eval"), names)

    first = next(iter(arrays.values()))
    title = f"{expression}, {' x '.join(map(str, first.shape))} {first.dtype}"
    return _case(bench, title, f'compute = "dst = {expression}"', arrays, prepare, target, atol)


def _spmv(entries_per_row: int, bench: Bench) -> Case:
    entries = 2**26 // (1 if bench.on_gpu else _CPU_SHRINK)
    rows = entries // entries_per_row
    near = np.arange(entries) // entries_per_row + _integers(4096, entries)
    matrix = {"data": _floats(entries), "indices": np.sort(np.int32(near % rows).reshape(rows, -1)).ravel()}
    matrix["indptr"] = np.arange(0, entries + 1, entries_per_row, "int32")
    arrays = {"src": _floats(rows), **matrix}

    def prepare(library: Any) -> Callable[[], Any] | None:
        sparse = optional("scipy.sparse" if library is np else "cupyx.scipy.sparse")
        if sparse is None:
            return None
        csr, src = sparse.csr_matrix(tuple(map(library.asarray, matrix.values())), (rows, rows)), arrays["src"]
        return partial(csr.dot, library.asarray(src))

    args = ", ".join(f'{name} = "{name}"' for name in [*arrays, "dst"])
    title = f"std:spmv, {rows} rows of {entries_per_row} float32"
    return _case(bench, title, f'use = "std:spmv", args = {{ {args} }}', arrays, prepare, None, 1e-3)


def _case(
    bench: Bench,
    title: str,
    task: str,
    arrays: Arrays,
    prepare: Callable[[Any], Any],
    target: float | None,
    atol: float,
) -> Case:
    """`prepare` takes an array library, and gives the peer's work."""
    contenders: dict[str, Contender | None] = {PRODUCT: bench.on_device(f"tasks = [{{ {task} }}]", arrays, "dst")}
    if bench.on_gpu:
        contenders["CuPy"], targets = _cupy(bench, prepare), {"CuPy": target} if target else {}
    else:
        work = prepare(np)
        contenders["NumPy or SciPy"], targets = work and Contender(work), {"NumPy or SciPy": 0.5}
    return Case(title, contenders, targets, repeats=11 if bench.on_gpu else 3, rtol=0, atol=atol)


def _cupy(bench: Bench, prepare: Callable[[Any], Any]) -> Contender | None:
    cupy = bench.gpu_library("cupy")
    work = cupy and prepare(cupy)
    if work is None:
        return None

    def run() -> Any:
        result = work()
        cupy.cuda.runtime.deviceSynchronize()
        return result

    return Contender(run, cupy.asnumpy)


def _lines(length: int, size: int) -> Arrays:
    return {"a": _floats(size // length, length)}


def _square(size: int, less: int = 0) -> Arrays:
    side = int(size**0.5) - less
    return {"a": _floats(side, side), "b": _floats(side, side).T.copy()}


def _labels(size: int) -> Arrays:
    """Half are background."""
    return {"a": _integers(2**16, size) * _integers(2, size)[::-1], "w": _floats(size)}


CASES = {
    "cumsum": partial(_statement, "cumsum(a)", lambda size: {"a": _steps(size)}, 2**28, target=1),
    "cumsum_bytes": partial(
        _statement, "cumsum(a)", lambda size: {"a": _integers(256, size, "uint8")}, 2**28, target=1
    ),
    "cumsum_rows": partial(_statement, "cumsum(a, axis=1)", lambda size: {"a": _steps(size // 500, 500)}, 2**26),
    "cumsum_columns": partial(_statement, "cumsum(a, axis=0)", lambda size: {"a": _steps(size // 4096, 4096)}, 2**26),
    "sort": partial(_statement, "sort(a)", lambda size: {"a": _floats(size)}, 2**24, target=0.7),
    "sort_doubles": partial(_statement, "sort(a)", lambda size: {"a": _doubles(size)}, 2**24),
    "sort_16": partial(_statement, "sort(a, axis=1)", partial(_lines, 16), 2**24, target=1),
    "sort_2000": partial(_statement, "sort(a, axis=1)", partial(_lines, 2000), 2**24),
    "argsort": partial(
        _statement, "argsort(a)", lambda size: {"a": _floats(size)}, 2**24, peer="argsort(a, kind='stable')"
    ),
    "median_frames": partial(_statement, "median(a, axis=0)", lambda size: {"a": _floats(15, size // 16)}, 2**24),
    "median": partial(_statement, "median(a)", lambda size: {"a": _doubles(size)}, 2**24),
    "percentile": partial(_statement, "percentile(a, 99.5)", lambda size: {"a": _floats(size)}, 2**24, atol=1e-4),
    "bincount": partial(_statement, "bincount(a, minlength=65536)", lambda size: {"a": _labels(size)["a"]}, 2**26),
    "bincount_weights": partial(_statement, "bincount(a, w, 65536)", _labels, 2**24, atol=1e-6),
    "matmul": partial(_statement, "a @ b", _square, 2**24, target=0.85, atol=0.05),
    "matmul_odd": partial(_statement, "a @ b", partial(_square, less=3), 2**24, atol=0.05),
    "matvec": partial(_statement, "a @ b[0]", _square, 2**26, atol=0.1),
    "spmv_short": partial(_spmv, 8),
    "spmv_long": partial(_spmv, 256),
}
