"""A saved model matches a new cohort's names, views and kind of connectome, or refuses it."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import neurosite as ns
from neurosite.analyses.new_cohort.name_matching import match_names

SUBJECT_COUNT, REGION_COUNT = 48, 8
LABELS = np.arange(SUBJECT_COUNT) // 3 % 2
RELEASED = Path(__file__).parents[1] / "released" / "0.3.0"


def build_table(seed, sites=("Nyu", "Ucla", "Yale"), **columns):
    subjects = [f"s{seed}-{index:02}" for index in range(SUBJECT_COUNT)]
    site = np.resize(sites, SUBJECT_COUNT)
    return pd.DataFrame({"subject": subjects, "site": site, "label": LABELS, **columns})


def generate_scans(seed, global_signal=0.0):
    rng = np.random.default_rng(seed)
    scans = rng.normal(size=(SUBJECT_COUNT, 60, REGION_COUNT))
    scans[:, :, 1] += 0.7 * LABELS[:, None] * scans[:, :, 0]
    scans[::3, :, 2] += scans[::3, :, 3]  # a site effect
    return scans + global_signal * rng.normal(size=(SUBJECT_COUNT, 60, 1))


def build_cohort(seed, **options):
    return ns.cohort_from_arrays(generate_scans(seed), build_table(seed), **options)


def assert_same_predictions(model, actual, expected, **options):
    pd.testing.assert_frame_equal(
        *(ns.predict(model, cohort, jobs=1, **options) for cohort in (actual, expected)), atol=1e-4
    )


def test_match_names_prefers_exact_spelling():
    assert match_names(["nyu", "Ucla", "KKI"], ["NYU", "Ucla"], "sites") == {"nyu": "NYU"}
    assert match_names(["a", "A"], ["A", "a"], "columns") == {}
    assert match_names(["a", "A"], ["A"], "columns") == {}


@pytest.mark.parametrize(
    ("names", "expected_names"), [(["ab", "aB"], ["AB"]), (["AB"], ["ab", "aB"])]
)
def test_match_names_refuses_ambiguous_spelling(names, expected_names):
    with pytest.raises(ns.NeurositeError, match="differ only by case"):
        match_names(names, expected_names, "columns")


def build_cohort_with_hand(seed, role, respell=str):
    hand = np.where(LABELS ^ (np.arange(SUBJECT_COUNT) % 7 == 0), "Left", "Right")
    table = build_table(seed, [*map(respell, ("Nyu", "Ucla", "Yale"))])
    table[respell("Hand")] = [*map(respell, hand)]
    table["label"] = np.where(np.arange(SUBJECT_COUNT) % 6 == 0, 1, LABELS)  # more at one site
    regions = [respell(f"Area{letter}") for letter in "abcdefgh"]
    options = {role: respell("Hand")} if role else {}
    return ns.cohort_from_arrays(generate_scans(seed), table, regions=regions, **options)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "role", "options"),
    [
        ("log-ridge", "predictor", {}),
        ("confounds", "confound", {}),
        ("log-ridge", None, {"harmonize": "combat"}),
    ],
)
def test_predict_ignores_case_of_columns_levels_and_sites(name, role, options, tmp_path):
    ns.train(build_cohort_with_hand(0, role), name, jobs=1, **options).save(tmp_path / "model")
    expected = build_cohort_with_hand(1, role)
    for respell in (str.lower, str.upper):
        actual = build_cohort_with_hand(1, role, respell)
        assert_same_predictions(tmp_path / "model", actual, expected)


@pytest.mark.slow
def test_validate_ignores_case_with_adaptation():
    model = ns.train(build_cohort_with_hand(0, "predictor"), harmonize="combat", jobs=1)
    cohorts = (build_cohort_with_hand(1, "predictor", respell) for respell in (str, str.upper))
    results = (ns.validate(model, cohort, adapt="controls", jobs=1) for cohort in cohorts)
    pd.testing.assert_frame_equal(*(result.predictions for result in results))


def test_predict_ignores_case_of_measures_unless_ambiguous():
    def build_measures_cohort(seed, columns):
        values = np.random.default_rng(seed).normal(size=(SUBJECT_COUNT, 3)) + LABELS[:, None]
        return replace(build_cohort(seed), tables={"anatomy": pd.DataFrame(values, None, columns)})

    model = ns.train(build_measures_cohort(0, ["Insula", "CA1", "Ca1"]), jobs=1)
    expected = build_measures_cohort(1, ["Insula", "CA1", "Ca1"])
    assert_same_predictions(model, build_measures_cohort(1, ["INSULA", "CA1", "Ca1"]), expected)
    with pytest.raises(ns.NeurositeError, match="differ only by case"):
        ns.predict(model, build_measures_cohort(1, ["Insula", "ca1", "other"]), jobs=1)


def build_two_views(seed, names, *, is_swapped=False, global_signal=0.8):
    views = [generate_scans(seed), generate_scans(seed + 100, global_signal)]
    scans = dict(zip(names, views[::-1] if is_swapped else views, strict=True))
    return ns.cohort_from_arrays(scans, build_table(seed))


@pytest.fixture(scope="module")
def two_view_model():
    return ns.train(build_two_views(0, ["gsr", "nogsr"]), jobs=1)


@pytest.mark.slow
def test_swapped_views_are_matched_by_mean_connectome(two_view_model, caplog):
    expected = build_two_views(1, "ab")
    expected_result = ns.validate(two_view_model, expected, jobs=1)
    assert "mean connectomes" not in caplog.text
    swapped = build_two_views(1, "ab", is_swapped=True)
    assert_same_predictions(two_view_model, swapped, expected)
    assert "b is the model's view gsr" in caplog.text
    actual_result = ns.validate(two_view_model, swapped, jobs=1)
    pd.testing.assert_frame_equal(actual_result.predictions, expected_result.predictions)


def test_swapped_views_are_refused_with_wrong_names_or_one_scan(two_view_model):
    misnamed = build_two_views(1, ["gsr", "nogsr"], is_swapped=True)
    for cohort in (misnamed, build_two_views(1, "ab", is_swapped=True).take([0])):
        with pytest.raises(ns.NeurositeError, match="seem swapped"):
            ns.predict(two_view_model, cohort, jobs=1)


@pytest.mark.slow
def test_views_with_equal_means_keep_their_order():
    model = ns.train(build_two_views(0, ["first", "second"], global_signal=0), jobs=1)
    unnamed, named = (build_two_views(1, n, global_signal=0) for n in ("ab", ["first", "second"]))
    for rows in (np.arange(SUBJECT_COUNT), [0], [1], [2], [3]):
        assert_same_predictions(model, unnamed.take(rows), named.take(rows))


@pytest.fixture(scope="module")
def exports(tmp_path_factory):
    """The path of an export of new scans, for each kind of connectome."""
    directory, cohort = tmp_path_factory.mktemp("exports"), build_cohort(1)
    return {
        kind: ns.export(cohort, directory / f"{kind}.npz", connectome=kind, jobs=1)
        for kind in ("pearson", "fisher-z", "spearman", "partial", "log")
    }


@pytest.mark.slow
@pytest.mark.parametrize(
    ("connectome", "accepted"),
    [
        ("log", {"pearson", "fisher-z"}),
        ("pearson", {"pearson", "fisher-z"}),
        ("partial", {"pearson", "fisher-z"}),
        ("spearman", {"spearman"}),
    ],
)
def test_predict_takes_only_exports_that_give_its_input(connectome, accepted, exports):
    model = ns.train(build_cohort(0), settings={"connectome": connectome}, jobs=1)
    expected = ns.predict(model, build_cohort(1), jobs=1)["probability"]
    for kind, path in exports.items():
        if kind in accepted:
            actual = ns.predict(model, path, jobs=1)["probability"]
            np.testing.assert_allclose(actual, expected, atol=1e-4)
            continue
        for function in (ns.predict, ns.validate):
            with pytest.raises(ns.NeurositeError, match="computes its input from"):
                function(model, path, jobs=1)


def test_training_scans_are_recognised_in_spearman_export(exports):
    model = ns.train(build_cohort(1), settings={"connectome": "spearman"}, jobs=1)
    for data in (exports["spearman"], build_cohort(1)):
        assert ns.predict(model, data, jobs=1)["note"].str.contains("trained on this").all()


@pytest.mark.slow
def test_model_of_partial_export_needs_partial_export(exports, tmp_path):
    path = ns.export(build_cohort(0), tmp_path / "train.csv", connectome="partial", jobs=1)
    ns.train(path, jobs=1).save(tmp_path / "model")
    converted = ns.export(exports["partial"], tmp_path / "converted.parquet", jobs=1)
    assert_same_predictions(tmp_path / "model", converted, exports["partial"])
    for data in (exports["pearson"], exports["log"], build_cohort(1)):
        with pytest.raises(ns.NeurositeError, match="connectome='partial'"):
            ns.predict(tmp_path / "model", data, jobs=1)


@pytest.mark.parametrize("kind", ["partial", "log"])
def test_released_model_refuses_released_export(kind, tmp_path):
    cohort = ns.load_cohort(RELEASED / f"exports/{kind}.npz", jobs=1)
    small = ns.cohort_from_arrays(np.random.default_rng(0).normal(size=(len(cohort), 30, 4)))
    cohort = replace(cohort, views=cohort.views + small.views)
    with pytest.raises(ns.NeurositeError, match=f"{kind} connectomes"):
        ns.predict(RELEASED / "models/log-ridge-pearson.model", cohort, jobs=1)


@pytest.mark.slow
@pytest.mark.parametrize("suffix", [".csv", ".parquet", ".npz", ".mat"])
def test_harmonized_export_is_refused_for_fitting(suffix, tmp_path):
    path = ns.export(build_cohort(0), tmp_path / f"new{suffix}", harmonize="combat", jobs=1)
    with_table = ns.load_cohort(path, participants=build_table(0), jobs=1)
    exported_again = ns.export(with_table, tmp_path / f"again{suffix}", jobs=1)
    for data in (path, with_table, exported_again, RELEASED / f"exports/combat{suffix}"):
        for function in (ns.evaluate, ns.train):
            with pytest.raises(ns.NeurositeError, match="harmonised with ComBat on all"):
                function(data, jobs=1)
