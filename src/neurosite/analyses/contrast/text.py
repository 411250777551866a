"""The results and methods of a contrast as text, for its page and for the terminal."""

from neurosite.analyses.cohorts.methods_text import format_data_methods
from neurosite.features.connectomes import CONNECTOME_KINDS
from neurosite.io.networks import NETWORK_DECISION_TOPIC
from neurosite.report.formatting import format_p_statement
from neurosite.results.contrast import ALPHA, AdjustmentSummary, Contrast
from neurosite.support.errors import format_list
from neurosite.support.text_formatting import format_count, format_subject_count, join_words


def get_effect_name(contrast: Contrast) -> str:
    return "partial r" if contrast.design.target else "Cohen's d"


def _format_positive_direction(contrast: Contrast) -> str:
    design = contrast.design
    return (
        f"with higher {design.target}"
        if design.target
        else f"in the {design.cohort.classes[1]} group"
    )


def format_color_legend(contrast: Contrast) -> str:
    return f"Red: connectivity is higher {_format_positive_direction(contrast)}; blue: lower."


def build_contrast_answers(contrast: Contrast) -> list[tuple[str, str]]:
    counts = contrast.summary()

    def format_significant_counts(name: str) -> str:
        test_count, fwe_count, fdr_count = counts.loc[name]
        return (
            f"{fwe_count:,} of {test_count:,} significant at a family-wise error rate of 5%, and "
            f"{fdr_count:,} at a false discovery rate of 5%."
        )

    components = [
        f"{format_count(row.edges, 'edge')} among {row.regions} regions, "
        f"{'higher' if row.sign == 'positive' else 'lower'} {_format_positive_direction(contrast)} "
        f"(corrected {format_p_statement(row.p_fwe)})."
        for row in contrast.components[contrast.components["p_fwe"] <= ALPHA].head(4).itertuples()
    ]
    pairs = (
        format_significant_counts("networks")
        if len(contrast.networks)
        else "Not tested: no brain networks were defined."
    )
    nuisance_variables = _format_nuisance_variables(contrast)
    adjustment = f"Adjusted for {nuisance_variables}." if nuisance_variables else "Unadjusted."
    return [
        ("Edges", format_significant_counts("edges")),
        ("Regions", format_significant_counts("regions")),
        ("Pairs of brain networks", pairs),
        ("Connected components", " ".join(components) or "No component was significant."),
        ("Model", f"{adjustment} Effect sizes are {get_effect_name(contrast)}."),
    ]


def _format_nuisance_variables(contrast: Contrast) -> str:
    names = ["site"] * (len(contrast.design.cohort.sites) > 1) + list(contrast.design.nuisance)
    return join_words(names) if names else ""


def build_contrast_cautions(contrast: Contrast) -> list[tuple[str, str]]:
    design, cohort = contrast.design, contrast.design.cohort
    adjustment = design.adjustment
    missing_covariates = [
        f"{name} of {format_subject_count(count)}"
        for name, count in design.nuisance.items()
        if count
    ]
    omitted = _format_omitted_covariates(adjustment)
    candidates = {
        "Simulated data": cohort.simulated and "These results do not describe real participants.",
        **(design.report_cautions or {}),
        "No adjustment for head motion": "motion" not in design.nuisance
        and "Mean FD is not in the model, so motion may explain any finding.",
        "Missing covariates": adjustment.excluded_count
        and f"The table lacks the {join_words(missing_covariates)}. The tests exclude those "
        f"participants ({adjustment.excluded_count:,} in total).",
        "Omitted covariates": omitted or None,
        "Limited adjustment": design.nuisance
        and not adjustment.is_sufficient
        and "The sample is too small to model all nonlinear effects and interactions of the "
        "covariates, so residual confounding is possible.",
        "Missing edges": _format_missing_edges(contrast) or None,
        "Sites with a constant outcome": design.uninformative_sites
        and f"The outcome does not vary at {format_list(design.uninformative_sites)}. These "
        "participants contribute only to the estimates of nuisance effects.",
    }
    return [(title, text) for title, text in candidates.items() if isinstance(text, str)]


def _format_omitted_covariates(adjustment: AdjustmentSummary) -> str:
    omitted = [f"{name} (recorded for {count:,})" for name, count in adjustment.omitted.items()]
    return f"There were too few values to adjust for {join_words(omitted)}." if omitted else ""


