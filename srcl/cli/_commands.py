"""The commands' arguments and help. Their work is imported late, so that --help is quick."""

from __future__ import annotations

import getpass
import sys
import warnings
from pathlib import Path
from typing import Any

import click

import srcl
from srcl._common.commands import CommandGroup, batch_options
from srcl._common.extras import require
from srcl._common.run import CommandRun, warn
from srcl.cli._evaluate import evaluate
from srcl.cli._options import (
    EXISTING_FILE,
    MODEL,
    NEW_FILE,
    confidence_option,
    encoder_option,
    overwrite_option,
    read_referral,
    reference_options,
    referral_options,
    resume_option,
    table_argument,
    table_options,
    take_references,
    take_table_options,
    task_option,
)


@click.group(cls=CommandGroup)
@click.version_option(srcl.__version__, prog_name="srcl")
@click.pass_context
def main(context: click.Context) -> None:
    """Grade medical images from graded examples. Research software, not a medical device.

    \b
      srcl demo
      srcl grade starter:disc photographs/ -o grades.csv
      srcl review grades.csv
      srcl evaluate grades.csv --task disc
      srcl fit grades.csv --task disc -o disc.srcl
      srcl grade disc.srcl photographs/ -o new.csv --report new.html
    """
    context.with_resource(warnings.catch_warnings())
    warnings.showwarning = lambda message, *_, **__: warn(str(message))


@main.command()
@table_argument
@task_option
@click.option("-o", "--output", required=True, type=NEW_FILE, help="The model file to write.")
@click.option(
    "--from",
    "start",
    type=MODEL,
    help="Adapt this model, or starter:disc, with 10 or more of your own grades.",
)
@click.option(
    "--finetune",
    is_flag=True,
    help="For --task disc: also train the cup's tracer on your eyes. Needs the extra torch.",
)
@click.option("--quantity", metavar="NAME", help="What a grade is called in reports.")
@click.option(
    "--description",
    metavar="TEXT",
    help="Which camera and graders the model is for. srcl info and reports show it.",
)
@click.option("--keep-names", is_flag=True, help="Store the references' file names, for reports.")
@click.option(
    "--keep-thumbnails", is_flag=True, help="Store small pictures of the references, for reports."
)
@reference_options
@table_options
@overwrite_option
@resume_option
@batch_options
def fit(
    table: Path | None,
    output: Path,
    start: Path | str | None,
    finetune: bool,
    keep_names: bool,
    keep_thumbnails: bool,
    quantity: str | None,
    description: str | None,
    **options: Any,
) -> None:
    """Make a model from a table of graded references, or from outlined photographs.

    TABLE is a CSV or XLSX file with the columns file and grade, and optionally group, eye, mask,
    cup and split. Rows whose split is test are left out. An empty column name, as in
    --split-column=, ignores that column. With masks of the disc and cup no grades are needed,
    and TABLE may be a folder of photographs. Of a table that srcl grade wrote, it takes the rows
    that were reviewed.

    \b
      srcl fit grades.csv --task texture -o model.srcl
      srcl fit grades.csv --from starter:disc --finetune -o clinic.srcl
      srcl fit photographs/ --masks masks/ --task disc -o disc.srcl
      srcl fit study.xlsx --task disc --images fundus/ -o disc.srcl \\
          --grade-column 'CDR 1' --grade-column 'CDR 2' --keep-thumbnails
    """
    from srcl.batch._fit import fit_model

    run = CommandRun.take(options)
    references = take_references(table, start, options)
    facts = fit_model(
        references,
        output,
        run,
        finetune=finetune,
        keep_names=keep_names,
        keep_thumbnails=keep_thumbnails,
        quantity=quantity,
        description=description,
    )
    lowest, highest = facts["grade_range"]
    run.tell(
        f"Wrote {output}: {'adapted with ' * bool(start)}{facts['n_references']} references "
        f"of {facts['n_features']} features, graded {lowest:.4g} to {highest:.4g}."
    )
    if facts["classes"] is not None:
        run.tell(f"Its classes are {', '.join(map(str, facts['classes']))}.")
    if facts["has_outlines"]:
        run.tell("It outlines the cup: srcl grade has --outlines and --report.")
    if facts["tuning_mae"] is not None and start is None:
        run.tell(
            f"Mean absolute error while tuning: {facts['tuning_mae']:.3g}. "
            "srcl evaluate measures it on rows that the tuning never sees."
        )
    for note in facts["notes"]:
        run.tell(note)
    run.emit(facts)


