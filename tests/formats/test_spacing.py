"""Spacing from inputs to outputs, and volumes in whole runs."""

import os
from pathlib import Path

import h5py
import numpy as np
import pytest
import tifffile
import zarr
from support import cli_in_process, write_spec

import pipeline
from pipeline.formats import Calibration, DataPath, Storage, probe, read, save
from pipeline.frontend.resolve import NominalMachine, Request, resolve

CUBE = np.random.default_rng(0).random((6, 6, 6), np.float32)
MEASURED = Calibration((2.0, 0.3, 0.25), "um", "ZYX")


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def put(name, array=CUBE, calibration=MEASURED):
    save([(DataPath(name), array)], storage={DataPath(name): Storage(calibration)})


def found(name):
    return probe(DataPath(*name.split("::"))).calibration


def resolved(text):
    return resolve(write_spec(Path(), text), Request(machine=NominalMachine()))


def run(*options):
    done = cli_in_process(["run", "spec.toml", *options], None)
    assert done.returncode == 0, done.stderr
    return done.stdout + done.stderr


def compute(text):
    return f'{{ compute = "{text}" }}'


def step(name, args="", src="a", dst="b"):
    return f'{{ use = "std:{name}", args = {{ src = "{src}", dst = "{dst}"{args} }} }}'


KEPT = [
    compute("b = a * 2"),
    compute("b = a - mean(a, axis=1, keepdims=True) / max(a)"),
    compute("b = roll(a, 1, 0) + flip(a, 2)"),
    compute("b[1:-1] = a[2:] - a[:-2]"),
    compute("b = a + arange(216, dtype='float32').reshape(6, 6, 6).T"),
    compute("t = linspace(0, 1, 9, dtype='float32'); b = t[int32(a * 8)]"),
    compute("b = real(ifftn(fftn(a) * 2))"),
    '{ for = "z in range(6)", body = [{ compute = "b[z] = a[z] + 1" }] }',
    step("gaussian", ", sigma = 1"),
    step("fftconvolve", ', weights = "a[:3, :3, :3]"'),
    step("shift", ", shift = 1"),
]
LOST = [
    compute("b = a.T"),
    compute("t = swapaxes(a, 0, 2) + 1; b = t * 2"),
    compute("b = repeat(a[::2], 2, axis=0)"),
    compute("b = repeat(a[:3], 2, axis=0)"),
    compute("b = a[arange(6) // 2]"),
    compute("b = abs(fftn(a))"),
    compute("t = a[0].T; b = a * 0 + t") + ", " + compute("b = b.T"),
    '{ for = "z in range(6)", body = [{ compute = "b[z] = a[:, z]" }] }',
    '{ for = "n in range(2)", body = [{ compute = "b = c; c = a.T" }] }',
    step("rotate", ", angle = 90"),
    step("zoom", ", zoom = 2", dst="t") + ", " + step("gaussian", ", sigma = 1", src="t[:6, :6, :6]"),
    compute("t = a.T") + ", " + step("median", src="t"),
]


def test_a_spacing_is_carried_only_where_it_is_still_true():
    put("a.tif")

    def carried(tasks, declared='like = "a"'):
        buffers = f'a = {{ input = "a.tif" }}\nb = {{ {declared}, output = "b.tif" }}\nc = {{ like = "a" }}'
        return resolved(f"tasks = [{tasks}]\n[buffers]\n{buffers}").complete().outputs["b"].storage.calibration

    assert [tasks for tasks in KEPT if carried(tasks) != MEASURED] == []
    assert [tasks for tasks in LOST if carried(tasks)] == []
    by_shape = 'dtype = "float32", shape = [6, 6, 6]'
    assert carried(KEPT[0], by_shape) == MEASURED and not carried(LOST[0], by_shape)


def test_keys_come_first_then_like_then_the_inputs_that_agree():
    put("a.tif"), put("same.mrc"), put("other.tif", CUBE, Calibration((1, 1, 1), "mm", "ZYX"))
    put("plane.tif", CUBE[0], MEASURED.without(0, 3)), np.save("bare.npy", CUBE)
    text = """
        tasks = [
          { compute = "plain = a + b; top = max(a, axis=0); side = max(a, axis=1)" },
          { compute = "half = a[::2]; registered = a[:, 0]" },
        ]
        [buffers]
        a = { input = "a.tif" }
        b = { input = "SECOND" }
        plane = { input = "plane.tif" }
        plain = { output = "plain.tif" }
        liked = { like = "a", output = "liked.tif" }
        converted = { like = "a", unit = "nm", output = "converted.tif" }
        registered = { like = "plane", output = "registered.tif" }
        top = { output = "top.tif" }
        side = { output = "side.tif" }
        half = { spacing = "a[::2].spacing", unit = "micron", output = "half.tif" }
    """
    for second, plain in (("same.mrc", MEASURED), ("bare.npy", MEASURED), ("other.tif", Calibration(axes="ZYX"))):
        outputs = resolved(text.replace("SECOND", second)).complete().outputs
        assert {name: output.storage.calibration for name, output in outputs.items()} == {
            "plain": plain,
            "liked": MEASURED,
            "converted": Calibration((2000, 300, 250), "nm", "ZYX"),
            "registered": MEASURED.without(0, 3),
            "top": MEASURED.without(0, 3),
            "side": Calibration(),
            "half": Calibration((4, 0.3, 0.25), "um"),
        }


