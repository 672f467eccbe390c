"""The table from other libraries' names promises nothing that is missing."""

import re

from support import ROOT

from pipeline.expr.functions import FUNCTIONS
from pipeline.frontend.resolve.compute.functions import MODULES

PAGE = (ROOT / "docs/numpy.md").read_text(encoding="utf-8")


def test_each_function_exists():
    named = " ".join(re.findall(r"\| `([\w ]+)` \| the same", PAGE)).split()
    assert len(named) > 50
    assert [name for name in named if name not in (*FUNCTIONS, *MODULES)] == []


def test_each_step_exists():
    steps = set(re.findall(r"std:(\w+)", PAGE))
    assert steps and steps <= {spec.stem for spec in (ROOT / "pipeline/std").glob("*/*.toml")}
