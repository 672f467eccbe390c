"""Choosing devices, using several, and the commands that describe them."""

import json
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pyopencl as cl
import pytest
from numpy.testing import assert_array_equal
from support import choice_of, cli, run_spec, working_devices, write_spec

import pipeline
from pipeline.diagnostics import Problem
from pipeline.ir.target import DeviceFilter
from pipeline.runtime.device import selection
from pipeline.runtime.device.devices import Device, all_devices
from pipeline.runtime.device.facts import device_facts


def listed(address, name, platform, kind, memory=8, units=8, extensions=""):
    """A record of a device that this machine need not have."""
    handle = SimpleNamespace(
        name=name,
        vendor=platform,
        type=getattr(cl.device_type, kind),
        platform=SimpleNamespace(name=platform, vendor=platform, version="OpenCL 3.0"),
        version="OpenCL 3.0",
        driver_version="1.0",
        extensions=extensions,
        global_mem_size=memory << 30,
        max_compute_units=units,
        max_clock_frequency=1000,
        host_unified_memory="Graphics" in name,
    )
    return Device(handle, *map(int, address.split(":")))


WORKSTATION = (
    listed("0:0", "Oclgrind Simulator", "Oclgrind", "ALL"),
    listed("1:0", "pthread-Ryzen 9", "Portable Computing Language", "CPU", 64, extensions="cl_khr_fp64"),
    listed("2:0", "UHD Graphics 770", "Intel(R) OpenCL", "GPU", units=500),
    listed("3:0", "T400", "NVIDIA CUDA", "GPU", 2, 6, "cl_khr_fp64"),
    listed("3:1", "H100", "NVIDIA CUDA", "GPU", 80, 132, "cl_khr_fp64"),
)


@pytest.fixture
def choose(monkeypatch):
    """Gives the name of the device that the workstation would use."""
    for listing in ("all_devices", "every_listing"):
        monkeypatch.setattr(selection, listing, lambda: WORKSTATION)
    for variable in ("PIPELINE_DEVICE", "PYOPENCL_CTX"):
        monkeypatch.delenv(variable, raising=False)

    def first(*choices, of="default", **wanted):
        return selection.candidates(of, DeviceFilter(**wanted), selection.parse_choices(choices))[0].name

    return first


@pytest.mark.parametrize(
    ("wanted", "name"),
    [
        ({}, "H100"),
        ({"type": "cpu"}, "pthread-Ryzen 9"),
        ({"type": "gpu", "index": 1}, "T400"),
        ({"type": "gpu", "index": 2}, "UHD Graphics 770"),
        ({"name": "uhd"}, "UHD Graphics 770"),
        ({"vendor": "intel"}, "UHD Graphics 770"),
        ({"min_memory": 16 << 30, "index": 1}, "pthread-Ryzen 9"),
        ({"extensions": ("cl_khr_fp64",), "index": 2}, "pthread-Ryzen 9"),
        ({"name": "oclgrind"}, "Oclgrind Simulator"),
    ],
)
def test_filters(choose, wanted, name):
    assert choose(**wanted) == name


@pytest.mark.parametrize(
    ("choice", "name"),
    [
        ("GPU", "H100"),
        ("cpu", "pthread-Ryzen 9"),
        ("pocl", "pthread-Ryzen 9"),
        ("t400", "T400"),
        ("770", "UHD Graphics 770"),
        ("3:0", "T400"),
        ("3:1,0", "H100"),
        ("2", "UHD Graphics 770"),
        ("nvidia:0", "T400"),
        ("default=cpu", "pthread-Ryzen 9"),
        ("other=cpu", "H100"),
        ("oclgrind", "Oclgrind Simulator"),
    ],
)
def test_each_form_of_a_choice(choose, choice, name):
    assert choose(choice) == name


@pytest.mark.parametrize("choice", ["accelerator", "9", "3:2", "voodoo"])
def test_a_choice_that_matches_nothing_lists_what_is_there(choose, choice):
    with pytest.raises(Problem, match=f'no device matches "{choice}"') as failure:
        choose(choice)
    assert all(f"{device.address} {device.name}" in failure.value.help for device in WORKSTATION)


