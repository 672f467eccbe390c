"""Generated kernels are shared between shapes, and their text is remembered."""

import subprocess
import sys

from planner.planning import plan_of
from support import write_spec

from pipeline.ir.target import Target


def source(folder, statement, size=4096, **facts):
    buffers = {"a": {"dtype": "float32", "shape": size}, "r": {"output": True}}
    plan = plan_of(folder, {"buffers": buffers, "tasks": [{"compute": statement}]}, Target(**facts))
    (program,) = plan.graph.programs.values()
    return program.source.text


def test_other_sizes_and_constants_have_the_same_source(tmp_path):
    assert source(tmp_path, "r = a * 3 + 1") == source(tmp_path, "r = a * 5 + 0.5", size=1 << 20)


def test_the_cache_tells_apart_all_that_changes_the_code(tmp_path, monkeypatch):
    monkeypatch.setenv("PIPELINE_CACHE_DIR", str(tmp_path / "cache"))
    devices = [{}, {"is_cpu": True}, {"has_double": False}]
    sources = [source(tmp_path, "r = sin(a)", size=4097, **facts) for facts in devices]
    sources += [source(tmp_path, f"r = a // {zero}") for zero in ("0.0", "-0.0")]
    assert len(set(sources)) == len(sources)


def test_a_warm_run_does_not_load_the_kernel_ir(tmp_path, monkeypatch):
    monkeypatch.delenv("PIPELINE_ROUND_TRIP", raising=False)
    spec = """
        buffers = { a = { values = [1, 2] }, r = { output = true } }
        tasks = [{ compute = "r = a * 3" }]
    """
    script = "import sys, pipeline; print(pipeline.load(sys.argv[1]).run()['r'], *sys.modules)"
    command = [sys.executable, "-c", script, write_spec(tmp_path, spec)]
    _, warm = (subprocess.run(command, capture_output=True, text=True, check=True).stdout for _ in range(2))
    assert warm.startswith("[3 6]")
    assert "pipeline.ir.kernel" not in warm.split()
