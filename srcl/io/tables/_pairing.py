"""Pair photographs with the masks below a folder, by their names and subfolders."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from PIL import PngImagePlugin

from srcl._common.inputs import find_inputs
from srcl._common.photographs import MASK_SUFFIXES
from srcl._common.points import POINT_SUFFIXES
from srcl._common.resume import content_key
from srcl.io.tables._finder import NoSuchFileError, fold_name, number_key

OUTLINE_SUFFIXES = (*MASK_SUFFIXES, *POINT_SUFFIXES)
# The text chunk in which `srcl grade --outlines` says what a mask outlines.
STAMP = "srcl photograph"

_DISC, _CUP = r"(?:optic)?dis[ck]s?|od", r"(?:optic)?cups?|oc"
_EITHER = r"masks?|seg|segmentation|softmap|labels?|gt"
# Where the words start that follow a photograph's name. Some sets put a grader's number first.
_ADDED_WORDS = re.compile(
    rf"(?=(?:-\d(?=-(?:disc|cup)-t$))?[-_. ](?:{_DISC}|{_CUP}|{_EITHER})(?:{_EITHER})*(?![a-z]))"
)
_DISC_WORD, _CUP_WORD, _MASK_WORD = (
    re.compile(rf"(?<![a-z])(?:{word})(?:{_EITHER})*(?![a-z])")
    for word in (_DISC, _CUP, f"optic|{_DISC}|{_CUP}|{_EITHER}")
)
_EYE_ALONE = re.compile(r"(od|os|r|l|re|le|right|left)(\W|_|eye|\d)*")

# A file's subfolders, less the words that only say that they hold masks: "Discs/P1" is ("p1",).
Place = tuple[str, ...]


class NoMaskError(NoSuchFileError):
    """No file at all answers to a photograph's name."""


@dataclass(frozen=True)
class _Mask:
    path: Path
    folders: tuple[str, ...]  # Between the masks' folder and the file.
    words: str  # What its name adds to the photograph's.

    @property
    def kind(self) -> str | None:
        """Whether its name, or else its nearest folder that tells, says "disc" or "cup"."""
        for text in (self.words, *map(fold_name, reversed(self.folders))):
            is_disc, is_cup = bool(_DISC_WORD.search(text)), bool(_CUP_WORD.search(text))
            if is_disc or is_cup:
                return None if is_disc and is_cup else "disc" if is_disc else "cup"
        return None


