"""The mathematics under `auto`, against finite differences and direct formulas."""

import numpy as np
import pytest
from scipy.integrate import quad
from scipy.optimize import approx_fprime
from scipy.stats import norm

from katib_suggestion._algorithms.auto.acquisition import (
    Acquisition,
    ExpectedImprovement,
    FailurePenalty,
    ProbabilityOfFeasibility,
)
from katib_suggestion._algorithms.auto.cost import RunTimeCost
from katib_suggestion._algorithms.auto.fitting import FitObjective, fit
from katib_suggestion._algorithms.auto.gaussian_process import GaussianProcess
from katib_suggestion._algorithms.auto.hypervolume import ExpectedHypervolumeImprovement
from katib_suggestion._algorithms.auto.kernel import DistanceMetric, Kernel
from katib_suggestion._algorithms.auto.main_effects import MainEffects
from katib_suggestion._algorithms.auto.warping import Warp, normalized_gaps

# Three numbers and two categories.
METRIC = DistanceMetric(
    axes=np.array([[2, 0.5, 0], [0, 1, 0.3], [0.2, 0, 3]]),
    category_gaps=np.array([0.4, 0.1]),
    origin=np.full(5, 0.4),
)
EFFECTS = MainEffects(np.array([0.2, 0.05, 0.1]), np.array([0.1, 0.3]))
# Targets that are the logarithms of the values, but for an offset.
WARP = Warp(np.expm1(np.linspace(0, 3, 20)), np.linspace(0, 3, 20))


def mixed_rows(count, seed=0):
    rng = np.random.default_rng(seed)
    return np.column_stack([rng.random((count, 3)), rng.integers(3, size=(count, 2))])


def mixed_losses(rows):
    return np.sin(5 * rows[:, 0]) + rows[:, 1] * rows[:, 2] + 0.5 * (rows[:, 3] == 1)


def mixed_process(noise):
    rows = mixed_rows(25)
    kernel = Kernel(METRIC, 0.1, noise, EFFECTS)
    return GaussianProcess(kernel, rows, mixed_losses(rows), np.full(25, noise))


def fitted(losses_of, count=60):
    """A model of a function of two numbers."""
    rows = np.random.default_rng(0).random((count, 2))
    guess = DistanceMetric(np.eye(2) * 2, np.empty(0), np.full(2, 0.5))
    return fit(rows, normalized_gaps(losses_of(*rows.T)), guess)


@pytest.mark.parametrize(("warp", "additive"), [(True, True), (False, False)])
def test_the_fit_objective_has_the_gradient_that_it_gives(warp, additive):
    rows = mixed_rows(25)
    objective = FitObjective(
        rows, normalized_gaps(mixed_losses(rows)), METRIC, warp, False, additive
    )
    at = objective.start + np.random.default_rng(1).normal(0, 0.3, len(objective.start))

    expected = approx_fprime(at, lambda parameters: objective.cost(parameters)[0], 1e-6)
    assert objective.cost(at)[1] == pytest.approx(expected, rel=1e-3, abs=1e-3)


@pytest.mark.parametrize("incumbent", [-30, -1, 3])
def test_the_acquisition_has_the_gradient_that_it_gives(incumbent):
    process = mixed_process(noise=0.01)
    front = np.array([[0, 1], [0.5, 0.2], [1, 0]]) + incumbent / 5
    acquisition = Acquisition(
        [
            ExpectedImprovement(process, incumbent, boldness=1.5),
            RunTimeCost(process, 0.5, incumbent),
            FailurePenalty(process, -0.5, 0.7),
            ProbabilityOfFeasibility(process, incumbent),
            ExpectedHypervolumeImprovement(
                [process, mixed_process(0.1)],
                [WARP] * 2,
                front,
                front.max(0) + 1,
                np.array([1, 0.1]),
            ),
        ]
    )
    rows = mixed_rows(4, seed=1)

    for row, gradient in zip(rows, acquisition.score_and_gradient(rows)[1], strict=True):
        expected = approx_fprime(row, lambda at: acquisition.score(at[None])[0], 1e-7)[:3]
        assert gradient == pytest.approx(expected, rel=1e-3, abs=1e-3)


