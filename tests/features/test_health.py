"""Machines on which the bundled runtime cannot serve: each gets a message with one command, and never an abort."""

import json
import os
import shutil
import sys

import pytest
from support import SPECS, cli

import pipeline
from pipeline.runtime import environment, health, machine, trials
from pipeline.runtime.devices import all_devices


@pytest.fixture
def bundled(find_device):
    return find_device("is the PoCL wheel's", health.is_bundled_pocl)


@pytest.fixture
def only_bundled(bundled):
    if len([device for device in all_devices() if not device.is_simulator]) > 1:
        pytest.skip("another runtime would step in")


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


@pytest.mark.parametrize(("scripts", "cause"), [({}, "there is no ld"), ({"ld": "exit 1"}, "ld is broken")])
def test_no_working_linker(tmp_path, bundled, scripts, cause):
    done = run_bfs(tmp_path, "--device", bundled.address, PATH=tools(tmp_path, **scripts))
    assert done.returncode == 1
    assert cause in done.stderr
    assert "help: run: " in done.stderr
    assert not (tmp_path / "out").exists()


def test_doctor_names_the_command(tmp_path, only_bundled):
    done = cli("doctor", env={"PATH": tools(tmp_path)})
    assert done.returncode == 1
    assert done.stdout.endswith("apt-get install pocl-opencl-icd\n")


def test_an_unknown_processor(bundled, monkeypatch):
    """The child's last words are those of the wheel on an emulated Zen 5."""
    monkeypatch.setattr(
        trials, "launch_failure", lambda device: "error: unknown target CPU 'generic'\nBUILD_PROGRAM_FAILURE"
    )
    monkeypatch.setattr(health, "_toolchain", lambda: ["never tried"])
    with pytest.raises(pipeline.RunError, match=r"(?s)does not know this processor.*install.*intel-opencl-rt"):
        pipeline.load(SPECS / "bfs.toml", device=bundled.address)


def test_a_run_moves_on_to_a_device_that_works(bundled, find_device, monkeypatch):
    other = find_device("is on a second platform", lambda device: device != bundled)
    monkeypatch.setattr(machine, "candidates", lambda *_: [bundled, other])
    monkeypatch.setattr(machine, "known_fault", lambda device: health.NO_LINKER if device == bundled else None)
    chooser = machine.OpenCLMachine()
    assert chooser.target("default", None) == other.target


def test_no_device_at_all(tmp_path, only_bundled):
    ran, doctor = run_bfs(tmp_path, POCL_DEVICES="none"), cli("doctor", env={"POCL_DEVICES": "none"})
    assert (ran.returncode, doctor.returncode) == (1, 1)
    for text in (ran.stderr, doctor.stdout):
        assert "this machine has no OpenCL device" in text
        assert "help: run: unset POCL_DEVICES" in text


@pytest.mark.parametrize(
    ("processor", "has_apt", "command"),
    [
        ("aarch64", True, "apt-get install pocl-opencl-icd"),
        ("x86_64", True, "apt-get install pocl-opencl-icd"),
        ("x86_64", False, "intel-opencl-rt intel-cmplr-lib-rt"),
        ("aarch64", False, "from your system's packages"),
    ],
)
def test_the_remedy_suits_the_machine(monkeypatch, processor, has_apt, command):
    monkeypatch.delenv("POCL_DEVICES", raising=False)
    monkeypatch.setattr(health.platform, "machine", lambda: processor)
    monkeypatch.setattr(shutil, "which", lambda name: name if has_apt else None)
    assert command in health.remedy()


def test_caches_that_cannot_be_written_do_not_stop_a_run(tmp_path):
    (tmp_path / "file").touch()
    nowhere = str(tmp_path / "file" / "home")  # closed even to root
    settings = dict.fromkeys(("HOME", "XDG_CACHE_HOME", "PIPELINE_CACHE_DIR", "POCL_CACHE_DIR"), nowhere)
    done = run_bfs(tmp_path, TMPDIR=str(tmp_path), **settings)
    assert done.returncode == 0, done.stderr
    assert (tmp_path / "out/hops.csv").read_text().split() == ["0", "1", "1", "2", "2", "3", "4", "-1"]


def test_the_intel_extra_is_added_to_the_drivers_already_named(tmp_path, monkeypatch):
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib/libintelocl.so").touch()
    monkeypatch.setattr(sys, "prefix", str(tmp_path))
    monkeypatch.setenv("OCL_ICD_FILENAMES", "other.so")
    for _ in range(2):
        environment.prepare_environment()
    assert os.environ["OCL_ICD_FILENAMES"] == f"other.so:{tmp_path}/lib/libintelocl.so"


def test_the_intel_extra_is_found_and_hides_no_platform():
    if not os.path.exists(f"{sys.prefix}/lib/libintelocl.so"):
        pytest.skip("the intel extra is not installed")
    found = json.loads(cli("devices", "--json", env={"OCL_ICD_FILENAMES": ""}).stdout)
    assert {"Intel(R) OpenCL", "Portable Computing Language"} <= {device["platform"] for device in found}
