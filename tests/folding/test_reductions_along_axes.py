"""Reductions along axes in a folded loop."""

import numpy as np
import pytest
from compute.reference import pretend
from folding.jobs import both_ways, outcome, said

BALANCING = """
    [buffers]
    a = { dtype = "float32", shape = [40, 68], fill = "1 + (i * 68 + j) * 7 % 11", output = true }
    spread = { dtype = "float32", shape = 40, output = true }
    [[tasks]]
    name = "balance"
    for = "t in range(30)"
    body = [{ compute = '''
    a /= sum(a, axis=0)
    spread[:t] = std(a[:t], axis=1)
    a /= sum(a, axis=1, keepdims=True)
    ''' }]
"""


@pytest.mark.parametrize("device", ["eager", "with_tickets"])
def test_they_fold_and_give_the_same_bits(tmp_path, request, monkeypatch, device):
    request.getfixturevalue(device)
    if device == "with_tickets":
        pretend(monkeypatch, is_cpu=False)
    folded, plain = both_ways(tmp_path, BALANCING)
    assert "not folded" not in said(folded)[0]
    assert outcome(folded) == outcome(plain)
    a = (1 + np.arange(40 * 68) * 7 % 11).reshape(40, 68).astype(float)
    for _ in range(30):
        a /= a.sum(0)
        spread = a.std(1)
        a /= a.sum(1, keepdims=True)
    found = folded.run({}).outputs
    np.testing.assert_allclose(found["a"], a, 1e-5)
    np.testing.assert_allclose(found["spread"][:29], spread[:29], 1e-4)
