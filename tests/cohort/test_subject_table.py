"""Numbers, units, codes and missing values, as `SubjectTable` parses them."""

import numpy as np
import pandas as pd
import pytest

from neurosite.cohort.cell_parsing import find_sentinels
from neurosite.cohort.subject_table import Codebook, ColumnSpec, SubjectTable
from neurosite.io.column_names import infer_covariate_kind
from neurosite.io.subjects.codebook import find_unit_in_name
from neurosite.support.errors import NeurositeError


def build_table(cells, other="", spec=None, **codebook):
    frame = pd.DataFrame({"x": cells, "other": other})
    return SubjectTable(frame, "t.csv", Codebook({"x": spec} if spec else {}, **codebook))


@pytest.mark.parametrize(
    ("cells", "settings", "expected"),
    [
        (["970", "980", "990", "1,010"], {}, [970, 980, 990, 1010]),
        (["970", "980", "990", "1.010"], {}, [970, 980, 990, 1010]),
        (["1,234,567", "7,444"], {}, [1234567, 7444]),
        (["1.234,5", "7.444"], {}, [1234.5, 7444]),
        (["1 234,5", "1\u202f000", "2'500"], {}, [1234.5, 1000, 2500]),
        (["2,5", "2,345", "0,125"], {}, [2.5, 2.345, 0.125]),
        (["2.5", "3,5", "2.345"], {}, [2.5, 3.5, 2.345]),
        (["2.345", "2.456"], {"other": "1,2"}, [2.345, 2.456]),
        (["2.345", "2.456"], {"other": "0.5", "has_semicolons": True}, [2.345, 2.456]),
        (["2,345", "2,456"], {"has_semicolons": True}, [2.345, 2.456]),
        (["2,345", "2,456"], {"other": "0,5"}, [2.345, 2.456]),
        (["2,345", "2,456"], {"other": "0.5"}, [2345, 2456]),
        (["2.345", "2.456"], {"other": "0,5", "has_semicolons": True}, [2345, 2456]),
        (["\u22121.5", "+2", "1e3", "2,5E-1", ".5"], {}, [-1.5, 2, 1000, 0.25, 0.5]),
        (["3 mm", "4mm", "n/a"], {}, [3, 4, np.nan]),
        (["45%", "50.5 %"], {}, [45, 50.5]),
        (["70", "88", "89+"], {}, [70, 88, 89]),
        (["1", "NA", "-9999.0", "-9999.000", ""], {}, [1, *[np.nan] * 4]),
        (["1", "-999.000", "x"], {"missing_values": ("-999", "X")}, [1, np.nan, np.nan]),
        (["24", "3 y", "89+ years"], {"spec": ColumnSpec(time_unit="month")}, [2, 3, 89]),
        (["1", "2", "999"], {"spec": ColumnSpec({"999": "999"})}, [1, 2, 999]),
        (["1", "2", "9"], {"spec": ColumnSpec({"9": "not assessed"})}, [1, 2, np.nan]),
        (["1", "2", "999"], {"spec": ColumnSpec({"999": "too tired"})}, [1, 2, np.nan]),
        (["1", "2", "<1"], {"spec": ColumnSpec({"<1": "0.5"})}, [1, 2, 0.5]),
        (["1", "2", "3"], {"spec": ColumnSpec({"1": "mild", "3": "severe"})}, [1, 2, 3]),
    ],
)
def test_column_and_bulk_parsers_agree(cells, settings, expected):
    table = build_table(cells, **settings)
    np.testing.assert_array_equal(table.get_column("x").get_numbers("a test"), expected)
    np.testing.assert_array_equal(table.parse_measures(["other", "x"])[0][:, 1], expected)


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["1,234", "2,345"], "'1,234', whose mark"),
        (["850", "1.119", "1.243"], "'1.119', whose mark"),
        (["2.345", "2.456", "999"], "999, far outside"),
        (["1 cm", "2 mm"], "in one unit"),
        (["3+", "4", "5"], "'3\\+'"),
        (["1,23,4", "5"], "'1,23,4'"),
        (["1_000", "5"], "'1_000'"),
        (["1e99", "5"], "'1e99'"),
        (["40", "57", "-999"], "`missing_value='-999'`"),
        (["40", "57", "999.0"], "`codes='x=999:999'`"),
        (["40.5", "57", "999.9"], "999.9, far outside"),
        (["200", "2000", "-999"], "-999, far outside"),
        (["1", "2\ufffd"], "not UTF-8"),
    ],
)
def test_get_numbers_refuses_unreadable_cells(cells, message):
    table = build_table(cells)
    for column in (table.get_column("x"), table.parse_measures(["x"])[1]["x"]):
        with pytest.raises(NeurositeError, match=message):
            column.get_numbers("a test")


@pytest.mark.parametrize(
    "values", [[-1, 0, 1], [-1, 1], [-1, 0.9, 1], [850, 860, 999], [800, 999, 1200], [-20, -9, 30]]
)
def test_find_sentinels_accepts_values_within_range(values):
    assert find_sentinels(np.array(values, dtype=float)) == []


def test_find_category_by_code_meaning_or_description():
    spec = ColumnSpec({"1": "Autism", "2": "autism"}, {"td": "typical development"})
    column = build_table(["1.0", "2", "TD", ""], spec=spec).get_column("x")
    assert column.categories == ["Autism", "Autism", "TD", ""]
    categories = map(column.find_category, ["1", "AUTISM", "Typical development", "3"])
    assert list(categories) == ["Autism", "Autism", "TD", None]


def test_find_unit_in_name():
    units = {
        "AgeMonths": "month",
        "age (weeks)": "week",
        "ageindays": "day",
        "scan_age_mo": "month",
    }
    units |= dict.fromkeys(["age_last_birthday", "age_scan_day", "age_at_6_months", "age_day1"])
    assert {name: find_unit_in_name(name) for name in units} == units


def test_infer_covariate_kind():
    kinds = {"WISC_FSIQ": "IQ", "interview_age": "age", "AgeAtScan": "age", "meanFD": "motion"}
    kinds |= dict.fromkeys(["average_fa", "percentage", "FD_left_cst", "oblique", "image_snr"])
    assert {name: infer_covariate_kind(name) for name in kinds} == kinds
