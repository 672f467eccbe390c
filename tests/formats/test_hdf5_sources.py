"""HDF5 datasets whose values are kept in other files."""

import subprocess
import sys
from contextlib import closing

import h5py
import numpy as np
import pytest

from pipeline.diagnostics import Problem
from pipeline.formats import DataPath, StackReader, files_behind, probe, read, read_into, save

ROW = np.arange(1, 5, dtype=np.int32)


def store(file, **members):
    file.parent.mkdir(exist_ok=True)
    with h5py.File(file, "a") as opened:
        for name, value in members.items():
            opened[name] = value
    return file


def virtual(file, *sources, name="data", dtype=ROW.dtype):
    """A virtual dataset with a row from each (file, member)."""
    layout = h5py.VirtualLayout((len(sources), 4), dtype)
    for row, source in enumerate(sources):
        layout[row] = h5py.VirtualSource(*source, shape=(4,))
    with h5py.File(file, "a") as opened:
        opened.create_virtual_dataset(name, layout)
    return DataPath(file, name)


def numbered(file, *patterns):
    """A virtual dataset of any number of rows, which the file patterns give in turn."""
    settings = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    space = h5py.h5s.create_simple((0, 4), (h5py.h5s.UNLIMITED, 4))
    for first, pattern in enumerate(patterns):
        space.select_hyperslab((first, 0), (h5py.h5s.UNLIMITED, 1), (len(patterns), 1), (1, 4))
        settings.set_virtual(space, pattern.encode(), b"row", h5py.h5s.create_simple((4,)))
    with h5py.File(file, "w") as opened:
        h5py.h5d.create(opened.id, b"data", h5py.h5t.NATIVE_INT32, space, dcpl=settings)
    return DataPath(file)


def external(file, *pieces):
    with h5py.File(file, "w") as opened:
        opened.create_dataset("data", (4,), ROW.dtype, external=pieces)
    return DataPath(file)


def assert_refused(path, words):
    for route in (probe, read, StackReader, lambda path: read_into(path, np.empty((2, 4), ROW.dtype))):
        with pytest.raises(Problem, match=words):
            route(path)


def test_links_are_followed_through_groups_chains_and_soft_links(tmp_path):
    last = store(tmp_path / "deep/last.h5", **{"group/row": ROW})
    middle = store(tmp_path / "deep/middle.h5", on=h5py.ExternalLink("last.h5", "/group"), soft=h5py.SoftLink("on"))
    first = store(tmp_path / "first.h5", out=h5py.ExternalLink("deep/middle.h5", "/"), own=ROW)
    store(first, **{"entry/data": h5py.SoftLink("/out/soft/row")})
    assert files_behind(DataPath(first, "entry/data")) == (middle, last)
    assert files_behind(DataPath(first, "own")) == ()
    assert read(DataPath(first, "entry/data")).tolist() == ROW.tolist()
    last.unlink()
    assert files_behind(DataPath(first, "entry/data")) == (middle,)
    assert_refused(DataPath(first, "entry/data"), "last.h5::/group.*missing")


def test_sources_of_nested_virtual_datasets_are_found(tmp_path):
    part = store(tmp_path / "100%.h5", row=ROW)
    inner = virtual(tmp_path / "inner.h5", ("100%%.h5", "row")).file
    store(tmp_path / "outer.h5", linked=h5py.ExternalLink("inner.h5", "data"), own=ROW * 2)
    path = virtual(tmp_path / "outer.h5", (".", "linked"), (".", "own"))
    assert files_behind(path) == (inner, part)
    part.unlink()
    assert_refused(path, "100%.h5.*missing")


@pytest.mark.parametrize("written", ["part.h5", "/no/such/folder/part.h5"])
def test_a_source_is_looked_for_in_the_order_of_hdf5(tmp_path, monkeypatch, written):
    folders = ["prefix", "beside", "working", "real"]
    parts = [store(tmp_path / folder / "part.h5", row=ROW * n) for n, folder in enumerate(folders, 1)]
    virtual(tmp_path / "real/all.h5", (written, "row"))
    (tmp_path / "beside/all.h5").symlink_to(tmp_path / "real/all.h5")
    monkeypatch.chdir(tmp_path / "working")
    monkeypatch.setenv("HDF5_VDS_PREFIX", str(tmp_path / "prefix"))
    path = DataPath(tmp_path / "beside/all.h5")
    for number, part in enumerate(parts, 1):
        assert (files_behind(path), read(path)[0, 0]) == ((part,), number)
        part.unlink()
    assert_refused(path, "part.h5.*missing")


