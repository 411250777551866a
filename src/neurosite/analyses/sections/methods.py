"""The Methods section, generated from the steps that a run performed."""

from collections.abc import Mapping

from neurosite.analyses.cohorts.characteristics import format_test_methods
from neurosite.analyses.cohorts.exclusion_flow import format_selection_methods
from neurosite.analyses.cohorts.methods_text import format_data_methods
from neurosite.analyses.sections.participants import format_missing_edge_treatment
from neurosite.analyses.sections.registry import get_target_report
from neurosite.models.description import (
    KERNEL_GRADIENT_IMPORTANCE,
    KERNEL_IMPORTANCE,
    PATTERN_IMPORTANCE,
    POOLED_PATTERN_IMPORTANCE,
)
from neurosite.report.anatomy import Anatomy
from neurosite.report.bibtex import format_bibtex_entry, format_citation_key
from neurosite.report.blocks import (
    Block,
    BulletList,
    Collapsible,
    Heading,
    Paragraph,
    Section,
    Table,
)
from neurosite.report.figures.sites import embedded_models
from neurosite.report.markdown import MarkdownBlock, render_markdown
from neurosite.results.metric_kinds import get_metric_kind
from neurosite.results.result import Result
from neurosite.results.run import Run
from neurosite.results.validation import EXTERNAL_VALIDATION, Validation
from neurosite.stats.covariate_design import SELECTION_ALPHA
from neurosite.support.progress import format_duration
from neurosite.support.references import find_cited_references
from neurosite.support.text_formatting import format_count, format_subject_count, join_words

MAX_QUOTED_NOTES = 3
WITHIN_SITE_METRICS = ("auc", "balanced_accuracy", "sensitivity", "specificity", "r", "r2", "mae")
IMPORTANCE_CITATIONS = {
    **dict.fromkeys([PATTERN_IMPORTANCE, POOLED_PATTERN_IMPORTANCE], "Haufe et al. 2014"),
    **dict.fromkeys([KERNEL_IMPORTANCE, KERNEL_GRADIENT_IMPORTANCE], "Lv et al. 2023"),
}


def format_design(result: Result) -> str:
    run = result.run
    phrase = {
        EXTERNAL_VALIDATION: "external validation of a saved model",
        "leave-site-out": "leave-site-out cross-validation",
        "within-site": f"cross-validation within each site ({run.folds} folds in total)",
    }.get(run.cv, f"{run.folds}-fold cross-validation" if run.folds > 1 else "a held-out test set")
    repeats = sorted({metrics.repeats for metrics in result.metrics.values()})
    if repeats in ([], [1]):
        return phrase
    return f"{phrase}, repeated {' or '.join(map(str, repeats))} times"


def build_methods_section(result: Result, anatomies: Mapping[str, Anatomy]) -> Section:
    paragraphs = _list_paragraphs(result, anatomies).values()
    blocks: list[Block] = [
        *map(Paragraph, paragraphs),
        Collapsible("Model settings", [_build_settings_table(result.run)]),
        Collapsible("Provenance", [_build_provenance_table(result.run)]),
    ]
    return Section(
        "Methods",
        [*blocks, Heading("References"), BulletList(find_cited_references(" ".join(paragraphs)))],
    )


def render_methods_files(result: Result, anatomies: Mapping[str, Anatomy]) -> tuple[str, str]:
    """Return the Methods section as Markdown, and the works that it cites as BibTeX."""
    paragraphs = _list_paragraphs(result, anatomies)
    references = find_cited_references(" ".join(paragraphs.values()))
    blocks: list[MarkdownBlock] = []
    for heading, text in paragraphs.items():
        blocks += [Heading(heading), Paragraph(text)]
    blocks += [
        Heading("Model settings"),
        _build_settings_table(result.run),
        Heading("References"),
        BulletList([f"{entry} (BibTeX key: {format_citation_key(entry)})" for entry in references]),
    ]
    return render_markdown("Methods", blocks), "\n".join(map(format_bibtex_entry, references))


def _list_paragraphs(result: Result, anatomies: Mapping[str, Anatomy]) -> dict[str, str]:
    """Return each paragraph that applies to `result`, by heading."""
    run = result.run
    completed_models = [name for name in run.models if name in result.metrics]
    sample_sentences = [
        format_data_methods(run.cohort, len(run.exclusions)),
        format_selection_methods(run.cohort, run.exclusions),
        *_format_data_handling(result),
    ]
    paragraphs = {
        "Participants": " ".join(sample_sentences),
        "Participant characteristics": format_test_methods(run.cohort),
        "Models": " ".join(format_model_methods(result, name) for name in completed_models),
        "Evaluation": _format_validation_methods(result, run.validation)
        if run.validation
        else _format_evaluation_methods(result)
        if completed_models
        else "",
        "Interpretation": _format_importance_methods(result, anatomies),
        "Software": _format_software(run),
    }
    return {heading: text for heading, text in paragraphs.items() if text}


