"""Small items travel in bundles. Nothing but the speed may show it."""

import os
import weakref
from contextlib import closing

import numpy as np
import pytest
import tifffile
from batches import CARRY, GATHER, assert_cleaned, cleaned, make_batch, trail_of
from support import write_spec

from pipeline.batch.local import LocalCrew
from pipeline.batch.opening import open_batch
from pipeline.batch.resume.journal import Journal
from pipeline.batch.running import batch_run
from pipeline.engine import flow, stages
from pipeline.engine.machines import machines_for
from pipeline.frontend.resolve import Request
from pipeline.planner import Options
from pipeline.runtime.memory import held

MANY = range(150)


@pytest.fixture(autouse=True, params=["on the spot", "on threads"])
def widths(request, monkeypatch):
    """Makes bundles whatever the machine's speed, and gives how many arrays each upload carried."""
    monkeypatch.setattr(flow, "_BUNDLE_SECONDS", 1e6)
    monkeypatch.setattr(flow, "_WORTH_A_THREAD", 1e6 if request.param == "on the spot" else 0)
    seen, upload = [], stages.upload_bundle
    monkeypatch.setattr(stages, "upload_bundle", lambda *given: (seen.append(len(given[1])), upload(*given))[1])
    yield seen
    assert max(seen) > 4


def run_here(spec, keep_going=False, resume=False):
    with closing(machines_for([])[0]) as machine:
        assignment, graph, _ = open_batch(spec, Request(), machine, keep_going)
        with closing(LocalCrew(assignment, [machine], Options())) as crew, batch_run(assignment, graph, resume) as run:
            return run.run(crew, keep_going), crew.effort()


def failures(tally):
    return {item["id"]: error.diagnostics[0] for item, error in tally.failures}


def test_each_item_keeps_its_own_data_and_its_place_in_the_order(tmp_path):
    spec, frames = make_batch(tmp_path, MANY, CARRY + GATHER)
    _, effort = run_here(spec)
    assert_cleaned(tmp_path, frames)
    np.testing.assert_array_equal(np.load(tmp_path / "trail.npy"), trail_of(frames.values()))
    np.testing.assert_array_equal(np.load(tmp_path / "stack.npy"), cleaned(np.stack(list(frames.values()))))
    assert (effort.to_device, effort.to_host) == (151, 300)
    assert run_here(spec, resume=True)[0].kept == 150


def test_bad_items_fail_alone(tmp_path):
    spec, frames = make_batch(tmp_path, MANY)
    spec.write_text(spec.read_text().replace('"frames/{id}.npy"', '"frames/{id}.npy", dtype = "float32"'))
    (tmp_path / "frames/70.npy").write_bytes((tmp_path / "frames/70.npy").read_bytes()[:-1])
    np.save(tmp_path / "frames/72.npy", np.full((6, 5), 1.0))
    np.save(tmp_path / "frames/73.npy", np.full((6, 5), 1e300))
    (tmp_path / "clean/75.npy").mkdir(parents=True)
    found = failures(run_here(spec, keep_going=True)[0])
    assert {name: error.code for name, error in found.items()} == {
        "70": "input-format",
        "73": "input-value",
        "75": "output-write",
    }
    assert all(f"{name}.npy" in error.message for name, error in found.items())
    (tmp_path / "clean/75.npy").rmdir()
    frames["72"] = np.full((6, 5), 1.0)
    assert_cleaned(tmp_path, {name: frame for name, frame in frames.items() if name not in found})


def test_nothing_after_a_bad_item_is_computed(tmp_path):
    spec, frames = make_batch(tmp_path, MANY)
    for name in (80, 82):
        (tmp_path / f"frames/{name}.npy").write_text("no array")
    assert list(failures(run_here(spec)[0])) == ["80"]
    assert_cleaned(tmp_path, {str(name): frames[str(name)] for name in range(80)})


def test_a_failed_flush_keeps_all_the_files_of_its_item_back(tmp_path, monkeypatch):
    second = GATHER.replace('slice = "id"', "").replace("stack.npy", "second/{id}.npy")
    spec, frames = make_batch(tmp_path, MANY, second)
    np.save(tmp_path / "frames/90.npy", np.zeros((7, 7), np.float32))
    fsync, seen = os.fsync, []

    def full_at_the_second_odd_file(descriptor):
        if os.fstat(descriptor).st_size == 128 + 7 * 7 * 4:
            seen.append(descriptor)
            if len(seen) == 2:
                raise OSError(28, "No space left on device")
        fsync(descriptor)

    monkeypatch.setattr(os, "fsync", full_at_the_second_odd_file)
    assert "No space left" in failures(run_here(spec, keep_going=True)[0])["90"].message
    del frames["90"]
    assert_cleaned(tmp_path, frames)
    assert {path.stem for path in (tmp_path / "second").iterdir()} == frames.keys()
    assert not list(tmp_path.rglob("*.tmp"))


