"""The examples against SciPy and against physics, beyond the `expect` that each one carries."""

import runpy

import numpy as np
import pytest
from PIL import Image
from support import ROOT, SPECS, cli

import pipeline
from pipeline.scaffold.examples import copy_example


def outputs_of(name, inputs=None, **params):
    with pipeline.load(SPECS / f"{name}.toml", params=params) as loaded:
        return loaded.run(inputs)


def test_saxpy_is_ten_lines():
    assert len((SPECS / "saxpy.toml").read_text().splitlines()) == 10
    np.testing.assert_array_equal(outputs_of("saxpy")["y"], 2 * np.arange(1, 5) + 10)


def test_heat_against_scipy():
    ndimage = pytest.importorskip("scipy.ndimage")
    i, j = np.indices((37, 37))
    plate, change = np.where(np.hypot(i - 18.5, j - 18.5) < 37 / 12, 100.0, 0), 1
    while change >= 0.01:
        after = np.pad(ndimage.convolve(plate, ndimage.generate_binary_structure(2, 1) / 5)[1:-1, 1:-1], 1)
        plate, change = after, abs(after - plate).max()
    np.testing.assert_allclose(outputs_of("heat", n=37, tolerance=0.01)["u"], plate, atol=1e-3)
    np.testing.assert_allclose(runpy.run_path(str(SPECS / "heat.py"))["settled"](37, 0.01), plate, atol=1e-9)


def test_ct_recovers_the_phantom():
    ndimage = pytest.importorskip("scipy.ndimage")
    ct = outputs_of("ct", n=201, views=300)
    phantom = ct["phantom"]
    for view in (0, 50, 150):
        turned = ndimage.rotate(phantom, -180 * view / 300, reshape=False, order=1)
        assert abs(turned.sum(axis=0) * 2 / 201 - ct["sinogram"][view]).mean() < 0.01
    away_from_edges = ndimage.maximum_filter(phantom, 7) == ndimage.minimum_filter(phantom, 7)
    for density in (0.2, 0.3):
        tissue = ct["slice"][away_from_edges & np.isclose(phantom, density)]
        assert tissue.mean() == pytest.approx(density, abs=0.002)
        assert tissue.std() < 0.01


def test_deconvolution_against_scipy():
    ndimage = pytest.importorskip("scipy.ndimage")
    photo = np.array(Image.open(SPECS / "data/camera.png"))[30:91, 80:177]
    i, j = np.indices((11, 11))
    shake = np.exp(-((i - j * j / 10) ** 2) - j / 8)
    shake /= shake.sum()
    noise = np.random.default_rng(1).normal(size=photo.shape)
    estimate = observed = np.maximum(ndimage.convolve(photo.astype(float), shake, mode="wrap") + noise, 0.01)
    for _ in range(30):
        ratio = observed / ndimage.convolve(estimate, shake, mode="wrap")
        estimate = estimate * ndimage.correlate(ratio, shake, mode="wrap")
    result = outputs_of("deconvolve", {"photo": photo})
    np.testing.assert_allclose(result["after"], np.minimum(estimate, 255), atol=0.55)
    assert result["rms_error"][1] < result["rms_error"][0] / 2


def test_nbody_against_an_ode_solver():
    integrate = pytest.importorskip("scipy.integrate")
    n, steps, dt = 67, 100, 0.005
    result = outputs_of("nbody", n=n, steps=steps, dt=dt)
    velocity = np.random.default_rng(2).normal(0, 0.4, (n, 3))
    velocity[:, 1] += np.where(np.arange(n) < n / 2, -0.25, 0.25)

    def rates(time, state):
        position, velocity = state.reshape(2, n, 3)
        towards = position - position[:, None]
        pull = towards / (np.sum(towards**2, axis=2, keepdims=True) + 0.1**2) ** 1.5
        return np.ravel([velocity, pull.mean(axis=1)])

    path = integrate.solve_ivp(rates, (0, steps * dt), np.ravel([result["start"], velocity]), rtol=1e-8, atol=1e-10)
    np.testing.assert_allclose(result["position"], path.y[: 3 * n, -1].reshape(n, 3), atol=1e-3)
    kinetic, _, total = result["energy"].T
    assert np.ptp(total) < np.ptp(kinetic) / 100


@pytest.mark.parametrize(
    ("name", "kernel", "right", "wrong", "sets"),
    [
        ("heat", "heat", "src[at + n]", "src[at]", ["n=32"]),
        ("ct", "ct", "position - bin)", "0.5f)", []),
        ("deconvolve", "convolve", "x - direction * dx", "x - dx", ["iterations=2"]),
        ("nbody", "nbody", "pull / n", "1.05f * pull / n", ["steps=50"]),
    ],
)
def test_expect_notices_a_wrong_kernel(name, kernel, right, wrong, sets, tmp_path):
    spec = copy_example(name, tmp_path)[0]
    source = tmp_path / "kernels" / f"{kernel}.cl"
    assert right in source.read_text()
    source.write_text(source.read_text().replace(right, wrong))
    result = cli("test", spec, *(f"--set={each}" for each in sets), cwd=tmp_path)
    assert (result.returncode, result.stdout.split()[0]) == (1, "failed"), result.stderr


def test_the_pictures_in_the_docs_are_what_the_examples_give(tmp_path):
    script = ROOT / "docs/images/draw_examples.py"
    runpy.run_path(str(script))["main"](tmp_path)
    assert len(list(tmp_path.iterdir())) == 4
    for drawn in tmp_path.iterdir():
        new, kept = (np.array(Image.open(path).convert("L"), float) for path in (drawn, script.with_name(drawn.name)))
        assert abs(new - kept).mean() < 3, drawn.name
