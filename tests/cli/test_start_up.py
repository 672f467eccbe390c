"""What a short command leaves unimported."""

import os
import subprocess
import sys

import pytest
from support import ROOT

UNNEEDED = {
    "PIL",
    "charset_normalizer",
    "clang.cindex",
    "h5py",
    "pipeline.frontend.resolve.batch.keys",
    "pipeline.frontend.resolve.tasks.host_steps",
    "pipeline.frontend.resolve.tasks.uses",
    "pipeline.ir.batch",
    "pipeline.ir.kernel",
    "pipeline.report.profiles",
    "rich",
    "tifffile",
}


@pytest.mark.parametrize(("command", "also"), [("run", set()), ("check", {"pipeline.planner", "pyopencl"})])
def test_the_first_example_imports_only_what_it_needs(command, also):
    environment = {name: value for name, value in os.environ.items() if name != "PIPELINE_ROUND_TRIP"}
    line = [sys.executable, "-X", "importtime", "-m", "pipeline", command, ROOT / "specs" / "saxpy.toml"]
    _, warm = (subprocess.run(line, env=environment, capture_output=True, text=True, check=True) for _ in range(2))
    imported = {row.rpartition("|")[2].strip() for row in warm.stderr.splitlines()}
    assert "pipeline.frontend.resolve" in imported
    assert not imported & (UNNEEDED | also)
