"""Matching files to subjects, variants and visits, and labels inferred from paths."""

import numpy as np
import pandas as pd
import pytest
from scipy.io import savemat
from testing import writers
from testing.cases import (
    IDS,
    REGION_NAMES,
    SUBJECT_COUNT,
    assert_read,
    assert_refused,
    in_empty_directory,
    make_expected_matrices,
    make_matrix,
    make_series,
    make_subject_table,
    prepare_path,
    write_scans,
    write_subject_table,
    write_values,
)

import neurosite as ns
from neurosite.io.formats.tables import read_table

pytestmark = in_empty_directory
BIDS = "d/sub-{0}/func/sub-{0}_%s_timeseries.tsv"


def write_other_scans(pattern, ids=IDS):
    for index, subject in enumerate(ids):
        write_values(pattern.format(subject), make_series(index + 100), REGION_NAMES)


def test_ambiguous_id_suggests_name_pattern():
    write_subject_table()
    for index, subject in enumerate(IDS):
        write_values(
            f"d/{(index + 1) % SUBJECT_COUNT + 1:03}_{subject}.csv",
            make_series(index),
            REGION_NAMES,
        )
    assert_read(
        **next(o for o in assert_refused("could be the ID") if o["name_pattern"] == "*_{subject}")
    )


def test_single_file_matches_as_in_directory():
    write_subject_table([*IDS[:-1], "116"])
    write_scans("d/p{}_v116.csv")
    assert ns.load_cohort("d/p03_v116.csv", labels="optional", cache=False).subjects.tolist() == [
        "03"
    ]
    assert ns.load_cohort("d/p20_v116.csv", labels="optional", cache=False).labels.tolist() == [-1]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("expected_pattern", "other_patterns"),
    [
        ("d/{}.csv", ["d/{}_raw.csv", "d/old/{}.csv", "d/{}.csv.gz"]),
        ("d/[clean]/{}_aal.csv", ["d/[clean]/{}_aal2.csv", "d/it's raw/{}_aal.csv"]),
        ("d/{}_rest.csv", ["d/{}_nback.csv"]),
        (BIDS % "task-rest_seg-A", [BIDS % "task-rest_seg-A_desc-gsr", BIDS % "task-nback_seg-A"]),
        (
            BIDS % "task-rest_seg-A",
            [BIDS % "task-rest_seg-AB", BIDS.replace("d/", "d/v2/", 1) % "task-rest_seg-A"],
        ),
        (BIDS % "hash-a1_task-rest_seg-A", [BIDS % "hash-b2_task-rest_seg-A"]),
    ],
)
def test_suggested_globs_select_each_variant(expected_pattern, other_patterns):
    write_subject_table()
    write_scans(expected_pattern)
    for pattern in other_patterns:
        write_other_scans(pattern)
    suggestions = assert_refused("kinds")
    files = [
        ns.load_cohort("d", cache=False, **suggestion).views[0].scans[0].name
        for suggestion in suggestions
    ]
    assert sorted(files) == sorted(
        pattern.format("01") for pattern in (expected_pattern, *other_patterns)
    )
    assert_read(**suggestions[files.index(expected_pattern.format("01"))])


def test_glob_pools_listed_tasks():
    write_subject_table()
    for index, subject in enumerate(IDS):
        write_values(
            (BIDS % f"task-{'restEO' if index < 9 else 'restEC'}_seg-A").format(subject),
            make_series(index),
            REGION_NAMES,
        )
    assert_read(
        glob="|".join(suggestion["glob"] for suggestion in assert_refused("differ in task"))
    )


def test_athena_runs():
    pd.DataFrame({"ScanDir ID": range(10001, 10021), "DX": [0, 1, 0, 3] * 5}).to_csv(
        prepare_path("d/NYU_phenotypic.csv"), index=False
    )
    for index in range(SUBJECT_COUNT):
        for prefix, run in [("sfnwmrda", 1), ("sfnwmrda", 2), ("snwmrda", 1)]:
            frame = pd.DataFrame(
                make_series(index), columns=[f"Mean_{2001 + 10 * n}  " for n in range(12)]
            )
            frame.insert(0, "Sub-brick", [f"{volume}[?]" for volume in frame.index])
            frame.insert(0, "File", "x.nii.gz")
            name = f"d/00{10001 + index}/{prefix}00{10001 + index}_session_1_rest_{run}_aal_TCs.1D"
            frame.to_csv(prepare_path(name), sep="\t", index=False)
    glob = assert_refused("differ in filtering", positive="1,3")[0]
    cohort = assert_read(
        expected=make_expected_matrices(range(10001, 10021)), positive="1,3", **glob
    )
    assert len(cohort.views[0].scans[0].read()) == 2


