"""Boxes of plain files, against NumPy's slicing."""

import errno
import os
import tempfile
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from formats.boxes.boxing import finish, random_box, strided, written

from pipeline.diagnostics import Problem
from pipeline.formats import DataPath, read, save
from pipeline.formats.boxes import mapped, open_boxes, plain
from pipeline.formats.cutting import sizes_of, whole_box

RECORD = np.dtype({"names": ["a", "b"], "formats": ["u1", ("f4", (3,))], "offsets": [0, 16], "itemsize": 32})


@pytest.fixture(params=["disk", "memory"])
def folder(request, tmp_path, monkeypatch):
    if request.param == "disk":
        yield tmp_path
        return
    if not (os.access("/dev/shm", os.W_OK) and mapped.is_in_memory(Path("/dev/shm"))):
        pytest.skip("no file system in memory")
    monkeypatch.setattr(plain, "_LONG_RUN", 0)
    monkeypatch.setattr(mapped, "WINDOW_BYTES", 300)
    with tempfile.TemporaryDirectory(dir="/dev/shm") as name:
        yield Path(name)


@pytest.mark.parametrize(("gap", "piece", "is_positioned"), [(0, 40, True), (30, 100, False), (1 << 15, 1 << 20, True)])
def test_any_box_is_read(tmp_path, monkeypatch, gap, piece, is_positioned):
    monkeypatch.setattr(plain, "WIDEST_GAP", gap)
    monkeypatch.setattr(plain, "PIECE_BYTES", piece)
    monkeypatch.setattr(plain, "_HAS_POSITIONED_CALLS", is_positioned and hasattr(os, "preadv"))
    rng = np.random.default_rng(gap)
    for number in range(25):
        shape = tuple(rng.integers(1, 9, number % 5).tolist())
        data = rng.integers(0, 1000, shape).astype(rng.choice(["<u2", ">u2", "<f4"]))
        np.save(tmp_path / "a.npy", data)
        wanted = (1, *np.squeeze(data).shape) if number % 2 else shape
        with closing(open_boxes(DataPath(tmp_path / "a.npy"), np.dtype("u2"), wanted)) as reader:
            for make in (np.zeros, strided) * 3:
                box = random_box(rng, wanted)
                reader.read_into(box, out := make(sizes_of(box), "u2"))
                assert np.array_equal(out, data.reshape(wanted)[box])


@pytest.mark.parametrize("name", ["a.npy", "a.raw"])
def test_boxes_give_the_bytes_of_a_whole_write(folder, name):
    rng = np.random.default_rng(1)
    path, whole = DataPath(folder / name), DataPath(folder / f"whole-{name}")
    for number, dtype in enumerate(map(np.dtype, ["f4", "?", RECORD, "c8", "u1"] * 3)):
        shape = tuple(rng.integers(number != 7, 9, number % 4).tolist())
        data = strided(shape, dtype)
        for part in [data[field] for field in dtype.names] if dtype.names else [data]:
            part[...] = rng.integers(0, 3, part.shape)
        grain = tuple(rng.integers(1, 9, len(shape)).tolist())
        finish(written(path, data, grain))
        save([(whole, data)])
        assert path.file.read_bytes() == whole.file.read_bytes()


@pytest.mark.parametrize("folder", ["memory"], indirect=True)
def test_pages_that_cannot_be_had_are_not_touched(folder, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    path, data = DataPath(folder / "a.npy"), np.ones((4, 6), "u1")
    monkeypatch.setattr(mapped, "_advise", lambda *_: False)
    monkeypatch.setattr(plain, "_write_at", full)
    with pytest.raises(Problem, match=r"cannot write .*a.npy: No space left"):
        written(path, data, (4, 3))
    assert not np.load(folder / "work" / "a").any()


@pytest.mark.parametrize("name", ["a.npy", "a.h5", "a.npz"])
def test_a_union_is_stored_field_after_field(tmp_path, name):
    union = np.dtype({"names": ["bits", "value"], "formats": ["u4", "f4"], "offsets": [0, 0], "itemsize": 8})
    data = np.arange(24, dtype="u8").view(union).reshape(4, 6)
    finish(written(path := DataPath(tmp_path / name), data, (3, 4)))
    assert read(path).tolist() == data.tolist()


def test_a_run_of_bytes_takes_one_call_and_short_rows_are_joined(tmp_path, monkeypatch):
    if not hasattr(os, "preadv"):
        pytest.skip("no positioned reads")
    np.save(tmp_path / "a.npy", np.zeros((4, 1000, 100), "f4"))
    lengths, read_at = [], plain._read_at
    monkeypatch.setattr(plain, "_read_at", lambda file, out, at: lengths.append(len(out)) or read_at(file, out, at))
    with closing(open_boxes(DataPath(tmp_path / "a.npy"), np.dtype("f4"), (4, 1000, 100))) as reader:
        for sizes in [(3, 1000, 100), (2, 10, 100), (2, 10, 5)]:
            reader.read_into(whole_box(sizes), np.empty(sizes, "f4"))
    assert lengths == [1_200_000, 4000, 4000, 3620, 3620]


def test_an_error_names_the_index_within_the_whole(tmp_path):
    records = np.zeros((6, 7), [("a", "i4"), ("b", "f4", (3,))])
    records["a"][4, 5] = 300
    for data, dtype in [(records["a"], np.dtype("u1")), (records, RECORD)]:
        np.save(tmp_path / "a.npy", data)
        with closing(open_boxes(DataPath(tmp_path / "a.npy"), dtype, (6, 7))) as reader:
            with pytest.raises(Problem, match=r"a.npy has the value 300 at index \[4, 5\]"):
                reader.read_into((slice(3, 6), slice(2, 7)), np.empty((3, 5), dtype))
            with pytest.raises(ValueError, match="not a box"):
                reader.read_into((slice(0, 1), slice(5, 8)), np.empty((1, 3), dtype))


def test_a_file_that_is_cut_short_while_it_is_read_is_an_error(tmp_path):
    np.zeros(100, "u1").tofile(tmp_path / "a.raw")
    with closing(open_boxes(DataPath(tmp_path / "a.raw"), np.dtype("u1"), (10, 10))) as reader:
        os.truncate(tmp_path / "a.raw", 50)
        with pytest.raises(Problem, match="calls for 100 bytes, but it holds 50"):
            reader.read_into((slice(4, 8), slice(0, 10)), np.empty((4, 10), "u1"))
