"""Print each kernel's share of one core's peak.

    python benchmarks/peak.py

The peak is the multiply-adds a second of a large BLAS product in the kernel's precision. A kernel
is credited with the arithmetic that its result needs, counted from its inner loops, and is timed
through its public function. Loads, margins, set-up and checks earn nothing.
"""

import timeit
from functools import partial

import numpy as np
from test_despeckle_speed import generated_scan
from test_nlm_speed import NOISE, generated
from test_solver_speed import ALPHA, group_codes, problem
from threadpoolctl import threadpool_limits

import kpca_nlm
import srcl

SHAPE = (512, 512)
PIXELS = np.prod(SHAPE)
PRODUCT_SIDE = 1024


def pairs(reach):
    return (2 * reach + 1) ** 2 // 2


def lars():
    """A step passes over one row for each active atom: all atoms, and a triangle."""
    X, atoms, _ = problem("usual")
    gram, products = atoms @ atoms.T, atoms @ X.T
    operations = 0
    for column in products.T:
        path = srcl.lars_path_gram(column, gram, n_samples=1, alpha_min=ALPHA, method="lasso")[2]
        active = np.count_nonzero(path, axis=0)
        operations += np.sum(active * (len(atoms) + active / 2))
    options = {"gram": gram, "cov": products, "alpha": ALPHA, "max_iter": 999}  # traces the path
    return operations, partial(srcl.sparse_encode, X, atoms, **options)


def coding(encode):
    """After the two BLAS products, a code needs one factor of its support and one gradient."""
    X, atoms, bands = problem("usual")
    call = partial(encode, X, atoms, bands)
    support = np.count_nonzero(call(), axis=1)
    products = atoms.size * (len(X) + len(atoms) / 2)
    return products + np.sum(support**3 / 6 + support * len(atoms)), call


def lasso():
    return coding(lambda X, atoms, _: srcl.sparse_encode(X, atoms, alpha=ALPHA))


def group_lasso():
    return coding(group_codes)


def nl_means():
    """A pair of pixels takes 8 operations to slide its patch sums and 8 to weigh and add up."""
    call = partial(kpca_nlm.denoise_nl_means, generated(SHAPE), 7, 10, NOISE)
    return PIXELS * pairs(10) * (8 + 8), call


def obnlm():
    """Every fourth pixel has a block: 11 to compare, 21 to weigh, 14 to restore, at each shift."""
    call = partial(kpca_nlm.denoise_obnlm, generated(SHAPE), 7, 7, NOISE, offset=0.4)
    return PIXELS / 4 * 15**2 * (11 + 21 + 14), call


def kpca():
    """9x9 patches go to 8 features. A block and shift take 2 for each, 11 to weigh, 10 to add."""
    call = partial(kpca_nlm.denoise_kpca_nlm, generated_scan(SHAPE)[0], h=0.1, kernel="linear")
    return PIXELS * (9**2 * 8 + 15**2 / 4 * (2 * 8 + 11 + 10)), call


def main():
    print(f"{'kernel':<12} {'operations/ns':>13} {'peak':>6} {'share':>6}")
    for kernel in (lars, lasso, group_lasso, nl_means, obnlm, kpca):
        operations, call = kernel()
        matrix = np.ones((PRODUCT_SIDE, PRODUCT_SIDE), call().dtype)
        calls = call, partial(np.matmul, matrix, matrix.copy())
        rounds = [[timeit.timeit(each, number=1) for each in calls] for _ in range(15)]
        rate, peak = np.array([operations, PRODUCT_SIDE**3]) / np.min(rounds, axis=0) / 1e9
        print(f"{kernel.__name__:<12} {rate:13.1f} {peak:6.1f} {rate / peak:6.0%}")


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