def test_numbered_sources_are_found_and_a_hole_among_them_is_refused(tmp_path):
    path = numbered(tmp_path / "all.h5", "even%b.h5", "odd%b.h5")
    assert_refused(path, "even0.h5.*missing")
    parts = [store(tmp_path / f"{name}.h5", row=ROW * n) for n, name in enumerate(["even0", "odd0", "even1"], 1)]
    assert set(files_behind(path)) == set(parts)
    assert read(path)[:, 0].tolist() == [1, 2, 3]
    parts[1].unlink()
    assert_refused(path, "odd0.h5.*missing")


def test_a_source_that_is_damaged_or_lacks_its_dataset_is_refused(tmp_path):
    part = store(tmp_path / "part.h5", other=ROW)
    path = virtual(tmp_path / "all.h5", ("part.h5", "other"), ("part.h5", "row"))
    assert_refused(path, 'part.h5, which has no dataset "row"')
    part.write_bytes(part.read_bytes()[:900])
    assert_refused(path, "part.h5, which cannot be opened")
    assert files_behind(path) == (part,)


def test_a_virtual_dataset_that_is_its_own_source_is_refused(tmp_path):
    virtual(tmp_path / "b.h5", ("a.h5", "data"))
    assert_refused(virtual(tmp_path / "a.h5", ("b.h5", "data")), "its own source")


