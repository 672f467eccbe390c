"""A loop on tiles among the rest of a spec."""

from pathlib import Path

from blocking.test_tiles import said
from support import write_spec

from pipeline.engine.job import Job, resolve_on
from pipeline.frontend.resolve import Request
from pipeline.planner import Options
from pipeline.runtime.machine import OpenCLMachine

FDTD = Path(__file__).parents[2] / "benchmarks/applications/fdtd.toml"
EVERY_KIND_OF_ARGUMENT = """
    kernels.k.source = '''
    typedef struct { float gain; int bias; } Knobs;
    constant float weights[3] = {0.2f, 0.5f, 0.3f};
    kernel void step(global float *b, global const float *a, constant float *table, Knobs knobs, int n,
                     global float *absent) {
        size_t i = get_global_id(0);
        int k = 0;
        float near[3];
        if (i == 0 || i >= n - 1) return;
        while (k < 3) { near[k] = a[i + k - 1]; k++; }
        b[i] = (near[0] * weights[i % 3] + near[1] + near[2]) * knobs.gain + table[knobs.bias] + (absent ? 1 : 0);
    }'''
    [buffers]
    u = { dtype = "float32", shape = 997, fill = "i * i % 17", output = true }
    v = { like = "u", fill = "i % 5", output = true }
    table = { dtype = "float32", shape = 4, fill = "i / 7" }
    [[tasks]]
    name = "first"
    let = { go = "u[3] > 0", scale = "u[1]" }
    [[tasks]]
    name = "steps"
    for = "t in range(10)"
    when = "go"
    after = ["first"]
    [[tasks.body]]
    name = "forth"
    kernel = "step"
    args = ["v", "u", "table", { gain = "scale - t / 64", bias = "t % 4" }, "global_size[0]", { null = true }]
    global = 997
    [[tasks.body]]
    after = ["forth"]
    kernel = "step"
    args = ["u", "v", "table", { gain = "scale", bias = 1 }, 997, { null = true }]
    global = 997
    [[tasks]]
    after = ["steps"]
    compute = "v = v + 1"
"""


def assert_as_written(spec, **params):
    machine = OpenCLMachine()
    graph = resolve_on(machine, spec, Request(params=params)).graph
    job, serial = Job(graph, machine, Options(repeated=True)), Job(graph, machine, Options(overlap=False, fold=False))
    assert "in tiles of" in said(job.plan)[0]
    expected = {name: array.tobytes() for name, array in serial.run({}).outputs.items()}
    for _ in range(2):
        assert {name: array.tobytes() for name, array in job.run({}).outputs.items()} == expected


def test_three_fields_that_are_updated_in_place(tile_with):
    assert_as_written(FDTD, nx=61, ny=43, steps=14)


def test_every_kind_of_argument(tmp_path, tile_with):
    assert_as_written(write_spec(tmp_path, EVERY_KIND_OF_ARGUMENT))
