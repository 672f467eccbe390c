"""Time contenders in one run, interleaved and in the same way, and check that their results agree.

A module of cases has a function `cases(bench)` that yields `Case` records, or a table `CASES` of functions that each
give one, by the names that pick them on the command line. With `MEAN_TARGETS`, its geometric means are shown too.
"""

from __future__ import annotations

import gc
import importlib
import os
import statistics
import tempfile
import time
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from textwrap import dedent
from types import ModuleType
from typing import Any

import numpy as np

import pipeline
from pipeline.ir.target import DEFAULT_DEVICE, DeviceFilter
from pipeline.runtime.machine import OpenCLMachine

ROOT = Path(__file__).parent.parent
PRODUCT = "pipeline"
# A GPU takes about 0.15 ms to turn from one library to another, so a short run is timed straight after one of its own.
_SHORT_SECONDS = 0.05
_QUIET_SECONDS = 0.02
_MOST_LOOKS = 25


@dataclass
class Contender:
    """`run` does the work, waits for its end, and gives the result. `fetch` turns that into what is compared."""

    run: Callable[[], Any]
    fetch: Callable[[Any], Any] = lambda result: result
    compared: bool = True  # False for a yardstick that does other work, such as a plain copy
    repeats: int | None = None  # fewer, for a slow peer
    warm_up: bool = True
    before: Callable[[], None] = lambda: None  # not timed
    atol: float | None = None  # instead of the case's, for a peer whose own kernels round in another way
    details: dict[str, float] = field(default_factory=dict)  # seconds that `run` has noted, shown beside its time


@dataclass
class Case:
    """A contender that is None is not installed. `targets` holds the least peer time / product time, by peer."""

    title: str
    contenders: Mapping[str, Contender | None]
    targets: Mapping[str, float] = field(default_factory=dict)
    repeats: int = 7
    rtol: float = 1e-5
    atol: float = 0.0


class Bench:
    """The device under test, and a scratch folder that is in memory where the system has one."""

    def __init__(self, device: str | None, stack: ExitStack) -> None:
        import pyopencl as cl

        machine = OpenCLMachine([device] if device else [])
        self.target = machine.target(DEFAULT_DEVICE, DeviceFilter())
        self.device = machine.devices[DEFAULT_DEVICE].address
        self.context = machine.context(DEFAULT_DEVICE)
        self.queue = cl.CommandQueue(self.context)
        self.on_gpu = not self.target.is_cpu
        self._stack = stack

    @cached_property
    def folder(self) -> Path:
        in_memory = (
            "/dev/shm"
            if os.access("/dev/shm", os.W_OK) and _free_bytes("/dev/shm") > (20 << 30 if self.on_gpu else 2 << 30)
            else None
        )
        return Path(self._stack.enter_context(tempfile.TemporaryDirectory(dir=in_memory)))

    @cached_property
    def pool(self) -> Any:
        """So that a pyopencl peer allocates as cheaply as the product does."""
        from pyopencl.tools import ImmediateAllocator, MemoryPool

        return MemoryPool(ImmediateAllocator(self.queue))

    def spec(self, text: str, name: str = "spec.toml") -> Path:
        path = self.folder / name
        path.write_text(dedent(text))
        return path

    def load(self, spec: str | Path, on_queue: bool = False, **options: Any) -> pipeline.Pipeline:
        """A spec, or its text, loaded on the device; with `on_queue`, on `self.queue`."""
        path = self.spec(spec) if isinstance(spec, str) else spec
        return pipeline.load(path, **({"queue": self.queue} if on_queue else {"device": self.device}), **options)

    def on_device(self, tasks: str, arrays: Mapping[str, np.ndarray], output: str) -> Contender:
        """The product's run of some tasks, from inputs on the device to one finished output there."""
        import pyopencl.array as cl_array

        inputs = "".join(f"buffers.{name} = {{ input = true }}\n" for name in arrays)
        loaded = self.load(f"{inputs}buffers.{output} = {{ output = true }}\n{tasks}", on_queue=True)
        given = {name: cl_array.to_device(self.queue, array) for name, array in arrays.items()}

        def run() -> Any:
            result = loaded.run(given, to_host=False)[output]
            self.queue.finish()
            return result

        return Contender(run, lambda result: result.get())

    def build(self, source: str) -> Any:
        import pyopencl as cl

        return cl.Program(self.context, source).build(["-w"])

    def gpu_library(self, name: str) -> ModuleType | None:
        """A peer such as cupy, if the device is a GPU and the peer is installed."""
        return optional(name) if self.on_gpu else None


