"""Reading subject tables and labels, and matching subjects to files."""

import numpy as np
import pandas as pd
import pytest
from testing import writers
from testing.writers import SERIES_FORMATS, assert_same_scans, make_study

from neurosite.io import size_limits
from neurosite.io.arrays import cohort_from_arrays
from neurosite.io.formats.tables import read_table
from neurosite.io.options import ReadOptions
from neurosite.io.reading import read_cohort
from neurosite.support.errors import NeurositeError

write_npy = SERIES_FORMATS["npy"]
OPTIONAL = ReadOptions(labels="optional")
SPELLINGS = {
    "semicolons": lambda table: table.to_csv(index=False, sep=";", decimal=","),
    "windows": lambda table: "\ufeff" + table.to_csv(index=False, lineterminator="\r\n"),
    "title": lambda table: "Study, 2024\n\n" + table.to_csv(index=False),
    "blank rows": lambda table: table.to_csv(index=False).replace("\n", "\n,,,,\n\n"),
    "upper case": lambda table: table.rename(columns=str.upper).to_csv(index=False),
    "spaces": lambda table: table.to_csv(index=False).replace(",", " , "),
    "spaces only": lambda table: table.to_csv(index=False, sep=" "),
    "quoted": lambda table: table.to_csv(index=False, quoting=1),
    "index": lambda table: table.to_csv(),
    "reversed": lambda table: table[::-1].to_csv(index=False),
    "float IDs": lambda table: table.astype({"participant_id": float}).to_csv(index=False),
    "mixed case": lambda table: table.to_csv(index=False).replace("autism", "Autism", 1),
}


def get_exclusion_reasons(cohort):
    return {exclusion.subject: exclusion.reason for exclusion in cohort.exclusions}


@pytest.mark.parametrize("spelling", [*SPELLINGS, "xlsx"])
def test_table_spellings(tmp_path, study, spelling):
    clean = read_cohort(write_npy(tmp_path, study))
    path = tmp_path / ("people.xlsx" if spelling == "xlsx" else "people.csv")
    if spelling == "xlsx":
        with pd.ExcelWriter(path) as book:
            pd.DataFrame({"About": ["this study"]}).to_excel(book, sheet_name="Notes")
            study.table.to_excel(book, sheet_name="People", startrow=2, startcol=1, index=False)
    else:
        path.write_bytes(SPELLINGS[spelling](study.table).encode())
    cohort = read_cohort(tmp_path, ReadOptions(participants=path))
    pd.testing.assert_frame_equal(cohort.people, clean.people)
    assert (cohort.classes, cohort.exclusions) == (clean.classes, ())


@pytest.mark.parametrize("name", ["people.csv", "people.xlsx"])
def test_read_table_keeps_ids_as_text(tmp_path, study, name):
    ids = sorted(["007", "NA", "=1+1", "1e5", "sub-A_1", "P.3", "nan", "Zoë"])
    study.table["participant_id"] = ids
    write_npy(tmp_path, study)
    save = study.table.to_csv if name.endswith("csv") else study.table.to_excel
    save(tmp_path / name, index=False)
    assert read_table(tmp_path / name)["participant_id"].tolist() == ids
    cohort = read_cohort(tmp_path, ReadOptions(participants=tmp_path / name))
    assert cohort.subjects.tolist() == ids
    assert_same_scans(cohort, study.series)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b"id,group\n1,a\n2,b,c\n", "Row 3 .* has 3 cells"),
        (b"id,group,site\n1,a,x\n2,b", "Row 3 .* has 2 cells"),
        (b'id,group\n1,"a\n2,b\n', "quotation mark"),
        ("id,site\n1,a\n".encode("utf-16"), "UTF-8"),
    ],
)
def test_unreadable_tables(tmp_path, content, message):
    (tmp_path / "t.csv").write_bytes(content)
    with pytest.raises(NeurositeError, match=message):
        read_table(tmp_path / "t.csv")


def test_read_table_checks_unpacked_workbook_size(tmp_path, study, monkeypatch):
    study.table.to_excel(tmp_path / "t.xlsx")
    monkeypatch.setattr(size_limits, "MAX_TABLE_BYTES", 1000)
    with pytest.raises(NeurositeError, match="when unpacked"):
        read_table(tmp_path / "t.xlsx")


@pytest.mark.parametrize(
    ("column", "values", "settings", "classes", "first_label"),
    [
        ("group", ["ASD", "TD"], {}, ("TD", "ASD"), 1),
        ("group", ["HC", "schizophrenia"], {}, ("HC", "schizophrenia"), 0),
        ("label", [0.0, 1.0], {}, ("label=0", "label=1"), 0),
        ("group", [1, 2], {"positive": "2"}, ("group=1", "group=2"), 0),
        ("group", ["a", "b"], {"negative": "B"}, ("b", "a"), 1),
        ("DX_GROUP", [1, 2], {"positive": "1"}, ("DX_GROUP=2", "DX_GROUP=1"), 1),
    ],
)
def test_positive_class(study, column, values, settings, classes, first_label):
    cohort = cohort_from_arrays(study.series, pd.DataFrame({column: values * 4}), **settings)
    assert (cohort.classes, cohort.labels[0]) == (classes, first_label)


