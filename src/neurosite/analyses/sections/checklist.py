"""The TRIPOD+AI checklist (Collins et al. 2024, BMJ 385:e078378), with each item paraphrased."""

from collections.abc import Mapping

from neurosite.report.blocks import Paragraph, Table
from neurosite.report.markdown import render_markdown
from neurosite.results.result import Result
from neurosite.support.text_formatting import format_count

INTRODUCTION = (
    "The items paraphrase TRIPOD+AI (Collins et al. 2024, BMJ 385:e078378, "
    "doi:10.1136/bmj-2023-078378); submit the official form, from tripod-statement.org. Sections "
    "are those of report.html. Every item marked Author or Partial needs text from the author."
)
ITEMS = {
    "1": "Title: type of study, population and outcome",
    "2": "Abstract, following the separate checklist for abstracts",
    "3a": "Clinical context, rationale and existing models",
    "3b": "Intended population, purpose and users",
    "3c": "Known inequalities in health between groups",
    "4": "Aims: development, validation or both",
    "5a": "Origin of the data, why they were chosen, and whom they represent",
    "5b": "Dates of recruitment and follow-up",
    "6a": "Setting, with the number and location of centres",
    "6b": "Who was eligible",
    "6c": "Treatments, and how the analysis handled them",
    "7": "Preprocessing and quality control, and their consistency across groups",
    "8a": "Definition, timing and assessment of the outcome",
    "8b": "Who assessed a subjective outcome",
    "8c": "Blinding of the outcome's assessment",
    "9a": "How candidate predictors were chosen",
    "9b": "Definition, timing and measurement of the predictors",
    "9c": "Who assessed subjective predictors",
    "10": "Justification of the sample size",
    "11": "Treatment of missing data, and reasons for omitting data",
    "12a": "Use and partitioning of the data",
    "12b": "Transformation and scaling of predictors",
    "12c": "Model, rationale, fitting, tuning and internal validation",
    "12d": "Methods for heterogeneity between centres",
    "12e": "Performance measures and plots, with their rationale",
    "12f": "Methods of any updating or recalibration",
    "12g": "How the evaluated predictions were computed",
    "13": "Any handling of class imbalance",
    "14": "Any approach to fairness",
    "15": "The model's output, and any threshold with its rationale",
    "16": "How development and evaluation data differ",
    "17": "Ethical approval and consent",
    "18a": "Funders and their role",
    "18b": "Competing interests",
    "18c": "Access to the protocol",
    "18d": "Study registration",
    "18e": "Access to the data",
    "18f": "Access to the analysis code",
    "19": "Involvement of patients and the public",
    "20a": "Participant flow and outcome counts",
    "20b": "Characteristics and missing values, overall and by source",
    "20c": "Distributions in the evaluation data against the development data",
    "21": "Participants and outcomes in each analysis",
    "22": "The full model, for use by others",
    "23a": "Performance with confidence intervals, including in subgroups",
    "23b": "Heterogeneity of performance between centres",
    "24": "Results of any updating",
    "25": "Interpretation, including fairness",
    "26": "Limitations",
    "27a": "Handling of poor or missing input in practice",
    "27b": "Interaction and expertise required of users",
    "27c": "Next steps for research",
}
DEVELOPMENT_ITEMS = frozenset({"9a", "12a", "12b", "12c", "15", "22", "27a", "27b"})
EVALUATION_ITEMS = frozenset({"12f", "12g", "20c", "24"})
Answer = tuple[str, str]  # where the run answers an item, and what the author must add


def render_checklist(result: Result) -> str:
    """Return the checklist as Markdown, with the status of each item for `result`."""
    answers = _list_answers(result)
    inapplicable = DEVELOPMENT_ITEMS if result.run.validation else EVALUATION_ITEMS
    scope = "model development" if result.run.validation else "the evaluation of an existing model"
    rows = []
    for item, topic in ITEMS.items():
        location, remainder = answers.get(item, ("", "All of this item."))
        status = "Author" if not location else "Partial" if remainder else "Reported"
        if item in inapplicable:
            status, location, remainder = "Not applicable", f"Applies only to {scope}", ""
        rows.append((item, topic, status, location, remainder))
    table = Table(["Item", "Topic", "Status", "Where", "For the author"], rows)
    return render_markdown("TRIPOD+AI checklist", [Paragraph(INTRODUCTION), table])


def _list_answers(result: Result) -> Mapping[str, Answer]:
    run, metrics = result.run, result.metrics[result.lead]
    has_details = bool(run.cohort.characteristics)
    participants, models, evaluation = (
        f"methods.md, {heading}" for heading in ("Participants", "Models", "Evaluation")
    )
    training_section = "Comparison with the training cohort"
    answers = {
        "5a": (participants, "The source, why it was chosen, and whom it represents."),
        "6a": (
            f"tables/participants.csv: {format_count(len(run.cohort.sites), 'site')}",
            "The setting and locations.",
        ),
        "6b": (participants, "Criteria of recruitment." if has_details else "Every criterion."),
        "7": (participants, "Acquisition, earlier preprocessing, and consistency across groups."),
        "8a": (participants, "How, when and why the outcome was assessed."),
        "9a": (models, "Why these predictors were chosen."),
        "9b": (models, "How and when they were acquired, and any blinding."),
        "11": (
            "Participants section; tables/exclusions.csv",
            "Missing covariates and measures, and data omitted before this analysis.",
        ),
        "12a": (f"{evaluation}; splits.csv", "Whether the folds are large enough."),
        "12b": (models, ""),
        "12c": (f"{models}, Evaluation and Model settings", "Why these models were chosen."),
        "12e": (f"{evaluation}; Performance section", "Why these measures were chosen."),
        "12g": (evaluation, "Where the saved model is available."),
        "15": (f"{evaluation}; predictions.csv", "The rationale of any threshold."),
        "18f": (
            "methods.md, Software; run.json",
            "Where the commands and any scripts are available.",
        ),
        "20a": ("figures/flow.svg", ""),
        "20b": (
            "tables/participants.csv",
            "Dates and treatments."
            if has_details
            else "Dates, treatments, SDs and missing counts.",
        ),
        "21": ("figures/flow.svg; splits.csv", "The counts of any inner folds or other analyses."),
        "23a": (
            "Summary and Performance sections; figures/main.svg"
            + "; tables/subgroups.csv" * bool(metrics.subgroups),
            "Any other key subgroups." if metrics.subgroups else "Performance in key subgroups.",
        ),
    }
    if not result.target.is_categorical:
        answers["13"] = ("The outcome is continuous, so there are no classes", "")
    else:
        answers["13"] = (f"{models} and Evaluation", "Why any weighting or resampling was used.")
    if metrics.subgroups:
        answers["14"] = ("Performance section, By subgroup", "The approach and its rationale.")
    if len(metrics.per_site) > 1:
        answers["12d"] = (evaluation, "Any heterogeneity of the model's parameters.")
        answers["23b"] = ("Performance section, By site; tables/sites.csv", "")
    if run.validation:
        answers["16"] = (training_section, "Differences in setting and eligibility.")
        answers["20c"] = (training_section, "Distributions beyond the means and counts.")
        answers["21"] = (f"figures/flow.svg; {training_section}", "")
        if any(record.adaptation for record in result.metrics.values()):
            answers["12f"] = (evaluation, "")
            answers["24"] = ("Summary section, adapted results", "The updated model.")
    return answers
