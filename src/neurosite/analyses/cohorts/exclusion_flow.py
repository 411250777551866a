"""The inclusion criteria and exclusions of a run, in the order in which they were applied."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from neurosite.cohort.cohort import NO_SCAN, Exclusion
from neurosite.cohort.criteria import Criterion
from neurosite.quality.screening import MAX_MISSING_FRACTION, MIN_VOLUMES
from neurosite.quality.summary import CohortSummary
from neurosite.support.text_formatting import format_subject_count, join_words

MAX_LISTED_REASONS = 12  # besides those of the criteria
OTHER_REASONS = "other reasons"
# Prefixes of the reasons that precede every criterion, and of those that precede screening.
UNMATCHED_REASONS = ("no row in the table", "the row has no ID")
READER_REASONS = ("no ", "group ")
# The name of an unmatched file, and advice on options, are omitted from a reason.
REASON_DETAIL_PATTERN = re.compile(r"(?<=^no row in the table) for .*| \(see `\w+`\)$")


@dataclass(frozen=True)
class ExclusionStep:
    """The number of subjects that one step excluded, by reason, and any criterion that it tests."""

    counts: dict[str, int]
    criterion: Criterion | None = None


def format_criterion(criterion: Criterion) -> str:
    text = criterion.value
    if criterion.option == "abide_subset":
        is_rated = criterion.value == "quality-checked"
        text = "passed ABIDE's quality check" if is_rated else "a FILE_ID in ABIDE's table"
    elif criterion.option == "max_fd":
        text = f"mean framewise displacement (FD) under {criterion.value} mm"
    elif criterion.option == "min_volumes":
        text = f"at least {criterion.value} volumes"
    elif criterion.option == "max_missing":
        text = f"at most {100 * float(criterion.value):g}% of regions missing"
    return text + (f" (only in {join_words(criterion.cohorts)})" if criterion.cohorts else "")


def list_exclusion_steps(
    criteria: Sequence[Criterion], exclusions: Sequence[Exclusion]
) -> list[ExclusionStep]:
    """Return a step for each criterion and for each other reason, in the order applied.

    `exclusions` is in that order, except that the reader tests one subject at a time: for ABIDE's
    subset, then for a scan, then for each `where` condition.
    """
    reasons = [REASON_DETAIL_PATTERN.sub("", exclusion.reason) for exclusion in exclusions]
    counts = Counter(reasons)
    first_indices = {reason: index for index, reason in reversed(list(enumerate(reasons)))}
    steps = []
    for criterion in criteria:
        names = dict.fromkeys(REASON_DETAIL_PATTERN.sub("", name) for name in criterion.reasons)
        steps.append(ExclusionStep({n: counts.pop(n) for n in names if n in counts}, criterion))
    listed = dict(counts.most_common(MAX_LISTED_REASONS))

    def is_applied_after(step: ExclusionStep, reason: str) -> bool:
        option = step.criterion and step.criterion.option
        if option and reason.startswith(UNMATCHED_REASONS):
            return True
        if option and (reason == NO_SCAN or reason.startswith(f"{NO_SCAN} in ")):
            return option != "abide_subset"
        if not step.counts:
            return option not in ("abide_subset", "where") and reason.startswith(READER_REASONS)
        return min(first_indices[name] for name in step.counts) > first_indices[reason]

    for reason in filter(listed.__contains__, counts):
        index = next((i for i, s in enumerate(steps) if is_applied_after(s, reason)), len(steps))
        steps.insert(index, ExclusionStep({reason: counts[reason]}))
    if remainder := counts.total() - sum(listed.values()):
        steps.append(ExclusionStep({OTHER_REASONS: remainder}))
    return steps


def format_order_note(cohort: CohortSummary) -> str:
    """Return the sentences that state how the steps are ordered and counted."""
    note = "Each participant is counted under the first reason that applied."
    if not cohort.characteristics:
        return f"{note} This result did not record its inclusion criteria or their order."
    return note + " Counts are summed over the pooled cohorts." * (len(cohort.pooled_cohorts) > 1)


def format_selection_methods(cohort: CohortSummary, exclusions: Sequence[Exclusion]) -> str:
    """Return the sentences of the Methods section that give every criterion and exclusion."""
    sentences = []
    if criteria := "; ".join(map(format_criterion, cohort.criteria)):
        is_plural = len(cohort.criteria) > 1
        opening = "criteria, in the order applied, were" if is_plural else "criterion was"
        sentences.append(f"The inclusion {opening}: {criteria}.")
    if cohort.views and cohort.characteristics:  # earlier releases may have had other limits
        has_series = any(view.kind == "series" for view in cohort.views)
        sentences.append(
            f"A scan was unusable if more than {MAX_MISSING_FRACTION:.0%} of its regions were flat "
            f"or missing{f', or if it had fewer than {MIN_VOLUMES} volumes' * has_series}."
        )
    if not exclusions:
        sentences.append("No participant was excluded.")
    else:
        reasons = "; ".join(
            f"{reason} (n = {count:,})"
            for step in list_exclusion_steps(cohort.criteria, exclusions)
            for reason, count in step.counts.items()
        )
        sentences += [
            f"Of {format_subject_count(cohort.people + len(exclusions))} identified, we excluded "
            f"{len(exclusions):,}: {reasons}.",
            format_order_note(cohort),
        ]
    return " ".join(sentences)