def _format_missing_edges(contrast: Contrast) -> str:
    counts = contrast.edges.get("subject_count")
    if counts is None or not (is_incomplete := counts < contrast.design.cohort.people).any():
        return ""
    untested_count = contrast.edges["t"].isna().sum()
    return (
        f"Some participants lacked {format_count(is_incomplete.sum(), 'edge')}, and each edge was "
        "tested only in those who had it."
    ) + bool(
        untested_count
    ) * f" Too few participants remained to test {format_count(untested_count, 'edge')}."


def _format_bootstrap_methods(contrast: Contrast) -> str:
    """Return the sentences on the model and its test."""
    design, adjustment = contrast.design, contrast.design.adjustment
    sentences = {
        "Splines and interactions of the covariates were candidates for inclusion by their "
        "association with the outcome or with a sample of the edges; "
        f"{join_words(adjustment.terms) if adjustment.terms else 'none'} entered the "
        "model.": design.nuisance,
        f"We excluded {format_subject_count(adjustment.excluded_count)} for a missing covariate "
        "(complete-case analysis).": adjustment.excluded_count,
        _format_omitted_covariates(adjustment): adjustment.omitted,
        (missing_edges := _format_missing_edges(contrast)): missing_edges,
        "The statistic was t with the heteroscedasticity-consistent HC3 standard error (MacKinnon "
        "and White 1985).": True,
        "Regions were tested by the mean square of their edges' t, transformed to z"
        + ", and pairs of brain networks by the same model of their edges' mean residual"
        * bool(len(contrast.networks))
        + ".": True,
        f"Two-sided p-values were obtained from {design.permutations:,} replicates of a wild "
        "bootstrap of the nuisance model's residuals with Rademacher weights (Davidson and "
        f"Flachaire 2008), with seed {design.seed}.": True,
        "In the replicates, the effect of refitting the nuisance model was taken at its expected "
        "value.": not design.refitted,
        f"Relatives and near-duplicate scans ({format_subject_count(design.related)}) formed "
        "clusters in the standard error and in the bootstrap.": design.related,
        "Where no replicate reached an observed t, its uncorrected p was taken from Student's "
        "distribution with half of Satterthwaite's degrees of freedom.": True,
    }
    return " ".join(text for text, applies in sentences.items() if applies)


def format_contrast_methods(contrast: Contrast, named_by_overlap: bool) -> list[str]:
    design, cohort, nuisance_variables = (
        contrast.design,
        contrast.design.cohort,
        _format_nuisance_variables(contrast),
    )
    networks = [
        f"The brain networks of {view.name} were taken from {decision.evidence}."
        for view in cohort.views
        for decision in cohort.decisions
        if decision.topic == NETWORK_DECISION_TOPIC.format(view.name)
    ]
    data = [format_data_methods(cohort, len(design.exclusions)), *networks]
    if named_by_overlap:
        data.append(
            "Regions were named by greatest overlap with AAL (Tzourio-Mazoyer et al. 2002)."
        )
    sentences = {
        f"Connectivity was measured by {CONNECTOME_KINDS[design.connectome]}.": True,
        f"Each edge was fitted by a linear model of {design.target or 'the group'}"
        + f", with {nuisance_variables} as nuisance variables" * bool(nuisance_variables)
        + f" ({design.degrees:,} degrees of freedom).": True,
        "Effect sizes are partial correlations.": design.target,
        "Effect sizes are adjusted differences, divided by the residual standard deviation "
        "(Cohen's d).": not design.target,
        design.get_report_text("test_methods", _format_bootstrap_methods(contrast)): True,
        "Within each kind of test, we controlled the family-wise error rate by the maximum "
        "statistic (Nichols and Holmes 2002) and the false discovery rate by the step-up procedure "
        "(Benjamini and Hochberg 1995).": True,
        "The network-based statistic (Zalesky et al. 2010) counted connected edges of one sign "
        f"with |t| above {design.edge_threshold:g}, against the largest such component of either "
        f"sign in each {design.get_report_text('replicate', 'replicate')}.": True,
        "Heterogeneity between sites was described by I² (Higgins et al. 2003).": (
            len(cohort.sites) - len(design.uninformative_sites) > 1
        ),
        f"The analysis used neurosite {design.version}.": True,
    }
    return [" ".join(data), " ".join(text for text, applies in sentences.items() if applies)]
