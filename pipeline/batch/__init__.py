"""Many items through one plan: streamed on each device, resumable, and spread over a cluster."""

from __future__ import annotations

from pathlib import Path

from pipeline.diagnostics import Problem
from pipeline.frontend.spec.loading import load_spec
from pipeline.support import limits
from pipeline.support.files import read_text


def is_batch(spec: Path) -> bool:
    """False, too, for a spec that cannot be read: resolving it will say why."""
    try:
        readable = spec.is_file() and spec.stat().st_size <= limits.SPEC_BYTES
        return readable and "batch" in read_text(spec) and bool(load_spec(spec).spec.batch)
    except (OSError, Problem):
        return False
