import warnings

import numpy as np
from command_helpers import run, write_table

from srcl import ImageGrader, SRCLRegressorCV

SAID = "no better than guessing"


def is_said(learn, signal, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(60, 4))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        learn(X, signal * X[:, 0] + rng.normal(size=60))
    return any(SAID in str(each.message) for each in caught)


def test_fit_and_adapt_tell_chance_from_skill():
    grader = ImageGrader("table", regressor=SRCLRegressorCV("sdc", max_range_iterations=0))
    assert sum(is_said(grader.fit, 0, seed) for seed in range(10)) >= 9
    assert not any(is_said(grader.fit, 2, seed) for seed in range(10))
    assert is_said(grader.adapt, 0, 10)
    assert not is_said(grader.adapt, 2, 10)


def test_the_command_says_so_of_shuffled_grades(numbers):
    X, y, _ = numbers
    assert SAID not in run("fit", "n.csv", "--task", "table", "-o", "a.srcl").stderr
    shuffled = np.random.default_rng(0).permutation(y)
    write_table("s.csv", ["grade", "a", "b", "c"], np.c_[shuffled, X])
    assert SAID in run("fit", "s.csv", "--task", "table", "-o", "b.srcl").stderr
