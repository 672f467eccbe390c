"""Runtimes that cannot serve: none is chosen, each gets a message with one remedy, and nothing aborts."""

import json
import os
import shutil
import subprocess
import sys

import pytest
from support import SPECS, cli

import pipeline
from pipeline import _loader
from pipeline.diagnostics import Problem
from pipeline.runtime.device import health, remedies, selection, trials
from pipeline.runtime.device.devices import all_devices


@pytest.fixture
def cpu(find_device):
    return find_device("is a CPU", lambda device: device.type == "cpu")


@pytest.fixture
def untried(tmp_path, monkeypatch, cpu):
    """No runtime has a verdict, and the test's verdicts are kept from the real cache."""
    monkeypatch.setenv("PIPELINE_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(health, "_verdicts", {})


def spoil_trial(monkeypatch, folder, old, new):
    """Kernels that misbehave stand in for a compiler that does."""
    text = trials._KERNELS.read_text()
    assert old in text
    (folder / "trial.cl").write_text(text.replace(old, new))
    monkeypatch.setattr(trials, "_KERNELS", folder / "trial.cl")


def run_bfs(folder, *options, **settings):
    return cli("run", SPECS / "bfs.toml", "--out-dir", folder, *options, env=settings)


def tools(folder, **scripts):
    """A PATH that has only these commands."""
    for name, script in {"apt-get": "exit 1", **scripts}.items():
        (folder / name).write_text(f"#!/bin/sh\n{script}\n")
        (folder / name).chmod(0o755)
    return str(folder)


def test_doctor_on_a_sound_machine(device):
    done = cli("doctor")
    assert done.returncode == 0
    assert f"ok      {device.address} {device.name}" in done.stdout


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("exp(wide)", "exp2(wide)", "the kernel vector_maths gave a wrong result"),
        ("sum : -sum", "sum : sum", "the kernel scalar_maths gave a wrong result"),
        ("2 * step >=", "4 * step >=", "the kernel group_scan gave a wrong result"),
        ("y[get_global_id(0)] =", "y[get_global_id(0) + (1L << 44)] =", "it failed a trial"),
    ],
)
def test_a_trial_finds_wrong_results_and_crashes(tmp_path, monkeypatch, cpu, untried, old, new, cause):
    spoil_trial(monkeypatch, tmp_path, old, new)
    assert cause in health.known_fault(cpu)


def test_a_trial_that_never_ends_is_stopped(tmp_path, monkeypatch, cpu, untried):
    spoil_trial(monkeypatch, tmp_path, "float sum = 0;", "float sum = 0; while (*(volatile global float *)x < 2);")
    monkeypatch.setattr(trials, "_PATIENCE_SECONDS", 3)
    assert "had not ended after 3 s" in health.known_fault(cpu)


@pytest.mark.parametrize(
    ("failure", "trials_made"),
    [
        (None, 1),
        (trials.TrialFailure("Segmentation fault"), 1),
        (trials.TrialFailure("LLVM ERROR: No space left on device"), 2),
        (trials.TrialFailure("Terminated", interrupted=True), 2),
    ],
)
def test_a_verdict_is_remembered_unless_its_cause_may_pass(monkeypatch, cpu, untried, failure, trials_made):
    tried = []
    monkeypatch.setattr(trials, "launch_failure", lambda device: tried.append(device) or failure)
    for _ in range(2):
        health._verdicts.clear()  # as in a new process
        assert bool(health.known_fault(cpu)) == bool(failure)
    assert len(tried) == trials_made


def test_a_runtime_that_fails_is_never_chosen(monkeypatch, cpu, untried):
    monkeypatch.setattr(
        trials, "launch_failure", lambda device: trials.TrialFailure("Aborted") if device == cpu else None
    )
    assert cpu not in selection.every_working()
    with pytest.raises(pipeline.RunError, match="cannot run kernels: it failed a trial: Aborted"):
        pipeline.load(SPECS / "bfs.toml", device=cpu.address)
    for other in set(all_devices()) - {cpu}:
        assert selection.first_working([cpu, other]) == other


def test_a_runtime_that_has_been_mended_gets_another_trial_if_it_is_the_only_one(monkeypatch, cpu, untried):
    outcomes = iter([trials.TrialFailure("Aborted"), None])
    monkeypatch.setattr(trials, "launch_failure", lambda device: next(outcomes))
    with pytest.raises(Problem):
        selection.first_working([cpu])
    health._verdicts.clear()
    assert selection.first_working([cpu]) == cpu


