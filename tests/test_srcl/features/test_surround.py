import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont
from skimage import data

from srcl.features._surround import blank_surround

EYE = data.retina()[::2, ::2]
RADIUS = np.hypot(*np.mgrid[-353:353, -353:353])


@pytest.mark.parametrize(
    ("surround", "ink", "label"), [(0, "white", None), (0, "black", "white"), (255, "red", None)]
)
@pytest.mark.parametrize("place", [(4, 4), (560, 670), (30, 60)])
def test_writing_goes_and_the_field_stays(surround, ink, label, place):
    picture = Image.fromarray(np.where(RADIUS[..., None] < 345, EYE, np.uint8(surround)))
    pen, font = ImageDraw.Draw(picture), ImageFont.load_default(24)
    if label:
        pen.rectangle(pen.textbbox(place, "DOE, J.", font), fill=label)
    pen.text(place, "DOE, J.", font=font, fill=ink)
    written = np.asarray(picture)
    blanked = blank_surround(written, (280, 60, 380, 160))
    assert (written[RADIUS > 365] != surround).any()
    assert np.abs(blanked[RADIUS > 365].astype(int) - surround).max() <= 1
    assert (blanked == written)[RADIUS < 335].all()


@pytest.mark.parametrize("image", [EYE[250:400, 50:200], data.hubble_deep_field(), data.coffee()])
def test_a_picture_without_a_field_is_left_alone(image):
    assert (blank_surround(image, None) == image).all()


def test_without_a_field_only_the_graded_region_stays():
    sky = data.hubble_deep_field()
    blanked = blank_surround(sky, (100, 100, 500, 600))
    assert (blanked == sky)[100:500, 100:600].all() and blanked[:100].max() < 30
