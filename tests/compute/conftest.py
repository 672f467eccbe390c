import pytest
from compute.reference import pretend


@pytest.fixture(params=["for a CPU", "for a GPU"])
def kernel_shape(request, monkeypatch):
    """Kernels are written differently for the two. Any device can run both."""
    pretend(monkeypatch, is_cpu=request.param == "for a CPU")
