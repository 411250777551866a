"""The Participants section: the analysed sample, exclusions and missing data."""

from collections.abc import Sequence

from neurosite.analyses.cohorts.characteristics import build_characteristics_blocks
from neurosite.analyses.cohorts.exclusion_flow import (
    ExclusionStep,
    format_criterion,
    format_order_note,
    list_exclusion_steps,
)
from neurosite.analyses.cohorts.summary_tables import format_composition
from neurosite.quality.summary import CohortSummary
from neurosite.report import tables
from neurosite.report.blocks import Block, BulletList, Collapsible, Section, Table
from neurosite.report.figures.flow import draw_flow_diagram
from neurosite.report.formatting import format_number
from neurosite.report.outputs import ReportFiles
from neurosite.results.result import Result
from neurosite.support.errors import format_list
from neurosite.support.text_formatting import format_count, format_subject_count

MAX_LISTED_SUBJECTS = 12


def build_participant_section(result: Result, outputs: ReportFiles) -> Section:
    cohort = result.run.cohort
    related = [_format_duplicate_scans(cohort), *_format_related_subjects(cohort)]
    if cohort.repeated_scans or len(related) > 1:
        related.append(
            "Confidence intervals treat each such set as one cluster."
            if result.run.validation
            else "No model was trained on one member of such a set and tested on another."
        )
    blocks: list[Block] = [
        *_build_flow_blocks(result, outputs),
        *build_characteristics_blocks(cohort, outputs),
        BulletList([*related, *_format_missing_data(result), *_format_untested_subjects(result)]),
    ]
    if cohort.notes:
        blocks.append(Collapsible("Notes from reading the data", [BulletList(cohort.notes)]))
    return Section("Participants", blocks)


def _build_flow_blocks(result: Result, outputs: ReportFiles) -> list[Block]:
    cohort = result.run.cohort
    steps = list_exclusion_steps(cohort.criteria, result.run.exclusions)
    remaining_count = cohort.people + len(result.run.exclusions)
    stages = [(list[str](), [f"Identified (n = {remaining_count:,})"])]
    for step in steps:
        remaining_count -= (excluded_count := sum(step.counts.values()))
        lines = [f"Excluded (n = {excluded_count:,})"]
        lines += [
            reason + f" (n = {count:,})" * (len(step.counts) > 1)
            for reason, count in step.counts.items()
        ]
        criterion = [f"Criterion: {format_criterion(step.criterion)}"] if step.criterion else []
        stages.append((lines, [f"Retained (n = {remaining_count:,})", *criterion]))
    if steps and not steps[-1].criterion:
        last_exclusion, _ = stages.pop()
    else:
        last_exclusion = []
    composition = [format_composition(cohort), format_count(len(cohort.sites), "site")]
    stages.append((last_exclusion, [f"Analysed (n = {cohort.people:,})", *composition]))
    if untested_count := len(result.run.untested):
        stages.append(
            (
                [f"In no test fold (n = {untested_count:,})"],
                [f"Tested (n = {cohort.people - untested_count:,})"],
            )
        )
    caption = format_order_note(cohort) if steps else "No participant was excluded."
    return [
        outputs.add_figure("flow", draw_flow_diagram(stages), "Participant flow", caption),
        Collapsible("Participant flow as a table", [_build_flow_table(result, steps, outputs)]),
    ]


def _build_flow_table(
    result: Result, steps: Sequence[ExclusionStep], outputs: ReportFiles
) -> Table:
    cohort, excluded = result.run.cohort, tables.exclusions(result)
    reasons = [item for step in steps for item in step.counts.items()]
    rows = [
        ("Identified in the participant table or files", cohort.people + len(excluded)),
        *((f"Excluded: {reason}", -count) for reason, count in reasons),
        (f"Analysed: {format_composition(cohort)}", cohort.people),
    ]
    if not result.run.validation:
        rows.append(("Tested in a held-out fold", cohort.people - len(result.run.untested)))
    return Table(
        ["Stage", "n"],
        [(step, format_number(count, ",")) for step, count in rows],
        "Participant flow. Exclusions and their reasons are listed in",
        outputs.add_table("exclusions", excluded),
    )


def _format_ids(ids: Sequence[str]) -> str:
    """Join the first `MAX_LISTED_SUBJECTS` IDs, and name the file that lists any others."""
    source = ", listed in run.json" if len(ids) > MAX_LISTED_SUBJECTS else ""
    return format_list(ids, MAX_LISTED_SUBJECTS) + source


def _format_duplicate_scans(cohort: CohortSummary) -> str:
    groups = cohort.repeated_scans
    if not groups:
        return "No duplicate scans were detected."
    names = [
        " = ".join(group.subjects) + ("" if group.labels_agree else " (labels disagree)")
        for group in groups
    ]
    return (
        f"Duplicated under more than one ID: {format_count(len(groups), 'scan')} "
        f"({_format_ids(names)})."
    )


def _format_related_subjects(cohort: CohortSummary) -> list[str]:
    sentences = []
    if sizes := cohort.family_sizes:
        sentences.append(f"With a relative in the cohort: {format_subject_count(sum(sizes))}.")
    if names := [" ~ ".join(subjects) for subjects in cohort.look_alikes]:
        sentences.append(
            "Near-duplicate scans, which may be of the same participant or of relatives: "
            f"{_format_ids(names)}."
        )
    return sentences


def _format_missing_data(result: Result) -> list[str]:
    cohort = result.run.cohort
    mappings = [view.mapping.format_summary() for view in cohort.views if view.mapping]
    return [*mappings, _format_missing_edges(result)] * bool(cohort.views) + [
        f"Missing {name}, and scored from the other views: {format_subject_count(len(subjects))} "
        f"({_format_ids(subjects)})."
        for name, subjects in cohort.lacking.items()
    ]


def _format_missing_edges(result: Result) -> str:
    cohort = result.run.cohort
    region_counts, fractions = cohort.missing_regions, cohort.missing_edge_fractions
    without_scan = {subject for subjects in cohort.lacking.values() for subject in subjects}
    with_missing_edges = [
        subject
        for subject in fractions or ()
        if subject not in region_counts and subject not in without_scan
    ]
    if not (region_counts or with_missing_edges):
        return "Every scan has signal in every region."
    sentences = []
    if region_counts:
        ranked = sorted(region_counts.items(), key=lambda item: -item[1])
        subjects = _format_ids([f"{subject} ({count})" for subject, count in ranked])
        sentences.append(
            f"Without signal in some regions: {format_subject_count(len(ranked))}. IDs, with the "
            f"number of missing regions: {subjects}."
        )
    if with_missing_edges:
        sentences.append(
            f"With individual edges missing: {format_subject_count(len(with_missing_edges))} "
            f"({_format_ids(with_missing_edges)})."
        )
    treatment = format_missing_edge_treatment(result)
    return " ".join([*sentences, f"The missing correlations {treatment}."])


def format_missing_edge_treatment(result: Result) -> str:
    validation = result.run.validation
    is_zero = validation and validation.card.missing_edges == "zero"
    treatment = "were set to 0" if is_zero else "were imputed from the training data"
    return result.run.get_report_text("missing_edge_treatment", treatment)


def _format_untested_subjects(result: Result) -> list[str]:
    if not (untested := result.run.untested):
        return []
    return [f"In no test fold, and therefore without a prediction: {_format_ids(untested)}."]