def optional(name: str) -> ModuleType | None:
    try:
        return importlib.import_module(name)
    except ImportError:
        return None


def _free_bytes(folder: str) -> int:
    status = os.statvfs(folder)
    return status.f_bavail * status.f_frsize


def measure(case: Case, on_gpu: bool) -> dict[str, list[float]]:
    """Each contender's times in seconds. A peer that fails, or whose result differs from the product's, has none."""
    present = {name: contender for name, contender in case.contenders.items() if contender}
    times: dict[str, list[float]] = {name: [] for name in present}
    reference = None
    for name, contender in sorted(present.items(), key=lambda entry: entry[0] != PRODUCT):
        try:
            seconds, result = _timed(contender)
            if name == PRODUCT:
                reference = contender.fetch(result)
            elif contender.compared:
                atol = case.atol if contender.atol is None else contender.atol
                _check_equal(reference, contender.fetch(result), case.rtol, atol, f"{case.title}: {name} differs")
        except Exception:
            if name == PRODUCT:
                raise
            traceback.print_exc()
            del present[name]
            continue
        if not contender.warm_up:
            times[name].append(seconds)
        del result
    for _ in range(case.repeats):
        for name, contender in present.items():
            if len(times[name]) < (contender.repeats or case.repeats):
                if not on_gpu:
                    _wait_for_idle_threads()
                if times[name] and times[name][-1] < _SHORT_SECONDS:
                    _timed(contender)
                times[name].append(_timed(contender)[0])
    return times


def _wait_for_idle_threads() -> None:
    """OpenBLAS's threads, and an OpenCL runtime's, spin after their work, on the next contender's cores."""
    for _ in range(_MOST_LOOKS):
        used = time.process_time()
        time.sleep(_QUIET_SECONDS)
        if time.process_time() - used < _QUIET_SECONDS / 4:
            return


def _timed(contender: Contender) -> tuple[float, Any]:
    contender.before()
    gc.disable()
    try:
        started = time.perf_counter()
        result = contender.run()
        return time.perf_counter() - started, result
    finally:
        gc.enable()


def _check_equal(ours: Any, theirs: Any, rtol: float, atol: float, message: str) -> None:
    several = isinstance(ours, list | tuple)
    for mine, other in zip(ours, theirs, strict=True) if several else [(ours, theirs)]:
        mine, other = np.ravel(mine), np.ravel(other)
        if not np.array_equal(mine, other):
            np.testing.assert_allclose(mine, other, rtol, atol, err_msg=message)


def summary(case: Case, times: Mapping[str, Sequence[float]]) -> dict[str, Any]:
    ours = statistics.median(times[PRODUCT])
    rows: dict[str, dict[str, Any] | None] = dict.fromkeys(case.contenders)
    for name, contender in case.contenders.items():
        if contender and not times[name]:
            rows[name] = {"failed": True}
        elif contender:
            rows[name] = {
                "seconds": statistics.median(times[name]),
                "least": min(times[name]),
                "most": max(times[name]),
                "ratio": statistics.median(times[name]) / ours,
                "target": case.targets.get(name),
                "details": contender.details,
            }
    return {"title": case.title, "contenders": rows}


def summary_lines(result: Mapping[str, Any]) -> Iterator[str]:
    yield result["title"]
    for name, row in result["contenders"].items():
        if row is None:
            yield f"  {name:<26} skipped: not installed"
            continue
        if row.get("failed"):
            yield f"  {name:<26} FAILED"
            continue
        line = f"  {name:<26} {row['seconds'] * 1e3:>11.3f} ms ({row['least'] * 1e3:.3f} to {row['most'] * 1e3:.3f})"
        if name != PRODUCT:
            line += _ratio_text(row["ratio"], row["target"])
        yield line + "".join(f"  {what} {seconds * 1e3:.0f} ms" for what, seconds in row["details"].items())


def mean_lines(results: Sequence[Mapping[str, Any]], targets: Mapping[str, float]) -> Iterator[str]:
    yield f"The geometric mean of these {len(results)}"
    for name, target in targets.items():
        ratios = [result["contenders"][name].get("ratio") for result in results]
        yield f"  {name:<26}" + (_ratio_text(statistics.geometric_mean(ratios), target) if all(ratios) else " FAILED")


def _ratio_text(ratio: float, target: float | None) -> str:
    return f"  {ratio:.2f}x" + (f"  target {target:.2f}x {'met' if ratio >= target else 'MISSED'}" if target else "")
