"""What a stranger's spec cannot make `check` do."""

import ast
import re
import subprocess
import sys

import pytest
from support import ROOT, write_spec

import pipeline
from pipeline.support import limits


def params(*expressions):
    return "[params]\n" + "".join(f"p{n} = '''{text}'''\n" for n, text in enumerate(expressions))


def nested_loops(depth):
    body = "{ let = { x = 1 } }"
    for level in range(depth):
        body = f'{{ for = "t{level} in range(2)", body = [{body}] }}'
    return f"tasks = [{body}]"


def uses(depth, width):
    """spec.toml uses 1.toml `width` times, and so on down."""
    files = {f"{n}.toml": f'[[tasks]]\nuse = "{n + 1}.toml"\n' * width for n in range(depth)}
    return {"spec.toml": files.pop("0.toml"), **files, f"{depth}.toml": "[[tasks]]\nlet = { x = 1 }"}


def late_params(count, step):
    """A used spec whose params build on a loop index of the caller's."""
    caller = 'tasks = [{ for = "t in range(2)", body = [{ use = "inner.toml", args = { p0 = "t" } }] }]'
    return {"spec.toml": caller, "inner.toml": params("0", *(step.format(f"p{n}") for n in range(count)))}


TOO_MUCH = {
    "spec size": lambda: "#" * (limits.SPEC_BYTES + 1),
    "tasks": lambda: '[[tasks]]\ncompute = "a = 1"\n' * (limits.TASKS + 1),
    "power": lambda: params("9 ** 9 ** 9"),
    "shift": lambda: params("1 << 10 ** 12"),
    "squaring": lambda: params("3", *(f"p{n} * p{n}" for n in range(60))),
    "long number": lambda: "[params]\nn = " + "9" * 100_000,
    "long literal": lambda: params("0x" + "f" * 50_000),
    "long hexadecimal": lambda: "version = 0x" + "f" * 50_000,
    "list": lambda: params("[0] * 10 ** 11"),
    "list of lists": lambda: params("[[0] * 10 ** 6] * 10 ** 6"),
    "doubling list": lambda: params("[0]", *(f"[p{n}, p{n}]" for n in range(60))),
    "many lists": lambda: params(*["[0] * 10 ** 6"] * 5000),
    "many sums": lambda: params("[0] * 10 ** 6", *["sum(p0)"] * 5000),
    "text": lambda: params("'x' * 10 ** 11"),
    "doubling text": lambda: params("'x'") + "".join(f'p{n + 1}.text = "{{p{n}}}{{p{n}}}"\n' for n in range(60)),
    "format width": lambda: '[params]\nt = { text = "{1:99999999999}" }',
    "computed width": lambda: '[params]\nt = { text = "{1.5:.{10 ** 9}f}" }',
    "brackets": lambda: params("(" * 5000 + "1" + ")" * 5000),
    "signs": lambda: params("-" * 50_000 + "1"),
    "long sum": lambda: params("+".join(["1"] * 40_000)),
    "long expression": lambda: params("1" + " " * limits.EXPRESSION_CHARACTERS + "+ 1"),
    "nested arrays": lambda: "[params]\nx = " + "[" * 100_000 + "]" * 100_000,
    "nested keys": lambda: "a." * 100_000 + "a = 1",
    "loops": lambda: nested_loops(limits.LOOP_DEPTH + 1),
    "deep use": lambda: uses(limits.USE_DEPTH + 2, 1),
    "multiplying use": lambda: uses(12, 10),
    "doubling late value": lambda: late_params(60, "{0} + {0}"),
    "shape": lambda: '[buffers]\na = { dtype = "int", shape = ["2 ** 40", "2 ** 40"] }',
    "errors": lambda: params(*(f"q{n}" for n in range(2 * limits.ERRORS))),
}

# In a child, with a ceiling on memory and on CPU time that turns a missing limit into a failure.
CHILD = """
import resource, sys
import pipeline.api
resource.setrlimit(resource.RLIMIT_CPU, (120, 120))
held = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (held + (400 << 20),) * 2)
print([sorted({found.code for found in pipeline.check(path) if found.severity == "error"}) for path in sys.argv[1:]])
"""


