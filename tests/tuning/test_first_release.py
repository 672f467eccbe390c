"""Files that the first release stored still serve."""

import json
import shutil
from pathlib import Path

import pytest
from support import cli, write_spec

import pipeline
from pipeline.engine.job import device_keys, resolve_on, tuning_path
from pipeline.frontend.resolve import Request, resolve
from pipeline.frontend.resolve.tuning.digests import problem_digest, source_digest
from pipeline.ir import operations as op
from pipeline.runtime.machine import OpenCLMachine


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(Path(__file__).with_name("version_1"), tmp_path / "project")


def tuned_here(spec):
    """The outcome with the spec's tuning file, as if that had been made on this machine's device."""
    machine = OpenCLMachine()
    stored = json.loads(tuning_path(spec).read_text())
    stored["entries"][0]["devices"] = device_keys(machine, resolve_on(machine, spec, Request(), False).graph)
    tuning_path(spec).write_text(json.dumps(stored))
    return resolve_on(machine, spec, Request())


def tuned_sizes(graph):
    return [step.tuned_local for step in graph.operations if isinstance(step, op.Launch) and step.tuned_local]


@pytest.mark.parametrize("name", ["plain", "sorted"])
def test_a_tuning_file(folder, name):
    outcome = tuned_here(folder / f"{name}.toml")
    assert (outcome.warnings, outcome.graph.params["spare"], tuned_sizes(outcome.graph)) == ([], 4, [(8,)])


def test_a_tuning_file_for_a_step_whose_buffers_have_changed_is_not_stale(folder):
    [warning] = tuned_here(folder / "blurred.toml").warnings
    assert "the tuned params (spare = 4) are not used" in warning.message


def test_an_edit_still_makes_it_stale(folder):
    with (folder / "scale.cl").open("a") as kernel:
        kernel.write("// edited\n")
    assert "stale" in tuned_here(folder / "sorted.toml").warnings[0].message


def test_new_digests_leave_the_library_out(folder):
    from dataclasses import replace

    graph = resolve(folder / "blurred.toml", Request()).graph
    without = replace(
        graph,
        files=tuple(file for file in graph.files if file.is_relative_to(folder)),
        buffers={name: graph.buffers[name] for name in "xy"},
        programs={"own": graph.programs["own"]},
    )
    assert len(without.programs) < len(graph.programs)
    assert (source_digest(graph), problem_digest(graph)) == (source_digest(without), problem_digest(without))


def test_a_baseline(folder):
    now = json.loads(cli("bench", "plain.toml", "--repeats", 5, "--json", cwd=folder).stdout)
    stored = json.loads((folder / "plain.baseline.json").read_text()) | {key: now[key] for key in ("device", "devices")}
    (folder / "here.json").write_text(json.dumps(stored))
    done = cli("bench", "plain.toml", "--repeats", 5, "--json", "--baseline", "here.json", cwd=folder)
    assert json.loads(done.stdout)["baseline"]["baseline_seconds"] == stored["seconds"]["run"]["median"]


def test_a_binary_keeps_its_signatures(folder):
    text = """
    kernels.own.binary = "own.bin"
    buffers.x = {{ dtype = "{}", shape = 4, fill = 1, output = true }}
    tasks = [{{ kernel = "scale", global = 4 }}]
    """
    assert pipeline.check(write_spec(folder, text.format("float32"))) == []
    assert [found.severity for found in pipeline.check(write_spec(folder, text.format("int32")))] == ["error"]
