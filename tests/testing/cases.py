"""Write small cohorts to the working directory, and assert that they are read as written."""

import ast
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import neurosite as ns

SUBJECT_COUNT, REGION_COUNT = 20, 12
REGION_NAMES = [f"Area_{letter}" for letter in "abcdefghijkl"]
IDS = [f"{number:02}" for number in range(1, SUBJECT_COUNT + 1)]
UPPER, LOWER = np.triu_indices(REGION_COUNT, 1), np.tril_indices(REGION_COUNT, -1)
in_empty_directory = pytest.mark.usefixtures("empty_directory")


def make_series(
    subject_index: int, volumes: int | None = None, regions: int = REGION_COUNT
) -> np.ndarray:
    rng = np.random.default_rng(subject_index)
    series = rng.normal(size=(volumes or 60 + subject_index % 5, regions))
    series[:, 1] += 2 * series[:, 0] * (subject_index % 2)
    return series


def make_matrix(subject_index: int, volumes: int | None = None) -> np.ndarray:
    return np.corrcoef(make_series(subject_index, volumes).T)


def to_fisher_z(correlations: np.ndarray, diagonal: float) -> np.ndarray:
    values = np.arctanh(correlations * (1 - np.eye(len(correlations))))
    np.fill_diagonal(values, diagonal)
    return values


def prepare_path(name: str) -> Path:
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    return Path(name)


def write_values(name: str, values: object, header: list[str] | None = None) -> None:
    separator = "\t" if ".tsv" in name else " " if name.endswith(".txt") else ","
    frame = pd.DataFrame(values, columns=header)
    frame.to_csv(
        prepare_path(name), sep=separator, index=False, header=header is not None, na_rep="n/a"
    )


def make_subject_table(ids: list = IDS, **columns: object) -> pd.DataFrame:
    """Return a subject table in which the subjects at odd indices are patients."""
    groups = [("control", "patient")[index % 2] for index in range(len(ids))]
    return pd.DataFrame({"subject": ids, "group": groups, **columns})


def write_subject_table(ids: list = IDS, **columns: object) -> None:
    make_subject_table(ids, **columns).to_csv(prepare_path("d/participants.csv"), index=False)


def write_scans(pattern, ids=IDS):
    for index, subject in enumerate(ids):
        write_values(pattern.format(subject), make_series(index), REGION_NAMES)


def make_expected_matrices(ids, volumes=None):
    return {str(subject): make_matrix(index, volumes) for index, subject in enumerate(ids)}


def to_cell_array(items):
    array = np.empty((1, len(items)), object)
    for index, item in enumerate(items):
        array[0, index] = item
    return array


def assert_read(data="d", expected=None, **options):
    """Assert that `data` has the expected correlations by ID, with patients at odd indices."""
    expected = expected or make_expected_matrices(IDS)
    cohort = ns.load_cohort(data, jobs=1, cache=False, **options)
    assert sorted(cohort.subjects) == sorted(expected)
    edges = ns.feature_matrix(cohort, "svm")
    for subject, actual, label in zip(cohort.subjects, edges, cohort.labels, strict=True):
        expected_edges = expected[subject][np.triu_indices(len(expected[subject]), 1)]
        np.testing.assert_allclose(actual, expected_edges, atol=2e-3)
        assert label == list(expected).index(subject) % 2
    return cohort


def assert_refused(cause, data="d", **options):
    """Assert that reading `data` fails, and return the options that the message suggests."""
    with pytest.raises(ns.NeurositeError, match=cause) as caught:
        ns.load_cohort(data, jobs=1, cache=False, **options)
    return parse_suggestions(caught.value)


def parse_suggestions(error):
    pairs = re.findall(r"`(\w+)=('[^']*')`", str(error))
    return [{keyword: ast.literal_eval(value)} for keyword, value in pairs]
