"""Options that several commands share."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

Decorator = Callable[[Any], Any]

EXISTING_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
NEW_FILE = click.Path(dir_okay=False, path_type=Path)
_FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)


def _together(*options: Decorator) -> Decorator:
    def decorate(command: Any) -> Any:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def _column(role: str, holds: str, *other_flags: str) -> Decorator:
    return click.option(f"--{role}-column", *other_flags, metavar="NAME", help=holds)


table_options = _together(
    click.option(
        "--images",
        "image_folder",
        type=_FOLDER,
        help="Where the table's file names start from.  [default: the table's folder]",
    ),
    click.option(
        "--masks",
        "mask_folder",
        type=_FOLDER,
        help="The masks' folder. Without a mask column, a mask has its photograph's name.",
    ),
    _column("file", "The column of file names.  [default: file, filename, image, ...]"),
    _column("eye", "The column of R/L, right/left or OD/OS.  [default: eye, laterality]"),
    _column("mask", "The column of files that outline the region.  [default: mask]"),
    click.option("--sheet", metavar="NAME", help="The sheet of an XLSX workbook."),
    click.option(
        "--encoding",
        default="utf-8-sig",
        metavar="NAME",
        help="A CSV file's encoding, such as cp1252 or utf-16.  [default: UTF-8]",
    ),
    click.option(
        "--decimal",
        type=click.Choice([".", ","]),
        help="The decimal mark, where the table leaves open what 1,234 means.",
    ),
)

reference_options = _together(
    click.option(
        "--grade-column",
        "grade_columns",
        multiple=True,
        metavar="NAME",
        help="The column of grades. Repeat it to average several graders.  [default: grade]",
    ),
    _column("group", "The column of patients.  [default: group, patient, ...]", "--patient-column"),
    _column("split", "The column of train/test or fold numbers.  [default: split, fold]"),
    click.option(
        "--feature-column",
        "feature_columns",
        multiple=True,
        metavar="PATTERN",
        help="For --task table: a column, or a pattern such as 'emb_*'. Repeatable.  "
        "[default: every other column of numbers]",
    ),
    click.option(
        "--skip-ungradable", is_flag=True, help="Leave out rows whose grade is empty or no number."
    ),
    click.option(
        "--skip-unreadable",
        is_flag=True,
        help="Leave out rows whose photograph, mask or feature is missing or unusable.",
    ),
    click.option(
        "--framing",
        type=click.Choice(["whole", "crop"]),
        help="For --task disc: whether pictures without a mask show the whole fundus or are "
        "crops of the disc.  [default: found from the pictures]",
    ),
    click.option(
        "--seed",
        type=click.IntRange(0, 2**32 - 1),
        default=0,
        metavar="N",
        help="Seeds the folds and the codebook.  [default: 0]",
    ),
)

task_option = click.option(
    "--task",
    required=True,
    type=click.Choice(["disc", "lens", "texture", "table"], case_sensitive=False),
    help="disc: cup-to-disc ratio in fundus photographs. lens: cataract in slit-lamp photographs. "
    "texture: any picture, by its texture. table: rows of numbers, such as embeddings.",
)

confidence_option = click.option(
    "--confidence",
    type=click.FloatRange(0, 1, min_open=True, max_open=True),
    default=0.9,
    metavar="LEVEL",
    help="The level of each grade's interval.  [default: 0.9]",
)

overwrite_option = click.option("--overwrite", is_flag=True, help="Replace existing output files.")

resume_option = click.option(
    "--resume", is_flag=True, help="Keep the finished work of an earlier run with this output."
)
