"""Exclusion criteria, and the reason recorded for each excluded subject."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from neurosite.cohort.cohort import Cohort
from neurosite.cohort.criteria import Criterion, append_criteria
from neurosite.cohort.subject_table import SubjectTable
from neurosite.io.subjects.conditions import Condition
from neurosite.support.errors import NeurositeError, format_list


@dataclass(frozen=True)
class Filters:
    """Inclusion criteria. A participant who lacks the value that one tests is excluded.

    Parameters
    ----------
    max_fd : float, optional
        Keep participants whose mean framewise displacement is under this many millimetres. While
        files are read, this and the other limits apply to each session.
    min_volumes : int, optional
        Keep scans of at least this many volumes, over all runs of a session.
    max_missing : float, optional
        Keep scans that lack at most this fraction of the regions.
    where : str or sequence of str
        Conditions on any column, such as "age<18", "site=A,B" or "sex!=M".
    """

    max_fd: float | None = None
    min_volumes: int | None = None
    max_missing: float | None = None
    where: str | Sequence[str] = ()

    def __post_init__(self) -> None:
        if self.max_missing is not None and not 0 <= self.max_missing <= 1:
            raise NeurositeError(
                f"`max_missing` must be a fraction from 0 to 1, got {self.max_missing}."
            )


def filter_by_table(cohort: Cohort, filters: Filters) -> Cohort:
    """Apply the filters that need no scan to be read."""
    for text in [filters.where] if isinstance(filters.where, str) else filters.where:
        if text not in cohort.conditions:
            condition = Condition.parse(text)
            failures = _list_condition_failures(cohort, condition)
            cohort = _apply_criterion(cohort, condition.criterion, failures)
    if filters.max_fd is not None:
        motion = cohort.people["mean_fd"]
        if len(motion) and motion.isna().all():
            raise NeurositeError(
                "`max_fd` needs head motion, but neither the table nor the pipeline's files give "
                "it. Add a column mean_fd to the table."
            )
        reason, missing_reason = f"mean FD not under {filters.max_fd:g} mm", "mean FD unknown"
        reasons = np.where(motion < filters.max_fd, "", reason)
        failures = np.where(motion.isna(), missing_reason, reasons).tolist()
        criterion = Criterion("max_fd", f"{filters.max_fd:g}", (reason, missing_reason))
        cohort = _apply_criterion(cohort, criterion, failures)
    return cohort


def filter_by_coverage(cohort: Cohort, filters: Filters) -> Cohort:
    if filters.min_volumes is not None:
        volumes = cohort.people["volumes"]
        if len(volumes) and volumes.isna().all():
            raise NeurositeError("`min_volumes` needs time series; ready matrices have no length.")
        reason = f"fewer than {filters.min_volumes} volumes"
        failures = np.where(volumes >= filters.min_volumes, "", reason).tolist()
        criterion = Criterion("min_volumes", str(filters.min_volumes), (reason,))
        cohort = _apply_criterion(cohort, criterion, failures)
    if filters.max_missing is not None:
        exceeds_limit = cohort.people["missing_share"] > filters.max_missing
        reason = f"more than {100 * filters.max_missing:g}% of regions missing"
        criterion = Criterion("max_missing", f"{filters.max_missing:g}", (reason,))
        cohort = _apply_criterion(cohort, criterion, np.where(exceeds_limit, reason, "").tolist())
    return cohort


def _apply_criterion(cohort: Cohort, criterion: Criterion, failures: Sequence[str]) -> Cohort:
    """Record `criterion`, and exclude each subject whose item of `failures` is a reason."""
    return replace(cohort, criteria=append_criteria(cohort.criteria, criterion)).exclude(failures)


def _list_condition_failures(cohort: Cohort, condition: Condition) -> list[str]:
    parsed_columns = cohort.people.assign(
        label=cohort.people["label"].where(cohort.target.is_labeled(cohort.labels))
    )
    column = condition.find_column(
        SubjectTable(cohort.table, "the table", cohort.codebook), parsed_columns
    )
    if column is None:
        choices = format_list(dict.fromkeys([*cohort.people, *cohort.table]), 25)
        raise NeurositeError(f"`where`: there is no column {condition.name!r}. Use {choices}.")
    return condition.list_failures(column)
