"""Every format of one cohort gives the same subjects and arrays."""

import shutil

import numpy as np
import pandas as pd
import pytest
from testing import writers
from testing.writers import MATRIX_FORMATS, SERIES_FORMATS, assert_same_scans, make_study, read_all

from neurosite.io.arrays import cohort_from_arrays
from neurosite.io.options import ReadOptions
from neurosite.io.reading import read_cohort
from neurosite.support.errors import NeurositeError


def assert_same_subjects(cohort, study):
    assert cohort.subjects.tolist() == study.ids
    assert cohort.classes == ("control", "autism")
    assert cohort.labels.tolist() == (study.table["diagnosis"] == "autism").tolist()
    assert cohort.sites.tolist() == study.table["site"].tolist()
    assert cohort.people["age"].tolist() == study.table["age"].tolist()
    assert cohort.people["sex"].tolist() == (study.table["sex"] == "M").tolist()
    assert cohort.people["fiq"].isna().all()
    assert cohort.exclusions == ()


@pytest.mark.parametrize("name", SERIES_FORMATS)
def test_read_cohort_series(tmp_path, study, name):
    cohort = read_cohort(SERIES_FORMATS[name](tmp_path, study))
    assert_same_subjects(cohort, study)
    assert cohort.views[0].kind == "series"
    assert_same_scans(cohort, study.series)
    assert len({scan.compute_fingerprint() for scan in cohort.views[0].scans}) == len(cohort)


@pytest.mark.parametrize("name", MATRIX_FORMATS)
def test_read_cohort_matrices(tmp_path, study, name):
    cohort = read_cohort(MATRIX_FORMATS[name](tmp_path, study))
    assert_same_subjects(cohort, study)
    assert cohort.views[0].kind == "matrix"
    assert_same_scans(cohort, study.matrices)


@pytest.mark.parametrize("name", SERIES_FORMATS)
def test_read_cohort_without_table(tmp_path, study, name):
    data = SERIES_FORMATS[name](tmp_path, study)
    next(tmp_path.rglob("[pP][ah][re][tn]*")).unlink()
    cohort = read_cohort(data, ReadOptions(labels="optional"))
    assert all(
        number in subject for number, subject in zip(study.ids, cohort.subjects, strict=True)
    )
    assert set(cohort.labels) == {-1}
    assert_same_scans(cohort, study.series)


@pytest.mark.parametrize("name", ["all.npy", "all.npz", "all.mat"])
def test_read_stack_drops_padding(tmp_path, study, name):
    data = writers.write_stack(tmp_path, study, name)
    cohort = read_cohort(data, ReadOptions(orientation="time-by-region"))
    assert_same_subjects(cohort, study)
    assert_same_scans(cohort, study.series)


def test_read_stack_with_row_count_mismatch(tmp_path, study):
    data = writers.write_stack(tmp_path, study, "all.npy", matrices=True)
    study.table = study.table[:-1]
    writers.write_table(tmp_path, study)
    with pytest.raises(NeurositeError, match="there are 7 participants"):
        read_cohort(data)


@pytest.mark.parametrize("name", ["xcp-d", "giga_connectome", "halfpipe"])
def test_mean_fd_from_auxiliary_files(tmp_path, study, name):
    cohort = read_cohort(SERIES_FORMATS[name](tmp_path, study))
    np.testing.assert_allclose(cohort.people["mean_fd"], 0.25)


def test_mean_fd_prefers_table(tmp_path, study):
    study.table["mean_fd"] = [0.5, *[np.nan] * 7]
    cohort = read_cohort(writers.write_xcpd(tmp_path, study))
    assert cohort.people["mean_fd"].tolist() == [0.5, *[0.25] * 7]


def test_xcpd_drops_concatenated_runs(tmp_path, study):
    writers.write_xcpd(tmp_path, study)
    concatenated = next(tmp_path.glob("sub-50001/*/*/*timeseries.tsv"))
    for run, part in ((1, study.series[0][:12]), (2, study.series[0][12:])):
        path = concatenated.with_name(concatenated.name.replace("_space", f"_run-{run}_space"))
        writers.write_tsv(path, part, study.region_names)
    cohort = read_cohort(tmp_path)
    assert [len(run) for run in cohort.views[0].scans[0].read()] == [12, 8]
    assert_same_scans(cohort, study.series)
    assert cohort.views[0].preprocessing["pipeline"] == "XCP-D"


def test_xcpd_outliers_length_mismatch(tmp_path, study):
    cohort = read_cohort(writers.write_xcpd(tmp_path, study))
    scan = cohort.views[0].scans[0]
    writers.write_tsv(scan.paths[0], study.series[0], study.region_names)  # already censored
    np.testing.assert_array_equal(scan.read()[0], study.series[0])
    writers.write_tsv(scan.paths[0], study.series[0][:9], study.region_names)
    with pytest.raises(NeurositeError, match=r"has 9 volumes, but .*outliers"):
        scan.read()


@pytest.mark.parametrize("name", ["{}_run-{}.npy", "{}/visit{}/rest.npy", "{}/run{}.npy"])
def test_generic_layout_groups_runs(tmp_path, study, name):
    for subject, scan in study.scans:
        np.save(writers.ensure_parent(tmp_path / name.format(subject, 2)), scan[:10])
        np.save(writers.ensure_parent(tmp_path / name.format(subject, 10)), scan[10:])
    options = ReadOptions(orientation="time-by-region", labels="optional")
    assert_same_scans(read_cohort(tmp_path, options), study.series)
    assert_same_scans(read_cohort(writers.write_table(tmp_path, study), options), study.series)


