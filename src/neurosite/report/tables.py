"""Convert stored results to tables."""

from collections.abc import Mapping, Sequence
from itertools import combinations, pairwise

import numpy as np
import pandas as pd

from neurosite.report.anatomy import Anatomy
from neurosite.report.blocks import Table
from neurosite.report.formatting import format_estimate, get_metric_formatter
from neurosite.results.interpretation import Edge, Importance
from neurosite.results.metric_kinds import get_metric_kind
from neurosite.results.metrics import UNDEFINED_ESTIMATE, GroupMetrics
from neurosite.results.region_tables import AXES
from neurosite.results.result import Result
from neurosite.support.errors import NeurositeError

COMPONENT_BINS = 9


def _flatten_estimates(record: Mapping[str, object]) -> dict[str, object]:
    """Expand each estimate into columns such as `auc`, `auc_low` and `auc_high`."""
    columns = {}
    for name, value in record.items():
        for part, number in (value if isinstance(value, Mapping) else {"estimate": value}).items():
            columns[name if part == "estimate" else f"{name}_{part}"] = number
    return columns


def withhold_small_classes(record: GroupMetrics) -> GroupMetrics:
    """Return `record` without the estimates that rest on a small class.

    Parameters
    ----------
    record : GroupMetrics
        The metrics of a site, subgroup or class.

    Returns
    -------
    GroupMetrics
    """
    counts = list((record.class_counts or {}).values()) or [record.people]
    return record.withhold_small_classes(counts, UNDEFINED_ESTIMATE)


def _flatten_group_metrics(
    record: GroupMetrics, class_counts: Mapping[str, int]
) -> dict[str, object]:
    counts = {key: record[key] for key in ("people", "positives") if key in record}
    counts |= {f"count_{name}": count for name, count in class_counts.items()}
    return counts | _flatten_estimates(
        {key: record[key] for key in record if key != "class_counts"}
    )


def _get_group_columns(record: GroupMetrics) -> dict[str, object]:
    return _flatten_group_metrics(withhold_small_classes(record), record.class_counts or {})


def metric_table(result: Result, keys: Sequence[str], caption: str) -> Table:
    """Return a table block with a row for each model and a column for each metric in `keys`.

    Parameters
    ----------
    result : Result
    keys : sequence of str
        Fields of `ModelMetrics`, such as "auc".
    caption : str

    Returns
    -------
    Table
    """
    rows = [
        (name, *(format_estimate(getattr(metrics, key), get_metric_formatter(key)) for key in keys))
        for name, metrics in result.metrics.items()
    ]
    return Table(
        ["Model", *(heading_of(result, key) for key in keys)], rows, caption, "metrics.json"
    )


def heading_of(result: Result, metric: str) -> str:
    """Return the column heading of `metric`, without "pooled" if there is only one site.

    Parameters
    ----------
    result : Result
    metric : str
        A field of `ModelMetrics`.

    Returns
    -------
    str
    """
    return get_metric_kind(
        metric if result.is_within_sites else metric.removeprefix("pooled_")
    ).heading


def class_metrics(result: Result) -> pd.DataFrame:
    """Return the one-vs-rest metrics, with a row for each model and class.

    Parameters
    ----------
    result : Result
        An evaluation of a multiclass outcome.

    Returns
    -------
    DataFrame
    """
    return pd.DataFrame(
        {"model": model, "class": name, **_flatten_group_metrics(record, {})}
        for model, metrics in result.metrics.items()
        for name, record in metrics.per_class.items()
    )


def site_metrics(result: Result) -> pd.DataFrame:
    """Return the metrics, with a row for each model and site.

    Parameters
    ----------
    result : Result

    Returns
    -------
    DataFrame
        The content of `tables/sites.csv`.
    """
    return pd.DataFrame(
        {"model": model, "site": site, **_get_group_columns(record)}
        for model, metrics in result.metrics.items()
        for site, record in metrics.per_site.items()
    )


def subgroup_metrics(result: Result) -> pd.DataFrame:
    """Return the metrics, with a row for each model and subgroup.

    Parameters
    ----------
    result : Result

    Returns
    -------
    DataFrame
        The content of `tables/subgroups.csv`.
    """
    return pd.DataFrame(
        {"model": model, "variable": variable, "group": group, **_get_group_columns(record)}
        for model, metrics in result.metrics.items()
        for variable, groups in metrics.subgroups.items()
        for group, record in groups.items()
    )


def comparisons(result: Result) -> pd.DataFrame:
    """Return the paired differences, with a row for each pair of models.

    Parameters
    ----------
    result : Result

    Returns
    -------
    DataFrame
        The content of `tables/comparisons.csv`.
    """
    return pd.DataFrame(
        {
            "model": model,
            "minus": other,
            **_flatten_estimates(result.metrics[model].comparisons[other]),
        }
        for model, other in combinations(result.metrics, 2)
    )


