import json
from dataclasses import replace
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from nilearn.interfaces.fmriprep import load_confounds_strategy
from nilearn.maskers import NiftiLabelsMasker

import neurosite as ns
from neurosite.io.images import enable_detrending

VOLUME_COUNT, REGION_COUNT = 90, 64
STRATEGIES = ("simple", "scrubbing", "compcor", "ica_aroma")
EXPANDED = {
    **{f"trans_{axis}": axis.upper() for axis in "xyz"},
    **{f"rot_{axis}": f"Rot{axis.upper()}" for axis in "xyz"},
    "csf": "CSF",
    "white_matter": "WhiteMatter",
}
LEGACY_NAMES = {
    **EXPANDED,
    **{f"a_comp_cor_{index:02}": f"aCompCor{index:02}" for index in range(6)},
    "t_comp_cor_00": "tCompCor00",
    "global_signal": "GlobalSignal",
    "std_dvars": "stdDVARS",
    "dvars": "non-stdDVARS",
    "framewise_displacement": "FramewiseDisplacement",
    "cosine00": "Cosine00",
    "non_steady_state_outlier00": "NonSteadyStateOutlier00",
}


@pytest.fixture
def atlas(tmp_path):
    labels = (np.arange(128, dtype="i2") % REGION_COUNT + 1).reshape(4, 4, 8)
    nib.save(nib.Nifti1Image(labels, np.eye(4)), path := tmp_path / "atlas.nii")
    return path


def write_run(directory, subject=1, version="20", strategy="simple"):
    """Write an image with linear drift, and its confounds, as that fMRIPrep version names them."""
    directory.mkdir(exist_ok=True)
    rng, volumes = np.random.default_rng(subject), np.arange(VOLUME_COUNT)
    table = pd.DataFrame({name: rng.normal(size=VOLUME_COUNT) for name in LEGACY_NAMES})
    table["std_dvars"] = np.where(volumes == 60, 2.0, 1.0)
    table["framewise_displacement"] = np.where(np.isin(volumes, [20, 23]), 0.9, 0.1)
    table.loc[0, ["std_dvars", "framewise_displacement"]] = np.nan
    table["non_steady_state_outlier00"] = (volumes == 0).astype(int)
    voxels = 500 + rng.normal(size=(4, 4, 8, VOLUME_COUNT)) + volumes / 30 + table["csf"].to_numpy()

    prefix, space = f"{directory}/sub-{subject}_task-rest", "space-MNI152NLin2009cAsym"
    description = "smoothAROMAnonaggr" if strategy == "ica_aroma" else "preproc"
    image = f"{prefix}_{space}_desc-{description}_bold.nii.gz"
    confounds = f"{prefix}_desc-confounds_{'regressors' if version == '1.2' else 'timeseries'}"
    if version == "1.0":
        variant = f"_variant-{description}" if strategy == "ica_aroma" else ""
        image = f"{prefix}_bold_{space}{variant}_preproc.nii.gz"
        confounds, table = f"{prefix}_bold_confounds", table.rename(columns=LEGACY_NAMES)
        mask = nib.Nifti1Image(np.ones((4, 4, 8)), np.eye(4))
        nib.save(mask, f"{prefix}_bold_{space}_brainmask.nii.gz")
    elif version == "20":
        for name in EXPANDED:
            table[f"{name}_derivative1"] = np.r_[np.nan, np.diff(table[name])]
            table[f"{name}_power2"] = table[name] ** 2
            table[f"{name}_derivative1_power2"] = table[f"{name}_derivative1"] ** 2
        masks = {name: {"Mask": "combined"} for name in table if name.startswith("a_comp")}
        (directory / f"{confounds}.json").write_text(json.dumps(masks))
    table.to_csv(f"{confounds}.tsv", sep="\t", index=False, na_rep="n/a")
    nib.save(nib.Nifti1Image(voxels, np.eye(4)), image)
    return image


def compute_masker_series(image, atlas, strategy, detrend=False):
    confounds, sample_mask = load_confounds_strategy(image, denoise_strategy=strategy)
    masker = NiftiLabelsMasker(atlas, standardize=None, detrend=detrend)
    return masker.fit_transform(image, confounds=confounds, sample_mask=sample_mask)


def compute_masker_edges(image, atlas, strategy, detrend=False):
    series = compute_masker_series(image, atlas, strategy, detrend)
    return np.corrcoef(series.T)[np.triu_indices(REGION_COUNT, 1)]


def compute_edges(cohort):
    return ns.feature_matrix(cohort, ns.make_model("svm"))[0]


@pytest.mark.parametrize("version", ["20", "1.2", "1.0"])
@pytest.mark.parametrize("strategy", STRATEGIES)
def test_denoising_matches_nilearn_masker(tmp_path, atlas, strategy, version):
    reference = write_run(tmp_path / "reference", strategy=strategy)
    write_run(tmp_path / "data", version=version, strategy=strategy)
    denoise = None if strategy in ("simple", "ica_aroma") else strategy
    cohort = ns.load_cohort(tmp_path / "data", atlas=atlas, denoise=denoise, labels="optional")
    expected = compute_masker_edges(reference, atlas, strategy)
    np.testing.assert_allclose(compute_edges(cohort), expected, atol=1e-5)
    assert cohort.people["mean_fd"].item() == pytest.approx((87 * 0.1 + 2 * 0.9) / 89)


def test_legacy_confounds_without_csf(tmp_path, atlas):
    write_run(data := tmp_path / "data", version="1.0")
    (path,) = data.glob("*.tsv")
    pd.read_csv(path, sep="\t").drop(columns="CSF").to_csv(path, sep="\t", index=False)
    with pytest.raises(ns.NeurositeError, match="csf"):
        ns.load_cohort(data, atlas=atlas, labels="optional")


def test_enable_detrending_bypasses_cached_features(tmp_path, atlas):
    image = write_run(tmp_path / "data")
    cohort = ns.load_cohort(tmp_path / "data", atlas=atlas, labels="optional")
    not_detrended = compute_edges(cohort)
    detrended = compute_edges(replace(cohort, views=(enable_detrending(cohort.views[0]),)))
    expected = compute_masker_edges(image, atlas, "simple", detrend=True)
    np.testing.assert_allclose(detrended, expected, atol=1e-5)
    assert np.abs(detrended - not_detrended).max() > 0.05


@pytest.mark.slow
@pytest.mark.parametrize("is_released", [True, False])
def test_predict_detrends_only_for_released_model(tmp_path, atlas, is_released):
    if is_released:
        model = ns.load_model(
            Path(__file__).parents[1] / "released/0.3.0/models/log-ridge-64-regions.model"
        )
    else:
        model = ns.train(ns.simulate(people=40, regions=REGION_COUNT, effect=2), jobs=1)
    model.save(path := tmp_path / "resaved.model")
    image = write_run(data := tmp_path / "data")
    probabilities = {}
    for detrend in (True, False):
        series = compute_masker_series(image, atlas, "simple", detrend)
        cohort = ns.cohort_from_arrays([series])
        probabilities[detrend] = ns.predict(path, cohort)["probability"].item()
    assert probabilities[True] != pytest.approx(probabilities[False], rel=1e-3)
    from_files = ns.predict(path, data, atlas=atlas)
    from_cohort = ns.predict(path, ns.load_cohort(data, atlas=atlas, labels="optional"))
    for table in (from_files, from_cohort):
        assert table["probability"].item() == pytest.approx(probabilities[is_released], rel=1e-4)
