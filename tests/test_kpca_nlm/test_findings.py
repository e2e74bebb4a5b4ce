"""A result in which almost nothing was filtered is never silent."""

import numpy as np
import pydicom
import pytest
from pydicom.examples import get_path
from scan_cases import speckle

from kpca_nlm.io import despeckle_file


@pytest.fixture
def warnings_for(tmp_path):
    def run(pixels, **options):
        np.save(tmp_path / "scan.npy", pixels)
        paths = tmp_path / "scan.npy", tmp_path / "clean.npy"
        return " ".join(despeckle_file(*paths, overwrite=True, warn=False, **options).warnings)

    return run


@pytest.mark.parametrize("strength", [0, 0.2, 1])
def test_plain_speckle_gets_no_warning(warnings_for, strength):
    assert warnings_for(speckle(), strength=strength) == ""


def test_a_filter_that_hardly_changes_the_pixels_says_so(warnings_for):
    assert "little or no speckle" in warnings_for(speckle(), method="nlm", h=0.5)


def test_a_small_share_of_tissue_is_named_unless_the_user_chose_it(warnings_for):
    screen = np.zeros((400, 400), np.uint8)
    screen[100:164, 100:164] = speckle((64, 64))
    assert "were taken for tissue" in warnings_for(screen)
    assert warnings_for(screen, mask=screen > 0) == ""


def test_the_record_of_the_default_method_names_its_network(tmp_path):
    despeckle_file(get_path("rgb_color"), tmp_path / "clean.dcm", warn=False)
    assert "neural network" in pydicom.dcmread(tmp_path / "clean.dcm").DerivationDescription
