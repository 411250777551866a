import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from testing.atlas_writers import (
    AFFINE,
    build_slab_labels,
    write_atlas,
    write_cifti_scans,
    write_scans,
)
from testing.writers import make_study, write_table

import neurosite as ns
from neurosite.io.atlas_overlap import compute_atlas_overlap
from neurosite.io.options import ReadOptions
from neurosite.io.parcellations import LabelVolume, Parcellation
from neurosite.io.reading import read_cohort

STUDY = make_study(subject_count=4)
SOURCE_LABELS = build_slab_labels([4] * 6)
TARGET_LABELS = build_slab_labels([5, 7, 6, 6], [10, 20, 30, 40])
WEIGHTS = np.array([
    [4 / 5, 1 / 5, 0, 0, 0, 0], [0, 3 / 7, 4 / 7, 0, 0, 0],
    [0, 0, 0, 4 / 6, 2 / 6, 0], [0, 0, 0, 0, 2 / 6, 4 / 6],
])  # fmt: skip


@pytest.fixture
def read_mapped(tmp_path):
    def read(scans=None, source=SOURCE_LABELS, target=TARGET_LABELS, target_affine=AFFINE):
        options = ReadOptions(
            atlas=(write_atlas(tmp_path / "source.nii", source),),
            to_atlas=(write_atlas(tmp_path / "target.nii", target, target_affine),),
        )
        return read_cohort(write_scans(tmp_path / "scans", STUDY, scans), options)

    return read


def read_first_scan(cohort):
    return cohort.views[0].scans[0].read()[0]


def test_to_atlas_weights_series_by_overlap(read_mapped):
    cohort = read_mapped()
    np.testing.assert_allclose(read_first_scan(cohort), STUDY.series[0] @ WEIGHTS.T)
    (view,) = cohort.views
    assert (view.regions, view.atlas.name) == (("10", "20", "30", "40"), "target.nii")
    assert view.atlas in cohort.sources
    assert "mapped by spatial overlap from source (6 parcels) onto target" in cohort.notes[-1]


def test_to_atlas_of_matrices_equals_that_of_standardized_series(read_mapped):
    series = STUDY.series[0] / STUDY.series[0].std(axis=0)
    mapped = read_first_scan(read_mapped(STUDY.matrices))
    np.testing.assert_allclose(mapped, np.corrcoef(WEIGHTS @ series.T), atol=1e-12)


@pytest.mark.parametrize("seed", range(3))
def test_to_atlas_equals_extraction_from_image(tmp_path, read_mapped, seed):
    rng = np.random.default_rng(seed)
    source = np.where(
        rng.random(SOURCE_LABELS.shape) < 0.3, np.roll(SOURCE_LABELS, 3, 0), SOURCE_LABELS
    )
    target = np.where(rng.random(source.shape) < 0.3, np.roll(TARGET_LABELS, 2, 0), TARGET_LABELS)
    mapped = read_mapped(source=source, target=target)
    directory = write_table(tmp_path / "images", STUDY)
    for subject, series in STUDY.scans:
        nib.Nifti1Image(series.T[source - 1], AFFINE).to_filename(directory / f"{subject}.nii")
    extracted = read_cohort(directory, ReadOptions(atlas=(tmp_path / "target.nii",)))
    np.testing.assert_allclose(read_first_scan(mapped), read_first_scan(extracted), atol=1e-12)


@pytest.mark.parametrize("is_matrix", [False, True])
def test_to_atlas_onto_itself_changes_nothing(read_mapped, is_matrix):
    scans = [scan.copy() for scan in (STUDY.matrices if is_matrix else STUDY.series)]
    scans[0][:, 2] = np.nan
    if is_matrix:
        scans[0][2] = scans[0][0, 1] = scans[0][1, 0] = np.nan
    flip = np.diag([-1.0, 1, 1, 1])
    flip[0, 3] = len(SOURCE_LABELS) - 1
    for target, affine in [(SOURCE_LABELS, AFFINE), (SOURCE_LABELS[::-1], AFFINE @ flip)]:
        mapped = read_mapped(scans, target=target, target_affine=affine)
        np.testing.assert_allclose(read_first_scan(mapped), scans[0], atol=1e-12)


def test_to_atlas_with_other_grid_and_axis_order(read_mapped):
    fine = TARGET_LABELS.repeat(2, axis=0).transpose(2, 0, 1)
    affine = AFFINE @ [[0, 0.5, 0, -0.25], [0, 0, 1, 0], [1, 0, 0, 0], [0, 0, 0, 1]]
    mapped = read_mapped(target=fine, target_affine=affine)
    np.testing.assert_allclose(read_first_scan(mapped), STUDY.series[0] @ WEIGHTS.T)


def test_compute_atlas_overlap_with_ribbon_between_voxel_centers():
    ribbon = np.full((12, 3, 3), -1)
    ribbon[[0, 2]], ribbon[3] = 0, 1
    source = Parcellation((LabelVolume(ribbon, np.eye(4)),), 2)
    affine = np.diag([3.0, 3, 3, 1])
    affine[:3, 3] = 1
    target = Parcellation((LabelVolume(np.array([0, 0, 1, 1]).reshape(4, 1, 1), affine),), 2)
    overlap = compute_atlas_overlap(source, target)
    np.testing.assert_allclose(overlap.weights, [[2 / 6, 1 / 6], [0, 0]])
    np.testing.assert_allclose(overlap.coverage, [[0.5, 0.5], [0, 0]])


