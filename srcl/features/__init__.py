"""Images in, feature vectors out."""

from ._embedding import EmbeddingFeatures
from ._measurement import Measurement
from ._words import BagOfWords
from .disc._locator import locate_disc
from .disc._transformer import DiscFeatures
from .lens._locator import locate_lens
from .lens._transformer import LensFeatures

__all__ = [
    "BagOfWords",
    "DiscFeatures",
    "EmbeddingFeatures",
    "LensFeatures",
    "Measurement",
    "locate_disc",
    "locate_lens",
]
