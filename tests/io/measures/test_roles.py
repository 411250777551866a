"""The roles of the columns of `features`, in each layout and for a saved model."""

from copy import copy
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from testing.cases import in_empty_directory, prepare_path

import neurosite as ns
from neurosite.analyses.new_cohort.alignment import align_tables
from neurosite.io.options import ReadOptions
from neurosite.io.reading import read_cohort

pytestmark = in_empty_directory
PARCELS = ["bankssts", "cuneus", "insula", "lingual", "precuneus"]


def build_subjects(count=40, seed=0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "subject": [f"sub-{index:03}" for index in range(count)],
            "group": np.resize(["control", "patient"], count),
            "site": rng.choice(["A", "B", "C"], count),
            "age": rng.uniform(8, 30, count).round(2),
            "bmi": rng.normal(22, 3, count).round(1),
            "scanner": rng.choice(["GE", "Siemens", "Philips"], count),
        }
    )


SUBJECTS = build_subjects()
IS_PATIENT = SUBJECTS["group"] == "patient"


def build_measures(names=tuple(f"m{index}" for index in range(5)), subjects=SUBJECTS):
    values = np.random.default_rng(1).normal(2.5, 0.2, (len(subjects), len(names))).round(3)
    return pd.DataFrame(values, subjects["subject"], list(names))


def build_thickness():
    return build_measures([f"lh_{parcel}_thickness" for parcel in PARCELS])


def read_features(features, participants=SUBJECTS, **options):
    return read_cohort((), ReadOptions(participants=participants, features=features, **options))


def get_table(cohort):
    (table,) = cohort.tables.values()
    return table.set_axis(pd.Index(cohort.subjects.tolist(), name="subject"))


DERIVED = {
    "bins": np.digitize(SUBJECTS["age"], [12, 16, 20, 24]),
    "bin midpoints": SUBJECTS["age"] // 4 * 4 + 2.5,
    "rounded": SUBJECTS["age"].round(),
    "days": (SUBJECTS["age"] * 365.25).round(),
    "logarithm": np.log(SUBJECTS["age"]).round(3),
    "centred square": (SUBJECTS["age"] - 19) ** 2,
    "with gaps": (2 * SUBJECTS["age"]).where(IS_PATIENT),
    "site code": SUBJECTS["site"].factorize()[0],
    "site mean": SUBJECTS.groupby("site")["bmi"].transform("mean"),
    "scanner mean": SUBJECTS.groupby("scanner")["bmi"].transform("mean"),
    "cell mean": SUBJECTS.groupby(["site", "group"])["bmi"].transform("mean"),
    "indicator": IS_PATIENT * 1,
    "noisy indicator": IS_PATIENT + np.random.default_rng(2).normal(0, 0.01, len(SUBJECTS)),
    "sum": SUBJECTS["age"] + 5 * IS_PATIENT,
    "standardised by site": SUBJECTS["age"] / SUBJECTS.groupby("site")["age"].transform("std"),
    "interaction": SUBJECTS["age"] * np.where(IS_PATIENT, 1, -1),
    "unused column": (SUBJECTS["bmi"] - 22) / 3,
    "unrelated codes": np.random.default_rng(3).integers(1, 5, len(SUBJECTS)),
    "patients only": np.where(IS_PATIENT, np.random.default_rng(5).normal(9, 2, 40), np.nan),
    "zero for controls": np.where(IS_PATIENT, np.random.default_rng(5).normal(9, 2, 40), 0),
    "row numbers": np.arange(len(SUBJECTS)),
    "constant": np.ones(len(SUBJECTS)),
}


@pytest.mark.parametrize("kind", DERIVED)
def test_derived_column_is_not_brain(kind):
    cohort = read_features(build_measures().assign(extra=np.asarray(DERIVED[kind])))
    assert cohort.manifest.get_columns("brain") == list(get_table(cohort)) == list(build_measures())
    assert "extra (" in cohort.notes[-1]


