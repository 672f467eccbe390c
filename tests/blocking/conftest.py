import pytest

from pipeline.planner.blocking import costs


@pytest.fixture
def tile_with(monkeypatch):
    """Puts every loop that allows it on tiles, on any device, and as near to the given tiling as its reach allows."""

    def force(width=32, height=16, group=64, passes=4):
        def choose(work, *_):
            size = (width * height // 4, 1) if work.grid[1] == 1 else (width, height)
            counts = range(max(work.period, passes - passes % work.period), 0, -work.period)
            tilings = (costs.Tiling(size, min(group, size[0] * size[1]), count) for count in counts)
            return next(each for each in tilings if each.passes < work.passes and min(each.core(work.reach)) > 0)

        monkeypatch.setattr(costs, "may_gain", lambda target: True)
        monkeypatch.setattr(costs, "check_worth", lambda *_: None)
        monkeypatch.setattr(costs, "choose_tiling", choose)

    force()
    return force
