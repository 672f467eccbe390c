"""Tiles on a Dask cluster. A tile can be done twice with no harm, so Dask itself makes up for a worker that dies."""

from __future__ import annotations

import os
import pickle
from collections.abc import Generator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import distributed

from pipeline.batch import worker
from pipeline.batch.cluster.results import Reports, result_of
from pipeline.batch.worker.parcel import shipment_fields
from pipeline.batch.worker.tiles import Lot, ShippedTiles
from pipeline.diagnostics import Problem, RunError
from pipeline.engine.effort import DeviceWork
from pipeline.engine.flow import ItemOutcome
from pipeline.expr.values import Variables
from pipeline.frontend.resolve import NominalMachine, Request
from pipeline.ir.target import DeviceFilter, Target
from pipeline.tiles.cuts import Tile
from pipeline.tiles.running.outline import outline_of
from pipeline.tiles.running.stores import Stores

_LOTS_A_WORKER = 4
_LARGEST_LOT = 16  # within a lot, reading, computing and writing overlap; a kill loses it whole

_dask: Any = distributed


class ClusterMachine(NominalMachine):
    """Stands in for the smallest device of the workers that are there, or else that of the first to come."""

    def __init__(self, client: Any, choices: Sequence[str], memory_limit: int | None) -> None:
        super().__init__(memory_limit)
        self._client, self._choices = client, tuple(choices)
        self._targets: dict[str, Target] = {}

    def target(self, name: str, wanted: DeviceFilter) -> Target:
        if name not in self._targets:
            question = pickle.dumps((self._choices, self.memory_limit, name, wanted))
            places = [{"workers": [address], "allow_other_workers": True} for address in self._client.nthreads()]
            futures = [self._client.submit(worker.targets, question, pure=False, **place) for place in places or [{}]]
            found: list[Target] = []
            for answer in map(_outcome_of, futures):
                if isinstance(answer, tuple):
                    raise Problem(*answer)
                found += answer
            smallest = min(found, key=lambda target: (target.global_mem_size, target.name))
            self._targets[name] = replace(smallest, max_allocation=min(target.max_allocation for target in found))
        return self._targets[name]


def _outcome_of(future: Any) -> Any:
    if (result := result_of(future)) is None:
        raise RunError("the workers die again and again\n  help: see their logs, or run without a cluster to see why")
    return result


def pack_tiles(stores: Stores, spec: Path, request: Request, choices: Sequence[str], tuned: bool) -> ShippedTiles:
    plan = stores.plan
    graph = plan.graph
    inputs = {name: path.absolute() for name, path in graph.input_paths.items() if name not in graph.used_spec_paths}
    landmarks = [*(path.file.parent for path in inputs.values()), *stores.folders.all]
    return ShippedTiles(
        **shipment_fields(spec, graph, landmarks, plan.options, tuple(choices), plan.room.memory),
        spec=Path(os.path.abspath(spec)),
        request=replace(request, inputs=inputs),
        tuned=tuned,
        room=plan.room,
        outline=outline_of(plan),
        paths={name: path.absolute() for name, path in stores.paths.items()},
        work_folders=stores.folders,
    )


class ClusterTiles:
    """Close it before the outputs get their names."""

    def __init__(self, client: Any, parcel: ShippedTiles) -> None:
        self._client, self._token = client, parcel.token
        # As a task's result it is sent to each worker once, and is made again if its holder dies.
        self._parcel = client.submit(bytes, pickle.dumps(parcel), key=f"pipeline-parcel-{parcel.token}")
        self._pending: set[Any] = set()
        self._reports = Reports()
        self.effort = DeviceWork()

    def run(
        self, stage: int, visit: int, tiles: Sequence[Tile], variables: Variables
    ) -> Generator[ItemOutcome, None, None]:
        by_number: Mapping[int, Tile] = {tile.number: tile for tile in tiles}
        size = max(1, min(_LARGEST_LOT, len(tiles) // (_LOTS_A_WORKER * max(1, len(self._client.nthreads())))))
        for start in range(0, len(tiles), size):
            lot = Lot(stage, visit, [tile.number for tile in tiles[start : start + size]], variables)
            key = f"pipeline-tiles-{self._token}-{stage}-{visit}-{start}"
            arguments = (self._token, self._parcel, pickle.dumps(lot))
            self._pending.add(self._client.submit(worker.run_tiles, *arguments, key=key, priority=-start))
        for future in _dask.as_completed(list(self._pending), loop=self._client.loop):
            result = _outcome_of(future)
            self._pending.remove(future)
            future.release()  # or Dask would run it again if its worker died, perhaps during a later visit
            self._reports.add(result)
            for number, left, error in result.done:
                variables.update(left)
                yield ItemOutcome(by_number[number], None, error)
        self.effort.add_later(self._reports.take_effort())

    def close(self) -> None:
        with suppress(Exception):  # the cluster may be the very thing that failed
            self._client.cancel(list(self._pending))
            self._client.run(worker.forget, self._token, on_error="ignore")