class MaskIndex:
    """The masks below one folder, by name and place, so that no search passes through them all."""

    def __init__(self, folder: Path, photographs: Sequence[Path]) -> None:
        self._folder, files, pictured = folder, [], {path.resolve() for path in photographs}
        with suppress(ValueError):  # Each row then says that its mask is missing.
            files = find_inputs([folder], _is_outline, with_outputs=True).files
        self._n_namesakes = Counter(_keys(path.stem)[-1] for path in pictured)
        self._od_means_disc = any("oc" in map(fold_name, each.relative.parts) for each in files)
        self._masks: dict[str, dict[Place, list[_Mask]]] = defaultdict(lambda: defaultdict(list))
        self._places: set[Place] = set()
        for each in (each for each in files if each.path.resolve() not in pictured):
            path, folders = folder.absolute() / each.relative, each.relative.parts[:-1]
            place = self._place(folders)
            self._places.update(place[: n + 1] for n in range(len(place)))
            for name, words in readings(path.stem):
                for key in _keys(name):
                    self._masks[key][place].append(_Mask(path, folders, words))

    def find(self, photograph: Path, kinds: tuple[str | None, ...]) -> Path:
        """Return the photograph's one mask of these kinds; None is a mask that says no kind."""
        for key in (fold_name(photograph.name), *_keys(photograph.stem)):
            if masks := self._best(self._masks.get(key, {}), photograph, kinds):
                break
        else:
            raise NoMaskError(f"{photograph.stem!r} was not found in {self._folder}")
        names = [str(Path(*mask.folders, mask.path.name)) for mask in masks[:4]]
        if len(masks) > 1:
            raise NoSuchFileError(f"{photograph.stem!r} may be {' or '.join(names)}")
        if _is_stamped_for_another(masks[0].path, photograph):
            raise NoSuchFileError(f"{names[0]} was drawn on another photograph")
        return masks[0].path

    def _best(
        self, by_place: dict[Place, list[_Mask]], photograph: Path, kinds: tuple[str | None, ...]
    ) -> list[_Mask]:
        def fitting(place: Place) -> list[_Mask]:
            masks = [mask for mask in by_place.get(place, ()) if mask.kind in kinds]
            masks = [mask for mask in masks if not _is_named_for_another(mask, photograph)]
            best = max((_rank(mask, photograph) for mask in masks), default=None)
            return [mask for mask in masks if _rank(mask, photograph) == best]

        if masks := next(filter(None, map(fitting, self._own_places(photograph))), None):
            return masks
        # Any other subfolder will do only where the name alone tells whose photograph it is.
        name = fold_name(photograph.stem)
        if self._n_namesakes[_keys(name)[-1]] > 1 or _EYE_ALONE.fullmatch(name):
            return []
        masks = [mask for place in by_place for mask in fitting(place)]
        return [] if any(_lies_with_another(mask, photograph) for mask in masks) else masks

    def _own_places(self, photograph: Path) -> list[Place]:
        """Return the places that are named after the photograph's folders, the closest first."""
        places: list[Place] = [()]
        for folder in self._place(photograph.parent.parts):
            places = [
                (*each, folder) for each in places if (*each, folder) in self._places
            ] + places
        return sorted(dict.fromkeys(places), key=len, reverse=True)

    def _place(self, folders: Sequence[str]) -> Place:
        def strip(word: re.Match[str]) -> str:
            return word[0] if word[0] == "od" and not self._od_means_disc else ""

        names = (_MASK_WORD.sub(strip, fold_name(folder)).strip("-_. ") for folder in folders)
        return tuple(_keys(name)[-1] for name in names if name)


def readings(stem: str) -> list[tuple[str, str]]:
    """Each way to part a mask's name into that of a photograph and added words."""
    name = fold_name(stem)
    starts = [match.start() for match in _ADDED_WORDS.finditer(name)]
    return [(name[:start], name[start:]) for start in (*starts, len(name)) if start]


def _is_outline(path: Path) -> bool:
    return path.suffix.lower() in ("", *OUTLINE_SUFFIXES)


def _keys(name: str) -> list[str]:
    """The name as it is spelt and then, if it is a number, without its leading zeros."""
    return list(filter(None, (fold_name(name), number_key(name))))


def _rank(mask: _Mask, photograph: Path) -> tuple[bool | int, ...]:
    is_points = mask.path.suffix.lower() in POINT_SUFFIXES
    return not is_points, -len(mask.folders), not mask.words, mask.path.stem == photograph.stem


def _is_named_for_another(mask: _Mask, photograph: Path) -> bool:
    """The mask of "7_OD.jpg", a right eye, is not the disc of "7.jpg"."""
    other = photograph.with_stem(mask.path.stem)
    return bool(mask.words) and other.is_file() and not other.samefile(mask.path)


def _lies_with_another(mask: _Mask, photograph: Path) -> bool:
    """A mask in "P2" is not that of a photograph in "P1", nor of one beside a folder "P2"."""
    near = photograph.parents[:3]
    for folder in set(mask.folders).difference(photograph.parts):
        if _without_numbers(folder) in [_without_numbers(each.name) for each in near]:
            return True
        for other in (each / folder for each in near):
            namesake = other / photograph.name
            has_namesake = namesake.is_file() and not namesake.samefile(mask.path)
            if has_namesake or (other.is_dir() and not mask.path.is_relative_to(other)):
                return True
    return False


def _without_numbers(name: str) -> str:
    return re.sub(r"\d+", "0", fold_name(name))


def _is_stamped_for_another(mask: Path, photograph: Path) -> bool:
    # What is no PNG has no stamp, and a file that cannot be read is reported when it is used.
    with suppress(OSError, SyntaxError, ValueError), PngImagePlugin.PngImageFile(mask) as picture:
        return STAMP in picture.info and picture.info[STAMP] != content_key([photograph])
    return False