@pytest.mark.parametrize("count", [12, 20, 200])
def test_correlated_measures_are_brain(count):
    subjects, rng = build_subjects(count), np.random.default_rng(count)
    noise = rng.normal(size=(count, 300))
    effects = [
        subjects["age"] / 4,
        4.0 * (subjects["group"] == "patient"),
        subjects["site"].factorize()[0] * 4,
    ]
    values = noise + np.tile(np.column_stack(effects), 100)
    measures = pd.DataFrame(values.round(2), subjects["subject"]).add_prefix("m")
    measures["count"] = rng.integers(500, 900, count)
    assert list(get_table(read_features(measures, subjects))) == list(measures)


def test_indicators_of_three_classes_are_not_brain():
    indicators = pd.get_dummies(SUBJECTS["scanner"], dtype=int).set_axis(SUBJECTS["subject"])
    measures = build_measures().join(indicators)
    cohort = read_features(measures, label_column="scanner", classes="GE,Siemens,Philips")
    assert list(get_table(cohort)) == list(build_measures())


def test_measures_inside_subject_table_are_brain():
    table = SUBJECTS[["subject", "group", "age"]].join(build_measures(), on="subject")
    table["years"] = table["age"].round()
    for participants in (table, None):
        assert list(get_table(read_features(table, participants))) == list(build_measures())


def test_feature_columns_and_tool_names_override_evidence():
    measures = build_measures().assign(**{"5th-Ventricle": 0, "lesions": IS_PATIENT.index % 3})
    assert list(get_table(read_features(measures)))[-2:] == ["m4", "5th-Ventricle"]
    assert list(get_table(read_features(measures, feature_columns=["M[01]", "les*"]))) == [
        "m0",
        "m1",
        "lesions",
    ]
    with pytest.raises(ns.NeurositeError, match="matches no column"):
        read_features(measures, feature_columns=["m*", "lh_*"])


def test_sentinel_is_refused_only_in_measure():
    measures = build_measures()
    measures.iloc[3, 0] = -999
    with pytest.raises(ns.NeurositeError, match=r"'m0' .* holds -999"):
        read_features(measures)
    assert get_table(read_features(measures, missing_value=-999))["m0"].count() == len(SUBJECTS) - 1
    assert (
        get_table(read_features(measures, codes="m0=-999:n/a"))["m0"].count() == len(SUBJECTS) - 1
    )
    assert list(get_table(read_features(measures, feature_columns="m1"))) == ["m1"]


def test_id_column_with_unlisted_name():
    measures = build_measures().reset_index()
    measures.rename(columns={"subject": "study_id"}).to_csv("a.csv")
    assert get_table(read_features("a.csv")).shape == (40, 5)
    measures.rename(columns={"subject": "code"}).to_csv("a.csv")
    with pytest.raises(ns.NeurositeError, match="`subject_column`"):
        read_features("a.csv")
    SUBJECTS.to_csv("participants.csv", index=False)
    assert get_table(read_features("a.csv", None, subject_column="code")).shape == (40, 5)
    with pytest.raises(ns.NeurositeError, match="`subject_column`"):
        read_features(measures, "participants.csv", subject_column="cod")
    measures.drop(columns="subject").to_csv("a.csv", header=False, index=False)
    with pytest.raises(ns.NeurositeError, match="has no header"):
        read_features("a.csv")


def melt(table):
    return table.reset_index().melt("subject", var_name="name").sample(frac=1, random_state=0)