@pytest.mark.parametrize("mean", [-4, -0.3, 0, 0.5, 1.5])
def test_the_expected_improvement_is_the_integral(mean):
    improvement = ExpectedImprovement(mixed_process(noise=0), incumbent=0)
    [score], _, _ = improvement.score(np.array([mean]), np.array([0.5]))

    integral, _ = quad(lambda gain: gain * norm.pdf(-gain, mean, 0.5), 0, 10, epsabs=0)
    assert score == pytest.approx(np.log(integral), abs=1e-6)


@pytest.mark.parametrize("objectives", [2, 3, 4])
def test_the_hypervolume_gain_is_that_of_sampled_results(objectives):
    rng = np.random.default_rng(0)
    front = rng.dirichlet(np.ones(objectives), 25).round(2)
    mean, deviation = np.full((objectives, 1), 0.25), np.full((objectives, 1), 0.1)
    gain = ExpectedHypervolumeImprovement(
        [], [WARP] * objectives, front, np.full(objectives, 1.1), np.ones(objectives)
    )

    results = WARP.values(rng.normal(0.25, 0.1, (100_000, objectives))).clip(max=1.1)
    # A probe between a result and the limits counts if the front has not got it already.
    probes = rng.uniform(results, 1.1)
    is_new = ~(front <= probes[:, None]).all(axis=2).any(axis=1)
    sampled = np.mean(is_new * np.prod(1.1 - results, axis=1))
    assert np.exp(gain.score(mean, deviation)[0]) == pytest.approx([sampled], rel=0.08)


def test_a_process_is_sure_of_what_it_saw_and_of_what_it_assumes():
    process, others = mixed_process(noise=1e-10), mixed_rows(3, seed=1)
    seen, unseen = process.predict(process.rows), process.predict(others)
    assumed = process.conditioned_on(others, np.array([1, 2, 3])).predict(others)

    assert seen.mean == pytest.approx(process.targets, abs=1e-6)
    assert assumed.mean == pytest.approx([1, 2, 3], abs=1e-6)
    assert max(*seen.deviation, *assumed.deviation) < 1e-3 < 0.1 < min(unseen.deviation)


def test_a_fit_finds_the_direction_that_matters():
    axes = fitted(lambda x, y: np.sin(6 * (x + y))).kernel.metric.axes

    assert np.linalg.norm([1, 1] @ axes) > 10 * np.linalg.norm([1, -1] @ axes)


def test_main_effects_carry_a_value_to_where_it_was_not_tried():
    rng = np.random.default_rng(0)
    rows, others = (rng.integers(4, size=(count, 6)).astype(float) for count in (40, 200))
    guess = DistanceMetric(np.eye(0), np.full(6, 0.7), np.zeros(6))

    def error(additive):
        process = fit(rows, rows.sum(axis=1), guess, warp=False, additive=additive)
        return 1 - np.corrcoef(process.predict(others).mean, others.sum(axis=1))[0, 1]

    assert error(additive=True) < error(additive=False)


def test_a_fit_tells_noise_from_signal():
    noise = np.random.default_rng(1).normal(0, 0.3, 60)
    clean = fitted(lambda x, y: np.sin(5 * x) + y)
    noisy = fitted(lambda x, y: np.sin(5 * x) + y + noise)

    def smoothed_away(process):
        return np.std(process.targets - process.fitted) / np.std(process.targets)

    assert smoothed_away(clean) < 0.01
    assert smoothed_away(noisy) == pytest.approx(0.35, abs=0.1)


@pytest.mark.parametrize(
    "losses",
    [
        [1, 2, 3, 4, 5, 1e30],
        [-1e308, 0, 1, 1e308],
        [0, 1e-320, 1e-300, 1, 1e300],
        [0.1] + [0.9] * 9,
    ],
)
def test_normalized_gaps_are_moderate_and_in_order(losses):
    values = normalized_gaps(np.array(losses, dtype=float))

    assert values[0] == 0 < values[1]
    assert list(values) == sorted(values)
    assert 1 in values and values.max() < 1e12
