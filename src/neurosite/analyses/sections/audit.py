"""The Confound audit section: whether site, motion or another confound explains performance."""

import math
from itertools import islice

from neurosite.analyses.cohorts.summary_tables import build_association_table
from neurosite.analyses.sections.performance import MAX_FEATURED_MODELS
from neurosite.analyses.sections.registry import get_target_report
from neurosite.report.blocks import Block, Section, Table, build_subsection
from neurosite.report.figures.forest import forest_figure
from neurosite.report.figures.style import label
from neurosite.report.formatting import UNDEFINED, format_estimate, format_percent
from neurosite.report.outputs import ReportFiles
from neurosite.results.metrics import UNDEFINED_ESTIMATE
from neurosite.results.result import Result
from neurosite.stats.flags import compute_drop_threshold
from neurosite.support.text_formatting import join_words


def build_audit_section(result: Result, outputs: ReportFiles) -> Section:
    subsections = {
        "Associations with the outcome": _build_association_blocks(result),
        "Performance after adjustment": _build_adjustment_blocks(result, outputs),
        "Dependence of the models on site and motion": _build_dependence_blocks(result),
    }
    blocks = [block for item in subsections.items() for block in build_subsection(*item)]
    return Section("Confound audit", blocks)


def _build_association_blocks(result: Result) -> list[Block]:
    if not result.run.cohort.associations:
        return []
    caption = get_target_report(result.target).association_caption
    return [Table(*build_association_table(result.run.cohort), caption)]


def _build_adjustment_blocks(result: Result, outputs: ReportFiles) -> list[Block]:
    """Return a figure and a table with a row for each adjustment and a column for each model."""
    models = {name: result.metrics[name] for name in result.brain_models or result.metrics}
    audits = [metrics.audit for metrics in models.values()]
    rows = {"Unadjusted (pooled)": [metrics.pooled for metrics in models.values()]}
    target, report, notes = result.target, get_target_report(result.target), []
    if is_multisite := len(result.run.cohort.sites) > 1:
        rows["Site"] = [metrics.main for metrics in models.values()]
        notes.append("Adjustment for site compares only participants from the same site.")
    for key, adjusted in audits[0].adjusted.items():
        name = f"{'Site and ' * is_multisite}{adjusted.word} (n = {adjusted.people})"
        rows[name[0].upper() + name[1:]] = [audit.adjusted[key].main for audit in audits]
    if audits[0].adjusted:
        notes.append(f"For each covariate, {report.adjustment_method}.")
    test = audits[0].joint_test
    if len(audits[0].adjusted) > 1:
        name = "All confounds" + (f" (n = {test.subject_count})" if test else "")
        rows[name] = [audit.jointly or UNDEFINED_ESTIMATE for audit in audits]
    if matched := audits[0].motion_matched:
        name = f"Motion-matched pairs (n = {matched.people})"
        rows[name] = [audit.motion_matched.auc for audit in audits if audit.motion_matched]
        notes.append("Matched pairs are of different classes, from one site, with similar motion.")
    if len(rows) == 1:
        return []
    if test and test.terms:
        notes.append(
            f"For {next(iter(models))}, the joint model included {join_words(test.terms)}."
        )
    columns = dict(zip(models, zip(*rows.values(), strict=True), strict=True))
    figure = forest_figure(
        [label(name, 36) for name in rows],
        dict(islice(columns.items(), MAX_FEATURED_MODELS)),
        report.metric_name,
        chance=target.chance_level,
    )
    cells = [(name, *map(format_estimate, estimates)) for name, estimates in rows.items()]
    flags = ("Flags", *(", ".join(audit.flags) or "none" for audit in audits))
    caption = "Estimates with 95% CIs." + result.run.get_report_text(
        "flag_criteria",
        " A variable is flagged if it is associated with the outcome and, after adjustment, "
        f"{report.metric_phrase} falls by at least {compute_drop_threshold(target)} or is "
        "not significantly above chance. Flags also mark a large proportion of sites with a "
        "constant outcome, and a site with outlying performance.",
    )
    title = f"{report.metric_name} after adjustment for confounds"
    return [
        outputs.add_figure("audit", figure, title, " ".join(notes)),
        Table(["Adjustment", *models], [*cells, flags], caption),
    ]


def _format_with_chance(value: float, chance: float) -> str:
    if math.isnan(value):
        return UNDEFINED
    return f"{format_percent(value)} (chance {format_percent(chance)})"


def _build_dependence_blocks(result: Result) -> list[Block]:
    rows = [
        (
            name,
            *(
                _format_with_chance(explained.share, explained.chance)
                for explained in (
                    metrics.audit.explained_by_site,
                    metrics.audit.explained_by_motion,
                )
            ),
            _format_with_chance(probe.estimate, probe.chance)
            if (probe := metrics.site_accuracy)
            else UNDEFINED,
        )
        for name, metrics in result.metrics.items()
    ]
    columns = list(zip(*rows, strict=True))
    if set().union(*columns[1:]) == {UNDEFINED}:
        return []
    header = ["Model", "Explained by site", "Explained by motion"]
    caption = "The proportion of the variance of held-out scores, conditional on the outcome."
    if any(metrics.site_accuracy for metrics in result.metrics.values()):
        header.append("Site accuracy")
        caption += (
            " Site accuracy is that of a logistic regression that predicts site from the model's "
            "representation; its chance level is that of always predicting the largest site. A "
            "model can have a low site accuracy while its scores still depend on site."
        )
    return [Table(header, [row[: len(header)] for row in rows], caption)]
