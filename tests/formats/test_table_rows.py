"""Every line of data is read, refused or named in a note, and ordinary headers are none of these."""

# ruff: noqa: RUF001
import csv
import io
import itertools
import re
import tracemalloc

import numpy as np
import pytest

from pipeline.diagnostics import Problem
from pipeline.formats import DataPath, read, read_into, save
from pipeline.formats.tables.parser import parse_table


def parsed(text, extension=".csv"):
    """The rows, and the lines that notes name."""
    table = parse_table(text, "t", extension)
    return table.values.tolist(), [line_of(note) for note in table.notes]


def line_of(problem):
    return int(re.match(r"t, line (\d+): ", problem.message)[1])


NO_NUMBERS = [
    *("", '""', "NA", "<NA>", "n/a", "NULL", "None", "-", "\N{EN DASH}", "?", ".", "k.A.", "n.d.", "н/д", "欠損"),
    *("#N/A", "#NV", "#Н/Д", "#YOK", "#HIÁNYZIK", "#PUUTTUU!", "#¡DIV/0!", "#DEEL/0!", "#名称?", "#ΤΙΜΗ!", "#####"),
    *("Err:502", "Fehler:502", "TRUE", "FALSCH", "ИСТИНА", "5%", "<5", "$5", "(5)", "5-", "1'234", "∞", "***", "1O0"),
    *("R$5", "#SAKNAS", "#ONBEKEND", "\ufeff5".encode().decode("cp1252")),
    "#ЧИСЛО!".encode("cp1251").decode("cp1252"),
]


@pytest.mark.parametrize("cell", NO_NUMBERS)
@pytest.mark.parametrize(
    ("separator", "point", "extension"), [(",", ".", ".csv"), (";", ",", ".csv"), ("\t", ",", ".tsv")]
)
def test_no_row_is_dropped_in_silence(cell, separator, point, extension):
    for width, has_header, place, is_whole in itertools.product((1, 2, 3), (0, 1), (0, 1, 2), (False, True)):
        rows = [[f"{7 * row + column}{point}5" for column in range(width)] for row in (3, 1, 2)]
        rows[place] = [cell] * width if is_whole else [cell, *rows[place][1:]]
        if width == 1 and (point == "," or (not cell and place == 2)):
            continue  # "1,5" alone is two columns, and any file may end with an empty line
        text = "".join(separator.join(row) + "\n" for row in [list("abc")[:width]] * has_header + rows)
        try:
            named = parsed(text, extension)[1]
        except Problem as problem:
            named = [line_of(problem)]
        assert has_header + place + 1 in named, text


@pytest.mark.parametrize(
    ("text", "line"),
    [
        ("x,y\n1.0,4.0\n,\n3.0,6.0\n", 3),
        ("x,y\n,\n1.0,4.0\n", 2),
        ("x,y\n1.0,4.0\n,\n", 3),
        (",\n1.0,4.0\n", 1),
        ("x,y\n,\n", 2),
        ('"x";"y"\n"1";"4"\n"";""\n"3";"6"\n', 3),
        ("x;y\n%5;2\n7;3\n", 2),
        ("x;y\nk.A.;k.A.\n7;3\n", 2),
        ("x,y\n1,2\n#Error,3\n", 3),
        ("x\n#N/B\n", 2),
        ("x\n1\n#YOK\n2\n", 3),
        ("x,2,3,4\n5,6,7,8\n", 1),
        ("a,b,c\nx,0,1\n0,5,6\n1,7,8\n", 2),
        ("NA,0,1\n0,5,6\n1,7,8\n", 1),
        (",0,1\n0,1.5,\n1,2.5,5.0\n", 2),
        (",0,1\na,1.5,4.0\nb,2.5,5.0\n", 2),
    ],
)
def test_what_is_shaped_like_a_row_is_refused(text, line):
    with pytest.raises(Problem, match=f"line {line}: "):
        parsed(text)


@pytest.mark.parametrize(
    "header",
    [
        *("Na,K", "nA,mV", "Na,Na", ",0", ",x", '"","x"', "#,x", "%RH,T", "None,Low", "2theta,I", "-x,+x", "µm,°C"),
        *("x,y\nmm,1/s", "x,y\n[s],(kg)", "Run 7,\n,\nx,y", '"mass\n(kg)",y', "длина,масса", "\ufeffx,y", "# 0,1"),
    ],
)
def test_ordinary_headers_need_no_word(header):
    assert parsed(f"{header}\n0,1.5\n1,2.5\n") == ([[0, 1.5], [1, 2.5]], [])


@pytest.mark.parametrize(
    "header", ["Na", "nA", "Nb", "time (s)", "CO2", "rate\n1/s", "% yield", "No.", 'My report\n""\nNa']
)
def test_ordinary_names_of_a_single_column(header):
    assert parsed(f"{header}\n1.5\n2.5\n") == ([[1.5], [2.5]], [])


@pytest.mark.parametrize("separator", ",;\t")
@pytest.mark.parametrize("end", ["\n", ",\n"])
def test_a_data_frame_with_its_index(separator, end):
    text = f",0,1{end}0,1.5,4.0{end}1,2.5,5.0{end}".replace(",", separator)
    assert parsed(text) == ([[0, 1.5, 4], [1, 2.5, 5]], [])


