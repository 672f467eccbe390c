import numpy as np
import pytest

import pipeline


class Tiled:
    """Runs a spec whole and under a memory limit."""

    def __init__(self, text, inputs, limit, **options):
        self.text, self.inputs = text, inputs
        with pipeline.loads(text, memory_limit=limit, **options) as loaded:
            self.plan = repr(loaded.plan(inputs))
            self.outputs = loaded.run(inputs)
        self._options = options

    def __getitem__(self, name):
        return self.outputs[name]

    @property
    def sweeps(self):
        return self.plan.count(" tiles of ")

    def assert_same_as_whole(self, close=()):
        """Bit for bit, but for the outputs that are sums of floats."""
        with pipeline.loads(self.text, **self._options) as loaded:
            whole = loaded.run(self.inputs)
        assert list(whole) == list(self.outputs)
        for name, expected in whole.items():
            found, about = self.outputs[name], f"{name}\n{self.text}\n{self.plan}"
            assert (found.dtype, found.shape) == (expected.dtype, expected.shape), about
            if name in close:
                np.testing.assert_allclose(found, expected, rtol=2e-5, atol=1e-5, err_msg=about)
            else:
                np.testing.assert_array_equal(found, expected, err_msg=about)


@pytest.fixture
def cubic_tiles(monkeypatch):
    """Small arrays are otherwise cut along as few axes as will do, since short rows are slow to read."""
    monkeypatch.setattr("pipeline.tiles.planning.sizing._RUN_BYTES", 0)
    monkeypatch.setattr("pipeline.tiles.planning.sizing._INNER_CUT_LOSS", 0)


@pytest.fixture
def tiled():
    def run(text, inputs, limit, **options):
        result = Tiled(text, inputs, limit, **options)
        assert result.sweeps, result.plan
        return result

    return run