def test_raw_files_must_hold_all_the_values(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.raw").write_bytes(b"head" + ROW[:1].tobytes())
    (tmp_path / "b.raw").write_bytes(ROW[1:].tobytes())
    path = external(tmp_path / "all.h5", ("a.raw", 4, 4), ("b.raw", 0, h5py.h5f.UNLIMITED))
    assert files_behind(path) == (tmp_path / "a.raw", tmp_path / "b.raw")
    out = np.empty_like(ROW)
    read_into(path, out)
    assert out.tolist() == ROW.tolist()
    (tmp_path / "b.raw").write_bytes(ROW[1:3].tobytes())
    assert_refused(path, "b.raw, which holds 8 bytes of the 12")
    (tmp_path / "b.raw").unlink()
    assert_refused(path, "b.raw, which is missing")


@pytest.mark.parametrize("name", ["absent.h5", "damaged.h5", "absent.npy", "unknown.xyz"])
def test_nothing_is_behind_a_file_that_cannot_be_read(tmp_path, name):
    (tmp_path / "damaged.h5").write_bytes(b"\x89HDF\r\n")
    assert files_behind(DataPath(tmp_path / name)) == ()


def test_asking_what_is_behind_a_picture_imports_no_library():
    program = (
        "import sys; from pipeline.formats import DataPath, files_behind; files_behind(DataPath('a.tif'));"
        "print({'h5py', 'tifffile'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"


def test_a_raw_file_that_could_be_either_of_two_is_refused(tmp_path, monkeypatch):
    (tmp_path / "scan").mkdir()
    monkeypatch.chdir(tmp_path)
    ROW.tofile("a.raw")
    (ROW * 2).tofile("scan/a.raw")
    assert_refused(external(tmp_path / "scan/all.h5", ("a.raw", 0, 16)), "may be in .*a.raw or in .*scan/a.raw")


@pytest.mark.parametrize("taken", [np.s_[...], np.s_[1:4], np.s_[::3, 1::2], np.s_[3, 2:], np.s_[[0, 1, 3]]])
@pytest.mark.parametrize("shape", [(3, 4), (4, 3), (0, 4), (8,), (8, 2)])
def test_a_source_that_is_short_is_refused(tmp_path, taken, shape):
    full = np.arange(1, 17, dtype=ROW.dtype).reshape(4, 4)
    part = store(tmp_path / "part.h5", rows=full)
    layout = h5py.VirtualLayout((2, *full[taken].shape), ROW.dtype)
    layout[0] = h5py.VirtualSource("part.h5", "rows", full.shape)[taken]
    with h5py.File(tmp_path / "all.h5", "w") as opened:
        opened.create_virtual_dataset("data", layout, fillvalue=-1)
    path = DataPath(tmp_path / "all.h5")
    np.testing.assert_array_equal(read(path), [full[taken], np.full_like(full[taken], -1)])
    part.unlink()
    store(part, rows=np.ones(shape, ROW.dtype))
    if (taken, shape) != (np.s_[...], (8, 2)):  # taken whole, a source needs only the right size
        assert_refused(path, "part.h5::/rows, whose shape .* does not fit")


@pytest.mark.parametrize(("lengths", "is_whole"), [((3, 3), True), ((3, 2), True), ((3, 1), False), ((2, 3), False)])
def test_growing_sources_must_keep_up_with_each_other(tmp_path, lengths, is_whole):
    layout = h5py.VirtualLayout((2, 4), ROW.dtype, maxshape=(None, 4))
    for first, length in enumerate(lengths):
        store(tmp_path / f"{first}.h5", rows=np.tile(ROW, (length, 1)))
        source = h5py.VirtualSource(f"{first}.h5", "rows", (1, 4), maxshape=(None, 4))
        layout[first : h5py.h5s.UNLIMITED : 2] = source[: h5py.h5s.UNLIMITED]
    with h5py.File(tmp_path / "all.h5", "w") as opened:
        opened.create_virtual_dataset("data", layout)
    if is_whole:
        np.testing.assert_array_equal(read(DataPath(tmp_path / "all.h5")), np.tile(ROW, (sum(lengths), 1)))
    else:
        assert_refused(DataPath(tmp_path / "all.h5"), "does not fit")


def test_a_numbered_source_that_is_short_is_refused(tmp_path):
    store(tmp_path / "0.h5", row=ROW)
    store(tmp_path / "1.h5", row=ROW[:3])
    assert_refused(numbered(tmp_path / "all.h5", "%b.h5"), "1.h5::/row, whose shape")


def test_a_write_never_goes_through_a_link_into_another_file(tmp_path):
    other = store(tmp_path / "other.h5", **{"group/row": ROW})
    links = {"group": h5py.ExternalLink("other.h5", "group"), "row": h5py.ExternalLink("other.h5", "group/row")}
    file, before = store(tmp_path / "a.h5", soft=h5py.SoftLink("group"), **links), other.read_bytes()
    for member in ("group/row", "/soft/new/row"):
        with pytest.raises(Problem, match="a link to another file"):
            save([(DataPath(file, member), ROW * 2)])
    save([(DataPath(file, "row"), ROW * 2)])
    assert (read(DataPath(file, "row"))[0], read(DataPath(file, "group/row"))[0]) == (2, 1)
    assert other.read_bytes() == before


@pytest.mark.parametrize(
    ("stored", "declared", "unfit"),
    [("u4", "u2", 70000), ("i2", ">u2", -1), ("f8", "i4", 0.5), ("f4", "u1", np.nan), ("u8", "i8", 2**63)],
)
@pytest.mark.parametrize("is_nested", [False, True])
def test_a_virtual_dataset_never_clips_its_sources(tmp_path, stored, declared, unfit, is_nested):
    rows = {"fit": ROW.astype(stored), "unfit": np.array([1, 2, unfit, 4], stored)}
    store(tmp_path / "rows.h5", **rows)
    if is_nested:
        (tmp_path / "rows.h5").rename(tmp_path / "inner.h5")
        for name in rows:
            virtual(tmp_path / "rows.h5", ("inner.h5", name), name=name, dtype=declared)
    fit = read(virtual(tmp_path / "fit.h5", ("rows.h5", "fit"), dtype=declared))
    assert (fit.tolist(), fit.dtype.name) == ([ROW.tolist()], np.dtype(declared).name)
    path = virtual(tmp_path / "both.h5", ("rows.h5", "fit"), ("rows.h5", "unfit"), dtype=declared)
    with pytest.raises(Problem, match=r"a source of it has the value .* at index \[1, 2\]"):
        read(path)
    with closing(StackReader(path)) as reader:
        reader.read_into(0, out := np.zeros(4))
        assert out.tolist() == ROW.tolist()
        with pytest.raises(Problem, match="a source of slice 1"):
            reader.read_into(1, out)


def test_a_file_that_only_links_to_one_dataset_needs_no_member(tmp_path):
    rows = store(tmp_path / "rows.h5", row=ROW)
    links = {"entry/data": h5py.ExternalLink("rows.h5", "row"), "all": h5py.ExternalLink("rows.h5", "/")}
    path = DataPath(store(tmp_path / "master.h5", **links))
    np.testing.assert_array_equal(read(path), ROW)
    assert files_behind(path) == (rows,)
    rows.unlink()
    with pytest.raises(Problem, match="which is missing"):
        read(DataPath(store(tmp_path / "lone.h5", data=links["entry/data"])))


@pytest.mark.parametrize("is_swmr", [False, True])
def test_a_file_that_is_being_written_is_not_called_damaged(tmp_path, is_swmr):
    code = "import h5py, sys; f = h5py.File(sys.argv[1], 'w', libver='latest'); f['a'] = [1]; f.flush()\n"
    code += f"if {is_swmr}: f.swmr_mode = True\nprint(flush=True); sys.stdin.read()"
    command = [sys.executable, "-c", code, tmp_path / "a.h5"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as writer:
        writer.stdout.readline()
        with pytest.raises(Problem, match="another program has it open for writing"):
            read(DataPath(tmp_path / "a.h5"))
    assert read(DataPath(tmp_path / "a.h5")).tolist() == [1]


def test_a_type_that_numpy_lacks_is_not_called_damaged(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        h5py.h5d.create(file.id, b"when", h5py.h5t.UNIX_D32LE, h5py.h5s.create_simple((2,)))
    with pytest.raises(Problem, match="NumPy has no type"):
        read(DataPath(tmp_path / "a.h5"))
