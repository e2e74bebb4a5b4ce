"""Images in, feature vectors out."""

from ._base import Measurement
from ._words import BagOfWords
from .disc._frame import DiscFrame
from .disc._locator import Disc, locate_disc
from .disc._transformer import DiscFeatures
from .lens._locator import Lens, locate_lens
from .lens._transformer import LensFeatures

__all__ = [
    "BagOfWords",
    "Disc",
    "DiscFeatures",
    "DiscFrame",
    "Lens",
    "LensFeatures",
    "Measurement",
    "locate_disc",
    "locate_lens",
]
