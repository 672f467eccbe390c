"""From a spec to a graph: names, types and shapes are resolved, and mistakes are found. No device is needed."""

from pipeline.frontend.resolve.building import resolve
from pipeline.frontend.resolve.request import Machine, NominalMachine, Outcome, Request

__all__ = ["Machine", "NominalMachine", "Outcome", "Request", "resolve"]
