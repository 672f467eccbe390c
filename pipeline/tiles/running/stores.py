"""The contents that lie on the host between stages: inputs, outputs and temporary files."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace
from typing import Any, Protocol

import numpy as np

from pipeline.formats import DataPath, Storage
from pipeline.formats.boxes import Box, BoxReader, BoxWriter, array_boxes, check_by_boxes, disk_bytes, unpacked_bytes
from pipeline.formats.cutting import sizes_of, slabs
from pipeline.ir.graph import Buffer, Random
from pipeline.runtime.memory.feeds import RandomFeed, feed_for
from pipeline.support.dtypes import Array, DType, Shape, host_layout
from pipeline.support.files import flush_to_disk, write_errors
from pipeline.tiles.cuts import core_shape
from pipeline.tiles.inputs import open_input
from pipeline.tiles.planning.dataflow import Loaded, Version, Viewed
from pipeline.tiles.planning.plans import TiledPlan
from pipeline.tiles.running.folders import DiskNeed, WorkFolders
from pipeline.tiles.running.gathers import GatherReader
from pipeline.tiles.running.headway import Headway
from pipeline.tiles.running.readers import PaddedReader, ViewReader
from pipeline.tiles.tasks.gathers import GatheredView


class Writer(Protocol):
    chunks: Shape | None

    def write(self, box: Box, array: Array) -> None: ...


class _ArrayWriter:
    chunks: Shape | None = None

    def __init__(self, array: Array) -> None:
        self._array = array

    def write(self, box: Box, array: Array) -> None:
        self._array[box] = array


class Stores:
    """For any thread. Several processes may each have one for the same folders, if one alone calls `create`.

    `paths` says which outputs go to files. With `zeros`, tiles gather the others in the arrays that it makes.
    """

    def __init__(
        self,
        plan: TiledPlan,
        inputs: Mapping[str, Any],
        paths: Mapping[str, DataPath],
        folders: WorkFolders,
        zeros: Callable[[Shape, DType], Array] | None = None,
    ) -> None:
        self.plan, self.paths, self.folders = plan, paths, folders
        self.zeros = zeros or np.zeros
        self._inputs = inputs
        self._lock = threading.RLock()
        self._readers: dict[Version, BoxReader] = {}
        self._writers: dict[Version, BoxWriter] = {}
        self._unflushed: list[Path] = []
        self.arrays: dict[Version, Array] = {}
        self._grains = {
            version: host_layout(buffer.element, core_shape(buffer.name, buffer.shape, stage.cuts))[1]
            for stage in plan.stages
            for version in stage.group.goals
            for buffer in [self.buffer(version)]
        }
        by_tiles = {
            goal for stage in plan.stages if stage.cuts for goal in stage.group.goals if goal not in stage.joined
        }
        # The outputs that tiles write themselves. The others are copied when all is done.
        self.direct: dict[Version, str] = {}
        for download, version in plan.flow.outputs:
            name, path = download.output, paths.get(download.output)
            if version in by_tiles and not download.rows and (not check_by_boxes(path, True) if path else zeros):
                self.direct.setdefault(version, name)

    def buffer(self, version: Version) -> Buffer:
        return self.plan.graph.buffers[version.buffer]

    def layout(self, version: Version) -> tuple[Any, Shape]:
        return host_layout(self.buffer(version).element, self.buffer(version).shape)

    def file(self, version: Version) -> Path:
        if (name := self.direct.get(version)) in self.paths:
            return self.folders.partials[str(name)]
        number = list(self.plan.graph.buffers).index(version.buffer)
        return self.folders.temporary / f"buffer{number}-{version.writer}.npy"

    def create(self, version: Version) -> None:
        """Begin the store of a stage's goal."""
        with self._lock:
            if version in self.direct and self.direct[version] not in self.paths:
                self.arrays[version] = self.zeros(*self.layout(version)[::-1])
            else:
                self._writers[version] = self._open_writer(version, reopen=False)

    def writer(self, version: Version) -> Writer:
        return _ArrayWriter(self.arrays[version]) if version in self.arrays else self.file_writer(version)

    def file_writer(self, version: Version) -> BoxWriter:
        with self._lock:
            if version not in self._writers:
                self._writers[version] = self._open_writer(version, reopen=True)
            return self._writers[version]

    def _open_writer(self, version: Version, reopen: bool) -> BoxWriter:
        path, storage = self._form(version)
        dtype, shape = self.layout(version)
        return BoxWriter(path, dtype, shape, storage, self._grains.get(version, shape), self.file(version), reopen)

    def _form(self, version: Version) -> tuple[DataPath, Storage]:
        if (name := self.direct.get(version)) in self.paths:
            return self.paths[str(name)], self.plan.graph.outputs[str(name)].storage
        return DataPath(self.file(version)), Storage()

    def keep_start(self, version: Version, array: Array) -> None:
        """In place of `create`: contents that are this array and then zeros."""
        self.save(self._start_file(version), array)

    def save(self, file: Path, array: Array) -> None:
        """A file of its own, among the temporary ones. A worker that was given up for dead may save it again."""
        draft = file.with_suffix(f".{os.urandom(4).hex()}")
        with write_errors(file):
            file.parent.mkdir(parents=True, exist_ok=True)
            with draft.open("wb") as opened:
                # Given a real file, NumPy would not say why a write has failed.
                np.lib.format.write_array(SimpleNamespace(write=opened.write), np.asarray(array), allow_pickle=False)
            draft.replace(file)
        with self._lock:
            self._unflushed.append(file)

    def _start_file(self, version: Version) -> Path:
        return self.file(version).with_suffix(".start.npy")

    def reader(self, version: Version) -> BoxReader:
        with self._lock:
            if version not in self._readers:
                self._readers[version] = self._open_reader(version)
            return self._readers[version]

    def _open_reader(self, version: Version) -> BoxReader:
        graph, (dtype, shape) = self.plan.graph, self.layout(version)
        if version in self.arrays:
            return array_boxes(self.arrays[version], dtype, shape, version.buffer)
        if self.is_own(version):
            if self._start_file(version).exists():
                return PaddedReader(shape, np.load(self._start_file(version), mmap_mode="r"))
            return self.file_writer(version)
        match self.plan.flow.sources[version]:
            case Viewed(base, GatheredView() as view):
                return GatherReader(self.reader(base), self.buffer(base), view)
            case Viewed(base, view):
                return ViewReader(self.reader(base), self.buffer(base), view)
            case Loaded(key):
                reader = open_input(graph, key, self._inputs.get(key))
                return reader or PaddedReader(shape, feed_for(self.buffer(version), graph.data[key], None).as_array())
        return PaddedReader(shape)

    def is_own(self, version: Version) -> bool:
        """Whether the run itself writes its file."""
        return version not in self.plan.flow.sources or self.is_drawn(version)

    def is_drawn(self, version: Version) -> bool:
        """Whether it is a large buffer of random numbers. They come in one order, so they are stored first."""
        source = self.plan.flow.sources.get(version)
        is_random = isinstance(source, Loaded) and isinstance(self.plan.graph.data[source.data], Random)
        return is_random and self.plan.room.is_large(self.buffer(version)) and self.layout(version)[0].kind != "c"

    def draw(self, version: Version) -> None:
        source, (dtype, shape) = self.plan.flow.sources[version], self.layout(version)
        assert isinstance(source, Loaded)
        random = self.plan.graph.data[source.data]
        assert isinstance(random, Random)
        generator = np.random.default_rng(random.seed)
        self.create(version)
        for box in slabs(shape, 8):
            slab = np.empty(sizes_of(box), dtype)
            RandomFeed(self.buffer(version), random).draw(generator, slab)
            self.writer(version).write(box, slab)

    def drop(self, version: Version) -> None:
        """Free the disk of contents that no later stage reads."""
        with self._lock:
            for opened in (self._readers.pop(version, None), self._writers.pop(version, None)):
                if opened:
                    opened.close()
            if version not in self.direct:
                for file in (self.file(version), self._start_file(version)):
                    with suppress(FileNotFoundError):
                        file.unlink()

    def let_go_of_written(self) -> None:
        """For a process that does not `create`: the one that does may begin these files anew, or drop them."""
        with self._lock:
            for version in [each for each in self._readers if self.is_own(self.plan.flow.stored_as(each))]:
                self._readers.pop(version).close()
            while self._writers:
                self._writers.popitem()[1].close()

    def flush(self) -> None:
        """Put all that this process has written on disk."""
        with self._lock:
            writers, files, self._unflushed = list(self._writers.values()), self._unflushed, []
        for writer in writers:
            writer.flush()
        for file in files:
            with write_errors(file), suppress(FileNotFoundError):  # its stage is over
                flush_to_disk(file)

    def open_written(self, headway: Headway) -> None:
        """Raises Problem unless all is there that an earlier run has written, and that is still needed."""
        stages, last = self.plan.stages, self.last_reads()
        begun = headway.visits[: headway.finished + bool(headway.tiles)]
        written = {goal for number, visit in begun for goal in stages[number].stored_on(visit)}
        written.update(*(stage.joined for stage in stages[: headway.stage]))
        written.update(filter(self.is_drawn, last if headway.has_drawn else ()))
        for version in (version for version in written if last.get(version, -1) >= headway.stage):
            self.reader(version)

    def last_reads(self) -> dict[Version, int]:
        """For stored contents, the last stage that needs them. Outputs last beyond every stage."""
        stages, flow = self.plan.stages, self.plan.flow
        last = {flow.stored_as(each): n for n, stage in enumerate(stages) for each in stage.group.loads}
        return last | {flow.stored_as(version): len(stages) for _, version in flow.outputs}

    def disk_needs(self, stage: int) -> Iterator[DiskNeed]:
        """The most that the stages from this one on put in each folder. What the host joins is not foreseen."""
        stages, last = self.plan.stages, self.last_reads()
        made = {goal: n for n, stage in enumerate(stages) for goal in stage.group.goals if goal not in stage.joined}
        made |= dict.fromkeys(filter(self.is_drawn, last), 0)
        spans = [(n, last[each], self.buffer(each).nbytes) for each, n in made.items() if each not in self.direct]
        held = (sum(size for first, end, size in spans if first <= n <= end) for n in range(stage, len(stages) + 1))
        yield DiskNeed(self.folders.temporary, max(held))
        for download, version in self.plan.flow.outputs:
            name = download.output
            if (path := self.paths.get(name)) and not download.rows:
                grain = self._grains[version] if self.direct.get(version) == name else None
                is_alone = sum(other.file == path.file for other in self.paths.values()) == 1
                nbytes = disk_bytes(path, *self.layout(version), self.plan.graph.outputs[name].storage, grain, is_alone)
                yield DiskNeed(self.folders.partials[name].parent, nbytes)

    def unpacking_need(self, stage: int) -> int:
        """What the compressed inputs of the stages from this one on take in the system's temporary folder."""
        sources = (self.plan.flow.sources.get(each) for each, last in self.last_reads().items() if last >= stage)
        own = self.plan.graph.input_paths
        given = (self._inputs.get(each.data, own.get(each.data)) for each in sources if isinstance(each, Loaded))
        return sum(unpacked_bytes(path) for path in given if isinstance(path, DataPath))

    def close(self) -> None:
        for opened in (*self._readers.values(), *self._writers.values()):
            opened.close()
        self._readers.clear()
        self._writers.clear()
