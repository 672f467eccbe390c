"""Records of version 1, as they were really written, are honoured as far as they can vouch for a result."""

import json
import os
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
from batches import resume

import pipeline

STORED = Path(__file__).parent / "version_1"
SPEC = Path("spec.toml")
GAIN = {"gain": "2"}


@pytest.fixture
def restore(tmp_path, monkeypatch):
    def restore(name):
        shutil.copytree(STORED / name, tmp_path, dirs_exist_ok=True)
        for record in tmp_path.rglob("*.jsonl"):
            record.write_text(record.read_text().replace("/tmp/project", str(tmp_path.resolve())))
        for file, time in json.loads((STORED / "times.json").read_text())[name].items():
            os.utime(tmp_path / file, ns=(time, time))

    monkeypatch.chdir(tmp_path)
    return restore


def counts(**request):
    tally = resume(SPEC, **request)
    return tally.kept, tally.done


def assert_results(*cleaned):
    assert [np.load(file)[0] for file in sorted(Path("frames").glob("*_clean.npy"))] == list(cleaned)
    assert np.load("stack.npy").ravel().tolist() == list(cleaned)
    assert np.load("trail.npy")[0] == np.polyval(cleaned, 10)


def test_a_finished_batch_stays_finished(restore):
    restore("finished")
    Path("trail.npy").unlink()
    assert [counts(params=GAIN), counts(params=GAIN)] == [(3, 0), (3, 0)]
    assert_results(2, 4, 6)


def test_a_failed_batch_goes_on_with_its_stack_and_its_carried_buffer(restore):
    restore("failed")
    np.save("frames/3.npy", np.float32([5]))
    assert [counts(params=GAIN), counts(params=GAIN)] == [(2, 1), (3, 0)]
    assert_results(2, 4, 8)


def test_a_batch_that_fails_again_loses_nothing(restore):
    restore("failed")
    assert [counts(params=GAIN), counts(params=GAIN)] == [(2, 0), (2, 0)]
    np.save("frames/3.npy", np.float32([5]))
    assert counts(params=GAIN) == (2, 1)
    assert_results(2, 4, 8)


def test_what_the_record_names_still_counts(restore):
    restore("finished")
    assert resume(SPEC, params={"gain": "3"}).reasons == {"the param gain changed": 3}
    assert_results(3, 6, 9)


def test_inputs_that_were_replaced_are_not_done_twice(restore):
    restore("in_place")
    assert [counts(), counts()] == [(3, 0), (3, 0)]
    SPEC.write_text(SPEC.read_text().replace("* 2", "* 3"))
    with pytest.raises(pipeline.PipelineError, match="input-replaced"):
        resume(SPEC)
    assert [np.load(f"frames/{number}.npy")[0] for number in (1, 2, 3)] == [4, 6, 8]


def test_a_file_behind_a_link_counts_if_it_is_newer_than_the_result(restore):
    restore("linked")
    assert counts() == (1, 0)
    restore("linked")
    with h5py.File("behind.h5", "a") as file:
        file["data"][0] = 9
    later = os.stat("results/1_1.npy").st_mtime + 1
    os.utime("behind.h5", (later, later))
    assert (counts(), np.load("results/1_1.npy")[0]) == ((0, 1), 9)


@pytest.mark.parametrize("given", [{"params": {"gain": "z*5"}}, {"inputs": {"x": "frames/{id}.h5::fine"}}])
def test_what_the_record_cannot_vouch_for_is_done_again(restore, given):
    restore("linked")
    assert (counts(**given), np.load("results/1_1.npy")[0]) == ((0, 1), 5)


def test_a_newer_library_undoes_only_the_results_of_steps_that_were_corrected(restore):
    restore("library")
    assert [resume(Path("smooth.toml")).kept for _ in range(2)] == [1, 1]
    assert resume(Path("count.toml")).reasons == {"label.toml changed": 1}
    assert np.load("labels/1.npy").tolist() == [[1, 0, 2]]
