"""The references for nbody.toml, in double precision."""

import numpy as np


def conserved_energy(start, start_velocity, softening, steps):
    """The energy at the start, once for each step."""
    n = len(start)
    kinetic = np.sum(start_velocity.astype(np.float64) ** 2) / (2 * n)
    potential = -nearness(start.astype(np.float64), softening).sum() / (2 * n**2)
    return np.full(steps, kinetic + potential)


def positions(start, start_velocity, softening, dt, steps):
    """Störmer's rule, which follows the same path as leapfrog but keeps no velocities."""
    now = start.astype(np.float64)
    before = now - dt * start_velocity + dt**2 / 2 * acceleration(now, softening)
    for _ in range(steps):
        before, now = now, 2 * now - before + dt**2 * acceleration(now, softening)
    return now


def acceleration(position, softening):
    near = nearness(position, softening)
    weights = near * near * near
    return (weights @ position - weights.sum(axis=1, keepdims=True) * position) / len(position)


def nearness(position, softening):
    """One over the softened distance of each pair of stars."""
    squares = np.sum(position**2, axis=1)
    result = 1 / np.sqrt(squares[:, None] + squares - 2 * position @ position.T + softening**2)
    np.fill_diagonal(result, 0)
    return result
