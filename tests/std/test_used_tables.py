"""A used spec's `rows` and `columns` reach the caller's output."""

import numpy as np
import pytest
from support import cli_in_process, run_spec, write_spec

FILES = {
    "head.toml": """
        params.n = 2
        [buffers]
        count = { dtype = "int32", shape = 1 }
        dst = { dtype = "int32", values = [[1, 2], [3, 4], [5, 6], [7, 8]], rows = "count[0]", columns = ["x", "y"], output = true }
        [[tasks]]
        compute = "count = n"
    """,  # noqa: E501
    "outer.toml": """
        buffers.dst = { output = true }
        tasks = [{ use = "head.toml", args = { dst = "dst", n = 3 } }]
    """,
}
TABLE = [[1, 2], [3, 4], [5, 6], [7, 8]]
OTHER = 'buffers.other = { dtype = "int32", shape = [4, 2], fill = 9, output = true }\n'


def head(n, more=""):
    return f'{{ use = "head.toml", args = {{ dst = "table", n = "{n}" }}{more} }}'


def spec(*tasks, keys="output = true"):
    return f"{OTHER}buffers.table = {{ {keys} }}\ntasks = [{', '.join(tasks)}]"


@pytest.mark.parametrize(
    ("tasks", "wanted"),
    [
        ([head(2)], TABLE[:2]),
        ([head(0)], []),
        ([head(3), head(1)], TABLE[:1]),
        ([f'{{ for = "t in range(4)", body = [{head("t")}] }}'], TABLE[:3]),
        ([head(1), head(3, ', when = "other[0, 0] == 0"')], TABLE[:1]),
        ([head(3, ', when = "other[0, 0] == 0"')], []),
        (['{ use = "outer.toml", args = { dst = "table" } }'], TABLE[:3]),
        ([head(1), '{ compute = "table = table * 2" }'], [[2, 4]]),
        ([head(1), '{ compute = "table = other" }'], [[9, 9]] * 4),
    ],
)
def test_the_count_is_true_of_the_contents(tmp_path, tasks, wanted):
    assert run_spec(tmp_path, spec(*tasks), files=FILES)["table"].tolist() == wanted


def test_the_count_follows_a_swap(tmp_path):
    found = run_spec(tmp_path, spec(head(1), '{ swap = ["table", "other"] }'), files=FILES)
    assert (found["table"].tolist(), found["other"].tolist()) == ([[9, 9]] * 4, TABLE[:1])


@pytest.mark.parametrize(
    ("keys", "wanted"),
    [("", "x,y 1,2 3,4"), (', dtype = "int64"', "x,y 1,2 3,4"), (', rows = 1, columns = ["a", "b"]', "a,b 1,2")],
)
def test_a_file_has_the_rows_and_the_header(tmp_path, keys, wanted):
    path = write_spec(tmp_path, spec(head(2), keys=f'output = "table.csv"{keys}'), FILES)
    done = cli_in_process(["run", str(path)], None)
    assert (done.returncode, "warning" in done.stderr) == (0, False), done.stderr
    assert (tmp_path / "table.csv").read_text().split() == wanted.split()


def test_each_item_of_a_batch_has_its_own_count(tmp_path):
    path = write_spec(tmp_path, "batch.k = [3, 0, 1]\n" + spec(head("k"), keys='output = "t{k}.npy"'), FILES)
    path.write_text(path.read_text().replace(OTHER, ""))
    done = cli_in_process(["run", str(path)], None)
    assert done.returncode == 0, done.stderr
    assert [np.load(tmp_path / f"t{k}.npy").tolist() for k in (3, 0, 1)] == [TABLE[:3], [], TABLE[:1]]


@pytest.mark.parametrize(("values", "status"), [(TABLE[:2], 0), (TABLE[:3], 1)])
def test_expect_sees_the_rows(tmp_path, values, status):
    path = write_spec(tmp_path, spec(head(2), keys=f"expect = {{ values = {values} }}"), FILES)
    assert cli_in_process(["test", str(path)], None).returncode == status


def test_a_few_rows_do_not_keep_a_large_buffer_alive(tmp_path):
    table = run_spec(
        tmp_path, 'buffers.a = { dtype = "int32", shape = [100000, 2], fill = "i", rows = 3, output = true }'
    )["a"]
    assert table.tolist() == [[0, 0], [1, 1], [2, 2]]
    while getattr(table, "base", None) is not None:
        table = table.base
    assert table.nbytes == 24


@pytest.mark.parametrize("rows", [0, 3])
def test_a_batch_reads_only_the_rows_of_a_large_table(tmp_path, rows):
    text = f"""
        batch.n = [1, 2]
        buffers.a = {{ dtype = "int32", shape = [2000000, 2], fill = "n", rows = {rows}, output = "t{{n}}.npy" }}
    """
    done = cli_in_process(["run", str(write_spec(tmp_path, text))], None)
    assert done.returncode == 0, done.stderr
    assert np.load(tmp_path / "t2.npy").tolist() == [[2, 2]] * rows
