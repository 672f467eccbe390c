from collections.abc import Callable, Iterator

import pytest

from pipeline.frontend.opencl_c import read_program
from pipeline.ir.kernels import Kernel, Source


@pytest.fixture(autouse=True, scope="module")
def private_cache(tmp_path_factory: pytest.TempPathFactory) -> Iterator[None]:
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PIPELINE_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def kernel_of() -> Callable[..., Kernel]:
    """Reads the kernel `f` from a source that must have no errors."""

    def read(text: str, *options: str) -> Kernel:
        program = read_program(Source(f'#line 1 "f.cl"\n{text}', options=options), None)
        assert program.errors == ()
        return program.kernels["f"]

    return read
