"""Stored features and tasks are keyed by the input bytes and the source code."""

import shutil

import nibabel
import numpy as np
import pytest
from helpers import make_small_cohort, read_time_series, replace_time_series, write_cohort

import neurosite as ns
from neurosite.analyses.evaluation import planning
from neurosite.execution import cluster, fingerprints
from neurosite.features.scan_features import Feature
from neurosite.features.store import FeatureStore
from neurosite.io.region_means import SharedImage, extract_region_means
from neurosite.io.scans import FileScan
from neurosite.support import code_fingerprint

SPEARMAN = Feature("spearman")


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("NEUROSITE_CACHE", str(tmp_path / "cache"))


def assert_cache_matches_files(directory):
    cached, fresh = (
        FeatureStore(1, cache).get_values(
            ns.load_cohort(directory, jobs=1, cache=cache).views[0], SPEARMAN
        )
        for cache in (True, False)
    )
    np.testing.assert_array_equal(cached, fresh)


@pytest.mark.slow
def test_extractor_refuses_files_rewritten_after_loading(tmp_path):
    original = write_cohort(make_small_cohort(regions=6), tmp_path / "original")
    cohort = ns.load_cohort(shutil.copytree(original, tmp_path / "live"), jobs=1)
    replacement = write_cohort(make_small_cohort(regions=6, sample=1), tmp_path / "replacement")
    shutil.copytree(replacement, tmp_path / "live", dirs_exist_ok=True)
    with pytest.raises(ns.NeurositeError, match=r"sub-001.*modified after the cohort was loaded"):
        FeatureStore(1).get_values(cohort.views[0], SPEARMAN)
    assert_cache_matches_files(original)


@pytest.mark.slow
def test_extractor_refuses_file_rewritten_between_hashing_and_reading(tmp_path, monkeypatch):
    original = write_cohort(make_small_cohort(regions=6), tmp_path / "original")
    live, read = shutil.copytree(original, tmp_path / "live"), FileScan.read

    def rewrite_and_read(scan):
        shutil.copy(original / "sub-048.tsv", scan.paths[0])
        return read(scan)

    with monkeypatch.context() as patch:
        patch.setattr(FileScan, "read", rewrite_and_read)
        with pytest.raises(ns.NeurositeError, match="modified after the cohort was loaded"):
            ns.load_cohort(live, jobs=1)
    assert_cache_matches_files(original)


def test_extractor_refuses_mutated_arrays():
    simulated = make_small_cohort(regions=6)
    scans = read_time_series(simulated)
    cohort = ns.screen(replace_time_series(simulated, scans))
    scans[3][:, 0] = scans[3][:, 1]
    with pytest.raises(ns.NeurositeError, match=r"view0\[3\].*modified"):
        FeatureStore(1).get_values(cohort.views[0], SPEARMAN)


@pytest.mark.parametrize("rewritten", ["bold.nii", "second.nii"])
def test_shared_image_discards_signals_of_rewritten_file(rewritten, tmp_path):
    rng = np.random.default_rng(0)

    def write_image(name):
        values = rng.integers(1, 4, size=(4, 4, 4, 5) if name == "bold.nii" else (4, 4, 4))
        nibabel.save(nibabel.Nifti1Image(values.astype(np.int16), np.eye(4)), tmp_path / "new.nii")
        return (tmp_path / "new.nii").replace(tmp_path / name)

    bold, first, second = map(write_image, ["bold.nii", "first.nii", "second.nii"])
    image = SharedImage(bold, [first, second])
    image.get_region_means(first)
    write_image(rewritten)
    np.testing.assert_equal(image.get_region_means(second), extract_region_means(bold, [second])[0])


def test_code_fingerprint_depends_on_source_only(tmp_path, monkeypatch):
    package = shutil.copytree(code_fingerprint.PACKAGE_DIRECTORY, tmp_path / "neurosite")
    monkeypatch.setattr(code_fingerprint, "PACKAGE_DIRECTORY", package)
    compute_uncached = code_fingerprint.compute_code_fingerprint.__wrapped__
    module = package / "models/base.py"
    module.write_bytes(module.read_bytes().replace(b"\n", b"\r\n"))
    (package / "models/.#base.py").write_text("a temporary file")
    assert compute_uncached() == code_fingerprint.CODE_FINGERPRINT
    module.write_bytes(module.read_bytes() + b"DEFAULT = 2\n")
    assert compute_uncached() != code_fingerprint.CODE_FINGERPRINT


@pytest.mark.slow
def test_evaluate_does_not_resume_with_other_code(tmp_path, monkeypatch):
    cohort = make_small_cohort(regions=6)
    options = {"folds": 2, "jobs": 1, "baseline": False, "out": tmp_path / "out"}
    ns.evaluate(cohort, **options)
    earlier_tasks = set(tmp_path.glob("out/tasks/*"))
    for module in (fingerprints, planning):
        monkeypatch.setattr(module, "CODE_FINGERPRINT", "other")
    with pytest.raises(ns.NeurositeError, match="other source code"):
        ns.evaluate(cohort, **options)
    ns.evaluate(cohort, overwrite=True, **options)
    assert earlier_tasks
    assert earlier_tasks.isdisjoint(tmp_path.glob("out/tasks/*"))


def test_cluster_worker_refuses_other_code():
    assert (
        "other source code" in cluster._run_remote_task(None, None, ns.__version__, "other").message
    )
