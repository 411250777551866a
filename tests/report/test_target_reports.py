"""Tests of the wording for each kind of target, and of the units of formatted metrics."""

import pandas as pd
import pytest

from neurosite.analyses.reproduction.page import format_study_table
from neurosite.analyses.reproduction.tables import VALUE_COLUMNS
from neurosite.analyses.sections.continuous import ContinuousReport
from neurosite.analyses.sections.registry import get_target_report
from neurosite.report.formatting import get_difference_formatter
from neurosite.targets import BinaryTarget, ContinuousTarget, MulticlassTarget


@pytest.mark.parametrize(
    ("target", "predicted", "expected"),
    [
        (
            BinaryTarget(("a", "b")),
            [0, 1, 1, None],
            "Classified 3 participants: 1 as a and 2 as b.",
        ),
        (MulticlassTarget(("a", "b", "c")), ["c"], "1 participant: 0 as a, 0 as b and 1 as c."),
        (ContinuousTarget("age"), [10.0, 15.0], "2 participants; the mean predicted age was 12.5."),
    ],
)
def test_format_predictions(target, predicted, expected):
    assert get_target_report(target).format_predictions(pd.Series(predicted)).endswith(expected)


def test_get_target_report_uses_nearest_registered_base():
    class CountTarget(ContinuousTarget):
        pass

    assert type(get_target_report(CountTarget("count"))) is ContinuousReport


@pytest.mark.parametrize(
    ("metric", "value", "expected"),
    [("auc", 0.012, "+0.012"), ("balanced_accuracy", -0.012, "−1.2%"), ("mae", 12.34, "+12.3")],
)
def test_difference_has_the_unit_of_its_metric(metric, value, expected):
    assert get_difference_formatter(metric)(value) == expected


def test_format_study_table_shows_auc_as_decimal():
    rows = [
        ["model", metric, 75.0, 70.0, 60.0, 80.0, float("nan")] for metric in ("auc", "accuracy")
    ]
    table = format_study_table(pd.DataFrame(rows, columns=["system", "metric", *VALUE_COLUMNS]))
    assert table.iloc[:, 2:].to_numpy().tolist() == [
        ["0.750", "0.700 (0.600 to 0.800)", "–"],
        ["75.0%", "70.0% (60.0% to 80.0%)", "–"],
    ]
