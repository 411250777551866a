"""The section that compares a validation cohort with the training cohort."""

from neurosite.analyses.cohorts.summary_tables import format_outcome_summary
from neurosite.analyses.sections.registry import get_target_report
from neurosite.analyses.sections.validation_answers import list_compared_metrics
from neurosite.cohort.covariates import get_covariate_heading
from neurosite.report.blocks import Block, Collapsible, Heading, Paragraph, Section, Table
from neurosite.report.formatting import (
    UNDEFINED,
    format_estimate,
    format_number,
    format_percent,
    get_metric_formatter,
)
from neurosite.results.metric_kinds import get_metric_kind
from neurosite.results.result import Result
from neurosite.results.validation import Validation
from neurosite.support.errors import format_list
from neurosite.support.text_formatting import format_count

PROFILE_HEADINGS = {"sex": "Male", "volumes": "Mean volumes"}


def build_validation_section(result: Result, validation: Validation) -> Section:
    blocks: list[Block] = [
        Heading("Performance"),
        _build_performance_table(result, validation),
        Heading("Cohort characteristics"),
        _build_cohort_table(result, validation),
        Heading("Distribution shift"),
        _build_shift_table(result, validation),
    ]
    if outliers := validation.unusual_scans:
        text = "Outliers relative to the training data, retained in all metrics: "
        text += format_count(len(outliers), "scan")
        blocks.append(Paragraph(f"{text} ({format_list(outliers)}). run.json lists all IDs."))
    if matches := validation.training_ids:
        table = Table(["Validation ID", "Training ID"], list(matches.items()), text_columns=2)
        blocks.append(Collapsible("Participants detected in the training data", [table]))
    return Section("Comparison with the training cohort", blocks)


def _build_performance_table(result: Result, validation: Validation) -> Table:
    card = validation.card
    rows = [
        (
            get_metric_kind(key).heading,
            get_metric_formatter(key)(getattr(card.cross_validated, key)),
            *(
                format_estimate(getattr(metrics, key), get_metric_formatter(key))
                for metrics in result.metrics.values()
            ),
        )
        for key in list_compared_metrics(result)
    ]
    caption = (
        "Training values are from five-fold cross-validation, with sites shared between folds."
    )
    caption += card.get_report_text("training_metrics_note")
    validation_headings = [f"Validation, {name}" for name in result.metrics]
    return Table(["Metric", "Training", *validation_headings], rows, caption)


def _build_cohort_table(result: Result, validation: Validation) -> Table:
    card, cohort = validation.card, result.run.cohort
    rows: list[tuple[str, object, object]] = [
        ("Participants", f"{card.training.people:,}", f"{cohort.people:,}"),
        ("Sites", len(card.training.sites), len(cohort.sites)),
    ]
    if card.outcome and cohort.outcome:
        rows.append(
            (
                "Outcome",
                format_outcome_summary(card.outcome),
                format_outcome_summary(cohort.outcome),
            )
        )
    for class_index in range(len(card.classes)):
        cells = (
            f"{counts[class_index]:,} {get_target_report(target).format_class_name(class_index)}"
            for counts, target in [
                (card.training.counts, card.target),
                (cohort.counts, cohort.target),
            ]
        )
        rows.append(("Class", next(cells), next(cells)))
    for key, mean in validation.profile.items():
        formatter = format_percent if key == "sex" else lambda value: format_number(value, ".3g")
        training_value, validation_value = (
            formatter(card.training.profile.get(key)),
            formatter(mean),
        )
        if {training_value, validation_value} != {UNDEFINED}:
            rows.append(
                (
                    PROFILE_HEADINGS.get(key) or f"{get_covariate_heading(key)}, mean",
                    training_value,
                    validation_value,
                )
            )
    for training_view, view in zip(card.views, cohort.views, strict=True):
        rows.append(("View", training_view.name, view.name))
        for step in training_view.preprocessing | view.preprocessing:
            training_value, validation_value = (
                record.preprocessing.get(step, UNDEFINED) for record in (training_view, view)
            )
            rows.append((step.capitalize(), training_value, validation_value))
    return Table(
        ["", "Training", "Validation"], rows, "A dash indicates a value that was not recorded."
    )


def _build_shift_table(result: Result, validation: Validation) -> Table:
    shifts = validation.shifts
    predicted = {site: shift.called for site, shift in shifts.items()}
    columns = {
        "Site": list(shifts),
        "n": [f"{shift.people:,}" for shift in shifts.values()],
        **get_target_report(result.target).build_shift_columns(result.run.cohort, predicted),
        "Score shift": [format_number(shift.scores, "+.2f") for shift in shifts.values()],
        "Connectome shift": [format_number(shift.connectomes, ".2f") for shift in shifts.values()],
        "Shift detected": ["Yes" if shift.is_shifted else "No" for shift in shifts.values()],
    }
    caption = (
        "The score shift is the mean score minus that expected from the training data for the "
        "site's outcomes, in standard deviations. The connectome shift is the distance of the mean "
        "connectome from the training mean; above 1, it exceeds that of every training site."
    )
    return Table(list(columns), list(zip(*columns.values(), strict=True)), caption)
