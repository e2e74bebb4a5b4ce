import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import special, stats
from sklearn import metrics as peer
from statsmodels.formula.api import ols

from srcl import evaluation, metrics

N = 240


def score(*grades, n_resamples=10, **options):
    return evaluation.score(*grades, n_resamples=n_resamples, **options)


@pytest.fixture(scope="module")
def eyes():
    """Manual grades, automatic ones with ties, and true chances of a manual 0.7 or more."""
    rng = np.random.default_rng(0)
    guess = rng.normal(0.58, 0.09, N).round(2)
    return guess + rng.normal(0.01, 0.07, N), guess, stats.norm.sf(0.7, guess + 0.01, 0.07)


def test_limits_of_agreement_match_bland_and_altman():
    """First peak flow readings of the two meters in Bland and Altman (1986), Lancet 327:307."""
    large = [494, 395, 516, 434, 476, 557, 413, 442, 650, 433, 417, 656, 267, 478, 178, 423, 427]
    mini = [512, 430, 520, 428, 500, 600, 364, 380, 658, 445, 432, 626, 260, 477, 259, 350, 451]
    found = score(mini, large)
    limits = found["bias"], found["lower_limit"], found["upper_limit"]
    assert limits == pytest.approx((-2.1, -2.1 - 1.96 * 38.8, -2.1 + 1.96 * 38.8), abs=0.1)
    assert metrics.limits_of_agreement(mini, large) == limits


def every_interval(figures):
    if isinstance(figures, list):
        return [interval for item in figures for interval in every_interval(item)]
    if not isinstance(figures, dict):
        return []
    return [*figures.get("intervals", {}).values(), *every_interval(list(figures.values()))]


def test_every_interval_resamples_patients(eyes):
    """A second copy of each patient's image brings no knowledge, so no interval may shrink."""

    def intervals(rows, groups):
        truth, guess, chances = (column[rows] for column in eyes)
        found = score(
            truth,
            guess,
            intervals=guess[:, None] + [-0.1, 0.1],
            probabilities=chances,
            threshold=0.7,
            classes=[0.4, 0.6, 0.8],
            by={"site": rows % 2},
            graders={"a": truth, "b": truth + 0.03 * np.sin(rows)},
            groups=groups,
        )
        return np.array(every_interval(found))

    rows = np.arange(N)
    once, twice = intervals(rows, None), intervals(rows.repeat(2), rows.repeat(2))
    assert len(once) > 80
    # Only the n - 1 of a variance sees the copies.
    np.testing.assert_allclose(twice, once, atol=0.006)
    assert np.nanmax(np.abs(intervals(rows.repeat(2), None) - once)) > 0.05


def test_bands_and_columns_match_pandas(eyes):
    truth, guess, _ = eyes
    table = pd.DataFrame({"site": np.resize(["north", "South", None], N), "age": np.arange(N) / 4})
    found = score(truth, guess, intervals=guess[:, None] + [-0.1, 0.1], by=table)
    table = table.assign(bias=guess - truth, mae=abs(guess - truth))
    table["coverage"] = table.mae <= 0.1
    edges = [-np.inf, 0.4, 0.5, 0.6, 0.7, np.inf]
    for ours, keys in (
        (found["bands"], pd.cut(truth, edges, right=False)),
        (found["by"]["site"], np.resize([0, 1, 2], N)),
        (found["by"]["age"], np.digitize(table.age, [15, 30, 44.75])),
    ):
        theirs = table.groupby(keys, observed=True)[["mae", "bias", "coverage"]]
        np.testing.assert_allclose(pd.DataFrame(ours)[["mae", "bias", "coverage"]], theirs.mean())
        assert [each["n_images"] for each in ours] == theirs.size().tolist()
    assert [each["label"] for each in found["by"]["site"]] == ["north", "South", "(empty)"]
    assert [each["label"] for each in found["bands"]][::4] == ["below 0.4", "0.7 or more"]


def test_a_width_that_never_varies_is_known_exactly():
    found = score([0.2, 0.5, 0.6], [0.3, 0.5, 0.5], intervals=[[0, 1]] * 3)
    assert found["intervals"]["mean_width"] == [1, 1]


def test_a_column_of_many_values_pools_the_rare_ones(eyes):
    truth, guess, _ = eyes
    strata = score(truth, guess, by={"id": [f"p{i}" for i in range(N)]}, n_resamples=1)["by"]["id"]
    assert (len(strata), strata[-1]["n_images"]) == (51, N - 50)


def test_a_mean_of_graders_reaches_the_threshold_that_it_equals():
    mean = np.mean([0.7, 0.7, 0.7])
    assert mean < 0.7
    found = score([0.2, mean], [0.3, 0.6], threshold=0.7)
    assert found["threshold"]["n_positive"] == 1 and found["bands"][-1]["label"] == "0.7 or more"