def test_the_environment_gives_defaults(choose, monkeypatch):
    monkeypatch.setenv("PYOPENCL_CTX", "3:0")
    assert choose() == "T400"
    monkeypatch.setenv("PIPELINE_DEVICE", "nvidia")
    assert choose() == "H100"
    assert choose(index=1) == "T400"
    assert choose(type="cpu") == "pthread-Ryzen 9"
    assert choose("uhd", type="cpu") == "UHD Graphics 770"
    assert choose(of="helper", vendor="intel") == "UHD Graphics 770"
    monkeypatch.setenv("PIPELINE_DEVICE", "voodoo")
    with pytest.raises(Problem, match='PIPELINE_DEVICE="voodoo"'):
        choose()


TWO_DEVICES = '''
kernels.mix.source = """
kernel void mix_in(global const uint *x, global uint *y) {
    size_t i = get_global_id(0);
    y[i] = 3 * y[i] + x[i];
}
"""
buffers.a = { dtype = "uint32", shape = 70000, fill = "i", output = "a.npy" }
buffers.b = { like = "a", random = { seed = 1, low = 0, high = 99 }, output = "b.npy" }
devices.other = {}

[[tasks]]
for = "t in range(5)"
body = [
  { kernel = "mix_in", args = ["a", "b"], global = "a.size" },
  { kernel = "mix_in", args = ["b[:1024]", "a[2048:3072]"], global = 1024, device = "other" },
  { compute = "b[5:] = b[5:] + a[:-5]", device = "other", when = "t != 2" },
  { swap = ["a", "b"] },
]
'''


def two_devices_by_numpy():
    a, b = np.arange(70000, dtype=np.uint32), np.random.default_rng(1).integers(0, 99, 70000).astype(np.uint32)
    for t in range(5):
        b = 3 * b + a
        a[2048:3072] = 3 * a[2048:3072] + b[:1024]
        b[5:] += a[:-5] * (t != 2)
        a, b = b, a
    return [a, b]


def test_a_filter_that_matches_nothing_names_itself(tmp_path, device):
    with pytest.raises(pipeline.SpecError) as failure:
        run_spec(tmp_path, TWO_DEVICES.replace("other = {}", 'other = { vendor = "3dfx", min_memory = "1 KiB" }'))
    [found] = failure.value.diagnostics
    assert (found.line, found.message) == (9, "no device matches [devices.other] (vendor = 3dfx, min_memory = 1024)")
    assert device.name in found.help


def test_a_choice_for_a_device_that_the_spec_lacks(tmp_path):
    with pytest.raises(pipeline.SpecError, match='did you mean "other"'):
        run_spec(tmp_path, TWO_DEVICES, device="othre=cpu")


def test_two_pocl_devices_share_a_context(tmp_path, find_device):
    find_device("is PoCL's", lambda device: device.is_pocl)
    filters = 'devices.default = { name = "pocl" }\ndevices.other = { name = "pocl", index = 1 }'
    spec = write_spec(tmp_path, TWO_DEVICES.replace("devices.other = {}", filters))
    settings = {"POCL_DEVICES": "pthread pthread", "PIPELINE_DEVICE": "pocl"}
    done = cli("run", spec, "--json", env=settings)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["transfers"] == {"to_device": 1, "to_host": 2}
    assert_array_equal([np.load(tmp_path / f"{name}.npy") for name in "ab"], two_devices_by_numpy())
    assert cli("build", spec, "--out-dir", tmp_path / "bin", env=settings).returncode == 0
    assert {path.name for path in (tmp_path / "bin").iterdir()} == {"mix.default.bin", "mix.other.bin"}


@pytest.mark.parametrize("order", [1, -1])
def test_two_platforms_in_one_graph(tmp_path, order):
    """A GPU with a CPU where there is a GPU, and else any two platforms."""
    ranked = [*selection.every_working(), *working_devices()]
    others = [device for device in ranked if device.platform_index != ranked[0].platform_index]
    if not others:
        pytest.skip("this machine has one OpenCL platform")
    first, second = (ranked[0], min(others, key=lambda device: device.type != "cpu"))[::order]
    with pipeline.load(
        write_spec(tmp_path, TWO_DEVICES), device=[choice_of(first), f"other={choice_of(second)}"]
    ) as loaded:
        for _ in range(2):
            found = loaded.run()
            assert_array_equal([found["a"], found["b"]], two_devices_by_numpy())