def _format_data_handling(result: Result) -> list[str]:
    """Return the sentences on missing edges and related subjects, without any subject's ID."""
    cohort, sentences = result.run.cohort, []
    lacking_view = {subject for subjects in cohort.lacking.values() for subject in subjects}
    incomplete = {
        *cohort.missing_regions,
        *(cohort.missing_edge_fractions or {}).keys() - lacking_view,
    }
    if incomplete:
        sentences.append(
            f"Some edges were missing in {format_subject_count(len(incomplete))}, and "
            f"{format_missing_edge_treatment(result)}."
        )
    if cohort.groups:
        treatment = (
            "each set was one cluster"
            if result.run.validation
            else "no model was trained on one member of a set and tested on another"
        )
        sentences.append(
            f"Related or duplicated participants formed {format_count(len(cohort.groups), 'set')} "
            f"(n = {sum(map(len, cohort.groups)):,}); {treatment}."
        )
    return sentences


def format_model_methods(result: Result, name: str) -> str:
    """Return the description of a model, followed by the first notes from its fit."""
    model = result.run.models[name]
    view_kinds = {view.name: view.kind for view in result.run.cohort.views}
    return " ".join(
        [
            model.description.adapt_to_views(view_kinds).format_sentence(name),
            *model.notes[:MAX_QUOTED_NOTES],
        ]
    )


def _format_fold_methods(result: Result) -> str:
    run = result.run
    if run.folds_given:
        return "The folds were supplied by the user."
    if run.cv == "leave-site-out":
        return ""
    by_site = "site and " if run.cv == "kfold" and len(run.cohort.sites) > 1 else ""
    return f"Folds were stratified by {by_site}{get_target_report(result.target).stratification}."


def _format_evaluation_methods(result: Result) -> str:
    run, all_metrics = result.run, result.metrics.values()
    sentences = [
        f"Performance was estimated by {format_design(result)}, with seed {run.seed}.",
        _format_fold_methods(result),
        "Every step that is estimated from several participants was fitted on the training set "
        f"only, and no {'scan' if run.cohort.views else 'participant'} was in both the training "
        "and the test set of a fold.",
        get_target_report(result.target).format_decision_rule(result),
        *_format_statistical_methods(result),
    ]
    if description := next(
        (metrics.adaptation for metrics in all_metrics if metrics.adaptation), None
    ):
        sentences.insert(
            3,
            "For adapted results, each held-out site's log-odds were then shifted; this "
            f"{description}.",
        )
    if counts := sorted(
        {metrics.permutation.count for metrics in all_metrics if metrics.permutation}
    ):
        sentences.append(
            f"The {get_target_report(result.target).metric_name} of the first repeat was tested "
            f"against {' or '.join(f'{count:,}' for count in counts)} "
            "permutations of the labels within site and fold, refitting for each "
            f"(Phipson and Smyth 2010)."
        )
    return " ".join(filter(None, [*sentences, _format_prevalence(run)]))


def _format_prevalence(run: Run) -> str:
    if not run.prevalence:
        return ""
    return f"Predictive values assumed a prevalence of {100 * run.prevalence:.3g}%."


def _format_validation_methods(result: Result, validation: Validation) -> str:
    card, run = validation.card, result.run
    detected_units = {"scans": "Scans", "people": "Scans and participants"}.get(
        validation.overlap_check
    )
    adapted = [metrics.adaptation for metrics in result.metrics.values() if metrics.adaptation]
    sentences = [
        f"The model had been trained on {format_subject_count(card.training.people)} at "
        f"{format_count(len(card.training.sites), 'site')}, with neurosite "
        f"{card.versions['neurosite']}, and was applied without refitting.",
        f"{detected_units} detected in the training data were excluded." if detected_units else "",
        get_target_report(result.target).format_decision_rule(result),
        *(
            f"For adapted results, each site's log-odds were shifted; this {description}."
            for description in adapted
        ),
        *_format_statistical_methods(result),
        _format_prevalence(run),
    ]
    return " ".join(filter(None, sentences))


