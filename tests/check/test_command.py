"""`pipeline check` as CI and editors use it."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from support import SPECS, cli, write_spec

import pipeline
from pipeline.frontend.resolve import Request, resolve
from pipeline.frontend.spec.discovery import find_specs
from pipeline.ir.kernels import ProgramInfo

CORPUS = Path(__file__).parent / "corpus"
SOUND = "[buffers]\na = { values = [1], output = true }\n"
WARNS = SOUND + "[params]\nspare = 1\n"
OVERRUN = '''
[kernels.k]
source = """
kernel void next(global int *a) { a[get_global_id(0) + 1] = 1; }
"""
[buffers]
a = { dtype = "int32", shape = 4, output = true }
[[tasks]]
kernel = "next"
global = 4
'''


def test_shipped_specs_pass_strictly():
    result = cli("check", SPECS, "--strict")
    assert (result.returncode, result.stdout) == (0, "")


def test_warnings_fail_only_with_strict(tmp_path):
    write_spec(tmp_path, WARNS)
    lenient, strict = cli("check", ".", cwd=tmp_path), cli("check", ".", "--strict", cwd=tmp_path)
    assert (lenient.returncode, strict.returncode) == (0, 2)
    assert lenient.stdout.startswith('spec.toml:4:1: warning[unused-param]: nothing uses the param "spare"\n')
    assert lenient.stderr == "checked 1 spec: 1 warning\n"


def test_absent_inputs_are_told_and_are_no_failure():
    result = cli("check", "absent_but_sound.toml", "--strict", "--format", "json", cwd=CORPUS)
    assert (result.returncode, json.loads(result.stdout)) == (0, [])
    assert "left unchecked: photo.png does not exist" in result.stderr


def test_set_reaches_the_checks(tmp_path):
    spec = write_spec(tmp_path, '[params]\nn = 1\n[buffers]\na = { dtype = "int", shape = "n", output = true }')
    assert "a size in shape is -4" in cli("check", spec, "--set", "n=-4").stdout
    assert [found.code for found in pipeline.check(spec, params={"m": 1})] == ["unknown-param"]
    assert [found.code for found in resolve(spec, Request(inputs={"a": None})).diagnostics] == ["unknown-input"]


def test_json(tmp_path):
    write_spec(tmp_path, OVERRUN)
    result = cli("check", "spec.toml", "--format", "json", cwd=tmp_path)
    (found,) = json.loads(result.stdout)
    assert result.returncode == 2
    assert [found[key] for key in ("file", "line", "column", "severity", "code")] == [
        "spec.toml", 8, 10, "error", "out-of-bounds",
    ]  # fmt: skip
    assert found["message"] == 'next writes a[4], but "a" has 4 elements'
    assert [(note["file"], note["line"]) for note in found["notes"]] == [("spec.toml", 3)]


def test_coverage(tmp_path):
    write_spec(tmp_path, OVERRUN + '[[tasks]]\nname = "short"\nkernel = "next"\nglobal = 3\n')
    result = cli("check", "spec.toml", "--coverage", "--format", "json", cwd=tmp_path)
    shown = json.loads(result.stdout)
    assert [found["code"] for found in shown["diagnostics"]] == ["out-of-bounds"]
    place = {"argument": "a", "file": "spec.toml", "line": 3}
    assert shown["coverage"] == [
        {"task": "next", "verdict": "out-of-bounds", "reason": 'next writes a[4], but "a" has 4 elements', **place},
        {"task": "short", "verdict": "proved", "reason": "every access stays in bounds", **place},
    ]
    assert result.stderr == "checked 1 spec: 1 error\nproved 1 of 2 pointer and local arguments in bounds\n"
    assert cli("check", ".", "--coverage", cwd=tmp_path).stdout.endswith('spec.toml:3: proved: a in task "short"\n')


def test_github_annotations_keep_names_as_text(tmp_path):
    write_spec(tmp_path, '"100%\\n::error::x" = 1\n[buffers]', name="a,b:c.toml")
    (line,) = cli("check", ".", "--format", "github", cwd=tmp_path).stdout.splitlines()
    assert line.startswith(
        "::error file=a%2Cb%3Ac.toml,line=1,col=1,endColumn=18,title=unknown-key::"
        'unknown key "100%25%0A::error::x"%0Ahelp: '
    )


def test_sarif(tmp_path):
    write_spec(tmp_path, OVERRUN, name="my spéc.toml")
    log = json.loads(cli("check", ".", "--format", "sarif", cwd=tmp_path).stdout)
    (run,) = log["runs"]
    (result,) = run["results"]
    assert (log["version"], result["level"]) == ("2.1.0", "error")
    assert run["tool"]["driver"]["rules"][result["ruleIndex"]]["id"] == result["ruleId"] == "out-of-bounds"
    assert result["locations"][0]["physicalLocation"] == {
        "artifactLocation": {"uri": "my%20sp%C3%A9c.toml"},
        "region": {"startLine": 8, "startColumn": 10, "endColumn": 16},
    }
    assert result["relatedLocations"][0]["physicalLocation"]["region"]["startLine"] == 3


def test_control_characters_do_not_reach_the_terminal(tmp_path):
    result = cli("check", write_spec(tmp_path, '"\\u001b[2J" = 1'))
    assert "\x1b" not in result.stdout
    assert 'unknown key "\\x1b[2J"' in result.stdout


def test_folders_are_searched_for_specs_only(tmp_path):
    foreign = ["pyproject.toml", ".git/a.toml", ".hidden.toml", "a.tuning.json", "env/pyvenv.cfg", "env/lib/a.toml"]
    files = {**dict.fromkeys(foreign, SOUND), "ruff.toml": "line-length = 1", "deep/B.TOML": SOUND, "bad.toml": "= ="}
    spec = write_spec(tmp_path, SOUND, files)
    assert find_specs([tmp_path, spec]) == [tmp_path / "bad.toml", spec, tmp_path / "deep/B.TOML"]
    assert find_specs([tmp_path / "ruff.toml"]) == [tmp_path / "ruff.toml"]


def test_a_path_with_no_spec_is_a_mistake(tmp_path):
    result = cli("check", tmp_path)
    assert result.returncode == 2 and "there is no spec under" in result.stderr
    write_spec(tmp_path, SOUND)
    (found,) = pipeline.check(tmp_path / "spek.toml")
    assert (found.code, found.help) == ("spec-file", 'did you mean "spec.toml"?')


def test_a_shared_kernel_s_mistake_is_told_once(tmp_path):
    spec = '[kernels.k]\nfile = "k.cl"'
    write_spec(tmp_path, spec, {"other.toml": spec, "k.cl": "kernel void k() { oops; }"})
    assert len(json.loads(cli("check", tmp_path, "--format", "json").stdout)) == 1


def test_it_needs_no_pyopencl_and_runs_nothing_that_a_spec_names(tmp_path):
    trap = f"def f(): pass\nopen({str(tmp_path / 'sprung')!r}, 'w')"
    text = """
        [buffers]
        a = { values = [1], output = "a.npy", expect = { python = "steps.py:f" } }
        [[tasks]]
        python = "steps.py:f"
        [[tasks]]
        python = "package.inner:f"
    """
    traps = {"steps.py": trap, "package/__init__.py": trap, "package/inner.py": trap}
    write_spec(tmp_path, text, {**traps, "overrun.toml": OVERRUN})
    before = set(tmp_path.rglob("*"))
    script = """if True:
        import sys
        sys.modules.update(dict.fromkeys(["pyopencl", "pipeline.planner", "pipeline.runtime"]))
        from pipeline.cli import main
        main()
    """
    command = [sys.executable, "-c", script, "check", ".", "--format", "json"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert [found["code"] for found in json.loads(result.stdout)] == ["out-of-bounds"]
    assert set(tmp_path.rglob("*")) == before


def test_build_asks_the_device_s_compiler_even_with_an_input_absent(tmp_path):
    text = """
        [kernels.k]
        source = "kernel void k(global int *a) { a[0] = 1; }"
        options = ["-cl-no-such-option"]
        [buffers]
        a = { input = "absent.npy", dtype = "int32", output = true }
        [[tasks]]
        kernel = "k"
        global = 1
    """
    spec = write_spec(tmp_path, text)
    assert pipeline.check(spec) == []
    result = cli("check", spec, "--build", "--format", "json")
    assert result.returncode == 2
    assert {found["code"] for found in json.loads(result.stdout)} == {"kernel-build"}


def test_build_leaves_a_device_that_is_not_here(tmp_path):
    result = cli("check", write_spec(tmp_path, SOUND + '[devices.default]\nname = "no such device"'), "--build")
    assert result.returncode == 0
    assert "left unchecked: no device matches" in result.stderr


def test_what_libclang_cannot_parse_only_loses_the_analysis(tmp_path, monkeypatch):
    refusal = pipeline.Diagnostic("k.cl", 1, 1, "error", "kernel-source", "a construct of some vendor's")
    monkeypatch.setattr("pipeline.frontend.opencl_c.read_program", lambda *_: ProgramInfo({}, errors=(refusal,)))
    spec = write_spec(tmp_path, OVERRUN.replace("global = 4", "global = 3"))
    assert pipeline.check(spec) == [refusal]
    with pipeline.load(spec) as loaded:
        assert loaded.run()["a"].tolist() == [0, 1, 1, 1]


def test_run_makes_the_same_checks_first(tmp_path):
    with pytest.raises(pipeline.SpecError) as caught:
        pipeline.load(spec := write_spec(tmp_path, OVERRUN))
    assert caught.value.diagnostics == pipeline.check(spec) != []
