"""`run --sanitize`: the job that runs on the simulator."""

from __future__ import annotations

from dataclasses import replace

from pipeline.engine.job import Job
from pipeline.ir.graph import Graph
from pipeline.planner import Options
from pipeline.runtime.execute.state import Watcher
from pipeline.runtime.machine import OpenCLMachine
from pipeline.runtime.sanitizer.executor import SanitizingExecutor


class SanitizedJob(Job):
    def __init__(self, graph: Graph, machine: OpenCLMachine, options: Options, watcher: Watcher | None = None) -> None:
        # Whatever else a false claim of access would mislead must not hide it or spoil the data first.
        super().__init__(graph, machine, replace(options, overlap=False, fold=False, reuse=False, prune=False), watcher)
        self.executor.close()
        self.executor = SanitizingExecutor(self.plan, machine, watcher)
        self.plan = self.executor.plan
