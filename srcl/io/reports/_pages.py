"""Renders the reports' templates, and keeps a long report's later cards in files beside it."""

from __future__ import annotations

import hashlib
import json
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import IO, Any
from urllib.parse import quote

import jinja2

import srcl
from srcl._common.output import InputFiles, Inputs, atomic_write, make_folder
from srcl._common.text import printable
from srcl._runtime import checkpoint
from srcl.features._pictures import is_path
from srcl.io.reports._cards import draw_overlay
from srcl.io.reports._paths import without_local_paths

# About 200 photographs, which a browser opens without a pause.
_MOST_IN_PAGE = 5_000_000
_PART_SIZE = 400_000
_LIST_OF_PARTS = re.compile(rb'<meta name="srcl-parts" content="([0-9a-f ]*)">')
_HEAD_SIZE = 2**20


@cache
def template(name: str) -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(version=srcl.__version__, draw_overlay=draw_overlay)
    environment.filters.update(chance=_chance, count="{:,}".format, sentence=_sentence)
    environment.filters["short"] = lambda text: without_local_paths(str(text))
    return environment.get_template(name)


def render(name: str, file: IO[bytes], **context: Any) -> None:
    for text in template(name).generate(**context):
        file.write(printable(text).encode())


def with_photographs(inputs: Inputs, images: Iterable[Any]) -> InputFiles:
    """Return the files that a page must not replace, nor be more open to others than."""
    if isinstance(inputs, InputFiles):  # A command has listed them all.
        return inputs
    return InputFiles([*inputs, *filter(is_path, images)])


class CardStore:
    """Holds the first cards for the page itself, and writes the others in parts.

    A part is a script, the one kind of file that a page opened from disk may load. Its name comes
    from its content, so an old report stays whole until the new page has replaced it.
    """

    def __init__(self, page: Path, inputs: InputFiles) -> None:
        self.folder = page.with_name(f"{page.stem}_files")
        self.in_page: list[str] = []
        self.parts: list[str] = []
        self.created: list[str] = []
        self._inputs = inputs
        self._waiting: dict[int, str] = {}
        self._size_in_page = self._size_waiting = 0

    @property
    def folder_url(self) -> str:
        return f"./{quote(os.fsencode(self.folder.name), safe='')}/"

    def add(self, number: int, card: str) -> int | None:
        """Return the part that will hold the card, or None if the page does."""
        if self._size_in_page < _MOST_IN_PAGE:
            self._size_in_page += len(card)
            self.in_page.append(card)
            return None
        if self._size_waiting >= _PART_SIZE:
            self.flush()
        self._waiting[number] = printable(card)
        self._size_waiting += len(card)
        return len(self.parts)

    def flush(self) -> None:
        if not self._waiting:
            return
        checkpoint()
        content = f"receiveCards({json.dumps(self._waiting)});\n".encode()
        name = hashlib.sha256(content).hexdigest()[:20]
        make_folder(self.folder, self._inputs)
        self.created += [] if self._path(name).exists() else [name]
        with atomic_write(self._path(name), inputs=self._inputs) as file:
            file.write(content)
        self.parts.append(name)
        self._waiting, self._size_waiting = {}, 0

    def remove(self, names: set[str]) -> None:
        with suppress(OSError):  # The folder stays if it holds anything else.
            for name in names:
                self._path(name).unlink(missing_ok=True)
            if names:
                self.folder.rmdir()

    def _path(self, name: str) -> Path:
        return self.folder / f"{name}.js"


@contextmanager
def storing_cards(page: Path, inputs: InputFiles) -> Iterator[CardStore]:
    """Afterwards, remove the parts of whichever page is gone: the old one, or a failed new one."""
    store, old_parts = CardStore(page, inputs), _parts_of(page)
    try:
        yield store
    except BaseException:
        store.remove(set(store.created))
        raise
    store.remove(old_parts - set(store.parts))


def _parts_of(page: Path) -> set[str]:
    if not page.is_file():
        return set()
    with page.open("rb") as file:
        found = _LIST_OF_PARTS.search(file.read(_HEAD_SIZE))
    return set(found[1].decode().split()) if found else set()


def _chance(value: float) -> str:
    """No estimate from a few hundred references is certain."""
    return "<1%" if value < 0.005 else ">99%" if value >= 0.995 else f"{value:.0%}"


def _sentence(text: str) -> str:
    return text[:1].upper() + text[1:]
