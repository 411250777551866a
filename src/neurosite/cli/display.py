"""The terminal output of the commands. User-provided text is never parsed as markup."""

import textwrap
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

from neurosite.cli.flags import convert_keywords_to_flags
from neurosite.support.errors import format_list
from neurosite.support.progress import logger
from neurosite.support.text_formatting import format_count, format_subject_count

if TYPE_CHECKING:
    import pandas as pd

    from neurosite import Classifier, Cohort, Comparison, Result
    from neurosite.analyses.reproduction.run import Reproduction
    from neurosite.cohort.manifest import Manifest
    from neurosite.quality.summary import CohortSummary
    from neurosite.results.model_card import ModelCard
    from neurosite.results.run import Run

MAX_PRINTED_ITEMS = 8
CHECK_HINT = "To list every ID, run `neurosite check --all-ids` with the same data and options."


def _replace_dashes(text: object) -> str:
    """Replace minus signs and en dashes, which some terminal encodings lack, with hyphens."""
    return str(text).replace("−", "-").replace("–", "-")


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print aligned columns without wrapping or truncation, so that they are legible in a log."""
    lines = [
        [_replace_dashes(name) for name in header],
        *([_replace_dashes(cell) for cell in row] for row in rows),
    ]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in [lines[0], ["-" * width for width in widths], *lines[1:]]:
        print(
            "  ".join(cell.ljust(width) for cell, width in zip(line, widths, strict=True)).rstrip()
        )
    print()


def _format_cohort_summary(summary: "CohortSummary") -> str:
    from neurosite.analyses.cohorts.summary_tables import format_outcome_summary
    from neurosite.analyses.sections.registry import get_target_report

    scans = [f"{view.name} ({len(view.regions)} regions)" for view in summary.views]
    tables = [f"{table.name} ({table.measures} measures)" for table in summary.tables]
    views = format_list(scans + tables)
    views += f". Predictors: {format_list(summary.predictors)}" if summary.predictors else ""
    *class_counts, unlabeled_count = summary.counts
    groups = [
        f"{count:,} {get_target_report(summary.target).format_class_name(index)}"
        for index, count in enumerate(class_counts[: len(summary.classes)])
    ]
    groups += [format_outcome_summary(summary.outcome)] if summary.outcome else []
    groups += [f"{unlabeled_count:,} without a label"] if unlabeled_count else []
    sample = f"{format_subject_count(summary.people)} at {format_count(len(summary.sites), 'site')}"
    return _replace_dashes(f"{sample}: {', '.join(groups)}. Views: {views}.")


def log_cohort_summary(cohort: "Cohort") -> None:
    from neurosite.quality.summary import summarize_cohort

    summary = summarize_cohort(cohort)
    logger.info("%s", _format_cohort_summary(summary))
    logger.info(
        "%d excluded, %d with missing regions, %d duplicate scans; see `neurosite check`.",
        len(cohort.exclusions), len(summary.missing_regions), len(summary.repeated_scans),
    )  # fmt: skip
    for name, subjects in summary.lacking.items():
        logger.info("Missing %s, and scored from the other views: %d.", name, len(subjects))
    for note in summary.notes:
        logger.info("%s", note)


def print_cohort(cohort: "Cohort", *, all_ids: bool = False) -> None:
    """Print the output of `check`. Lists of IDs are truncated unless `all_ids` is True."""
    from neurosite.analyses.cohorts.summary_tables import build_association_table, build_site_table
    from neurosite.quality.summary import summarize_cohort

    summary = summarize_cohort(cohort)
    print(_format_cohort_summary(summary), end="\n\n")
    print_table(*build_site_table(summary))
    if associations := summary.associations:
        print("Associations with the outcome")
        print_table(*build_association_table(summary))
    if any(association.gives_label for association in associations.values()):
        print("Site determines the outcome, so no conclusion can be drawn from this cohort.\n")
    _print_manifest(cohort.manifest)
    _print_read_decisions(summary)
    for table in summary.tables:
        if table.missing_values:
            print(f"Missing values in {table.name}, imputed in each fold: {table.missing_values}")
    if sizes := summary.family_sizes:
        print(f"Families, each kept in one fold: {len(sizes)} ({format_subject_count(sum(sizes))})")
    is_truncated = _print_id_lists(_collect_quality_ids(summary), all_ids=all_ids)
    if _print_excluded_ids(cohort, all_ids=all_ids) or is_truncated:
        print("To list every ID, add --all-ids.")


def _collect_quality_ids(summary: "CohortSummary") -> dict[str, list[str]]:
    """Return the IDs with missing or duplicate data, by the description of each finding."""
    id_lists = {
        f"Missing {name}, and scored from the other views": list(subjects)
        for name, subjects in summary.lacking.items()
    }
    if summary.views:
        region_counts = sorted(summary.missing_regions.items(), key=lambda item: -item[1])
        id_lists["Scans with constant or missing regions, whose edges are treated as missing"] = [
            f"{subject} ({count})" for subject, count in region_counts
        ]
    id_lists["Duplicate scans, never in both a training and a test set"] = [
        " = ".join(group.subjects) + ("" if group.labels_agree else " (labels differ)")
        for group in summary.repeated_scans
    ]
    if summary.look_alikes:
        title = "Near-duplicate scans (same participant or relatives), never in both sets"
        id_lists[title] = [" ~ ".join(subjects) for subjects in summary.look_alikes]
    return id_lists


def _print_manifest(manifest: "Manifest") -> None:
    """Print the number of files of each role, and the first few columns of each role."""
    files = dict.fromkeys((entry.path, entry.role, entry.value_kind) for entry in manifest.files)
    counts = Counter(f"{role} ({kind})" if kind else role for _, role, kind in files)
    columns: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for entry in manifest.columns:
        role = (
            f"{entry.role} ({convert_keywords_to_flags(entry.evidence)})"
            if entry.evidence
            else entry.role
        )
        columns[entry.source][role].append(entry.name)
    if counts:
        print(
            "Files by role", *(f"  {role}: {count:,}" for role, count in counts.items()), sep="\n"
        )
    for source, roles in columns.items():
        lines = (f"  {role}: {format_list(names)}" for role, names in roles.items())
        print(f"Columns of {source} by role", *lines, sep="\n")
    print()


def _print_read_decisions(summary: "CohortSummary") -> None:
    print("Interpretation of the files")
    for decision in summary.decisions:
        evidence = convert_keywords_to_flags(decision.evidence)
        print(f"  {decision.topic}: {decision.answer} ({evidence})")
    print("", *(f"{convert_keywords_to_flags(note)}\n" for note in summary.notes), sep="\n")


def print_exclusions(source: "Cohort | Run", hint: str = CHECK_HINT) -> None:
    """Print the first excluded IDs for each reason, and `hint` if any were not printed."""
    if source.exclusions and _print_excluded_ids(source, all_ids=False):
        print(hint)


def _print_excluded_ids(source: "Cohort | Run", *, all_ids: bool) -> bool:
    """Print the exclusions by reason, and return True if any were truncated."""
    by_reason = defaultdict(list)
    for entry in source.exclusions:
        by_reason[convert_keywords_to_flags(entry.reason)].append(entry.subject)
    print(f"Excluded: {len(source.exclusions)}")
    reasons = sorted(by_reason, key=lambda reason: -len(by_reason[reason]))
    limit = len(reasons) if all_ids else MAX_PRINTED_ITEMS
    id_lists = {reason: by_reason[reason] for reason in reasons[:limit]}
    is_truncated = _print_id_lists(id_lists, all_ids=all_ids)
    if unlisted := reasons[limit:]:
        count = sum(len(by_reason[reason]) for reason in unlisted)
        print(f"{format_count(len(unlisted), 'other reason')}: {count}")
    return is_truncated or bool(unlisted)


def _print_id_lists(id_lists: Mapping[str, Sequence[str]], *, all_ids: bool) -> bool:
    """Print each list's title, length and IDs, and return True if any list was truncated."""
    for title, ids in id_lists.items():
        limit = len(ids) if all_ids else MAX_PRINTED_ITEMS
        _print_paragraph(f"{title}: {len(ids)}", format_list(ids, limit))
    return not all_ids and any(len(ids) > MAX_PRINTED_ITEMS for ids in id_lists.values())


