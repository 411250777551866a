"""Subject tables with codes, units, placeholders and visits, from the file to the cohort."""

import json

import numpy as np
import pandas as pd
import pytest
from testing.cases import (
    IDS,
    REGION_NAMES,
    SUBJECT_COUNT,
    in_empty_directory,
    make_series,
    make_subject_table,
    prepare_path,
    write_values,
)

import neurosite as ns
from neurosite.analyses.new_cohort.new_scans import DEFAULT_READ_OPTIONS, read_new_scans
from neurosite.io.options import ReadOptions
from neurosite.io.reading import read_cohort
from neurosite.quality.filters import Filters, filter_by_table

pytestmark = in_empty_directory
IS_PATIENT = np.arange(SUBJECT_COUNT) % 2
IS_MALE = np.arange(SUBJECT_COUNT) % 3 == 0


def write_and_read(table, sidecar=None, names=("{}.npy",), encoding="utf-8", **options):
    table.to_csv(prepare_path("d/participants.csv"), index=False, encoding=encoding)
    prepare_path("d/participants.json").write_text(json.dumps(sidecar or {}))
    for name in names:
        for index, subject in enumerate(IDS):
            np.save(prepare_path(f"d/{name.format(subject)}"), make_series(index))
    return read_cohort("d", ReadOptions(**options))


def count_runs(cohort):
    return {len(subject_scan.read()) for subject_scan in cohort.views[0].scans}


@pytest.mark.parametrize(
    ("column", "values"), [("Male", IS_MALE * 1), ("is_female", np.where(IS_MALE, "no", "yes"))]
)
def test_sex_as_indicator_column(column, values):
    cohort = write_and_read(
        make_subject_table(**{column: values}), phenotype_columns={"sex": column}
    )
    np.testing.assert_array_equal(cohort.people["sex"], IS_MALE)


@pytest.mark.parametrize(
    "options",
    [
        {"confound": "sex"},
        {"predictor": "sex"},
        {"where": "sex=F"},
        {"phenotype_columns": {"sex": "gender"}},
    ],
)
def test_requested_sex_with_undeclared_codes(options):
    table = make_subject_table(gender=2 - IS_MALE)
    with pytest.raises(ns.NeurositeError, match="`codes='gender=1:M,2:F'`"):
        write_and_read(table, **options)
    cohort = write_and_read(table, codes="sex=1:M,2:F", **options)
    np.testing.assert_array_equal(cohort.people["sex"], IS_MALE[cohort.subjects.astype(int) - 1])


@pytest.mark.parametrize("options", [{"confound": "fiq"}, {"predictor": "empty"}])
def test_requested_variable_missing_for_all(options):
    with pytest.raises(ns.NeurositeError, match="is missing for all 20 subjects"):
        write_and_read(make_subject_table(empty="n/a"), **options)


@pytest.mark.parametrize(
    "levels",
    [
        {"0": "patient", "1": "healthy control"},
        {"0": {"Description": "Autism"}, "1": {"Description": "Typically developing children"}},
    ],
)
@pytest.mark.parametrize("options", [{}, {"positive": "0"}])
def test_label_codes_with_bids_levels(levels, options):
    cohort = write_and_read(
        make_subject_table().assign(group=1 - IS_PATIENT), {"group": {"Levels": levels}}, **options
    )
    np.testing.assert_array_equal(cohort.labels, IS_PATIENT)


def test_bids_levels_in_every_role():
    table = make_subject_table(sex=2 - IS_MALE, site=[1] * 10 + [2] * 10, scanner=[1, 2, 3, 9] * 5)
    levels = {
        "sex": {"1": "male", "2": "female"},
        "site": {"1": "Boston", "2": "Oslo"},
        "scanner": {"1": "GE", "2": "Philips", "3": "Siemens", "9": "unknown"},
    }
    sidecar = {name: {"Levels": column_levels} for name, column_levels in levels.items()}
    for where in ("site=Oslo", "site=2"):
        cohort = write_and_read(table, sidecar, confound="scanner", where=where)
        assert cohort.sites.tolist() == ["Oslo"] * 10
    assert cohort.people["scanner"].tolist()[:4] == ["Siemens", "", "GE", "Philips"]
    np.testing.assert_array_equal(cohort.people["sex"], IS_MALE[10:])


