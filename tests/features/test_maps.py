"""Steps that only read a buffer may map it at the same time."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyopencl as cl

from pipeline.ir.target import DEFAULT_DEVICE, DeviceFilter
from pipeline.runtime.machine import OpenCLMachine
from pipeline.runtime.memory.mapping import Mapped


def map_on_four_threads():
    machine = OpenCLMachine([])
    machine.target(DEFAULT_DEVICE, DeviceFilter())
    context, content = machine.context(DEFAULT_DEVICE), np.arange(256, dtype=np.uint8)
    handle = cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=content)

    def read(queue):
        for _ in range(2000):
            with Mapped(queue, handle, cl.map_flags.READ, 0, content.size) as data:
                assert np.array_equal(data, content)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(read, [cl.CommandQueue(context) for _ in range(4)]))


def test_threads_map_one_buffer_at_once(off_the_gpu):
    # In a process of its own, since the failure is a crash.
    child = subprocess.run([sys.executable, __file__], capture_output=True, text=True, timeout=120)
    assert child.returncode == 0, child.stderr


if __name__ == "__main__":
    map_on_four_threads()
