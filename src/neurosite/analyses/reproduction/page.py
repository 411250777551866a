"""The report page of a reproduced study, with its tables and figures."""

from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path

import pandas as pd

from neurosite.analyses.evaluation.sections.connectomes import build_connectome_section
from neurosite.analyses.reproduction.figure_sections import (
    build_anticorrelation_section,
    build_embedding_section,
    build_region_weight_section,
)
from neurosite.analyses.reproduction.figures import draw_accuracy_figure, draw_sweep_figure
from neurosite.analyses.reproduction.ranking import AUC_COLUMNS, DIFFERENCE_COLUMNS
from neurosite.analyses.reproduction.study import Study
from neurosite.analyses.reproduction.tables import BEST_EPOCH_COLUMN, VALUE_COLUMNS, VALUE_HEADINGS
from neurosite.report.anatomy import read_anatomy
from neurosite.report.blocks import Block, Caution, Paragraph, Section, Table
from neurosite.report.formatting import (
    NumberFormatter,
    format_estimate,
    format_number,
    format_p_value,
    format_percent,
    get_difference_formatter,
)
from neurosite.report.outputs import ReportFiles
from neurosite.report.rendering import render_page
from neurosite.results.metrics import Estimate
from neurosite.results.result import Result

METRIC_DISPLAY_NAMES = {"auc": "AUC", "balanced_accuracy": "macro recall", "macro_f1": "macro F1"}
METRIC_DISPLAY_NAMES["minutes"] = "minutes (reproduced on one core)"
CLAIMS_TITLE = "Tests of the published claims"
DECIMAL_METRICS = ("auc", "f1", "macro_f1")  # all other metrics are rates, shown as percentages
SWEEP_NOTE = (
    "Curves are for the network with the adversary, and horizontal lines for the same network "
    "without it. Bars and bands are 95% CIs. Only the published values that the paper gives in its "
    "text or tables are shown."
)
INTRODUCTION = (
    "Reproduced values are free of leakage: they are the last epoch's predictions, pooled over "
    "folds. Best-epoch values use each fold's most accurate epoch, selected with the test labels, "
    "and are uncalibrated and averaged over folds. This is leakage, and is shown only for "
    "comparison with studies that use it. Published values are for ABIDE I, mostly with the CC200 "
    "atlas. In the CSV files, all metrics are multiplied by 100. This is not a diagnostic device."
)
RANKING_NOTE = (
    "Values in parentheses are 95% CIs. The difference from the default model is in within-site "
    "AUC, with a paired test corrected for the number of models. Minutes are summed over folds. "
    "Without a GPU, the larger neural networks are not evaluated at unseen sites, and the notes "
    "state where they were trained for fewer epochs."
)


def _get_formatter(metric: str) -> NumberFormatter:
    """Return the formatter of a study table's `metric`, which is stored multiplied by 100."""
    if metric == "minutes":
        return partial(format_number, format_spec=".1f")
    formatter = format_number if metric in DECIMAL_METRICS else format_percent
    return lambda value: formatter(None if value is None else value / 100)


def _format_difference(values: Iterable[float], metric: str) -> str:
    formatter = get_difference_formatter("auc" if metric in DECIMAL_METRICS else "accuracy")
    return format_estimate(Estimate(*(value / 100 for value in values)), formatter)


def _format_ranking(table: pd.DataFrame) -> pd.DataFrame:
    format_rate, format_auc = _get_formatter("accuracy"), _get_formatter("auc")
    accuracies, aucs, differences = (
        table[list(columns)].to_numpy()
        for columns in (VALUE_COLUMNS[1:4], AUC_COLUMNS, DIFFERENCE_COLUMNS)
    )
    columns = {
        "Model": table["system"],
        "Published accuracy": table["published"].map(format_rate),
        "Accuracy": [format_estimate(Estimate(*row), format_rate) for row in accuracies],
        "Best test epoch": table[BEST_EPOCH_COLUMN].map(format_rate),
        "AUC": [format_estimate(Estimate(*row), format_auc) for row in aucs],
        "Difference from default": [_format_difference(row, "auc") for row in differences],
        "p (Holm)": table["p_holm"].map(format_p_value),
        "Unseen sites: accuracy": table["unseen_accuracy"].map(format_rate),
        "Unseen sites: AUC": table["unseen_auc"].map(format_auc),
        "Minutes": table["minutes"].map(_get_formatter("minutes")),
        "Note": table["note"],
    }
    return pd.DataFrame(columns)


