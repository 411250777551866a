"""The warnings and summary answers that are specific to external validation."""

import math

from neurosite.analyses.sections.registry import get_target_report
from neurosite.report.blocks import Caution
from neurosite.report.formatting import format_inline_estimate, get_metric_formatter
from neurosite.results.metric_kinds import get_metric_kind
from neurosite.results.result import Result
from neurosite.results.validation import Validation
from neurosite.support.errors import format_list
from neurosite.support.text_formatting import format_subject_count

# fmt: off
COMPARED_METRICS = (
    "auc", "balanced_accuracy", "sensitivity", "specificity", "brier",
    "r", "pooled_r2", "pooled_mae", "bias", "coverage",
)
# fmt: on


def list_compared_metrics(result: Result) -> list[str]:
    return [key for key in COMPARED_METRICS if key in result.metrics[result.lead]]


def build_validation_cautions(result: Result, validation: Validation) -> list[Caution]:
    caution_blocks = [Caution(title, text) for title, text in validation.cautions.items()]
    if validation.overlap_check == "none":
        text = (
            "The model cannot detect its training participants, because it is from an earlier "
            "version or uses too few measures. If any are in this cohort, performance is "
            "overestimated."
        )
        caution_blocks.append(Caution("Overlap with training data not checked", text))
    if result.metrics[result.lead].main.high < result.target.chance_level:
        advice = get_target_report(result.target).below_chance_advice
        text = f"Performance was significantly below chance. {advice}"
        caution_blocks.append(Caution("Inverted ranking", text))
    return caution_blocks


def build_validation_answers(result: Result, validation: Validation) -> list[tuple[str, str]]:
    return [
        ("Comparison with cross-validation", _format_training_comparison(result, validation)),
        ("Do the data differ from the training data?", _format_shift_answer(result, validation)),
        ("Were any participants in the training data?", _format_overlap_answer(validation)),
    ]


def _format_training_comparison(result: Result, validation: Validation) -> str:
    metrics, card = result.metrics[result.lead], validation.card
    keys = list_compared_metrics(result)
    key = next(key for key in keys if not math.isnan(getattr(metrics, key).estimate))
    metric_name, formatter = get_metric_kind(key).display_name, get_metric_formatter(key)
    estimate, cross_validated = getattr(metrics, key), getattr(card.cross_validated, key)
    text = (
        f"The {metric_name} was {format_inline_estimate(estimate, formatter)} in this cohort and "
        f"{formatter(cross_validated)} in cross-validation on the training cohort"
    )
    text += card.get_report_text("training_metrics_scope")
    if math.isnan(estimate.low + cross_validated) or key == "brier":
        return f"{text}."
    position = (
        "above"
        if cross_validated > estimate.high
        else "below"
        if cross_validated < estimate.low
        else "within"
    )
    return f"{text}. The latter lies {position} this CI, but has sampling error of its own."


def _format_shift_answer(result: Result, validation: Validation) -> str:
    shifted = [site for site, shift in validation.shifts.items() if shift.is_shifted]
    if not shifted:
        connectome = " or the mean connectome" * bool(validation.card.views)
        return (
            f"No shift was detected in the scores{connectome}, at sites of 5 or more participants."
        )
    location = f", at {format_list(shifted)}" if len(validation.shifts) > 1 else ""
    if not any(shift.scores_shifted for shift in validation.shifts.values()):
        return (
            f"Yes{location}: the mean connectome differs, as with a different scanner or pipeline. "
            "No shift was detected in the scores."
        )
    if len(validation.shifts) > 1:
        sites = [site for site in shifted if validation.shifts[site].scores_shifted]
        location = f", at {format_list(sites)}"
    report = get_target_report(result.target)
    advice = "" if result.run.adapt else report.adaptation_advice
    return (
        f"Yes{location}: the scores are shifted. A different scanner, pipeline or population can "
        f"cause such a shift, which may {report.shift_consequence}. {advice}"
    ).strip()


def _format_overlap_answer(validation: Validation) -> str:
    finding = "No overlap was detected."
    if count := validation.seen_in_training:
        finding = f"Yes: {format_subject_count(count)}, excluded from all metrics."
    return {
        "none": "Not checked. This requires the training data, or a model with their hashes.",
        "scans": f"{finding} Only identical scans are detectable; to detect scans from another "
        "pipeline, also provide the training data.",
        "people": f"{finding} Scans were compared with the training data, which detects the same "
        "scan under another ID or pipeline, but may miss a scan from another session.",
    }[validation.overlap_check]
