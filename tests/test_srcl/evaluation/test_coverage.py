"""Every interval of an evaluation holds the true figure as often as it says, from ten patients."""

from collections import defaultdict

import numpy as np
import pytest
from scipy import special, stats

from srcl import metrics
from srcl._common.intervals import Patients
from srcl.evaluation import score
from srcl.evaluation._screening import auc, cut_for

N_STUDIES = 120


def falls_short(n_held, n_studies):
    return stats.binomtest(n_held, n_studies, 0.95, alternative="less").pvalue < 0.001


def draw_study(rng, n_patients, n_eyes, error, *, is_whole=False, n_resamples=200):
    """Grades from 0 to 4 or so. A patient's eyes are much alike, and so are their errors."""
    groups = np.arange(n_patients).repeat(n_eyes)

    def normal():
        return 0.9 * rng.normal(size=n_patients)[groups] + 0.436 * rng.normal(size=len(groups))

    def graded(grades):
        return grades.round() if is_whole else grades

    hidden = 2 + normal()
    truth, second, guess = (graded(graded(hidden) + error(normal())) for _ in range(3))
    chances = special.expit(2 * (guess - 2))
    reach = 0.8 + 0.2 * np.tanh(guess - 2)
    return score(
        truth,
        guess,
        intervals=np.column_stack([guess - reach, guess + reach]),
        probabilities=chances,
        threshold=2,
        classes=range(5),
        graders={"a": truth, "b": second},
        groups=groups,
        bands=[],
        n_resamples=n_resamples,
    )


def estimates(figures):
    graders = figures["graders"]
    parts = [figures, figures["threshold"], figures["classes"], graders["overall"]]
    return {
        (position, name): (part[name], *ends)
        for position, part in enumerate([*parts, *graders["pairs"]])
        for name, ends in part["intervals"].items()
    }


@pytest.mark.parametrize(
    ("n_patients", "n_eyes", "error", "is_whole"),
    [
        (10, 1, lambda z: 0.4 * z, False),
        (10, 4, lambda z: 0.4 * z, False),
        (10, 2, lambda z: 0.25 * z, True),
        (30, 1, lambda z: 0.2 * z + 0.1 * z**2, False),
    ],
    ids=["ten eyes", "four images of each", "often a perfect score", "skewed errors"],
)
def test_every_interval_keeps_its_level(n_patients, n_eyes, error, is_whole):
    rng, held = np.random.default_rng(0), defaultdict(list)
    everyone = estimates(draw_study(rng, 40_000, 1, error, is_whole=is_whole, n_resamples=1))
    for _ in range(N_STUDIES):
        found = estimates(draw_study(rng, n_patients, n_eyes, error, is_whole=is_whole))
        for key, (value, low, high) in found.items():
            if not np.isnan(value):
                held[key].append(low <= everyone[key][0] <= high)
    assert len(held) >= 35
    assert {key: np.mean(h) for key, h in held.items() if falls_short(sum(h), len(h))} == {}


@pytest.mark.parametrize("n_positive", [5, 10])
@pytest.mark.parametrize(("shift", "spread"), [(2.3, 1), (3.5, 1), (4, 3)])
def test_the_auc_keeps_its_level_near_one(n_positive, shift, spread):
    rng, area = np.random.default_rng(0), stats.norm.cdf(shift / np.hypot(1, spread))
    positive, n_held = np.arange(n_positive + 30) < n_positive, 0
    patients = Patients.check(None, len(positive), 300, 0)
    for _ in range(N_STUDIES):
        scores = rng.normal(shift * positive, np.where(positive, spread, 1))
        _, low, high = auc(positive, scores, patients)
        n_held += low <= area <= high
    assert not falls_short(n_held, N_STUDIES)


def test_any_metric_keeps_its_level_though_most_scores_are_perfect():
    rng, n_held = np.random.default_rng(0), 0
    for _ in range(40):
        truth = rng.uniform(0, 4, 10)
        guess = truth + rng.normal(0, 0.02, 10) + (rng.random(10) < 0.08)
        _, low, high = metrics.bootstrap(
            lambda a, b: np.mean(abs(a - b) < 0.5), truth, guess, n_resamples=100
        )
        n_held += low <= 0.92 <= high
    assert not falls_short(n_held, 40)


@pytest.mark.parametrize(("n_patients", "n_eyes"), [(10, 1), (10, 2), (25, 1), (25, 3)])
def test_the_cut_for_a_diagnosis_finds_its_share_of_new_cases(n_patients, n_eyes):
    rng, groups = np.random.default_rng(0), np.arange(n_patients).repeat(n_eyes)
    cases = Patients.check(groups, len(groups), 1, 0)
    cuts = [cut_for(rng.random(n_patients)[groups], cases, 0.9) for _ in range(2000)]
    assert 0.9 <= 1 - np.mean(cuts) <= 0.93


@pytest.mark.parametrize(("n", "most"), [(30, 2), (2000, 1.2)])
def test_intervals_approach_those_that_are_exact_for_normal_errors(n, most):
    rng = np.random.default_rng(0)
    truth = rng.normal(size=n)
    guess = truth + rng.normal(0, 0.5, n)
    found, error = score(truth, guess, bands=[])["intervals"], stats.sem(guess - truth)
    exact = {
        "bias": stats.ttest_rel(guess, truth).confidence_interval(),
        "pearson_r": stats.pearsonr(truth, guess).confidence_interval(),
        "upper_limit": error * np.array(stats.nct.interval(0.95, n - 1, 1.96 * n**0.5)),
    }
    for name, ends in exact.items():
        assert 0.95 < np.ptp(found[name]) / np.ptp(ends) < most
