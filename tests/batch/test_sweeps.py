"""Items of a sweep share the work that does not depend on the swept key."""

import json
import random

import numpy as np
import pytest
from batches import run_json
from scipy import ndimage
from support import write_spec

import pipeline

THRESHOLDS = """
    batch = { level = "linspace(0.4, 0.6, 5)", id = "files", sigma = [1.0, 2.0] }
    [buffers]
    x = { input = "in/{id}.npy" }
    area = { gather = true, output = "areas.npy" }
    [[tasks]]
    use = "std:gaussian"
    args = { src = "x", dst = "smooth", sigma = "sigma" }
    [[tasks]]
    compute = "area = sum(smooth > level)"
"""


def pictures(folder, shape):
    (folder / "in").mkdir()
    made = {name: np.random.default_rng(ord(name)).random(shape, np.float32) for name in "ab"}
    for name, picture in made.items():
        np.save(folder / "in" / f"{name}.npy", picture)
    return made


def test_a_blur_runs_once_for_all_its_thresholds(tmp_path):
    made, spec = pictures(tmp_path, (30, 40)), write_spec(tmp_path, THRESHOLDS)
    apart = run_json(spec, "--no-prune")
    shared = run_json(spec, "--trace", tmp_path / "trace.json", "--report", tmp_path / "report.html")
    assert (apart["transfers"]["to_device"], shared["transfers"]["to_device"]) == (20, 4)
    assert apart["launches"] - shared["launches"] >= 16 * 2
    assert np.load(tmp_path / "areas.npy").tolist() == [
        (level, name, sigma, (ndimage.gaussian_filter(picture, sigma) > np.float32(level)).sum())
        for level in np.linspace(0.4, 0.6, 5)
        for name, picture in made.items()
        for sigma in (1, 2)
    ]
    trace = json.loads((tmp_path / "trace.json").read_text())
    for stage in ("reading", "computing", "writing"):
        assert sum(event["args"]["items"] for event in trace["traceEvents"] if event.get("cat") == stage) == 20
    assert trace["otherData"]["limited_by"] == shared["limited_by"]
    assert f"The slowest stage is {shared['limited_by']}." in (tmp_path / "report.html").read_text()


KERNEL = """kernel void mix(global int *a, global const int *b, int k) {
    int i = get_global_id(0);
    a[i] = a[i] * 3 + b[i] + k;
}"""


def random_task(rng, state, depth=0):
    """A task, and the function that does the same to a dict of arrays and variables."""
    a, b = rng.sample("uvwc" if "c" in state else "uvw", 2)
    k = rng.choice(["1", "2", "n", "n", "p", "q"])
    kind = rng.choice(["kernel", "kernel", "compute", "compute", "let", "read", "swap", *["loop"] * (not depth)])
    if kind == "loop":
        body = [random_task(rng, state, 1) for _ in range(2)]
        task = {"for": "t in range(2)", "body": [each for each, _ in body]}
        return task, lambda now: [step(now) for _ in range(2) for _, step in body]
    task, changes = {
        "kernel": ({"kernel": "mix", "args": [a, b, k], "global": 4}, {a: f"{a} * 3 + {b} + {k}"}),
        "compute": ({"compute": f"{a} = {b} - {k}"}, {a: f"{b} - {k}"}),
        "let": ({"let": {"n": f"n % 5 + {k}"}}, {"n": f"n % 5 + {k}"}),
        "read": ({"let": {"n": f"{a}[1] % 7"}}, {"n": f"int({a}[1]) % 7"}),
        "swap": ({"swap": [a, b]}, {a: b, b: a}),
    }[kind]
    when = rng.choice(["True"] * 5 + [f"{k} % 2 == 0"])

    def step(now):
        if eval(when, {}, now):
            now.update({name: eval(text, {}, now) for name, text in changes.items()})

    return task | ({} if when == "True" else {"when": when}), step


@pytest.mark.filterwarnings("ignore::pipeline.SpecWarning")
@pytest.mark.parametrize("seed", range(12))
def test_random_sweeps_equal_their_items_one_by_one(tmp_path, seed):
    rng, carries = random.Random(seed), seed % 4 == 0
    files = {"a": np.int32([1, 2, 3, 4]), "b": np.int32([9, 7, 5, 3])}
    for name, values in files.items():
        np.save(tmp_path / f"{name}.npy", values)
    state = {"c": np.zeros(4, np.int32)} if carries else {}
    steps = [random_task(rng, state) for _ in range(8)]
    keys = dict(rng.sample([("id", "files"), ("p", [1, 2]), ("q", [3, 4])], 3))
    buffers = {name: {"like": "u", "output": f"out/{name}_{{id}}{{p}}{{q}}.npy"} for name in "uvw"}
    buffers["u"] |= {"like": None, "input": "{id}.npy"}
    buffers["v"] |= {"fill": "i"}
    if carries:
        buffers["c"] = {"like": "u", "carry": True, "output": True}
    tasks = [{"let": {"n": 0}}, *(task for task, _ in steps)]
    spec = {"batch": keys, "kernels": {"k": {"source": KERNEL}}, "buffers": buffers, "tasks": tasks}
    with pipeline.load(spec, base=tmp_path, fold=False) as loaded:
        carried = loaded.run(save=True)
    for values in np.ndindex(2, 2, 2):
        item = {key: ("ab" if key == "id" else keys[key])[at] for key, at in zip(keys, values, strict=True)}
        state |= item | {"n": 0, "u": files[item["id"]], "v": np.arange(4, dtype=np.int32), "w": np.zeros(4, np.int32)}
        for _, step in steps:
            step(state)
        for name in "uvw":
            file = tmp_path / "out" / f"{name}_{item['id']}{item['p']}{item['q']}.npy"
            assert np.load(file).tolist() == state[name].tolist(), (name, item, tasks)
    assert not carries or carried["c"].tolist() == state["c"].tolist()
