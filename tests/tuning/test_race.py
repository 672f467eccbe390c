"""The race, with made-up times."""

import random

import pytest

from pipeline.tuning.race import LEAST_ROUNDS, ROUNDS, race


def always(rounds):
    return True


def noisy(true_times, seed, drift=0.0):
    """Times with jitter and rare long stalls, on a machine that may grow slower with each turn."""
    generator, turns = random.Random(seed), []

    def time(candidate):
        turns.append(candidate)
        stall = generator.choice([1] * 9 + [2.5])
        return true_times[candidate] * stall * generator.uniform(1, 1.04) * (1 + drift * len(turns))

    return time, turns


@pytest.mark.parametrize("drift", [0, 0.002])
def test_the_winner_is_within_5_percent_of_the_best(drift):
    true_times = {number: 1 + 0.03 * abs(number - 17) for number in range(40)}
    winners = [race(0, range(1, 40), noisy(true_times, seed, drift)[0], always)[0] for seed in range(50)]

    assert max(true_times[winner] for winner in winners) <= 1.05


def test_noise_alone_seldom_unseats_the_holder():
    true_times = dict.fromkeys(range(10), 1.0)
    winners = [race(0, range(1, 10), noisy(true_times, seed)[0], always)[0] for seed in range(100)]

    assert winners.count(0) >= 80


def test_candidates_take_turns_and_hopeless_ones_leave_early():
    time, turns = noisy({"held": 1.0, "close": 1.0, "slow": 20.0}, seed=1)
    race("held", ["close", "slow"], time, always)

    assert set(turns[:3]) == {"held", "close", "slow"} and turns.count("slow") == 1
    assert all(set(turns[at : at + 2]) == {"held", "close"} for at in range(3, len(turns), 2))
    assert len(turns) <= 2 * ROUNDS + 1


def test_a_challenger_that_fails_midway_cannot_win():
    results = iter([0.1, 0.1, None])
    winner, times = race("held", ["flaky"], lambda each: 1.0 if each == "held" else next(results), always)

    assert winner == "held" and "flaky" not in times


@pytest.mark.parametrize("allowed", range(LEAST_ROUNDS + 1))
def test_a_race_cut_short_changes_nothing_on_too_little_evidence(allowed):
    winner, times = race("held", ["fast"], {"held": 2.0, "fast": 1.0}.get, lambda rounds: rounds < allowed)

    assert winner == ("fast" if allowed >= LEAST_ROUNDS else "held")
    assert len(times["held"]) == allowed
