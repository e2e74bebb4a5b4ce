"""``srcl evaluate``. Its work is imported late, so that --help is quick."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from srcl._common.commands import batch_options
from srcl.cli._options import (
    MODEL,
    NEW_FILE,
    confidence_option,
    overwrite_option,
    read_number,
    read_referral,
    reference_options,
    referral_options,
    resume_option,
    table_argument,
    table_options,
    take_references,
    task_option,
)

if TYPE_CHECKING:
    from srcl._common.run import CommandRun
    from srcl.batch._models import OpenModel
    from srcl.evaluation import Evaluation
    from srcl.grading.image_grader import ImageGrader
    from srcl.io.tables import Row, Rows


def _read_bands(_context: click.Context, _option: click.Parameter, text: str | None) -> Any:
    if text is None:
        return None
    edges = [read_number(edge) for edge in text.split(",")]
    if None in edges:
        raise click.BadParameter("List grades with commas between them, as in 0.5,0.7.")
    return edges


@click.command()
@table_argument
@task_option
@click.option("--model", type=MODEL, help="Measure this model as it is: a file, or starter:disc.")
@click.option(
    "--against",
    type=MODEL,
    help="Compare with this model on the same rows, with a paired interval.",
)
@click.option("-o", "--output", type=NEW_FILE, help="Write each held-out grade to this CSV file.")
@click.option("--plot", type=NEW_FILE, help="Draw the agreement and Bland-Altman plots here.")
@click.option(
    "--report", type=NEW_FILE, help="Write an HTML page with all figures and the worst cases."
)
@click.option(
    "--folds",
    type=click.IntRange(min=2),
    default=5,
    metavar="N",
    help="The number of folds, where the table has no split.  [default: 5]",
)
@click.option(
    "--by",
    multiple=True,
    metavar="COLUMN",
    help="Also give the error for each value of this column, such as the site. Repeatable.",
)
@click.option(
    "--bands",
    callback=_read_bands,
    metavar="A,B,...",
    help="The manual grades at which bands begin.  [default: round numbers]",
)
@referral_options
@click.option(
    "--diagnosis-column",
    metavar="NAME",
    help="Measure how well the grade finds the diagnosis in this column of 1/0 or yes/no.",
)
@click.option(
    "--positive",
    multiple=True,
    metavar="VALUE",
    help="A value that counts as the diagnosis, in a column of other words. Repeatable.",
)
@click.option(
    "--resamples",
    type=click.IntRange(min=1),
    default=2000,
    metavar="N",
    help="Bootstrap resamples behind each figure's interval.  [default: 2000]",
)
@confidence_option
@reference_options
@table_options
@overwrite_option
@resume_option
@batch_options
def evaluate(
    table: Path | None,
    model: Path | str | None,
    against: Path | str | None,
    output: Path | None,
    plot: Path | None,
    report: Path | None,
    folds: int,
    by: tuple[str, ...],
    bands: list[float] | None,
    threshold: str | None,
    sensitivity: float | None,
    diagnosis_column: str | None,
    positive: tuple[str, ...],
    resamples: int,
    confidence: float,
    **options: Any,
) -> None:
    """Measure how well held-out rows of a table are graded.

    TABLE is as for fit. Its split column is used if it has one, and otherwise cross-validation
    that keeps each group in one fold. With --model nothing is fitted. The figures stand beside
    those of guessing the mean and of support vector regression on the same features, and beside
    the graders' agreement if there are several.

    \b
      srcl evaluate grades.csv --task texture -o held-out.csv --plot agreement.png
      srcl evaluate study.xlsx --task disc --threshold 0.7 --sensitivity 0.9 \\
          --by camera --diagnosis-column glaucoma --report study.html
      srcl evaluate study.xlsx --model clinic.srcl --against starter:disc
    """
    import srcl.evaluation
    from srcl._common.run import CommandRun
    from srcl.batch._csv import check_csv_name
    from srcl.batch._models import open_model
    from srcl.cli._evaluation_columns import check_folds, read_diagnoses, read_study
    from srcl.cli._figures import check_picture_name

    run, main_output = CommandRun.take(options), output or plot or report
    check_csv_name(output)
    check_picture_name(plot)
    if run.resume and main_output is None:
        raise ValueError("--resume needs the output of the earlier run, given with -o.")
    if positive and not diagnosis_column:
        raise click.UsageError("--positive needs --diagnosis-column.")
    options["not_features"] = [diagnosis_column] if diagnosis_column else []
    given = take_references(table, model, options)
    needs_threshold = None if diagnosis_column else sensitivity
    grade = read_referral(threshold, needs_threshold, given.options.classes)
    rows = given.read(run, [output, plot, report], is_fitting=model is None, is_testing=True)

    # Whatever can be refused is refused before the photographs are read.
    columns = [rows.header(name) for name in by]
    diagnoses = read_diagnoses(rows, diagnosis_column, positive) if diagnosis_column else None
    other = None if against is None else open_model(against)
    if other is not None:
        run.claim([output, plot, report], [given.path, model, against, *rows.files])
        names = other.stored.feature_names or rows.feature_names
        if other.grader.task != given.grader.task or list(names or ()) != list(
            rows.feature_names or ()
        ):
            raise ValueError(f"--against needs a model of the same task and features: {against}.")
    wanted = rows.rows
    if model is None:
        check_folds(wanted, folds)
    else:
        wanted = [row for row in wanted if row.split == "test"] or wanted
    with given.measuring(rows, wanted, run, main_output) as references:
        evaluation = srcl.evaluation.evaluate(
            references.model,
            references.measured,
            references.grades,
            **read_study(references.rows, rows.grader_names, columns, diagnoses),
            against=other and _grades_of(other.grader, references.rows, run),
            n_folds=folds,
            confidence=confidence,
            bands=bands,
            threshold=grade,
            sensitivity=sensitivity,
            n_resamples=resamples,
            n_jobs=run.n_jobs,
            random_state=given.seed,
            progress=not run.quiet,
        )
        evaluation["warnings"][:0] = rows.notes  # They have been printed, and go in the report.
        if not run.as_json:
            click.echo(f"{evaluation}\n")
        tested = replace(rows, rows=references.rows)
        _write(evaluation, tested, run, output, plot, report, given.model)
    run.emit(evaluation)


def _grades_of(grader: ImageGrader, rows: list[Row], run: CommandRun) -> Any:
    """Another model may have other features, so it reads the rows for itself."""
    from srcl.batch._measurements import measure

    measured = measure(grader.set_params(n_jobs=run.n_jobs), rows, pictures=False)
    return grader.predict(measured)


def _write(
    evaluation: Evaluation,
    table: Rows,
    run: CommandRun,
    output: Path | None,
    plot: Path | None,
    report: Path | None,
    model: OpenModel | None,
) -> None:
    from srcl.batch._csv import write_csv
    from srcl.cli._evaluation_columns import with_other_columns
    from srcl.cli._figures import draw_agreement, save_figure
    from srcl.io import write_evaluation_report

    records, rows = evaluation["results"], table.rows
    if output is not None:
        with run.writing(output) as file:
            write_csv(with_other_columns(evaluation, table), file)
    if plot is not None:
        manual, automatic = ([each[key] for each in records] for key in ("manual_grade", "grade"))
        save_figure(draw_agreement(manual, automatic), plot, run)
    if report is not None:
        write_evaluation_report(
            report,
            evaluation,
            images=[row.file for row in rows],
            masks=[row.mask for row in rows],
            eyes=[row.eye for row in rows],
            quantity=model.stored.quantity if model else None,
            description=model.stored.description if model else None,
            inputs=run.inputs,
            overwrite=run.overwrite,
        )
    if written := [str(path) for path in (output, plot, report) if path]:
        run.tell(f"Wrote {' and '.join(written)}.")
    else:
        run.tell("-o writes each held-out grade, and --report a page with plots and worst cases.")