@pytest.mark.parametrize(
    ("keys", "tasks", "message"),
    [
        ("spacing = [1, 2]", "b = a", "describes 2 axes"),
        ("spacing = [1, 0, 2]", "b = a", "spacing is"),
        ('unit = "microm"', "b = a", "unknown unit"),
        ('axes = "ZZX"', "b = a", "axes is"),
        ('compression = "zstd", output = "b.npy"', "b = a", "cannot have compression"),
        ('compression = "zstd"', "b = a", "no output"),
        ("slice_axis = 1", "b = a", "no slice"),
        ('output = "s/b.tif"', "b = a", "for a slice of"),
        ("output = true", "t = a.T; b = t * t.spacing[0]", 'spacing of "t" is not known'),
        ("output = true", "b = a * (a + 1).spacing[0]", "only a buffer"),
    ],
)
def test_mistakes_are_named(keys, tasks, message):
    for number, plane in enumerate(CUBE):
        put(f"s/{number}.tif", plane, MEASURED.without(0, 3))
    text = f'tasks = [{compute(tasks)}]\n[buffers]\na = {{ input = "s/*.tif" }}\nb = {{ like = "a", {keys} }}'
    (error,) = resolved(text).errors
    assert message in error.message


def test_a_loaded_pipeline_follows_a_new_spacing_and_an_edited_chunk():
    put("a.zarr")
    text = """
        tasks = [{ use = "scaled.toml", args = { src = "a", dst = "b" } }]
        [buffers]
        a = { input = "a.zarr" }
        b = { output = "b.ome.tif", compression = "deflate" }
    """
    used = 'tasks = [{ compute = "dst = src * src.spacing[0]" }]\nbuffers = { src.input = true, dst.output = true }'
    with pipeline.load(write_spec(Path(), text, {"scaled.toml": used})) as loaded:
        assert np.array_equal(loaded.run(save=True)["b"], CUBE * 2) and found("b.ome.tif") == MEASURED
        zarr.open_array("a.zarr")[0] = 1
        assert (loaded.run()["b"][0] == 2).all()
        zarr.open_array("a.zarr").attrs["spacing"] = [4, 1, 1]
        loaded.run(save=True)
    assert (tifffile.imread("b.ome.tif")[0] == 4).all() and found("b.ome.tif").spacing == (4, 1, 1)


def test_items_keep_their_own_spacing_and_a_stack_only_a_common_one():
    for name, size in (("a", 1), ("b", 3)):
        put(f"in/{name}.tif", CUBE, Calibration((size, 1, 1), "um", "ZYX"))
    text = """
        batch = { name = "files" }
        tasks = [{ compute = "each = a * a.spacing[0]; all = a; total += a" }]
        [buffers]
        a = { input = "in/{name}.tif" }
        each = { output = "out/{name}.tif" }
        all = { output = "all.h5", slice = "name" }
        total = { like = "a", carry = true, output = "total.nii" }
    """
    write_spec(Path(), text)
    assert "all.h5 gets no spacing" in run()
    assert [found(f"out/{name}.tif").spacing[0] for name in "ab"] == [1, 3]
    assert np.array_equal(tifffile.imread("out/b.tif"), CUBE * 3)
    assert not found("all.h5").spacing and not found("total.nii").spacing
    put("in/a.tif", CUBE, Calibration((3, 1, 1), "um", "ZYX"))
    run("--resume")
    assert found("all.h5").spacing == (None, 3, 1, 1) and found("total.nii").spacing == (3, 1, 1)


