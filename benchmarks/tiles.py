"""Volumes that are larger than the memory limit, from a file to a file."""

from __future__ import annotations

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.harness import PRODUCT, Bench, Case, Contender, optional
from pipeline.runtime.memory.chunks import COPY_THREADS

UNLIMITED, DASK = "ours, with no limit", "Dask's map_overlap"
READING, WRITING, MAPPING = "reading alone", "writing alone", "writing alone, to a map"
BUFFERS = 'buffers = { volume.input = "volume.npy", result.output = "result.npy" }'
LABELS = f"""
    {BUFFERS}
    tasks = [
      {{ use = "std:gaussian", args = {{ src = "volume", dst = "soft", sigma = 2 }} }},
      {{ compute = "mask = soft > 0.9" }},
      {{ use = "std:label", args = {{ src = "mask", dst = "result" }} }},
    ]
"""
FILTERS = f"""
    {BUFFERS}
    tasks = [
      {{ use = "std:gaussian", args = {{ src = "volume", dst = "soft", sigma = 2 }} }},
      {{ use = "std:maximum", args = {{ src = "soft", dst = "peaks", size = 5 }} }},
      {{ use = "std:uniform", args = {{ src = "peaks", dst = "envelope", size = 5 }} }},
      {{ compute = "result = envelope - soft" }},
    ]
"""
FILTERS_REACH = 8 + 2 + 2
MEASURES = """
    buffers = { volume.input = true, total.output = true, last.output = true, rises.output = true }
    tasks = [{ compute = '''
        total = sum(volume)
        last = argmax(volume)
        rises = count_nonzero(volume[1:] > volume[:-1])
    ''' }]
"""
_PIECE_BYTES = 4 << 20


def _shape(bench: Bench) -> tuple[int, int, int]:
    return (1024, 2048, 2048) if bench.on_gpu else (256, 512, 512)


def _limit(bench: Bench) -> str:
    return "2GiB" if bench.on_gpu else "128MiB"


@cache
def _volume(bench: Bench) -> Path:
    """Noise, and a ball in each cube of 41, so that many lie across the edges of tiles."""
    path, (depth, height, width) = bench.folder / "volume.npy", _shape(bench)
    offset = np.lib.format.open_memmap(path, "w+", "float32", (depth, height, width)).offset
    z, y, x = ((np.arange(length, dtype="float32") % 41 - 20) ** 2 for length in (41, height, width))
    noise = np.random.default_rng(0).random((height, width), "float32")
    with path.open("r+b") as file, ThreadPoolExecutor(COPY_THREADS) as pool:
        planes = list(pool.map(lambda n: np.roll(noise, 7 * n, 1) + (z[n] + y[:, None] + x < 14**2), range(41)))
        list(pool.map(lambda n: os.pwrite(file.fileno(), planes[n % 41], offset + n * noise.nbytes), range(depth)))
    return path


def _to_file(bench: Bench, run: Callable[[], object], **options: Any) -> Contender:
    result = bench.folder / "result.npy"

    def sample(_: object) -> np.ndarray:
        return np.load(result, mmap_mode="r")[::37, ::3].copy()

    return Contender(run, sample, before=lambda: result.unlink(missing_ok=True), **options)


def _ours(bench: Bench, spec: str, limit: str | None) -> Contender:
    loaded = bench.load(bench.spec(spec, f"tiles{hash(spec)}.toml"), memory_limit=limit)
    return _to_file(bench, lambda: loaded.run(save=True))


def _title(bench: Bench, work: str) -> str:
    return f"{work}, {' x '.join(map(str, _shape(bench)))} float32 within {_limit(bench)}, from a file to a file"


def labels(bench: Bench) -> Case:
    _volume(bench)
    contenders = {PRODUCT: _ours(bench, LABELS, _limit(bench)), UNLIMITED: _ours(bench, LABELS, None)}
    return Case(_title(bench, "Blur, threshold and label"), contenders, {UNLIMITED: 0.6}, repeats=2, rtol=0)