@pytest.mark.parametrize(
    ("columns", "settings", "message"),
    [
        ({"group": [1, 2] * 4}, {}, "with `positive`"),
        ({"group": ["ASD", "ADHD"] * 4}, {}, "with `positive`"),
        ({"DX_GROUP": [0, 1] * 4}, {}, "with `positive`"),
        ({"DX_GROUP": [1, 2] * 4}, {}, "with `positive`"),
        ({"group": list("abcd") * 2}, {"positive": "a"}, "`positive` and `negative`"),
        ({"group": ["ASD"] * 8}, {}, "only 'ASD'"),
        ({"group": [0, 1] * 4}, {"positive": "ASD"}, "no value 'ASD'"),
        ({"outcome": [0, 1] * 4}, {}, "`label_column` one of: subject, outcome"),
        ({"group": [0, 1] * 4, "dx": [1, 0] * 4}, {}, "`label_column` one of: dx, group"),
        ({"group": [0, 1] * 4}, {"site_column": "clinic"}, "no column 'clinic'"),
        ({"id": [1] * 8, "group": [0, 1] * 4}, {}, "several rows for 1"),
    ],
)
def test_ambiguous_labels_are_refused(study, columns, settings, message):
    with pytest.raises(NeurositeError, match=message):
        cohort_from_arrays(study.series, pd.DataFrame(columns), **settings)


def test_read_cohort_records_exclusions(tmp_path, study):
    write_npy(tmp_path, study)
    (tmp_path / "50001.npy").rename(tmp_path / "99.npy")
    study.table.loc[1:2, "diagnosis"] = ["n/a", "ADHD"]
    writers.write_table(tmp_path, study)
    cohort = read_cohort(tmp_path, ReadOptions(positive="autism", negative="control"))
    assert cohort.subjects.tolist() == study.ids[3:]
    assert get_exclusion_reasons(cohort) == {
        "99": "no row in the table for 99.npy",
        "50001": "no scan",
        "50002": "no label",
        "50003": "group ADHD is not compared",
    }
    options = ReadOptions(positive="autism", negative="control", labels="optional")
    cohort = read_cohort(tmp_path, options)
    assert cohort.labels.tolist() == [-1, -1, 1, 0, 1, 0, 1, -1]
    assert get_exclusion_reasons(cohort) == {"50001": "no scan"}


def test_optional_labels_with_ambiguous_codes(tmp_path, study):
    study.table["diagnosis"] = [1, 2] * 4
    cohort = read_cohort(write_npy(tmp_path, study), OPTIONAL)
    assert set(cohort.labels) == {-1}
    assert "`positive`" in cohort.notes[0]


def test_repeated_ids_merge_into_one_subject(study):
    table = pd.DataFrame({"id": list("aabbccdd"), "label": [0, 0, 1, 1] * 2, "age": range(8)})
    cohort = cohort_from_arrays(study.series, table)
    assert cohort.people["age"].tolist() == [0.5, 2.5, 4.5, 6.5]
    assert len(cohort.views[0].scans[0].read()) == 2


def test_phenotype_columns(study):
    table = study.table.rename(columns={"age": "Alter"}).assign(sex=[1, 2] * 4, ADOS=7)
    cohort = cohort_from_arrays(study.series, table)
    assert cohort.phenotypes.isna().all(axis=None)
    assert "Write M or F" in cohort.notes[0]
    cohort = cohort_from_arrays(study.series, table, phenotype_columns={"age": "alter"})
    assert cohort.people["age"].tolist() == study.table["age"].tolist()


def test_atlas_number_is_not_id(tmp_path, study):
    study.table["participant_id"] = ["1", "2", "3", "4", "5", "6", "7", "99"]
    writers.make_subject_writer("site1/s{}_aal116.npy", np.save)(tmp_path, study)
    study.table.loc[7, "participant_id"] = "116"
    cohort = read_cohort(writers.write_table(tmp_path, study))
    assert set(get_exclusion_reasons(cohort)) == {"99", "116"}
    assert_same_scans(cohort, study.series[:7])


def test_ids_with_unicode_normalization(tmp_path, study):
    study.table.loc[7, "participant_id"] = "Zo\u00eb"
    study.table["site"] = ["Z\u00fcrich", "Zu\u0308rich"] * 4
    (write_npy(tmp_path, study) / "Zo\u00eb.npy").rename(tmp_path / "Zoe\u0308.npy")
    assert read_cohort(tmp_path).sites.tolist() == ["Z\u00fcrich"] * 8


def test_ids_differing_by_leading_zeros(tmp_path, study):
    study.table["participant_id"] = ["007", "07", "1", "2", "3", "4", "5", "7"]
    assert_same_scans(read_cohort(write_npy(tmp_path, study)), study.series)