def test_select_variant_prefers_series(tmp_path, study):
    writers.make_subject_writer("{}_ts.npy", np.save)(tmp_path, study)
    writers.make_subject_writer("{}_corr.npy", np.save, writers.compute_correlation)(
        tmp_path, study
    )
    assert_same_scans(read_cohort(tmp_path), study.series)
    assert_same_scans(read_cohort(tmp_path, ReadOptions(glob=("*_corr.npy",))), study.matrices)


def test_columns_selects_regions(tmp_path, study):
    cohort = read_cohort(writers.write_dpabi(tmp_path, study), ReadOptions(columns="1-2, 5"))
    assert cohort.views[0].regions == ("1", "2", "5")
    assert_same_scans(cohort, [scan[:, [0, 1, 4]] for scan in study.series])
    with pytest.raises(NeurositeError, match=r"`columns`.*regions 1 to 6"):
        read_cohort(tmp_path, ReadOptions(columns="1-7"))


def test_fingerprint_depends_on_files_and_settings(tmp_path, study):
    def compute_fingerprint(name, **settings):
        cohort = read_cohort(tmp_path / name, ReadOptions(**settings))
        return cohort.views[0].scans[0].compute_fingerprint()

    shutil.copytree(writers.write_xcpd(tmp_path / "a", study), tmp_path / "b")
    assert (
        compute_fingerprint("a")
        == compute_fingerprint("b")
        != compute_fingerprint("b", columns="1-3")
    )
    outliers = next(tmp_path.glob("b/sub-50001/*/*/*outliers.tsv"))
    outliers.write_text(outliers.read_text().replace("1", "0"))
    assert compute_fingerprint("a") != compute_fingerprint("b")


def test_cohort_from_arrays_matches_files(study):
    views = {"series": study.series, "ready": np.stack(study.matrices)}
    order = np.random.default_rng(0).permutation(8)
    shuffled = {name: [scans[row] for row in order] for name, scans in views.items()}
    for scans, table in ((views, study.table), (shuffled, study.table.iloc[order])):
        cohort = cohort_from_arrays(scans, table, regions={"series": study.region_names})
        assert_same_subjects(cohort, study)
        assert_same_scans(cohort, study.series)
        assert_same_scans(cohort, study.matrices, view=1)
        assert cohort.views[0].regions == tuple(study.region_names)


def test_cohort_from_arrays_without_ids():
    stack = np.random.default_rng(0).normal(size=(12, 9, 4))
    assert_same_scans(cohort_from_arrays(stack), stack)
    cohort = cohort_from_arrays(
        stack, pd.DataFrame({"y": [1, 2] * 6}), label_column="y", positive=2
    )
    assert cohort.labels.tolist() == [0, 1] * 6
    with pytest.raises(NeurositeError, match="11 scans, but the table has 12 rows"):
        cohort_from_arrays(stack[1:], pd.DataFrame({"label": [0, 1] * 6}))


class TestImages:
    @pytest.fixture
    def study(self):
        return make_study(subject_count=2, volume_count=40)

    def test_region_means(self, tmp_path, study):
        atlas = writers.write_images(tmp_path, study)
        (tmp_path / "tiny.tsv").write_text("index\tname\n20\tInsula\n")
        cohort = read_cohort(tmp_path, ReadOptions(atlas=(atlas,), denoise="none"))
        assert_same_scans(cohort, study.series)
        assert cohort.views[0].region_values == (10, 20, 30, 40, 50, 60)
        assert cohort.views[0].region_names[1] == "Insula"
        assert cohort.people["mean_fd"].tolist() == [0.25, 0.25]

    def test_default_denoising(self, tmp_path, study):
        options = ReadOptions(atlas=(writers.write_images(tmp_path, study),))
        cleaned = read_all(read_cohort(tmp_path, options))[0]
        csf = study.series[0][:, 0]
        assert np.corrcoef(study.series[0][:, 1], csf)[0, 1] > 0.9
        assert abs(np.corrcoef(cleaned[:, 1], csf)[0, 1]) < 1e-6
        next(tmp_path.rglob("*confounds*.tsv")).unlink()
        with pytest.raises(NeurositeError, match="`denoise='none'`"):
            read_cohort(tmp_path, options)

    def test_region_outside_image(self, tmp_path, study):
        import nibabel

        atlas = writers.write_images(tmp_path, study)
        path = next(tmp_path.glob("sub-50001/func/*.nii.gz"))
        nibabel.load(path).slicer[1:].to_filename(path)
        study.series[0][:, 0] = np.nan
        cohort = read_cohort(tmp_path, ReadOptions(atlas=(atlas,), denoise="none"))
        assert_same_scans(cohort, study.series)

    def test_missing_atlas(self, tmp_path, study):
        writers.write_images(tmp_path, study)
        with pytest.raises(NeurositeError, match="Give `atlas`"):
            read_cohort(tmp_path)

    def test_atlas_region_count_mismatch(self, tmp_path, study):
        options = ReadOptions(atlas=(writers.write_images(tmp_path / "images", study),))
        view = read_cohort(SERIES_FORMATS["npy"](tmp_path / "a", study), options).views[0]
        assert view.region_values == (10, 20, 30, 40, 50, 60)
        with pytest.raises(NeurositeError, match="has 6 regions"):
            read_cohort(SERIES_FORMATS["npy"](tmp_path / "b", make_study(region_count=7)), options)
