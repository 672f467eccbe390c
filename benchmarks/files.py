"""Reading a chunked stack slice by slice, beside reading it whole."""

from __future__ import annotations

from contextlib import closing

import h5py
import numpy as np

from benchmarks.harness import PRODUCT, Bench, Case, Contender
from pipeline.formats import DataPath, StackReader

WHOLE = "h5py, whole"


def slices(bench: Bench) -> Case:
    file, volume = bench.folder / "stack.h5", np.random.default_rng(0).integers(0, 50, (128, 256, 256), np.uint16)
    with h5py.File(file, "w") as opened:
        opened.create_dataset("data", data=volume, compression="gzip", chunks=(64, 64, 64))

    def whole() -> np.ndarray:
        with h5py.File(file) as opened:
            return opened["data"][...]

    def one_by_one() -> np.ndarray:
        out = np.empty_like(volume)
        with closing(StackReader(DataPath(file))) as reader:
            for index, plane in enumerate(out):
                reader.read_into(index, plane)
        return out

    title = "128 slices of a gzip HDF5 stack in chunks of 64 x 64 x 64"
    return Case(title, {PRODUCT: Contender(one_by_one), WHOLE: Contender(whole)}, {WHOLE: 1 / 2}, repeats=5, rtol=0)


CASES = {"slices": slices}
