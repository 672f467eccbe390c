"""The Python interface."""

from pipeline.api.loading import check, load, loads
from pipeline.api.pipelines import Pipeline

__all__ = ["Pipeline", "check", "load", "loads"]
