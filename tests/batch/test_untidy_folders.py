"""Links, odd items and other runs, none of which may spoil a result in silence."""

import os
import subprocess
import sys
import threading

import numpy as np
import pytest
from batches import GATHER, assert_cleaned, cleaned, make_batch, run_json
from support import cli, write_spec

from pipeline.batch.files.turns import turn_to_gather
from pipeline.batch.opening import open_batch
from pipeline.frontend.resolve import NominalMachine, Request


@pytest.mark.parametrize("target", ["2.npy", "../frames/2.npy", "../dark.npy"])
def test_a_link_does_not_hide_a_clash(tmp_path, target):
    spec, frames = make_batch(tmp_path, [1, 2])
    (tmp_path / "clean").mkdir()
    (tmp_path / "clean/1.npy").symlink_to(target)
    result = cli("run", spec)
    assert (result.returncode, "error[output-clash]" in result.stderr) == (2, True)
    np.testing.assert_array_equal(np.load(tmp_path / "frames/2.npy"), frames["2"])


def test_an_input_that_links_to_another_items_output(tmp_path):
    spec, _ = make_batch(tmp_path, [1, 2])
    (tmp_path / "clean").mkdir()
    (tmp_path / "frames/2.npy").rename(tmp_path / "clean/1.npy")
    (tmp_path / "frames/2.npy").symlink_to("../clean/1.npy")
    assert "error[output-clash]" in cli("run", spec).stderr


@pytest.mark.parametrize("bad", ["1", "2"])
def test_a_link_to_nothing_is_a_bad_item(tmp_path, bad):
    spec, _ = make_batch(tmp_path, [1, 2, 3], GATHER)
    (tmp_path / f"frames/{bad}.npy").unlink()
    (tmp_path / f"frames/{bad}.npy").symlink_to("gone.npy")
    (failure,) = run_json(spec, "--keep-going", status=1)["failures"]
    assert f"{bad}.npy is a link to gone.npy" in failure["message"]
    assert not (tmp_path / "stack.npy").exists()


def test_a_first_item_of_the_wrong_shape_is_a_bad_item(tmp_path):
    spec, frames = make_batch(tmp_path, range(6), '[[tasks]]\ncompute = "clean = clean + flat"')
    spec.write_text(spec.read_text() + '\n[buffers.flat]\ndtype = "float32"\nshape = [6, 5]\nfill = 0')
    for name in "01":
        np.save(tmp_path / f"frames/{name}.npy", frames.pop(name)[:3])
    result = cli("run", spec)
    assert (result.returncode, "failed: id = 0" in result.stderr) == (2, True)
    assert [one["item"]["id"] for one in run_json(spec, "--keep-going", status=1)["failures"]] == ["0", "1"]
    assert_cleaned(tmp_path, frames)


def test_a_stack_does_not_round_its_slices_to_one_type(tmp_path):
    np.save(tmp_path / "in0.npy", np.float32([1]))
    np.save(tmp_path / "in1.npy", np.float64([0.1]))
    text = """
        batch.id = "files"
        buffers.x = { input = "in{id}.npy" }
        buffers.y = { like = "x", slice = "id", output = "all.npy" }
        tasks = [{ compute = "y = x" }]
    """
    result = cli("run", write_spec(tmp_path, text))
    assert (result.returncode, "declare the buffer's dtype" in result.stderr) == (1, True)
    assert not (tmp_path / "all.npy").exists()


def test_runs_that_gather_one_stack_take_turns(tmp_path):
    spec, frames = make_batch(tmp_path, extra=GATHER)
    batch = open_batch(spec, Request(), NominalMachine())[0].batch
    waits, order = threading.Event(), []

    def second():
        with turn_to_gather(batch, lambda stack: waits.set()):
            order.append("second")

    with turn_to_gather(batch, pytest.fail):
        (thread := threading.Thread(target=second)).start()
        assert waits.wait(60)
        order.append("first")
    thread.join()
    assert order == ["first", "second"]

    with turn_to_gather(batch, pytest.fail):
        run = subprocess.Popen([sys.executable, "-m", "pipeline", "run", spec], stderr=subprocess.PIPE, text=True)
        assert any("another run is gathering" in line for line in run.stderr)
        assert not (tmp_path / "clean").exists()
    run.communicate()
    assert run.returncode == 0
    np.testing.assert_array_equal(np.load(tmp_path / "stack.npy"), cleaned(np.stack(list(frames.values()))))
    assert [path.name for path in tmp_path.glob(".*")] == []


def test_a_path_that_climbs_out_of_a_new_folder(tmp_path):
    spec, frames = make_batch(tmp_path)
    options = ("--output", f"clean={tmp_path}/new/../clean/{{id}}.npy")
    run_json(spec, *options)
    assert_cleaned(tmp_path, frames)
    assert run_json(spec, "--resume", *options)["items"]["kept"] == 12


@pytest.mark.parametrize("function", ["steps.py:nothing", "steps:nothing"])
def test_what_a_host_step_imports_is_part_of_the_spec(tmp_path, function):
    spec, _ = make_batch(tmp_path, [1], f'[[tasks]]\npython = "{function}"')
    files = {
        "steps.py": "import os\ndef nothing():\n    from lab import calibration",
        "lab/__init__.py": "",
        "lab/calibration.py": "from .constants import GAIN",
        "lab/constants.py": "GAIN = 1",
        "unused.py": "",
    }
    write_spec(tmp_path, spec.read_text(), files)
    run_json(spec, "--depfile", tmp_path / "rules.d")
    rules = (tmp_path / "rules.d").read_text()
    assert [name for name in files if name not in rules] == ["unused.py"]
    os.utime(tmp_path / "lab/constants.py")
    assert run_json(spec, "--resume")["items"]["kept"] == 1
    (tmp_path / "lab/constants.py").write_text("GAIN = 100")
    assert "because constants.py changed" in run_json(spec, "--resume")["stderr"]