def write_case(folder, name):
    files = TOO_MUCH[name]()
    files = {"spec.toml": files} if isinstance(files, str) else files
    (folder / name).mkdir()
    for file, text in files.items():
        (folder / name / file).write_text(text)
    return folder / name / "spec.toml"


@pytest.mark.skipif(sys.platform != "linux", reason="it reads its size from /proc")
def test_each_limit_is_refused_in_little_memory(tmp_path):
    paths = [write_case(tmp_path, name) for name in TOO_MUCH]
    result = subprocess.run([sys.executable, "-c", CHILD, *paths], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr[-2000:]
    codes = dict(zip(TOO_MUCH, ast.literal_eval(result.stdout), strict=True))
    assert codes == {name: ["limit", "unknown-name"] if name == "errors" else ["limit"] for name in TOO_MUCH}


@pytest.mark.parametrize(
    "text",
    [
        nested_loops(limits.LOOP_DEPTH),
        params("2 ** 1000", "[0] * 10 ** 6", "+".join(["1"] * 140)),
        params(*(f"p{n + 1} + 1" for n in range(5000)), "0"),
        'tasks = [{ for = "t in range(10 ** 18)", body = [{ let = { x = "t" } }] }]',
    ],
    ids=["loops", "values", "a chain of params", "a long loop"],
)
def test_below_the_limits_all_is_well(tmp_path, text):
    assert [found for found in pipeline.check(write_spec(tmp_path, text)) if found.severity == "error"] == []


def test_the_docs_name_every_limit():
    page = (ROOT / "docs" / "limits.md").read_text(encoding="utf-8")
    stated = {name: f"{value:,}" for name, value in vars(limits).items() if name.isupper()}
    stated["SPEC_BYTES"] = f"{limits.SPEC_BYTES >> 20} MiB"
    stated["BUFFER_BYTES"] = f"2^{(limits.BUFFER_BYTES >> 7).bit_length() - 1}"  # of the widest type, 128 bytes
    assert sorted(re.findall(r"\| (\d[^|]*) \|$", page, re.MULTILINE)) == sorted(stated.values())


ESCAPES = [
    "__import__('os').system('touch sprung')",
    "open('sprung', 'w')",
    "eval('1')",
    "getattr(a, 'size')",
    "__builtins__",
    "().__class__",
    "n.__class__.__base__.__subclasses__()",
    "n.numerator",
    "a.__class__",
    "a.buffer",
    "a.shape.count(1)",
    "a.view('uint8').tofile('sprung')",
    "device.__class__",
    "device.name",
    "min.__globals__",
    "'{0.__class__}'.format(n)",
    "f'{n.__class__}'",
    "(lambda: 1)()",
    "[x for x in [1]]",
    "(x := 1)",
    "min([1], key=abs)",
    "min(*[1, 2])",
]
PLACES = {
    "text": "[buffers.b]\nvalues = [1]\noutput = '''{{{}}}.npy'''",
    "fill": "[buffers.b]\nlike = 'a'\nfill = '''{} '''",
    "compute": "[[tasks]]\ncompute = '''a = {} '''",
    "let": "[[tasks]]\nlet.x = '''{} '''",
    "loop": "[[tasks]]\nfor = '''t in [{}]'''\nbody = []",
    "equals": "[buffers.b]\nlike = 'a'\nexpect.equals = '''{} '''",
}


@pytest.mark.parametrize("place", PLACES)
def test_no_expression_reaches_an_attribute_an_import_or_a_file(tmp_path, monkeypatch, place):
    monkeypatch.chdir(tmp_path)
    for escape in ESCAPES:
        spec = write_spec(tmp_path, "params.n = 1\n[buffers.a]\nvalues = [1]\n" + PLACES[place].format(escape))
        codes = {found.code for found in pipeline.check(spec) if found.severity == "error"}
        assert codes and codes <= {
            "expression-syntax", "expression-value", "unknown-attribute", "unknown-function", "unknown-name",
        }, escape  # fmt: skip
    assert not (tmp_path / "sprung").exists()
