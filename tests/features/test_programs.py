"""Programs from source: includes, macros, errors, caching, and what only the device's compiler can read."""

import subprocess
import sys
import threading

import numpy as np
import pytest
from support import cli, run_spec, write_spec

import pipeline
from pipeline.runtime.build import programs

ANSWER = """
kernels.main = { file = "main.cl" }
buffers.out = { dtype = "int32", shape = 1, output = true }
tasks = [{ kernel = "answer", global = 1 }]
"""
MAIN = '#include "value.h"\nkernel void answer(global int *out) { *out = VALUE; }\n'


def answer(spec):
    with pipeline.load(spec) as loaded:
        return loaded.run()["out"][0]


@pytest.fixture
def compiled(monkeypatch):
    """The names of the programs that reach the driver's compiler, in a process that has built none yet."""
    names, compile_program = [], programs._compile

    def counted(program, *arguments):
        names.append(program.name)
        return compile_program(program, *arguments)

    monkeypatch.setattr(programs, "_compile", counted)
    programs._built.clear()
    return names


@pytest.fixture
def own_cache(monkeypatch, tmp_path):
    """The folder of the program cache, in use even if the driver has one too."""
    monkeypatch.setenv("PIPELINE_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(programs, "_has_own_cache", lambda device: False)
    return tmp_path / "cache" / "programs"


def test_awkward_folders_and_a_changed_header(tmp_path):
    folder = tmp_path / "my kernels é"
    files = {
        "main.cl": MAIN,
        "value.h": '#include <deep.h>\n#include "../above.h"\n#define VALUE DEEP + ABOVE + SUM(1, 2) + sizeof(TEXT)\n',
        "Bob's headers/deep.h": "#define DEEP 100\n",
        "../above.h": "#define ABOVE 20\n",
    }
    keys = """include = ["Bob's headers"], defines = { "SUM(a, b)" = "(a + b)", TEXT = '"a b"' } }"""
    folder.mkdir()
    spec = write_spec(folder, ANSWER.replace('.cl" }', f'.cl", {keys}'), files)
    assert answer(spec) == 127
    (folder / "Bob's headers/deep.h").write_text("#define DEEP 200\n")
    assert answer(spec) == 227


def test_every_extension_of_the_device_is_a_macro(tmp_path, device):
    tests = "".join(f"#ifdef {name}\n++*out;\n#endif\n" for name in [*sorted(device.extensions), "cl_khr_not_there"])
    files = {"main.cl": f"kernel void answer(global int *out) {{\n{tests}}}\n"}
    assert answer(write_spec(tmp_path, ANSWER, files)) == len(device.extensions)


MISTAKE = "kernel void answer(global int *out)\n{\n    *out = undeclared;\n}\n"


@pytest.mark.parametrize(
    ("program", "files", "file", "line"),
    [
        ('file = "main.cl"', {"main.cl": MISTAKE}, "main.cl", 3),
        ('file = ["a.cl", "b.cl"]\ndefines.X = 1', {"a.cl": "// one\n// two", "b.cl": MISTAKE}, "b.cl", 3),
        ('file = "main.cl"', {"main.cl": '#include "my header.h"', "my header.h": MISTAKE}, "my header.h", 3),
        (f'source = """\n{MISTAKE}"""', {}, "spec.toml", 7),
    ],
    ids=["file", "second file", "header", "inline"],
)
def test_a_build_error_is_at_the_users_own_line(tmp_path, program, files, file, line):
    folder = tmp_path / "a folder"
    text = ANSWER.replace('kernels.main = { file = "main.cl" }\n', "") + f"[kernels.main]\n{program}\n"
    with pytest.raises(pipeline.SpecError) as failure:
        run_spec(folder, text, files=files)
    [found] = failure.value.diagnostics
    assert (found.code, found.file, found.line) == ("kernel-build", str(folder / file), line)
    assert "undeclared" in found.message


@pytest.mark.parametrize(
    ("program", "cause"),
    [
        (
            'options = ["-cl-no-such-option"], source = "kernel void answer(global int *out) { *out = 1; }"',
            "does not build",
        ),
        ('source = "int missing(int); kernel void answer(global int *out) { *out = missing(*out); }"', "missing"),
    ],
    ids=["option", "undefined function"],
)
def test_a_failure_that_has_no_line_is_at_the_program(tmp_path, program, cause):
    # In a process of its own, since a driver may find out only at the launch, and abort.
    done = cli("run", write_spec(tmp_path, ANSWER.replace('file = "main.cl"', program)), "--device", "cpu")
    assert done.returncode == 2
    assert "spec.toml:1:" in done.stderr
    assert cause in done.stderr


def test_a_kernel_may_have_the_name_of_a_built_in_function(tmp_path):
    files = {"main.cl": "kernel void step(global int *out) { *out = 3; }"}
    assert answer(write_spec(tmp_path, ANSWER.replace('"answer"', '"step"'), files)) == 3


@pytest.fixture
def vendor(monkeypatch):
    """Gives the real compiler a macro, a type and a function of its own, as vendors do. libclang has none of them."""
    own = "#define __SOME_VENDOR__ 1\ntypedef ushort vendor_t;\nint vendor_twice(int x) { return 2 * x; }\n"
    source_text = programs._source_text
    monkeypatch.setattr(programs, "_source_text", lambda *arguments: own + source_text(*arguments))


def test_a_kernel_that_libclang_cannot_parse_runs(tmp_path, vendor, compiled):
    source = """
    typedef double real;
    kernel void answer(global int *out, vendor_t base, real more, local int *spare) {
        *spare = vendor_twice(base) + more;
        *out = *spare;
    }
    """
    args = "args = { base = 40000, more = 1.5, spare = { local = 1 } }, global"
    spec = write_spec(tmp_path, ANSWER.replace("global", args), {"main.cl": source})
    assert "error" in {problem.severity for problem in pipeline.check(spec)}
    assert answer(spec) == 80001
    assert compiled == ["main", "main"]  # the program, and one probe for all its types
    with pytest.raises(pipeline.SpecError, match="70000"):
        answer(write_spec(tmp_path, spec.read_text().replace("40000", "70000")))


def test_a_write_that_only_the_device_sees_is_kept(tmp_path, vendor):
    source = "kernel void answer(global int *out) {\n#ifdef __SOME_VENDOR__\n*out += 7;\n#endif\n}"
    with pipeline.load(
        write_spec(tmp_path, ANSWER.replace("shape = 1", "values = [1]"), {"main.cl": source})
    ) as loaded:
        assert [loaded.run()["out"][0] for _ in range(2)] == [8, 8]


VENDOR = """
#ifdef __SOME_VENDOR__
typedef short real; typedef uint2 pair;
typedef struct Item { real a; real more[3]; pair b; } Item;
#else
typedef float real; typedef int pair;
typedef struct Item { real a; real more[1]; pair b; } Item;
#endif
__attribute__((reqd_work_group_size(2, 1, 1)))
kernel void answer(global real *out, const global Item *items, pair step, Item extra) {
    Item item = items[get_global_id(0)];
    out[get_global_id(0)] = item.a + item.more[2] + item.b.y + step.x + extra.b.x;
}
"""
VENDOR_SPEC = """
kernels.main = { file = "main.cl" }
buffers.out = { dtype = "real", shape = 2, output = true }
buffers.items.dtype = "Item"
buffers.items.values = [{ a = 1, more = [0, 0, 10], b = [0, 100] }, { a = -2, more = [0, 0, 20], b = [0, 200] }]
[[tasks]]
kernel = "answer"
args = { step = [1000, 0], extra = { a = 0, more = [0, 0, 0], b = [10000, 0] } }
global = 2
"""


def test_types_that_hang_on_a_vendor_macro_are_the_devices(tmp_path, vendor):
    found = run_spec(tmp_path, VENDOR_SPEC, files={"main.cl": VENDOR})["out"]
    assert found.dtype == np.int16
    assert found.tolist() == [11111, 11218]


TWO_PROGRAMS = """
kernels.first = { file = "main.cl", defines = { VALUE = 1 } }
kernels.second = { file = "main.cl", defines = { VALUE = %d } }
buffers.out = { dtype = "int32", shape = 2, output = true }
tasks = [
  { kernel = "first.answer", args = ["out[:1]"], global = 1 },
  { kernel = "second.answer", args = ["out[1:]"], global = 1 },
]
"""


def test_programs_that_are_alike_are_built_once(tmp_path, compiled):
    for _ in range(2):
        found = run_spec(tmp_path, TWO_PROGRAMS % 1, files={"main.cl": MAIN, "value.h": f"// {tmp_path}"})
    assert found["out"].tolist() == [1, 1]
    assert len(compiled) == 1


def test_different_programs_are_built_at_the_same_time(tmp_path, monkeypatch):
    both, compile_program = threading.Barrier(2, timeout=60), programs._compile

    def meet(*arguments):
        both.wait()
        return compile_program(*arguments)

    monkeypatch.setattr(programs, "_compile", meet)
    found = run_spec(tmp_path, TWO_PROGRAMS % 2, files={"main.cl": MAIN, "value.h": f"// {tmp_path}"})
    assert found["out"].tolist() == [1, 2]


def test_the_simulator_survives_many_programs(tmp_path, find_device):
    simulator = find_device("is a simulator", lambda device: device.is_simulator)
    text = 'buffers.out = { dtype = "int32", shape = 1, output = true }\n' + "".join(
        f'[kernels.p{n}]\nsource = "kernel void k{n}(global int *out) {{ *out += {n}; }}"\n'
        f'[[tasks]]\nkernel = "k{n}"\nglobal = 1\n'
        for n in range(8)
    )
    done = cli("run", write_spec(tmp_path, text), "--device", simulator.name)
    assert (done.returncode, "28" in done.stdout) == (0, True)


def test_the_cache_serves_until_something_changes(tmp_path, compiled, own_cache):
    def builds(value, text=ANSWER):
        programs._built.clear()
        compiled.clear()
        assert answer(write_spec(tmp_path, text, {"main.cl": MAIN, "value.h": f"#define VALUE {value}"})) == value
        return len(compiled)

    assert [builds(1), builds(1)] == [1, 0]
    [entry] = own_cache.iterdir()
    entry.write_bytes(entry.read_bytes()[:-100])
    assert [builds(1), builds(1)] == [1, 0]
    assert [builds(2), builds(1)] == [1, 0]
    assert builds(1, ANSWER.replace('.cl"', '.cl", options = ["-cl-mad-enable"]')) == 1


def test_processes_share_a_cold_cache(tmp_path, own_cache):
    spec = write_spec(tmp_path, ANSWER, {"main.cl": MAIN, "value.h": "#define VALUE 42"})
    script = (
        "import sys, pipeline; from pipeline.runtime.build import programs\n"
        "programs._has_own_cache = lambda device: False\n"
        "print(pipeline.load(sys.argv[1]).run()['out'][0])"
    )
    children = [
        subprocess.Popen([sys.executable, "-c", script, spec], stdout=subprocess.PIPE, text=True) for _ in range(3)
    ]
    assert [child.communicate(timeout=300)[0] for child in children] == ["42\n"] * 3
    assert len(list(own_cache.iterdir())) == 1


def test_a_log_that_ignores_line_directives_still_points_at_the_users_file(tmp_path):
    from pipeline.diagnostics import Location
    from pipeline.ir.graph import Program
    from pipeline.runtime.build.build_logs import explain_log

    (tmp_path / "b.cl").write_text("")
    code = f'#define N 4\n#line 1 "a.cl"\nint a;\n#line 7 "{tmp_path}/b.cl"\nint b;\nint c = d;\n'
    log = "<kernel>:6:9: error: use of undeclared identifier 'd'"
    (found,) = explain_log(Program("p", Location("spec.toml")), log, "a GPU", "failure", code)
    assert (found.file, found.line, found.column) == (str(tmp_path / "b.cl"), 8, 9)