def _format_statistical_methods(result: Result) -> list[str]:
    primary_metrics = result.metrics[result.lead]
    if text := result.run.get_report_text("statistical_methods"):
        return [text]
    unseen_site_models = [name for name, metrics in result.metrics.items() if metrics.unseen_sites]
    within_site_names = [
        get_metric_kind(key).display_name
        for key in result.target.summary_metrics
        if key in WITHIN_SITE_METRICS
    ]
    inflation = (
        ""
        if result.run.validation
        else ", and were doubled to account for overlapping training sets"
    )
    sentences = {
        f"The {join_words(within_site_names)} were computed within sites.": result.is_within_sites,
        "Metrics and their variances were averaged over repeats.": primary_metrics.repeats > 1,
        "Variances were estimated from influence functions (DeLong et al. 1988), with related "
        f"participants as one cluster{inflation}.": True,
        "Models were compared by the paired differences of their influence functions.": len(
            result.metrics
        )
        > 1,
        "For unseen sites, between-site variance was added.": bool(unseen_site_models),
    }
    applicable_sentences = [sentence for sentence, applies in sentences.items() if applies]
    if unseen_site_models and result.run.cv != "leave-site-out":
        applicable_sentences.insert(
            0, f"Whole sites were also held out in turn for {join_words(unseen_site_models)}."
        )
    joint_test = primary_metrics.audit.joint_test
    if joint_test.status == "tested" if joint_test else primary_metrics.audit.adjusted:
        applicable_sentences.append(
            f"To test for information beyond {join_words(primary_metrics.audit.confounds)}, "
            f"{get_target_report(result.target).adjustment_method}."
        )
        if joint_test:
            applicable_sentences.append(
                f"That test used the {joint_test.subject_count:,} complete cases. Natural cubic "
                "splines and interactions were added if they predicted the outcome or the score "
                f"(p < {SELECTION_ALPHA}); selected terms: "
                f"{join_words(joint_test.terms or ['none'])}."
            )
    return applicable_sentences


def _format_importance_methods(result: Result, anatomies: Mapping[str, Anatomy]) -> str:
    models_by_measure: dict[str, list[str]] = {}
    for model in result.brain_models:
        if result.interpretation.models[model].importance:
            for measure in result.run.models[model].description.importance:
                source = (
                    f" ({IMPORTANCE_CITATIONS[measure]})" if measure in IMPORTANCE_CITATIONS else ""
                )
                models_by_measure.setdefault(measure + source, []).append(model)
    sentences = []
    if models_by_measure:
        description = "; ".join(
            f"the {measure} for {join_words(models)}"
            for measure, models in models_by_measure.items()
        )
        sentences.append(
            f"Region importance was averaged over folds, and was based on {description}."
        )
        if any(
            importance.p_fwe
            for interpretation in result.interpretation.models.values()
            for importance in interpretation.importance.values()
        ):
            sentences.append(
                "Regions and any pairs of brain networks were tested by the within-site "
                "correlations of their edges with the held-out scores, against the permuted "
                "models, with correction by the maximum standardised statistic (Nichols and Holmes "
                "2002)."
            )
        if not all(anatomy.problem for anatomy in anatomies.values()):
            sentences.append("Brain maps were drawn with nilearn (Abraham et al. 2014).")
    if any(anatomy.named_by_overlap for anatomy in anatomies.values()):
        sentences.append(
            "Regions were named by greatest overlap with AAL (Tzourio-Mazoyer et al. 2002)."
        )
    if embedded_models(result):
        sentences.append(
            "Representations were embedded with t-SNE (van der Maaten and Hinton 2008)."
        )
    return " ".join(sentences)


def _format_software(run: Run) -> str:
    return (
        f"The analysis used neurosite {run.version} and scikit-learn "
        f"{run.versions['scikit-learn']} (Pedregosa et al. 2011)."
    )


def _build_settings_table(run: Run) -> Table:
    rows = [
        (
            name,
            ", ".join(f"{key} = {value}" for key, value in model.settings.items()),
            " ".join(model.notes),
        )
        for name, model in run.models.items()
    ]
    return Table(["Model", "Settings", "Notes from fitting"], rows, "", "run.json", text_columns=3)


def _build_provenance_table(run: Run) -> Table:
    rows = [
        ("Data fingerprint", run.data_fingerprint),
        ("Folds", "splits.csv"),
        *run.versions.items(),
        *((f"Time, {step}", format_duration(seconds)) for step, seconds in run.seconds.items()),
    ]
    return Table(["Item", "Value"], rows, text_columns=2)
