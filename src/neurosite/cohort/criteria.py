"""The inclusion criteria that were applied to a cohort."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal, get_args

CriterionOption = Literal["abide_subset", "where", "max_fd", "min_volumes", "max_missing"]


@dataclass(frozen=True)
class Criterion:
    """One inclusion criterion, whether or not it excluded anyone.

    Attributes
    ----------
    option : str
        The keyword that set it.
    value : str
        The keyword's value, as text. For `where`, one condition.
    reasons : tuple of str
        Each `Exclusion.reason` that it can give. A reason that several criteria share, such as
        "age unknown", belongs to the first.
    cohorts : tuple of str
        The pooled cohorts that it applied to. Empty if it applied to all.
    """

    option: CriterionOption
    value: str
    reasons: tuple[str, ...]
    cohorts: tuple[str, ...] = ()


def append_criteria(
    criteria: Iterable[Criterion], *new_criteria: Criterion
) -> tuple[Criterion, ...]:
    """Return `criteria`, followed by those of `new_criteria` that it lacks."""
    return tuple(dict.fromkeys((*criteria, *new_criteria)))


def merge_criteria(criteria_by_cohort: Mapping[str, Sequence[Criterion]]) -> tuple[Criterion, ...]:
    """Return the criteria of pooled cohorts, in the order in which options are applied."""
    names: dict[Criterion, list[str]] = {}
    for name, criteria in criteria_by_cohort.items():
        for criterion in criteria:
            names.setdefault(criterion, []).append(name)
    merged = (
        replace(criterion, cohorts=() if len(cohorts) == len(criteria_by_cohort) else (*cohorts,))
        for criterion, cohorts in names.items()
    )
    return tuple(sorted(merged, key=lambda item: get_args(CriterionOption).index(item.option)))
