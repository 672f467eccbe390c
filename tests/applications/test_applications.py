"""The applications of the benchmarks, at small sizes, against NumPy and SciPy."""

import numpy as np
import pytest
import scipy.linalg
import scipy.sparse
import scipy.sparse.csgraph
import scipy.sparse.linalg
from support import ROOT

import pipeline

FOLDER = ROOT / "benchmarks" / "applications"


def uniform(seed, shape, low=0, high=1):
    return np.random.default_rng(seed).uniform(low, high, shape).astype(np.float32).astype(float)


def dominant_matrix(n):
    i, j = np.ogrid[:n, :n]
    return (i * 37 + j * 11) % 101 / 128 + n * np.eye(n)


def gaussian(n):
    _, lower, upper = scipy.linalg.lu(dominant_matrix(n))
    return {"a": upper, "b": scipy.linalg.solve_triangular(lower, uniform(1, n), lower=True)}


def lu(n):
    return {"a": scipy.linalg.lu_factor(dominant_matrix(n))[0]}


def needleman_wunsch(n, penalty):
    similarity = np.random.default_rng(1).integers(-4, 7, (n, n))
    score = -penalty * np.add.outer(np.arange(n + 1), np.arange(n + 1))
    for i, j in np.ndindex(n, n):
        score[i + 1, j + 1] = max(score[i, j] + similarity[i, j], max(score[i, j + 1], score[i + 1, j]) - penalty)
    return {"score": score}


def bfs(n):
    nodes = np.arange(n + 1)
    starts, edges = 6 * nodes + nodes**2 % 7 % 5, np.random.default_rng(1).integers(0, n, 6 * n + 4)
    graph = scipy.sparse.csr_matrix((np.ones(starts[-1]), edges[: starts[-1]], starts), (n, n))
    distance = scipy.sparse.csgraph.shortest_path(graph, unweighted=True, indices=0)
    return {"distance": np.where(np.isinf(distance), -1, distance)}


def fdtd(nx, ny, steps):
    ex, ey, hz = (uniform(seed, (nx, ny)) for seed in (1, 2, 3))
    for t in range(steps):
        ey[0] = np.sin(t / 8)
        ey[1:] -= 0.5 * np.diff(hz, axis=0)
        ex[:, 1:] -= 0.5 * np.diff(hz, axis=1)
        hz[:-1, :-1] -= 0.7 * (np.diff(ex, axis=1)[:-1] + np.diff(ey, axis=0)[:, :-1])
    return {"ex": ex, "ey": ey, "hz": hz}


def gram_schmidt(m, n):
    q, r = np.linalg.qr(uniform(1, (m, n), -1, 1))
    signs = np.sign(np.diag(r))
    return {"q": q * signs, "r": r * signs[:, None]}


def srad(rows, columns, steps, rate):
    i, j = np.ogrid[:rows, :columns]
    image = np.exp(((i // 20 + j // 20) % 2 * 150 + (i * i * 31 + j * j * 17 + i * j) % 101) / 255)
    for _ in range(steps):
        speckle, wide = image.var() / image.mean() ** 2, np.pad(image, 1, "edge")
        slopes = np.array([wide[:-2, 1:-1], wide[2:, 1:-1], wide[1:-1, :-2], wide[1:-1, 2:]]) - image
        gradient, laplacian = (slopes**2).sum(0) / image**2, slopes.sum(0) / image
        variation = (gradient / 2 - laplacian**2 / 16) / (1 + laplacian / 4) ** 2
        c = np.clip(1 / (1 + (variation - speckle) / (speckle * (1 + speckle))), 0, 1)
        beyond = np.pad(c, (0, 1), "edge")
        image = image + rate / 4 * (slopes * [c, beyond[1:, :-1], c, beyond[:-1, 1:]]).sum(0)
    return {"image": np.log(image) * 255}


def conjugate_gradients(side, tolerance):
    line = scipy.sparse.diags([-1.0, 2.0, -1.0], [-1, 0, 1], (side, side))
    return {"x": scipy.sparse.linalg.spsolve(scipy.sparse.kronsum(line, line, "csc"), uniform(1, side**2, -1, 1))}


SMALL = {
    gaussian: {"n": 45},
    lu: {"n": 64},
    needleman_wunsch: {"n": 64, "penalty": 3},
    bfs: {"n": 3000},
    fdtd: {"nx": 21, "ny": 40, "steps": 12},
    gram_schmidt: {"m": 50, "n": 20},
    srad: {"rows": 33, "columns": 45, "steps": 5, "rate": 0.5},
    conjugate_gradients: {"side": 9, "tolerance": 1e-6},
}


def test_each_has_a_reference_and_passes_check():
    specs = sorted(FOLDER.glob("*.toml"))
    assert {spec.stem for spec in specs} == {reference.__name__ for reference in SMALL}
    assert [diagnostic for spec in specs for diagnostic in pipeline.check(spec)] == []


@pytest.mark.parametrize("reference", SMALL, ids=lambda reference: reference.__name__)
def test_it_agrees_with_its_reference_and_with_a_serial_run(reference):
    def run(**switches):
        with pipeline.load(FOLDER / f"{reference.__name__}.toml", params=SMALL[reference], **switches) as loaded:
            return loaded.run()

    outputs, serial, wanted = run(), run(serial=True), reference(**SMALL[reference])
    assert outputs.keys() == wanted.keys()
    for name, output in outputs.items():
        np.testing.assert_allclose(output, wanted[name], rtol=1e-5, atol=1e-3 if reference is srad else 2e-5)
        assert output.tobytes() == serial[name].tobytes()
