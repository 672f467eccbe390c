"""`--resume`, the depfile and a loaded pipeline all know of everything that a result was made from."""

import os
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
from batches import resume, run_json
from support import write_spec

import pipeline
from pipeline.batch import running

SCALE = """
    params.gain = 1.0
    batch.id = "files"
    buffers.x = { input = "in{id}.npy" }
    buffers.y = { like = "x", output = "out/{id}.npy" }
    tasks = [{ compute = "y = x * gain" }]
"""
SWEEP = """
    params.gain = 1.0
    batch.z = [0, 1, 2]
    buffers.y = { dtype = "float32", shape = SHAPE, output = "out/{z}.npy" }
    tasks = [{ compute = "y = gain" }]
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for number in (1, 2):
        np.save(f"in{number}.npy", np.float32([number]))


def spec_of(text, files=None):
    return write_spec(Path(), text, files)


def results(pattern="out/*.npy"):
    return [np.load(file).ravel()[0] for file in sorted(Path().glob(pattern))]


def write_members(name, **members):
    with h5py.File(name, "w") as file:
        for member, value in members.items():
            file[member] = value if isinstance(value, h5py.ExternalLink) else np.float32([value])


def by_link(name, value):
    write_members(f"behind_{name}.h5", data=value)
    if not os.path.exists(f"{name}.h5"):
        write_members(f"{name}.h5", data=h5py.ExternalLink(f"behind_{name}.h5", "data"))


def by_virtual_dataset(name, value):
    write_members(f"behind_{name}.h5", data=value)
    if not os.path.exists(f"{name}.h5"):
        layout = h5py.VirtualLayout((1,), np.float32)
        layout[:] = h5py.VirtualSource(f"behind_{name}.h5", "data", (1,))
        with h5py.File(f"{name}.h5", "w") as file:
            file.create_virtual_dataset("data", layout)


def by_external_storage(name, value):
    np.float32([value]).tofile(f"behind_{name}.bin")
    if not os.path.exists(f"{name}.h5"):
        with h5py.File(f"{name}.h5", "w") as file:
            file.create_dataset("data", (1,), np.float32, external=[(os.path.abspath(f"behind_{name}.bin"), 0, 4)])


INDIRECT = pytest.mark.parametrize("store", [by_link, by_virtual_dataset, by_external_storage])


@pytest.mark.parametrize("shape", ["1", '"z + 1"'])
def test_a_formula_over_a_key_counts_by_its_text(shape):
    """Both formulas are 0 for the first item."""
    spec = spec_of(SWEEP.replace("SHAPE", shape))
    resume(spec, params={"gain": "z*2"})
    assert resume(spec, params={"gain": "z*2"}).kept == 3
    assert resume(spec, params={"gain": "z*30"}).reasons == {"the param gain changed": 3}
    assert results() == [0, 30, 60]
    resume(spec)
    assert results() == [1, 1, 1]


def test_a_formula_over_a_shape_counts_by_its_text():
    np.save("in2.npy", np.float32([2, 2, 2]))
    spec = spec_of(SCALE)
    resume(spec, params={"gain": "x.size"})
    resume(spec, params={"gain": "x.size ** 2"})
    assert results() == [1, 18]


def test_a_longer_sweep_keeps_the_values_that_were_done():
    spec = spec_of(SWEEP.replace("SHAPE", "1"))
    resume(spec, params={"gain": "z*2"})
    tally = resume(spec, params={"gain": "z*2", "z": "[1, 2, 3]"})
    assert (tally.kept, tally.done, results()) == (2, 1, [0, 2, 4, 6])


def test_another_member_is_another_input():
    for number in (1, 2):
        write_members(f"in{number}.h5", raw=number, fine=10 * number)
    spec = spec_of(SCALE)
    resume(spec, inputs={"x": "in{id}.h5::/raw"})
    assert resume(spec, inputs={"x": "in{id}.h5::raw"}).kept == 2
    assert resume(spec, inputs={"x": "in{id}.h5::/fine"}).reasons == {"the input changed": 2}
    assert results() == [10, 20]


@pytest.mark.parametrize("is_linked", [False, True])
def test_a_file_of_the_same_name_size_and_time_is_another_input(is_linked):
    spec = spec_of(SCALE)
    for name, value in (("a", 3), ("b", 4)):
        Path(name).mkdir()
        np.save(f"{name}/1.npy", np.float32([value]))
        os.utime(f"{name}/1.npy", (1, 1))
        Path("latest").unlink(missing_ok=True)
        Path("latest").symlink_to(name)
        resume(spec, inputs={"x": ("latest" if is_linked else name) + "/{id}.npy"})
        assert results() == [value]


def test_another_output_is_written():
    spec = spec_of(SCALE)
    for member in ("first", "second"):
        assert resume(spec, outputs={"y": "out/{id}.h5::" + member}).done == 2
    with h5py.File("out/2.h5", "a") as file:
        assert (file["first"][0], file["second"][0]) == (2, 2)
        del file["second"]
    assert resume(spec, outputs={"y": "out/{id}.h5::second"}).done == 1
    resume(spec)
    resume(spec, outputs={"x": "out/copy{id}.npy"})
    assert results("out/copy*") == [1, 2]


@pytest.mark.parametrize("kind", ["h5", "npz"])
def test_a_member_that_was_overwritten_is_written_again(kind):
    text = SCALE.replace("out/{id}.npy", f"out/{{id}}.{kind}::y")
    spec, other = spec_of(text), write_spec(Path(), text, name="other.toml")
    resume(spec)
    resume(other, params={"gain": 5})
    assert resume(spec).reasons == {"the output was changed": 2}
    assert pipeline.formats.read(pipeline.formats.DataPath(Path(f"out/2.{kind}"), "y")) == 2


def test_two_specs_that_share_a_file_leave_each_other_done():
    text = SCALE.replace("out/{id}.npy", "out/{id}.h5::MEMBER")
    specs = [write_spec(Path(), text.replace("MEMBER", name), name=f"{name}.toml") for name in "ab"]
    assert [resume(spec).kept for spec in specs * 2] == [0, 0, 2, 2]


@INDIRECT
def test_resume_and_the_depfile_know_the_files_behind_an_input(store):
    for name, value in (("in1", 1), ("in2", 2), ("dark", 0)):
        store(name, value)
    text = SCALE.replace("in{id}.npy", "in{id}.h5::data").replace("x * gain", "x + dark")
    spec = spec_of(text + 'buffers.dark.input = "dark.h5::data"')
    run_json(spec, "--depfile", "spec.d")
    rules = Path("spec.d").read_text().split("\n\n")
    assert [["behind_" + name in rule for name in ("in1", "in2", "dark")] for rule in rules[:2]] == [
        [True, False, True],
        [False, True, True],
    ]
    store("in2", 5)
    assert (resume(spec).done, results()) == (1, [1, 5])
    store("dark", 100)
    assert (resume(spec).reasons, results()) == ({"the input dark changed": 2}, [101, 105])


@INDIRECT
def test_a_loaded_pipeline_knows_the_files_behind_an_input(store):
    def aged(value):
        store("in", value)
        for file in Path().glob("*in.*"):
            if "behind" in file.name or value == 1:
                os.utime(file, (value, value))

    aged(1)
    text = SCALE.replace('batch.id = "files"', "").replace("in{id}.npy", "in.h5::data").replace("{id}", "y")
    with pipeline.load(spec_of(text)) as loaded:
        for value in (1, 2, 3):
            aged(value)
            assert [loaded.run(inputs)["y"][0] for inputs in ({}, {"x": "in.h5::data"})] == [value, value]
            assert next(loaded.stream([{}]))["y"][0] == value


@pytest.mark.parametrize("as_path", [False, True])
def test_a_loaded_pipeline_sees_what_is_written_through_a_memory_map(as_path):
    mapped = np.load("in1.npy", mmap_mode="r+")
    mapped[0] = 0
    os.utime("in1.npy", (1, 1))  # only the first write to a page gives the file a new time
    with pipeline.load(spec_of(SCALE.replace('batch.id = "files"', "").replace("{id}", "1"))) as loaded:
        for value in (3, 4, 5):
            mapped[0] = value
            assert loaded.run({"x": "in1.npy" if as_path else mapped})["y"][0] == value


STEPS = """
    kernels.k.file = "k.cl"
    buffers.y = { dtype = "int32", shape = 1, output = "out/y.npy" }
    tasks = [
        { kernel = "set", global = 1 },
        { python = "step.py:add", args = { y = "y" }, writes = ["y"] },
        { compute = "y = y + 1000" },
    ]
