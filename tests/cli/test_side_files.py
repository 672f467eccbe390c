"""A slip on the command line costs no file."""

import pytest
from support import cli, write_spec

SPEC = """
    kernels.k.file = "k.cl"
    buffers.x = { input = "k.bin", dtype = "uint8", shape = [4], output = "y.csv", expect.file = "golden.csv" }
    tasks = [{ kernel = "bump", global = 4 }]
"""
FILES = {
    "k.cl": "kernel void bump(global uchar *x) { x[get_global_id(0)]++; }",
    "k.bin": "AAAA",
    "golden.csv": "66\n" * 4,
}


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


@pytest.mark.parametrize(
    "arguments",
    [
        *(f"run spec.toml --depfile {name}" for name in ("spec.toml", "k.cl", "k.bin", "y.csv")),
        "run spec.toml --depfile t.json --trace t.json",
        "run spec.toml --report golden.csv",
        "run spec.toml --trace spec.tuning.json",
        "test spec.toml --junit spec.toml",
        "build spec.toml --out-dir .",
    ],
)
def test_a_file_of_the_user_is_not_replaced(tmp_path, arguments):
    write_spec(tmp_path, SPEC, FILES)
    before = contents(tmp_path)
    result = cli(*arguments.split(), cwd=tmp_path)
    assert (result.returncode, "choose another name" in result.stderr) == (2, True), result.stderr
    assert contents(tmp_path) == before


def test_a_command_replaces_its_own_files_and_leaves_no_stale_report(tmp_path):
    write_spec(tmp_path, SPEC, FILES)
    for arguments in 2 * ["test spec.toml --junit r.xml", "build spec.toml --out-dir built"]:
        assert cli(*arguments.split(), cwd=tmp_path).returncode == 0
    write_spec(tmp_path, 'tasks = [{ python = "end.py:end" }]', {"end.py": "import os\ndef end(): os._exit(3)"})
    assert (
        cli("test", "spec.toml", "--junit", "r.xml", "--device", "cpu", cwd=tmp_path, own_process=True).returncode == 1
    )
    assert not (tmp_path / "r.xml").exists()


def test_the_depfile_names_an_absolute_output_both_ways_and_the_tuning_file(tmp_path):
    write_spec(tmp_path, SPEC, FILES | {"spec.tuning.json": "{}"})
    assert cli("run", "spec.toml", "--output", f"x={tmp_path}/z.csv", "--depfile", "z.d", cwd=tmp_path).returncode == 0
    targets, _, sources = (tmp_path / "z.d").read_text().partition(":")
    assert targets.split() == ["z.csv", f"{tmp_path}/z.csv"]
    assert "spec.tuning.json" in sources
