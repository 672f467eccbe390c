"""A spec beside the best host code for the same kernels: pyopencl on an in-order queue, with arguments bound once."""

from __future__ import annotations

import json
import struct
import tomllib
import warnings
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyopencl as cl
import pyopencl.array as cl_array

from benchmarks.harness import PRODUCT, Bench, Contender
from pipeline import SpecWarning

HOST_CODE, UNTRANSFORMED = "best host code", "ours, not folded or fused"
NEVER_SLOWER = {UNTRANSFORMED: 0.95}

Arrays = dict[str, cl_array.Array]
as_int, as_float = struct.Struct("i").pack, struct.Struct("f").pack


class Host:
    """What host code sets up before the clock starts: the spec's program, and its buffers with their first values."""

    def __init__(self, bench: Bench, spec: Path, params: Mapping[str, Any], inputs: Arrays) -> None:
        table = tomllib.loads(spec.read_text())
        self.bench, self.queue = bench, bench.queue
        self.params = table["params"] | dict(params)
        (program,) = table["kernels"].values()
        self.program = bench.build((spec.parent / program["file"]).read_text())
        buffers = {name: keys | {"output": True} for name, keys in table["buffers"].items()}
        without_tasks = f"params = {_toml(self.params)}\nbuffers = {_toml(buffers)}\n"
        with (
            warnings.catch_warnings(action="ignore", category=SpecWarning),  # with no tasks, params go unused
            bench.load(bench.spec(without_tasks, "starts.toml"), on_queue=True) as loaded,
        ):
            self._starts = {name: start.copy() for name, start in loaded.run(inputs, to_host=False).items()}
            self.arrays: Arrays = {name: start.copy() for name, start in self._starts.items()}
            self.queue.finish()

    def kernel(self, name: str, *arguments: str | float | cl.LocalMemory) -> cl.Kernel:
        """A kernel object of its own, with every argument bound. Text names a buffer."""
        kernel = cl.Kernel(self.program, name)
        scalars = {int: np.int32, float: np.float32}
        for index, argument in enumerate(arguments):
            value = self.arrays[argument].data if isinstance(argument, str) else argument
            kernel.set_arg(index, scalars[type(value)](value) if type(value) in scalars else value)
        return kernel

    def restore(self, *names: str) -> None:
        """Copies in the first values of the buffers that a run reads and then overwrites."""
        for name in names:
            cl.enqueue_copy(self.queue, self.arrays[name].data, self._starts[name].data)

    def outputs(self, *names: str) -> Arrays:
        return {name: self.arrays[name] for name in names}

    def pinned(self, count: int, dtype: type) -> np.ndarray:
        """Host memory that values are read into fastest."""
        flags = cl.mem_flags.READ_WRITE | cl.mem_flags.ALLOC_HOST_PTR
        memory = cl.Buffer(self.bench.context, flags, count * np.dtype(dtype).itemsize)
        return cl.enqueue_map_buffer(self.queue, memory, cl.map_flags.READ | cl.map_flags.WRITE, 0, (count,), dtype)[0]


def setter(kernel: cl.Kernel, index: int) -> Callable[[bytes], None]:
    """Sets one scalar. pyopencl's `set_arg` takes longer than a launch, and would flatter every ratio."""
    return partial(kernel._set_arg_buf, index)


def round_up(size: int, multiple: int) -> int:
    return -(-size // multiple) * multiple


def contenders(
    bench: Bench,
    spec: Path,
    params: Mapping[str, Any],
    host_code: Callable[[Host], Callable[[], Arrays]],
    inputs: Arrays | None = None,
) -> dict[str, Contender | None]:
    """Each goes from data on the device to finished outputs on the device. `host_code` sets up, and gives the run."""

    def finished(start: Callable[[], Arrays]) -> Contender:
        def run() -> Arrays:
            outputs = start()
            bench.queue.finish()
            return outputs

        return Contender(run, _fetch)

    def ours(**switches: bool) -> Contender:
        loaded = bench.load(spec, on_queue=True, params=params, **switches)
        return finished(lambda: loaded.run(inputs, to_host=False))

    return {
        PRODUCT: ours(),
        UNTRANSFORMED: ours(fold=False, fuse=False),
        HOST_CODE: finished(host_code(Host(bench, spec, params, inputs or {}))),
    }


def _fetch(outputs: Arrays) -> list[np.ndarray]:
    arrays = [outputs[name].get() for name in sorted(outputs)]
    if not all(np.isfinite(array).all() for array in arrays):
        raise AssertionError("an output is not finite, so comparing it would prove little")
    return arrays


def _toml(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key} = {_toml(item)}" for key, item in value.items()) + "}"
    return json.dumps(value)
