"""What a stored entry does to later runs. The entries are made without a search, so the winners are known."""

import json
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from support import ROOT, cli

import pipeline
from pipeline.diagnostics import Problem
from pipeline.engine.job import Job, resolve_on, tuning_path
from pipeline.frontend.resolve import Request
from pipeline.frontend.resolve.tuning.file import read_entries, store_entry
from pipeline.planner import Options
from pipeline.runtime.machine import OpenCLMachine
from pipeline.tuning.candidates import Candidate, Setup
from pipeline.tuning.trials import Trials


def store(spec, local=8, sets=None, **params):
    winner = Candidate().with_params({name: str(value) for name, value in params.items()})
    entry = Trials(Setup(spec, Request(params=sets or {}))).entry(winner.with_local(["probe"], (local,)))
    store_entry(tuning_path(spec), entry)
    return entry


def run(spec, tuned=True, **sets):
    """The work-group size and the params that the run had, and the notes about the tuning file."""
    machine = OpenCLMachine()
    outcome = resolve_on(machine, spec, Request(params=sets), tuned)
    job = Job(outcome.complete(), machine, Options())
    outputs = job.run({}).outputs
    job.close()
    notes = [warning.message for warning in outcome.warnings if warning.code == "tuning-ignored"]
    return int(outputs["seen"][0]), outputs["used"].tolist(), notes


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def test_run_load_plan_and_bench_use_the_winners(probe):
    store(probe, step=4)

    with pipeline.load(probe) as loaded:
        outputs = loaded.run()
    assert (outputs["seen"] == 8).all() and outputs["used"].tolist() == [4, 1]
    ran = cli("run", "spec.toml", "--json", cwd=probe.parent)
    assert json.loads(ran.stdout)["outputs"]["used"] == [4, 1]
    assert (np.load(probe.parent / "out/seen.npy") == 8).all()
    assert "8 (tuned)" in cli("plan", probe).stdout
    assert json.loads(cli("bench", probe, "--json", "--repeats=1").stdout)["settings"]["the param step"] == "4"


def test_tuning_has_an_off_switch(probe):
    untuned = run(probe)
    store(probe, step=4)

    assert run(probe, tuned=False) == untuned != run(probe)
    planned = cli("plan", probe, "--no-tuning")
    assert planned.returncode == 0 and "launch" in planned.stdout and "(tuned)" not in planned.stdout


def test_the_file_survives_a_move_and_other_line_ends(probe, tmp_path):
    store(probe, step=4)
    moved = shutil.move(probe.parent, tmp_path / "moved here") / "spec.toml"
    moved.write_bytes(moved.read_bytes().replace(b"\n", b"\r\n"))

    assert run(moved) == (8, [4, 1], [])


@pytest.mark.parametrize("name", ["spec.toml", "probe.cl", "probe.h"])
def test_a_changed_source_makes_it_stale(probe, name):
    untuned = run(probe)
    store(probe, step=4)
    with (probe.parent / name).open("a") as file:
        file.write("\n")

    *used, (note,) = run(probe)
    assert tuple(used) == untuned[:2] and "stale" in note


def test_the_note_reaches_the_user_and_the_run_succeeds(probe):
    store(probe, step=4)
    edit(probe, "scale = 2.0", "scale = 3.0")

    ran = cli("run", probe, "--json")
    assert ran.returncode == 0 and json.loads(ran.stdout)["outputs"]["used"] == [1, 1]
    assert "spec.tuning.json" in ran.stderr and "stale" in ran.stderr and "pipeline tune" in ran.stderr


def test_a_file_that_only_a_tuned_param_selects_counts_too(probe):
    edit(probe, '"probe.cl"', '"probe{step}.cl"')
    for step in (1, 2):
        shutil.copy(probe.parent / "probe.cl", probe.parent / f"probe{step}.cl")
    store(probe, step=2)
    assert run(probe) == (8, [2, 1], [])

    edit(probe.parent / "probe2.cl", "GROUP", "0")
    _, used, (note,) = run(probe)
    assert used == [1, 1] and "stale" in note


@pytest.mark.parametrize("value", [1, 2])
def test_an_explicit_param_wins_silently(probe, value):
    store(probe, step=4)

    size, used, notes = run(probe, step=value)
    assert (used, notes) == ([value, 1], [])
    assert size != 8  # it was tuned for another build of the kernel


def test_params_that_were_tuned_together_are_not_used_apart(probe):
    store(probe, step=4, spare=7)

    _, used, (note,) = run(probe, step=1)
    assert used == [1, 1] and "spare = 7" in note


def test_a_written_local_wins(probe):
    entry = store(probe)
    edit(probe, 'global = "n"', 'global = "n"\nlocal = 4')
    store_entry(tuning_path(probe), replace(store(probe), locals=entry.locals))

    assert run(probe) == (4, [1, 1], [])


