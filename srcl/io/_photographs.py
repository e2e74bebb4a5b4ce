"""The readers of photographs and masks. They lie below the features, which use them too."""

from srcl._common.photographs import read_photograph
from srcl.features._masks import read_mask

__all__ = ["read_mask", "read_photograph"]
