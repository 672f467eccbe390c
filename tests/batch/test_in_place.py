"""Outputs that replace inputs. `--resume` must never work on its own results."""

import os

import h5py
import numpy as np
import pytest
from batches import SPY, SPY_CODE, run_json
from support import cli, write_spec

DOUBLE = """
    batch.id = "files"
    buffers.x = { input = "in/{id}.npy" }
    buffers.y = { like = "x", output = "in/{id}.npy" }
    [[tasks]]
    compute = "y = x * 2"
"""
# Ends the process between one item's rename and its line in the record.
KILLER = """
    import os, signal

    def replace_and_die(source, target, replace=os.replace):
        replace(source, target)
        if str(target).endswith("in/3.npy") and os.environ.get("DIE"):
            os.kill(os.getpid(), signal.SIGKILL)

    os.replace = replace_and_die

    def nothing():
        pass
"""


def ramp(folder, text=DOUBLE, files=None):
    (folder / "in").mkdir()
    for number in range(6):
        np.save(folder / f"in/{number}.npy", np.float32([number]))
    return write_spec(folder, text, files)


def values(folder):
    return [np.load(file).item() for file in sorted((folder / "in").glob("*.npy"))]


def refused(spec, *options):
    result = cli("run", spec, "--resume", *options)
    assert (result.returncode, "error[input-replaced]" in result.stderr) == (2, True), result.stderr
    return result.stderr


def test_mended_items_run_and_finished_ones_do_not(tmp_path):
    spec = ramp(tmp_path)
    for bad in (3, 4):
        (tmp_path / f"in/{bad}.npy").write_text("no array")
    assert cli("run", spec).returncode == 2
    for bad in (3, 4):
        np.save(tmp_path / f"in/{bad}.npy", np.float32([bad]))
    assert [run_json(spec, "--resume")["items"]["done"] for _ in range(2)] == [3, 0]
    assert values(tmp_path) == [0, 2, 4, 6, 8, 10]

    np.save(tmp_path / "in/1.npy", np.float32([50]))
    assert run_json(spec, "--resume")["items"]["done"] == 1
    spec.write_text(spec.read_text() + "\n")
    refused(spec)
    assert values(tmp_path) == [0, 100, 4, 6, 8, 10]


@pytest.mark.usefixtures("off_the_gpu")
def test_a_kill_just_after_a_rename_is_not_guessed_at(tmp_path):
    spec = ramp(tmp_path, DOUBLE + '[[tasks]]\npython = "killer.py:nothing"', {"killer.py": KILLER})
    assert cli("run", spec, env={"DIE": "1"}).returncode != 0
    after_the_kill = values(tmp_path)
    assert after_the_kill[3] == 6
    assert "in/3.npy" in refused(spec)
    assert values(tmp_path) == after_the_kill
    for number in range(6):
        np.save(tmp_path / f"in/{number}.npy", np.float32([number]))
    run_json(spec, "--resume")
    assert values(tmp_path) == [0, 2, 4, 6, 8, 10]


@pytest.mark.usefixtures("off_the_gpu")
def test_a_kill_elsewhere_is_resumed(tmp_path):
    spec = ramp(tmp_path, DOUBLE + SPY, {"spy.py": SPY_CODE.format(home=str(tmp_path))})
    (tmp_path / "die").write_text("0")
    assert "error[killed]" in cli("run", spec).stderr
    assert run_json(spec, "--resume")["items"]["done"] > 0
    assert values(tmp_path) == [0, 2, 4, 6, 8, 10]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            """
            batch.z = "slices"
            buffers.x = { input = "all.npy", slice = "z" }
            buffers.y = { like = "x", slice = "z", output = "all.npy" }
            tasks = [{ compute = "y = x * 2" }]
            """,
            [[2], [4]],
        ),
        (
            """
            batch.id = "files"
            buffers.x = { input = "in/{id}.npy" }
            buffers.total = { input = "all.npy", carry = true, output = "all.npy" }
            tasks = [{ compute = "total = total + x" }]
            """,
            [[16], [17]],
        ),
    ],
)
def test_a_stack_or_a_total_is_updated_once(tmp_path, text, expected):
    np.save(tmp_path / "all.npy", np.float32([[1], [2]]))
    spec = ramp(tmp_path, text)
    run_json(spec)
    assert [run_json(spec, "--resume")["items"]["done"] for _ in range(2)] == [0, 0]
    spec.write_text(spec.read_text() + "\n")
    refused(spec)
    assert np.load(tmp_path / "all.npy").tolist() == expected


def test_another_member_of_the_input_loses_nothing(tmp_path):
    spec = ramp(tmp_path, DOUBLE.replace('npy" }', 'h5::raw" }', 1).replace('npy" }', 'h5::clean" }'))
    for number in range(3):
        with h5py.File(tmp_path / f"in/{number}.h5", "w") as file:
            file["raw"] = np.float32([number])
    run_json(spec)
    assert run_json(spec, "--resume")["items"]["done"] == 0
    os.utime(tmp_path / "in/1.h5", (1, 1))
    assert run_json(spec, "--resume")["items"]["done"] == 1
    spec.write_text(spec.read_text().replace("* 2", "* 3"))
    assert [run_json(spec, "--resume")["items"]["done"] for _ in range(2)] == [3, 0]
    with h5py.File(tmp_path / "in/2.h5") as file:
        assert (file["raw"][0], file["clean"][0]) == (2, 6)
