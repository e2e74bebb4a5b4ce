"""A model that the command line names, and how tables are read for it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from srcl.grading.image_grader import ImageGrader, as_grader
from srcl.grading.tasks import Task
from srcl.io import StoredModel, read_model
from srcl.io.tables import Rows, TableOptions

Classes = Sequence[str | float] | None


@dataclass(frozen=True)
class OpenModel:
    stored: StoredModel
    grader: ImageGrader
    path: Path | None  # None for a model that comes with srcl.

    @property
    def task(self) -> Task:
        return self.grader._task

    @property
    def classes(self) -> Classes:
        """The classes that the model was told of. Those that it only met do not bind a table."""
        return None if self.grader.classes is None else self.grader.grade_classes_

    @property
    def wanted_features(self) -> dict[str, Any]:
        """What the table readers need to find the numbers that the model takes, if it takes any."""
        if self.task.takes_pictures:
            return {}
        features = self.grader.features_
        names = self.stored.feature_names or list(getattr(features, "feature_names_in_", ()))
        return {"features": True, "feature_names": names, "n_features": features.n_features_in_}

    def check_width(self, table: Rows, options: TableOptions) -> None:
        if table.n_features != (wanted := self.wanted_features.get("n_features", 0)):
            raise ValueError(
                f"{options.feature_file or table.path} has {table.n_features} columns of features, "
                f"and the model takes {wanted}."
            )


def open_model(name: Path | str) -> OpenModel:
    """Open a model's file, given as a path, or a starter, given as text."""
    stored = read_model(name)
    try:
        grader = as_grader(stored.estimator)
    except TypeError:
        kind = type(stored.estimator).__name__
        raise ValueError(f"{name} holds a {kind}, which does not grade.") from None
    return OpenModel(stored, grader, name if isinstance(name, Path) else None)


def suit_options(options: TableOptions, task: Task) -> TableOptions:
    """Refuse the options that the task has no use for, and add what it says about its tables."""
    for names, is_used, owner in (
        (("feature_columns", "feature_file"), not task.takes_pictures, "table"),
        (("cup_folder", "cup_column"), task.has_disc, "disc"),
    ):
        for name in names:
            if getattr(options, name) and not is_used:
                raise ValueError(f"{options.spell(name)} goes with --task {owner}.")
    if options.feature_columns and options.feature_file:
        raise ValueError("The features come from --features or from --feature-column, not both.")
    return replace(options, grade_range=task.grade_range, has_disc=task.has_disc)
