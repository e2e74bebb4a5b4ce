"""Print the speed of `sparse_encode` over that of SPAMS, for many shapes and sparsities.

    python benchmarks/sweep.py

The atoms and signals are Gaussian. The lasso's alpha is a share of the usual largest correlation.
"""

import itertools
import timeit
from functools import partial

import numpy as np
from test_encode_speed import gaussian, spams_lasso, spams_omp
from threadpoolctl import threadpool_limits

import srcl

DICTIONARIES = ((16, 64), (64, 256), (64, 2000), (128, 4500), (64, 16_000))  # Features and atoms.
N_SIGNALS = (1, 10, 300, 10_000, 100_000)
N_NONZERO, ALPHA_SHARES = (2, 10), (0.8, 0.4, 0.05)
# Cases are left out past these many values in the codes, for OMP and for each of those shares.
MOST_VALUES = (5e7, 5e7), (3e7, 5e6, 7e5)
SECONDS_FOR_A_CASE = 0.5


def ratio(ours, theirs):
    """Take turns, and compare the fastest rounds."""
    rounds = []
    while not rounds or (np.sum(rounds) < SECONDS_FOR_A_CASE and len(rounds) < 200):
        rounds.append([timeit.timeit(call, number=1) for call in (theirs, ours)])
    return np.divide(*np.min(rounds, axis=0))


def ratios(X, atoms):
    encode, size = partial(srcl.sparse_encode, X, atoms), len(X) * len(atoms)
    for count, most in zip(N_NONZERO, MOST_VALUES[0], strict=True):
        ours = partial(encode, algorithm="omp", n_nonzero_coefs=count)
        yield ratio(ours, partial(spams_omp, X, atoms, count)) if size <= most else np.nan
    largest = np.abs(X[:20] @ atoms.T).max(axis=1).mean()
    for alpha, most in zip(largest * np.array(ALPHA_SHARES), MOST_VALUES[1], strict=True):
        theirs = partial(spams_lasso, X, atoms, alpha)
        yield ratio(partial(encode, alpha=alpha), theirs) if size <= most else np.nan


@threadpool_limits.wrap(1)
def main():
    cases = [f"OMP, {count}" for count in N_NONZERO] + [f"lasso, {s}" for s in ALPHA_SHARES]
    print(f"| atoms | features | signals | {' | '.join(cases)} |\n{'|---' * (3 + len(cases))}|")
    found = []
    for (n_features, n_atoms), n_signals in itertools.product(DICTIONARIES, N_SIGNALS):
        if n_atoms * n_signals <= MOST_VALUES[0][0]:
            found.append(list(ratios(*gaussian(n_signals, n_features, n_atoms))))
            cells = " | ".join(f"{each:.2f}" for each in found[-1]).replace("nan", "")
            print(f"| {n_atoms} | {n_features} | {n_signals} | {cells} |", flush=True)
    worst, median, best = np.nanpercentile(found, [0, 50, 100])
    print(f"The worst is {worst:.2f}, the median {median:.2f} and the best {best:.1f}.")


if __name__ == "__main__":
    main()
