"""`pipeline init --example NAME`."""

from pathlib import Path

import pytest
from support import SPECS, cli, write_spec

import pipeline
from pipeline.scaffold import examples
from pipeline.scaffold.examples import copy_example

NAMES = sorted(spec.stem for spec in SPECS.glob("*.toml"))


def files_in(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("name", NAMES)
def test_a_copy_works_by_itself(name, tmp_path):
    copied = copy_example(name, tmp_path)
    assert files_in(tmp_path) == set(map(str, copied))
    assert pipeline.check(tmp_path / copied[0]) == []
    result = cli("test", copied[0], cwd=tmp_path)
    assert result.returncode == 0, result.stdout + result.stderr
    assert result.stdout.startswith("passed")


def test_the_command_says_what_it_copied_and_how_to_run_it(tmp_path):
    result = cli("init", "--example", "saxpy", cwd=tmp_path)
    assert result.stdout.split() == ["specs/saxpy.toml", "kernels/saxpy.cl"]
    advice = result.stderr.partition("Run it:")[2].splitlines()[0].split()
    assert "12" in cli(*advice[1:], cwd=tmp_path).stdout


def test_an_unknown_name_lists_the_examples(tmp_path):
    result = cli("init", "--example", "../specs/heet", cwd=tmp_path)
    assert result.returncode == 2
    assert [line.split()[0] for line in result.stderr.partition("\n\n")[2].splitlines()] == NAMES
    assert not files_in(tmp_path)


def test_examples_can_share_a_folder(tmp_path):
    for name in [*NAMES, *NAMES]:
        copy_example(name, tmp_path)
    assert sorted(spec.stem for spec in tmp_path.glob("specs/*.toml")) == NAMES


@pytest.mark.parametrize("obstacle", ["kernels/heat.cl", "kernels"])
def test_nothing_is_overwritten_or_half_copied(obstacle, tmp_path):
    mine = write_spec(tmp_path, "mine", name=obstacle)
    with pytest.raises(pipeline.SpecError, match=obstacle):
        copy_example("heat", tmp_path)
    assert (files_in(tmp_path), mine.read_text()) == ({obstacle}, "mine")


def test_a_dangling_link_is_not_written_through(tmp_path):
    (tmp_path / "specs").mkdir()
    (tmp_path / "specs/heat.toml").symlink_to(tmp_path / "elsewhere")
    with pytest.raises(pipeline.SpecError, match="exists"):
        copy_example("heat", tmp_path)
    assert not files_in(tmp_path)


def test_files_are_found_from_the_spec(tmp_path, monkeypatch):
    needed = {
        "kernels/a.cl": '#include "a.h"',
        "kernels/a.h": "",
        "specs/inner.toml": 'tasks = [{ python = "steps:go" }]',
        "specs/steps.py": "import helper, numpy",
        "specs/helper.py": "import steps",
        "specs/data/README.md": "",
        "specs/data/frames/1.npz": "",
        "specs/data/frames/2.npz": "",
        "specs/truth.csv": "",
    }
    spec = """
        kernels.a.file = "../kernels/a.cl"
        buffers.a = { input = "data/frames/{id}.npz::a", output = "out/a.npy", expect = { file = "truth.csv" } }
        tasks = [{ for = "t in [1]", body = [{ use = "inner.toml" }, { use = "std:sort" }] }]
    """
    unneeded = {"specs/out/a.npy": "", "specs/data/other.png": "", "README.md": ""}
    write_spec(tmp_path / "root", spec, needed | unneeded, name="specs/all.toml")
    monkeypatch.setattr(examples, "_ROOT", tmp_path / "root")
    assert set(copy_example("all", tmp_path / "copy")) == set(map(Path, ["specs/all.toml", *needed]))
