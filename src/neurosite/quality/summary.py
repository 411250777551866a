"""Summarize a cohort, and the association of site and each confound with the label."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import field, replace

import numpy as np
import pandas as pd
from scipy.linalg import orth
from scipy.special import chdtrc, ndtr

from neurosite.cohort.cohort import POOLED_COHORT, AtlasMapping, Cohort, Decision
from neurosite.cohort.covariates import CONFOUNDS, MOTION, PHENOTYPES, SITE
from neurosite.cohort.criteria import Criterion
from neurosite.quality.characteristics import Characteristics, compute_characteristics
from neurosite.support.arrays import Floats
from neurosite.support.records import Real, Record
from neurosite.targets import ContinuousTarget, Target, get_target_kind, make_target

MIN_AVERAGED_COUNT = 5


class OutcomeSummary(Record):
    """The distribution of a continuous target."""

    column: str
    people: int
    mean: Real
    sd: Real


class SiteSummary(Record):
    counts: list[int]  # of each class, then of those without a label
    volumes: list[Real]  # minimum and maximum
    age: Real
    mean_fd: Real
    outcome: OutcomeSummary | None = None


class ViewSummary(Record):
    name: str
    kind: str
    regions: tuple[str, ...]
    region_names: tuple[str, ...] | None
    region_values: tuple[int, ...] | None
    atlas: str | None
    preprocessing: dict[str, str]
    networks: tuple[str, ...] | None = None
    cifti_path: str | None = None
    mapping: AtlasMapping | None = None


class TableSummary(Record):
    """A table of measures, and its missing values among the subjects who have the table."""

    name: str
    measures: int
    missing_values: int


class RepeatedScan(Record):
    subjects: list[str]
    labels_agree: bool


class Association(Record):
    """One variable's association with the label, its p-value, and its mean in each class.

    For two classes it is the `auc` of predicting the label; otherwise the fraction of the label's
    variance that is `explained`.
    """

    p: Real
    auc: Real | None = None
    explained: Real | None = None
    means: list[Real] | None = None
    gives_label: bool | None = None


class CohortSummary(Record):
    """A screened cohort, as `check` prints it and `run.json` records it."""

    people: int
    classes: tuple[str, ...]
    counts: list[int]
    simulated: bool
    sites: dict[str, SiteSummary]
    views: list[ViewSummary]
    missing_regions: dict[str, int]
    repeated_scans: list[RepeatedScan]
    associations: dict[str, Association]
    notes: tuple[str, ...]
    look_alikes: tuple[list[str], ...] = ()  # near-duplicates: one subject, or relatives
    family_sizes: tuple[int, ...] = ()  # of families with several members
    decisions: tuple[Decision, ...] = ()
    tables: tuple[TableSummary, ...] = ()
    predictors: tuple[str, ...] = ()
    lacking: dict[str, list[str]] = field(default_factory=dict)  # subjects without each view
    groups: tuple[list[str], ...] = ()  # of several subjects, who stay in one fold
    outcome: OutcomeSummary | None = None
    # Of each subject with any. None in results of 0.3.0 or earlier, where a missing edge was 0.
    missing_edge_fractions: dict[str, float] | None = None
    target_kind: str | None = None  # as `get_target_kind` returns it
    pooled_cohorts: dict[str, int] = field(default_factory=dict)  # the size of each, by name
    criteria: tuple[Criterion, ...] = ()  # in the order applied; empty up to version 0.3.0
    characteristics: Characteristics | None = None  # None in results of 0.3.0 or earlier

    @property
    def target(self) -> Target:
        return make_target(
            self.classes, self.outcome.column if self.outcome else "", self.target_kind
        )


def summarize_cohort(cohort: Cohort) -> CohortSummary:
    subjects, target = cohort.people, cohort.target
    duplicates = subjects[subjects.duplicated("scan_group", keep=False)]
    near_duplicates = subjects[cohort.look_alikes]
    grouped = subjects[subjects.duplicated("group", keep=False)]
    family_sizes = subjects["family"][subjects["family"] != ""].value_counts()
    with_missing_regions = subjects[subjects["missing_regions"] > 0]
    incomplete = subjects[subjects["missing_edge_fraction"] > 0]
    sites = {
        str(site): SiteSummary(
            _count_labels(target, members["label"]),
            [members["volumes"].min(), members["volumes"].max()],
            members["age"].mean(),
            members[MOTION].mean(),
            _summarize_outcome(target, members["label"]),
        )
        for site, members in subjects.groupby(SITE)
    }
    views = [
        ViewSummary(
            name=view.name,
            kind=view.kind,
            regions=view.regions,
            region_names=view.region_names,
            region_values=view.region_values,
            atlas=str(view.atlas.resolve()) if view.atlas else None,
            preprocessing=view.preprocessing,
            networks=view.networks,
            cifti_path=str(view.cifti_path.resolve()) if view.cifti_path else None,
            mapping=view.mapping,
        )
        for view in cohort.views
    ]
    return CohortSummary(
        people=len(subjects),
        classes=cohort.classes,
        counts=_count_labels(target, subjects["label"]),
        simulated=cohort.simulated,
        sites=sites,
        views=views,
        missing_edge_fractions=dict(
            zip(incomplete["subject"], incomplete["missing_edge_fraction"], strict=True)
        ),
        missing_regions=dict(
            zip(
                with_missing_regions["subject"],
                with_missing_regions["missing_regions"],
                strict=True,
            )
        ),
        repeated_scans=[
            RepeatedScan(members["subject"].tolist(), members["label"].nunique() == 1)
            for _, members in duplicates.groupby("scan_group")
        ],
        associations=compute_associations(
            subjects[target.is_labeled(cohort.labels)], target, cohort.confounds
        ),
        notes=cohort.notes,
        look_alikes=tuple(near_duplicates.groupby("person_group")["subject"].agg(list)),
        family_sizes=tuple(family_sizes[family_sizes > 1].tolist()),
        decisions=cohort.decisions,
        outcome=_summarize_outcome(target, subjects["label"]),
        target_kind=get_target_kind(target),
        criteria=cohort.criteria,
        pooled_cohorts=dict(Counter(sorted(subjects.get(POOLED_COHORT, ())))),
        tables=tuple(
            TableSummary(name, table.shape[1], int(table.dropna(how="all").isna().sum(axis=None)))
            for name, table in cohort.tables.items()
        ),
        predictors=cohort.predictors,
        lacking={name: cohort.subjects[mask].tolist() for name, mask in cohort.lacking().items()},
        characteristics=compute_characteristics(cohort),
        groups=tuple(grouped.groupby("group")["subject"].agg(list)),
    )


def compute_covariate_means(cohort: Cohort) -> dict[str, float]:
    """Return covariate means, or NaN where under `MIN_AVERAGED_COUNT` could identify a subject."""
    table = cohort.people[[*PHENOTYPES, "volumes"]]
    return {str(k): v for k, v in table.mean().where(table.count() >= MIN_AVERAGED_COUNT).items()}


def _count_labels(target: Target, labels: pd.Series) -> list[int]:
    class_counts = [int((labels == code).sum()) for code in range(len(target.classes))]
    return [*class_counts, int((~target.is_labeled(labels.to_numpy())).sum())]


def _summarize_outcome(target: Target, labels: pd.Series) -> OutcomeSummary | None:
    if not isinstance(target, ContinuousTarget):
        return None
    return OutcomeSummary(target.column, int(labels.count()), labels.mean(), labels.std())


def compute_associations(
    subjects: pd.DataFrame, target: Target, confounds: Sequence[str] = ()
) -> dict[str, Association]:
    associations = {}
    for name in dict.fromkeys((SITE, *CONFOUNDS, *confounds)):
        observed = subjects[subjects[name].notna() & (subjects[name] != "")]
        values, labels = observed[name], observed["label"]
        if labels.nunique() < 2 or values.nunique() < 2:
            continue
        if target.is_binary:
            association = _compute_binary_association(values, labels)
        else:
            columns = pd.get_dummies(values.to_frame()).to_numpy(float)
            association = _compute_pillai_trace(target.encode_linear(labels.to_numpy()), columns)
        if name == SITE:
            association = replace(
                association, gives_label=bool((labels.groupby(values).nunique() == 1).all())
            )
        elif target.is_categorical and values.dtype.kind in "biuf":
            means = values.groupby(labels).mean().reindex(range(len(target.classes)))
            association = replace(association, means=means.tolist())
        associations[name] = association
    return associations


def _compute_pillai_trace(outcomes: Floats, columns: Floats) -> Association:
    """Return Pillai's trace: R² for a continuous target, a chi-squared test for classes."""
    matrices = (outcomes.reshape(len(columns), -1), columns)
    outcome_basis, column_basis = (
        orth(matrix - matrix.mean(axis=0), rcond=1e-9) for matrix in matrices
    )
    trace = np.square(outcome_basis.T @ column_basis).sum()
    p = chdtrc(outcome_basis.shape[1] * column_basis.shape[1], len(columns) * trace)
    return Association(p, explained=trace / outcome_basis.shape[1])


def _compute_binary_association(values: pd.Series, labels: pd.Series) -> Association:
    """Return the AUC and p-value of `values` for binary `labels`.

    Numbers get the Mann-Whitney test. Categories get a chi-squared test, and are scored by their
    in-sample prevalence, so their AUC is optimistic.
    """
    if values.dtype.kind in "biuf":
        return _compute_mann_whitney(values, labels)
    prevalence = labels.groupby(values).transform("mean")
    statistic = np.square(prevalence - labels.mean()).sum() / labels.var(ddof=0)
    return replace(
        _compute_mann_whitney(prevalence, labels), p=chdtrc(values.nunique() - 1, statistic)
    )


def _compute_mann_whitney(values: pd.Series, labels: pd.Series) -> Association:
    ranks, is_positive = values.rank().to_numpy(), labels.to_numpy() == 1
    pair_count = is_positive.sum() * (~is_positive).sum()
    excess = (ranks[is_positive] - ranks.mean()).sum()
    std = np.sqrt(pair_count * ranks.var(ddof=1) / len(ranks))
    return Association(2 * ndtr(-abs(excess) / std) if std else 1.0, 0.5 + excess / pair_count)