def exclusions(result: Result) -> pd.DataFrame:
    """Return the ID of each excluded subject, with the reason.

    Parameters
    ----------
    result : Result

    Returns
    -------
    DataFrame
        The content of `tables/exclusions.csv`.
    """
    return pd.DataFrame(result.run["exclusions"], columns=["subject", "reason"])


def stored_importance(result: Result, model: str, view: str) -> Importance:
    """Return the importance record of `model` in `view`, or raise NeurositeError.

    Parameters
    ----------
    result : Result
    model, view : str

    Returns
    -------
    Importance
    """
    try:
        return result.interpretation.models[model].importance[view]
    except KeyError:
        raise NeurositeError(f"This result has no importance for {model!r} in {view!r}.") from None


def region_importance(result: Result, model: str, view: str, anatomy: Anatomy) -> pd.DataFrame:
    """Return the regions by descending importance, indexed by their position in `view`.

    Parameters
    ----------
    result : Result
    model, view : str
    anatomy : Anatomy
        The regions of `view`, from `read_anatomy`.

    Returns
    -------
    DataFrame
        The columns of `anatomy.regions`, then `importance`, `sd` and, if tested, `p_fwe`.
    """
    importance = stored_importance(result, model, view)
    regions = anatomy.regions.assign(importance=importance.mean, sd=importance.sd)
    if importance.p_fwe:
        regions["p_fwe"] = importance.p_fwe
    return regions.sort_values("importance", ascending=False, kind="stable")


def _tabulate_edges(edges: Sequence[Edge], anatomy: Anatomy) -> pd.DataFrame:
    table = pd.DataFrame(map(dict, edges))
    regions = anatomy.regions[["region", "name", *AXES, "overlap"]]
    endpoint_tables = [
        regions.iloc[table.pop(end)].add_prefix(f"{end}_").reset_index(drop=True)
        for end in ("first", "second")
    ]
    return pd.concat([*endpoint_tables, table], axis=1)


def leading_edges(result: Result, model: str, view: str, anatomy: Anatomy) -> pd.DataFrame:
    """Return the most important edges, with the name and coordinates of both regions.

    Parameters
    ----------
    result : Result
    model, view : str
    anatomy : Anatomy
        The regions of `view`, from `read_anatomy`.

    Returns
    -------
    DataFrame
        The content of `tables/edges_MODEL_VIEW.csv`.
    """
    edges = stored_importance(result, model, view).edges
    return _tabulate_edges(edges, anatomy).rename(columns={"value": "importance"})


def anticorrelated(result: Result, view: str, anatomy: Anatomy) -> pd.DataFrame:
    """Return each group's edges with the lowest mean correlation.

    Parameters
    ----------
    result : Result
    view : str
    anatomy : Anatomy
        The regions of `view`, from `read_anatomy`.

    Returns
    -------
    DataFrame
        The content of `tables/anticorrelated_VIEW.csv`.
    """
    groups = result.interpretation.views[view].anticorrelated
    table = pd.concat(
        {group: _tabulate_edges(edges, anatomy) for group, edges in groups.items()}, names=["group"]
    )
    names = {"value": "correlation", "other_group": "correlation_in_other_group"}
    return table.rename(columns=names).reset_index(0).reset_index(drop=True)


def first_component_scores(result: Result, view: str) -> dict[str, list[float]]:
    """Return the subjects' scores on the first principal component, by site.

    Parameters
    ----------
    result : Result
    view : str

    Returns
    -------
    dict of str to list of float
    """
    return dict(result.interpretation.views[view].first_component.by_site)


def first_component_distribution(result: Result, view: str) -> pd.DataFrame:
    """Return the fraction of each site's subjects in each bin of the first principal component.

    The first and last bins are unbounded.

    Parameters
    ----------
    result : Result
    view : str

    Returns
    -------
    DataFrame
        The content of `tables/first-component_VIEW.csv`.
    """
    scores = first_component_scores(result, view)
    low, high = np.quantile(np.concatenate(list(scores.values())), [0.025, 0.975])
    bin_width = float(f"{(high - low) / (COMPONENT_BINS - 2):.1g}") or 1.0
    bin_edges = bin_width * (
        np.floor((low + high) / 2 / bin_width) + np.arange(COMPONENT_BINS - 1) + 1
    )
    bin_edges = (bin_edges - bin_width * (COMPONENT_BINS // 2)).round(9)
    bin_labels = [f"[{a:g}, {b:g})" for a, b in pairwise([-np.inf, *(bin_edges + 0.0), np.inf])]
    rows = [
        [site, len(values), *np.histogram(values, [-np.inf, *bin_edges, np.inf])[0] / len(values)]
        for site, values in scores.items()
    ]
    return pd.DataFrame(rows, columns=["site", "people", *bin_labels])
