import pickle
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import h5py
import numpy as np
import pytest
from batches import CARRY, GATHER, SPY, assert_cleaned, cleaned, make_batch, run_json, trail_of
from faults.watching import PATIENCE, needs_cpu, wait_until
from support import cli

from pipeline.batch import worker
from pipeline.batch.cluster.chunks import Chunk
from pipeline.formats import DataPath, save

distributed = pytest.importorskip("distributed")


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    folder = str(tmp_path_factory.mktemp("dask"))
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "local_directory": folder}
    with (
        pytest.importorskip("dask").config.set({"distributed.deploy.lost-worker-timeout": "1h"}),
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **options) as running,
    ):
        yield running


def test_local_workers_write_what_one_process_would(tmp_path):
    spec, frames = make_batch(tmp_path, range(30), GATHER)
    run_json(spec, "--out-dir", tmp_path / "alone")
    result = run_json(spec.name, "--workers", 2, cwd=tmp_path)
    assert result["items"]["done"] == 30
    assert result["plans"] == len(result["items"]["by_device"])
    assert_cleaned(tmp_path, frames)
    assert (tmp_path / "stack.npy").read_bytes() == (tmp_path / "alone/stack.npy").read_bytes()


@needs_cpu
def test_a_worker_that_is_killed_loses_nothing(tmp_path, cluster):
    spec, frames = make_batch(tmp_path, range(40), GATHER + SPY)
    (tmp_path / "die").write_text("21")
    assert run_json(spec, "--scheduler", cluster.scheduler_address, "--device", "cpu")["items"]["done"] == 40
    assert not (tmp_path / "die").exists()
    assert_cleaned(tmp_path, frames)
    np.testing.assert_array_equal(np.load(tmp_path / "stack.npy"), cleaned(np.stack(list(frames.values()))))


CRASH = """
    [[tasks]]
    python = "crash.py:crash"
    args = { name = "id" }
"""


def make_crashing_batch(folder, count, guilty):
    """The pause lets the items before the guilty one be written."""
    spec, frames = make_batch(folder, range(count), CRASH)
    code = f"import os, time\ndef crash(name):\n    if name in {guilty!r}: time.sleep(0.3); os.kill(os.getpid(), 9)"
    (folder / "crash.py").write_text(code)
    return spec, {name: frame for name, frame in frames.items() if name not in guilty}


@needs_cpu
@pytest.mark.parametrize(("is_local", "guilty"), [(True, ["21"]), (False, ["62", "63"])])
def test_an_item_that_crashes_its_worker_fails_alone(tmp_path, cluster, is_local, guilty):
    spec, innocent = make_crashing_batch(tmp_path, 64, guilty)
    where = ("--workers", 1) if is_local else ("--scheduler", cluster.scheduler_address)
    result = run_json(spec, *where, "--device", "cpu", "--keep-going", status=1)
    assert result["items"]["done"] == len(innocent)
    assert sorted(failure["item"]["id"] for failure in result["failures"]) == guilty
    assert "crashed its worker" in result["stderr"]
    assert_cleaned(tmp_path, innocent)
    assert not cluster.scheduler.extensions["events"]._events


@needs_cpu
def test_an_item_that_has_replaced_its_input_is_not_run_again_after_a_crash(tmp_path, cluster):
    spec, innocent = make_crashing_batch(tmp_path, 64, ["23"])
    spec.write_text(spec.read_text().replace("clean/{id}", "frames/{id}"))
    result = run_json(spec, "--scheduler", cluster.scheduler_address, "--device", "cpu", "--keep-going", status=1)
    assert result["items"]["done"] == 63
    for name, frame in innocent.items():
        np.testing.assert_array_equal(np.load(tmp_path / f"frames/{name}.npy"), cleaned(frame))


@pytest.mark.parametrize(
    ("source", "written", "fate"),
    [
        ("frames/{id}.npy", [], "again"),
        ("frames/{id}.npy", ["copy/1.npy"], "again"),
        ("frames/{id}.npy", ["frames/1.npy"], "failed"),
        ("frames/{id}.npy", ["frames/1.npy", "copy/1.npy"], "done"),
        ("{id}.h5::/data", ["frames/1.npy", "copy/1.npy"], "done"),
    ],
)
def test_what_becomes_of_a_dead_workers_item_that_writes_in_place(tmp_path, source, written, fate):
    spec, frames = make_batch(tmp_path, [1], GATHER.replace('slice = "id"', "").replace("stack.npy", "copy/{id}.npy"))
    with h5py.File(tmp_path / "1.h5", "w") as file:
        file.create_dataset("data", (6, 5), "f4", external=[(tmp_path / "frames/1.npy", 128, 120)])
    spec.write_text(spec.read_text().replace("frames/{id}.npy", source).replace("clean/{id}", "frames/{id}"))
    assignment = packed(spec).assignment
    chunk = Chunk(assignment, 0, list(assignment.batch.items()))
    save([(DataPath(tmp_path / name), cleaned(frames["1"])) for name in written])
    settled, again = chunk.salvage(was_running=True)
    assert ["failed" if done.error else "done" for done in settled] + ["again"] * len(again) == [fate]