def test_an_unknown_processor(monkeypatch):
    """The child's last words are those of the wheel on a Zen 5."""
    wheel = next((device for device in all_devices() if device.is_pocl_wheel), None) or pytest.skip("no pocl extra")
    assert health._explain(wheel, "error: unknown target CPU 'generic'\nBUILD_FAILURE") == health.UNKNOWN_PROCESSOR


@pytest.mark.parametrize(("scripts", "cause"), [({}, "there is no ld"), ({"ld": "exit 1"}, "ld is broken")])
def test_no_working_linker(tmp_path, find_device, scripts, cause):
    wheel = find_device("is a working PoCL wheel's", lambda device: device.is_pocl_wheel)
    done = run_bfs(tmp_path, "--device", wheel.address, PATH=tools(tmp_path, **scripts))
    assert done.returncode == 1
    assert cause in done.stderr
    assert "help: " in done.stderr
    assert not (tmp_path / "out").exists()


def test_intels_runtime_needs_no_linker(tmp_path, find_device):
    intel = find_device("is Intel's CPU runtime", lambda device: device.is_intel_cpu)
    done = run_bfs(tmp_path, "--device", intel.address, PATH=tools(tmp_path), PIPELINE_CACHE_DIR=str(tmp_path / "c"))
    assert done.returncode == 0, done.stderr


