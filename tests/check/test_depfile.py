"""Depfiles, as real make reads them."""

import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
from support import write_spec

from pipeline import RunError
from pipeline.cli.running.depfile import write_depfile
from pipeline.frontend.resolve import Request, resolve

pytestmark = pytest.mark.skipif(not shutil.which("make"), reason="make is not installed")

SPEC = """
    [kernels.k]
    file = "my kernels/k.cl"
    [buffers]
    a = { input = "in $1 #2.npy", output = "out/a.npy" }
    [[tasks]]
    kernel = "twice"
    global = "a.size"
    [[tasks]]
    use = "inner.toml"
    [[tasks]]
    python = "steps.py:nothing"
"""
FILES = {
    "my kernels/k.cl": '#include "k.h"\nkernel void twice(global long *a) { a[get_global_id(0)] *= FACTOR; }',
    "my kernels/k.h": "#define FACTOR 2",
    "inner.toml": "[[tasks]]\nlet = { x = 1 }",
    "steps.py": "def nothing(): pass",
}


def make(*arguments):
    environment = {name: value for name, value in os.environ.items() if not name.startswith("MAKE")}
    return subprocess.run(["make", "-r", *arguments], capture_output=True, text=True, env=environment)


def is_stale_after_touching(path, *arguments):
    before = os.stat(path).st_mtime
    os.utime(path, (before + 1000, before + 1000))
    result = make("-q", *arguments)
    os.utime(path, (before, before))
    assert result.returncode in (0, 1), result.stderr
    return result.returncode == 1


def test_make_runs_a_spec_again_when_anything_it_was_made_from_changes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rule = f"out/a.npy:\n\t'{sys.executable}' -m pipeline run spec.toml --depfile spec.d\n-include spec.d\n"
    write_spec(tmp_path, SPEC, {**FILES, "Makefile": rule, "unrelated.cl": ""})
    np.save("in $1 #2.npy", np.array([1, 2], np.int64))
    assert (built := make()).returncode == 0, built.stderr
    assert np.load("out/a.npy").tolist() == [2, 4]
    for source in ("spec.toml", "in $1 #2.npy", *FILES):
        assert is_stale_after_touching(source), source
    assert not is_stale_after_touching("unrelated.cl")
    os.remove("my kernels/k.h")
    assert make("-q").returncode == 1, "a header that is gone must not stop make"


def graph_between(folder, source, target):
    np.save(folder / source, [1])
    spec = write_spec(folder, f"[buffers]\na = {{ input = '{source}', output = '{target}' }}")
    return resolve(spec, Request()).complete()


@pytest.mark.parametrize(
    "name", ["a b", "a$b", "a#b", "a:b", "a%b", "a=b", "a|b", "a*b", "a[1]", "a(1)", 'é"', "$(shell touch x)"]
)
def test_odd_names_stay_names(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    source, target = f"{name}.npy", f"{name}.csv"
    write_depfile(tmp_path / "spec.d", [graph_between(tmp_path, source, target)])
    (tmp_path / "Makefile").write_text("include spec.d\n%.csv:\n\ttrue\n")
    for file in (target, "aXb.npy", "a1.npy"):
        (tmp_path / file).touch()
    goal = ["-f", "Makefile", f".DEFAULT_GOAL={target}"] if "=" in name else [target]
    assert not is_stale_after_touching("aXb.npy", *goal) and not is_stale_after_touching("a1.npy", *goal)
    assert is_stale_after_touching(source, *goal)
    assert not (tmp_path / "x").exists()


def test_a_name_that_make_cannot_hold_is_refused(tmp_path):
    with pytest.raises(RunError, match="depfile-name"):
        write_depfile(tmp_path / "spec.d", [graph_between(tmp_path, "a; touch x.npy", "b.npy")])
    assert not (tmp_path / "spec.d").exists()


def test_each_graph_has_its_own_rule(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_depfile(tmp_path / "spec.d", [graph_between(tmp_path, f"{n}.npy", f"{n}.csv") for n in (1, 2)])
    rules = (tmp_path / "spec.d").read_text().replace(" \\\n ", "").split("\n\n")
    assert rules[:2] == [f"{n}.csv {tmp_path}/{n}.csv: spec.toml {n}.npy" for n in (1, 2)]