def _print_paragraph(title: str, text: str) -> None:
    lines = textwrap.wrap(text, 98, break_on_hyphens=False)
    print(title, *(f"  {line}" for line in lines), sep="\n")


def print_paragraphs(paragraphs: Iterable[tuple[str, str]]) -> None:
    """Print each title, followed by its indented text."""
    for title, text in paragraphs:
        _print_paragraph(title, _replace_dashes(text))


def _format_model_summary(model: "Classifier") -> tuple[str, dict[str, str]]:
    values = {name: str(value).lower() for name, value in model.get_settings().items()}
    return f"{model.name}: {str(model.__doc__).splitlines()[0]}", values


def print_models() -> None:
    from neurosite.models.registry import DEFAULT_MODEL, MODEL_FAMILIES

    for family, members in MODEL_FAMILIES.items():
        print(family, "-" * len(family), sep="\n")
        for title, values in (_format_model_summary(member()) for member in members):
            _print_paragraph(title, ", ".join(f"{name}={value}" for name, value in values.items()))
        print()
    print(
        f"Start with {DEFAULT_MODEL}, the default. `neurosite models NAME` describes its settings."
    )


def print_model_settings(model: "Classifier") -> None:
    from neurosite.models.settings import get_setting_specs

    title, values = _format_model_summary(model)
    print(title, end="\n\n")
    declared = get_setting_specs(type(model)).items()
    rows = ([name, values[name], spec.help, spec.constraint.description] for name, spec in declared)
    print_table(["Setting", "Default", "Description", "Valid values"], rows)


