"""What a rehearsal takes for sure, held against runs of random kernels on the device."""

import random

import numpy as np
import pyopencl as cl
import pytest
from kernel_ir import random_source
from opencl_c.indexing_kernels import EXACT, HELPERS, LOOSE, PREAMBLE, RandomBody
from opencl_c.test_must_and_may import BATCHES, PARAMETERS, USING, logger_of, random_launch  # noqa: F401

from pipeline.frontend.opencl_c.modules import lower_program
from pipeline.ir.kernels import Source
from pipeline.ir.rehearsal.records import Binding, Staging
from pipeline.ir.rehearsal.run import played
from pipeline.ir.rehearsal.values import KNOWN
from pipeline.ir.rehearsal.work_items import SampledItems
from pipeline.ir.target import DeviceFilter
from pipeline.runtime.machine import OpenCLMachine

pytestmark = pytest.mark.filterwarnings("ignore::pyopencl.CompilerWarning")
UNBOUNDED = {name: Binding(number, 0, None) for number, name in enumerate(["a", "data", "src", "dst"])}


def log_of(module, kernel, staging, parameter):
    items = SampledItems(staging)
    return items, played(module, kernel, staging, items).memory.log[UNBOUNDED[parameter].buffer]


def bytes_by_item(touches):
    return {(item, at, writes) for item, offset, size, writes in touches for at in range(offset, offset + size)}


def test_every_logged_access_happens_whatever_the_data(logger_of):  # noqa: F811
    bodies = EXACT + LOOSE + [RandomBody(seed).block(0) for seed in range(30 * BATCHES)]
    run, complete = logger_of(bodies), 0
    for which, body in enumerate(bodies):
        launch = random_launch(None, random.Random(body))
        module = lower_program(Source(f"{HELPERS}{USING}kernel void f({PARAMETERS}) {{ {PREAMBLE}{body} }}"))
        staging = Staging(launch.global_size, launch.local_size, launch.offset, launch.scalars, UNBOUNDED)
        items, log = log_of(module, "f", staging, "a")
        logged = bytes_by_item(
            (items.ids_of(lane), offset, entry.cells.size, entry.manner == "write")
            for entry in log
            for lane, offset in zip(entry.lanes.tolist(), entry.offsets.tolist(), strict=True)
        )
        for data in np.random.default_rng(which).integers(-2, 5, (3 if "data" in body else 1, 32), np.int32):
            real = bytes_by_item(run(which, launch, data)["a"])
            assert logged <= real, (body, launch)
        complete += bool(logged) and logged == real
    assert complete > len(bodies) // 3


def test_every_integer_that_is_known_is_the_device_s():
    seeds, count = range(6 * BATCHES), random_source.GROUP * 2
    text = random_source.program(seeds, with_barrier=False).replace("(w + id) % 11", "id % 11")
    text = text.replace("u = src[id], w = src[id + 1]", "u = id * 0x9e3779b9u, w = ~u * 77u")
    text = text.replace("vload4(0, src + id)", "(uint4)(u, w, 3, id)")
    module, machine = lower_program(Source(text)), OpenCLMachine({})
    machine.target("default", DeviceFilter())
    queue = cl.CommandQueue(machine.context("default"))
    program, compared = cl.Program(queue.context, text).build(["-cl-opt-disable", "-w"]), 0
    for seed in seeds:
        words = np.zeros(count * random_source.RESULTS + 1, np.uint32)
        src, dst = (cl.Buffer(queue.context, cl.mem_flags.COPY_HOST_PTR, hostbuf=words) for _ in range(2))
        cl.Kernel(program, f"k{seed}")(queue, (count,), (random_source.GROUP,), src, dst)
        cl.enqueue_copy(queue, words, dst)
        for entry in log_of(module, f"k{seed}", Staging((count,), (random_source.GROUP,), (), {}, UNBOUNDED), "dst")[1]:
            if entry.manner == "write" and np.any(is_known := entry.stored.source == KNOWN):
                assert (entry.stored.data[is_known] == words[entry.offsets[is_known] // 4]).all(), seed
                compared += is_known.sum()
    assert compared > 50
