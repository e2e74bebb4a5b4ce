"""Options that several commands share."""

from __future__ import annotations

import math
import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from srcl.grading.tasks import TASKS

if TYPE_CHECKING:
    from srcl.batch._models import Classes
    from srcl.batch._references import ReferenceTable
    from srcl.io.tables import TableOptions

Decorator = Callable[[Any], Any]

EXISTING_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
NEW_FILE = click.Path(dir_okay=False, path_type=Path)
_FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)
STARTER_PREFIX = "starter:"


class _Model(click.ParamType):
    """A model's file as a path, or the name of a model that comes with srcl as text."""

    name = "model"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if str(value).startswith(STARTER_PREFIX) and not os.path.isfile(value):
            return str(value)
        return EXISTING_FILE.convert(value, param, ctx)


MODEL = _Model()


def take_table_options(options: dict[str, Any]) -> TableOptions:
    """Use up `table_options`. Messages about a table then name the running command's flags."""
    from srcl.io.tables import TableOptions

    flags = {
        str(option.name): next(flag for flag in option.opts if flag.startswith("--"))
        for option in click.get_current_context().command.params
        if isinstance(option, click.Option)
    }
    return TableOptions(**options, flags=flags)


def take_references(
    table: Path | None, model: Path | str | None, options: dict[str, Any]
) -> ReferenceTable:
    """Use up `table_argument`, `task_option`, `reference_options` and `table_options`."""
    from srcl.batch._models import open_model
    from srcl.batch._references import ReferenceTable

    task, seed, framing = options.pop("task"), options.pop("seed"), options.pop("framing")
    encoder = options.pop("encoder")
    if (path := table or options["image_folder"]) is None:
        raise click.UsageError("Missing argument 'TABLE'.")
    reading = take_table_options(options)
    if model is None:
        if task is None:
            raise click.UsageError("Missing option '--task'.")
        return ReferenceTable.for_new_model(
            path, reading, task, seed, framing=framing, encoder=encoder
        )
    opened = open_model(model)
    if task not in (None, opened.grader.task):
        raise ValueError(f"The model's task is {opened.grader.task}, not {task}. Leave out --task.")
    if framing is not None:
        raise ValueError("A model keeps the framing that it was fitted with. Leave out --framing.")
    opened.load_encoder(encoder)
    return ReferenceTable.for_model(path, reading, opened, seed)


def read_referral(
    threshold: str | None, sensitivity: float | None, classes: Classes
) -> str | float | None:
    """Check `referral_options`, and return the threshold as a class name or a number."""
    if threshold is None:
        if sensitivity is not None:
            raise click.UsageError("--sensitivity needs --threshold.")
        return None
    names = {name.casefold(): name for name in classes or () if isinstance(name, str)}
    value = names.get(threshold.strip().casefold(), read_number(threshold))
    if value is None:
        choices = f"one of {', '.join(names.values())}" if names else "a number"
        raise click.BadParameter(f"{threshold!r} is not {choices}.", param_hint="--threshold")
    return value


def read_number(text: str) -> float | None:
    try:
        number = float(text)
    except ValueError:
        return None
    return number if math.isfinite(number) else None


def _read_classes(_context: click.Context, _option: click.Parameter, text: str | None) -> Any:
    if text is None:
        return None
    names = [name.strip() for name in text.split(",")]
    if len(names) < 2 or not all(names) or len(set(map(str.casefold, names))) < len(names):
        raise click.BadParameter("List two or more different classes, as in none,mild,severe.")
    numbers = [number for name in names if (number := read_number(name)) is not None]
    if len(numbers) < len(names):
        return names
    if numbers != sorted(set(numbers)):
        raise click.BadParameter("List the numbers in rising order.")
    return [int(number) if number.is_integer() else number for number in numbers]


def _together(*options: Decorator) -> Decorator:
    def decorate(command: Any) -> Any:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def _column(role: str, holds: str) -> Decorator:
    return click.option(f"--{role}-column", metavar="NAME", help=holds)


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
        help="The masks' folder. Without a mask column, 7.jpg takes 7.mat, 7_disc.png or the like.",
    ),
    click.option(
        "--features",
        "feature_file",
        type=EXISTING_FILE,
        help="An NPY file of embeddings, with a row for each row of the table.",
    ),
    _column("file", "The column of file names.  [default: file, filename, image, ...]"),
    _column("group", "The column of patients.  [default: group, patient, ...]"),
    _column("eye", "The column of R/L, RE/LE, OD/OS or right/left.  [default: eye, laterality]"),
    _column("mask", "The column of files that outline the region.  [default: mask]"),
    click.option(
        "--cups",
        "cup_folder",
        type=_FOLDER,
        help="For --task disc: the cup masks' folder, if they are not with the discs' masks.",
    ),
    _column("cup", "The column of files that outline the cup.  [default: cup, cup mask]"),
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

encoder_option = click.option(
    "--encoder",
    metavar="NAME_OR_FOLDER",
    help="For the task embedding: a name on the Hugging Face hub, which is downloaded once, or a "
    "folder.  [default: the model's own, or facebook/dinov2-small]",
)

reference_options = _together(
    click.option(
        "--grade-column",
        "grade_columns",
        multiple=True,
        metavar="NAME",
        help="The column of grades. Repeat it to average several graders.  [default: grade]",
    ),
    click.option(
        "--classes",
        callback=_read_classes,
        metavar="A,B,...",
        help="The classes of an ordinal grade, lowest first, as in none,mild,severe.",
    ),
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
        "--skip-ungradable",
        is_flag=True,
        help="Leave out rows whose grade is empty, not a number or out of range.",
    ),
    click.option(
        "--skip-unreadable",
        is_flag=True,
        help="Leave out rows whose photograph, mask or feature is missing or unusable.",
    ),
    click.option(
        "--framing",
        type=click.Choice(["whole", "crop"]),
        help="For --task disc: pictures without a mask show the whole fundus, or are tight crops "
        "of the disc to be used as they are.  [default: find the disc in either]",
    ),
    encoder_option,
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
    type=click.Choice(list(TASKS), case_sensitive=False),
    help="disc: cup-to-disc ratio in fundus photographs. lens: cataract in slit-lamp photographs. "
    "texture: any picture, by its texture. embedding: any picture, by a pretrained encoder. "
    "table: rows of numbers.  [required, unless a model is given]",
)

table_argument = click.argument(
    "table", required=False, type=click.Path(exists=True, path_type=Path)
)

referral_options = _together(
    click.option(
        "--threshold",
        metavar="GRADE",
        help="Give the probability that the manual grade is at least this number or class.",
    ),
    click.option(
        "--sensitivity",
        type=click.FloatRange(0, 1, min_open=True),
        metavar="SHARE",
        help="Mark who to refer, so as to find this share of those who reach --threshold.",
    ),
)

confidence_option = click.option(
    "--confidence",
    type=click.FloatRange(0, 1, min_open=True, max_open=True),
    default=0.9,
    metavar="LEVEL",
    help="The level of each grade's interval.  [default: 0.9]",
)

overwrite_option = click.option(
    "--overwrite",
    is_flag=True,
    help="Replace existing outputs; with --resume, only the outdated ones.",
)

resume_option = click.option(
    "--resume", is_flag=True, help="Only add to what an earlier run finished for this output."
)
