"""The tool's own costs: starting, checking and planning."""

from __future__ import annotations

import os
import re
import subprocess
import sys
from collections.abc import Iterator

from benchmarks.harness import PRODUCT, ROOT, Bench, Case, Contender
from pipeline.frontend.resolve import Request, resolve
from pipeline.planner import Options, make_plan

BARE_SCRIPT = """
import sys, numpy as np, pyopencl as cl
context = cl.create_some_context(interactive=False)
queue = cl.CommandQueue(context)
x, y = np.array([1, 2, 3, 4], np.float32), np.full(4, 10, np.float32)
on_device = [cl.Buffer(context, cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR, hostbuf=a) for a in (x, y)]
cl.Program(context, open(sys.argv[1]).read()).build().saxpy(queue, (4,), None, np.float32(2), *on_device)
cl.enqueue_copy(queue, y, on_device[1])
print("y =", np.array2string(y, separator=", "))
"""


def cases(bench: Bench) -> Iterator[Case]:
    # Every installed program has its bytecode at hand.
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    environment["PYOPENCL_CTX"] = bench.device

    def process(*arguments: object, compared: bool = True) -> Contender:
        command = [sys.executable, *map(str, arguments)]
        return Contender(
            lambda: subprocess.run(command, env=environment, capture_output=True, text=True, check=True).stdout,
            compared=compared,
        )

    first = ROOT / "specs" / "saxpy.toml"
    contenders = {
        PRODUCT: process("-m", "pipeline", "run", first),
        "a bare pyopencl script": process("-c", BARE_SCRIPT, ROOT / "kernels" / "saxpy.cl"),
    }
    yield Case("A warm run of the first example, whole process", contenders, {"a bare pyopencl script": 1 / 1.7}, 31)

    heat = (ROOT / "specs" / "heat.toml").read_text().replace('"../', f'"{ROOT}/')
    many = bench.folder / "many"
    many.mkdir()
    for helper in (ROOT / "specs").glob("*.py"):
        (many / helper.name).write_text(helper.read_text())
    for number in range(200):
        (many / f"heat{number}.toml").write_text(re.sub(r"(?m)^n = \d+", f"n = {64 + number}", heat))
    one, imports = many / "heat0.toml", "import numpy, pydantic"
    contenders = {PRODUCT: process("-m", "pipeline", "check", one), imports: process("-c", imports, compared=False)}
    yield Case("check on one spec, whole process", contenders, {imports: 1 / 2}, 31)
    contenders = {
        PRODUCT: process("-m", "pipeline", "check", many),
        "one spec": process("-m", "pipeline", "check", one, compared=False),
    }
    yield Case("check on 200 specs that share a kernel, whole process", contenders, {"one spec": 1 / 10}, 5)

    contenders = {PRODUCT: _planning(bench, 10_000), "1,000 tasks": _planning(bench, 1_000)}
    yield Case("Reading, checking and planning 10,000 tasks", contenders, {"1,000 tasks": 1 / 12}, 5)


def _planning(bench: Bench, count: int) -> Contender:
    """Ten interleaved chains of kernels and compute statements, with a buffer for each task."""
    buffers = [
        f'b{n} = {{ dtype = "float32", shape = 4096{", output = true" * (n >= count)} }}' for n in range(count + 10)
    ]
    tasks = [
        f'[[tasks]]\nkernel = "saxpy"\nargs = [2, "b{n}", "b{n + 10}"]\nglobal = 4096'
        if n // 10 % 3
        else f'[[tasks]]\ncompute = "b{n + 10} = b{n} * 2 + 1"'
        for n in range(count)
    ]
    lines = [f"kernels.k.file = '{ROOT / 'kernels' / 'saxpy.cl'}'", "[buffers]", *buffers, *tasks]
    path = bench.spec("\n".join(lines), f"tasks{count}.toml")
    return Contender(lambda: make_plan(resolve(path, Request()).complete(), Options()).device_bytes, compared=False)
