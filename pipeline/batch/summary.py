"""What a batch did, as text and as JSON."""

from __future__ import annotations

from typing import Any

from pipeline.batch.running import ItemCounts
from pipeline.diagnostics import PipelineError, listing
from pipeline.engine.effort import DeviceWork
from pipeline.ir.batch import Batch
from pipeline.report.diagnostics import short_path
from pipeline.report.runs import array_text, counted, json_values, seconds_text


def cause(error: PipelineError) -> str:
    return error.diagnostics[0].message if error.diagnostics else str(error)


def resume_text(tally: ItemCounts) -> str:
    lines = [f"resuming: {tally.kept:,} of {counted(tally.total, 'item')} are up to date"]
    lines += [f"  {counted(count, 'item')} to run, because {reason}" for reason, count in tally.reasons.items()]
    return "\n".join(lines)


def passed_over_notes(batch: Batch) -> list[str]:
    return [
        f'note: "{name}" passes over the results of an earlier run: {listing(sorted(stream.passed_over), 3)}'
        for name, stream in batch.inputs.items()
        if stream.passed_over
    ]


def printed_outputs(tally: ItemCounts) -> list[str]:
    return [array_text(name, array, whole=True) for name, array in tally.printed.items()]


def batch_text(tally: ItemCounts, effort: DeviceWork, files: dict[str, list[str]]) -> str:
    lines = [f"ran {tally.done:,} of {counted(tally.total, 'item')} in {seconds_text(tally.seconds)}"]
    if tally.done:
        lines[0] += f" ({tally.done / tally.seconds:,.1f} a second; {counted(effort.plans, 'plan')})"
        lines += [f"  {count:,} on {device}" for device, count in effort.devices.items()]
        if effort.tiles > 1:
            lines.append(f"  items that do not fit on the device were cut into up to {effort.tiles:,} tiles")
        stages = ", ".join(f"{name} {seconds_text(seconds)}" for name, seconds in effort.stages.items())
        lines.append(f"  {effort.limit} limits the rate ({stages})")
    for paths in () if tally.failures else filter(None, files.values()):
        others = f" to {short_path(paths[-1])} ({len(paths):,} files)" if len(paths) > 1 else ""
        lines.append(f"results: {short_path(paths[0])}{others}")
    if tally.failures:
        lines.append(f"{counted(len(tally.failures), 'item')} failed")
        if tally.withheld:
            lines.append(f"  not written, as an item is missing: {listing(map(short_path, tally.withheld))}")
        stopped = tally.done + tally.kept + len(tally.failures) < tally.total
        lines.append("  help: mend the cause and run again with --resume" + "; --keep-going does the others" * stopped)
    return "\n".join(lines)


def batch_json(tally: ItemCounts, effort: DeviceWork, files: dict[str, list[str]]) -> dict[str, Any]:
    """Each output is the list of its paths, or its values if it has no path."""
    outputs = {name: [short_path(path) for path in paths] for name, paths in files.items()}
    return {
        "device": ", ".join(effort.devices),
        "launches": effort.launches,
        "transfers": {"to_device": effort.to_device, "to_host": effort.to_host},
        "device_bytes": effort.device_bytes,
        "tiles": effort.tiles,
        "seconds": {"build": effort.build_seconds, "run": tally.seconds - effort.build_seconds, **effort.stages},
        "outputs": outputs | {name: json_values(array) for name, array in tally.printed.items()},
        "items": {"total": tally.total, "done": tally.done, "kept": tally.kept, "by_device": dict(effort.devices)},
        "plans": effort.plans,
        "limited_by": effort.limit,
        "failures": [{"item": dict(item), "message": cause(error)} for item, error in tally.failures],
    }
