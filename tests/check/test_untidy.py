"""Specs and kernels as people save them give the same results, and the same positions, as clean ones."""

import codecs

import pytest

import pipeline

SPEC = """# Größe: 4 µm
description = "doublé"
[kernels.k]
file = 'mes noyaux\\é.cl'
[buffers]
a = { dtype = "int32", values = [1, 2, 3], output = true }
[[tasks]]
kernel = "twice"
global = 3
[[tasks]]
compute = '''
a = a + 1
a = a * 10
'''
"""
KERNEL = """// Ångström
#include "facteur é.h"
#define AT \\
    get_global_id(0)
kernel void twice(global int *a) { a[AT] *= FACTOR; } // voilà
"""
SAVED = {
    "clean": str.encode,
    "byte-order mark": lambda text: codecs.BOM_UTF8 + text.encode(),
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "UTF-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "UTF-16, big-endian": lambda text: codecs.BOM_UTF16_BE + text.encode("utf-16-be"),
    "Latin-1": lambda text: text.encode("latin-1"),
    "no final newline": lambda text: text.rstrip().encode(),
}


def saved(tmp_path, encode, spec=SPEC, kernel=KERNEL, header=b"#define FACTOR 2"):
    folder = tmp_path / "mon été"
    (folder / "mes noyaux").mkdir(parents=True)
    (folder / "mes noyaux" / "é.cl").write_bytes(encode(kernel))
    (folder / "mes noyaux" / "facteur é.h").write_bytes(header)
    (folder / "le spec.toml").write_bytes(encode(spec))
    return folder / "le spec.toml"


@pytest.mark.parametrize("way", SAVED)
def test_the_result_is_the_same(tmp_path, way):
    spec = saved(tmp_path, SAVED[way])
    assert pipeline.check(spec) == []
    with pipeline.load(spec) as loaded:
        assert loaded.run()["a"].tolist() == [30, 50, 70]


@pytest.mark.parametrize("way", SAVED)
def test_mistakes_are_found_at_the_same_places(tmp_path, way):
    kernel = KERNEL.replace("*= FACTOR", "*= /* é */ FACTEUR")
    found = pipeline.check(saved(tmp_path, SAVED[way], SPEC.replace("a * 10", "b * 10"), kernel))
    assert [(each.code, each.line, each.column) for each in found] == [
        ("unknown-name", 13, 1),
        ("kernel-source", 5, 53),
    ]


@pytest.mark.parametrize("way", ["byte-order mark", "CRLF", "Latin-1"])
def test_untidy_headers(tmp_path, way):
    with pipeline.load(saved(tmp_path, str.encode, header=SAVED[way]("// café\n#define FACTOR 2\n"))) as loaded:
        assert loaded.run()["a"].tolist() == [30, 50, 70]


def test_a_header_in_utf_16_names_the_cause(tmp_path):
    first = pipeline.check(saved(tmp_path, str.encode, header="#define FACTOR 2".encode("utf-16")))[0]
    assert "UTF-16" in first.message
    assert first.help == "save the header as UTF-8"


def test_text_in_no_known_encoding_names_the_cause(tmp_path):
    (found,) = pipeline.check(saved(tmp_path, lambda text: text.encode("utf-32")))
    assert (found.code, found.help) == ("text-encoding", "save it as UTF-8 text")
