"""The order and the look-ahead of the three stages, with no device."""

import pytest

from pipeline.diagnostics import RunError
from pipeline.engine import flow
from pipeline.engine.flow import Flow, FlowLimits, one_by_one


class Clock:
    """Time that passes only when a stage says so."""

    now = 0.0

    def perf_counter(self):
        return self.now


def bundle_sizes(monkeypatch, seconds_an_item, count):
    clock, sizes = Clock(), []
    monkeypatch.setattr(flow, "time", clock)

    def compute(item, _):
        clock.now += seconds_an_item(item)

    def store(bundle):
        sizes.append(len(bundle))
        return bundle

    done = list(Flow(list, compute, store).run(range(count), FlowLimits(4, 64)))
    assert [one.item for one in done] == list(range(count))
    return sizes


def test_quick_items_are_bundled_and_slow_ones_are_not(monkeypatch):
    assert max(bundle_sizes(monkeypatch, lambda item: 1e-5, 1000)) == 64
    assert max(bundle_sizes(monkeypatch, lambda item: 0.1, 100)) == 1


def test_a_bundle_is_cut_short_when_its_items_turn_slow(monkeypatch):
    sizes = bundle_sizes(monkeypatch, lambda item: 1e-5 if item < 900 else 1.0, 1000)
    assert sizes[-99:] == [1] * 99


@pytest.mark.parametrize("keep_going", [False, True])
def test_a_full_disk_is_one_failure_unless_the_batch_keeps_going(monkeypatch, keep_going):
    monkeypatch.setattr(flow, "_BUNDLE_SECONDS", 1e6)

    def store(item, _):
        if item >= 200:
            raise RunError("the disk is full")

    done = list(Flow(list, lambda item, _: None, one_by_one(store)).run(range(500), FlowLimits(4, 64), keep_going))
    assert [one.item for one in done if not one.error] == list(range(200))
    assert [one.item for one in done if one.error] == (list(range(200, 500)) if keep_going else [200])
