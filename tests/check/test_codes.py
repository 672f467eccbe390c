"""The source, docs/diagnostics.md and the corpus agree on which diagnostics there are."""

import ast
import re
from pathlib import Path

from support import ROOT, write_spec

from pipeline.formats import DataPath
from pipeline.frontend.resolve import Request, resolve

PAGE = (ROOT / "docs" / "diagnostics.md").read_text(encoding="utf-8")
ROW = re.compile(r"^\| `([a-z-]+)` \| \S.+ \| \S.+ \|$", re.MULTILINE)
FROM_THE_CALLER = {"spec-file", "unknown-input", "unknown-param"}  # no spec can cause these
MADE_OF_PARTS = {"unknown-input", "unknown-param", "unused-buffer", "unused-param"}


def literals(node):
    if isinstance(node, ast.IfExp):
        return literals(node.body) | literals(node.orelse)
    return {node.value} if isinstance(node, ast.Constant) and isinstance(node.value, str) else set()


def codes_in_the_source():
    """Every literal that is passed as a `code: str`, or assigned to a `code`."""
    sources = [path.read_text(encoding="utf-8") for path in (ROOT / "pipeline").rglob("*.py")]
    nodes = [
        node
        for text in sources
        if re.search(r"Problem|Exhausted|Mistake|code", text)
        for node in ast.walk(ast.parse(text))
    ]
    positions = {"Problem": 0, "Exhausted": 0, "KernelMistake": 0, "Diagnostic": 4}
    for function in (node for node in nodes if isinstance(node, ast.FunctionDef)):
        parameters = [ast.unparse(parameter) for parameter in function.args.args if parameter.arg != "self"]
        if "code: str" in parameters:
            positions[function.name] = parameters.index("code: str")
    codes = set(MADE_OF_PARTS)
    for node in nodes:
        if isinstance(node, ast.Call):
            position = positions.get(getattr(node.func, "id", None) or getattr(node.func, "attr", None), len(node.args))
            codes.update(*map(literals, node.args[position : position + 1]))
        elif isinstance(node, ast.Assign) and getattr(node.targets[0], "id", None) == "code":
            codes |= literals(node.value)
    return {code for code in codes if re.fullmatch("[a-z-]+", code)}


def test_every_code_has_one_line_in_the_docs():
    documented = ROW.findall(PAGE)
    assert set(documented) == codes_in_the_source()
    assert len(documented) == len(set(documented))


def test_the_corpus_has_every_code_that_check_gives():
    corpus = "".join(path.read_text(encoding="utf-8") for path in Path(__file__).parent.glob("corpus/*.toml"))
    shown = set(re.findall(r": (?:error|warning)\[([a-z-]+)\]:", corpus))
    assert shown | FROM_THE_CALLER == set(ROW.findall(PAGE.partition("## Found with")[0]))


def test_the_text_of_a_caller_s_mistakes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_spec(tmp_path, "[params]\nsigma = 1\n[buffers]\nphoto = { input = true }")
    request = Request(params={"sigam": 2}, inputs={"foto": DataPath(Path("a.npy"))})
    found = [*resolve(Path("spec.toml"), request).diagnostics, *resolve(Path("spek.toml"), Request()).diagnostics]
    assert "\n".join(map(str, found)).splitlines() == [
        'spec.toml:1:1: error[unknown-param]: the spec has no param "sigam"',
        '  help: did you mean "sigma"?',
        'spec.toml:3:1: error[unknown-input]: the spec has no input "foto"',
        '  help: did you mean "photo"?',
        'spek.toml:1:1: error[spec-file]: cannot read "spek.toml": No such file or directory',
        '  help: did you mean "spec.toml"?',
    ]