def test_stacks_are_sliced_and_gathered_along_any_axis_and_resume_sees_their_chunks():
    volume = CUBE[:5, :3]
    put("in/a.ome.zarr", volume), put("in/b.ome.zarr", volume + 1, Calibration((7, 8, 9), "nm", "ZYX"))
    text = """
        batch = { name = "files", y = "slices" }
        tasks = [{ compute = "same = a + y; last = a; first = a" }]
        [buffers]
        a = { input = "in/{name}.ome.zarr", slice = "y", slice_axis = 1 }
        same = { output = "{name}.ome.tif", slice = "y", slice_axis = 1 }
        last = { output = "{name}.zarr", slice = "y", slice_axis = -1 }
        first = { output = "{name}.h5", slice = "y", compression = "deflate" }
    """
    write_spec(Path(), text)
    run("--depfile", "rules.d")
    assert "in/a.ome.zarr/0/c/0/0/0" in Path("rules.d").read_text()
    assert np.array_equal(tifffile.imread("a.ome.tif"), volume + np.arange(3, dtype=np.float32)[:, None])
    assert np.array_equal(zarr.open_array("a.zarr"), volume.transpose(0, 2, 1))
    with h5py.File("a.h5") as file:
        assert np.array_equal(file["data"], volume.transpose(1, 0, 2)) and file["data"].compression == "gzip"
    assert found("a.ome.tif") == MEASURED and found("b.ome.tif").spacing == (7, 8, 9)
    assert found("a.zarr") == MEASURED.taking([0, 2, 1]) and found("a.h5") == MEASURED.taking([1, 0, 2])

    def times():
        return [os.stat(f"{name}.h5").st_mtime_ns for name in "ab"]

    before = times()
    run("--resume")
    assert times() == before
    zarr.open_array("in/b.ome.zarr/0")[0] = 5
    run("--resume")
    assert times()[0] == before[0] and (read(DataPath("b.zarr"))[0] == 5).all()
    os.unlink("a.zarr/c/0/0/0")
    run("--resume")
    assert np.array_equal(zarr.open_array("a.zarr"), volume.transpose(0, 2, 1))


def test_a_finished_stack_takes_one_new_slice():
    for number in range(3):
        np.save(f"{number}.npy", CUBE[number])
    text = """
        batch = { n = "files" }
        tasks = [{ compute = "one = a; two = a; three = a" }]
        [buffers]
        a = { input = "{n}.npy" }
        one = { output = "out/a.zarr::x", slice = "n", slice_axis = 2 }
        two = { output = "out/a.ome.tif", slice = "n", spacing = [2, 0.3, 0.25], unit = "um", compression = "zstd" }
        three = { output = "out/a.h5::x", slice = "n", compression = "deflate" }
    """
    write_spec(Path(), text)
    run()
    np.save("1.npy", CUBE[5])
    assert '"kept": 2' in run("--resume", "--json")
    wanted = CUBE[[0, 5, 2]]
    assert np.array_equal(zarr.open_array("out/a.zarr/x"), np.moveaxis(wanted, 0, 2))
    assert np.array_equal(tifffile.imread("out/a.ome.tif"), wanted) and found("out/a.ome.tif") == MEASURED
    assert np.array_equal(read(DataPath("out/a.h5", "x")), wanted)


@pytest.mark.parametrize(
    "inner", ['output = "a.ome.zarr/t.npy"', 'output = "a.ome.zarr::labels/m"', 'input = "a.ome.zarr::labels/n"']
)
def test_nothing_that_a_run_uses_may_lie_in_a_store_that_it_replaces(inner):
    save([(DataPath("a.ome.zarr", "labels/n"), CUBE)])
    plain = 'dtype = "float32", shape = [6, 6, 6]'
    text = f'buffers.a = {{ {plain}, output = "a.ome.zarr" }}\nbuffers.b = {{ {plain}, {inner} }}'
    assert [(error.code, "lies inside" in error.message) for error in resolved(text).errors] == [("output-clash", True)]


@pytest.mark.parametrize("version", [2, 3])
def test_labels_go_into_their_image_are_listed_there_and_resume(version):
    zarr.create_group("a.ome.zarr", zarr_format=version, attributes={"multiscales": [{"datasets": []}]})
    put("a.ome.zarr")
    save([(DataPath("a.ome.zarr", "labels/earlier"), np.int32(CUBE))])
    text = """
        batch.id = "files"
        buffers = { x.input = "{id}.ome.zarr", y.output = "{id}.ome.zarr::labels/bright" }
        tasks = [{ compute = "y = int32(x > 0.5)" }]"""
    write_spec(Path(), text)
    run()
    assert "1 of 1 item are up to date" in run("--resume")
    labels = zarr.open_group("a.ome.zarr")["labels"]
    assert labels.attrs.get("ome", labels.attrs)["labels"] == ["earlier", "bright"]
    assert np.array_equal(labels["bright/0"], CUBE > 0.5)
    put("a.ome.zarr", 1 - CUBE)
    assert "0 of 1" in run("--resume")
    assert np.array_equal(read(DataPath("a.ome.zarr", "labels/bright")), 1 - CUBE > 0.5)
