"""What a run did, as a short summary and as JSON."""

from __future__ import annotations

import math
import sys
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from pipeline.diagnostics import listing, size_text
from pipeline.ir.plan import Plan
from pipeline.ir.target import DEFAULT_DEVICE
from pipeline.report.diagnostics import short_path
from pipeline.report.long_arrays import long_array_text
from pipeline.support.dtypes import Array

_ABRIDGED_ABOVE = 1000


class RunRecord(NamedTuple):
    plan: Plan
    outputs: Mapping[str, Array]
    launches: int
    to_device: int
    to_host: int
    build_seconds: float
    run_seconds: float
    save_seconds: float


def run_json(record: RunRecord) -> dict[str, Any]:
    """An output is given as its path if it has one, and else as its values."""
    graph = record.plan.graph
    return {
        "device": graph.targets[DEFAULT_DEVICE].name,
        "launches": record.launches,
        "transfers": {"to_device": record.to_device, "to_host": record.to_host},
        "device_bytes": record.plan.device_bytes,
        "tiles": 1,
        "seconds": {"build": record.build_seconds, "run": record.run_seconds, "save": record.save_seconds},
        "outputs": {
            name: short_path(str(output.path)) if output.path else json_values(record.outputs[name].tolist())
            for name, output in graph.outputs.items()
        },
    }


def json_values(values: Any) -> Any:
    """JSON has no NaN or infinity, so they are given as text."""
    if isinstance(values, np.ndarray):
        return json_values(values.tolist())
    if isinstance(values, list | tuple):
        return [json_values(value) for value in values]
    return str(values) if isinstance(values, float) and not math.isfinite(values) else values


def printed_outputs(record: RunRecord, whole: bool) -> list[str]:
    """The outputs that have no path. Unless `whole`, NumPy abridges the large ones."""
    outputs = record.plan.graph.outputs
    return [array_text(name, record.outputs[name], whole) for name, output in outputs.items() if output.path is None]


def array_text(name: str, array: Array, whole: bool) -> str:
    prefix = f"{name} = "
    if whole and array.size > _ABRIDGED_ABOVE:
        return prefix + long_array_text(array, len(prefix))
    threshold = sys.maxsize if whole else _ABRIDGED_ABOVE
    return prefix + np.array2string(array, separator=", ", prefix=prefix, floatmode="unique", threshold=threshold)


def seconds_text(seconds: float) -> str:
    if seconds >= 0.9995:
        return f"{seconds:.2f} s"
    return f"{seconds * 1e3:.3g} ms" if seconds >= 0.9995e-3 else f"{seconds * 1e6:.3g} µs"


def rate_text(bytes_a_second: float) -> str:
    unit, scale = ("GB/s", 1e9) if bytes_a_second >= 1e9 else ("MB/s", 1e6)
    return f"{bytes_a_second / scale:,.{0 if bytes_a_second >= 100 * scale else 1}f} {unit}"


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def output_type(record: RunRecord, name: str) -> str:
    """Its type and its shape as it came back, which `rows` may have shortened. A vector counts as one element."""
    buffer = record.plan.source.buffers[name]
    return f"{buffer.element} {list(record.outputs[name].shape[: len(buffer.shape)])}"


def run_summary(record: RunRecord) -> str:
    graph = record.plan.source
    lines = [
        f"wrote {short_path(str(output.path))} ({output_type(record, name)})"
        for name, output in graph.outputs.items()
        if output.path
    ]
    devices = listing(dict.fromkeys(target.name for target in graph.targets.values()))
    transfers = f"{counted(record.to_device, 'transfer')} in, {record.to_host:,} out"
    lines.append(
        f"ran {counted(record.launches, 'launch', 'launches')} in {seconds_text(record.run_seconds)} on {devices} "
        f"(build {seconds_text(record.build_seconds)}; {transfers}; "
        f"{size_text(record.plan.device_bytes)} of device memory)"
    )
    return "\n".join(lines)
