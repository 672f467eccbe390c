"""A driver's errors. No CPU runtime gives one on demand, so they are put in at pyopencl's edge."""

import pyopencl as cl
import pytest
from support import run_spec

import pipeline

SPEC = """
kernels.k.source = '''
kernel void first(global int *a) { a[0] = 1; }
kernel void second(global int *a) { a[0] += 1; }
'''
buffers.a = { dtype = "int32", shape = 1, output = true }
tasks = [{ kernel = "first", global = 1 }, { name = "victim", kernel = "second", global = 1 }]
"""


@pytest.mark.parametrize(
    ("kind", "status", "code"),
    [
        (cl.RuntimeError, cl.status_code.OUT_OF_RESOURCES, "device-error"),
        (cl.RuntimeError, cl.status_code.DEVICE_NOT_AVAILABLE, "device-error"),
        (cl.MemoryError, cl.status_code.MEM_OBJECT_ALLOCATION_FAILURE, "device-memory"),
    ],
)
def test_a_device_error_names_its_task_and_kernel(tmp_path, monkeypatch, kind, status, code):
    enqueue = cl.enqueue_nd_range_kernel

    def failing(queue, kernel, *arguments):
        if kernel.function_name == "second":
            queue.finish()  # or the kernel still in flight would be the likelier culprit
            raise kind(cl._cl._ErrorRecord("clEnqueueNDRangeKernel", status, ""))
        return enqueue(queue, kernel, *arguments)

    monkeypatch.setattr(cl, "enqueue_nd_range_kernel", failing)
    with pytest.raises(pipeline.RunError) as raised:
        run_spec(tmp_path, SPEC)
    (diagnostic,) = raised.value.diagnostics
    assert diagnostic.code == code
    assert diagnostic.message.startswith('in task "victim" (kernel second): ')
