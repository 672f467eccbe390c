"""The first stage: from an item's files to its inputs on the device."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import replace
from functools import partial

import numpy as np

from pipeline import formats
from pipeline.batch.assignment import Assignment, subject
from pipeline.batch.files.stacks import StackReaders
from pipeline.engine.errors import problems_at
from pipeline.engine.flow import Bundle, attempt
from pipeline.engine.job import resolve_on
from pipeline.engine.stages import Engine, Loaded, Specialization
from pipeline.formats import DataPath, TemplateReader
from pipeline.ir.batch import Item, label
from pipeline.ir.graph import Graph
from pipeline.runtime.memory.feeds import ContentFeed, Feed, FileFeed, SliceFeed
from pipeline.support.notices import notify


class ItemReader:
    def __init__(self, assignment: Assignment, engine: Engine) -> None:
        self._assignment = assignment
        self._streams = assignment.batch.inputs
        self._first = assignment.batch.first
        self._told = set(assignment.told)
        self._engine = engine
        self._stacks = StackReaders()
        self._files = {name: TemplateReader() for name, stream in self._streams.items() if not stream.slice}

    def load(self, bundle: Bundle) -> Bundle:
        return self._engine.upload_all([attempt(self._feeds, before) for before in bundle])

    def _feeds(self, item: Item, _: None) -> Loaded:
        paths = self._assignment.inputs(item)
        contents = {name: read for name, files in self._files.items() if (read := files.read(paths[name]))}
        layouts = [
            contents[name][0].layout if name in contents else self._layout(name, path) for name, path in paths.items()
        ]
        specialization = self._specialize(item, paths, tuple(layouts))
        feeds: dict[str, Feed] = {}
        if not specialization.fits:
            return Loaded(specialization, feeds)
        for name, path in paths.items():
            buffer, key = specialization.graph.buffers[name], self._streams[name].slice
            found = contents[name][1] if name in contents else None
            if key:
                feeds[name] = SliceFeed(
                    buffer, partial(self._stacks.read_into, path, self._streams[name].axis), item[key]
                )
            elif isinstance(found, np.ndarray):
                feeds[name] = ContentFeed(buffer, path, found)
            else:
                feeds[name] = FileFeed(buffer, path, found)
        spare = {
            name: feeds.pop(name) for name in specialization.sweep.read_already(item, self._first) if name in feeds
        }
        return Loaded(specialization, feeds, spare)

    def _specialize(self, item: Item, paths: Mapping[str, DataPath], layouts: Hashable) -> Specialization:
        assignment = self._assignment

        def resolve() -> Graph:
            request = replace(assignment.request, item=item)
            outcome = resolve_on(self._engine.machine, assignment.spec, request, assignment.tuned)
            # An item of another type than the first may be the first to wrap around, or to lose precision.
            for warning in outcome.warnings:
                if subject(warning) not in self._told:
                    self._told.add(subject(warning))
                    notify(f"{warning}\n  first in the item {label(item)}")
            return outcome.complete()

        key = (layouts, *[item[name] for name in assignment.batch.fixed])
        return self._engine.specialize(key, paths, resolve, assignment.batch)

    def _layout(self, name: str, path: DataPath) -> Hashable:
        stream = self._streams[name]
        assert stream.path is not None
        with problems_at(stream.path.place):
            return self._stacks.header(path, stream.axis).layout if stream.slice else formats.layout(path)

    def close(self) -> None:
        self._stacks.close()
