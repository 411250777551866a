"""Tests that the report's claims match the stored statistics and settings."""

import re
from dataclasses import replace
from pathlib import Path

import pytest
from testing.pages import Page

import neurosite as ns
from neurosite.analyses.sections.answers import (
    BEST_MODEL_QUESTION,
    CHANCE_QUESTION,
    CONFOUND_QUESTION,
)
from neurosite.analyses.sections.summary import build_summary_section
from neurosite.models.description import KERNEL_IMPORTANCE, PATTERN_IMPORTANCE
from neurosite.models.model_resolution import resolve_models
from neurosite.models.protocols.description import build_description
from neurosite.models.registry import MODELS
from neurosite.report.blocks import Answers
from neurosite.report.figures.sites import embedded_models
from neurosite.results.metrics import Difference, Verdicts
from neurosite.support.references import find_cited_references

LEAD = "<b>x</b>"


def get_answer(result, question):
    blocks = [block for block in build_summary_section(result).blocks if isinstance(block, Answers)]
    return dict(pair for block in blocks for pair in block.pairs)[question]


def set_difference(result, model, other, low, high):
    result.metrics[model].comparisons[other]["auc"] = Difference((low + high) / 2, low, high, 0.5)


def set_verdicts(result, model, *verdicts):
    result.metrics[model] = replace(result.metrics[model], verdicts=Verdicts(*verdicts))


@pytest.mark.slow
def test_page_shows_stored_metrics_and_disclaimer(full_report, result):
    text, metrics = Page(full_report / "report.html").text, result.metrics[LEAD]
    assert "{estimate:.3f} ({low:.3f} to {high:.3f})".format(**metrics["auc"]) in text
    assert f"p = {metrics['p_value']:.2g}" in text
    assert f"{metrics['ppv']['estimate']:.1%}" in text
    assert "Simulated data." in text
    assert "not a diagnostic device" in text
    assert "Yes. Each site was held out from training." in text


@pytest.mark.slow
@pytest.mark.parametrize(
    ("verdicts", "expected_prefix"),
    [
        ((True, True), "Yes. After adjustment for age, sex, IQ, motion and site"),
        ((True, False), "Not significant. After adjustment"),
        ((False, False), "Not significant. Performance was not significantly above chance before"),
        ((True, None), "Not tested. To adjust for"),
    ],
)
def test_answers_follow_stored_verdicts(result, verdicts, expected_prefix):
    set_verdicts(result, LEAD, *verdicts)
    assert get_answer(result, CONFOUND_QUESTION).startswith(expected_prefix)
    assert get_answer(result, CHANCE_QUESTION).startswith("Yes") == verdicts[0]


@pytest.mark.slow
def test_best_model_exceeds_chance_and_all_others(result):
    for model, metrics in result.metrics.items():
        for other in metrics["comparisons"]:
            set_difference(result, model, other, -0.1, 0.3)
    set_difference(result, "=1+1", LEAD, 0.1, 0.3)
    assert get_answer(result, BEST_MODEL_QUESTION).startswith("Not significant")
    set_difference(result, "=1+1", "$x$", 0.1, 0.3)
    set_verdicts(result, "=1+1", False, False)
    assert get_answer(result, BEST_MODEL_QUESTION).startswith("Not significant")
    set_verdicts(result, "=1+1", True, True)
    assert get_answer(result, BEST_MODEL_QUESTION).startswith(
        "Yes. In paired comparisons, =1+1 had"
    )


@pytest.mark.slow
def test_embedded_models_pairs_encoders_by_adversary(result):
    assert embedded_models(result) == ["=1+1", "$x$"]


def describe_model(name, tune=None, harmonize=None, sites=3, **settings):
    return build_description(
        resolve_models(name, settings, tune, harmonize)[name], sites
    ).format_sentence(name)


def test_build_description_for_all_models():
    assert not [name for name in MODELS if "by the user" in describe_model(name)]
    expected = {
        "msainn": KERNEL_IMPORTANCE,
        "msainn-mlp": PATTERN_IMPORTANCE,
        "vae": PATTERN_IMPORTANCE,
        "svm": PATTERN_IMPORTANCE,
    }
    assert {
        name: build_description(MODELS[name](), 3).importance[0] for name in expected
    } == expected


def test_descriptions_and_references_follow_settings():
    description = describe_model(
        "log-ridge", connectome="pearson", remove_site=False, remove_motion=0, remove_pipeline=False
    )
    assert description == "log-ridge was a calibrated ridge classifier, on Pearson correlations."
    assert find_cited_references(description) == []
    (reference,) = find_cited_references(describe_model("log-ridge", harmonize="combat"))
    assert reference.startswith("Johnson et al. 2007")
    assert "mixed in pairs" in describe_model("sae")
    assert "mixed in pairs" not in describe_model("sae", augmentation="off")
    assert "without the site adversary" in describe_model("msainn", alpha=0)
    assert "epochs chosen on inner folds" in describe_model("mlp", tune={"epochs": [1, 2]})
    assert "without the site adversary" in describe_model("msainn", sites=1)
    assert "100 epochs" not in describe_model("mlp", tune={"epochs": [100, 2]})


def test_find_cited_references_resolves_all_citations():
    paths = Path(ns.__file__).parent.rglob("*.py")
    # The migrations name outdated citations in order to replace them.
    sources = "".join(path.read_text() for path in paths if path.name != "migrations.py")
    sources = re.sub(r'(?s)""".*?"""', "", sources)  # docstrings never appear in a report
    sources = re.sub(r'"\n\s*f?"', "", sources)  # join string literals that span lines
    pattern = r'[("]((?:[A-Z]|van )[\w -]+(?: et al\.)? (?:19|20)\d\d)[)"]'
    citations = set(re.findall(pattern, sources))
    assert len(citations) > 12
    assert [name for name in citations if len(find_cited_references(name)) != 1] == []
    assert find_cited_references(describe_model("sae", augmentation="off"))[0].startswith(
        "Han et al."
    )
