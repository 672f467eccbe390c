"""What a spec shares with all the specs that it uses, while it is resolved."""

from __future__ import annotations

from pipeline.expr.values import Kind
from pipeline.resolve.context.budget import Budget
from pipeline.resolve.context.devices import DeviceTable
from pipeline.resolve.context.draft import GraphDraft
from pipeline.resolve.context.findings import Findings
from pipeline.resolve.context.spec_files import SpecFiles
from pipeline.resolve.request import Request


class Widened(Exception):
    """A loop turned an integer variable into a float one, so the spec must be resolved again."""


class Resolution:
    def __init__(self, request: Request, loop_kinds: dict[tuple[str, str], Kind]) -> None:
        self.request = request
        self.loop_kinds = loop_kinds  # by loop and variable; kept from one attempt to the next
        self.findings = Findings()
        self.budget = Budget()
        self.devices = DeviceTable(request.machine, self.findings)
        self.files = SpecFiles()
        self.draft = GraphDraft()