def test_no_device_at_all(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import pyopencl\npyopencl.get_platforms = list\n")
    settings = {"PYTHONPATH": os.pathsep.join([str(tmp_path), *sys.path]), "PIPELINE_NO_GUARD": "1"}
    settings |= {"PIPELINE_DEVICE": ""}
    ran, doctor = run_bfs(tmp_path, **settings), cli("doctor", env=settings)
    assert (ran.returncode, doctor.returncode) == (1, 1)
    for text in (ran.stderr, doctor.stdout):
        assert "this machine has no OpenCL device" in text
        assert "help: " in text


@pytest.fixture
def machine_with(tmp_path, monkeypatch):
    """Makes up a Linux machine that lists no device."""

    def make(processor, *installed):
        monkeypatch.delenv("POCL_DEVICES", raising=False)
        monkeypatch.delenv(_loader.VENDORS_VARIABLE, raising=False)
        monkeypatch.setenv(_loader.DRIVERS_VARIABLE, "libpocl.so" if "conda" in installed else "other.so")
        monkeypatch.setattr(remedies, "all_devices", tuple)
        monkeypatch.setattr(remedies.platform, "machine", lambda: processor)
        monkeypatch.setattr(remedies, "_SYSTEM_POCL", str(tmp_path if "debian" in installed else tmp_path / "none"))
        monkeypatch.setattr(remedies, "_has_pocl", lambda: bool({"conda", "debian"} & set(installed)))
        monkeypatch.setattr(shutil, "which", lambda name: name if "apt" in installed else None)
        monkeypatch.setattr(_loader, "intel_library", lambda: "libintelocl.so" if "intel" in installed else None)
        monkeypatch.setattr(_loader, "pyopencl_came_first", False)

    return make


@pytest.mark.parametrize(
    ("processor", "installed", "advice"),
    [
        ("x86_64", ["apt"], "intel-opencl-rt intel-cmplr-lib-rt"),
        ("x86_64", ["apt", "intel"], "apt-get install pocl-opencl-icd"),
        ("x86_64", ["apt", "intel", "debian"], "conda-forge"),
        ("x86_64", ["apt", "intel", "debian", "conda"], "update these runtimes"),
        ("aarch64", ["apt"], "apt-get install pocl-opencl-icd"),
        ("aarch64", [], "conda-forge"),
    ],
)
def test_no_remedy_installs_what_is_installed(machine_with, processor, installed, advice):
    machine_with(processor, *installed)
    assert advice in remedies.remedy()


def test_a_setting_that_hides_pocl_is_named(machine_with, monkeypatch):
    machine_with("aarch64", "debian")
    monkeypatch.setenv("POCL_DEVICES", "none")
    assert remedies.remedy() == "run: unset POCL_DEVICES"


def test_asking_for_an_absent_pocl_names_the_extra(machine_with, monkeypatch):
    machine_with("x86_64", "intel")
    others = tuple(device for device in all_devices() if not device.is_pocl)
    monkeypatch.setattr(selection, "all_devices", lambda: others)
    with pytest.raises(pipeline.SpecError, match=r"pocl extra: .*pocl-binary-distribution"):
        pipeline.load(SPECS / "bfs.toml", device="pocl")


def test_caches_that_cannot_be_written_do_not_stop_a_run(tmp_path):
    (tmp_path / "file").touch()
    nowhere = str(tmp_path / "file" / "home")  # closed even to root
    settings = dict.fromkeys(("HOME", "XDG_CACHE_HOME", "PIPELINE_CACHE_DIR", "POCL_CACHE_DIR"), nowhere)
    done = run_bfs(tmp_path, TMPDIR=str(tmp_path), **settings)
    assert done.returncode == 0, done.stderr
    assert (tmp_path / "out/hops.csv").read_text().split() == ["0", "1", "1", "2", "2", "3", "4", "-1"]


@pytest.mark.parametrize(
    ("named", "library", "expected"),
    [
        ("gpu.so:other.so", "libintelocl.so", "gpu.so:other.so:libintelocl.so"),
        ("/oneapi/libintelocl.so", "libintelocl.so", "/oneapi/libintelocl.so"),
        ("", "libintelocl.so", "libintelocl.so"),
        ("", None, None),
    ],
)
def test_intels_runtime_joins_the_drivers_already_named(monkeypatch, named, library, expected):
    monkeypatch.setattr(_loader, "intel_library", lambda: library)
    monkeypatch.setenv(_loader.DRIVERS_VARIABLE, named)
    monkeypatch.delenv(_loader.VENDORS_VARIABLE, raising=False)
    for _ in range(2):
        _loader.register_intel_runtime()
    assert os.environ.get(_loader.DRIVERS_VARIABLE) == expected


def test_a_driver_that_is_to_be_loaded_alone_gets_no_company(monkeypatch):
    monkeypatch.setattr(_loader, "intel_library", lambda: "libintelocl.so")
    monkeypatch.setenv(_loader.DRIVERS_VARIABLE, "")
    monkeypatch.setenv(_loader.VENDORS_VARIABLE, __file__)
    _loader.register_intel_runtime()
    assert _loader.DRIVERS_VARIABLE not in os.environ


def test_doctor_outlives_a_driver_that_crashes_as_it_is_loaded(tmp_path, monkeypatch, off_the_gpu):
    if not shutil.which("cc") or not _loader.intel_library():
        pytest.skip("needs a C compiler and Intel's runtime")
    source = "#include <stdlib.h>\n__attribute__((constructor)) static void start(void) { abort(); }"
    broken = tmp_path / "broken.so"
    subprocess.run(["cc", "-shared", "-fPIC", "-xc", "-", "-o", broken], input=source.encode(), check=True)
    monkeypatch.delenv(_loader.VENDORS_VARIABLE, raising=False)
    monkeypatch.setenv(_loader.DRIVERS_VARIABLE, str(broken))
    done = cli("doctor")
    assert done.returncode == 1
    assert "crash as they are loaded" in done.stdout
    advice = done.stdout.rpartition("alone: ")[2].strip()
    mended = subprocess.run(["sh", "-c", f'{advice}; "$0" -m pipeline doctor', sys.executable], capture_output=True)
    assert mended.stdout.decode().count("ok  ") == 1


def test_intels_runtime_is_found_and_hides_no_platform():
    if not _loader.intel_library() or _loader.loads_one_driver():
        pytest.skip("Intel's runtime is not installed, or not wanted")
    others = [name for name in os.environ[_loader.DRIVERS_VARIABLE].split(":") if "intelocl" not in name]
    settings = {key: value for key, value in os.environ.items() if key != _loader.DRIVERS_VARIABLE}
    settings |= {_loader.DRIVERS_VARIABLE: ":".join(others)} if others else {}

    def platforms(first):
        code = f"{first}; import json, pyopencl; print(json.dumps([each.name for each in pyopencl.get_platforms()]))"
        return set(
            json.loads(subprocess.run([sys.executable, "-c", code], env=settings, capture_output=True).stdout or "[]")
        )

    assert platforms("import pipeline") == platforms("pass") | {"Intel(R) OpenCL"}
