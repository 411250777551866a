"""Tests of the order and counts of exclusions."""

import numpy as np
import pandas as pd

import neurosite as ns
from neurosite.analyses.cohorts.exclusion_flow import (
    MAX_LISTED_REASONS,
    format_selection_methods,
    list_exclusion_steps,
)
from neurosite.cohort.cohort import Exclusion
from neurosite.quality.summary import summarize_cohort


def test_steps_follow_order_applied_and_not_order_of_ids(tmp_path):
    table = pd.DataFrame(
        {"subject": [f"sub-{index:02}" for index in range(16)], "group": ["control", "patient"] * 8}
    ).assign(age=10.0, fiq=100.0, mean_fd=0.1)
    table.loc[0, "mean_fd"] = 0.9
    table.loc[1, "group"] = None
    table.loc[[2, 3], "fiq"] = 60
    table.loc[[3, 4, 5], "age"] = [40, np.nan, 40]
    table.to_csv(tmp_path / "participants.csv", index=False)
    rng = np.random.default_rng(0)
    for subject in [*table["subject"].drop(5), "sub-98", "sub-99"]:
        np.savetxt(tmp_path / f"{subject}.txt", rng.normal(size=(40, 5)))
    criteria = {"where": ["age<18", "fiq>70"], "max_fd": 0.2, "min_volumes": 20}
    cohort = ns.load_cohort(tmp_path, orientation="time-by-region", jobs=1, cache=False, **criteria)
    assert [step.counts for step in list_exclusion_steps(cohort.criteria, cohort.exclusions)] == [
        {"no row in the table": 2},
        {"no scan": 1},
        {"not age<18": 1, "age unknown": 1},
        {"not fiq>70": 1},
        {"no label": 1},
        {"mean FD not under 0.2 mm": 1},
        {},
    ]
    text = format_selection_methods(summarize_cohort(cohort), cohort.exclusions)
    assert "age<18; fiq>70; mean framewise displacement (FD) under 0.2 mm; at least 20 vol" in text
    assert "Of 18 participants identified, we excluded 8: no row in the table (n = 2); no" in text


def test_steps_combine_rare_reasons_without_losing_subjects():
    exclusions = [Exclusion(str(index), f"reason {index}") for index in range(30)]
    steps = list_exclusion_steps((), exclusions)
    assert len(steps) == MAX_LISTED_REASONS + 1
    assert steps[0].counts == {"reason 0": 1}
    assert sum(sum(step.counts.values()) for step in steps) == 30
