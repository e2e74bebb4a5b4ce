import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import stats
from sklearn.exceptions import UndefinedMetricWarning
from sklearn.metrics import brier_score_loss, cohen_kappa_score

from srcl import metrics

PAIRWISE = [
    metrics.mean_absolute_error,
    metrics.pearson_r,
    metrics.integral_agreement,
    metrics.agreement_within,
    metrics.icc,
    metrics.weighted_kappa,
    metrics.summarize,
]


@pytest.fixture
def pair():
    rng = np.random.default_rng(0)
    truth = rng.uniform(0.3, 5, 80)
    return truth, 0.8 * truth + 0.9 + rng.normal(scale=0.5, size=80)


def test_pearson_r_matches_scipy(pair):
    assert metrics.pearson_r(*pair) == pytest.approx(stats.pearsonr(*pair).statistic, abs=1e-12)


def test_r0_compares_ceilings_and_the_other_ratios_decimal_errors():
    truth, guess = [1.1, 2.0, 2.9, 0.6, 4.0], [1.9, 2.1, 3.1, 1.1, 2.5]
    report = metrics.summarize(truth, guess, n_resamples=1)
    assert metrics.integral_agreement(truth, guess) == report["r0"].value == 0.2
    assert metrics.agreement_within(truth, guess) == report["r0.5"].value == 0.6
    assert metrics.agreement_within(truth, guess, tolerance=1) == report["r1"].value == 0.8
    assert metrics.mean_absolute_error(truth, guess) == pytest.approx(0.62)


def test_rounding_error_does_not_raise_a_ceiling():
    assert metrics.integral_agreement([3.0], [np.nextafter(3, 4)]) == 1


def test_icc_matches_the_analysis_of_variance(pair):
    table = np.column_stack(pair)
    n, k = table.shape
    images = k * table.mean(axis=1).var(ddof=1)
    graders = n * table.mean(axis=0).var(ddof=1)
    residuals = table - table.mean(axis=0) - table.mean(axis=1, keepdims=True) + table.mean()
    error = (residuals**2).sum() / ((n - 1) * (k - 1))
    expected = (images - error) / (images + (k - 1) * error + k * (graders - error) / n)
    assert metrics.icc(*pair) == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize("weights", ["linear", "quadratic"])
def test_kappa_matches_scikit_learn_with_unused_categories(pair, weights):
    truth, guess = (np.round(side).astype(int) for side in pair)
    truth[truth == 3] = guess[guess == 3] = 9
    expected = cohen_kappa_score(truth, guess, labels=range(-2, 12), weights=weights)
    assert metrics.weighted_kappa(truth, guess + 0.3, weights=weights) == pytest.approx(expected)


def test_kappa_takes_ratios_in_tenths(pair):
    truth, guess = pair
    assert metrics.weighted_kappa(truth / 10, guess / 10) == pytest.approx(
        metrics.weighted_kappa(truth, guess, step=1)
    )


@pytest.mark.parametrize("metric", [metrics.pearson_r, metrics.icc, metrics.weighted_kappa])
def test_an_undefined_metric_warns(metric):
    with pytest.warns(UndefinedMetricWarning):
        assert np.isnan(metric([0.1] * 7, [0.1] * 7))


def test_bootstrap_approaches_scipys_with_many_images(pair):
    many = np.tile(pair, 25)
    ours = metrics.bootstrap(lambda a, b: np.abs(a - b).mean(), *many)
    errors = np.abs(many[0] - many[1])
    theirs = stats.bootstrap(
        [errors], np.mean, method="percentile", n_resamples=2000, random_state=0
    )
    np.testing.assert_allclose(ours[1:], theirs.confidence_interval, atol=0.005)
    assert metrics.summarize(*many)["mae"] == pytest.approx(ours)


def test_a_metric_of_chances_is_given_nothing_but_chances():
    value, low, high = metrics.bootstrap(
        brier_score_loss, [0, 1] * 5, [0.4, 0.1] * 5, n_resamples=9
    )
    assert low < value < high


def test_copies_within_a_group_do_not_narrow_the_interval(pair):
    def interval(*grades, **options):
        return metrics.bootstrap(metrics.mean_absolute_error, *grades, n_resamples=200, **options)

    copies = [np.repeat(side, 9) for side in pair]
    patients = [f"patient {row // 9}" for row in range(720)]
    original, ungrouped = interval(*pair), interval(*copies)
    np.testing.assert_allclose(interval(*copies, groups=patients), original)
    assert ungrouped.high - ungrouped.low < 0.5 * (original.high - original.low)


def test_one_group_has_no_interval(pair):
    estimate = metrics.summarize(*pair, groups=["a"] * 80)["mae"]
    assert estimate.value > 0 and np.isnan(estimate[1:]).all()


@pytest.mark.parametrize("metric", PAIRWISE)
@pytest.mark.parametrize(
    ("truth", "guess", "cause"),
    [
        ([], [], "one grade per image"),
        ([1, 2], [1], "1 grades for 2 images"),
        ([1, np.nan], [1, 2], "y_true contains NaN"),
        ([1, 2], [[1, 2], [3, 4]], "y_pred must hold one grade"),
        ([1, 2], [1, 1e200], "Rescale"),
    ],
)
def test_bad_grades_are_named(metric, truth, guess, cause):
    with pytest.raises(ValueError, match=cause):
        metric(truth, guess)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"confidence": 95}, "confidence"),
        ({"n_resamples": 0}, "n_resamples"),
        ({"kappa_step": 0}, "step"),
        ({"groups": [1]}, "one label for each"),
        ({"groups": ["a", None]}, "no label in row 1"),
        ({"groups": [np.nan, 1]}, "no label in row 0"),
    ],
)
def test_bad_options_are_named(options, cause):
    with pytest.raises(ValueError, match=cause):
        metrics.summarize([1, 2], [1, 2], **options)


@pytest.mark.filterwarnings("error")
@given(arrays(float, st.tuples(st.just(2), st.integers(1, 9)), elements=st.floats(-1e50, 1e50)))
@example(np.array([[0, 1e-142, 0], [0, -1e49, 1e16]]))
@example(np.array([[0, 5e-324], [0, 1]]))
def test_any_grades_give_metrics_within_their_bounds(table):
    report = metrics.summarize(*table, n_resamples=5)
    assert np.isfinite(report.pop("mae").value)
    assert all(0 <= report[ratio].value <= 1 for ratio in ("r0", "r0.5", "r1"))
    assert not any(end > 1 + 1e-9 for estimate in report.values() for end in estimate)
