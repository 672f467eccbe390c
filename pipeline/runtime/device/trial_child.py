"""The child process of a trial. It is run by its path, so it imports nothing of pipeline's.

Its arguments are a device's identity, the kind of code that comes on standard input, and the build options.
With none, it only lists the devices. The kind "compile" is source whose binary goes to standard output.
"""

from __future__ import annotations

import contextlib
import os
import sys
from typing import Any

import numpy as np
import pyopencl as cl

_ELEMENTS = 256
_GROUP = 64


def _vector_maths(x: Any) -> Any:
    wide = x.reshape(-1, 16)
    total = np.exp(wide) + np.sin(wide) * np.sqrt(wide + 1) + (wide + 1) ** 1.5 + np.floor(4 * wide)
    total[:, :8] += np.log(wide[:, :8] + 1).clip(0.1, 0.5) + np.trunc(wide[:, :8] * 8)
    total[:, :4] += (wide[:, :4] * wide[:, 4:8]).sum(axis=1, keepdims=True)
    return total.ravel()


def _scalar_maths(x: Any) -> Any:
    total = np.convolve(np.pad(np.hypot(x, 1), 2, mode="edge"), np.exp(-0.5 * np.arange(-2, 3) ** 2), mode="valid")
    return np.where(x > 0.5, total, -total)


def _group_scan(x: Any) -> Any:
    sums = np.trunc(100 * x).reshape(-1, _GROUP).cumsum(axis=1)
    return (sums + sums[:, -1:]).ravel()


# Each kernel's answer, its range and its group.
_KERNELS = {
    "vector_maths": (_vector_maths, _ELEMENTS // 16, 16),
    "scalar_maths": (_scalar_maths, _ELEMENTS, _GROUP),
    "group_scan": (_group_scan, _ELEMENTS, _GROUP),
}


def _find_device(platform_name: str, platform_version: str, name: str, index: str) -> cl.Device:
    """This process may list the platforms in another order than its parent, so the device goes by its names."""
    wanted = (platform_name, platform_version)
    devices = next(each for each in cl.get_platforms() if (each.name, each.version) == wanted).get_devices()
    return next((each for each in devices[int(index) :] + devices if each.name == name), devices[0])


def _list_devices() -> None:
    with contextlib.suppress(cl.Error):
        for platform in cl.get_platforms():
            with contextlib.suppress(cl.Error):
                platform.get_devices()


def _launch(context: cl.Context, program: Any) -> None:
    queue = cl.CommandQueue(context)
    x = (np.arange(_ELEMENTS) * 37 % _ELEMENTS / _ELEMENTS).astype(np.float32)
    for name, (answer, items, group) in _KERNELS.items():
        y = np.zeros_like(x)
        buffers = [cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=array) for array in (x, y)]
        kernel = cl.Kernel(program, name)
        for number, buffer in enumerate(buffers):
            kernel.set_arg(number, buffer)
        cl.enqueue_nd_range_kernel(queue, kernel, (items,), (min(group, context.devices[0].max_work_group_size),))
        cl.enqueue_copy(queue, y, buffers[1])
        if context.devices[0].max_work_group_size >= group and not np.allclose(y, answer(x), rtol=1e-4, atol=0):
            sys.exit(f"the kernel {name} gave a wrong result")


def _compile(context: cl.Context, source: str, options: str) -> None:
    with open(os.dup(1), "wb") as answer, contextlib.suppress(cl.Error):
        os.dup2(2, 1)  # whatever the driver prints must stay out of the binary
        answer.write(cl.Program(context, source).build([options]).get_info(cl.program_info.BINARIES)[0])


def main() -> None:
    with contextlib.suppress(ImportError):
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    if not sys.argv[1:]:
        _list_devices()
        return
    *identity, kind, options = sys.argv[1:]
    device, code = _find_device(*identity), sys.stdin.buffer.read()
    context = cl.Context([device])
    if kind == "compile":
        _compile(context, code.decode(), options)
        return
    if kind == "source":
        try:
            program = cl.Program(context, code.decode()).build([options], [device])
        except cl.Error as error:  # its text ends in the options, and the parent quotes the last line
            sys.exit(f"{error}\nthe trial's kernels did not build")
        _launch(context, program)
        return
    # A refusal is no failure here: the parent can safely meet it too, and has the better message.
    with contextlib.suppress(cl.Error):
        program = cl.Program(context, code) if kind == "spirv" else cl.Program(context, [device], [code])
        program.build([options], [device]).all_kernels()


if __name__ == "__main__":
    main()