LAYOUTS = {
    "freesurfer": lambda table: table.rename_axis("lh.aparc.thickness").reset_index(),
    "transposed": lambda table: table.T.rename_axis("lh.aparc.thickness").reset_index(),
    "long": melt,
    "long with keys": lambda table: (
        melt(table)
        .assign(
            region=lambda t: t["name"].str.split("_").str[1],
            hemi="lh",
            thickness=lambda t: t["value"],
        )
        .drop(columns=["name", "value"])
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_read_measures_layouts(layout):
    expected = build_thickness()
    written = expected.copy()
    written.iloc[3, 2], expected.iloc[3, 2] = 0, np.nan  # an absent parcel
    LAYOUTS[layout](written).to_csv("lh.table", sep="\t", index=False)
    pd.testing.assert_frame_equal(get_table(read_features("lh.table")).sort_index(axis=1), expected)


def test_transposed_table_without_tool_names():
    expected = build_measures()
    pd.testing.assert_frame_equal(get_table(read_features(expected.T.rename_axis("roi"))), expected)


def test_where_selects_visit_of_measures():
    expected = build_measures()
    visits = pd.concat([(expected + 1).assign(session="ses-1"), expected.assign(session="ses-2")])
    long = visits.reset_index().melt(["subject", "session"], var_name="region")
    for measures in (visits, long, visits.rename(columns={"session": "condition"})):
        with pytest.raises(ns.NeurositeError, match="different rows for one participant"):
            read_features(measures)
    for measures in (visits, long):
        cohort = read_features(measures, SUBJECTS.assign(session=2), where="session=2")
        pd.testing.assert_frame_equal(get_table(cohort), expected)


def test_directory_of_two_freesurfer_versions():
    expected = build_measures(["Left-Thalamus-Proper", "Left-Caudate"]).rename_axis(
        "Measure:volume"
    )
    expected[:20].to_csv(prepare_path("stats/v6.table"), sep="\t")
    expected[20:].rename(columns={"Left-Thalamus-Proper": "Left-Thalamus"}).to_csv(
        "stats/v7", sep="\t"
    )
    prepare_path("stats/recon.log").write_text("done\n")
    pd.testing.assert_frame_equal(
        get_table(read_features("stats")), expected.rename_axis("subject")
    )


@pytest.fixture(scope="module")
def measures():
    measures = build_thickness().join(build_measures(["Left-Thalamus-Proper"]))
    return measures.assign(bins=DERIVED["bins"])


@pytest.fixture(scope="module")
def model(measures):
    return ns.train(ns.screen(read_features(measures, feature_columns="*")), jobs=1)


def test_predict_with_renamed_measures(model, measures):
    expected = model.predict(features=measures)["probability"]
    renamed = measures.rename(columns={"Left-Thalamus-Proper": "Left-Thalamus"})
    for actual in (model.predict(features=renamed), model.predict(read_features(renamed))):
        np.testing.assert_allclose(actual["probability"], expected)
    assert model.predict(features=renamed[:1])["probability"][0] == pytest.approx(expected[0])


@pytest.mark.parametrize("masks_absent", [True, False])
def test_align_tables_masks_absent_as_in_training(model, measures, masks_absent):
    tables = (replace(model.card.tables[0], masks_absent=masks_absent),)
    model = copy(model)
    object.__setattr__(model, "card", replace(model.card, tables=tables))
    cohort = align_tables(read_features(measures.assign(lh_cuneus_thickness=0.0)), model)
    np.testing.assert_array_equal(cohort.values(tables[0])[:, 1], np.nan if masks_absent else 0)


@pytest.mark.parametrize("name", ["ADOS_TOTAL", "srsRaw", "MoCA", "PANSS pos", "scan_date", "tSNR"])
@pytest.mark.parametrize("is_in_subject_table", [False, True])
def test_continuous_column_with_non_brain_name_is_not_brain(name, is_in_subject_table):
    scores = np.random.default_rng(4).normal(50, 9, len(SUBJECTS)) + 20 * IS_PATIENT.to_numpy()
    measures = build_measures().assign(**{name: scores})
    participants = SUBJECTS.join(measures, on="subject") if is_in_subject_table else SUBJECTS
    assert list(get_table(read_features(measures, participants))) == list(build_measures())
    assert name in get_table(read_features(measures, participants, feature_columns="*"))


def test_subject_table_with_tool_names():
    table = SUBJECTS[["subject", "group"]].join(build_thickness(), on="subject")
    table["questionnaire"] = np.random.default_rng(4).normal(50, 9, len(table)) + 20 * IS_PATIENT
    for participants in (table, None):
        assert list(get_table(read_features(table, participants))) == list(build_thickness())


def test_row_index_of_long_table_is_not_a_measure():
    measures = build_measures()
    measures.reset_index().melt("subject", var_name="region").to_csv("long.csv")
    pd.testing.assert_frame_equal(
        get_table(read_features("long.csv")), measures, check_index_type=False
    )
