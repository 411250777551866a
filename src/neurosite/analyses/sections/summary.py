"""The Summary section: the main result, any warnings, and then the other results."""

from neurosite.analyses.sections.answers import (
    build_main_answers,
    build_overview_columns,
    build_secondary_answers,
)
from neurosite.analyses.sections.validation_answers import build_validation_cautions
from neurosite.report.blocks import Answers, Block, Caution, OmissionNote, Paragraph, Section, Table
from neurosite.results.result import Result
from neurosite.support.errors import format_list
from neurosite.support.text_formatting import format_count, join_words

SIMULATION_CAUTION = Caution("Simulated data", "These results do not describe real participants.")
DISCLAIMER = (
    "This is not a diagnostic device. The results describe a research cohort, and must not inform "
    "decisions about individuals."
)


def build_summary_section(result: Result) -> Section:
    blocks: list[Block] = [*_build_cautions(result)]
    if result.metrics:
        columns = build_overview_columns(result)
        caption = "Estimates with 95% CIs. Models are listed in the requested order."
        performance, *answers = build_main_answers(result) + build_secondary_answers(result)
        blocks = [Answers([performance]), *blocks, Answers(answers)]
        blocks.append(Table(list(columns), list(zip(*columns.values(), strict=True)), caption))
    else:
        blocks.append(OmissionNote("all model results", "No model completed all its folds."))
    return Section("Summary", [*blocks, Paragraph(DISCLAIMER)])


def _build_cautions(result: Result) -> list[Caution]:
    run, caution_blocks = result.run, []
    if run.cohort.simulated:
        caution_blocks.append(SIMULATION_CAUTION)
    if run.validation:
        caution_blocks += build_validation_cautions(result, run.validation)
    caution_blocks += [Caution(title, text) for title, text in (run.report_cautions or {}).items()]
    if adapted := [name for name, metrics in result.metrics.items() if metrics.adaptation]:
        text = (
            f"Each result for {join_words(adapted)} {result.metrics[adapted[0]].adaptation}, and "
            "is therefore not comparable with results that use no test data. The unadapted results "
            "are comparable."
        )
        caution_blocks.append(Caution("Adapted to the test sites", text))
    if run.incomplete_models:
        text = f"Omitted because not every fold completed: {join_words(run.incomplete_models)}."
        caution_blocks.append(Caution("Incomplete models", text))
    if failures := run.failures:
        title = format_count(len(failures), "task") + " failed"
        caution_blocks.append(Caution(title, format_list(map(": ".join, failures.items()), 3)))
    flagged: dict[str, list[str]] = {}
    for name in result.brain_models:
        for text in result.metrics[name].audit.flags.values():
            flagged.setdefault(text, []).append(name)
    return caution_blocks + [
        Caution(f"Audit flag for {join_words(models)}", text) for text, models in flagged.items()
    ]