@main.command()
@click.argument("model", type=MODEL)
@click.argument("inputs", metavar="INPUT...", nargs=-1, required=True, type=Path)
@click.option("-o", "--output", type=NEW_FILE, help="The CSV file to write.  [default: print it]")
@click.option("--report", type=NEW_FILE, help="Also write an HTML page that explains each grade.")
@click.option(
    "--outlines",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="FOLDER",
    help="Also write each photograph's disc (grey) and cup (white) as a PNG mask.",
)
@referral_options
@confidence_option
@encoder_option
@table_options
@click.option(
    "--visit-column",
    metavar="NAME",
    help="The column of visits, for the change of each eye and the difference of a pair.  "
    "[default: visit, date, ...]",
)
@overwrite_option
@resume_option
@batch_options
def grade(
    model: Path | str,
    inputs: tuple[Path, ...],
    output: Path | None,
    report: Path | None,
    outlines: Path | None,
    threshold: str | None,
    sensitivity: float | None,
    confidence: float,
    encoder: str | None,
    **options: Any,
) -> None:
    """Grade photographs, folders of them, the rows of a table, or embeddings in an NPY file.

    MODEL is a file made by srcl fit, or starter:disc, which gives the cup-to-disc ratio with no
    grades of your own but is not calibrated for your camera. Each input gets a row with its
    grade, interval and warnings. One that cannot be graded gets its error instead, the rest go
    on, and the exit status is 1.

    \b
      srcl grade starter:disc photographs/ -o grades.csv --report report.html
      srcl grade model.srcl photographs/ --threshold 0.7 --sensitivity 0.9
      srcl grade model.srcl visit2.xlsx --images fundus/ -o grades.csv --resume
    """
    from srcl.batch._grade import grade_batch
    from srcl.batch._models import open_model
    from srcl.batch._run import Outputs

    run, opened = CommandRun.take(options), open_model(model)
    opened.load_encoder(encoder)
    level = read_referral(threshold, sensitivity, opened.classes)
    asked = {"confidence": confidence, "threshold": level, "sensitivity": sensitivity}
    outputs = Outputs(output, report, outlines)
    graded = grade_batch(opened, inputs, take_table_options(options), asked, outputs, run)

    if output is None and not run.as_json:
        graded.sheet.write(sys.stdout.buffer)
        sys.stdout.flush()
    for text in graded.warnings:
        warn(text)
    rows, n_failed = graded.sheet.records(), graded.n_failed
    n_graded = sum(row["grade"] is not None for row in rows)
    n_warned = sum(bool(row.get("warnings")) for row in rows)
    summary = f"{n_graded} graded, {n_warned} with a warning, {n_failed} failed."
    if n_ungradable := sum(bool(row.get("ungradable")) for row in rows):
        summary += f" {n_ungradable} ungradable."
    if sensitivity is not None:
        summary += f" {sum(row.get('refer') == 1 for row in rows)} to refer."
    if output is None:
        run.note(summary)
    else:
        run.tell(f"Wrote {output}: {summary}")
    run.emit(
        {"n_graded": n_graded, "n_failed": n_failed, "warnings": graded.warnings, "results": rows}
    )
    if not graded.is_complete:
        sys.exit(1)


@main.command()
@click.argument("table", metavar="GRADES.csv", type=EXISTING_FILE)
@click.option(
    "--reviewer",
    default=getpass.getuser,
    metavar="NAME",
    help="Who reviews. The page can change it.  [default: your login name]",
)
@click.option("--model", type=MODEL, help="The model that gave the grades, if it is not near them.")
@encoder_option
@click.option("--report", type=EXISTING_FILE, help="Their report, if it is not near them.")
@click.option(
    "--port", type=click.IntRange(0, 65535), default=0, metavar="N", help="[default: a free one]"
)
@click.option("--no-browser", is_flag=True, help="Print the page's link, and do not open it.")
def review(
    table: Path,
    reviewer: str,
    model: Path | str | None,
    encoder: str | None,
    report: Path | None,
    port: int,
    no_browser: bool,
) -> None:
    """Outline, correct or accept the grades of srcl grade, in a browser on this machine.

    Reviews go into the table and its report, and srcl fit makes a model of your clinic from them.
    The model and the report are sought in the table's folder, in the working folder, and in the
    folders just below those.

    \b
      srcl grade starter:disc photographs/ -o grades.csv
      srcl review grades.csv
      srcl fit grades.csv --from starter:disc -o clinic.srcl
    """
    for module in ("flask", "waitress"):
        require(module, '"srcl[review]"', "srcl review")
    from srcl.review._server import serve
    from srcl.review._study import OpenTable

    if not serve(OpenTable(table, model, encoder), report, reviewer, port, browser=not no_browser):
        sys.exit(1)


@main.command()
@click.argument("model", type=MODEL)
@click.option("--json", "as_json", is_flag=True, help="Print the facts as JSON.")
def info(model: Path | str, as_json: bool) -> None:
    """Say what a model grades, from how many references, how well, and for which camera."""
    from srcl.batch._models import open_model
    from srcl.cli._info import describe, model_facts

    run, facts = CommandRun(as_json=as_json), model_facts(open_model(model))
    run.tell(describe(facts))
    run.emit(facts)


main.add_command(evaluate)


@main.command()
@click.option(
    "-o",
    "--output",
    type=NEW_FILE,
    help="The picture to write.  [default: srcl-demo.png, numbered if that exists]",
)
@overwrite_option
def demo(output: Path | None, overwrite: bool) -> None:
    """Outline the disc and cup of a real photograph, and show how a grade comes about."""
    from srcl.cli._demo import run_demo

    run_demo(output, CommandRun(overwrite=overwrite))