def test_read_new_scans_restores_training_codes():
    table = make_subject_table(site=[1] * 10 + [2] * 10, scanner=[1, 2] * 10)
    model = ns.train(ns.screen(write_and_read(table, predictor="scanner")), jobs=1)
    levels = {"site": {"1": "Boston", "2": "Oslo"}, "scanner": {"1": "GE", "2": "Philips"}}
    decoded = write_and_read(
        table,
        {name: {"Levels": column_levels} for name, column_levels in levels.items()},
        predictor="scanner",
    )
    cohort = read_new_scans(model, decoded, DEFAULT_READ_OPTIONS)
    assert (set(decoded.sites), set(cohort.sites)) == ({"Boston", "Oslo"}, {"1", "2"})
    np.testing.assert_array_equal(cohort.values(model.card.tables[0])[:, 0], table["scanner"])


def test_age_with_bids_upper_limit():
    table = make_subject_table(age=[*range(70, 88), "89+", "89+"])
    assert write_and_read(table, where="age>87").people["age"].tolist() == [89, 89]


@pytest.mark.parametrize(
    ("column", "where"),
    [("age", "age>18"), ("AGE_AT_SCAN", "AGE_AT_SCAN>18"), ("age_months", "age_months>216")],
)
def test_age_in_months_with_filter(column, where):
    table, sidecar = (
        make_subject_table(**{column: [300] * 16 + [120] * 4}),
        {column: {"Units": "months"}},
    )
    options = {"phenotype_columns": {"age": column}}
    filtered = filter_by_table(write_and_read(table, sidecar, **options), Filters(where=where))
    for cohort in (write_and_read(table, sidecar, where=where, **options), filtered):
        assert cohort.people["age"].tolist() == [25] * 16


def test_age_last_birthday():
    table = make_subject_table(age_last_birthday=range(20, 40))
    assert (
        write_and_read(table, phenotype_columns={"age": "age_last_birthday"}).people["age"].min()
        == 20
    )


def test_thousands_separator_in_every_role():
    values = np.arange(810, 1210, 20)
    table = make_subject_table(time=[f"{value:,}" for value in values])
    np.testing.assert_array_equal(write_and_read(table, confound="time").people["time"], values)
    np.testing.assert_array_equal(
        write_and_read(table, target="time", where="time>1000").labels, values[10:]
    )


@pytest.mark.parametrize(
    "options",
    [{"target": "score"}, {"confound": "score"}, {"predictor": "score"}, {"where": "score<50"}],
)
def test_missing_value_code_is_refused_until_declared(options):
    table = make_subject_table(score=[*range(40, 58), -999, -999])
    with pytest.raises(ns.NeurositeError, match="`missing_value='-999'`"):
        write_and_read(table, **options)
    for declaration in ({"missing_value": -999}, {"codes": "score=-999:n/a"}):
        cohort = write_and_read(table, **options, **declaration)
        values = cohort.people.get("score (table)", cohort.table["score"].astype(float))
        assert values.min() == 40


def test_codes_of_unknown_column():
    with pytest.raises(ns.NeurositeError, match="no column 'hand'"):
        write_and_read(make_subject_table(), codes="hand=1:L")


@pytest.mark.parametrize("placeholder", ["not applicable", "No sibling", "xx", "0", "-1"])
def test_remove_placeholders_keeps_families(placeholder):
    families = [f"F{index // 2}" for index in range(8)]
    cohort = write_and_read(make_subject_table(family_id=families + [placeholder] * 12))
    assert cohort.people["family"].tolist() == families + [""] * 12


def test_remove_placeholders_keeps_large_family():
    families = ["F1"] * 10 + [f"F{index}" for index in range(2, 12)]
    assert (
        write_and_read(make_subject_table(family_id=families)).people["family"].tolist() == families
    )


def test_windows_byte_is_refused_only_in_used_column():
    table = make_subject_table(medication="none\xa0", city="Z\xfcrich")
    assert len(write_and_read(table, encoding="cp1252")) == SUBJECT_COUNT
    for options in ({"site_column": "city"}, {"confound": "city"}, {"where": "city!=Bern"}):
        with pytest.raises(ns.NeurositeError, match=r"Column 'city' of .* not UTF-8"):
            write_and_read(table, encoding="cp1252", **options)


def test_predictor_in_phenotype_directory():
    write_values(
        "d/phenotype/srs.tsv",
        {"participant_id": IDS, "srs": range(40, 60)},
        ["participant_id", "srs"],
    )
    assert write_and_read(make_subject_table(), predictor="srs").people["srs"].tolist() == list(
        range(40, 60)
    )


