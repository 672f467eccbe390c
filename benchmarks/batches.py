"""Folders of frames, read, corrected and written."""

from __future__ import annotations

import shutil
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pyopencl as cl

from benchmarks.dispatch import BY_HAND, PLAIN
from benchmarks.harness import PRODUCT, ROOT, Bench, Case, Contender
from pipeline.engine.flow import HOST_THREADS
from pipeline.runtime.memory.mapping import pinned_bytes

SOURCE = """
kernel void correct(global const ushort *frame, global const ushort *dark, global ushort *clean) {
    size_t i = get_global_id(0);
    clean[i] = sub_sat(frame[i], dark[i]);
}
"""
SPEC = f"""
kernels.k.source = '''{SOURCE}'''
batch.id = "files"
[buffers]
dark = {{ input = "dark.npy" }}
frame = {{ input = "frames/{{id}}.npy" }}
clean = {{ like = "frame", output = "clean/{{id}}.npy" }}
[[tasks]]
kernel = "correct"
global = "frame.size"
"""
CUPY, READING, WRITING = "a plain CuPy loop", "reading alone", "writing alone"


def cases(bench: Bench) -> Iterator[Case]:
    yield from _frames(bench, bench.folder, "in a memory-backed folder", {PLAIN: 1})
    if not bench.on_gpu:
        # Only the product flushes its files, which costs nothing in memory.
        with tempfile.TemporaryDirectory(dir=ROOT, prefix=".bench-") as folder:
            yield from _frames(bench, Path(folder), "on the checkout's disk", {})


def _frames(bench: Bench, home: Path, where: str, cpu_targets: dict[str, float]) -> Iterator[Case]:
    count, side = (256, 4096) if bench.on_gpu else (10_000, 32)
    frames, clean, queue = home / "frames", home / "clean", bench.queue
    frames.mkdir()
    random = np.random.default_rng(0)
    dark, scene = (random.integers(0, most, (side, side), np.uint16) for most in (100, 60_000))
    np.save(home / "dark.npy", dark)
    names = [f"{number}.npy" for number in range(count)]
    with ThreadPoolExecutor(HOST_THREADS) as pool:
        list(pool.map(lambda number: np.save(frames / names[number], scene + np.uint16(number % 999)), range(count)))

    def empty_the_folder() -> None:
        clean.mkdir(exist_ok=True)
        with ThreadPoolExecutor(HOST_THREADS) as pool:
            list(pool.map(Path.unlink, clean.iterdir()))

    def contender(run: Callable[[], object], **options: object) -> Contender:
        return Contender(
            run, lambda _: [np.load(clean / name)[::31] for name in names[::17]], before=empty_the_folder, **options
        )

    correct = cl.Kernel(bench.build(SOURCE), "correct")
    on_device = [cl.Buffer(bench.context, cl.mem_flags.READ_WRITE, dark.nbytes) for _ in range(3)]

    def plain() -> None:
        result = np.empty_like(dark)
        cl.enqueue_copy(queue, on_device[1], np.load(home / "dark.npy"))
        for name in names:
            cl.enqueue_copy(queue, on_device[0], np.load(frames / name))
            correct(queue, (dark.size,), None, *on_device)
            cl.enqueue_copy(queue, result, on_device[2])
            np.save(clean / name, result)

    (home / "batch.toml").write_text(SPEC)
    loaded = bench.load(home / "batch.toml")
    slow = {"repeats": 1, "warm_up": False} if bench.on_gpu else {}
    contenders = {PRODUCT: contender(lambda: loaded.run(save=True)), PLAIN: contender(plain, **slow)}
    if not bench.on_gpu:
        yield Case(
            f"{count:,} files of {side} x {side} uint16 {where}, read and written", contenders, cpu_targets, repeats=5
        )
    else:
        cupy = bench.gpu_library("cupy")

        def with_cupy() -> None:
            offsets = cupy.asarray(np.load(home / "dark.npy"))
            for name in names:
                np.save(clean / name, (cupy.maximum(cupy.asarray(np.load(frames / name)), offsets) - offsets).get())

        if cupy:
            cupy.maximum(cupy.asarray(dark), cupy.asarray(dark)) - cupy.asarray(dark)  # compiles its kernels
        contenders[CUPY] = cupy and contender(with_cupy, **slow)
        contenders[BY_HAND] = contender(_by_hand(bench, home, names, dark))
        contenders |= {name: contender(run, compared=False) for name, run in _file_stages(frames, clean, names, scene)}
        title = f"{count} frames of {side} x {side} uint16 {where}, read and written"
        yield Case(title, contenders, {PLAIN: 4, CUPY: 3, WRITING: 0.8}, repeats=3)
    for folder in (frames, clean):
        shutil.rmtree(folder)


def _by_hand(bench: Bench, home: Path, names: list[str], dark: np.ndarray) -> Callable[[], None]:
    """A thread a core, each taking whole frames through pinned memory. It checks nothing, and writes in place."""
    program, flags = bench.build(SOURCE), cl.mem_flags
    offsets = cl.Buffer(bench.context, flags.READ_ONLY | flags.COPY_HOST_PTR, hostbuf=dark)
    length = (home / "dark.npy").stat().st_size

    def worker() -> Callable[[Iterator[str]], None]:
        queue, correct = cl.CommandQueue(bench.context), cl.Kernel(program, "correct")
        frame, clean = (cl.Buffer(bench.context, flags.READ_WRITE, dark.nbytes) for _ in range(2))
        content = pinned_bytes(queue, length)
        pixels = content[-dark.nbytes :]

        def work(supply: Iterator[str]) -> None:
            for name in supply:
                with (home / "frames" / name).open("rb", buffering=0) as file:
                    file.readinto(content)
                sent = cl.enqueue_copy(queue, frame, pixels, is_blocking=False)
                correct(queue, (dark.size,), None, frame, offsets, clean, wait_for=[sent])
                cl.enqueue_copy(queue, pixels, clean)
                (home / "clean" / name).write_bytes(content.data)

        return work

    workers = [worker() for _ in range(2 * HOST_THREADS)]

    def run() -> None:
        supply = iter(names)
        with ThreadPoolExecutor(len(workers)) as pool:
            list(pool.map(lambda work: work(supply), workers))

    return run


def _file_stages(
    frames: Path, clean: Path, names: list[str], frame: np.ndarray
) -> Iterator[tuple[str, Callable[[], None]]]:
    """The two file stages, each by itself, on as many threads as the product gives it."""
    rooms = [np.ones(frame.nbytes + 128, np.uint8) for _ in range(2 * HOST_THREADS)]

    def read(thread: int) -> None:
        for name in names[thread::HOST_THREADS]:
            with (frames / name).open("rb", buffering=0) as file:
                file.readinto(rooms[thread])

    def write(thread: int) -> None:
        for name in names[thread::HOST_THREADS]:
            (clean / name).write_bytes(rooms[HOST_THREADS + thread].data)

    def on_threads(work: Callable[[int], None]) -> None:
        with ThreadPoolExecutor(HOST_THREADS) as pool:
            list(pool.map(work, range(HOST_THREADS)))

    yield READING, lambda: on_threads(read)
    yield WRITING, lambda: on_threads(write)

    def both() -> None:
        with ThreadPoolExecutor(2) as pool:
            list(pool.map(on_threads, (read, write)))

    yield "reading and writing at once", both