"""
STEP_FILES = {
    "k.cl": '#include "k.h"\nkernel void set(global int *y) { y[0] = UNITS + 10; }',
    "k.h": "#define UNITS 1",
    "step.py": "import account_hundreds\ndef add(y): y += account_hundreds.VALUE",
    "account_hundreds.py": "VALUE = 100",
}


def test_a_loaded_pipeline_follows_edits():
    edits = [("k.h", 1, 1112), ("k.cl", 10, 1122), ("account_hundreds.py", 100, 1222), ("spec.toml", 1000, 2222)]
    with pipeline.load(spec_of(STEPS, STEP_FILES)) as loaded:
        assert loaded.run()["y"][0] == 1111
        for name, number, expected in edits:
            Path(name).write_text(Path(name).read_text().replace(str(number), str(2 * number)))
            assert loaded.run()["y"][0] == expected
        Path("k.h").write_text("#error unfinished")
        for _ in range(2):
            with pytest.raises(pipeline.SpecError, match="unfinished"):
                loaded.run()
        Path("k.h").write_text("#define UNITS 3")
        assert loaded.run()["y"][0] == 2223
        Path("spec.toml").unlink()
        assert loaded.run()["y"][0] == 2223


def test_a_kernel_file_that_only_some_items_use():
    text = """
        batch.method = ["'a'", "'b'"]
        kernels.k.file = "{method}.cl"
        buffers.y = { dtype = "int32", shape = 1, output = "out/{method}.npy" }
        tasks = [{ kernel = "set", global = 1 }]
    """
    kernel = "kernel void set(global int *y) { y[0] = 1; }"
    spec = spec_of(text, {"a.cl": kernel, "b.cl": kernel})
    run_json(spec, "--depfile", "spec.d")
    assert ["b.cl" in rule for rule in Path("spec.d").read_text().split("\n\n")[:2]] == [False, True]
    Path("b.cl").write_text(kernel.replace("1", "2"))
    assert (resume(spec).reasons, results()) == ({"b.cl changed": 1}, [1, 2])


def test_a_project_that_is_moved_whole_stays_done():
    resume(spec_of(SCALE + 'buffers.all = { like = "x", slice = "id", output = "all.npy" }'))
    shutil.copytree(".", "moved", ignore=shutil.ignore_patterns("moved"))
    assert resume(Path("moved/spec.toml")).kept == 2


STACKS = """
    batch = { id = "files", z = [1, 2] }
    buffers.x = { input = "in{id}.npy" }
    buffers.y = { like = "x", slice = "z", output = "OUTPUT" }
    tasks = [{ compute = "y = x * z" }]