def test_devices_tells_what_the_driver_does(device):
    found = {entry["id"]: entry for entry in json.loads(cli("devices", "--json").stdout)}
    ours, handle = found[device.address], device.handle
    assert [address for address, entry in found.items() if entry["default"]] == [device.address]
    assert (ours["name"], ours["compute_units"]) == (handle.name.strip(), handle.max_compute_units)
    assert handle.version.startswith("OpenCL {}.{} ".format(*ours["opencl_version"]))
    assert ours["extensions"] == sorted(set(handle.extensions.split()))
    assert f"{device.address}  {device.name}  (the default)" in cli("devices").stdout


def test_an_nvidia_gpu_has_an_architecture(find_device):
    gpu = find_device("is NVIDIA's", lambda device: "NVIDIA" in device.platform)
    assert device_facts(gpu)["architecture"].startswith(f"sm_{gpu.handle.compute_capability_major_nv}")


def test_a_platform_that_is_listed_twice_shows_once(monkeypatch):
    again = [replace(device, platform_index=device.platform_index + 4) for device in WORKSTATION]
    monkeypatch.setattr("pipeline.runtime.device.devices.every_listing", lambda: (*WORKSTATION, *again))
    assert all_devices.__wrapped__() == WORKSTATION


INSPECTED = '''
kernels.own.source = """
__attribute__((reqd_work_group_size(8, 1, 1)))
kernel void flip(global float *x, global float *y, global float *spare) {
    local float tile[8];
    tile[get_local_id(0)] = x[get_global_id(0)];
    barrier(CLK_LOCAL_MEM_FENCE);
    y[get_global_id(0)] = tile[7 - get_local_id(0)];
}
kernel void bump(global float *y, int n) { y[get_global_id(0)] += n; }
"""
buffers.x = { dtype = "float32", input = true }
buffers.y = { like = "x", output = true }
tasks = [
  { kernel = "flip", args = { spare = "x" }, global = 64 },
  { kernel = "bump", args = { n = 1 }, global = "x.size" },
  { for = "n in range(3)", body = [{ kernel = "bump", global = "n" }] },
]
'''


def test_inspect(tmp_path, device):
    np.save(tmp_path / "x.npy", np.zeros(100003, np.float32))
    flip, bump = json.loads(
        cli("inspect", write_spec(tmp_path, INSPECTED), f"--input=x={tmp_path}/x.npy", "--json").stdout
    )
    assert flip["signature"] == "kernel void flip(global float *x, global float *y, global float *spare)"
    assert [parameter["access"] for parameter in flip["parameters"]] == ["read", "update", "unused"]
    assert flip["launches"][0]["ranges"] == [{"global": [64], "local": [8], "offset": None}]
    assert flip["local_memory"] >= 32 or device.is_pocl  # some releases leave out a kernel's own arrays
    assert 1 <= bump["preferred_multiple"] <= bump["max_work_group_size"] <= device.handle.max_work_group_size
    (body, tail), varying = (launch["ranges"] for launch in bump["launches"])
    assert body["global"] == tail["offset"] == [100003 - tail["global"][0]]
    assert varying is None


def test_inspect_without_the_inputs(tmp_path):
    done = cli("inspect", write_spec(tmp_path, INSPECTED))
    assert done.returncode == 0
    assert "x: read, y: update, spare: unused" in done.stdout
    assert 'launch sizes are left out, since the input "x" is not given' in done.stderr


def test_a_number_never_means_the_simulator(find_device):
    from pipeline.runtime.device.selection import selected

    simulator = find_device("is a simulator", lambda device: device.is_simulator)
    assert simulator not in selected(simulator.address) + selected(str(simulator.platform_index))
    assert selected(simulator.name) == [simulator]
