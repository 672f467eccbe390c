"""A result must not hang on the working directory, or on the specs next door."""

import json

import pytest
from support import cli, write_spec

HEADER_SPEC = """
    kernels.k = { file = "kernels/k.cl", %s }
    buffers.y = { dtype = "int32", shape = [1], output = true }
    tasks = [{ kernel = "put", global = 1 }]
"""
PUT = "kernel void put(global int *y) { y[0] = K; }"


def outputs(spec, cwd):
    result = cli("run", spec, "--json", cwd=cwd)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)["outputs"]


@pytest.mark.parametrize(
    ("line", "folder", "keys"),
    [
        ('#include "config.h"', "kernels", 'options = ["-w"]'),
        ("# include <config.h>", "my headers", 'include = ["my headers"]'),
        ('#include "config.h"', "inc", 'options = ["-DX=1", "-I", "inc"]'),
        ('#include "config.h"', "my headers", """options = ['-I "my headers" -DX=1']"""),
    ],
)
def test_a_header_in_the_working_directory_hides_nothing(tmp_path, line, folder, keys):
    files = {"kernels/k.cl": f"{line}\n{PUT}", f"{folder}/config.h": "#define K 1"}
    files |= dict.fromkeys(["here/config.h", "here/inc/config.h"], "#define K 77")
    assert outputs(write_spec(tmp_path, HEADER_SPEC % keys, files), tmp_path / "here") == {"y": [1]}


def test_a_hidden_header_that_a_header_includes_is_refused(tmp_path):
    files = {
        "kernels/k.cl": f'#include "outer.h"\n{PUT}',
        "kernels/outer.h": '#include "config.h"',
        "inc/config.h": "#define K 1",
        "config.h": "#define K 77",
    }
    spec = write_spec(tmp_path, HEADER_SPEC % 'include = ["inc"]', files)
    result = cli("run", spec, cwd=tmp_path)
    assert (result.returncode, '"config.h" from the working directory' in result.stderr) == (2, True)
    assert outputs(spec, tmp_path / "kernels") == {"y": [1]}


@pytest.mark.parametrize(
    ("function", "code"),
    [
        ("step.py:put", "import helper\ndef put(y): y[0] = helper.K"),
        ("step.py:put", "def put(y):\n    from helper import K\n    y[0] = K"),
        ("step:put", "import helper\ndef put(y): y[0] = helper.K"),
    ],
)
def test_each_python_file_gets_the_helper_beside_it(tmp_path, function, code):
    text = """
        buffers.y = { dtype = "int32", shape = [1], output = true, expect.values = [%d] }
        tasks = [{ python = "%s", args = { y = "y" }, writes = ["y"] }]
    """
    for number, folder in enumerate("ab", 1):
        write_spec(tmp_path / folder, text % (number, function), {"step.py": code, "helper.py": f"K = {number}"})
    write_spec(tmp_path / "a", text % (1, function), name="z.toml")
    (tmp_path / "helper.py").write_text("K = 99")
    result = cli("test", "a/spec.toml", "b/spec.toml", "a/z.toml", cwd=tmp_path)
    assert result.stdout.splitlines()[-1] == "3 passed", result.stdout
