"""The tasks of `bincount` with weights."""

from __future__ import annotations

from pipeline.frontend.resolve.library.builder import StepBuilder
from pipeline.std.ordering.parts.bincount import add_tables
from pipeline.std.rules import has_few_threads


def build(step: StepBuilder) -> None:
    step.is_joined_by("sums")
    if has_few_threads(step):
        add_tables(step, is_weighted=True)
        return
    # Atomics would add in any order. Sorted by bin, src's places are a sparse matrix of ones, a row for each bin.
    length = step.constant("length")
    narrowest = "uint8" if length < 2**8 else "uint16" if length < 2**16 else "uint32"
    step.buffer("ones", like="src", dtype="uint8", fill=1)
    step.buffer("starts", dtype="uint32", shape=length + 1)
    step.task(name="bins", compute=f"bins = where((src >= 0) & (src < length), {narrowest}(src), length)")
    step.task(name="order", use="argsort.toml", args={"src": "bins", "dst": "order"})
    step.task(name="count", use="bincount.toml", args={"src": "bins", "dst": "counts", "length": length})
    step.task(name="starts", use="std:cumsum", args={"src": "counts", "dst": "starts[1:]"})
    matrix = {"data": "ones", "indices": "order", "indptr": "starts"}
    step.task(name="sum", use="std:spmv", args={"src": "weights", "dst": "dst", **matrix})