def print_result(result: "Result") -> None:
    from neurosite.analyses.sections.answers import build_main_answers, build_overview_columns

    columns = build_overview_columns(result)
    print_table(list(columns), zip(*columns.values(), strict=True))
    print_paragraphs(build_main_answers(result))
    for name, metrics in result.metrics.items():
        if metrics.adaptation:
            print(f"{name}: {metrics.adaptation}")
        is_brain = name in result.brain_models or name not in result.run.models
        for variable, flag in metrics.audit.flags.items() if is_brain else ():
            _print_paragraph(f"Audit flag for {name}: {variable}", flag)
    print()


def format_training_summary(card: "ModelCard") -> str:
    from neurosite.analyses.sections.registry import get_target_report
    from neurosite.report.formatting import get_metric_formatter
    from neurosite.results.metric_kinds import get_metric_kind

    metrics = card.cross_validated
    values = (
        f"{get_metric_kind(key).display_name} {get_metric_formatter(key)(metrics[key])}"
        for key in get_target_report(card.target).training_metrics
    )
    return _replace_dashes(f"Five-fold cross-validation: {', '.join(values)}.")


def format_prediction_summary(card: "ModelCard", predictions: "pd.DataFrame") -> str:
    from neurosite.analyses.sections.registry import get_target_report

    report = get_target_report(card.target)
    predicted = predictions[report.prediction_column]
    if unscored_count := int(predicted.isna().sum()):
        logger.warning(
            "No prediction for %s; the note column gives the reason.",
            format_subject_count(unscored_count),
        )
    return _replace_dashes(report.format_predictions(predicted))


def print_validation(result: "Result") -> None:
    from neurosite.analyses.sections.validation_answers import build_validation_cautions

    print_result(result)
    if validation := result.run.validation:
        for caution in build_validation_cautions(result, validation):
            _print_paragraph(f"Warning: {caution.title}", caution.text)
    print(_format_cohort_summary(result.run.cohort))
    print_exclusions(
        result.run, "Every ID is in run.json, and in the report's tables/exclusions.csv."
    )


def print_comparison(comparison: "Comparison") -> None:
    from neurosite.analyses.comparison.page import (
        build_comparison_answer,
        build_comparison_cautions,
        build_comparison_tables,
    )

    print_paragraphs([build_comparison_answer(comparison)])
    print()
    for table in build_comparison_tables(comparison):
        print_table(table.header, table.rows)
    for caution in build_comparison_cautions(comparison):
        _print_paragraph(f"Warning: {caution.title}", caution.text)


def print_reproduction(reproduction: "Reproduction") -> None:
    if reproduction.quick:
        print("QUICK MODE: only a few epochs and folds were run. Do not report these values.\n")
    for title, content in reproduction.shown.items():
        print(title)
        print_table(list(content.columns), content.itertuples(index=False))
    print(f"Report: {reproduction.page}")