def test_ids_under_unlisted_column_name():
    table = make_subject_table([f"sub-{subject}" for subject in IDS]).rename(
        columns={"subject": "BIDS_ID"}
    )
    assert (
        len(write_and_read(pd.concat([table.assign(timepoint=n) for n in (1, 2)]))) == SUBJECT_COUNT
    )
    with pytest.raises(ns.NeurositeError, match="`subject_column` one of: BIDS_ID"):
        write_and_read(pd.concat([table.assign(BIDS_ID=IDS, timepoint=n) for n in (1, 2)]))


def test_roles_and_unused_phenotypes_are_listed():
    cohort = write_and_read(
        make_subject_table(WISC_FSIQ=100, age=9, age_at_diagnosis=3, dose=2), confound="dose"
    )
    assert [(entry.name, entry.role) for entry in cohort.manifest.columns][-6:] == [
        ("subject", "subject"),
        ("group", "label"),
        ("WISC_FSIQ", "unused"),
        ("age", "age"),
        ("age_at_diagnosis", "unused"),
        ("dose", "confound"),
    ]
    (hint,) = (note for note in cohort.notes if "phenotype_columns" in note)
    assert "`phenotype_columns={'fiq': 'WISC_FSIQ'}`" in hint


def test_command_line_options(command):
    write_and_read(make_subject_table(sex=2 - IS_MALE, score=[*range(40, 59), -999]))
    measures = pd.DataFrame(
        np.random.default_rng(0).normal(size=(SUBJECT_COUNT, 3)), columns=["a1", "a2", "b"]
    )
    measures.assign(subject=IDS).to_csv("measures.csv", index=False)
    arguments = ["--features", "measures.csv", "--feature-columns", "a*", "--target", "score"]
    arguments += ["--codes", "sex=1:M,2:F", "--confound", "sex", "--missing-value", "-999"]
    status, printed = command("check", "d", *arguments, "--jobs", 1)
    assert not status
    assert "19 participants" in printed
    assert "measures (2 measures)" in printed


class TestSessions:
    NAMES = ("sub-{}_ses-1.npy", "sub-{}_ses-2.npy")

    def test_follow_up_rows_for_baseline_scans(self):
        table = pd.concat(
            [
                make_subject_table(timepoint=6),
                make_subject_table(timepoint=12).assign(group="patient"),
            ]
        )
        cohort = write_and_read(table, names=self.NAMES[:1], where="timepoint=6")
        np.testing.assert_array_equal(cohort.labels, IS_PATIENT)

    @pytest.mark.parametrize("options", [{"max_fd": 0.2}, {"where": "mean_fd<0.2"}])
    def test_motion_in_table_drops_session(self, options):
        table = pd.concat(
            [
                make_subject_table(session=1, fd=0.05, age=8),
                make_subject_table(session=2, fd=0.33, age=10),
            ]
        )
        cohort = write_and_read(table, names=self.NAMES, **options)
        assert (set(cohort.people["mean_fd"]), set(cohort.people["age"])) == ({0.05}, {8})
        assert count_runs(cohort) == {1}

    def test_motion_in_pipeline_files_drops_session(self):
        for index, subject in enumerate(IDS):
            for session, mean_fd in ((1, 0.25), (2, 0.125)):
                prefix = f"d/sub-{subject}_ses-{session}_task-rest"
                write_values(f"{prefix}_seg-A_timeseries.tsv", make_series(index), REGION_NAMES)
                write_values(
                    f"{prefix}_motion.tsv",
                    [mean_fd] * len(make_series(index)),
                    ["framewise_displacement"],
                )
        cohort = write_and_read(make_subject_table(), names=(), max_fd=0.2)
        assert (set(cohort.people["mean_fd"]), count_runs(cohort)) == ({0.125}, {1})

    @pytest.mark.parametrize("target", ["age", "score"])
    def test_different_targets_are_not_averaged(self, target):
        values = np.arange(SUBJECT_COUNT) + 10
        table = pd.concat([make_subject_table(session=n, **{target: values + n}) for n in (1, 2)])
        with pytest.raises(ns.NeurositeError, match="Choose one visit with `where`"):
            write_and_read(table, names=self.NAMES, target=target)
        cohort = write_and_read(table, names=self.NAMES, target=target, where="session=2")
        np.testing.assert_array_equal(cohort.labels, values + 2)
