import tracemalloc

import nibabel as nib
import numpy as np
import pytest
from nilearn.maskers import NiftiLabelsMasker

import neurosite as ns
from neurosite.io import region_means as module
from neurosite.io.region_means import extract_region_means

AFFINE = np.diag([-3.0, 3, 3, 1])


def write_atlas(path, shape=(9, 10, 8), affine=AFFINE, seed=0):
    labels = np.random.default_rng(seed).choice([0, 2, 3, 7, 40], shape).astype(np.int16)
    nib.save(nib.Nifti1Image(labels, affine), path)
    return path


def write_scan(path, dtype="<f4", shape=(9, 10, 8, 25), seed=0):
    values = np.random.default_rng(seed).normal(500, 20, shape)
    if "f" in dtype:
        values[0, :3, 0, 1] = np.nan, np.inf, -np.inf
    header = nib.Nifti1Header(endianness=dtype[0])
    header.set_data_dtype(dtype)  # integers get a slope and an intercept
    nib.save(nib.Nifti1Image(values, AFFINE, header), path)
    return path


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ["a.nii", "a.nii.gz"])
@pytest.mark.parametrize("dtype", ["<f4", ">f8", "<i2", ">i2", "<u1"])
@pytest.mark.parametrize("voxel", [3, 2])
def test_extract_region_means_matches_nilearn(tmp_path, monkeypatch, name, dtype, voxel):
    monkeypatch.setattr(module, "BLOCK_BYTES", 20_000)
    shape = (9, 10, 8) if voxel == 3 else (14, 15, 12)
    atlas = write_atlas(tmp_path / "atlas.nii", shape, np.diag([-voxel, voxel, voxel, 1.0]))
    scan = write_scan(tmp_path / name, dtype)
    (means,) = extract_region_means(scan, [atlas])
    expected = NiftiLabelsMasker(atlas, standardize=None).fit_transform(scan)
    assert list(means) == [2, 3, 7, 40]
    np.testing.assert_allclose(np.column_stack(list(means.values())), expected, rtol=1e-6)


@pytest.mark.parametrize("name", ["a.nii", "a.nii.gz"])
def test_extract_region_means_with_truncated_file(tmp_path, name):
    scan = write_scan(tmp_path / name)
    scan.write_bytes(scan.read_bytes()[:-200])
    with pytest.raises(ns.NeurositeError, match=f"{name}: it is damaged"):
        extract_region_means(scan, [write_atlas(tmp_path / "atlas.nii")])


def test_extract_region_means_with_wrong_checksum(tmp_path):
    content = bytearray((scan := write_scan(tmp_path / "a.nii.gz")).read_bytes())
    content[-6] ^= 1
    scan.write_bytes(content)
    with pytest.raises(ns.NeurositeError, match="damaged"):
        extract_region_means(scan, [write_atlas(tmp_path / "atlas.nii")])


def test_extract_region_means_peak_memory(tmp_path):
    scan = write_scan(tmp_path / "a.nii", shape=(30, 30, 30, 300))
    atlas = write_atlas(tmp_path / "atlas.nii", (30, 30, 30))
    tracemalloc.start()
    extract_region_means(scan, [atlas])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < scan.stat().st_size / 3


def test_shared_image_decompressed_once(tmp_path, monkeypatch):
    (data := tmp_path / "data").mkdir()
    for subject in range(3):
        write_scan(data / f"s{subject}.nii.gz", seed=subject)
    atlases = [write_atlas(tmp_path / f"atlas{seed}.nii", seed=seed) for seed in (0, 1)]
    options = {"labels": "optional", "cache": False}
    separate = [ns.feature_matrix(ns.load_cohort(data, atlas=a, **options)) for a in atlases]
    opened, original = [], module.igzip.open
    monkeypatch.setattr(module.igzip, "open", lambda path: opened.append(path) or original(path))
    combined = ns.load_cohort([data, data], atlas=atlases, **options)
    np.testing.assert_array_equal(ns.feature_matrix(combined), np.hstack(separate))
    assert len(opened) == 3
