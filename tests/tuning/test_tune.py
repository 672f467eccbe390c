"""`pipeline tune`. Where a test expects a winner, the others do a thousand times its work."""

import json
import os

import numpy as np
import pytest
from support import cli, write_spec

import pipeline
from pipeline import SpecError
from pipeline.engine.job import tuning_path
from pipeline.tuning.candidates import Candidate, Rejected, Setup, parse_grid
from pipeline.tuning.trials import Trials

SPEC = """
    [params]
    mode = 0
    group = 16

    [kernels.work]
    defines = { MODE = "{mode}" }
    source = '''
    #if MODE == 2
    #error no such mode
    #endif
    kernel void twice(global const float *x, global float *y, global volatile int *spin)
    {
        size_t i = get_global_id(0);
        for (int turn = 0; turn < (MODE == 1 ? 0 : 100000); turn++)
            spin[i] += 1;
        y[i] = MODE == 3 && i == 5 ? -1 : 2 * x[i];
    }
    '''

    [buffers]
    x = { dtype = "float32", shape = 256, input = "absent.npy" }
    y = { like = "x", output = "out/y.npy" }
    spin = { dtype = "int32", shape = 256 }

    [[tasks]]
    kernel = "twice"
    global = 256
    local = "group"
"""
# Only groups of 35 are quick, and groups of 49 give another result. No device gets either untuned.
SIZES = """
    kernels.work.source = '''
    kernel void picky(global int *y, global volatile int *spin)
    {
        size_t i = get_global_id(0);
        for (int turn = 0; turn < (get_local_size(0) == 35 ? 0 : 10000); turn++)
            spin[i] += 1;
        y[i] = get_local_size(0) == 49 ? -1 : i;
    }
    '''
    buffers.y = { dtype = "int32", shape = 1960, output = true }
    buffers.spin = { like = "y" }
    tasks = [{ kernel = "picky", global = 1960 }]
"""
STEPS = """
    import os, signal, time

    def step(y, mode):
        if mode == 1:
            os.kill(os.getpid(), signal.SIGKILL)
        if mode == 2:
            time.sleep(1000)
        if mode == 3:
            raise ValueError("not this one")
        print("chatter")
        y[:] = time.time_ns() % 1_000_000_007 if mode == 5 else 7
"""
WITH_STEPS = """
    params.mode = 0
    buffers.y = { dtype = "int32", shape = 4, output = true }
    tasks = [{ python = "steps.py:step", args = { y = "y", mode = "mode" }, writes = ["y"] }]
"""


def tune(spec, *options):
    done = cli("tune", spec, "--json", "--time-limit", 600, *options)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout), done.stderr


def test_the_fastest_correct_params_win_and_the_rest_are_explained(tmp_path):
    spec = write_spec(tmp_path, SPEC)
    found, told = tune(spec, "--param", "mode=0,1,2,3", "--param", "group=16,7")

    assert found["params"] == {"group": 16, "mode": 1}
    rejected = found["stages"][0]["rejected"]
    assert "no such mode" in rejected["mode=2, group=16"]
    assert 'changes the output "y": 1 of 256 elements differ; [5] is -1.0' in rejected["mode=3, group=16"]
    assert "do not divide" in rejected["mode=1, group=7"]
    assert len(rejected) == 6 and all(reason in told for reason in rejected.values())
    assert '"x" is absent' in told
    assert sorted(os.listdir(tmp_path)) == ["spec.toml", "spec.tuning.json"]

    x = np.arange(256, dtype=np.float32)
    np.save(tmp_path / "x.npy", x)
    timed = cli("bench", spec, "--input", f"x={tmp_path / 'x.npy'}", "--json", "--repeats=1")
    assert json.loads(timed.stdout)["settings"]["the param mode"] == "1"
    with pipeline.load(spec) as loaded:
        np.testing.assert_array_equal(loaded.run({"x": x})["y"], 2 * x)


def test_the_fastest_correct_work_group_size_wins(tmp_path):
    spec = write_spec(tmp_path, SIZES)
    found, _ = tune(spec)

    assert found["locals"] == {"picky": [35]}
    assert "changes the output" in found["stages"][0]["rejected"]["[49]"]
    with pipeline.load(spec) as loaded:
        np.testing.assert_array_equal(loaded.run()["y"], np.arange(1960))


@pytest.mark.usefixtures("off_the_gpu")
def test_a_candidate_that_crashes_hangs_or_raises_costs_only_itself(tmp_path):
    spec = write_spec(tmp_path, WITH_STEPS, {"steps.py": STEPS})
    found, _ = tune(spec, "--param", "mode=1,2,3,4")

    (stage,) = found["stages"]
    assert stage["rejected"]["mode=1"].startswith("crashes")
    assert stage["rejected"]["mode=2"].startswith("had not ended")
    assert "not this one" in stage["rejected"]["mode=3"]
    assert set(stage["seconds"]) == {"as written", "mode=4"}


