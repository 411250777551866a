"""Family columns, confound columns, and classes of several labels."""

import numpy as np
import pandas as pd
import pytest
from testing.writers import make_study

from neurosite.io.arrays import cohort_from_arrays
from neurosite.support.errors import NeurositeError

SERIES = make_study(subject_count=24).series


def build_cohort(columns, **settings):
    table = pd.DataFrame({"group": ["control", "patient"] * 12} | columns)
    return cohort_from_arrays(SERIES, table, **settings)


@pytest.mark.parametrize("name", ["Family_ID", "famid", "FID", "rel_family_id", "twin_pair_id"])
def test_family_column_detected_by_name(name):
    families = build_cohort({name: np.arange(24) // 2}).people["family"]
    assert families.tolist() == [str(index // 2) for index in range(24)]


@pytest.mark.parametrize("placeholder", [0, -9, "n/a", "none", None])
def test_family_column_with_placeholders(placeholder):
    cohort = build_cohort({"kin": [1, 1, 2, 2] + [placeholder] * 20}, family_column="kin")
    assert cohort.people["family"].tolist() == ["1", "1", "2", "2"] + [""] * 20


def test_family_column_ignores_family_history():
    assert set(build_cohort({}).people["family"]) == {""}
    assert set(build_cohort({"family": ["yes"] * 14 + ["no"] * 10}).people["family"]) == {""}


def test_confound_column_types():
    columns = {"BMI": ["21,5", "n/a"] * 12, "scanner": ["GE", "ge", ""] * 8, "Verbal_IQ": 100}
    names = ["bmi", "scanner", "verbal_iq", "volumes", "site"]
    cohort = build_cohort(columns | {"volumes": 3, "site": "A"}, confound=names)
    assert cohort.confounds == ("BMI", "scanner", "viq", "volumes (table)")
    np.testing.assert_equal(cohort.people["BMI"].tolist(), [21.5, np.nan] * 12)
    assert cohort.people["scanner"].tolist() == ["GE", "GE", ""] * 8


@pytest.mark.parametrize(
    ("name", "message"), [("group", "holds the labels"), ("bmi", "no column"), ("dose", "'<5'")]
)
def test_confound_with_invalid_column(name, message):
    with pytest.raises(NeurositeError, match=message):
        build_cohort({"dose": [*range(23), "<5"]}, confound=name)


@pytest.mark.parametrize(
    ("values", "settings", "classes"),
    [
        ([0, 1, 2], {"positive": "1,2"}, ("group=0", "group=1,2")),
        ([2, 1, 0], {"positive": "1,0"}, ("group=2", "group=1,0")),
        ([0, 1, 2], {"positive": [1, 2.0], "negative": 0}, ("group=0", "group=1,2")),
        (["TD", "ASD, mild", "ASD"], {"positive": "ASD, mild,ASD"}, ("TD", "ASD, mild or ASD")),
        ([0, 1, 2], {"positive": "1, 2", "class_names": "well,ill"}, ("well", "ill")),
    ],
)
def test_positive_with_several_labels(values, settings, classes):
    cohort = build_cohort({"group": values * 8}, **settings)
    assert (cohort.classes, cohort.labels.tolist()) == (classes, [0, 1, 1] * 8)