def test_screening_matches_scikit_learn_and_statsmodels(eyes):
    truth, guess, chances = eyes
    positive, refer = truth >= 0.7, chances > 0.15
    found = score(truth, guess, probabilities=chances, refer=refer, threshold=0.7)["threshold"]
    log_odds = special.logit(chances.clip(0.001, 0.999))
    fit = sm.Logit(positive, sm.add_constant(log_odds)).fit(disp=False)
    line = fit.params
    assert found["intervals"]["calibration_slope"] == pytest.approx(fit.conf_int()[1])
    expected = {
        "auc": peer.roc_auc_score(positive, chances),
        "sensitivity": peer.recall_score(positive, refer),
        "specificity": peer.recall_score(~positive, ~refer),
        "ppv": peer.precision_score(positive, refer),
        "npv": peer.precision_score(~positive, ~refer),
        "brier": peer.brier_score_loss(positive, chances),
        "calibration_intercept": line[0],
        "calibration_slope": line[1],
    }
    assert {name: found[name] for name in expected} == pytest.approx(expected, abs=1e-7)
    assert found["by_grade"]["sensitivity"] == peer.recall_score(positive, guess >= 0.7)
    curve = found["roc"]
    assert peer.auc(curve["specificity"], curve["sensitivity"]) == pytest.approx(found["auc"])
    edges = [0, 0.05, 0.1, 0.2, 0.4, 0.6, 0.8, 1]
    means = stats.binned_statistic(chances, [chances, positive], bins=edges).statistic
    ours = pd.DataFrame(found["calibration"])[["mean_chance", "observed"]]
    np.testing.assert_allclose(ours.T, means)


@pytest.mark.parametrize("n_found", [0, 1, 17, 29, 30])
def test_a_share_has_scipys_exact_interval(n_found):
    found = score(np.ones(30), np.arange(30) < n_found, threshold=1)["intervals"]["r0"]
    assert found == pytest.approx(stats.binomtest(n_found, 30).proportion_ci())


