"""Run OpenCL task graphs from TOML files. The names in `__all__` are the whole public interface."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from pipeline._loader import register_intel_runtime as _register_intel_runtime
from pipeline._version import __version__

if TYPE_CHECKING:
    from pipeline.api import Pipeline, check, load, loads
    from pipeline.diagnostics import Diagnostic, PipelineError, RunError, SpecError, SpecWarning

__all__ = [
    "Diagnostic",
    "Pipeline",
    "PipelineError",
    "RunError",
    "SpecError",
    "SpecWarning",
    "__version__",
    "check",
    "load",
    "loads",
]

# Now, since the caller may ask pyopencl for its platforms before loading a spec.
_register_intel_runtime()


def __getattr__(name: str) -> Any:
    # The command line imports this package too, and must not pay for what it does not use.
    if name not in __all__:
        raise AttributeError(f"module 'pipeline' has no attribute {name!r}")
    from importlib import import_module

    return getattr(
        import_module("pipeline.api" if name in ("Pipeline", "check", "load", "loads") else "pipeline.diagnostics"),
        name,
    )


def __dir__() -> list[str]:
    return list(__all__)
