"""`pipeline plan --dump-passes`."""

import re

from support import ROOT, cli, write_spec

from pipeline.planner.passes import PASSES

SPEC = """
buffers.a = { dtype = "float32", shape = 64, random = { seed = 1 } }
buffers.c = { like = "a", output = true }
tasks = [
  { name = "up", compute = "b = a + 1" },
  { name = "unused", compute = "w = a * 3" },
  { name = "twice", compute = "c = b * 2" },
]
"""


def after(files, name):
    """The last dump of that name, whatever its number."""
    return [text for file, text in files.items() if file[3:] == name][-1]


def texts_in(folder):
    return {path.name: path.read_text(encoding="utf-8") for path in sorted(folder.iterdir())}


def test_each_file_shows_what_its_pass_did(tmp_path):
    spec, folder = write_spec(tmp_path, SPEC), tmp_path / "new" / "passes"
    done = cli("plan", spec, "--dump-passes", folder)
    assert done.returncode == 0 and "up+twice" in done.stdout, done.stderr

    files = texts_in(folder)
    names = ["resolve", *(one.name for one in PASSES if one.name != "keep_constants"), "size_launches"]
    assert [name for name in files if name.endswith(".txt")] == [f"{n:02}-{name}.txt" for n, name in enumerate(names)]
    assert "Compute unused" in files["00-resolve.txt"] and "Compute unused" not in files["03-prune.txt"]
    assert "Compute up+twice" in after(files, "fuse.txt")
    assert "b = a + 1: each element into registers" in after(files, "fuse.txt")
    (kernel,) = re.findall(r"kernel (compute_\w+)", after(files, "generate_kernels.txt"))
    assert f"kernel void {kernel}(" in after(files, "generate_kernels.cl")
    assert "2: Download c, lane 0, waits [1]" in after(files, "look_ahead.txt")
    assert "\n  1: lane 0" in after(files, "make_commands.txt")
    assert re.search(r"1: up\+twice\n +global \[\d+\], local \[\d+\]", after(files, "size_launches.txt"))


def test_a_batch_shows_what_runs_once(tmp_path):
    spec = """
    batch.gain = [1, 2]
    buffers.a = { dtype = "float32", shape = 64, random = { seed = 1 } }
    buffers.c = { like = "a", output = "c{gain}.npy" }
    tasks = [{ name = "steady", compute = "b = a + 1" }, { name = "scaled", compute = "c = b * gain" }]
    """
    done = cli("plan", write_spec(tmp_path, spec), "--dump-passes", tmp_path / "passes")
    assert done.returncode == 0, done.stderr
    once, each = after(texts_in(tmp_path / "passes"), "hoist.txt").split("for each item")
    assert "steady" in once and "scaled" not in once and "scaled" in each and "steady" not in each


def test_a_dump_replaces_an_earlier_one_and_no_other_file(tmp_path, mixed_spec):
    (tmp_path / "01-mine.cl").write_text("mine")
    assert cli("plan", mixed_spec, "--dump-passes", tmp_path).returncode == 0
    assert "kernel void bump" in texts_in(tmp_path)["06-fuse.cl"]

    (tmp_path / "10-make_steps.txt").write_text("mine too")
    done = cli("plan", mixed_spec, "--dump-passes", tmp_path, "--no-fuse", "--no-prune", "--serial", "--no-reuse")
    files = texts_in(tmp_path)
    assert done.returncode == 0 and "06-fuse.cl" not in files and "09-make_steps.txt" in files
    assert (files["01-mine.cl"], files["10-make_steps.txt"]) == ("mine", "mine too")


def test_what_is_in_the_way_is_kept(tmp_path, mixed_spec):
    mine = tmp_path / "00-resolve.txt"
    mine.write_text("mine")
    for folder, cause in ((tmp_path, "is not a dump of a pass"), (mine, "is a file, not a folder")):
        done = cli("plan", mixed_spec, "--dump-passes", folder)
        assert done.returncode == 2 and cause in done.stderr and "help:" in done.stderr
    assert mine.read_text() == "mine"


def test_the_architecture_page_lists_the_passes_in_order():
    page = (ROOT / "docs/internals/planner.md").read_text(encoding="utf-8")
    table = page.partition("| Pass |")[2].partition("\n\n")[0]
    assert re.findall(r"^\| `(\w+)`", table, re.MULTILINE) == ["hoist", *(one.name for one in PASSES), "size_launches"]
