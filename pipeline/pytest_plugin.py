"""Collect specs as tests, with `pytest --pipeline` or `pipeline = true` in pytest's configuration.

pytest loads this module in every project of an environment, so it imports nothing more until it is asked to.
"""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("pipeline", "OpenCL pipeline specs")
    group.addoption("--pipeline", action="store_true", help="Run each spec as a test, and check its `expect`.")
    group.addoption(
        "--pipeline-device", action="append", metavar="DEVICE", help="The device for specs, as in `pipeline --device`."
    )
    parser.addini("pipeline", "Always run specs as tests, as with --pipeline.", type="bool", default=False)


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.File | None:
    config = parent.config
    if file_path.suffix.lower() != ".toml" or not (config.getoption("pipeline") or config.getini("pipeline")):
        return None
    from pipeline.frontend.spec.discovery import looks_like_spec

    if parent.session.isinitpath(file_path) or looks_like_spec(file_path):
        return SpecFile.from_parent(parent, path=file_path)
    return None


class SpecFile(pytest.File):
    def collect(self) -> Iterator[SpecItem]:
        yield SpecItem.from_parent(self, name="expect")


class SpecItem(pytest.Item):
    def runtest(self) -> None:
        from pipeline.frontend.resolve import Request
        from pipeline.testing.running import judge_spec
        from pipeline.testing.verdicts import Status

        verdict = judge_spec(self.path, Request(), self.config.getoption("pipeline_device") or ())
        if verdict.status in (Status.SKIPPED, Status.UNCHECKED):
            raise pytest.skip.Exception(f"{verdict.status}: {verdict.reason}", _use_item_location=True)
        if verdict.status is not Status.PASSED:
            pytest.fail(verdict.details, pytrace=False)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, self.path.name
