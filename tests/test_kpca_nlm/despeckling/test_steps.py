"""The light kernels round the non-local means, against NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from kpca_nlm import _core


def slices(seed):
    """A view with gaps between its rows, as a canvas gives."""
    return np.random.default_rng(seed).normal(size=(2, 7, 40)).astype(np.float32)[:, 1:-1, 2:-1]


def test_precisions_follow_what_was_removed(isa):
    removed, precisions = slices(0), slices(1)
    _core.set_precisions(removed, 0.5, 0.1, precisions)
    assert_allclose(precisions, np.log2(np.e) / np.maximum(0.5 * removed, 0.1) ** 2, rtol=1e-6)


def test_a_change_leaves_the_range_only_as_far_as_its_pixel_did(isa):
    estimate, values, changing = slices(0), slices(1), slices(2) > 0
    kept = estimate.clip(np.minimum(values, -0.5), np.maximum(values, 1))
    expected = np.where(changing, kept - values, 0)
    _core.take_change(estimate, changing.view(np.uint8), -0.5, 1, values)
    assert_array_equal(values, expected)


def test_planes_that_do_not_fit_are_refused(isa):
    with pytest.raises(ValueError, match="not fit"):
        _core.set_precisions(slices(0), 1, 1, slices(1)[:1])
    with pytest.raises(ValueError, match="not fit"):
        _core.take_change(slices(0), np.ones((2, 5, 36), np.uint8), 0, 1, slices(1))
