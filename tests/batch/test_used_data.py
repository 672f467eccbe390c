"""A used spec's own data counts as part of the spec, and the caller's inputs do not."""

import numpy as np
from support import write_spec

from pipeline.frontend.resolve import NominalMachine, Request, resolve
from pipeline.ir.account import Account

INNER = """
buffers.x = { input = true }
buffers.gain = { input = "gain.npy" }
buffers.y = { like = "x", output = true }
tasks = [{ compute = "y = x * gain" }]
"""
SPEC = """
buffers.a = { input = "a.npy" }
buffers.b = { like = "a", output = true }
tasks = [{ use = "inner.toml", args = { x = "a", y = "b" } }]
"""


def test_an_account_tells_the_data_of_a_used_spec_from_other_inputs(tmp_path):
    for name in ("a", "gain"):
        np.save(tmp_path / name, np.ones(4, "float32"))
    spec = write_spec(tmp_path, SPEC, {"inner.toml": INNER})
    account = Account.of(resolve(spec, Request(machine=NominalMachine())).complete())
    assert sorted(path.file.name for path in account.inputs.values()) == ["a.npy", "gain.npy"]
    assert [path.file.name for path in account.used_spec_data] == ["gain.npy"]
