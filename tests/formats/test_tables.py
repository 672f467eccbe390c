import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline.diagnostics import Problem
from pipeline.formats import DataPath, Header, probe, read, read_into, save, tables
from pipeline.formats.tables.parser import parse_table


@pytest.fixture
def saved(tmp_path):
    def write(text, name="t.csv", encoding="utf-8"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return DataPath(tmp_path / name)

    return write


@pytest.mark.parametrize(
    "text",
    [
        "1.5,2\n-3,400\n",
        "1.5, 2\r\n-3, 400",
        "1.5;2\r-3;400\r",
        "1,5;2\n-3;400\n",
        "1,5\t2\n-3\t400\n",
        "1,5 2\n-3 400\n",
        "  1.5 \t 2\n -3    400  \n",
        '"x","y"\n"1,5","2"\n"-3","400"\n',
        "Results, run 7\n\nx,y\n1.5,2\n-3,400\n",
        "Results, run A\n1.5,2\n-3,400\n",
        "Rows;2\nx;y\nmm;kg\n1.5;2\n-3;400\n",
        "sep=;\nx;y;\n1,5;2;\n;;\n-3;400;\n\n",
        "# 1,2\n1.5,2 # first\n% note\n\n-3,400\n# end",
        ",x,y\n,1.5,2\n,-3,400\n",
        "400nm,peak #\n1.5,2,\n-3,400\n",
        "+15E-1,2.\n\N{MINUS SIGN}3,4.0D+02\n",
    ],
)
def test_untidy_tables_read_like_the_clean_one(saved, text):
    assert read(saved(text)).tolist() == [[1.5, 2], [-3, 400]]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_windows_encodings(saved, encoding):
    assert read(saved("µm;°C\r\n1;2\r\n", "T.CSV", encoding)).tolist() == [[1, 2]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1,2\n3,\n", "line 2: column 2 is empty"),
        ("1,,3\n4,5,6\n", "line 1: column 2 is empty"),
        ("1,2,\n4,5,6\n", "line 1: column 3 is empty"),
        ("1\t\t3\n4\t\t6\n", "line 1: column 2 is empty"),
        ("a,b,c\n1,2,\n4,5,\n", "line 2: column 3 is empty"),
        ("a,b\n,2\n,5\n", "line 2: column 1 is empty"),
        ("1 2 3\n4 5\n", "line 2: the row has 2 cells, but line 1 has 3"),
        ("1,2O\n3,4\n", 'line 1: column 2 ("2O") is not a number'),
        ("a,b\nx,2\n3,4\n", 'line 2: column 1 ("x") is not a number'),
        ("12x\n3\n", 'line 1: column 1 ("12x") is not a number'),
        ("NA\n3\n", 'line 1: column 1 ("NA") is not a number'),
        ("size\nabout 1.5\n3\n", 'line 2: column 1 ("about") is not a number'),
        ("1,2\n#N/A,4\n", 'line 2: column 1 ("#N/A") is not a number'),
        ("1\t#DIV/0!\n3\t#REF!\n", 'line 1: column 2 ("#DIV/0!") is not a number'),
        ("1,2\nTotal,2\n", 'line 2: column 1 ("Total") is not a number'),
        ("name,x\nann,1\nbob,2\n", 'line 2: column 1 ("ann") is not a number'),
        ("1\n2\n\n4\n", "line 3: the line is empty"),
        ("size\n\n2\n3\n", "line 2: the line is empty"),
        ('size\n""\n2\n3\n', "line 2: column 1 is empty"),
        ("x,y\n1,5,2,5\n", "line 1: the header has 2 names, but line 2 has 4 cells"),
        ("size\n1,5\n2,25\n", 'line 2: "1,5" may be two numbers, or one with a decimal comma'),
        ("1,5\n2,05\n", 'line 2: "2,05" may be two numbers'),
        ('"1,234",5\n', 'line 1: column 1 ("1,234") is ambiguous'),
        ("1.234;5,5\n", 'line 1: column 2 ("5,5") has a comma'),
        ("1\xa0234\n2\xa0345\n", "line 1: column 1"),
        ("inf,1e999\n", 'line 1: column 2 ("1e999") is too large'),
    ],
)
def test_ambiguous_tables_name_the_line(saved, text, message):
    with pytest.raises(Problem, match=re.escape(f"t.csv, {message}")) as caught:
        read(saved(text))
    assert caught.value.code == "input-format"


