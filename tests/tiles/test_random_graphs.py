"""Random graphs under random memory limits give the bits of a whole run."""

import os
import re

import pytest

import pipeline
from tests.tiles.conftest import Tiled
from tests.tiles.random_graphs import RandomSpec

FIRST = int(os.environ.get("PIPELINE_FIRST_SEED", "0"))
COUNT = int(os.environ.get("PIPELINE_RANDOM_GRAPHS", "12"))


@pytest.mark.filterwarnings("ignore::pipeline.SpecWarning")
@pytest.mark.parametrize("seed", range(FIRST, FIRST + COUNT))
def test_tiles_give_the_bits_of_a_whole_run(seed):
    spec = RandomSpec(seed)
    limit = int(spec.inputs["a"].nbytes * spec.random.uniform(0.3, 1.9))
    try:
        result = Tiled(spec.text, spec.inputs, limit)
    except pipeline.SpecError as error:
        enough = re.search(r"([\d.]+ \w+) of device memory would do", str(error))
        assert enough, f"{error}\n{spec.text}"
        result = Tiled(spec.text, spec.inputs, enough[1])
    result.assert_same_as_whole()
