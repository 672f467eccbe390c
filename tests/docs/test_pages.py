"""Every spec, program and command in the README and the manual works."""

import os
import re

import numpy as np
import pytest
from doc_pages import FENCE, blocks_of, failures_of, save
from support import ROOT, SPECS, working_devices

import pipeline
from pipeline.scaffold.first_spec import first_spec

DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", *sorted(DOCS.rglob("*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    # pyopencl's own choice would be the first platform, which is a simulator once the test tools are installed.
    default = next(device for device in working_devices() if not device.is_simulator)
    monkeypatch.setenv("PYOPENCL_CTX", os.environ.get("PYOPENCL_CTX", default.address))
    return tmp_path


@each_page
def test_page_works(page, folder):
    failures = failures_of(page, folder)
    assert not failures, "\n\n".join(failures)


@each_page
def test_links_lead_somewhere(page):
    prose = re.sub(r"`[^`\n]*`", "", FENCE.sub("", page.read_text(encoding="utf-8")))
    targets = re.findall(r"\]\((?!\w+:)([^)#\s]+)[^)]*\)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_mistakes_on_a_page_are_found(folder):
    wrong = [
        ("toml", "tasks = ["),
        ("toml", '[[tasks]]\nkernel = "absent"\nglobal = 1'),
        ("toml", '# fragment\n[[tasks]]\nkernal = "blur"'),
        ("toml", "[buffers]\na = { values = [1], expect = { values = [2] } }"),
        ("python", "assert 1 + 1 == 3"),
        ("python", "# fragment\nprint("),
        ("sh", "pipeline check absent.toml | cat"),
        ("sh", "pipeline check specs/saxpy.toml  # fails"),
        ("sh", "pipeline run a.toml --fast  # needs a GPU"),
        ("sh", "pipeline walk a.toml  # needs a GPU"),
    ]
    right = [
        ("toml", '# fragment\nkernel = "blur"'),
        ("toml", '[buffers]\na = { input = "absent.npy", output = true }'),
        ("python", "# fragment\nundefined()"),
        ("sh", "make nothing\npipeline check absent.toml  # fails\npipeline run a.toml --device gpu  # needs a GPU"),
    ]
    page = folder / "page.md"
    page.write_text("".join(f"```{language}\n{text}\n```\n" for language, text in wrong + right))
    lines = [int(failure.split(":")[1]) for failure in failures_of(page, folder)]
    assert lines == [block.line for block in blocks_of(page)[: len(wrong)]]


def save_named_blocks(page, folder):
    blocks = {block.file: block for block in blocks_of(page) if block.file}
    for name, block in blocks.items():
        save(block, folder / name)
    return blocks


def test_the_ported_spec_gives_what_its_host_program_gives(folder):
    blocks = save_named_blocks(DOCS / "porting.md", folder)
    host = {"__name__": "host"}
    exec(blocks["host.py"].text, host)
    import pyopencl

    # Rounding is the same only on the same device.
    queue = pyopencl.CommandQueue(host["context"])
    with pipeline.load("smooth.toml", queue=queue) as ported:
        np.testing.assert_array_equal(ported.run()["signal"], np.load("by_hand.npy"))

    expected = np.random.default_rng(1).uniform(0, 1, host["n"])
    for _ in range(host["passes"]):
        expected = np.convolve(np.pad(expected, 1, "edge"), [0.25, 0.5, 0.25], "valid")
    np.testing.assert_allclose(np.load("by_hand.npy"), expected, rtol=1e-5)


def test_the_tutorial_shows_what_init_prints(folder):
    save_named_blocks(DOCS / "tutorial.md", folder)
    printed = first_spec([(folder / "sharpen.cl").relative_to(folder)], {})
    assert printed in [block.text for block in blocks_of(DOCS / "tutorial.md")]


def test_every_example_is_shown():
    page = (DOCS / "examples.md").read_text(encoding="utf-8")
    assert [spec.name for spec in SPECS.glob("*.toml") if f"(../specs/{spec.name})" not in page] == []
