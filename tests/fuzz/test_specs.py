"""Damage whole specs at random: `check` must answer with diagnostics, never with an exception."""

import json
import os
import re
import shutil
from pathlib import Path
from random import Random

import pytest
import tomli
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support import ROOT, SPECS

import pipeline
from pipeline.report.diagnostics import diagnostics_text

fuzz = settings(
    max_examples=int(os.environ.get("PIPELINE_FUZZ_EXAMPLES", 100)), suppress_health_check=list(HealthCheck)
)

ODD_VALUES = [0, -1, 1, 2.5, 2**63, 10**400, float("nan"), float("inf"), True, False, [], [[]], [0], [1, 2, 3, 4], {}]
ODD_VALUES += ["", " ", "auto", ".", "..", "/", "x" * 300, "{", "\0", "é", "[]", "'text'", "[[1], 2]", "None", "..."]
ODD_VALUES += [{"text": "x"}, {"local": "'x'"}, {"local": [1]}, {"null": True}, {"sampler": {"filter": []}}, ["'x'"]]
ODD_VALUES += ["float4", "bool", "float3", "Body", "half", "a.npy", "a.csv", "a.raw", "a.npz::x", "nan", "2 ** 1000"]
# "@" stands for one of the spec's names, and "#" for a number.
FORMS = [
    "@", "@[0]", "@[#]", "@[#:]", "@[:#]", "@[::#]", "@[#, #]", "@[None]", "@[..., #]", "@[@]", "@['id']",
    "@.shape", "@.size", "@.dtype", "@.shape[#]", "@.view(#)", "@.view('uint8')", "@.view('float4')", "[@, #]",
    "@ + #", "@ * @", "# ** @", "@ // #", "@ << #", "-@", "~@", "not @", "@ and #", "# if @ else @", "@ < #",
    "sum(@)", "max(@)", "min(@, #)", "round(@, #)", "int(@)", "uint8(@)", "where(@, #, @)", "clip(@, #, #)",
    "round_up(@, #)", "device.compute_units",
]  # fmt: skip
NUMBERS = ["0", "1", "-1", "2.5", "nan", "inf", "2 ** 64", "2 ** 1000", "'x'", "[1, 2]", "[]", "True"]


@pytest.fixture(scope="module")
def seeds(tmp_path_factory):
    """Each seed's data, and a path beside its kernels at which to write it."""
    folder = tmp_path_factory.mktemp("fuzz")
    for source in (SPECS, ROOT / "kernels", ROOT / "tests" / "check" / "corpus"):
        shutil.copytree(source, folder / source.name)
    paths = [path for path in sorted(folder.glob("*/*.toml")) if not path.name.startswith("toml_")]
    return [(path.with_name("damaged.toml"), path.read_text(encoding="utf-8")) for path in paths]


def slots(value):
    """Every (container, key) in the data."""
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from slots(value[key])


def as_toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{json.dumps(key)} = {as_toml(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(as_toml, value)) + "]"
    return json.dumps(value) if isinstance(value, str | bool) else str(value)


def expression(random, names, depth):
    def fill(hole):
        if depth and random.random() < 0.3:
            return f"({expression(random, names, depth - 1)})"
        return random.choice(names if hole.group() == "@" or random.random() < 0.3 else NUMBERS)

    return re.sub("[@#]", fill, random.choice(FORMS))


def damage(random, data, donor, names):
    if not (places := list(slots(data))):
        return
    container, key = random.choice(places)
    match random.randrange(7):
        case 0:
            del container[key]
        case 1:
            container[key] = tomli.loads(f"v = {as_toml(random.choice(ODD_VALUES))}")["v"]
        case 2:
            other, other_key = random.choice(list(slots(donor)))
            copy = tomli.loads(f"v = {as_toml(other[other_key])}")["v"]
            container[other_key if isinstance(container, dict) and isinstance(other_key, str) else key] = copy
        case 3 if isinstance(data.get("tasks"), list):
            target = random.choice([random.choice(names), "fresh", expression(random, names, 0)])
            data["tasks"].append({"compute": f"{target} = {expression(random, names, 2)}"})
        case _:
            leaves = [(parent, at) for parent, at in places if not isinstance(parent[at], dict | list)]
            container, key = random.choice(leaves or places)
            container[key] = expression(random, names, 1)


def assert_answers(path):
    diagnostics = pipeline.check(path)
    diagnostics_text(diagnostics).encode()
    for diagnostic in diagnostics:
        assert diagnostic.help and diagnostic.line >= 1 and diagnostic.column >= 1
        assert Path(diagnostic.file).is_file()


@fuzz
@given(st.integers(0, 1 << 32))
def test_damaged_values(seeds, seed):
    random = Random(seed)
    path, text = random.choice(seeds)
    data, donor = tomli.loads(text), tomli.loads(random.choice(seeds)[1])
    indices = re.findall(r'for = "(\w+)', text)
    names = [*data.get("params", ()), *data.get("buffers", ()), *indices] or ["pi"]
    for _ in range(random.randint(1, 3)):
        damage(random, data, donor, names)
    path.write_text("".join(f"{json.dumps(key)} = {as_toml(value)}\n" for key, value in data.items()))
    assert_answers(path)


@fuzz
@given(st.integers(0, 1 << 32), st.binary(max_size=3))
def test_damaged_bytes(seeds, seed, noise):
    random = Random(seed)
    path, text = random.choice(seeds)
    data = text.partition("\n#>")[0].encode()
    start = random.randrange(len(data))
    path.write_bytes(data[:start] + noise + data[start + random.choice([0, 1, 5, len(data)]) :])
    assert_answers(path)
