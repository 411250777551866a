"""Joining tables of measures and predictors to a cohort."""

import numpy as np
import pandas as pd
import pytest
from helpers import make_small_cohort, write_cohort

import neurosite as ns

IDS = ["sub-01", "sub-02", "sub-03", "sub-04"]
SUBJECTS = pd.DataFrame(
    {
        "participant_id": IDS,
        "diagnosis": ["autism", "control"] * 2,
        "site": "A",
        "age": [8, 9, None, 11],
        "hand": ["L", "R", "R", ""],
        "scan_name": ["anna", "bert", "cleo", "dirk"],
    }
)


@pytest.fixture
def read(tmp_path):
    def read(*texts, participants=SUBJECTS, **options):
        for number, text in enumerate(texts):
            (tmp_path / f"table{number}.csv").write_text(text)
        cohort = ns.load_cohort(features=tmp_path, participants=participants, **options)
        return cohort, cohort.tables[tmp_path.name].set_axis(cohort.subjects)

    return read


def format_table(header="subject", ids=IDS, values=(1.5, 2.5, 3.5, 4.5), column="volume"):
    rows = [f"{a}\t{b}" for a, b in zip(ids, values, strict=False)]
    return "\n".join([f"{header}\t{column}", *reversed(rows), ""])


@pytest.mark.parametrize(
    "text",
    [
        format_table(),
        format_table("lh.aparc.a2009s.thickness", [1, 2, 3, 4]),
        format_table("Measure:volume", [f"{subject}_ses-1_T1w" for subject in IDS]),
        format_table("volume", [1.5, 2.5, 3.5, 4.5], IDS, "Measure:volume"),
        format_table("name", SUBJECTS["scan_name"]),
        format_table(values=["1,5", "2,5", "3,5", "4,5"]).replace("\t", ";"),
        format_table(ids=IDS * 2, values=[1.5, 2.5, 3.5, 4.5] * 2),
    ],
)
def test_join_measures_on_id(read, text):
    assert read(text)[1].to_dict("list") == {"volume": [1.5, 2.5, 3.5, 4.5]}


def test_manifest_lists_subjects_without_scan_or_measures(tmp_path):
    data = write_cohort(make_small_cohort(people=8), tmp_path / "data")
    ids = sorted(path.stem for path in data.glob("sub-*"))
    for subject in ids[:2]:
        (data / f"{subject}.tsv").unlink()
    measures = pd.DataFrame({"subject": [*ids[1:], "sub-099"], "volume": np.sqrt(range(2, 10))})
    loaded = ns.load_cohort(data, features=measures, keep_incomplete=True, cache=False)
    assert loaded.subjects.tolist() == ids[1:]
    assert loaded.manifest.subjects_without_data == {ids[0], "sub-099"}


def test_join_measures_from_directory(read):
    halves = format_table(ids=IDS[:2]), format_table(ids=IDS[2:], values=[3.5, 4.5])
    _, measures = read(
        *halves, format_table(), format_table(values=[9, 8, 7, 6]), format_table(column="area")
    )
    assert list(measures) == ["volume", "volume (table3)", "area"]
    assert measures["volume"].tolist() == [1.5, 2.5, 3.5, 4.5]


def test_join_measures_skips_labels_phenotypes_and_index(read):
    frame = SUBJECTS.assign(volume=[1, 2, 3, 4], dx=[1, 0, 1, 0], iq=99, dose=[4, 2, 3, 1])
    cohort, measures = read(frame.to_csv(), participants=frame.drop(columns="dx"), confound="dose")
    assert list(measures) == ["volume"]
    assert "age" in cohort.notes[-1]


def test_join_measures_records_exclusions(read):
    cohort, measures = read(
        format_table(ids=[*IDS[:3], "sub-09"]), format_table(column="a", values=[1, "NA", -9999])
    )
    assert measures["a"].isna().tolist() == [False, True, True]
    assert {entry.subject: entry.reason for entry in cohort.exclusions} == {
        "sub-04": "no measures",
        "sub-09": "not in the table of participants",
    }


def test_join_measures_with_partially_equal_ids(read):
    subjects = SUBJECTS.assign(participant_id=[f"NYU_5000{n}" for n in range(4)])
    ids = ["NYU_50000", "NYU_50001", "50002", "UCLA_50003"]
    assert read(format_table(ids=ids), participants=subjects)[1].index.tolist() == [
        *ids[:2],
        "NYU_50002",
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            format_table("row", [1, 2, 3, 4]),
            "Cannot tell which column of .*table0.csv holds the IDs",
        ),
        (format_table(ids="wxyz"), "No ID in .*table0.csv"),
        (format_table(ids=[*IDS[:3], "sub-01"]), "different rows for one participant, sub-01"),
        (format_table(values=[1, 2, "3 mm", 4]), "'volume' of .* holds '3 mm' for sub-03"),
        (format_table(values=[1, 2, "inf", 4]), "holds 'inf'"),
        (format_table(values=[987, "1,234", "1,100", 950]), "separator of thousands"),
        (format_table(column="age"), "has no measures"),
        ("subject,volume\n", "has no rows"),
    ],
)
def test_join_measures_refuses_ambiguous_table(read, text, message):
    with pytest.raises(ns.NeurositeError, match=message):
        read(text)


def test_join_measures_with_copy_of_label():
    subjects = pd.DataFrame({"subject": range(30), "diagnosis": ["autism", "control"] * 15})
    volumes = np.random.default_rng(0).normal(size=30)
    measures = subjects[["subject"]].assign(volume=volumes, code=[2, 1] * 15)
    cohort = ns.load_cohort(features=measures, participants=subjects)
    assert list(cohort.tables["measures"]) == ["volume"]
    with pytest.raises(ns.NeurositeError, match="code repeats the outcome"):
        ns.load_cohort(features=measures, participants=subjects, feature_columns="*")


def test_predictor_numeric_and_categorical(read):
    cohort, _ = read(format_table(), predictor=["age", "hand"])
    phenotypes = cohort.measures[-1]
    assert phenotypes.feature_names == ["age", "hand=L", "hand=R"]
    expected = [[8, 1, 0], [9, 0, 1], [np.nan, 0, 1], [11, np.nan, np.nan]]
    np.testing.assert_array_equal(cohort.values(phenotypes), expected)


@pytest.mark.parametrize("column", ["diagnosis", "participant_id", "site", "height"])
def test_predictor_refuses_invalid_column(read, column):
    with pytest.raises(ns.NeurositeError, match="`predictor`"):
        read(format_table(), predictor=column)


def test_duplicate_measures_share_group():
    measures = pd.DataFrame(np.random.default_rng(0).normal(size=(3, 12))[[0, 1, 2, 0]])
    cohort = ns.load_cohort(features=measures.add_prefix("m").assign(id=IDS), participants=SUBJECTS)
    assert cohort.people["group"].tolist() == [0, 1, 2, 0]
