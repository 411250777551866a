"""The summary of a run's results. Each claim is supported by a confidence interval or a test."""

import math

from neurosite.analyses.sections.registry import get_target_report
from neurosite.analyses.sections.validation_answers import build_validation_answers
from neurosite.models.description import PHENOTYPES_SUFFIX
from neurosite.report.formatting import (
    UNDEFINED,
    format_estimate,
    format_inline_estimate,
    format_interval,
    format_number,
    format_p_statement,
    format_p_value,
    format_percent,
    get_difference_formatter,
    get_metric_formatter,
)
from neurosite.report.tables import heading_of
from neurosite.results.metrics import JointTest, ModelMetrics
from neurosite.results.result import Result
from neurosite.support.text_formatting import format_count, format_subject_count, join_words

VERDICT_LABELS = {True: "Yes", False: "Not significant", None: "Not tested"}
CHANCE_QUESTION = "Is performance above chance?"
CONFOUND_QUESTION = "Is there information beyond the confounds?"
BEST_MODEL_QUESTION = "Does one model outperform the others?"


def build_main_answers(result: Result) -> list[tuple[str, str]]:
    """Return the questions and answers on the first brain model, for the page and the terminal."""
    model, validation = result.lead, result.run.validation
    answers = [
        ("Performance", _format_performance(result, model)),
        (CHANCE_QUESTION, _format_chance_answer(result, model)),
        (CONFOUND_QUESTION, _format_confound_answer(result, model)),
    ]
    if validation:
        return answers + build_validation_answers(result, validation)
    answers.append(
        ("Does the model generalise to unseen sites?", _format_unseen_site_answer(result, model))
    )
    if result.phenotype_models:
        answers.append(("Do phenotypes improve prediction?", _format_phenotype_answer(result)))
    return answers


def build_secondary_answers(result: Result) -> list[tuple[str, str]]:
    """Return the questions and answers that only the page shows."""
    models, metrics = result.brain_models, result.metrics[result.lead]
    answers = []
    if test := metrics.permutation:
        text = (
            f"For {result.lead}, {format_p_statement(metrics.p_value)} "
            f"({format_count(test.count, 'permutation')} of the labels within site, each refitted)."
        )
        answers.append(("Permutation test", text))
    if models:
        answers.append(("Confound audit", _format_audit_answer(result, models)))
    if len(models) > 1:
        answers.append((BEST_MODEL_QUESTION, _format_best_model_answer(result, models)))
    return answers


def _format_performance(result: Result, model: str) -> str:
    metrics = result.metrics[model]
    name = model + (" (the first requested model)" if len(result.brain_models) > 1 else "")
    sample = format_count(metrics.people, "held-out participant")
    if result.run.validation:
        sample = f"{format_subject_count(metrics.people)} of the validation cohort"
    performance = get_target_report(result.target).format_performance(result, metrics)
    return f"In {sample}, {name} {performance}"


def _format_untestable(result: Result) -> str:
    subjects = get_target_report(result.target).comparable_subjects
    return f"Not tested: too few {subjects} share a site."


def _format_chance_answer(result: Result, model: str) -> str:
    metrics = result.metrics[model]
    if (verdict := metrics.verdicts.beats_chance) is None:
        return _format_untestable(result)
    return (
        f"{VERDICT_LABELS[verdict]}. The 95% confidence interval (CI) of "
        f"{get_target_report(result.target).metric_phrase} was {format_interval(metrics.main)}. "
        f"{metrics.intervals}"
    )


def _format_confound_answer(result: Result, model: str) -> str:
    metrics = result.metrics[model]
    if result.baseline == model:
        return "No model of brain data was evaluated. These results are for the confounds alone."
    if phenotypes := result.run.models[model].description.phenotypes:
        return (
            f"Not tested: this model also uses {join_words(phenotypes)}, so its performance is not "
            "attributable to brain data alone. A model without phenotypes can be tested."
        )
    if text := result.run.get_report_text("confound_answer"):
        return text
    if sum(map(bool, result.run.cohort.counts[:-1])) == 1:
        return "Not tested: the cohort has only one class."
    sentences = [_format_confound_verdict(result, metrics)]
    if test := metrics.audit.joint_test:
        sentences += [_format_critical_reliability(test)] * bool(metrics.verdicts.adds_to_confounds)
        sentences += _format_unadjusted_variables(test)
    return " ".join(sentences)


