"""Trying many values of a param: one run at a time from Python, and as a sweep over files."""

from __future__ import annotations

from itertools import cycle

import numpy as np

import pipeline
from benchmarks.harness import PRODUCT, Bench, Case, Contender

FIXED, ONE_VALUE = "the value fixed", "one threshold"
SIGMAS = (3.0, 2.99, 3.01)


def slider(bench: Bench) -> Case:
    picture = {"src": np.random.default_rng(0).random((2048, 2048), np.float32)}
    free, fixed = (pipeline.load("std:gaussian", params={"sigma": 3.0}, device=bench.device) for _ in range(2))
    sigmas = cycle(SIGMAS)
    contenders = {
        PRODUCT: Contender(lambda: free.run(picture, params={"sigma": next(sigmas)})["dst"]),
        FIXED: Contender(lambda: fixed.run(picture)["dst"]),
    }
    title = "A new sigma for each blur of 2048 x 2048, from host to host"
    return Case(title, contenders, {FIXED: 1 / 1.2}, repeats=41, rtol=0)


def sweep(bench: Bench) -> Case:
    side = 4096 if bench.on_gpu else 1024
    for number in range(4):
        np.save(bench.folder / f"picture{number}.npy", np.random.default_rng(number).random((side, side), np.float32))

    def thresholds(count: int) -> Contender:
        table = bench.folder / f"areas{count}.npy"
        spec = {
            "batch": {"id": "files", "level": f"linspace(0.5, 0.51, {count})"},
            "buffers": {"picture": {"input": "picture{id}.npy"}, "area": {"gather": True, "output": table}},
            "tasks": [
                {"use": "std:gaussian", "args": {"src": "picture", "dst": "smooth", "sigma": 30}},
                {"compute": "area = sum(smooth > level)"},
            ],
        }
        loaded = pipeline.load(spec, base=bench.folder, device=bench.device)
        return Contender(lambda: loaded.run(save=True), lambda _: np.load(table)["area"][::count])

    title = f"20 thresholds after a blur of sigma 30, on 4 files of {side} x {side}"
    return Case(title, {PRODUCT: thresholds(20), ONE_VALUE: thresholds(1)}, {ONE_VALUE: 1 / 3}, repeats=3, rtol=0)


CASES = {"slider": slider, "sweep": sweep}
