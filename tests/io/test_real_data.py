"""Reading real files.

NEUROSITE_ABIDE names a copy of the bucket with cc200, ho and aal, and NEUROSITE_SAMPLES a directory
of other pipelines' output and ABIDE's tables.
"""

import os
from pathlib import Path

import numpy as np
import pytest
from testing.writers import read_all

from neurosite.io.arrays import cohort_from_arrays
from neurosite.io.formats.tables import read_table
from neurosite.io.options import ReadOptions
from neurosite.io.reading import read_cohort

pytestmark = pytest.mark.slow


def get_directory_or_skip(variable):
    if not os.environ.get(variable):
        pytest.skip(f"{variable} is not set")
    return Path(os.environ[variable])


@pytest.fixture
def abide():
    return get_directory_or_skip("NEUROSITE_ABIDE")


@pytest.fixture
def samples():
    return get_directory_or_skip("NEUROSITE_SAMPLES")


def test_papers_cohort(abide):
    cohort = read_cohort(abide / "Outputs/cpac/filt_global/rois_cc200")
    assert (len(cohort), cohort.labels.sum(), len(set(cohort.sites))) == (1035, 505, 17)
    assert len(cohort.exclusions) == 77
    assert (cohort.people["mean_fd"] < 0.2).sum() == 884
    assert 105 < cohort.people["fiq"].mean() < 112
    assert cohort.views[0].atlas == abide / "Resources/cc200_roi_atlas.nii.gz"
    for scan in cohort.views[0].scans[::200]:
        np.testing.assert_array_equal(scan.read()[0], np.loadtxt(scan.name))


@pytest.mark.slow
@pytest.mark.parametrize(("subset", "subject_count"), [("all", 1102), ("quality-checked", 871)])
def test_other_subsets_and_views(abide, subset, subject_count):
    options = ReadOptions(glob=("*_ho.1D", "*_aal.1D"), abide_subset=subset)
    cohort = read_cohort([abide, abide], options)
    assert (len(cohort), len(cohort.exclusions)) == (subject_count, 1112 - subject_count)
    assert [(view.name, len(view.regions)) for view in cohort.views] == [("ho", 111), ("aal", 116)]
    assert cohort.views[1].region_names[0] == "Precentral_L"


@pytest.mark.parametrize(
    ("data", "shapes"),
    [
        ("halfpipe", [(152, 434)]),
        ("giga_connectome", [(180, 100)]),
        ("dpabi", [(195, 116), (195, 116), (235, 116)]),
        ("raw_scale", [(145, 116)]),
    ],
)
def test_samples(samples, data, shapes):
    cohort = read_cohort(samples / "formats" / data, ReadOptions(labels="optional"))
    assert [scan.shape for scan in read_all(cohort)] == shapes


def test_series_match_halfpipe_matrix(samples):
    options = ReadOptions(labels="optional", glob=("*timeseries.tsv", "*matrix.tsv"))
    cohort = read_cohort([samples / "formats/halfpipe"] * 2, options)
    np.testing.assert_allclose(
        np.corrcoef(read_all(cohort)[0].T), read_all(cohort, 1)[0], atol=1e-6
    )
    assert cohort.people["mean_fd"][0] == pytest.approx(0.162, abs=1e-3)


def test_images(samples, tmp_path):
    import nibabel

    image = nibabel.load(samples / "formats/bold_4d/fmri1.nii.gz")
    labels = np.broadcast_to(np.arange(18, dtype=np.int16) // 3, image.shape[:3])
    nibabel.Nifti1Image(labels, image.affine).to_filename(tmp_path / "slabs.nii")
    options = ReadOptions(labels="optional", atlas=(tmp_path / "slabs.nii",))
    scans = read_all(read_cohort(samples / "formats/bold_4d", options))
    assert [scan.shape for scan in scans] == [(40, 5), (40, 5)]
    np.testing.assert_allclose(scans[0][:, 0], image.get_fdata()[labels == 1].mean(0), rtol=1e-5)


@pytest.mark.slow
def test_abide_2_table(samples):
    table = read_table(samples / "tables/ABIDEII_Composite_Phenotypic.csv")
    cohort = cohort_from_arrays(np.random.default_rng(0).normal(size=(1114, 5, 3)), table)
    assert (len(cohort), cohort.labels.sum()) == (1114, 521)
    assert cohort.people["age"].notna().all()
    assert {"NYU", "U_MIA"} <= set(cohort.sites)