def filters(bench: Bench) -> Case:
    volume = _volume(bench)
    contenders = {PRODUCT: _ours(bench, FILTERS, _limit(bench)), DASK: _with_dask(bench, volume)}
    if bench.on_gpu:
        stages = _file_stages(volume, bench.folder / "result.npy")
        contenders |= {name: _to_file(bench, run, compared=False, repeats=1, warm_up=False) for name, run in stages}
    targets = {DASK: 3, WRITING: 0.7, MAPPING: 0.7} if bench.on_gpu else {}
    return Case(_title(bench, "Three filters and a difference"), contenders, targets, repeats=2, atol=1e-5)


def _with_dask(bench: Bench, volume: Path) -> Contender | None:
    """With CuPy on a GPU, and with SciPy on a CPU. It has no memory limit."""
    dask, cupy = optional("dask.array"), bench.gpu_library("cupy")
    ndimage = optional("cupyx.scipy.ndimage" if bench.on_gpu else "scipy.ndimage")
    if not (dask and ndimage):
        return None

    def of_block(block: np.ndarray) -> np.ndarray:
        soft = ndimage.gaussian_filter(cupy.asarray(block) if cupy else block, 2)
        result = ndimage.uniform_filter(ndimage.maximum_filter(soft, 5), 5) - soft
        return result.get() if cupy else result

    def run() -> None:
        source = np.load(volume, mmap_mode="r")
        result = np.lib.format.open_memmap(bench.folder / "result.npy", "w+", source.dtype, source.shape)
        blocks = dask.from_array(source, (128, 256, -1), name=False)
        mapped = blocks.map_overlap(of_block, (FILTERS_REACH, FILTERS_REACH, 0), "none", meta=source[:0])
        mapped.store(result, lock=False, scheduler="threads")

    of_block(np.zeros((32, 32, 32), "float32"))  # compiles CuPy's kernels
    return _to_file(bench, run, repeats=1, warm_up=False)


def _file_stages(volume: Path, result: Path) -> list[tuple[str, Callable[[], None]]]:
    """Each by itself, on as many threads as the product gives it."""
    size = volume.stat().st_size
    rooms = [np.ones(_PIECE_BYTES, np.uint8) for _ in range(COPY_THREADS)]

    def on_threads(work: Callable[[np.ndarray, int], object]) -> None:
        def share(thread: int) -> None:
            for offset in range(thread * _PIECE_BYTES, size - _PIECE_BYTES, COPY_THREADS * _PIECE_BYTES):
                work(rooms[thread], offset)

        with ThreadPoolExecutor(COPY_THREADS) as pool:
            list(pool.map(share, range(COPY_THREADS)))

    def read() -> None:
        with volume.open("rb") as file:
            on_threads(lambda room, offset: os.preadv(file.fileno(), [room], offset))

    def write() -> None:
        with result.open("wb") as file:
            on_threads(lambda room, offset: os.pwrite(file.fileno(), room, offset))

    def write_mapped() -> None:
        mapped = np.memmap(result, np.uint8, "w+", shape=size)
        on_threads(lambda room, offset: np.copyto(mapped[offset : offset + _PIECE_BYTES], room))

    return [(READING, read), (WRITING, write), (MAPPING, write_mapped)]


def many_elements(bench: Bench) -> Case:
    """More than 2^32, in an array whose planes overlap, so that it takes little of the host's memory."""
    depth, side = 1100, 2048
    values = np.random.default_rng(0).integers(0, 200, side * side + depth * side, "uint8")
    values[-side - 5] = 255  # only the last plane has it
    volume = np.lib.stride_tricks.as_strided(values, (depth, side, side), (side, side, 1), writeable=False)
    loaded = bench.load(MEASURES, memory_limit=_limit(bench))

    def with_numpy() -> list[int]:
        peaks = [int(plane.max()) for plane in volume]
        first = peaks.index(max(peaks))
        rises = sum(np.count_nonzero(after > before) for before, after in pairwise(volume))
        return [sum(int(plane.sum()) for plane in volume), first * side * side + int(volume[first].argmax()), rises]

    ours = Contender(lambda: loaded.run({"volume": volume}), lambda outputs: list(outputs.values()))
    contenders = {PRODUCT: ours, "NumPy": Contender(with_numpy, repeats=1, warm_up=False)}
    return Case(f"A sum, a position and a count over {volume.size:,} bytes", contenders, repeats=1, rtol=0)


CASES = {"labels": labels, "filters": filters, "many_elements": many_elements}