def test_a_worker_answers_while_it_waits_to_forget_a_batch(tmp_path, cluster):
    spec, _ = make_batch(tmp_path, range(40), SPY)
    gate = tmp_path / "gate"
    with (tmp_path / "spy.py").open("a") as spy:
        spy.write("    while not (HOME / 'gate').exists(): time.sleep(0.01)\n")
    parcel = replace(packed(spec), landmarks=())
    items = pickle.dumps(list(parcel.assignment.batch.items()))

    def has_forgotten():
        return parcel.token in worker._forgotten

    with distributed.Client(cluster) as client, ThreadPoolExecutor(2) as pool:
        try:
            future = client.submit(worker.run_chunk, parcel.token, pickle.dumps(parcel), items, False)
            wait_until((tmp_path / "seen").exists)
            forgetting = pool.submit(client.run, worker.forget, parcel.token)
            wait_until(lambda: all(pool.submit(client.run, has_forgotten).result(PATIENCE).values()))
            assert not forgetting.done()
        finally:
            gate.touch()
        forgetting.result()
        assert len(future.result().done) < 40


def test_failures_come_back_with_the_users_own_paths(tmp_path, cluster):
    spec, frames = make_batch(tmp_path)
    (tmp_path / "frames/7.npy").write_text("not an array")
    del frames["7"]
    result = run_json(spec, "--scheduler", cluster.scheduler_address, "--keep-going", status=1)
    assert f"\n{spec}:6:" in result["stderr"]
    assert_cleaned(tmp_path, frames)


@pytest.mark.parametrize("name", ["run_chunk", "forget"])
def test_workers_of_other_releases_know_the_names_that_are_sent(name):
    assert pickle.dumps(getattr(worker, name), 0).startswith(f"cpipeline.batch.worker\n{name}\n".encode())


def packed(spec, **request):
    from pipeline.batch.opening import open_batch
    from pipeline.batch.worker.parcel import pack
    from pipeline.frontend.resolve import NominalMachine, Request
    from pipeline.planner import Options

    assignment, graph, _ = open_batch(spec, Request(**request), NominalMachine())
    return pack(assignment, graph, Options(), ())


def on_worker(cluster, parcel):
    items = pickle.dumps(list(parcel.assignment.batch.items()))
    with distributed.Client(cluster) as client:
        return client.submit(worker.run_chunk, parcel.token, pickle.dumps(parcel), items, False).result()


def test_the_spec_its_kernels_and_its_host_steps_travel(tmp_path, cluster):
    spec, frames = make_batch(tmp_path, [1, 2], SPY)
    parcel = packed(spec)
    for name in ("spec.toml", "k.cl", "spy.py"):
        (tmp_path / name).unlink()
    result = on_worker(cluster, replace(parcel, landmarks=()))
    assert [done.error for done in result.done] == [None, None]
    assert_cleaned(tmp_path, frames)


def test_a_worker_that_cannot_see_the_data_says_so(tmp_path, cluster):
    spec, _ = make_batch(tmp_path, [1])
    parcel = packed(spec)
    shutil.rmtree(tmp_path / "frames")
    assert f'cannot see "{tmp_path / "frames"}"' in str(on_worker(cluster, parcel))


def test_carry_stays_here(tmp_path):
    spec, frames = make_batch(tmp_path, range(4), CARRY)
    assert "in order, on one device" in run_json(spec, "--workers", 2)["stderr"]
    np.testing.assert_array_equal(np.load(tmp_path / "trail.npy"), trail_of(frames.values()))


def test_a_scheduler_that_is_gone(tmp_path):
    spec, _ = make_batch(tmp_path, [1])
    with distributed.LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address="127.0.0.1:0") as closed:
        address = closed.scheduler_address
    result = cli("run", spec, "--scheduler", address, env={"DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT": "1s"})
    assert result.returncode == 1
    assert "cannot join the scheduler" in result.stderr
    assert "Traceback" not in result.stderr


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl to make a certificate")
def test_a_cluster_behind_tls_takes_the_settings_of_dask(tmp_path):
    spec, frames = make_batch(tmp_path, range(4))
    key, certificate = str(tmp_path / "key.pem"), str(tmp_path / "certificate.pem")
    request = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-days", "2", "-subj", "/CN=localhost"]
    subprocess.run([*request, "-keyout", key, "-out", certificate], check=True, capture_output=True)
    files = {
        f"tls_{role}_{part}": file
        for role in ("scheduler", "worker", "client")
        for part, file in (("key", key), ("cert", certificate))
    }
    security = distributed.Security(require_encryption=True, tls_ca_file=certificate, **files)
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "local_directory": str(tmp_path / "dask")}
    settings = {"CA_FILE": certificate, "CLIENT__KEY": key, "CLIENT__CERT": certificate}
    with distributed.LocalCluster(n_workers=1, threads_per_worker=1, security=security, **options) as secured:
        assert secured.scheduler_address.startswith("tls://")
        refused = cli("run", spec, "--scheduler", secured.scheduler_address)
        assert refused.returncode == 1
        assert "distributed.comm.tls" in refused.stderr
        assert "Traceback" not in refused.stderr
        env = {f"DASK_DISTRIBUTED__COMM__TLS__{name}": file for name, file in settings.items()}
        run_json(spec, "--scheduler", secured.scheduler_address, env=env)
    assert_cleaned(tmp_path, frames)


@pytest.mark.parametrize("address", ["smoke://127.0.0.1:1", "127.0.0.1", "tcp://127.0.0.1:port"])
def test_an_address_that_is_none(tmp_path, address):
    result = cli("run", make_batch(tmp_path, [1])[0], "--scheduler", address)
    assert result.returncode == 1
    assert result.stderr.startswith(f'error: cannot join the scheduler at "{address}"')
    assert "Traceback" not in result.stderr