def test_read_cohort_refuses_two_variants(tmp_path, study):
    for strategy in ("raw", "clean"):
        writers.make_subject_writer(strategy + "/{}.npy", np.save)(tmp_path, study)
    with pytest.raises(NeurositeError, match=r"`glob='clean/\*.npy'`.*`glob='raw/\*.npy'`"):
        read_cohort(tmp_path)
    assert len(read_cohort(tmp_path, ReadOptions(glob=("clean/*.npy",)))) == 8


def test_outputs_and_hidden_files_are_skipped(tmp_path, study):
    write_npy(tmp_path, study)
    for name in (
        "Resources/50001.npy",
        ".cache/50001.npy",
        "old/tables/50001.npy",
        "out/50001.npy",
    ):
        np.save(writers.ensure_parent(tmp_path / name), study.series[1])
    (tmp_path / "old/run.json").write_text("{}")
    (tmp_path / "loop").symlink_to(tmp_path)
    assert_same_scans(read_cohort(tmp_path, skip=[tmp_path / "out"]), study.series)


def test_read_cohort_intersects_views(tmp_path, study):
    other = make_study(region_count=5, seed=1)
    data = [write_npy(tmp_path / "a", study), SERIES_FORMATS["csv-pandas"](tmp_path / "b", other)]
    (tmp_path / "b/s50001_aal116.csv").unlink()
    cohort = read_cohort(data)
    assert get_exclusion_reasons(cohort) == {"50001": "no scan in b"}
    assert_same_scans(cohort, study.series[1:])
    assert_same_scans(cohort, other.series[1:], view=1)


def test_read_cohort_matches_views_without_table(tmp_path, study):
    for atlas in ("aal", "ho"):
        writers.make_subject_writer(f"{{}}_{atlas}.npy", np.save)(tmp_path, study)
    (tmp_path / "participants.tsv").unlink()
    options = ReadOptions(labels="optional", glob=("*_aal.npy", "*_ho.npy"))
    cohort = read_cohort([tmp_path, tmp_path], options)
    assert cohort.subjects.tolist() == study.ids
    assert len({view.name for view in cohort.views}) == 2


def test_missing_inputs(tmp_path, study):
    with pytest.raises(NeurositeError, match="does not exist"):
        read_cohort(tmp_path / "nowhere")
    with pytest.raises(NeurositeError, match="Found no scans"):
        read_cohort(tmp_path)
    (write_npy(tmp_path, study) / "participants.tsv").unlink()
    with pytest.raises(NeurositeError, match="`participants`"):
        read_cohort(tmp_path)


class TestAbide:
    @pytest.mark.parametrize(
        ("positive", "classes"),
        [
            (None, ("control", "autism")),
            (1, ("control", "autism")),
            ("control", ("autism", "control")),
        ],
    )
    def test_codes_with_abide_ids_and_sites(self, study, positive, classes):
        columns = {"SUB_ID": study.ids, "SITE_ID": ["UM_1", "UM_2"] * 4, "DX_GROUP": [1, 2] * 4}
        cohort = cohort_from_arrays(study.series, pd.DataFrame(columns), positive=positive)
        assert (cohort.classes, set(cohort.sites)) == (classes, {"UM"})
        assert cohort.labels[0] == classes.index("autism")

    def test_suggested_globs(self, tmp_path, study):
        for strategy in ("filt_global", "nofilt_global"):
            writers.write_abide(tmp_path, study, strategy=strategy)
        with pytest.raises(NeurositeError, match="2 kinds") as caught:
            read_cohort(tmp_path)
        patterns = tuple(str(caught.value).split("'")[1::2])
        cohort = read_cohort([tmp_path, tmp_path], ReadOptions(glob=patterns))
        names = [view.name for view in cohort.views]
        assert names == ["cc200-filt_global", "cc200-nofilt_global"]

    def test_table_is_found_above(self, tmp_path, study):
        study.table["site"] = ["UM_1", "UM_2", "MAX_MUN", "NYU"] * 2
        writers.write_abide(tmp_path, study)
        cohort = read_cohort(tmp_path / "Outputs/cpac/filt_global/rois_cc200")
        assert set(cohort.sites) == {"UM", "MAX_MUN", "NYU"}
        steps = {"pipeline": "cpac", "strategy": "filt_global", "atlas": "cc200"}
        assert cohort.views[0].preprocessing == steps

    def test_default_subset_requires_file_id(self, tmp_path, study):
        table = next(writers.write_abide(tmp_path, study).glob("*.csv"))
        table.write_text(table.read_text().replace("North_0050001", "no_filename"))
        assert list(get_exclusion_reasons(read_cohort(tmp_path))) == ["50001"]
        assert len(read_cohort(tmp_path, ReadOptions(abide_subset="all"))) == 8
        single = read_cohort(next(tmp_path.rglob("*50001*")), OPTIONAL)
        assert (single.subjects.tolist(), single.labels.tolist()) == (["50001"], [0])
