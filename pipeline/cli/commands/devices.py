"""`pipeline devices`."""

from __future__ import annotations

import textwrap
from typing import Any

from pipeline.cli import common
from pipeline.diagnostics import Problem, size_text


def command(as_json: common.Json = False) -> None:
    """List the OpenCL devices, with their limits and features.

    Example: pipeline devices --json
    """
    from pipeline.ir.target import DEFAULT_DEVICE, DeviceFilter
    from pipeline.runtime.device.devices import all_devices
    from pipeline.runtime.device.facts import device_facts
    from pipeline.runtime.device.health import remembered_fault
    from pipeline.runtime.device.selection import candidates, first_working

    try:
        default = first_working(candidates(DEFAULT_DEVICE, DeviceFilter(), {}))
    except Problem as problem:
        default = None
        common.tell(f"{problem.message}\n  help: {problem.help}")
    found = [
        device_facts(device) | {"default": device == default, "fault": remembered_fault(device)}
        for device in all_devices()
    ]
    if as_json:
        common.print_json(found)
    elif found:
        print("\n\n".join(map(_text, found)))


def _text(facts: dict[str, Any]) -> str:
    def version(key: str) -> str:
        return ".".join(map(str, facts[key])) or "unknown"

    features = ("out_of_order", "shares_host_memory", "images", "compiler", "linker")
    rows = {
        "type": ", ".join(
            filter(None, (facts["type"], facts["architecture"], f"{facts['compute_units']} compute units"))
        ),
        "vendor": f"{facts['vendor']} ({facts['platform']})",
        "versions": f"OpenCL {version('opencl_version')}, OpenCL C {version('opencl_c_version')}, "
        f"driver {facts['driver']}",
        "memory": f"{size_text(facts['global_mem_size'])}, largest buffer {size_text(facts['max_allocation'])}, "
        f"local {size_text(facts['local_mem_size'])}, constant {size_text(facts['max_constant_size'])}",
        "work-groups": f"{facts['max_work_group_size']} work-items, at most {facts['max_work_item_sizes']}",
        "features": ", ".join(
            [key.replace("_", " ") for key in features if facts[key]] + facts["intermediate_languages"]
        ),
        "built-ins": " ".join(facts["builtin_kernels"]) or "none",
        "extensions": " ".join(facts["extensions"]),
    }
    if facts["fault"]:
        rows = {"not used": facts["fault"], **rows}
    lines = [f"{facts['id']}  {facts['name']}" + ("  (the default)" if facts["default"] else "")]
    lines += [
        textwrap.fill(text, 110, initial_indent=f"  {key:<12} ", subsequent_indent=" " * 15)
        for key, text in rows.items()
    ]
    return "\n".join(lines)