def _format_confound_verdict(result: Result, metrics: ModelMetrics) -> str:
    report, audit = get_target_report(result.target), metrics.audit
    verdict, test = metrics.verdicts.adds_to_confounds, audit.joint_test
    if metrics.verdicts.beats_chance is None:
        return _format_untestable(result)
    if not audit.confounds:
        return "Not tested: the cohort has one site, and no confound could be adjusted for."
    names = join_words(audit.confounds)
    if test and test.status == "no-covariates":
        return (
            f"Not tested: only {names} could be adjusted for, which leaves other differences "
            "between participants uncontrolled."
        )
    sample = format_subject_count(test.subject_count) if test else ""
    if test and test.subject_count < metrics.people:
        sample = f"the {sample}, of {metrics.people:,}, with complete data at sites where the "
        sample += "outcome varies"
    if verdict is None:
        if not test:
            return f"Not tested: too few {report.comparable_subjects} are comparable in {names}."
        return (
            f"Not tested. To adjust for {names}, with nonlinear terms and interactions, "
            f"{report.small_sample_cause} ({sample})."
        )
    if not metrics.verdicts.beats_chance:
        return (
            "Not significant. Performance was not significantly above chance before adjustment "
            f"for {names}."
        )
    text = (
        f"{VERDICT_LABELS[verdict]}. After adjustment for {names} as recorded, "
        f"{report.metric_phrase} was {format_inline_estimate(audit.jointly)}"
    )
    text += f" in {sample}." if test else "."
    if result.baseline and audit.adjusted:
        baseline = format_inline_estimate(result.metrics[result.baseline].main)
        text += f" The confounds alone gave an {report.metric_name} of {baseline}."
    return text


def _format_critical_reliability(test: JointTest) -> str:
    """Return a sentence on the confound whose measurement error would change the verdict first."""
    defined = {name: value for name, value in test.critical_reliability.items() if value > 0}
    if not defined:
        return (
            "Random measurement error in any single confound would not change this conclusion, at "
            "any reliability that is compatible with the data."
        )
    name = max(defined, key=defined.__getitem__)
    return (
        "Adjustment is incomplete for a confound that is measured with error: this conclusion "
        f"would change if the reliability of {name} were {defined[name]:.2f} or lower."
    )


def _format_unadjusted_variables(test: JointTest) -> list[str]:
    """Return sentences that name the variables for which the test could not adjust."""
    variables = {
        "Not recorded, and therefore not adjusted for": test.absent,
        "Recorded for too few participants to adjust for": test.incomplete,
    }
    return [f"{reason}: {join_words(names)}." for reason, names in variables.items() if names]


def _format_phenotype_answer(result: Result) -> str:
    model, metric = result.phenotype_models[0], result.target.primary_metric
    metrics = result.metrics[model]
    phenotypes = join_words(result.run.models[model].description.phenotypes)
    difference = metrics.comparisons.get(model.removesuffix(PHENOTYPES_SUFFIX), {}).get(metric)
    if difference is None or math.isnan(difference.low):
        return (
            f"Not tested. {model} also uses {phenotypes}, so its performance is not attributable "
            "to brain data alone."
        )
    return (
        f"{VERDICT_LABELS[difference.low > 0]}. With {phenotypes}, "
        f"{get_target_report(result.target).metric_phrase} was "
        f"{format_number(metrics.main.estimate)}, a paired difference of "
        f"{format_inline_estimate(difference, get_difference_formatter(metric))}. The other "
        "results are for brain data alone."
    )


