"""`Pipeline.stream`: the caller's inputs through one plan, with the overlap of a batch."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, closing
from itertools import groupby
from typing import Any

from pipeline.diagnostics import PipelineError
from pipeline.engine.errors import problems_at
from pipeline.engine.flow import Flow, one_by_one
from pipeline.engine.stages import Engine, Loaded, Specialization
from pipeline.formats import DataPath
from pipeline.ir.graph import Graph, is_device_array
from pipeline.runtime.memory.feeds import feed_for

Given = Mapping[str, Any]


def stream(
    engine: Engine,
    items: Iterable[Given],
    key_of: Callable[[Given], Hashable],
    resolve: Callable[[Given], Graph],
    turn: Callable[[], AbstractContextManager[Any]],
    read: Callable[[Given], Given],
    run_large: Callable[[Given], dict[str, Any]],
) -> Iterator[dict[str, Any]]:
    """`turn` is held while the device works on an item. One that fits is `read` whole, and any other is `run_large`."""

    def specialize(given: Given) -> Specialization:
        return engine.specialize(key_of(given), given, lambda: resolve(given))

    def fits(given: Given) -> bool:
        try:
            return specialize(given).fits
        except PipelineError:
            return True  # it fails in its turn

    def load(given: Given, _: None) -> Loaded:
        specialization, given = specialize(given), read(given)
        graph = specialization.graph
        on_device = {name: value for name, value in given.items() if is_device_array(value)}
        with problems_at(graph.place):
            feeds = {
                name: feed_for(
                    graph.buffers[name], graph.data[name], value if specialization.stays_on_device else _own(value)
                )
                for name, value in given.items()
                if name not in on_device
            }
        return Loaded(specialization, engine.upload(Loaded(specialization, feeds)).inputs | on_device)

    def compute(given: Given, loaded: Loaded) -> tuple[Specialization, dict[str, Any]]:
        with turn():
            return loaded.specialization, engine.compute(loaded.specialization, loaded.inputs, {})

    def store(given: Given, computed: tuple[Specialization, dict[str, Any]]) -> dict[str, Any]:
        return engine.copied(computed[1], computed[0].graph.place)

    def borrows(given: Given) -> bool:
        # A generator may fill the same array again as soon as it is asked for the next item.
        return not all(isinstance(value, DataPath) for value in given.values())

    flow = Flow(one_by_one(load), compute, one_by_one(store))
    with closing(engine):
        for do_fit, stretch in groupby(items, fits):
            if not do_fit:
                engine.close()
                yield from map(run_large, stretch)
                continue
            with closing(flow.run(stretch, engine.limits, borrows=borrows)) as results:
                for done in results:
                    if done.error:
                        raise done.error
                    yield done.result


def _own(value: Any) -> Any:
    return value if isinstance(value, DataPath) else value.copy()
