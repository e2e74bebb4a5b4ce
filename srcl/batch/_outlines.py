"""The masks that ``srcl grade --outlines`` writes, and their names."""

from __future__ import annotations

import io
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import count, takewhile
from pathlib import Path

import numpy as np
from PIL import Image
from PIL.PngImagePlugin import PngInfo

import srcl
from srcl._common.output import InputFiles, atomic_write, check_outputs, make_folder, same_name_key
from srcl._common.resume import Ledger, Made, Origin, content_key, digest
from srcl._common.run import CommandRun
from srcl.batch._csv import Record
from srcl.batch._table import Item
from srcl.features._masks import as_mask
from srcl.io.tables import Row
from srcl.io.tables._pairing import STAMP

_DISC_SHADE, _CUP_SHADE = 128, 255


def draw_outlines(row: Row, assessed: Record) -> bytes:
    """Return a PNG file, stamped so that --masks never pairs it with another photograph."""
    assert row.file is not None
    contours = np.array(assessed["disc_contour"]), np.array(assessed["cup_contour"])
    outlines = srcl.Outlines(tuple(assessed["shape"]), *contours)
    given = None if row.mask is None else as_mask(row.mask, outlines.shape, is_disc=True)
    # As in `predict_outlines`, a disc that was given is kept to the pixel.
    disc = given if given is not None and given.shape == outlines.shape else outlines.disc
    shades = disc * np.uint8(_DISC_SHADE)
    shades[outlines.cup & disc] = _CUP_SHADE
    stamp, content = PngInfo(), io.BytesIO()
    stamp.add_text(STAMP, content_key([row.file]))
    Image.fromarray(shades).save(content, "PNG", pnginfo=stamp)
    return content.getvalue()


class OutlineFolder:
    def __init__(self, folder: Path, ledger: Ledger, run: CommandRun) -> None:
        self._folder, self._ledger, self._run = folder.resolve(), ledger, run

    def plan(self, items: Sequence[Item], taken: Iterable[Path]) -> None:
        """Give each photograph a file that no row has `taken`, and say whether it is to be drawn.

        Refuse any that may not be written.
        """
        photographs = [
            (item, Path(os.path.normpath(item.row.file)))
            for item in items
            if item.row and item.row.file
        ]
        n_common = _n_common_parts({file.parent for _, file in photographs})
        stems = Counter((file.parent, file.stem.casefold()) for _, file in photographs)
        names = set(map(same_name_key, taken))
        for item, file in photographs:
            path = item.outlines
            if path is None or not path.is_relative_to(self._folder):
                has_twin = stems[file.parent, file.stem.casefold()] > 1
                path = next(
                    path
                    for path in self._names(file, n_common, has_twin)
                    if same_name_key(path) not in names and self._is_of(item, path) is not False
                )
                names.add(same_name_key(path))
            is_own = path == item.outlines or self._is_of(item, path)
            item.outlines = path
            item.draws = item.is_replaced or not (is_own and path.exists())
        drawn = {item.outlines for item, _ in photographs if item.draws}
        check_outputs(drawn, self._run.inputs, overwrite=self._run.overwrite)

    def write(self, item: Item, content: bytes) -> None:
        """The record comes first, so that no kill leaves a file that --resume does not know."""
        assert item.outlines is not None and item.row is not None
        self._ledger.add(item.outlines, Made(Origin(item.record["key"], {}), digest(content)))
        sources = InputFiles([item.row.file, item.row.mask])
        make_folder(item.outlines.parent, sources)
        with atomic_write(item.outlines, inputs=sources, overwrite=self._run.overwrite) as file:
            file.write(content)

    def _is_of(self, item: Item, path: Path) -> bool | None:
        """Tell whether --resume finds this item's outlines there; None if it knows of none."""
        made = self._ledger.find(path) if self._run.resume and path.exists() else None
        return None if made is None else made.origin.content == item.record["key"]

    def _names(self, photograph: Path, n_common: int, has_twin: bool) -> Iterator[Path]:
        """The photograph's name and subfolder, and then ever more of the folders above it."""
        is_uid = photograph.suffix[1:].isdecimal()
        stems = [photograph.name if is_uid else photograph.stem] + [photograph.name] * has_twin
        for start in range(n_common, 0, -1):
            folder = self._folder.joinpath(*photograph.parent.parts[start:])
            yield from (folder / f"{stem}.png" for stem in stems)
        yield from (folder / str(number) / f"{stems[0]}.png" for number in count(2))


def _n_common_parts(folders: set[Path]) -> int:
    levels = zip(*(folder.parts for folder in folders), strict=False)
    return max(len(list(takewhile(lambda names: len(set(names)) == 1, levels))), 1)