def _format_unseen_site_answer(result: Result, model: str) -> str:
    run, metrics, report = result.run, result.metrics[model], get_target_report(result.target)
    site_count = len(run.cohort.sites)
    if site_count == 1:
        return "Not tested: the cohort has one site."
    if not (unseen := metrics if run.cv == "leave-site-out" else metrics.unseen_sites):
        if any(
            sum(site.counts[label] > 0 for site in run.cohort.sites.values()) < 2
            for label in range(len(run.cohort.classes))
        ):
            return "Not tested: one site contains an entire class, and cannot be held out."
        cause = "Training and test folds shared their sites"
        if run.cv == "within-site":
            cause = "Each model was trained and tested at one site"
        return (
            f"Not tested. {cause}, so performance at a new site may be lower. Leave-site-out "
            "cross-validation estimates it."
        )
    tested_count = len(unseen.per_site)
    sites = f"Each of {tested_count} of the {site_count} sites"
    if tested_count in (1, site_count):
        sites = f"Only {next(iter(unseen.per_site))}" if tested_count == 1 else "Each site"
    text = f"{VERDICT_LABELS[unseen.verdicts.beats_chance]}. {sites} was held out from training"
    if metrics.adaptation:
        text += ", although its scans were used to adapt the scores"
    if math.isnan(unseen.main.estimate):
        return f"{text}, but no held-out site had {report.comparable_subjects}."
    return f"{text}. {report.format_unseen_site_performance(result, unseen)}"


def _format_audit_answer(result: Result, models: list[str]) -> str:
    if flagged := [name for name in models if result.metrics[name].audit.flags]:
        return f"Possible confounding was flagged for {join_words(flagged)}; see the warning above."
    confounds = result.metrics[models[0]].audit.confounds
    variables = f" for {join_words(confounds, 'or')}" if confounds else ""
    return f"No flag was raised{variables}. Unmeasured confounds cannot be excluded."


def _format_best_model_answer(result: Result, models: list[str]) -> str:
    metric, metric_name = result.target.primary_metric, get_target_report(result.target).metric_name
    for model in models:
        metrics = result.metrics[model]
        differences = (metrics.comparisons[other][metric] for other in models if other != model)
        if metrics.verdicts.beats_chance and all(difference.low > 0 for difference in differences):
            return (
                f"Yes. In paired comparisons, {model} had a significantly higher {metric_name} "
                "than every other brain model."
            )
    return (
        f"Not significant. In paired comparisons of {metric_name}, no brain model outperformed "
        "both chance and all other brain models."
    )


def build_overview_columns(result: Result) -> dict[str, list[str]]:
    """Return the summary table by column, without the columns that are undefined throughout."""
    report, all_metrics = get_target_report(result.target), result.metrics.values()
    is_site_held_out = result.run.cv == "leave-site-out"
    unseen = [None if is_site_held_out else metrics.unseen_sites for metrics in all_metrics]
    columns = {
        "Model": list(result.metrics),
        "Balanced accuracy": [
            format_estimate(metrics.balanced_accuracy, format_percent) for metrics in all_metrics
        ],
        report.metric_name: [format_estimate(metrics.main) for metrics in all_metrics],
        f"Pooled {report.metric_name}": [
            format_number(metrics.pooled.estimate)
            for metrics in all_metrics
            if result.is_within_sites
        ],
        **{
            heading_of(result, key): [
                get_metric_formatter(key)(getattr(metrics, key).estimate) for metrics in all_metrics
            ]
            for key in report.overview_metrics
        },
        f"{report.metric_name} at unseen sites": [
            format_number(metrics.main.estimate if metrics else None) for metrics in unseen
        ],
        "Above chance": [VERDICT_LABELS[metrics.verdicts.beats_chance] for metrics in all_metrics],
        "Beyond confounds": [
            UNDEFINED
            if name in (result.baseline, *result.phenotype_models)
            else VERDICT_LABELS[metrics.verdicts.adds_to_confounds]
            for name, metrics in result.metrics.items()
        ],
        "Site accuracy": [
            format_percent(metrics.site_accuracy.estimate if metrics.site_accuracy else None)
            for metrics in all_metrics
        ],
        "Permutation p": [format_p_value(metrics.p_value) for metrics in all_metrics],
    }
    return {name: cells for name, cells in columns.items() if set(cells) - {UNDEFINED}}