def test_tuned_params_serve_only_their_own_problem(probe):
    store(probe, step=4)
    store(probe, local=16, sets={"n": "2048"}, step=2)

    assert run(probe) == run(probe, n="512 * 2") == (8, [4, 1], [])
    tile, _, notes = run(probe, scale=0.5)
    assert (tile, "other shapes or params" in notes[0]) == (run(probe, tuned=False, scale=0.5)[0], True)
    assert run(probe, n=2048) == (16, [2, 1], [])
    _, used, (note,) = run(probe, n=4096)
    assert used == [1, 1] and "other shapes" in note


def test_a_tuned_size_serves_similar_ranges_that_it_divides(probe):
    store(probe)

    assert run(probe, n=4096) == (8, [1, 1], [])
    for n in (1020, 1 << 20):
        assert run(probe, n=n) == run(probe, tuned=False, n=n)


def test_a_tuned_size_serves_the_passes_that_it_divides(probe):
    body = '{ kernel = "probe", global = "m", args = { seen = "seen" } }'
    edit(probe, 'kernel = "probe"\nglobal = "n"', f'name = "each"\nfor = "m in [1024, 3]"\nbody = [{body}]')
    entry = Trials(Setup(probe)).entry(Candidate().with_local(["each/probe"], (8,)))
    store_entry(tuning_path(probe), entry)

    with pipeline.load(probe) as loaded:
        seen = loaded.run()["seen"]
    assert (seen[3:] == 8).all() and 3 % seen[0] == 0


def test_other_devices_entries_are_kept_and_not_used(probe):
    file, untuned = tuning_path(probe), run(probe)
    foreign = replace(store(probe, step=4), devices={"default": "Another card; 1.0"})
    file.unlink()
    store_entry(file, foreign)
    *used, (note,) = run(probe)
    assert tuple(used) == untuned[:2] and "has nothing for" in note

    store(probe, step=2)
    latest = store(probe, step=3)
    assert read_entries(file) == [foreign, latest]


def test_the_file_does_not_grow_without_end(probe):
    entry = store(probe)
    for number in range(40):
        store_entry(tuning_path(probe), replace(entry, problem=str(number)))

    assert [kept.problem for kept in read_entries(tuning_path(probe))] == [str(number) for number in range(24, 40)]


def with_entry(**changes):
    return lambda data: json.dumps({**data, "entries": [{**data["entries"][0], **changes}]}).encode()


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda data: b"", "cannot be read"),
        (lambda data: json.dumps(data).encode()[:100], "cannot be read"),
        (lambda data: b"\xff\x00\x81", "cannot be read"),
        (lambda data: b"[" * 100_000, "cannot be read"),
        (lambda data: b"[]", "cannot be read"),
        (lambda data: b'{"version": "1"}', "cannot be read"),
        (lambda data: b'{"version": 2}', "has version 2"),
        (with_entry(params=None), "params is missing"),
        (with_entry(params={"step": [1]}), "a param"),
        (with_entry(params={"gone": 1}), 'no param "gone"'),
        (with_entry(params={"step": "1 +"}), "are not used"),
        (with_entry(locals={"probe": {"local": [0], "build": ""}}), "not a work-group size"),
        (with_entry(locals={"probe": {"local": [8.5], "build": ""}}), "a size"),
    ],
)
def test_a_damaged_or_later_file_is_ignored_with_a_note(probe, damage, words):
    file, untuned = tuning_path(probe), run(probe)
    store(probe, step=4)
    file.write_bytes(damage(json.loads(file.read_text())))

    *used, (note,) = run(probe)
    assert tuple(used) == untuned[:2] and words in note


def test_storing_loses_neither_a_damaged_nor_a_later_file(probe):
    file = tuning_path(probe)
    file.write_text("<<<<<<< HEAD")
    entry = store(probe)
    assert read_entries(file) == [entry]
    assert file.with_name("spec.tuning.json.damaged").read_text() == "<<<<<<< HEAD"

    file.write_text('{"version": 2}')
    with pytest.raises(Problem, match="version 2"):
        store(probe)
    assert file.read_text() == '{"version": 2}'


def test_with_no_file_nothing_about_tuning_is_imported(probe):
    script = "import sys, pipeline; pipeline.load(sys.argv[1]); print([m for m in sys.modules if '.tun' in m])"
    done = subprocess.run([sys.executable, "-c", script, probe], cwd=ROOT, capture_output=True, text=True, check=True)

    assert done.stdout.strip() == "[]"


def test_every_item_of_a_batch_uses_the_winners(probe):
    edit(probe, "[params]", "batch.item = [1, 2]\n[params]")
    edit(probe, "out/seen.npy", "out/seen{item}.npy")
    edit(probe, "output = true", 'output = "out/used{item}.npy"')
    store(probe, step=4)

    done = cli("run", probe)
    assert done.returncode == 0, done.stderr
    for item in (1, 2):
        assert (np.load(probe.parent / f"out/seen{item}.npy") == 8).all()
        assert np.load(probe.parent / f"out/used{item}.npy").tolist() == [4, 1]
