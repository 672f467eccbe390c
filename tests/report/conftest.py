"""Specs that the tests of plans, pictures, traces and reports share."""

import json
from types import SimpleNamespace

import pytest
from support import cli, write_spec

from pipeline.frontend.resolve import NominalMachine, Request, resolve
from pipeline.planner import Options, make_plan

MIXED = """
description = "A fork, a loop and a host step"

[params]
n = 300007
debug = false

[kernels.k]
source = '''
kernel void twice(global const float *src, global float *dst) { dst[get_global_id(0)] = 2 * src[get_global_id(0)]; }
kernel void bump(global float *a, int by) { a[get_global_id(0)] += by; }
'''

[buffers]
a = { dtype = "float32", shape = "n", random = { seed = 1 } }
b = { like = "a" }
c = { like = "a" }
e = { like = "a", output = "e.npy" }
count = { dtype = "int32", shape = [2, 3], values = [[1, 2, 3], [4, 5, 6]] }
total = { output = true }

[[tasks]]
name = "left"
kernel = "twice"
args = { src = "a", dst = "b" }
global = "n"

[[tasks]]
name = "right"
kernel = "twice"
args = { src = "a", dst = "c" }
global = "n"

[[tasks]]
name = "mix"
compute = "e = b + c"

[[tasks]]
name = "unused"
compute = "w = b * 2"

[[tasks]]
name = "dump"
when = "debug"
compute = "e = 0"

[[tasks]]
name = "grow"
for = "s in range(3)"
until = "total[0] < 0"
must_converge = false
body = [
  { kernel = "bump", args = { a = "e[1:101]", by = "count[1, s]" }, global = 100, when = "count[0, 2] > s" },
  { name = "measure", compute = "total = max(e)" },
]

[[tasks]]
name = "rest"
python = "steps.py:rest"
args = { x = "e" }
"""
STEPS = {"steps.py": "import time\n\ndef rest(x):\n    time.sleep(0.02)\n"}

HOSTILE_NAMES = [
    '</script><script>document.title="broken"</script>',
    "<img src=x onerror=alert(1)> &amp; <!--",
    'q"]; evil -> node [label="\\N\\',
    "`code` **bold** $$x$$ %%{init: {}}%% #35; | end",
    "\x1b[31mred\nline direction LR é漢字",
]


@pytest.fixture(scope="session")
def plan_of(tmp_path_factory):
    """Plans a spec's text for a nominal device."""

    def plan(text, files=None, **options):
        path = write_spec(tmp_path_factory.mktemp("plan"), text, files)
        return make_plan(resolve(path, Request(machine=NominalMachine())).complete(), Options(**options))

    return plan


@pytest.fixture(scope="session")
def mixed_plan(plan_of):
    return plan_of(MIXED, STEPS)


@pytest.fixture(scope="session")
def mixed_spec(tmp_path_factory):
    return write_spec(tmp_path_factory.mktemp("mixed"), MIXED, STEPS)


@pytest.fixture(scope="session")
def large_plan(plan_of):
    """10,000 launches in 20 chains."""
    source = "kernel void touch(global int *a) { a[get_global_id(0)] += 1; }"
    buffers = "".join(f'b{n} = {{ dtype = "int32", shape = 4, output = true }}\n' for n in range(20))
    tasks = "".join(
        f'[[tasks]]\nname = "t{n}"\nkernel = "touch"\nargs = ["b{n % 20}"]\nglobal = 4\n' for n in range(10000)
    )
    return plan_of(f'[kernels.k]\nsource = "{source}"\n[buffers]\n{buffers}{tasks}')


@pytest.fixture(scope="session")
def hostile():
    """A spec with a hostile text for each task's name, a loop's name, a param and the description."""
    names = [json.dumps(name) for name in HOSTILE_NAMES]
    tasks = ", ".join(f'{{ name = {name}, kernel = "touch", global = 4 }}' for name in names)
    text = f"""
        description = {json.dumps(" ".join(HOSTILE_NAMES[:2]))}
        params.note = {{ text = {names[0]} }}
        kernels.k.source = "kernel void touch(global int *a) {{ a[get_global_id(0)] += 1; }}"
        buffers.a = {{ dtype = "int32", shape = 4, output = "<b>&.npy" }}
        tasks = [{tasks}, {{ name = "<u>loop", for = "t in range(2)", body = [{{ kernel = "touch", global = 4 }}] }}]
    """
    shown = [name.replace("\x1b", " ").replace("\n", " ") for name in HOSTILE_NAMES]
    return SimpleNamespace(text=text, names=HOSTILE_NAMES, shown=shown)


def _recorded(spec):
    folder = spec.parent
    done = cli("run", spec, "--json", "--trace", folder / "new" / "trace.json", "--report", folder / "report.html")
    assert done.returncode == 0, done.stderr
    trace = json.loads((folder / "new" / "trace.json").read_text())
    return SimpleNamespace(folder=folder, result=json.loads(done.stdout), trace=trace, page=folder / "report.html")


@pytest.fixture(scope="session")
def mixed_run(mixed_spec):
    return _recorded(mixed_spec)


@pytest.fixture(scope="session")
def hostile_run(tmp_path_factory, hostile):
    return _recorded(write_spec(tmp_path_factory.mktemp("hostile"), hostile.text))