def format_study_table(table: pd.DataFrame) -> pd.DataFrame:
    if DIFFERENCE_COLUMNS[0] in table:
        return _format_ranking(table)
    rows = [
        (
            row["system"],
            METRIC_DISPLAY_NAMES.get(row["metric"], row["metric"].replace("_", " ")),
            (formatter := _get_formatter(row["metric"]))(row["published"]),
            format_estimate(Estimate(row["leak_free"], row["low"], row["high"]), formatter),
            formatter(row[BEST_EPOCH_COLUMN]),
        )
        for row in table.to_dict("records")
    ]
    return pd.DataFrame(rows, columns=["System", "Metric", *VALUE_HEADINGS])


def format_claims(study: Study, claims: pd.DataFrame) -> pd.DataFrame:
    """Format `claims`, which has a row for each of `study.claims`."""
    rows = [
        (
            row.question,
            row.answer,
            _format_difference((row.difference, row.low, row.high), claim.metric),
        )
        for claim, row in zip(study.claims, claims.itertuples(), strict=True)
    ]
    return pd.DataFrame(rows, columns=["Question", "Answer", "Paired difference (95% CI)"])


def _build_table_block(content: pd.DataFrame, file: str, caption: str = "") -> Table:
    return Table(list(content), list(content.itertuples(index=False)), caption, file, 2)


def write_study_page(
    directory: Path,
    study: Study,
    tables: Mapping[str, pd.DataFrame],
    claims: pd.DataFrame,
    main_result: Result,
    quick: bool,
) -> Path:
    outputs = ReportFiles()
    overview_blocks: list[Block] = [Paragraph(INTRODUCTION)]
    if quick:
        overview_blocks.insert(
            0,
            Caution(
                "Quick mode", "Only a few epochs and folds were run. Do not report these values."
            ),
        )
    claim_blocks = [
        _build_table_block(format_claims(study, claims), outputs.add_table("claims", claims))
    ]
    sections = [Section("Overview", overview_blocks), Section(CLAIMS_TITLE, claim_blocks)]
    for table in study.tables:
        content = tables[table.name]
        file = outputs.add_table(table.name, content.assign(quick_mode=True) if quick else content)
        blocks: list[Block] = [_build_table_block(format_study_table(content), file)]
        if (
            table.reference_model
        ):  # the notes are repeated, because their column may be scrolled out of view
            notes = (f"{row.label} ({row.note})" for row in table.rows if row.note)
            blocks[:0] = [Paragraph(RANKING_NOTE), Paragraph(f"Notes: {'; '.join(notes)}.")]
        if table.is_plotted:
            blocks.insert(
                0, outputs.add_figure(table.name, draw_accuracy_figure(content), "Accuracy")
            )
        if table.sweep_panels:
            figure = draw_sweep_figure(content, table.sweep_panels)
            blocks.insert(0, outputs.add_figure(table.name, figure, "Performance", SWEEP_NOTE))
        sections.insert(1 if table.reference_model else len(sections), Section(table.title, blocks))
    (view,) = main_result.run.cohort.views
    anatomy = read_anatomy(view)
    if models := study.plotted_models:
        sections.append(build_region_weight_section(main_result, models, anatomy, outputs))
        sections.append(build_embedding_section(main_result, models, outputs))
    connectome_section = build_connectome_section(main_result, {view.name: anatomy}, outputs)
    sections.append(Section(study.connectomes_title, connectome_section.blocks))
    if study.maps_anticorrelation:
        sections.append(build_anticorrelation_section(main_result, anatomy, outputs))

    cohort = main_result.run.cohort
    subtitle = f"Reproduced on {cohort.people:,} participants at {len(cohort.sites)} sites"
    page = render_page(study.title, subtitle + ", simulated" * cohort.simulated, sections)
    return outputs.write(directory, page)
