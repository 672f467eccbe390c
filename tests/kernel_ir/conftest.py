import pytest

from pipeline.frontend.opencl_c.modules import lower_program
from pipeline.ir.kernel.verify import verify
from pipeline.ir.kernels import Source


@pytest.fixture(scope="session")
def lowered():
    """Lowers the text of a file `f.cl`, and verifies the result."""

    def lower(text, **settings):
        module = lower_program(Source(f'#line 1 "f.cl"\n{text}', **settings))
        verify(module)
        return module

    return lower
