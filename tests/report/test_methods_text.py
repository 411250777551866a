"""Tests that the Methods section names exactly the steps and connectomes that were used."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import (
    add_anatomy_table,
    assign_subject_columns,
    make_fast_model,
    make_small_cohort,
    read_time_series,
    replace_time_series,
)

import neurosite as ns
from neurosite.analyses.cohorts.methods_text import format_data_methods
from neurosite.analyses.sections.methods import build_methods_section
from neurosite.models.description import ModelDescription, merge_descriptions
from neurosite.quality.summary import summarize_cohort
from neurosite.report.blocks import Paragraph
from neurosite.support.references import find_cited_references

OPTIONS = {"jobs": 1, "baseline": False, "unseen_sites": False}
SITE, MOTION, PIPELINE = "site means differ", "head motion", "preprocessing moves"
SITE_SCORES = "where site was associated"


@pytest.fixture(scope="module")
def cohort():
    return make_small_cohort(regions=16)


def render_methods(result):
    blocks = build_methods_section(result, {}).blocks
    return " ".join(block.text for block in blocks if isinstance(block, Paragraph))


def evaluate_methods(cohort, models="log-ridge", cv=2, **options):
    return render_methods(ns.evaluate(cohort, models, cv=cv, **OPTIONS, **options))


def to_matrices(cohort):
    return [np.corrcoef(series.T) for series in read_time_series(cohort)]


@pytest.mark.parametrize(
    ("transform", "options", "skipped"),
    [
        (lambda cohort: cohort, {}, set()),
        (lambda cohort: assign_subject_columns(cohort, mean_fd=np.nan), {}, {MOTION}),
        (
            lambda cohort: assign_subject_columns(cohort, mean_fd=0.1),
            {"settings": {"remove_motion": 1}},
            {MOTION},
        ),
        (lambda cohort: assign_subject_columns(cohort, site="A"), {}, {SITE, SITE_SCORES}),
        (
            lambda cohort: assign_subject_columns(cohort, site=cohort.labels.astype(str)),
            {},
            {SITE, SITE_SCORES},
        ),
        (
            lambda cohort: make_small_cohort(regions=16, sites=2),
            {"cv": "leave-site-out"},
            {SITE, SITE_SCORES},
        ),
        (lambda cohort: make_small_cohort(regions=15), {}, {PIPELINE}),
        (lambda cohort: cohort, {"harmonize": "combat"}, {SITE_SCORES}),
    ],
)
def test_methods_omit_skipped_corrections(cohort, transform, options, skipped):
    text = evaluate_methods(transform(cohort), **options)
    assert {step for step in (SITE, SITE_SCORES, MOTION, PIPELINE) if step not in text} == skipped


@pytest.mark.slow
def test_methods_name_combat_and_site_strata_only_with_several_sites(cohort):
    for variant, expected in [(cohort, True), (assign_subject_columns(cohort, site="A"), False)]:
        text = evaluate_methods(variant, "svm", harmonize="combat")
        assert ("ComBat harmonisation" in text) == ("stratified by site" in text) == expected


@pytest.mark.slow
def test_methods_name_the_tuned_connectome(cohort):
    grid = {"connectome": ["pearson", "log"]}
    result = ns.evaluate(cohort, "svm", cv=2, tune=grid, **OPTIONS)
    selected = {fold["chosen"]["connectome"] for fold in result.metrics["svm"].per_fold}
    text = render_methods(result)
    assert "connectome chosen on inner folds" in text
    assert ("Pearson" in text, "logarithm" in text) == ("pearson" in selected, "log" in selected)


@pytest.mark.parametrize("connectome", ["pearson", "spearman"])
def test_methods_for_ready_matrices(cohort, connectome):
    matrices, settings = (
        replace_time_series(cohort, to_matrices(cohort)),
        {"connectome": connectome},
    )
    result = ns.evaluate(matrices, "svm", cv=2, settings=settings, **OPTIONS)
    assert result.run.models["svm"].description.edges == "the supplied connectivity matrices"
    assert "correlations" not in render_methods(result)


def test_methods_for_series_and_ready_matrices(cohort):
    mixed = replace_time_series(cohort, read_time_series(cohort), to_matrices(cohort))
    text = evaluate_methods(mixed, "svm", settings={"connectome": "spearman"})
    assert "on Spearman correlations (for view1, the supplied connectivity matrices)." in text


def test_methods_of_validation_describe_the_training_fit(cohort):
    model = ns.train(assign_subject_columns(cohort, mean_fd=np.nan), jobs=1)
    text = render_methods(ns.validate(model, make_small_cohort(regions=16, sample=1), jobs=1))
    assert SITE in text
    assert "correction for any known head motion" not in text


def test_methods_for_tables_only(cohort):
    tabular = replace(add_anatomy_table(cohort), views=())
    text = evaluate_methods(tabular)
    assert not [word for word in ("scan", "logarithm", PIPELINE) if word in text]


@pytest.mark.slow
def test_methods_omit_skipped_steps_of_network():
    text = evaluate_methods(
        make_small_cohort(regions=6, sites=1), make_fast_model("msainn-log", epochs=1)
    )
    assert "calibration on inner folds" in text
    assert not [step for step in (PIPELINE, "correction for site") if step in text]


@pytest.mark.parametrize(
    ("preprocessing", "site", "is_abide"),
    [
        ({"pipeline": "cpac", "strategy": "filt_global", "atlas": "ho"}, "A", True),
        ({"atlas": "ho"}, "UCLA", True),
        ({"atlas": "ho"}, "A", False),
        ({"pipeline": "Athena", "atlas": "ho"}, "NYU", False),
        ({}, "NYU", False),
    ],
)
def test_format_data_methods_cites_abide_and_its_preprocessing(
    cohort, preprocessing, site, is_abide
):
    view = replace(cohort.views[0], preprocessing=preprocessing)
    summary = summarize_cohort(replace(assign_subject_columns(cohort, site=site), views=(view,)))
    references = find_cited_references(format_data_methods(summary, 0))
    expected = ["Craddock et al. 2013", "Di Martino et al. 2014"] if is_abide else []
    assert [reference.partition(". The ")[0] for reference in references] == expected


def test_merge_descriptions_counts_folds():
    folds = [ModelDescription("a model", steps=steps) for steps in [("A", "B"), ("A",), ("A", "B")]]
    assert merge_descriptions(folds).steps == ("A", "B (in 2 of 3 folds)")
