"""`pipeline bench`."""

from __future__ import annotations

from dataclasses import replace

from pipeline.cli import common


def command(
    spec: common.Spec, sets: common.Sets = None, inputs: common.Inputs = None, devices: common.Devices = None
) -> None:
    """Time a spec. No output is written.

    Example: pipeline bench specs/heat.toml --set n=1024
    """
    from statistics import median

    from pipeline.job import Job, resolve_on
    from pipeline.planner import Options
    from pipeline.runtime.machine import OpenCLMachine

    machine = OpenCLMachine(devices or ())
    graph = resolve_on(machine, spec, replace(common.request_from(sets, inputs), needs_inputs=True)).complete()
    job = Job(graph, machine, Options())
    job.run({})
    print(f"{median(job.run({}).seconds for _ in range(5)):.6f} s")
