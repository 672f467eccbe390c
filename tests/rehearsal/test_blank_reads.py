"""A buffer that nothing filled: reworking its zeros is a mistake, and counting up from them is none."""

import pytest
from faults.test_sanitize import needs_simulator
from faults.watching import finished
from support import write_spec

import pipeline

SPEC = """
kernels.k.source = '''
float halved(float x) {{ return x / 2; }}
void add(global float *to, float x) {{ *to += x; }}
kernel void f(global float *m, global const float *x, int n) {{ int i = get_global_id(0); {body} }}
'''
buffers.m = {{ dtype = "float32", shape = 4, output = true{keys} }}
buffers.x = {{ like = "m", fill = "i", output = true }}
tasks = [{tasks}]
"""
TASK = '{ kernel = "f", args = { n = 1 }, global = 4 }'
SCALE = "m[i] *= x[i];"


def blank_reads(folder, body=SCALE, tasks=TASK, keys=""):
    found = pipeline.check(write_spec(folder, SPEC.format(body=body, tasks=tasks, keys=keys)))
    assert {each.code for each in found} <= {"blank-read"}
    return len(found)


@pytest.mark.parametrize(
    "body",
    [
        SCALE,
        "m[i] = m[i] / fabs(m[i]);",
        "m[i] = exp(m[i] / 255);",
        "global float *p = m + i; float v = halved(*p); v -= v * v; *p = v;",
        "local float t[4]; t[i] = m[i]; barrier(CLK_LOCAL_MEM_FENCE); m[i] = t[3 - i];",
    ],
)
def test_reworking_zeros_is_found(tmp_path, body):
    assert blank_reads(tmp_path, body) == 1
    assert blank_reads(tmp_path, body, keys=", fill = 0") == 0


@pytest.mark.parametrize(
    "body",
    [
        "m[i] += x[i];",
        "m[i]++;",
        "m[i] = 0.9f * m[i] + x[i];",
        "m[i] = fmax(m[i], x[i]);",
        "m[i] = !m[i];",
        "m[i] *= 2; add(m + i, x[i]);",
        "m[i] *= 2; atomic_xchg(m + i, 1.0f);",
        "m[i] = n ? 0 : m[i] / 2;",
        "if (m[i] == 0) m[i] = 1;",
        "float v = m[i]; float *p = &v; *p += 1; m[i] = v;",
        "global const float *from = n ? x : m; m[i] = 2 * from[i];",
    ],
)
def test_counting_up_from_zeros_is_fine(tmp_path, body):
    assert blank_reads(tmp_path, body) == 0


@pytest.mark.parametrize(
    ("tasks", "count"),
    [
        (f'{{ for = "t in range(3)", body = [{TASK}] }}', 1),
        (f'{{ for = "t in range(3)", body = [{TASK}, {{ compute = "m = m + x" }}] }}', 0),
        (f'{{ compute = "m = x" }}, {TASK}', 0),
        (TASK.replace("n = 1", 'n = 1, x = "m"'), 1),
        (TASK.replace("global", 'allow = "blank-read", global'), 0),
        ('{ compute = "m = sqrt(m) * x" }', 1),
        ('{ compute = "m = m * x + 1" }', 0),
    ],
)
def test_the_tasks_around_it(tmp_path, tasks, count):
    assert blank_reads(tmp_path, tasks=tasks) == count


@needs_simulator
def test_the_sanitizer_fails_on_it(tmp_path):
    run = finished(tmp_path, "run", write_spec(tmp_path, SPEC.format(body=SCALE, tasks=TASK, keys="")), "--sanitize")
    assert run.status == 1
    assert 'error[blank-read]: "m" is read' in run.stderr
