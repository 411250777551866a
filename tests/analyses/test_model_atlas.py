"""A saved model stores its atlas, and maps scans of another atlas onto it."""

import numpy as np
import pandas as pd
import pytest
from testing.atlas_writers import AFFINE, build_slab_labels, write_atlas, write_scans
from testing.writers import make_study

import neurosite as ns

pytestmark = pytest.mark.slow
MODEL_LABELS = build_slab_labels([4] * 6)
NEW_STUDY = make_study(subject_count=24, volume_count=60, seed=1)


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    """A directory with a model whose atlas image is deleted, and a model that had none."""
    directory = tmp_path_factory.mktemp("models")
    scans = write_scans(directory / "training", make_study(subject_count=40, volume_count=60))
    atlas = write_atlas(directory / "atlas.nii", MODEL_LABELS)
    ns.train(ns.load_cohort(scans, atlas=atlas)).save(directory / "atlas.model")
    ns.train(ns.load_cohort(scans)).save(directory / "no-atlas.model")
    atlas.unlink()
    return directory


@pytest.fixture(scope="module")
def expected(directory):
    scans = write_scans(directory / "new", NEW_STUDY)
    return ns.predict(directory / "atlas.model", scans)["probability"]


def write_split_cohort(directory):
    """Write `NEW_STUDY` in an atlas that halves each of the model's regions."""
    rng, scans = np.random.default_rng(0), []
    for series in NEW_STUDY.series:
        noise = rng.normal(size=series.shape)
        scans.append(np.stack([series + noise, series - noise], axis=2).reshape(len(series), -1))
    atlas = write_atlas(directory / "halves.nii", build_slab_labels([2] * 12))
    return write_scans(directory / "scans", NEW_STUDY, scans), atlas


@pytest.mark.slow
def test_predict_maps_onto_stored_atlas(tmp_path, directory, expected):
    scans, atlas = write_split_cohort(tmp_path)
    model = ns.load_model(directory / "atlas.model")
    for table in (
        model.predict(scans, atlas=atlas),
        model.predict(ns.load_cohort(scans, atlas=atlas)),
    ):
        np.testing.assert_allclose(table["probability"], expected, atol=1e-4)


def test_predict_maps_other_atlas_with_equal_labels(tmp_path, directory, expected):
    scans = write_scans(tmp_path / "scans", NEW_STUDY, [s[:, ::-1] for s in NEW_STUDY.series])
    atlas = write_atlas(tmp_path / "reversed.nii", MODEL_LABELS[::-1])
    table = ns.predict(directory / "atlas.model", scans, atlas=atlas)
    np.testing.assert_allclose(table["probability"], expected, atol=1e-4)


@pytest.mark.parametrize("is_pooled", [False, True])
def test_predict_reads_mapped_training_data_from_toml(tmp_path, directory, caplog, is_pooled):
    scans, atlas = write_split_cohort(tmp_path)
    target = write_atlas(tmp_path / "target.nii", MODEL_LABELS)
    others = [{"data": directory / "training", "atlas": target}] * is_pooled
    model = ns.train(ns.load_cohort(scans, atlas=atlas, to_atlas=target, cohort=others))
    with pytest.raises(ns.NeurositeError, match="unless `training_data` is a TOML file"):
        model.predict(scans, atlas=atlas, training_data=scans)
    (settings := tmp_path / "training.toml").write_text('data = "scans"\natlas = "halves.nii"\n')
    table = model.predict(scans, atlas=atlas, training_data=[settings, *others])
    assert table["note"].str.contains(", as ").any()
    assert "may go undetected" not in caplog.text  # every training scan was found by its hash


def test_predict_refuses_to_map_partial_correlations(tmp_path, directory):
    scans = write_scans(tmp_path / "partial_correlation", NEW_STUDY, NEW_STUDY.matrices)
    atlas = write_atlas(tmp_path / "reversed.nii", MODEL_LABELS[::-1])
    with pytest.raises(ns.NeurositeError, match="partial connectomes, which cannot be mapped"):
        ns.predict(directory / "atlas.model", scans, atlas=atlas)


def test_validate_does_not_map_resampled_atlas(tmp_path, directory):
    affine = AFFINE @ np.diag([0.5, 1, 1, 1])
    atlas = write_atlas(tmp_path / "fine.nii", MODEL_LABELS.repeat(2, axis=0), affine)
    scans = write_scans(tmp_path / "scans", NEW_STUDY)
    result = ns.validate(directory / "atlas.model", scans, atlas=atlas)
    assert result.run.cohort.views[0].mapping is None


def test_predict_without_either_atlas(tmp_path, directory, expected):
    scans, atlas = write_split_cohort(tmp_path)
    with pytest.raises(ns.NeurositeError, match="give `atlas` the label image of these scans, to"):
        ns.predict(directory / "atlas.model", scans)
    with pytest.raises(ns.NeurositeError, match=r"the model stores no atlas.*`to_atlas`"):
        ns.predict(directory / "no-atlas.model", scans, atlas=atlas)
    target = write_atlas(tmp_path / "target.nii", MODEL_LABELS)
    table = ns.predict(directory / "no-atlas.model", scans, atlas=atlas, to_atlas=target)
    np.testing.assert_allclose(table["probability"], expected, atol=1e-4)


@pytest.mark.slow
def test_validate_command_reports_mapping(tmp_path, directory, expected, command):
    scans, atlas = write_split_cohort(tmp_path)
    out = tmp_path / "out"
    status, _ = command(
        "validate", directory / "atlas.model", scans, "--atlas", atlas, "--out", out
    )
    assert status == 0
    predictions = pd.read_csv(out / "predictions.csv")
    np.testing.assert_allclose(predictions["probability"], expected, atol=1e-4)
    assert "6 of its 6 regions have a signal" in (out / "report.html").read_text()
    assert ns.load_result(out).run.cohort.views[0].mapping.coverage == (1,) * 6
