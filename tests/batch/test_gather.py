"""`gather = true`: one table for a whole batch."""

import numpy as np
import pandas as pd
import pytest
from batches import resume, run_json
from support import cli, write_spec

import pipeline

SPEC = """
    batch = { id = "files", gain = [2.5, 1.0] }
    [buffers]
    x = { input = "in/{id}.npy" }
    [buffers.found]
    dtype = "float64"
    shape = ["x.size", 2]
    columns = ["at", "value"]
    rows = "x[0]"
    gather = true
    output = "OUT"
    [[tasks]]
    compute = "found[:, 0] = arange(x.size); found[:, 1] = gain * x"
"""
# The first element says how many rows there are.
FILES = {"2": [2, 7, 8], "10": [0, 1], "=1+1": [1], 'a,"b"': [3, 4, 5, 6], "é 007": [1, 9]}


def make(folder, output="found.csv", files=FILES):
    (folder / "in").mkdir(exist_ok=True)
    for name, values in files.items():
        np.save(folder / "in" / f"{name}.npy", np.int32(values))
    return write_spec(folder, SPEC.replace("OUT", output))


def rows_of(files, gains=(2.5, 1.0), guard="'"):
    return [
        [guard * name.startswith("=") + name, gain, at, gain * values[at]]
        for name, values in files.items()
        for gain in gains
        for at in range(values[0])
    ]


def read(file, separator=","):
    table = pd.read_csv(file, sep=separator, dtype={"id": str})
    assert list(table.columns) == ["id", "gain", "at", "value"]
    return table.to_numpy().tolist()


@pytest.mark.parametrize("crew", [(), ("--device", "cpu", "--device", "cpu"), ("--workers", "2")])
def test_rows_come_in_item_order(tmp_path, off_the_gpu, crew):
    done = run_json(make(tmp_path), *crew, cwd=tmp_path)
    assert done["outputs"] == {"found": ["found.csv"]}
    assert read(tmp_path / "found.csv") == rows_of(FILES)


def test_a_path_that_names_a_key_gives_a_table_for_each_value(tmp_path):
    resume(make(tmp_path, "by_{gain}.tsv"))
    assert [read(tmp_path / f"by_{gain}.tsv", "\t") for gain in (2.5, 1.0)] == [
        rows_of(FILES, [2.5]),
        rows_of(FILES, [1]),
    ]


def test_an_npy_table_keeps_names_and_types(tmp_path):
    resume(make(tmp_path, "found.npy"))
    table = np.load(tmp_path / "found.npy")
    assert (table.dtype.names, list(map(list, table.tolist()))) == (
        ("id", "gain", "at", "value"),
        rows_of(FILES, guard=""),
    )


def test_no_rows_at_all_leave_a_header(tmp_path):
    resume(make(tmp_path, files={"a": [0]}))
    assert read(tmp_path / "found.csv") == []


def test_resume_runs_what_changed_and_drops_what_is_gone(tmp_path):
    spec = make(tmp_path)
    resume(spec)
    (tmp_path / "in/2.npy").unlink()
    np.save(tmp_path / "in/10.npy", np.int32([2, 3, 3]))
    tally = resume(spec)
    files = {name: values for name, values in (FILES | {"10": [2, 3, 3]}).items() if name != "2"}
    assert (tally.done, tally.kept, read(tmp_path / "found.csv")) == (2, 6, rows_of(files))
    assert len(list((tmp_path / ".found.csv.rows").iterdir())) == 8
    (tmp_path / "found.csv").unlink()
    assert (resume(spec).done, read(tmp_path / "found.csv")) == (0, rows_of(files))


def test_a_table_that_lacks_an_item_is_not_written(tmp_path):
    spec = make(tmp_path)
    (tmp_path / "in/10.npy").write_bytes(b"damaged")
    done = cli("run", spec, "--keep-going", cwd=tmp_path)
    assert (done.returncode, (tmp_path / "found.csv").exists()) == (1, False)
    assert "not written, as an item is missing: found.csv" in done.stderr
    np.save(tmp_path / "in/10.npy", np.int32(FILES["10"]))
    assert (resume(spec).done, read(tmp_path / "found.csv")) == (2, rows_of(FILES))


def sweep(**keys):
    buffers = {"y": {"dtype": "int32", "shape": 1, "output": "y.csv"} | keys}
    return {"batch": {"a": [1, 2], "b": [3, 4]}, "buffers": buffers, "tasks": [{"compute": "y[...] = 10 * a + b"}]}


def test_unnamed_columns_take_the_buffers_name(tmp_path):
    with pipeline.load(sweep(gather=True), base=tmp_path) as loaded:
        loaded.run(save=True)
    assert (tmp_path / "y.csv").read_text() == "a,b,y\n1,3,13\n1,4,14\n2,3,23\n2,4,24\n"


@pytest.mark.parametrize(
    ("keys", "code"),
    [
        ({"output": True}, "batch-output"),
        ({"output": "y.png"}, "output-format"),
        ({"shape": [2, 2, 2]}, "output-format"),
        ({"columns": ["a"]}, "name-clash"),
        ({"carry": True}, "conflicting-keys"),
    ],
)
def test_what_cannot_be_gathered_is_refused(keys, code):
    assert code in [found.code for found in pipeline.check(sweep(gather=True, **keys))]


def test_each_way_in_the_advice_settles_every_key():
    (first,) = pipeline.check(sweep())
    assert first.help.startswith('put {a}_{b} in its path, stack the items with slice = "b" and {a} in the path, make')
    (second,) = pipeline.check(sweep(slice="b"))
    assert second.help.startswith("put {a} in its path, or replace slice by gather = true")
    for keys in ({"output": "{a}_{b}.csv"}, {"output": "{a}.csv", "slice": "b"}, {"gather": True}, {"carry": True}):
        assert [found for found in pipeline.check(sweep(**keys)) if found.severity == "error"] == []


@pytest.mark.parametrize("columns", [["λ", "area µm²"], [f"channel_{at}" for at in range(4096)]], ids=["greek", "wide"])
def test_columns_may_be_many_and_have_any_names(tmp_path, columns):
    keys = {"gather": True, "shape": [1, len(columns)], "columns": columns, "output": "y.npy"}
    with pipeline.load(sweep(**keys), base=tmp_path) as loaded:
        loaded.run(save=True)
    table = np.load(tmp_path / "y.npy", max_header_size=1 << 20)
    assert (table.dtype.names, table[columns[-1]].tolist()) == (("a", "b", *columns), [13, 14, 23, 24])


def test_a_warning_that_only_a_later_item_has_comes_once_even_from_a_worker(tmp_path, off_the_gpu):
    for name, values in {"a": np.float32([1]), "b": np.uint16([1]), "c": np.uint16([1, 2])}.items():
        np.save(tmp_path / f"{name}.npy", values)
    text = """
        params.idle = 1
        batch.id = "files"
        buffers = { x.input = "{id}.npy", y = { gather = true, output = "y.csv" } }
        tasks = [{ compute = "y = x - x[::-1]" }]"""
    said = cli("run", write_spec(tmp_path, text), "--workers", "1", cwd=tmp_path).stderr
    assert (said.count("[integer-wrap]"), said.count("warning["), said.count("first in the item id = ")) == (1, 2, 1)
