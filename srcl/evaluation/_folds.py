"""Which images are held out, and from which."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.model_selection import GroupKFold

from srcl._common.checks import as_group_codes, check_integer
from srcl._common.text import some_of

Folds = dict[str, tuple[NDArray[np.intp], NDArray[np.intp]]]

_PARTS = ("train", "validation", "test")


def plan_folds(
    n_images: int,
    *,
    groups: ArrayLike | None = None,
    splits: ArrayLike | None = None,
    n_folds: int = 5,
    random_state: int | np.random.RandomState | None = 0,
) -> tuple[str, Folds]:
    """Return the folds that :func:`evaluate` uses, so that another method can use them too.

    Parameters
    ----------
    n_images : int
    groups : array-like of shape (n_images,), optional
        The patient of each image. Cross-validation keeps each patient in one fold.
    splits : array-like of shape (n_images,), optional
        Fold numbers, each of which is held out in turn; or "train", "validation" and "test", of
        which the test images are held out, or else the validation images.
    n_folds : int, default=5
        The number of folds, without `splits`.
    random_state : int, RandomState or None, default=0
        Seeds those folds.

    Returns
    -------
    design : str
        The plan in words.
    folds : dict of str to (ndarray, ndarray)
        For each fold's name, the positions of the images to fit on and of those to test on.

    Examples
    --------
    >>> from srcl.evaluation import plan_folds
    >>> plan_folds(3, splits=["train", "test", "train"])
    ("the table's split", {'test': (array([0, 2]), array([1]))})
    """
    check_integer(n_images, "n_images", minimum=1)
    check_integer(n_folds, "n_folds", minimum=2)
    if splits is not None:
        return _given_folds(as_splits(splits, n_images))
    codes, unit = as_group_codes(groups, n_images), "row" if groups is None else "group"
    if (n_groups := codes.max() + 1) < n_folds:
        raise ValueError(f"{n_folds} folds need as many {unit}s, and there are {n_groups}.")
    parts = GroupKFold(n_folds, shuffle=True, random_state=random_state).split(codes, groups=codes)
    folds = {str(number): part for number, part in enumerate(parts, 1)}
    return f"{n_folds}-fold cross-validation by {unit}", folds


def plan_test(n_images: int, splits: ArrayLike | None) -> tuple[str, Folds]:
    """Choose the images on which a fitted model is measured: any marked test, or else all."""
    everything = np.arange(n_images)
    test = everything[:0] if splits is None else everything[as_splits(splits, n_images) == "test"]
    if test.size:
        return "the model as it is, on the table's test rows", {"test": (everything[:0], test)}
    return "the model as it is", {"all": (everything[:0], everything)}


def as_splits(splits: ArrayLike, n_images: int) -> NDArray[np.str_]:
    given = np.asarray(splits, dtype=object)
    if given.shape != (n_images,):
        raise ValueError(
            f"splits must hold one label for each of the {n_images} images, "
            f"got shape {given.shape}."
        )
    labels = [str(label).strip().lower().removesuffix(".0") for label in given]
    if not (all(map(str.isdecimal, labels)) or set(labels) <= set(_PARTS)):
        raise ValueError(
            "splits must hold either fold numbers, or 'train', 'validation' and 'test'; "
            f"got {sorted(set(labels))[:6]}."
        )
    return np.array(labels)


def without_copies(folds: Folds, originals: NDArray[np.intp]) -> Folds:
    """Take the copies of each fold's test images out of those that it is fitted on."""
    kept = {}
    for name, (train, test) in folds.items():
        kept[name] = train[~np.isin(originals[train], originals[test])], test
        if train.size and not kept[name][0].size:
            raise ValueError("Every image to fit on is a copy of one to test on.")
    return kept


def find_leaks(groups: NDArray[Any] | None, originals: NDArray[np.intp], folds: Folds) -> list[str]:
    """Return a sentence on copies, and one on patients whom the table's split divides."""
    leaks, shared = [], set[Any]()
    if n_copies := len(originals) - len(set(originals)):
        leaks.append(
            f"{n_copies} of the {len(originals)} images are copies of others. Copies count as one "
            "patient, and no fold is fitted on a copy of what it tests."
        )
    if groups is not None:
        shared.update(*(set(groups[train]) & set(groups[test]) for train, test in folds.values()))
    if names := some_of(sorted(map(str, shared))):
        leaks.append(
            f"The groups {names} are on both sides of the split, so errors look too small."
        )
    return leaks


def _given_folds(splits: NDArray[np.str_]) -> tuple[str, Folds]:
    labels = set(splits.tolist())
    if len(labels) < 2:
        raise ValueError(f"Every row's split is {splits[0]}, so none is left to fit or to test on.")
    if splits[0].isdecimal():
        design, held_out = f"the table's {len(labels)} folds", sorted(labels, key=int)
    else:
        design, held_out = "the table's split", ["test" if "test" in labels else "validation"]
    return design, {
        name: (np.flatnonzero(splits != name), np.flatnonzero(splits == name)) for name in held_out
    }