def test_every_file_is_flushed_before_it_is_renamed(tmp_path, monkeypatch):
    spec, _ = make_batch(tmp_path, MANY)
    fsync, replace, flushed, renamed = os.fsync, os.replace, set(), []
    monkeypatch.setattr(os, "fsync", lambda file: (fsync(file), flushed.add(os.fstat(file).st_ino)))

    def note(source, target):
        if str(target).endswith(".npy"):
            renamed.append(os.stat(source).st_ino in flushed)
        replace(source, target)

    monkeypatch.setattr(os, "replace", note)
    run_here(spec)
    assert renamed == [True] * 150


def test_large_items_among_small_ones_do_not_pile_up(tmp_path, monkeypatch):
    spec, frames = make_batch(tmp_path, MANY)
    for name in range(90, 150):
        frames[str(name)] = np.full((300, 300), name, np.float32)
        np.save(tmp_path / f"frames/{name}.npy", frames[str(name)])
    alive, counts, allocate = weakref.WeakSet(), [], held.BufferPool.allocate

    def counted(pool, device, nbytes):
        allocation = allocate(pool, device, nbytes)
        if nbytes == 300 * 300 * 4:
            alive.add(allocation)
            counts.append(len(alive))
        return allocation

    monkeypatch.setattr(held.BufferPool, "allocate", counted)
    monkeypatch.setattr(stages, "HOST_THREADS", 2)
    run_here(spec)
    assert_cleaned(tmp_path, frames)
    assert max(counts) <= 12


def test_formats_types_and_empty_or_padded_arrays(tmp_path):
    random = np.random.default_rng(1)
    pictures = [random.integers(0, 1 << 16, (4, 3), np.uint16) for _ in range(60)]
    for number, picture in enumerate(pictures):
        tifffile.imwrite(tmp_path / f"in{number}.tif", picture, byteorder="<>"[number // 20 % 2])
        np.save(tmp_path / f"none{number}.npy", np.zeros(0, np.int32))
    text = """
        batch.id = "files"
        [buffers]
        picture = { input = "in{id}.tif" }
        wide = { input = "in{id}.tif", dtype = "float32" }
        points = { input = "in{id}.tif", dtype = "ushort3", shape = [4], output = "out/points{id}.npy" }
        none = { input = "none{id}.npy", output = "out/none{id}.npy" }
        same = { like = "picture", output = "out/{id}.pgm" }
        half = { like = "wide", output = "out/{id}.tif" }
        odd = { like = "picture", dtype = "bool", output = "out/{id}.bin" }
        [[tasks]]
        compute = "same = picture; half = wide / 2; odd = picture % 2 == 1"
    """
    assert not run_here(write_spec(tmp_path, text))[0].failures
    out = tmp_path / "out"
    for number, picture in enumerate(pictures):
        np.testing.assert_array_equal(np.load(out / f"points{number}.npy"), picture)
        np.testing.assert_array_equal(tifffile.imread(out / f"{number}.tif"), picture / 2)
        assert np.load(out / f"none{number}.npy").shape == (0,)
        assert (out / f"{number}.pgm").read_bytes() == b"P5\n3 4\n65535\n" + picture.astype(">u2").tobytes()
        assert (out / f"{number}.bin").read_bytes() == (picture % 2 == 1).tobytes()


def test_a_slice_is_on_disk_before_it_is_recorded(tmp_path, monkeypatch):
    spec, frames = make_batch(tmp_path, MANY, GATHER)
    fsync, add_item, on_disk, recorded = os.fsync, Journal.add_item, set(), []

    def note_slices(descriptor):
        for partial in tmp_path.glob(".gathering-*.partial"):
            if os.path.samestat(os.fstat(descriptor), partial.stat()):
                on_disk.update(np.flatnonzero(np.load(partial).any(axis=(1, 2))))
        fsync(descriptor)

    def note_record(journal, item, *stamps):
        recorded.append(int(item["id"]) in on_disk)
        add_item(journal, item, *stamps)

    monkeypatch.setattr(os, "fsync", note_slices)
    monkeypatch.setattr(Journal, "add_item", note_record)
    run_here(spec)
    assert recorded == [True] * len(frames)


def test_more_stacks_in_a_bundle_than_are_kept_open(tmp_path):
    for name in "ab":
        for number in range(100):
            np.save(tmp_path / f"{name}{number}.npy", np.int32([[number], [-number]]))
    text = """
        batch = { z = "slices", id = "files" }
        [buffers]
        a = { input = "a{id}.npy", slice = "z" }
        b = { input = "b{id}.npy", slice = "z" }
        c = { like = "a", slice = "z", output = "c{id}.npy" }
        [[tasks]]
        compute = "c = a + 2 * b"
    """
    assert failures(run_here(write_spec(tmp_path, text))[0]) == {}
    for number in range(100):
        assert np.load(tmp_path / f"c{number}.npy").tolist() == [[3 * number], [-3 * number]]
