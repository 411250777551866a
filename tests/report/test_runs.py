"""Tests of the reports of unusual runs."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from testing.pages import (
    Page,
    assign_columns,
    edit_json,
    read_figure_texts,
    run_evaluation,
    simulate_small_cohort,
)

from neurosite.analyses.reporting import write_report
from neurosite.cohort.covariates import PHENOTYPES
from neurosite.models.registry import make_model
from neurosite.results.directory import add_checksums, lock_directory
from neurosite.results.run import Run
from neurosite.support.errors import NeurositeError


def render_report_text(cohort, directory, *models, **options):
    run_evaluation(cohort, directory, *models, **options)
    text = Page(write_report(directory)).text
    assert not {"nan", "None", "nan%"} & set(text.replace("= None", "").split())
    return text


@pytest.mark.slow
def test_report_omits_empty_sections_for_one_site(tmp_path):
    cohort = assign_columns(simulate_small_cohort(sites=1), **dict.fromkeys(PHENOTYPES, np.nan))
    text = render_report_text(cohort, tmp_path, folds=2)
    headings = {"By site", "By subgroup", "Comparisons", "Neural networks", "Predictive values"}
    assert not headings & set(Page(tmp_path / "report.html").texts)
    assert "Not tested: the cohort has one site, and no confound could be adjusted for" in text
    assert "No atlas image was found or provided" in text
    assert (tmp_path / "figures/matrix_log-ridge_simulated.svg").is_file()


@pytest.mark.slow
def test_report_flags_single_class_sites(tmp_path):
    text = render_report_text(simulate_small_cohort(confounding=1), tmp_path, folds=2)
    assert "Audit flag for log-ridge. Site alone gives the label" in text
    assert "undefined" in read_figure_texts(tmp_path / "figures/sites.svg")


@pytest.mark.slow
def test_report_lists_untested_subjects(tmp_path):
    cohort = simulate_small_cohort(sites=2)
    cohort = assign_columns(cohort, site=["lonely", *cohort.sites[1:]])
    text = render_report_text(cohort, tmp_path, cv="within-site", folds=2, repeats=2)
    assert f"without a prediction: {cohort.subjects[0]}." in text
    assert "Not tested. Each model was trained and tested at one site" in text
    assert "within each site (4 folds in total), repeated 2 times" in text


@pytest.mark.slow
def test_report_warns_of_adaptation(tmp_path):
    text = render_report_text(
        simulate_small_cohort(), tmp_path, cv="leave-site-out", adapt="unlabelled"
    )
    assert "Each result for log-ridge uses unlabelled test scans" in text
    assert "log-ridge (unadapted)" in text
    assert "Yes. Each site was held out from training, although" in text
    assert "between-site variance was added" in text


@pytest.mark.slow
def test_report_for_confounds_model_only(tmp_path):
    cohort = simulate_small_cohort()
    other = replace(simulate_small_cohort(regions=5).views[0], name="other")
    text = render_report_text(
        replace(cohort, views=(*cohort.views, other)), tmp_path, "confounds", folds=2
    )
    assert "No model of brain data was evaluated" in text
    assert "Regions and edges" not in text
    fractions = pd.read_csv(tmp_path / "tables/first-component_other.csv", index_col="site")
    assert list(fractions.pop("people")) == [12] * 4
    np.testing.assert_allclose(fractions.sum(axis=1), 1)


@pytest.mark.slow
def test_report_without_completed_model(tmp_path):
    models = {"<b>x</b>": make_model("diagnet", learning_rate=1e6)}
    with pytest.raises(NeurositeError, match="diverged"):
        run_evaluation(simulate_small_cohort(), tmp_path, models, folds=2, baseline=False)
    text = Page(write_report(tmp_path)).text
    assert "2 tasks failed. <b>x</b>, repeat 0, fold 0: diagnet diverged" in text
    assert "not every fold completed: <b>x</b>" in text
    assert not (tmp_path / "maps").exists()


@pytest.mark.slow
def test_report_with_missing_atlas_preserves_user_files(copied_report):
    (copied_report / "maps/mine.nii.gz").write_text("a user's file")
    with edit_json(copied_report / "run.json") as record:
        record["cohort"]["views"][0]["atlas"] = str(copied_report / "lost.nii.gz")
        record["checksums"] = add_checksums(Run.from_json(record), {}).checksums
    text = Page(write_report(copied_report)).text
    assert "The atlas image is missing or unusable" in text
    assert [path.name for path in copied_report.glob("maps/*")] == ["mine.nii.gz"]
    kinds = {path.name.partition("_")[0] for path in copied_report.glob("figures/*_*")}
    assert kinds == {"circle", "first-component", "matrix"}


@pytest.mark.slow
def test_write_report_rejects_locked_or_missing_directory(copied_report, tmp_path):
    with lock_directory(copied_report), pytest.raises(NeurositeError, match="Another run"):
        write_report(copied_report)
    with pytest.raises(NeurositeError, match="Cannot read"):
        write_report(tmp_path / "mistyped")
    assert not (tmp_path / "mistyped").exists()