@pytest.mark.parametrize(
    ("text", "dtype", "shape"),
    [
        ("1,2\n3,4\n", "int64", (2, 2)),
        ("1\r\r\n2\r\r\n3\r\r\n", "int64", (3,)),
        ("1,nan,-inf\n", "float64", (3,)),
        ("a,b\n1,2\n", "int64", (1, 2)),
        ("a,b\n", "float64", (0, 2)),
        ("18446744073709551615\n", "uint64", (1,)),
    ],
)
def test_type_and_shape(saved, text, dtype, shape):
    assert probe(saved(text)) == Header(np.dtype(dtype), shape)


def test_a_single_column_fills_any_shape_of_its_size(saved):
    out = np.empty((2, 2), np.uint8)
    read_into(saved("1\n2\n3\n4\n"), out)
    assert out.tolist() == [[1, 2], [3, 4]]


def test_a_value_that_does_not_fit_is_named_by_line(saved):
    with pytest.raises(Problem, match="value 300 at line 4, column 2"):
        read_into(saved("a,b\n1,2\n\n3,300\n"), np.empty((2, 2), np.uint8))


def test_structs_take_columns_by_name_and_keep_64_bit_integers(saved):
    path = saved("# mass id unused\n0.5 9007199254740993 0\n1.5 1e18 0\n", "t.txt")
    out = np.empty(2, [("id", "i8"), ("mass", "f4")])
    assert probe(path, out.dtype) == Header(out.dtype, (2,))
    read_into(path, out)
    assert out.tolist() == [(9007199254740993, 0.5), (10**18, 1.5)]
    with pytest.raises(Problem, match='column named "speed"'):
        read_into(path, np.empty(2, [("speed", "f4")]))
    with pytest.raises(Problem, match="9223372036854775808 at line 2"):
        read_into(saved("1.0\n9223372036854775808\n"), np.empty(2, np.int64))


def test_a_table_is_parsed_once_unless_it_changes(saved, monkeypatch):
    calls = []
    monkeypatch.setattr(tables, "parse_table", lambda *args: calls.append(args) or parse_table(*args))
    probe(saved("1\n"))
    read_into(saved("1\n"), np.empty(1))
    assert len(calls) == 1
    probe(saved("1\n"))
    assert read(saved("2\n")).tolist() == [2]


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_floats_round_trip_exactly(tmp_path, dtype):
    values = np.frombuffer(np.random.default_rng(0).bytes(8000), dtype)
    rounds_twice = np.array([0x15AE43FD, 0x15AE43FE], np.uint32).view(np.float32)
    values = np.concatenate([values[~np.isnan(values)], [np.nan, -np.inf, np.finfo(dtype).max], rounds_twice])
    values, path = values.astype(dtype), DataPath(tmp_path / "t.csv")
    save([(path, values)])
    out = np.empty_like(values)
    read_into(path, out)
    np.testing.assert_array_equal(out, values)


def test_headers_are_written(tmp_path):
    plain, records, years = (DataPath(tmp_path / name) for name in ("a.csv", "b.tsv", "c.csv"))
    nested = np.array([(1, (0.1, [2, 3]))], [("id", "u1"), ("at", [("t", "f4"), ("xy", "i4", 2)])])
    arrays = [(plain, np.eye(2, dtype=bool)), (records, nested), (years, np.array([[1, 2], [3, 4]]))]
    save(arrays, {plain: ["a", "b,c"], years: ["2020", "2021"]})
    assert plain.file.read_text() == 'a,"b,c"\n1,0\n0,1\n'
    assert records.file.read_text() == "id\tat.t\tat.xy[0]\tat.xy[1]\n1\t0.1\t2\t3\n"
    assert read(years).tolist() == [[1, 2], [3, 4]]


PIECES = [*'0123456789,,;;\t  \n\n\n.."#%-+e', "nan", "inf", "x", "N/A", "1e999", "9" * 20, "\xa0", "\x0c", "٣"]


@settings(max_examples=400)
@given(st.lists(st.sampled_from(PIECES), max_size=30).map("".join), st.sampled_from([".csv", ".tsv", ".txt"]))
@pytest.mark.filterwarnings("error")
def test_fuzzed_text_gives_a_table_or_a_problem(text, extension):
    try:
        parsed = parse_table(text, "t", extension)
    except Problem as problem:
        assert re.match(r"t, line \d+: ", problem.message)
    else:
        assert len(parsed.values) == len(list(parsed.source.rows()))