"""


@pytest.mark.parametrize("is_killed", [False, True])
@pytest.mark.parametrize("published", [0, 1, 2])
@pytest.mark.parametrize("output", ["out/{id}.npy", "out/{id}.csv", "out/all.h5::{id}"])
def test_a_stop_between_two_stacks_redoes_no_item(monkeypatch, output, published, is_killed):
    spec, publish, stacks = spec_of(STACKS.replace("OUTPUT", output)), running.publish, []

    def publish_some(stack, *how):
        if published:
            publish(stack, *how)
            stacks.append(stack)
        if len(stacks) == published:
            raise KeyboardInterrupt

    with monkeypatch.context() as patches, pytest.raises(KeyboardInterrupt):
        patches.setattr(running, "publish", publish_some)
        if is_killed:  # as by Ctrl-C on the command line, which leaves no time to tidy up
            patches.setattr(running.BatchRun, "close", lambda run: run._journal.close())
        resume(spec)
    assert [resume(spec).kept, resume(spec).kept] == [4, 4]
    for number in (1, 2):
        stack = pipeline.formats.DataPath.parse(output.format(id=number), Path())
        assert pipeline.formats.read(stack).ravel().tolist() == [number, 2 * number]
    assert [file.name for file in Path("out").glob(".*")] == [".spec.resume.jsonl"]


BESIDE = SCALE.replace("in{id}", "{id}").replace("out/{id}", "{id}_clean")


def test_results_beside_the_inputs_are_not_taken_for_inputs():
    spec = spec_of(BESIDE)
    assert resume(spec).done == 2
    assert (resume(spec).kept, pipeline.check(spec)) == (2, [])
    np.save("in3.npy", np.float32([3]))
    Path("in1.npy").unlink()
    told = run_json(spec, "--resume")
    assert [told["items"][count] for count in ("total", "kept", "done")] == [2, 1, 1]
    assert "passes over the results of an earlier run: in1_clean.npy" in told["stderr"]
    with pipeline.load(spec, params={"gain": 2}) as loaded:
        loaded.run(save=True)
    assert (results("*_clean.npy"), results("*_clean_clean.npy")) == ([1, 4, 6], [])


def test_results_of_other_params_and_stacks_are_passed_over_too():
    spec = spec_of(
        BESIDE.replace("_clean", "_{gain}") + 'buffers.all = { like = "x", slice = "id", output = "all.npy" }'
    )
    assert [resume(spec, params={"gain": gain}).total for gain in (2, 3, 2)] == [2, 2, 2]


def test_a_users_file_that_is_named_like_a_result_is_an_input():
    np.save("floor_clean.npy", np.float32([7]))
    spec = spec_of(BESIDE)
    assert [resume(spec).total, resume(spec).total] == [3, 3]
    np.save("floor.npy", np.float32([8]))
    with pytest.raises(pipeline.SpecError, match=r"floor_clean\.npy is an input"):
        resume(spec)
    assert np.load("floor_clean.npy") == 7


def test_a_users_file_in_the_place_of_a_result_is_not_overwritten():
    spec = spec_of(BESIDE)
    resume(spec)
    np.save("in1_clean.npy", np.float32([7, 8]))
    with pytest.raises(pipeline.SpecError, match=r"in1_clean\.npy is an input"):
        resume(spec)
    assert np.load("in1_clean.npy").tolist() == [7, 8]


def test_results_can_be_asked_for_as_inputs():
    spec = spec_of(BESIDE)
    resume(spec)
    resume(spec, inputs={"x": "{id}_clean.npy"}, outputs={"y": "out/{id}.npy"}, params={"gain": 5})
    assert results() == [5, 10]