@pytest.mark.parametrize(
    ("text", "rows", "line"),
    [
        (",0,1\n5,1,4\n9,2,3\n", [[5, 1, 4], [9, 2, 3]], 1),
        ("id,2020,2021\n7,5,6\n", [[7, 5, 6]], 1),
        ("t,400,450,500\n0.5,1,5,2\n", [[0.5, 1, 5, 2]], 1),
        ("400nm,500nm\n1,2\n", [[1, 2]], 1),
        ("2theta\n1\n", [[1]], 1),
        ("0,1\n1.5,2.5\n", [[0, 1], [1.5, 2.5]], 1),
        ("0;1\n1,5;2,5\n", [[0, 1], [1.5, 2.5]], 1),
        ("488,561\n1.5,2.5\n", [[488, 561], [1.5, 2.5]], 1),
        ("roi,area\n1,10\n#2,20\n3,30\n", [[1, 10], [3, 30]], 3),
        ("0\n1.5\n2.0\n", [[0], [1.5], [2]], 1),
        ("x;y\nvakat;vakat\n1;2\n", [[1, 2]], 2),
        ("x,y\n1,2\n,\n,\n", [[1, 2]], 3),
        ("x,y\n1.5,2.25\n,\n", [[1.5, 2.25]], 3),
        ("x\ty\n1.0\t2.0\n\t\n\t\n", [[1, 2]], 3),
        ("x\n1\n#Error\n2\n", [[1], [2]], 3),
        ("x\n1\n2\n#END\n", [[1], [2]], 4),
        ("x;y\n3;4\n1.234;5\n", [[3, 4], [1.234, 5]], 3),
        ("x\n950\n1.250\n", [[950], [1.25]], 3),
    ],
)
def test_a_likely_reading_is_noted(text, rows, line):
    assert parsed(text) == (rows, [line])


@pytest.mark.parametrize(("header", "lines"), [("", [1]), ("x,y\n", [2]), ("x\n", [])])
def test_commas_in_a_tsv_file_are_noted_unless_one_name_settles_it(header, lines):
    assert parsed(f"{header}1,5\n2,25\n", ".tsv") == ([[1.5], [2.25]], lines)


def test_a_space_before_a_quoted_cell():
    assert parsed('"x", "y"\n"1,5", "2"\n"3", "4,25"\n') == ([[1.5, 2], [3, 4.25]], [])


def test_a_note_is_given_once(tmp_path, recwarn):
    (tmp_path / "t.csv").write_text("400nm,500nm\n1,2\n")
    for _ in range(2):
        read(DataPath(tmp_path / "t.csv"))
    assert str([each.message.args for each in recwarn]).count('t.csv, line 1: "400nm,500nm" is taken for a header') == 1


@pytest.mark.parametrize("row", ["١٢٫٥;\u061c-٣", "۱۲٫۵;\u200e−۳", "१२.५;-३", "１２．５;－３", "12,5;–3"])
def test_digits_and_signs_of_other_scripts(row):
    assert parsed(f"{row}\n1;2\n") == ([[12.5, -3], [1, 2]], [])


NAMES = [
    *("=1+1", "+1", "-1", "-x", "@SUM(A1)", "\t=1", "\r=1", " =1", "\tx", "＝1", "a,=1", "a;=1", "a\t=1", '"=1', "'x"),
    *('=HYPERLINK("a","b")', "a\n=1", "2020", "nan", "NA", "k.A.", "#x", "%x", "a b", "400nm", "x'", "µ", "a #1"),
    *("=1,5", "=1 2 3", "=1;2", "="),
]


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("extension", [".csv", ".tsv", ".txt"])
def test_a_name_stays_text_and_reads_back(tmp_path, recwarn, name, extension):
    path = DataPath(tmp_path / f"t{extension}")
    for names in ([name], [name, "b"], ["b", name]):
        values = np.arange(3 * len(names)).reshape(3, -1) * 7 + 5
        save([(path, values)], {path: names})
        text = path.file.read_bytes().decode()
        for separator in ",;\t":
            cells = next(csv.reader(io.StringIO(text, newline=""), delimiter=separator))
            assert not any(cell.lstrip(" ").startswith(tuple("=+-@\t\r＝")) for cell in cells)
        records = np.empty(3, [(name, "i8")])
        read_into(path, records)
        assert records[name].tolist() == values[:, names.index(name)].tolist()
        assert read(path).reshape(3, -1).tolist() == values.tolist()
    assert not recwarn.list


def test_a_formula_gets_an_apostrophe_and_nothing_else(tmp_path):
    path = DataPath(tmp_path / "t.csv")
    save([(path, np.array([[1, 2]]))], {path: ["=1+1", "b"]})
    assert path.file.read_text() == "'=1+1,b\n1,2\n"


@pytest.mark.parametrize("row", ['"{0}","{0}"\n', '"{0},5";"{0}"\r\n', '"{0}"\n'])
def test_a_quoted_table_takes_at_most_five_times_its_size(tmp_path, row):
    path, count = DataPath(tmp_path / "t.csv"), 200_000
    path.file.write_text("".join(row.format(number % 1000) for number in range(count)), newline="")
    read(path)  # imports
    tracemalloc.start()
    try:
        values = read(path)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert values.reshape(count, -1)[:, -1].tolist() == [number % 1000 for number in range(count)]
    assert peak < 5 * path.file.stat().st_size


@pytest.mark.parametrize(
    ("last", "outcome"), [("300", 300), ("-70000", -70000), ("0.5", 0.5), (str(2**64 - 1), 2**64 - 1)]
)
def test_a_late_value_widens_the_whole_table(tmp_path, last, outcome):
    (tmp_path / "t.csv").write_text("100\n" * 20_000 + last)
    assert read(DataPath(tmp_path / "t.csv")).tolist() == [100] * 20_000 + [outcome]


@pytest.mark.parametrize("line", [",", "#NV,2", "3,x"])
def test_a_late_line_is_named_by_its_number(line):
    with pytest.raises(Problem, match="line 20002: "):
        parsed("x,y\n" + "1,2\n" * 20_000 + line + "\n3,4\n")