def test_a_share_of_all_or_none_has_the_exact_binomial_interval():
    truth = np.arange(20.0)
    found = score(truth, truth, threshold=12, groups=truth // 2)["threshold"]
    exact = stats.binomtest(4, 4).proportion_ci()
    assert found["intervals"]["sensitivity"] == pytest.approx([exact.low, 1])
    missed = score(truth, truth / 2, threshold=12)["threshold"]
    assert missed["intervals"]["sensitivity"] == pytest.approx(
        stats.binomtest(0, 8).proportion_ci()
    )


def test_a_diagnosis_is_predicted_from_other_patients_alone(eyes):
    truth, guess, _ = eyes
    ill = np.random.default_rng(1).random(N) < special.expit(15 * (truth - 0.65))
    known = np.arange(N) >= 20
    found = score(truth, guess, diagnosis=np.where(known, ill, None), sensitivity=0.8)["diagnosis"]
    assert found["n_positive"] + found["n_negative"] == N - 20
    assert found["auc"] == pytest.approx(peer.roc_auc_score(ill[known], guess[known]))
    assert found["manual_auc"] == pytest.approx(peer.roc_auc_score(ill[known], truth[known]))
    graded = guess[ill & known]
    assert np.mean(graded > found["cut"]) < 0.8 <= np.mean(graded >= found["cut"])
    assert found["sensitivity"] == pytest.approx(0.8, abs=0.06)
    assert found["calibration_slope"] == pytest.approx(1, abs=0.2)
    # A cut that had seen every patient would find the lowest too.
    grades = np.arange(60.0)
    some = score(grades, grades, diagnosis=grades >= 45)["diagnosis"]
    assert (some["cut"], some["sensitivity"]) == (45, 14 / 15)
    few = score(grades, grades, diagnosis=grades >= 55)["diagnosis"]
    assert few["cut"] is None and "sensitivity" not in few


def test_with_a_threshold_the_diagnosis_is_scored_on_those_referred(eyes):
    truth, guess, chances = eyes
    ill, refer = truth > 0.66, chances > 0.3
    found = score(truth, guess, threshold=0.7, refer=refer, diagnosis=ill)["diagnosis"]
    assert (found["rule"], found["sensitivity"]) == ("referral", peer.recall_score(ill, refer))


def test_classes_match_scikit_learn():
    rng = np.random.default_rng(2)
    levels, manual = np.array([0, 1, 2, 4, 9]), rng.choice([0, 1, 3, 4], N)
    guess = levels[manual] + rng.normal(0, 1, N)
    automatic = np.abs(guess[:, None] - levels).argmin(axis=1)
    found = score(levels[manual], guess, classes=levels)["classes"]
    assert found["confusion"] == peer.confusion_matrix(manual, automatic).tolist()
    assert found["same_class"] == peer.accuracy_score(manual, automatic)
    for name, weights in (("kappa", None), ("weighted_kappa", "quadratic")):
        expected = peer.cohen_kappa_score(manual, automatic, weights=weights)
        assert found[name] == pytest.approx(expected)


def test_alpha_matches_krippendorffs_example_with_missing_grades():
    """Four observers and twelve units, from "Computing Krippendorff's Alpha-Reliability" (2011)."""
    lines = {"A": "123321412...", "B": "1233224125.3", "C": ".3332342251.", "D": "12332441251."}
    graders = {name: [None if c == "." else int(c) for c in line] for name, line in lines.items()}
    means = pd.DataFrame(graders).mean(axis=1)
    overall = score(means, means, graders=graders)["graders"]["overall"]
    assert overall["n_images"] == 11
    assert overall["krippendorff_alpha"] == pytest.approx(0.849, abs=5e-4)


def icc_from_anova(first, second):
    n = len(first)
    long = pd.DataFrame({"y": [*first, *second], "image": [*range(n)] * 2, "by": [0] * n + [1] * n})
    images, graders, error = sm.stats.anova_lm(ols("y ~ C(image) + C(by)", long).fit()).mean_sq
    return (images - error) / (images + error + 2 * (graders - error) / n)


def test_each_pair_uses_the_images_that_both_graded():
    rng = np.random.default_rng(3)
    hidden = rng.integers(5, size=40)
    table = pd.DataFrame({name: hidden + rng.integers(-1, 2, 40) for name in "abc"}, dtype=float)
    table = table.mask(rng.random((40, 3)) < [0, 0.3, 0.3])
    guess = hidden + rng.normal(0.2, 0.5, 40)
    found = score(table.mean(axis=1), guess, graders=table)["graders"]
    compared = [(pair, table[pair["graders"]]) for pair in found["pairs"]]
    compared += [(each, table[[each["grader"]]].assign(model=guess)) for each in found["model"]]
    assert len(compared) == 6
    for ours, columns in compared:
        first, second = columns.dropna().to_numpy().T
        kappa = peer.cohen_kappa_score(
            first, second.round(), weights="quadratic", labels=range(-3, 8)
        )
        assert ours["n_images"] == len(first)
        assert [ours[name] for name in ("mae", "bias", "icc", "weighted_kappa")] == pytest.approx(
            [
                abs(second - first).mean(),
                (second - first).mean(),
                icc_from_anova(first, second),
                kappa,
            ]
        )
    shared = table.count(axis=1) > 1
    gaps = pd.concat([table.a - table.b, table.a - table.c, table.b - table.c], axis=1).abs()
    assert found["overall"]["mae_between_graders"] == pytest.approx(gaps.mean(axis=1).mean())
    from_model = table.sub(guess, axis=0).abs().mean(axis=1)[shared]
    assert found["overall"]["mae_of_model"] == pytest.approx(from_model.mean())


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "grades", [[2.0], [2.0, 2.0, 2.0], [0.0, 0.0], [1e-9, 3e-9], [-5e12, 4e12]]
)
@pytest.mark.parametrize("ill", [0, 1])
def test_degenerate_studies_give_undefined_figures_and_no_error(grades, ill):
    n = len(grades)
    found = score(
        grades,
        grades,
        threshold=1e13,
        probabilities=[0.0] * n,
        diagnosis=[ill] * n,
        classes=[2, 3],
        by={"empty": [None] * n},
        graders={"a": grades, "b": [None] * n},
    )
    assert np.isnan(found["threshold"]["auc"]) and found["threshold"]["roc"] is None
    assert found["diagnosis"]["calibration"] is None and found["graders"]["overall"] is None
    assert sum(band["n_images"] for band in score(grades, grades)["bands"]) == n
    assert json.loads(json.dumps(found))["mae"] == 0


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"diagnosis": ["ill", "well"]}, "diagnosis must hold True or 1.*'ill' in row 0"),
        ({"diagnosis": [None, None]}, "has a diagnosis"),
        ({"by": {"site": [1]}}, r"by\['site'\] must hold one entry for each of the 2"),
        ({"by": ["site"]}, "by must map each name"),
        ({"graders": {"a": [1, "x"]}}, r"graders\['a'\].*'x' in row 1"),
        ({"sensitivity": 0.9}, "needs a threshold or a diagnosis"),
        ({"sensitivity": 90, "threshold": 1}, "sensitivity must be at most 1"),
        ({"probabilities": [0, 1]}, "need the threshold"),
        ({"probabilities": [0, 70], "threshold": 1}, "between 0 and 1"),
        ({"intervals": [[2, 1], [1, 2]]}, "a lower end and then"),
        ({"bands": [np.nan]}, "bands must be finite"),
    ],
)
def test_bad_arguments_are_named(options, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        score([1, 2], [1, 2], **options)
