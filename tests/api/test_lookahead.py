import numpy as np
import pytest
from support import write_spec

from pipeline.engine.job import Job, resolve_on
from pipeline.frontend import opencl_c
from pipeline.frontend.resolve import Request
from pipeline.ir.kernels import Source
from pipeline.planner import Options
from pipeline.runtime.machine import OpenCLMachine

HALVING = """
    kernels.k.source = "kernel void halve(global float *u, global float *v) {{ int i = get_global_id(0); {body} }}"
    [buffers]
    u = {{ dtype = "float32", values = [1024, 512], output = true }}
    v = {{ like = "u", output = {v_is_output} }}
    [[tasks]]
    for = "t in range({most})"
    until = "change[0] <= 1"
    must_converge = false
    body = [{{ kernel = "halve", global = 2 }}, {{ compute = "change = max(u - v)" }}, {{ swap = ["u", "v"] }}]
"""


@pytest.mark.parametrize(
    ("body", "v_is_output", "most", "passes", "runs_ahead"),
    [
        ("v[i] = u[i] / 2;", False, 99, 10, True),
        ("v[i] = u[i] / 2;", False, 10, 10, False),
        ("v[i] = u[i] / 2;", False, 7, 7, False),
        ("v[i] = u[i] / 2;", True, 99, 10, False),
        ("v[i] = u[i] > 0 ? u[i] / 2 : 0;", False, 99, 10, False),
    ],
)
def test_a_pass_starts_early_only_where_nobody_can_tell(tmp_path, body, v_is_output, most, passes, runs_ahead):
    text = HALVING.format(body=body, v_is_output=str(v_is_output).lower(), most=most)
    machine = OpenCLMachine()
    job = Job(
        resolve_on(machine, write_spec(tmp_path, text), Request()).complete(),
        machine,
        Options(repeated=True, fold=False),
    )
    for _ in range(2):
        result = job.run({})
        np.testing.assert_array_equal(result.outputs["u"], np.array([1024, 512]) / 2**passes)
        if v_is_output:
            np.testing.assert_array_equal(result.outputs["v"], 2 * result.outputs["u"])
        assert result.launches == 2 * passes + runs_ahead
    job.close()


@pytest.mark.parametrize(
    ("body", "oblivious"),
    [
        ("if (i < n) y[i] = sqrt(x[i]) + fmax(x[i + 1], 0.0f);", True),
        ("for (int k = 0; k < n; k++) { y[i] += x[k]; }", True),
        ("vstore4(vload4(i, x) * 2, i, y);", True),
        ("y[i] = twice(&x[i]);", True),
        ("y[(int)x[i]] = 1;", False),
        ("y[m[i]] = 1;", False),
        ("y[as_int(x[i])] = 1;", False),
        ("y[convert_int4(vload4(i, x)).x] = 1;", False),
        ("if (x[i]) y[n] = 1;", False),
        ("if (x[i] > 0) y[n] = 1;", False),
        ("y[i] = x[i] != 0 ? y[n] : 0;", False),
        ("while (x[i]) {}", False),
        ("do {} while (x[i]);", False),
        ("for (float f = x[i]; f; f /= 2) {}", False),
        ("int e; frexp(x[i], &e); y[e] = 1;", False),
        ("int e; *(float *)&e = x[i]; y[e] = 1;", False),
        ("y[atomic_inc(m)] = 1;", False),
        ('printf("pass");', False),
        ("y[position(x)] = 1;", False),
    ],
)
def test_a_kernel_is_oblivious_only_if_no_data_steers_it(body, oblivious):
    source = f"""
        float twice(global float *p) {{ return 2 * *p; }}
        int position(global float *p) {{ return *p; }}
        kernel void k(global float *x, global float *y, global int *m, int n) {{ int i = get_global_id(0); {body} }}
    """
    info = opencl_c.read_program(Source(source), None)
    assert (info.errors, info.kernels["k"].oblivious) == ((), oblivious)
