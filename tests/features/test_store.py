import gc
import pickle
import weakref
from dataclasses import replace

import numpy as np
import pytest

import neurosite as ns
from neurosite.features.extractors import EXTRACTORS, Extractor
from neurosite.features.scan_features import LOG, PEARSON, Feature
from neurosite.features.store import FeatureStore


class MaximumExtractor(Extractor):
    name, needs_series = "maximum", True

    def get_feature_names(self, regions):
        return list(regions)

    def transform(self, scan):
        return np.vstack(scan.contents.runs).max(axis=0)


def make_view():
    return ns.simulate(people=8, regions=5).views[0]


@pytest.mark.parametrize("name", EXTRACTORS)
def test_get_feature_names_matches_transform(name):
    view, feature = make_view(), Feature(name, 2 if name in ("eigenvectors", "volumes") else 0.5)
    names = feature.extractor.get_feature_names(view.regions)
    assert FeatureStore(1, False).get_values(view, feature).shape == (8, len(set(names)))


def test_feature_with_unknown_kind():
    with pytest.raises(ns.NeurositeError, match=r"one of pearson, .*; got 'absent'"):
        Feature("absent")


def test_store_reuses_values_for_subsets_without_disk_cache(monkeypatch):
    cohort = ns.screen(ns.simulate(people=8, regions=5), None, FeatureStore(1, False))
    values = FeatureStore(1, False).get_values(cohort.views[0], LOG)
    gram = FeatureStore(1, False).get_gram_matrix(cohort.views[0], LOG)
    monkeypatch.delattr(Feature, "compute")
    for rows in ([5, 1, 1], [7, 5, 0], list(range(8))):
        view, store = cohort.take(rows).views[0], FeatureStore(1, False)
        np.testing.assert_array_equal(store.get_values(view, LOG), values[rows])
        np.testing.assert_array_equal(store.get_gram_matrix(view, LOG), gram[np.ix_(rows, rows)])
    assert store.get_values(view, LOG) is store.get_values(replace(view, name="other"), LOG)


@pytest.mark.slow
def test_store_frees_arrays_with_their_scans():
    view, store = make_view(), FeatureStore(1, False)
    whole = weakref.ref(store.get_values(view, PEARSON))
    view = view.select_rows(np.arange(4))
    subset = weakref.ref(store.get_values(view, PEARSON))
    gc.collect()
    assert whole() is None
    assert subset() is not None
    del view
    gc.collect()
    assert subset() is None


def test_custom_extractor_bypasses_disk_cache_and_is_pickled(tmp_path, monkeypatch):
    monkeypatch.setenv("NEUROSITE_CACHE", str(tmp_path))
    with monkeypatch.context() as patch:
        patch.setitem(EXTRACTORS, "maximum", MaximumExtractor)
        content = pickle.dumps(Feature("maximum"))
    view = make_view()
    expected = [scan.read()[0].max(axis=0) for scan in view.scans]
    actual = FeatureStore(1).get_values(view, pickle.loads(content))
    np.testing.assert_allclose(actual, expected, rtol=1e-6)
    assert not list(tmp_path.iterdir())