class TestLabelsFromNames:
    @pytest.mark.parametrize(
        ("name", "subject"),
        [
            ("{0}/{2}.csv", "{2}"),
            ("{0}/{1}.csv", "{0}/{1}"),
            ("NYU/{0}/{2}/ts.csv", "{2}"),
            ("{0}_{1}.csv", "{0}_{1}"),
            ("{0}/ROISignals_{1}.txt", "{0}/{1}"),
        ],
    )
    def test_groups(self, name, subject):
        parts = [
            (("Controls", "Patients")[index % 2], index // 2, IDS[index])
            for index in range(SUBJECT_COUNT)
        ]
        for index, fields in enumerate(parts):
            write_values("d/" + name.format(*fields), make_series(index))
        assert_read(expected=make_expected_matrices([subject.format(*fields) for fields in parts]))

    def test_other_directory_names_need_options(self):
        for index, subject in enumerate(IDS):
            write_values(f"d/{'ab'[index % 2]}/{subject}.csv", make_series(index), REGION_NAMES)
        assert_refused("`positive`", **assert_refused("Found no participants")[0])
        assert_read(positive="b")

    def test_pattern_in_the_id(self):
        ids = [f"{'XY'[index // 10]}.{index % 2}.{index}" for index in range(SUBJECT_COUNT)]
        write_scans("d/{}.csv", ids)
        cohort = assert_read(expected=make_expected_matrices(ids), name_pattern="{site}.{label}.*")
        assert set(cohort.sites) == {"X", "Y"}

    @pytest.mark.parametrize("has_workbook", [True, False])
    def test_rest_meta_mdd(self, has_workbook):
        ids = [
            f"S{1 + index // 10 * 19}-{2 - index % 2}-{index // 2 + 1:04}"
            for index in range(SUBJECT_COUNT)
        ]
        for index, subject in enumerate(ids):
            savemat(
                prepare_path(f"d/Results/ROISignals_{subject}.mat"),
                {"ROISignals": make_series(index)},
            )
        if has_workbook:
            with pd.ExcelWriter("d/REST-meta-MDD-PhenotypicData.xlsx") as book:
                pd.DataFrame({"ID": ids[1::2], "Age": 40, "HAMD": 20}).to_excel(
                    book, sheet_name="MDD", index=False
                )
                pd.DataFrame({"ID": ids[::2], "Age": 30}).to_excel(
                    book, sheet_name="Controls", index=False
                )
        cohort = assert_read(expected=make_expected_matrices(ids))
        assert (set(cohort.sites), cohort.classes) == ({"S1", "S20"}, ("Controls", "MDD"))
        assert cohort.people["age"].notna().all() == has_workbook

    @pytest.mark.parametrize("header", ["", "group\n"])
    def test_bare_column(self, header):
        write_scans("d/{}.csv")
        prepare_path("d/labels.txt").write_text(header + "0\n1\n" * 10)
        assert_refused("labels.txt has no IDs")
        assert_refused("labels.txt has no IDs", participants="d/labels.txt")


class TestTables:
    def test_two_visible_sheets(self):
        write_scans("d/{}.csv")
        with pd.ExcelWriter("d/participants.xlsx") as book:
            make_subject_table(IDS[::-1]).to_excel(book, sheet_name="draft", index=False)
            make_subject_table().to_excel(book, sheet_name="final", index=False)
        assert_read(**assert_refused("several sheets")[1])

    @pytest.mark.parametrize("separator", ",;\t")
    def test_12000_columns(self, separator):
        wide = pd.DataFrame(
            0.123456789, range(SUBJECT_COUNT), [f"long_name_of_item_{n}" for n in range(12_000)]
        )
        make_subject_table().join(wide).to_csv(
            prepare_path("d/participants.csv"), index=False, sep=separator
        )
        assert read_table("d/participants.csv").shape == (SUBJECT_COUNT, 12_002)

    def test_impossible_phenotypes(self):
        write_subject_table(
            age=[999, *range(20, 39)], fiq=[0, 777] + [100] * 18, mean_fd=[0.1] * 19 + [99]
        )
        write_scans("d/{}.csv")
        cohort = assert_read()
        assert cohort.phenotypes.isna().sum()[["age", "fiq", "mean_fd"]].tolist() == [1, 2, 1]
        assert any("'999'" in note for note in cohort.notes)
        assert len(ns.load_cohort("d", where="age>18", cache=False)) == 19

    def test_ages_in_an_unstated_unit(self):
        write_subject_table(age=range(110, 130))
        write_scans("d/{}.csv")
        assert assert_read().people["age"].isna().all()


class TestVisits:
    def write(self, name="d/sub-{0}/ses-%s/sub-{0}_ses-%s_task-rest_seg-A_timeseries.tsv"):
        write_other_scans(name.replace("%s", "01"))
        write_scans(name.replace("%s", "02"))

    @pytest.mark.parametrize("where", ["session=2", "session_id=ses-02", "age>20", "ses!=01"])
    def test_sessions_and_phenotype_files(self, where):
        self.write()
        for subject in IDS:
            write_values(
                f"d/sub-{subject}/sub-{subject}_sessions.tsv",
                [["ses-01", 18], ["ses-02", 22]],
                ["session_id", "age"],
            )
        write_values(
            "d/participants.tsv",
            [[f"sub-{subject}", 5] for subject in IDS],
            ["participant_id", "age"],
        )
        rows = [
            [f"sub-{s}", f"ses-0{v}", p % 2 * (v - 1), 7] for p, s in enumerate(IDS) for v in (1, 2)
        ]
        write_values(
            "d/phenotype/clinic.tsv", rows, ["participant_id", "session_id", "diagnosis", "score"]
        )
        cohort = assert_read(
            expected=make_expected_matrices([f"sub-{subject}" for subject in IDS]), where=where
        )
        assert set(cohort.people["age"]) == {22}
        assert_refused("Choose one visit with `where`")

    def test_sessions_only_in_file_names(self):
        write_subject_table()
        self.write("d/{0}_visit%s.csv")
        assert_read(where="visit=2")

    def test_visits_absent_from_file_names(self):
        pd.concat([make_subject_table(visit="baseline"), make_subject_table(visit="later")]).to_csv(
            prepare_path("d/participants.csv"), index=False
        )
        self.write()
        assert_refused("which scans those are is unknown", where="visit=later")

    def test_rows_without_scan_are_ignored(self):
        later = make_subject_table(session=3, age=50).assign(group="patient")
        pd.concat([make_subject_table(session=2, age=30), later]).to_csv(
            prepare_path("d/participants.csv"), index=False
        )
        write_scans("d/sub-{}_ses-2_timeseries.tsv")
        assert set(assert_read().people["age"]) == {30}

    def test_stack_in_row_order(self):
        pd.concat([make_subject_table(wave=1), make_subject_table(wave=2)]).to_csv(
            prepare_path("d/participants.csv"), index=False
        )
        np.save(
            "d/all.npy",
            [make_matrix(index + first) for first in (100, 0) for index in range(SUBJECT_COUNT)],
        )
        assert_read(where="wave=2")


class TestFmriprep:
    @pytest.fixture
    def atlas(self, tmp_path):
        return writers.write_images(
            tmp_path / "d", writers.make_study(subject_count=2, volume_count=40)
        )

    def copy(self, tmp_path, old, new, keep=True):
        for path in list(tmp_path.rglob(f"sub-*{old}*")):
            path.with_name(path.name.replace(old, new)).write_bytes(path.read_bytes())
            if not keep:
                path.unlink()

    def read_runs(self, atlas, **options):
        cohort = ns.load_cohort("d", atlas=atlas, cache=False, **options)
        return cohort.views[0].scans[0].read()

    def test_magnitude_and_two_acquisitions(self, tmp_path, atlas):
        (expected,) = self.read_runs(atlas)
        self.copy(tmp_path, "task-rest", "task-rest_part-mag", keep=False)
        self.copy(tmp_path, "part-mag", "part-phase")
        self.copy(tmp_path, "task-rest", "task-rest_acq-mb")
        np.testing.assert_allclose(self.read_runs(atlas), [expected, expected])

    def test_aroma(self, tmp_path, atlas):
        (simple,) = self.read_runs(atlas)
        self.copy(tmp_path, "MNI_desc-preproc", "MNI152NLin6Asym_desc-smoothAROMAnonaggr")
        self.copy(tmp_path, "MNI_desc-preproc", "T1w_desc-preproc")
        (aroma,) = self.read_runs(atlas, denoise="ica_aroma")
        assert not np.allclose(aroma, simple)
        np.testing.assert_allclose(self.read_runs(atlas, denoise="simple"), [simple])
        runs = [
            self.read_runs(atlas, **suggestion)[0]
            for suggestion in assert_refused("2 kinds", atlas=atlas)
        ]
        assert sorted(np.allclose(run, aroma) for run in runs) == [False, True]
