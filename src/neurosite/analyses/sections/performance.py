"""The Performance section: overall, by site and by subgroup."""

import math

from neurosite.analyses.sections.registry import get_target_report
from neurosite.cohort.covariates import COVARIATES
from neurosite.report import tables
from neurosite.report.blocks import Block, Collapsible, Heading, Section, Table
from neurosite.report.figures.forest import forest_figure
from neurosite.report.figures.style import label
from neurosite.report.formatting import format_estimate, get_metric_formatter
from neurosite.report.outputs import ReportFiles
from neurosite.results.metric_kinds import get_metric_kind
from neurosite.results.metrics import MIN_CLASS_COUNT, GroupMetrics
from neurosite.results.result import Result

SMALL_GROUP_SIZE = 20
MAX_FEATURED_MODELS = 3
COVARIATE_DISPLAY_NAMES = {
    covariate.display_name.lower(): covariate.display_name for covariate in COVARIATES.values()
}
MetricsByGroup = dict[str, GroupMetrics]  # by site or subgroup


def build_performance_section(result: Result, outputs: ReportFiles) -> Section:
    models = _select_featured_models(result)
    blocks = [
        *get_target_report(result.target).build_performance_blocks(result, models, outputs),
        *_build_site_blocks(result, models, outputs),
        *_build_subgroup_blocks(result, models, outputs),
    ]
    return Section("Performance", blocks)


def _select_featured_models(result: Result) -> list[str]:
    """Return the models to show in figures that have a panel for each model."""
    return result.brain_models[:MAX_FEATURED_MODELS] + (
        [result.baseline] if result.baseline else []
    )


def _build_site_blocks(result: Result, models: list[str], outputs: ReportFiles) -> list[Block]:
    file = outputs.add_table("sites", tables.site_metrics(result))
    if len(result.run.cohort.sites) == 1:
        return []
    by_model = {name: result.metrics[name].per_site for name in models}
    return _build_group_blocks(result, outputs, "site", by_model, file)


def _build_subgroup_blocks(result: Result, models: list[str], outputs: ReportFiles) -> list[Block]:
    by_model = {
        name: {
            f"{COVARIATE_DISPLAY_NAMES.get(variable, variable)}: {group}": metrics
            for variable, groups in result.metrics[name].subgroups.items()
            for group, metrics in groups.items()
        }
        for name in models
    }
    if not any(by_model.values()):
        return []
    file = outputs.add_table("subgroups", tables.subgroup_metrics(result))
    return _build_group_blocks(result, outputs, "subgroup", by_model, file)


def _build_group_blocks(
    result: Result, outputs: ReportFiles, kind: str, by_model: dict[str, MetricsByGroup], file: str
) -> list[Block]:
    """Return a forest plot of the models in `by_model`, and a table for the first of them."""
    by_model = {
        model: {
            group: tables.withhold_small_classes(metrics) for group, metrics in by_group.items()
        }
        for model, by_group in by_model.items()
    }
    first_model, groups = next(iter(by_model.items()))
    counts = {group: metrics.class_counts or {} for group, metrics in groups.items()}
    class_names = list(next(iter(counts.values())))
    target, report = result.target, get_target_report(result.target)
    row_labels = [
        f"{label(group)} (n = {' + '.join(map(str, counts[group].values())) or metrics.people})"
        for group, metrics in groups.items()
    ]
    columns = {
        model: [
            *(by_group[group].main if group in by_group else None for group in groups),
            result.metrics[model].main,
        ]
        for model, by_group in by_model.items()
    }
    caption = "Lines show 95% CIs; the dotted line marks chance."
    if class_names:
        caption += f" Counts are {' + '.join(class_names)}."
    if any(metrics.people < SMALL_GROUP_SIZE for metrics in groups.values()):
        caption += f" CIs are approximate below {SMALL_GROUP_SIZE} participants."
    if any(math.isnan(metrics.main.estimate) for metrics in groups.values()):
        caption += (
            f" An {report.metric_name} requires {MIN_CLASS_COUNT} {report.minimum_size_unit}, at "
            "sites where the outcome varies."
        )
    if len(by_model) < len(result.metrics):
        caption += f" The other models are in {file}."
    figure = forest_figure(
        [*row_labels, "Overall"],
        columns,
        report.metric_name,
        chance=target.chance_level,
        pooled_last=True,
    )
    headings = (get_metric_kind(key).heading for key in target.summary_metrics)
    rows = [
        (
            group,
            metrics.people,
            *counts[group].values(),
            *(
                format_estimate(getattr(metrics, key), get_metric_formatter(key))
                for key in target.summary_metrics
            ),
        )
        for group, metrics in groups.items()
    ]
    header = [kind.capitalize(), "n", *class_names, *headings]
    table = Table(header, rows, "All models and metrics are in", file)
    return [
        Heading(f"By {kind}"),
        outputs.add_figure(f"{kind}s", figure, f"{report.metric_name} by {kind}", caption),
        Collapsible(f"Metrics of {first_model} by {kind}", [table]),
    ]
