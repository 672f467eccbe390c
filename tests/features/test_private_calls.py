"""pyopencl's private names are used in one file, and pipeline works without them."""

import os
import re
import subprocess
import sys

from support import ROOT

# pyopencl's own wrappers need the private names, so they are hidden only while pipeline looks for them.
WITHOUT_PRIVATE_NAMES = """
import sys, pipeline, pyopencl, pytest

hidden, pyopencl._cl = pyopencl._cl, None
from pipeline.runtime.device import private_calls as calls
pyopencl._cl = hidden

assert (calls.enqueue_copy, calls.enqueue_read, calls.enqueue_write) == (calls._copy, calls._read, calls._write)
assert (calls._SET_BYTES, calls._HAS_BARE_PROGRAMS) == ("set_arg", False)
sys.exit(pytest.main(["-W", "error::pyopencl.CompilerWarning", *sys.argv[1:]]))
"""
USERS_OF_EACH_CALL = [
    "tests/graphs/test_random_graphs.py::test_large_buffers[staged-large0]",
    "tests/batch/test_transfers.py",
    "tests/features/test_programs.py::test_a_build_error_is_at_the_users_own_line",
    "tests/features/test_programs.py::test_the_cache_serves_until_something_changes",
    "tests/features/test_binaries.py::test_spirv",
    "tests/features/test_binaries.py::test_a_built_in_kernel",
]


def test_the_public_calls_do_the_same():
    command = [sys.executable, "-c", WITHOUT_PRIVATE_NAMES, *USERS_OF_EACH_CALL]
    env = {name: value for name, value in os.environ.items() if name != "PIPELINE_FIRST_SEED"}
    child = subprocess.run(command, cwd=ROOT, env=env, capture_output=True, text=True)
    assert child.returncode == 0, child.stdout + child.stderr


def test_one_file_has_them_all():
    private = re.compile(r"\b(cl|pyopencl)\._(?!_)|\._(build|set_arg\w*|get_prg)\b")
    users = [file.name for file in (ROOT / "pipeline").rglob("*.py") if private.search(file.read_text("utf-8"))]
    assert users == ["private_calls.py"]