def test_to_atlas_with_uncovered_region(read_mapped):
    cohort = read_mapped(source=build_slab_labels([4, 4, 4, 4, 2, 2]))
    assert np.isnan(read_first_scan(cohort)).all(axis=0).tolist() == [False, False, False, True]
    mapping = cohort.views[0].mapping
    assert (mapping.coverage, mapping.uncovered) == ((1, 1, 1, 0.333), ("40",))


@pytest.mark.parametrize("value", [np.nan, 0, 7])
def test_to_atlas_with_parcel_missing_from_one_scan(read_mapped, value):
    scans = [scan.copy() for scan in STUDY.series]
    scans[0][:, [1, 5]] = value
    mapped = read_first_scan(read_mapped(scans))
    np.testing.assert_allclose(mapped[:, :2], scans[0][:, [0, 2]])
    assert np.isnan(mapped).any(axis=0).tolist() == [False, False, False, True]


def test_to_atlas_with_parcel_that_spans_many_regions(read_mapped):
    source = build_slab_labels([2, 2, 2, 2, 4, 12])
    cohort = read_mapped(source=source, target=build_slab_labels([2] * 12))
    assert np.isnan(read_first_scan(cohort)[0]).tolist() == [False] * 6 + [True] * 6
    assert cohort.views[0].mapping.unresolved == tuple(map(str, range(7, 13)))


def test_to_atlas_with_subcortical_voxels_in_cifti_header(tmp_path):
    voxels = {"THALAMUS_LEFT": SOURCE_LABELS == 5, "CEREBELLUM_LEFT": SOURCE_LABELS == 6}
    options = ReadOptions(
        atlas=(write_atlas(tmp_path / "cortex.nii", build_slab_labels([4] * 4)),),
        to_atlas=(write_atlas(tmp_path / "target.nii", TARGET_LABELS),),
    )
    cohort = read_cohort(write_cifti_scans(tmp_path / "scans", STUDY, voxels), options)
    np.testing.assert_allclose(read_first_scan(cohort), STUDY.series[0] @ WEIGHTS.T, atol=1e-6)


def test_to_atlas_changes_fingerprint(read_mapped):
    first = read_mapped().views[0].scans[0].compute_fingerprint()
    other = read_mapped(target=build_slab_labels([6] * 4, [10, 20, 30, 40]))
    assert other.views[0].scans[0].compute_fingerprint() != first


def test_to_atlas_with_bad_input(tmp_path, read_mapped):
    with pytest.raises(ns.NeurositeError, match=r"0 of the 4 regions .* in one space"):
        read_mapped(target_affine=AFFINE + np.eye(4, k=3) * 500)
    target = (tmp_path / "target.nii",)
    with pytest.raises(ns.NeurositeError, match="give `atlas` the label image"):
        read_cohort(tmp_path / "scans", ReadOptions(to_atlas=target))
    directory = write_scans(tmp_path / "partial_correlation", STUDY, STUDY.matrices)
    with pytest.raises(ns.NeurositeError, match="partial connectomes, which cannot be mapped"):
        read_cohort(directory, ReadOptions(atlas=(tmp_path / "source.nii",), to_atlas=target))


def read_labelled_scans(directory, labels, values, **options):
    """Read scans whose header is `labels`, with an atlas of one voxel for each of `values`."""
    atlas = write_atlas(directory / "atlas.nii", np.array(values, np.int16).reshape(-1, 1, 1))
    scans = write_table(directory / "scans", STUDY)
    for seed, subject in enumerate(STUDY.ids):
        series = np.random.default_rng(seed).normal(size=(12, len(labels)))
        pd.DataFrame(series, columns=labels).to_csv(scans / f"{subject}.csv", index=False)
    return read_cohort(scans, ReadOptions(atlas=(atlas,), **options)).views[0]


@pytest.mark.parametrize(
    ("numbers", "values"),
    [
        (range(1, 201), range(1, 334)),  # CC200 with Gordon's image
        (range(1, 301), range(1, 334)),
        ([1, *range(3, 201)], range(1, 247)),
        (range(10, 101, 10), range(1, 101)),
    ],
)
def test_atlas_refuses_numbers_of_smaller_atlas(tmp_path, numbers, values):
    labels = [f"Mean_{number}" for number in numbers]
    message = f"{len(values)} regions, which do not match the {len(labels)} of the scans"
    with pytest.raises(ns.NeurositeError, match=f"{message}.*`columns='1-{len(labels)}'`"):
        read_labelled_scans(tmp_path, labels, values)
    view = read_labelled_scans(tmp_path, labels, values, columns=f"1-{len(labels)}")
    assert view.region_values == tuple(numbers)


@pytest.mark.parametrize(
    ("numbers", "values"),
    [
        (range(1, 58), range(1, 61)),
        ([*range(1, 20), *range(35, 61)], range(1, 61)),
        (range(2001, 2451, 10), range(2001, 2601, 10)),  # as AAL without its cerebellum
    ],
)
def test_atlas_accepts_scans_that_lack_some_regions(tmp_path, numbers, values):
    view = read_labelled_scans(tmp_path, [f"Mean_{number}" for number in numbers], values)
    assert view.region_values == tuple(numbers)


def test_atlas_refuses_match_by_position_that_names_contradict(tmp_path):
    (tmp_path / "atlas.csv").write_text("index,name\n1,Insula\n2,Cuneus\n3,Putamen\n4,Vermis\n")
    view = read_labelled_scans(tmp_path, ["Insula", "Cuneus", "Putamen", "Verm"], range(1, 5))
    assert view.region_values == (1, 2, 3, 4)
    with pytest.raises(ns.NeurositeError, match="region names in another order"):
        read_labelled_scans(tmp_path, ["Cuneus", "Insula", "Putamen", "Verm"], range(1, 5))
