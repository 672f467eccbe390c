"""A small spec whose kernels tell what they were launched with."""

import pytest
from support import write_spec

SPEC = """
    [params]
    n = 1024
    step = 1
    spare = 1
    scale = 2.0

    [kernels.probe]
    file = "probe.cl"
    defines = { STEP = "{step}" }

    [buffers]
    seen = { dtype = "int32", shape = "n", output = "out/seen.npy" }
    used = { dtype = "int32", values = ["step", "spare"], output = true }

    [[tasks]]
    kernel = "probe"
    global = "n"
"""
FILES = {
    "probe.cl": '#include "probe.h"\nkernel void probe(global int *seen) { seen[get_global_id(0)] = GROUP; }\n',
    "probe.h": "#define GROUP get_local_size(0)\n",
}


@pytest.fixture
def probe(tmp_path):
    return write_spec(tmp_path / "project", SPEC, FILES)
