"""Tests of table 1, against pandas and SciPy on the participants' values."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import neurosite as ns
from neurosite.analyses.cohorts.characteristics import build_characteristics_blocks
from neurosite.quality.screening import screen
from neurosite.quality.summary import summarize_cohort
from neurosite.report.outputs import ReportFiles
from neurosite.support.files import parse_csv

RELEASED = Path(__file__).parents[2] / "released"
SUBJECT_COUNT = 90
SCANS = np.random.default_rng(0).normal(size=(SUBJECT_COUNT, 30, 5))


@pytest.fixture
def subjects():
    rng = np.random.default_rng(1)
    table = pd.DataFrame(
        {
            "site": ["lone", *rng.choice(["A", "=1+1"], SUBJECT_COUNT - 1)],
            "two": rng.choice(["control", "patient"], SUBJECT_COUNT),
            "three": rng.choice(["a", "b", "c"], SUBJECT_COUNT),
            "age": rng.uniform(8, 40, SUBJECT_COUNT).round(2),
            "sex": rng.choice(["female", "male"], SUBJECT_COUNT),
            "severity": rng.normal(size=SUBJECT_COUNT).round(3),
            "ados": rng.integers(0, 20, SUBJECT_COUNT).astype(float),
            "hand": rng.choice(["left", "right"], SUBJECT_COUNT),
        }
    )
    table.loc[3:9, ["ados", "hand"]] = None
    return table


def build_table(summary, directory):
    outputs = ReportFiles()
    blocks = build_characteristics_blocks(summary.round_trip_json(), outputs)
    outputs.write(directory, b"")
    content = (directory / "tables/participants.csv").read_bytes()
    table = parse_csv(content, ["variable", "level", "site", "class"])
    return blocks, table.set_index(["variable", "level", "site", "class"]).sort_index()


@pytest.mark.parametrize(
    "options",
    [
        {"label_column": "two"},
        {"label_column": "three", "classes": ["a", "b", "c"]},
        {"target": "severity"},
    ],
)
def test_table_matches_pandas_and_scipy(subjects, options, tmp_path):
    cohort = screen(ns.cohort_from_arrays(SCANS, subjects, describe=["ados", "hand"], **options))
    blocks, table = build_table(summarize_cohort(cohort), tmp_path)
    classes = subjects[options["label_column"]] if cohort.classes else pd.Series("", subjects.index)
    for site, class_name in table.loc["participants", ""].index:
        rows = subjects[
            (subjects["site"].eq(site) | (not site)) & (classes.eq(class_name) | (not class_name))
        ]
        assert table.loc[("participants", "", site, class_name), "n"] == len(rows)
        for name in ["age", "ados", *(() if cohort.classes else ["severity"])]:
            expected = [*rows[name].agg(["count", "mean", "std", "min", "max"])]
            actual = table.loc[(name, "", site, class_name)]
            assert [*actual[["n", "mean", "sd", "min", "max", "missing"]]] == pytest.approx(
                [*expected, rows[name].isna().sum()], nan_ok=True
            )
        for name, level in [("sex", "male"), ("hand", "left")]:
            is_level = rows[name].dropna() == level
            actual = table.loc[(name, level, site, class_name), ["count", "percent"]]
            assert [*actual] == pytest.approx([is_level.sum(), 100 * is_level.mean()], nan_ok=True)

    overall = table.loc["ados", "", "", ""]
    by_site = [values.dropna() for _, values in subjects["ados"].groupby(subjects["site"])]
    assert overall["site_p"] == pytest.approx(stats.f_oneway(*by_site).pvalue)
    assert ("p, class" in blocks[0].header) == bool(cohort.classes)
    if cohort.classes:
        groups = [values.dropna() for _, values in subjects["ados"].groupby(classes)]
        is_binary = len(groups) == 2
        test = stats.ttest_ind(*groups, equal_var=False) if is_binary else stats.f_oneway(*groups)
        assert overall["class_p"] == pytest.approx(test.pvalue)
        test = stats.chi2_contingency(pd.crosstab(subjects["hand"], classes), correction=False)
        assert table.loc[("hand", "left", "", ""), "class_p"] == pytest.approx(test.pvalue)


def test_describe_does_not_change_predictions(subjects):
    plain, described = (
        ns.evaluate(
            ns.cohort_from_arrays(SCANS, subjects, label_column="two", describe=columns),
            "confounds",
            folds=2,
            unseen_sites=False,
            jobs=1,
        )
        for columns in [(), "ados"]
    )
    pd.testing.assert_frame_equal(plain.predictions, described.predictions)
    assert "ados" in described.run.cohort.characteristics.variables


@pytest.mark.parametrize(("column", "message"), [("adso", "adso"), ("note", "too many")])
def test_describe_rejects_unknown_column_and_free_text(subjects, column, message):
    subjects["note"] = [f"note {index}" for index in range(SUBJECT_COUNT)]
    with pytest.raises(ns.NeurositeError, match=message):
        ns.cohort_from_arrays(SCANS, subjects, label_column="two", describe=column)


@pytest.mark.parametrize("name", ["0.1.0/run", "0.3.0/multiclass", "0.3.0/continuous"])
def test_table_of_released_result_has_only_recorded_values(name, tmp_path):
    summary = ns.load_result(RELEASED / name).run.cohort
    blocks, table = build_table(summary, tmp_path)
    sizes = table.loc["participants", ""]["n"]
    assert sizes["", ""] == summary.people == sum(sizes[site, ""] for site in summary.sites)
    for site, record in summary.sites.items():
        assert table["mean"].get(("age", "", site, ""), np.nan) == pytest.approx(
            record.age, nan_ok=True
        )
    assert table[["min", "missing", "class_p", "site_p"]].isna().all(axis=None)
    assert "recorded only" in blocks[0].caption
