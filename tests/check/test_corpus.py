"""Each spec in corpus/ ends with all that `pipeline check` says of it, in comments that start with "#>".

After changing a message on purpose, run this file as a script to write them again, and read the difference.
"""

import re
from contextlib import chdir
from pathlib import Path

import pytest

from pipeline.frontend.resolve import Request, resolve
from pipeline.report.diagnostics import diagnostics_text, unchecked_text

CORPUS = Path(__file__).parent / "corpus"
NAMES = sorted(path.name for path in CORPUS.glob("*.toml"))
STANDARD_LIBRARY = re.compile(r"\S*pipeline/std/(\S+?):\d+")


def said_of(name):
    with chdir(CORPUS):
        outcome = resolve(Path(name), Request(proves=True))
        parts = [diagnostics_text(outcome.diagnostics), unchecked_text(outcome.unchecked)]
    assert all(diagnostic.help for diagnostic in outcome.diagnostics)
    return [f"#> {line}" for part in parts for line in STANDARD_LIBRARY.sub(r"std/\1", part).splitlines()]


def split(name):
    lines = (CORPUS / name).read_text(encoding="utf-8").splitlines()
    return [line for line in lines if not line.startswith("#>")], [line for line in lines if line.startswith("#>")]


@pytest.mark.parametrize("name", NAMES)
def test_exact_text(name):
    expected = split(name)[1]
    assert expected
    assert said_of(name) == expected


if __name__ == "__main__":
    for name in NAMES:
        spec = "\n".join(split(name)[0]).rstrip()
        (CORPUS / name).write_text("\n".join([spec, "", *said_of(name), ""]), encoding="utf-8")
