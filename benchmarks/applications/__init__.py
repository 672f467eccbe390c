"""Eight applications in the style of the Rodinia and PolyBench suites, beside the best host code for their kernels."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.applications import by_hand
from benchmarks.harness import Bench, Case
from benchmarks.host_code import HOST_CODE, NEVER_SLOWER, contenders


class Application(NamedTuple):
    """A spec of this folder, and its namesake in `by_hand`. A GPU runs it with the spec's own params."""

    name: str
    title: str
    on_cpu: dict[str, Any]
    repeats: int = 9
    cpu_atol: float = 0.0  # on Intel's runtime, pipeline builds some programs with barriers without contraction

    @property
    def spec(self) -> Path:
        return Path(__file__).with_name(f"{self.name}.toml")

    def params(self, bench: Bench) -> dict[str, Any]:
        return {} if bench.on_gpu else self.on_cpu

    def heading(self, bench: Bench) -> str:
        return ", ".join([self.title, *(f"{name} = {value}" for name, value in self.params(bench).items())])


APPLICATIONS = (
    Application("gaussian", "Gaussian elimination", {"n": 256}),
    Application("lu", "Blocked LU", {"n": 512}, cpu_atol=1e-6),
    Application("needleman_wunsch", "Needleman-Wunsch", {"n": 1024}),
    Application("bfs", "Breadth-first search", {"n": 200_000}),
    Application("fdtd", "FDTD", {"nx": 256, "ny": 256, "steps": 100}),
    Application("gram_schmidt", "Gram-Schmidt", {"m": 256, "n": 256}, repeats=3),
    Application("srad", "SRAD", {"steps": 10}),
    Application("conjugate_gradients", "Conjugate gradients", {"side": 64}),
)


def _case(application: Application, bench: Bench) -> Case:
    peers = contenders(bench, application.spec, application.params(bench), getattr(by_hand, application.name))
    if not bench.on_gpu:
        peers[HOST_CODE] = replace(peers[HOST_CODE], atol=application.cpu_atol)
    targets = {HOST_CODE: 5 if application.name == "gaussian" else 0.95} if bench.on_gpu else {}
    return Case(application.heading(bench), peers, NEVER_SLOWER | targets, application.repeats, rtol=0)


CASES = {application.name: partial(_case, application) for application in APPLICATIONS}
MEAN_TARGETS = {HOST_CODE: 3, **NEVER_SLOWER}
