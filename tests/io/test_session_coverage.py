"""`min_volumes` and `max_missing` apply to each session."""

import numpy as np
import pandas as pd
import pytest
from testing.cases import (
    IDS,
    REGION_NAMES,
    assert_read,
    in_empty_directory,
    make_expected_matrices,
    make_series,
    write_subject_table,
    write_values,
)

import neurosite as ns

pytestmark = in_empty_directory


def write_first_sessions(transform=lambda series: series):
    for index, subject in enumerate(IDS):
        write_values(f"d/{subject}_ses-1.csv", transform(make_series(index)), REGION_NAMES)


def test_min_volumes_drops_a_short_session_and_its_row():
    write_subject_table()
    rows = pd.read_csv("d/participants.csv", dtype=str).assign(session=1, age=10)
    pd.concat([rows, rows[:1].assign(session=2, age=20)]).to_csv("d/participants.csv", index=False)
    write_first_sessions()
    write_values(f"d/{IDS[0]}_ses-2.csv", make_series(99, 30), REGION_NAMES)
    cohort = assert_read(min_volumes=50)
    assert cohort.people["age"].iloc[0] == 10
    assert any("Sessions that fail" in note for note in cohort.notes)


@pytest.mark.parametrize(("entity", "is_retained"), [("ses", False), ("ses-1_run", True)])
def test_min_volumes_adds_runs_but_not_sessions(entity, is_retained):
    write_subject_table()
    for index, subject in enumerate(IDS):
        write_values(
            f"d/{subject}_{entity}-1.csv", make_series(index, None if index else 30), REGION_NAMES
        )
    write_values(f"d/{IDS[0]}_{entity}-2.csv", make_series(99, 30), REGION_NAMES)
    cohort = ns.load_cohort("d", min_volumes=50, jobs=1, cache=False)
    assert cohort.subjects.tolist() == (IDS if is_retained else IDS[1:])


@pytest.mark.parametrize("is_matrix", [False, True])
def test_max_missing_drops_an_incomplete_session(is_matrix):
    write_subject_table()
    transform = (lambda series: np.corrcoef(series.T)) if is_matrix else np.asarray
    write_first_sessions(transform)
    incomplete = transform(make_series(99))
    incomplete[:, :4] = 0
    if is_matrix:
        incomplete[:4] = 0
        np.fill_diagonal(incomplete, 1)
    write_values(f"d/{IDS[0]}_ses-2.csv", incomplete, REGION_NAMES)
    assert_read(expected=make_expected_matrices(IDS), max_missing=0.1)
