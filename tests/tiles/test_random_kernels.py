"""Random kernels under random memory limits give the bits of a whole run, or are refused."""

import os

import pytest

import pipeline
from tests.tiles.conftest import Tiled
from tests.tiles.random_kernels import RandomKernels

FIRST = int(os.environ.get("PIPELINE_FIRST_SEED", "0"))
COUNT = int(os.environ.get("PIPELINE_RANDOM_GRAPHS", "10"))


@pytest.mark.filterwarnings("ignore::pipeline.SpecWarning")
@pytest.mark.parametrize("seed", range(FIRST, FIRST + COUNT))
def test_tiles_give_the_bits_of_a_whole_run(seed, request):
    if seed % 2:
        request.getfixturevalue("cubic_tiles")
    spec = RandomKernels(seed)
    limit = int(spec.inputs["a"].nbytes * spec.random.uniform(0.3, 1.7))
    try:
        result = Tiled(spec.text, spec.inputs, limit)
    except (pipeline.SpecError, pipeline.RunError) as error:
        is_refused = isinstance(error, pipeline.SpecError) and "of device memory would do" in str(error)
        assert is_refused or ("halo = " in spec.text and "[false-halo]" in str(error)), f"{error}\n{spec.text}"
    else:
        result.assert_same_as_whole()
