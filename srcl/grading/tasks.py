"""What is graded. A new task is a module in `srcl.features` and one line here."""

from __future__ import annotations

import math
import pkgutil
from collections.abc import Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any


@dataclass(frozen=True)
class Task:
    """One kind of image and its grade. `srcl.TASKS` holds them by name.

    Attributes
    ----------
    features : str
        The default transformer's dotted name below `srcl.features`. It is imported when needed.
    quantity : str
        What a grade is called in a report.
    grade_range : (float, float)
        The least and the greatest possible grade; an open end is infinite.
    ceiling : bool
        Whether the task's protocol also reports each grade rounded up.
    has_disc : bool
        Whether the photographs show an optic disc, and so have an eye side and a cup.
    takes_pictures : bool
        False if an image is given as a row of numbers.
    """

    features: str
    quantity: str = "grade"
    grade_range: tuple[float, float] = (-math.inf, math.inf)
    ceiling: bool = False
    has_disc: bool = False
    takes_pictures: bool = True

    @property
    def features_class(self) -> Any:
        return pkgutil.resolve_name(f"srcl.features.{self.features}")

    @property
    def summary(self) -> str:
        """The first line of the features' docstring."""
        return str(self.features_class.__doc__).partition("\n")[0]

    def make_features(self, random_state: Any = 0) -> Any:
        """Return the default transformer, not yet fitted."""
        features = self.features_class()
        if "random_state" in features.get_params():
            features.set_params(random_state=random_state)
        return features


TASKS: Mapping[str, Task] = MappingProxyType(
    {
        "disc": Task("DiscFeatures", "vertical cup-to-disc ratio", (0.0, 1.0), has_disc=True),
        "lens": Task("LensFeatures", "nuclear cataract grade", (0.0, math.inf), ceiling=True),
        "texture": Task("BagOfWords"),
        "embedding": Task("EmbeddingFeatures"),
        "table": Task("_table.TableFeatures", takes_pictures=False),
    }
)
