"""Wherever a write fails, it is a clear error, and the earlier file stays whole."""

from contextlib import closing, contextmanager

import h5py
import numpy as np
import pytest

from pipeline.batch.files.stacks import partial_path, publish
from pipeline.diagnostics import Problem
from pipeline.formats import DataPath, StackWriter, save

resource = pytest.importorskip("resource")

STACK = np.random.default_rng(0).integers(0, 256, (6, 20, 30), np.uint8)
MEMBERS = ["a.npz::new", "a.h5::/entry/new", "a.h5::old"]


@contextmanager
def room_for(size):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def write_whole(path, array):
    save([(path, array)])


def write_slices(path, array):
    with closing(StackWriter(path, array.dtype, array.shape, partial_path(path), False)) as writer:
        for index, part in enumerate(array):
            writer.write(index, part)
        writer.flush()
    publish(path, ())


@pytest.mark.parametrize(
    ("name", "array", "write"),
    [
        *(
            (name, STACK, write)
            for name in ["a.npy", "a.bin", "a.tif", *MEMBERS]
            for write in (write_whole, write_slices)
        ),
        *(
            (f"a.{kind}", STACK[0], write)
            for kind in ("png", "jpg", "pgm", "csv")
            for write in (write_whole, write_slices)
        ),
        *((name, STACK > 128, write_whole) for name in ("a.tif", "a.h5")),
        *(("a.h5", array, write_whole) for array in (np.array(1.5), STACK[:0])),
    ],
    ids=lambda value: str(value.shape) if isinstance(value, np.ndarray) else None,
)
def test_any_failure_to_write_is_told(tmp_path, name, array, write):
    path = DataPath.parse(name, tmp_path)
    save([(DataPath(path.file, path.member and "old"), STACK[0, :2, :2])])
    earlier = path.file.read_bytes()
    write(path, array)
    whole = path.file.read_bytes()
    for size in [*range(0, len(whole), len(whole) // 25), len(whole) - 1]:
        path.file.write_bytes(earlier)
        with room_for(size), pytest.raises(Problem) as caught:
            write(path, array)
        assert f"cannot write {path.file}: File too large" in str(caught.value)
        assert "ulimit -f" in caught.value.help
        assert path.file.read_bytes() == earlier
        assert set(tmp_path.iterdir()) <= {path.file, partial_path(path)}
    write(path, array)
    assert path.file.read_bytes() == whole


def test_a_large_stack_is_laid_out_without_its_memory(tmp_path):
    for name in ("a.tif", "a.h5"):
        with room_for(1 << 20), pytest.raises(Problem, match="File too large"):
            StackWriter(DataPath(tmp_path / name), np.dtype("f4"), (64, 1 << 15, 1 << 14), tmp_path / "partial", False)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "settings", [{}, {"libver": "latest"}, {"userblock_size": 512}, {"fs_strategy": "page", "fs_persist": True}]
)
def test_hdf5_members_can_be_added_and_replaced_again_and_again(tmp_path, settings):
    held = {"packed": STACK}
    with h5py.File(tmp_path / "a.h5", "w", **settings) as file:
        file.create_dataset("packed", data=STACK, compression="gzip")
    for number in np.random.default_rng(0).integers(0, 400, 60):
        name = f"group{number % 2}/member{number % 40}"
        held[name] = STACK.ravel()[: number * 9]
        save([(DataPath(tmp_path / "a.h5", name), held[name])])
    with h5py.File(tmp_path / "a.h5") as file:
        for name, array in held.items():
            np.testing.assert_array_equal(file[name], array)
