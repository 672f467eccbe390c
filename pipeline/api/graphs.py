"""A loaded spec's graph for each call, kept true to the spec's files."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from pipeline.api.inputs import described, file_headers
from pipeline.diagnostics import Diagnostic
from pipeline.engine.job import resolve_on, resolve_tuned, tuning_path
from pipeline.formats import DataPath
from pipeline.frontend.resolve import Outcome, Request
from pipeline.frontend.resolve.context.spec_files import SpecFiles, is_standard
from pipeline.frontend.resolve.survey import fill_path
from pipeline.frontend.resolve.values.given_paths import plain_input
from pipeline.ir.account import Account
from pipeline.ir.graph import Graph
from pipeline.runtime.machine import OpenCLMachine
from pipeline.support.files import file_version
from pipeline.support.notices import notify


class Call(NamedTuple):
    inputs: Mapping[str, Any]  # arrays, and paths with their holes filled
    params: Mapping[str, Any]
    outputs: tuple[str, ...] | None


class Graphs:
    def __init__(self, path: Path, request: Request, machine: OpenCLMachine, tuned: bool) -> None:
        self.path, self.request, self.machine, self.tuned = path, request, machine, tuned
        self.name = path.name if request.inline else f"std:{path.stem}" if is_standard(path) else str(path)
        self._sources: dict[str, object] = {}  # the version of each file that the graphs were made from
        self._told: set[str] = set()
        self._load()

    def _load(self) -> None:
        """Raises before it lets go of anything, so a faulty edit fails every run until it is mended."""
        outcome = resolve_on(self.machine, self.path, self.request, self.tuned)
        self.spec = SpecFiles(self.request.inline).load(self.path).spec
        self.is_batch = outcome.batch is not None
        self.as_loaded = None if outcome.unchecked else outcome.graph
        self._files_as_loaded = self.as_loaded and file_headers(self.as_loaded, {})
        has_no_file = self.request.inline or is_standard(self.path)
        self._sources = {} if has_no_file else {str(self.path): file_version(self.path)}
        self._note(outcome)

    def _note(self, outcome: Outcome) -> None:
        if outcome.graph:
            has_tuning = self.tuned and not self.request.inline
            account = Account.of(outcome.graph, tuning_path(self.path) if has_tuning else None)
            # The library's files change only with the installation, and each look costs every run its time.
            files = {str(file): file_version(file) for file in account.sources if not is_standard(file)}
            self._sources = files | self._sources
        self.tell(outcome.warnings)

    def tell(self, warnings: Iterable[Diagnostic | str]) -> None:
        """Each once, however many graphs have it."""
        for text in map(str, warnings):
            if text not in self._told:
                notify(text)
                self._told.add(text)

    def reload_if_edited(self) -> bool:
        """A file that is gone is no edit: a spec may be loaded from a temporary folder."""
        for file, version in self._sources.items():
            # Each run pays for this, and asking is far quicker than a stat that fails.
            if (version or os.access(file, os.F_OK)) and file_version(file) not in (version, None):
                self._load()
                return True
        return False

    def call(self, inputs: Mapping[str, Any], params: Mapping[str, Any], outputs: tuple[str, ...] | None) -> Call:
        call = Call(inputs, params, outputs)
        if not (texts := {name: value for name, value in inputs.items() if isinstance(value, str)}):
            return call
        paths = {name: plain_input(text) or self._filled(text, call) for name, text in texts.items()}
        return Call({**inputs, **paths}, params, outputs)

    def _filled(self, text: str, call: Call) -> DataPath:
        request = replace(self._request_for(call), machine=self.machine, needs_inputs=False)
        return DataPath.parse(fill_path(self.path, request, text), Path())

    def _request_for(self, call: Call) -> Request:
        params = {**self.request.params, **call.params}
        return replace(
            self.request, params=params, inputs=described(call.inputs), wanted=call.outputs, needs_inputs=True
        )

    def graph_for(self, call: Call) -> Graph:
        """Raises SpecError."""
        is_as_loaded = not call.inputs and not call.params and call.outputs is None
        if is_as_loaded and self.as_loaded and self._files_as_loaded == file_headers(self.as_loaded, {}):
            return self.as_loaded
        outcome = resolve_on(self.machine, self.path, self._request_for(call), self.tuned)
        self._note(outcome)
        return outcome.complete()

    def graph_with_steps(self, call: Call) -> Graph:
        """For a tiled run."""
        return resolve_on(
            self.machine, self.path, replace(self._request_for(call), keeps_steps=True), self.tuned
        ).complete()

    def varying_graph(self, call: Call, varying: frozenset[str]) -> Graph | None:
        """One for any values of these params, if there is one."""
        outcome = resolve_tuned(self.machine, self.path, replace(self._request_for(call), varying=varying), self.tuned)
        if outcome.graph:
            self._note(replace(outcome, diagnostics=()))
        return outcome.graph
