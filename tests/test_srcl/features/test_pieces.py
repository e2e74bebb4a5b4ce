import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image
from scipy import ndimage

from srcl.features._pieces import joined_to_border, largest_piece


@pytest.mark.parametrize("share", [0, 0.2, 0.4, 0.6, 1])
@pytest.mark.parametrize("shape", [(1, 1), (1, 30), (30, 1), (47, 61)])
def test_pieces_equal_scipys(isa, shape, share):
    for seed in range(5):
        mask = np.random.default_rng(seed).random(shape) < share
        labels, _ = ndimage.label(mask, np.ones((3, 3)))
        largest = 1 + np.bincount(labels.ravel(), minlength=2)[1:].argmax()
        assert_array_equal(largest_piece(mask), labels == largest)
        labels, _ = ndimage.label(np.pad(mask, 1, constant_values=True))
        assert_array_equal(joined_to_border(mask), labels[1:-1, 1:-1] == labels[0, 0])


def test_a_mask_from_pillow_or_in_column_order_gives_the_same_piece():
    mask = np.random.default_rng(0).random((20, 30)) < 0.4
    for other in (np.asarray(Image.fromarray(mask)), np.asfortranarray(mask)):
        assert_array_equal(largest_piece(other), largest_piece(mask))