def test_the_time_limit_leaves_candidates_untried_and_says_so(tmp_path):
    spec = write_spec(tmp_path, WITH_STEPS, {"steps.py": STEPS})
    done = cli("tune", spec, "--param", "mode=6,7,8", "--time-limit", 1e-6)

    assert done.returncode == 0 and "3 candidates not tried" in done.stderr
    assert "nothing that was tried beats" in done.stdout


def test_an_output_that_varies_by_itself_is_an_error_unless_ignored(tmp_path):
    spec = write_spec(tmp_path, WITH_STEPS, {"steps.py": STEPS})
    done = cli("tune", spec, "--set", "mode=5")
    assert done.returncode == 1 and "from run to run" in done.stderr and "--ignore y" in done.stderr

    found, told = tune(spec, "--set", "mode=5", "--ignore", "y")
    assert "nothing to tune" in told and found["file"] is None and not tuning_path(spec).exists()


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--param", "moed=1,2"], 'did you mean "mode"?'),
        (["--input", "x=typo.npy"], 'no file "typo.npy"'),
        (["--time-limit", "nan"], "--time-limit"),
        (["--rtol", "-1"], "--rtol"),
    ],
)
def test_a_wrong_option_is_explained(tmp_path, options, words):
    done = cli("tune", write_spec(tmp_path, SPEC), *options)

    assert done.returncode == 2 and words in done.stderr and "Traceback" not in done.stderr


def test_a_later_file_is_left_alone(probe):
    tuning_path(probe).write_text('{"version": 9}')
    done = cli("tune", probe)

    assert done.returncode == 2 and "version 9" in done.stderr and "thrown out" not in done.stderr
    assert tuning_path(probe).read_text() == '{"version": 9}'


def test_values_are_split_at_commas_outside_brackets():
    grid = parse_grid(["tile=8, 16,8", "tile=32", "shape=[8, 8],[16, 4],min(n, 4)"], {})

    assert grid == {"tile": ["8", "16", "32"], "shape": ["[8, 8]", "[16, 4]", "min(n, 4)"]}


@pytest.mark.parametrize("text", ["tile", "tile=", "=8", "tile=8,,16", "n=1,2"])
def test_a_wrong_param_is_refused(text):
    with pytest.raises(SpecError, match="help"):
        parse_grid([text], {"n": "4"})


def test_absent_inputs_get_the_same_random_data_whatever_their_type(tmp_path):
    text = """
        kernels.types.source = "typedef struct { int id; float3 at; } point; kernel void none(global point *p) {}"
        [buffers]
        floats = { dtype = "float3", shape = 500, input = true, output = true }
        indices = { dtype = "int64", shape = 20, input = true, output = true }
        flags = { dtype = "bool", shape = 500, input = true, output = true }
        points = { dtype = "point", shape = 500, input = true, output = true }
        empty = { dtype = "uint8", shape = 0, input = true, output = true }
    """
    spec = write_spec(tmp_path, text)
    first, second = Trials(Setup(spec)), Trials(Setup(spec))
    assert len(first.survey().notes) == len(second.survey().notes) == 5
    assert first.check(Candidate()) > 0

    data = first.expected
    assert all(np.array_equal(data[name], second.expected[name]) for name in data)
    assert 0.45 < data["floats"].mean() < 0.55 and 0.45 < data["points"]["at"].mean() < 0.55
    assert 0 <= data["indices"].min() < data["indices"].max() < 20 and 0.4 < data["flags"].mean() < 0.6


def test_an_absent_input_of_unknown_shape_is_an_error(tmp_path):
    spec = write_spec(tmp_path, 'buffers.x = { dtype = "float32", input = true, output = true }')

    with pytest.raises(SpecError, match="declare its dtype and shape"):
        Trials(Setup(spec)).survey()


def test_every_kind_of_open_range_gets_sizes_to_try(tmp_path):
    text = """
        kernels.work.source = "kernel void add(global int *y) { atomic_inc(y + get_global_id(0) % 8); }"
        buffers.y = { dtype = "int32", shape = 8, output = true }
        tasks = [
            { name = "first", kernel = "add", global = 4096 },
            { name = "second", kernel = "add", global = 4096 },
            { name = "prime", kernel = "add", global = 10007 },
            { name = "auto", kernel = "add", groups = "auto" },
            { name = "written", kernel = "add", global = 4096, local = 8 },
            { name = "never", kernel = "add", global = 0 },
            { name = "loop", for = "n in [512, 7]", body = [{ name = "late", kernel = "add", global = "n" }] },
        ]
    """
    trials = Trials(Setup(write_spec(tmp_path, text)))
    trials.survey()
    found = {launch.tasks: launch for launch in trials.open_launches(Candidate())}

    assert set(found) == {("first", "second"), ("prime",), ("auto",), ("loop/late",)}
    assert all((32,) in launch.options and launch.untuned not in launch.options for launch in found.values())
    assert trials.check(Candidate().with_local(["first", "prime", "loop/late"], (32,))) > 0
    with pytest.raises(Rejected, match="changes the output"):  # it counts the work-items that fill the device
        trials.check(Candidate().with_local(["auto"], (8,)))
