"""Fuzz the parsers of expressions, text holes and source positions. PIPELINE_FUZZ_EXAMPLES says for how long."""

import math
import os

import pytest
import tomli
from hypothesis import HealthCheck, assume, given, settings
from hypothesis import strategies as st

from pipeline.diagnostics import Problem
from pipeline.expr.syntax import parse_expression, parse_loop, parse_statements
from pipeline.expr.text import fill_text, parse_text
from pipeline.frontend.resolve import Request, resolve
from pipeline.frontend.spec.positions import Document

fuzz = settings(
    max_examples=int(os.environ.get("PIPELINE_FUZZ_EXAMPLES", 100)), suppress_health_check=list(HealthCheck)
)

TOKENS = "a n 0 1 2.5 1e999 'x' ( ) [ ] { } , : . = + - * ** // % < == ~ if else not in lambda min shape \\ # ; \n"
soup = st.lists(st.sampled_from(TOKENS.split(" ")) | st.text(max_size=2), max_size=12).map(" ".join)


@fuzz
@given(soup)
def test_any_text_is_parsed_or_refused(text):
    for parse in (parse_expression, parse_statements, parse_loop, parse_text):
        try:
            parse(text)
        except Problem as problem:
            assert problem.code in ("expression-syntax", "text-syntax", "limit")


def compound(inner):
    operators = st.sampled_from("+ - * / // % & | ^ < <= == != and or".split())  # noqa: SIM905
    return st.one_of(
        st.builds("({} {} {})".format, inner, operators, inner),
        st.builds("({}{})".format, st.sampled_from(["-", "+", "not "]), inner),
        st.builds("({} if {} else {})".format, inner, inner, inner),
        st.builds("({} < {} <= {})".format, inner, inner, inner),
        st.builds("({} ** {})".format, inner, st.integers(-2, 3)),
        st.builds("{}({}, {})".format, st.sampled_from(["min", "max"]), inner, inner),
        st.builds("{}({})".format, st.sampled_from(["abs", "round", "int", "float", "floor", "ceil"]), inner),
        st.builds("[{}, {}][{}]".format, inner, inner, st.integers(-3, 2)),
    )


arithmetic = st.recursive(st.sampled_from(["0", "1", "7", "(-3)", "2.5", "0.0", "True", "n"]), compound, max_leaves=8)


@pytest.fixture(scope="module")
def spec(tmp_path_factory):
    path = tmp_path_factory.mktemp("fuzz") / "spec.toml"
    path.write_text("[params]\nn = 12\nx = 0\n")
    return path


@fuzz
@given(arithmetic)
def test_expressions_mean_what_they_do_in_python(spec, text):
    outcome = resolve(spec, Request(params={"x": text}))
    try:
        expected = eval(text, {"n": 12, "floor": math.floor, "ceil": math.ceil})
    except (ArithmeticError, TypeError, IndexError):
        assert [error.code for error in outcome.errors] == ["expression-value"]
    else:
        assert repr(outcome.complete().params["x"]) == repr(expected)


layouts = st.sampled_from(["", ":04", ":.2f", ":>6", ":x", ":+", ":,", ":e", ":{3}", ":s"])
holes = st.builds("{{{}{}}}".format, st.sampled_from(["7", "2.5", "1234567", "True"]), layouts)


@fuzz
@given(st.lists(holes | st.sampled_from(["{{", "}}", "a", "/", ":", " ", "é"]), max_size=6).map("".join))
def test_holes_are_filled_as_in_an_f_string(text):
    try:
        expected = eval(f'f"{text}"')
    except (ValueError, SyntaxError):
        with pytest.raises(Problem):
            fill_text(parse_text(text), lambda literal: literal.value)
    else:
        assert fill_text(parse_text(text), lambda literal: literal.value) == expected


KEYS = ["a", "b-1", "7", '"x y"', "'q.r'", '"\\u00e9"', '""', '"]#"', "é".join('""')]
SCALARS = [
    "1",
    "-2.5e3",
    "true",
    "inf",
    "0x1F",
    "1979-05-27 07:32:00",
    "''",
    '""',
    '"a\\"#]"',
    "'c:\\'",
    '"""x""y"""""',
]
SCALARS += ["'''\na'\n'''", '"""\\\n  b"""', '"é,}"', "''''a''''"]
keys = st.lists(st.sampled_from(KEYS), min_size=1, max_size=2).flatmap(
    lambda parts: st.sampled_from([".".join(parts), " . ".join(parts)])
)
gaps = st.sampled_from(["", " ", "\n", " # ] ' \"\n"])
values = st.recursive(
    st.sampled_from(SCALARS),
    lambda inner: st.one_of(
        st.builds(lambda items, gap: f"[{gap}{f',{gap}'.join(items)}{gap}]", st.lists(inner, max_size=3), gaps),
        st.lists(st.builds("{}={}".format, keys, inner), max_size=2).map(lambda pairs: f"{{ {', '.join(pairs)} }}"),
    ),
    max_leaves=5,
)
lines = st.one_of(
    st.builds("{} = {}{}".format, keys, values, gaps), keys.map("[{}]".format), keys.map("[[ {} ]] # [x]".format)
)


def leaves(value, path=()):
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(item, (*path, key))
    else:
        yield path, value


@fuzz
@given(st.lists(lines, min_size=1, max_size=6).map("\n".join))
def test_every_value_is_found_where_it_stands(text):
    try:
        data = tomli.loads(text)
    except tomli.TOMLDecodeError:
        assume(False)
    document = Document("spec.toml", text)
    for path, value in leaves(data):
        where = document.locate(path)
        rest = "\n".join(text.split("\n")[where.line - 1 :])[where.column - 1 :]
        written = max((scalar for scalar in SCALARS if rest.startswith(scalar)), key=len)
        assert tomli.loads(f"v = {written}")["v"] == value
        assert where.length == len(written.partition("\n")[0])
        if isinstance(value, str):
            assert document.locate(path, line=value.count("\n")).line >= where.line
