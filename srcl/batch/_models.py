"""A model that the command line names, and how tables are read for it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from srcl.batch._change import STARTER_REPEATABILITY
from srcl.features import EmbeddingFeatures
from srcl.grading._as_grader import as_grader
from srcl.grading.image_grader import ImageGrader
from srcl.grading.tasks import Task
from srcl.io import StoredModel, read_model
from srcl.io.tables import Rows, TableOptions

Classes = Sequence[str | float] | None

_STARTER_DESCRIPTION = "no camera or graders in particular"


@dataclass(frozen=True)
class OpenModel:
    stored: StoredModel
    grader: ImageGrader
    path: Path | None  # None for a model that comes with srcl.

    @property
    def name(self) -> str:
        return model_name(self.stored.checksum)

    @property
    def repeatability(self) -> float | None:
        """Where the file states none, two grades are taken to stray as each does from the truth.

        That errs toward a wide limit, as much of an error is the same in both photographs.
        """
        errors = self.grader.calibration_errors_
        if self.stored.repeatability or not self.grader.calibration_.can_promise(0.9):
            return self.stored.repeatability
        return float(1.96 * np.sqrt(2 * np.mean(errors**2))) if self.grader.calibrated_ else None

    @property
    def has_class_names(self) -> bool:
        return any(isinstance(each, str) for each in self.classes or ())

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

    def load_encoder(self, encoder: str | None) -> None:
        """Fail now for want of the encoder, and not once for each image."""
        if isinstance(self.grader.features_, EmbeddingFeatures):
            self.grader.features_.load_encoder(encoder)
        elif encoder is not None:
            raise ValueError("This model uses no encoder. Leave out --encoder.")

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
    if isinstance(name, Path):
        return OpenModel(stored, grader, name)
    stored.description, stored.repeatability = _STARTER_DESCRIPTION, STARTER_REPEATABILITY
    return OpenModel(stored, grader, None)


def model_name(checksum: str) -> str:
    """Return what a table of grades calls a model."""
    return f"sha256:{checksum[:12]}"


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
