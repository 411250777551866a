"""Render the page of an evaluation."""

from collections.abc import Mapping
from dataclasses import replace

from neurosite.analyses.evaluation.sections.connectomes import build_connectome_section
from neurosite.analyses.evaluation.sections.importance import build_importance_section
from neurosite.analyses.evaluation.sections.measures import build_measure_sections
from neurosite.analyses.evaluation.sections.neural_networks import build_neural_network_section
from neurosite.analyses.evaluation.sections.significance import build_significance_section
from neurosite.analyses.sections.audit import build_audit_section
from neurosite.analyses.sections.checklist import render_checklist
from neurosite.analyses.sections.main_figure import build_main_figure
from neurosite.analyses.sections.methods import (
    build_methods_section,
    format_design,
    render_methods_files,
)
from neurosite.analyses.sections.participants import build_participant_section
from neurosite.analyses.sections.performance import build_performance_section
from neurosite.analyses.sections.summary import build_summary_section
from neurosite.report.anatomy import Anatomy, read_anatomy
from neurosite.report.blocks import Section, Table
from neurosite.report.outputs import ReportFiles
from neurosite.report.rendering import render_page
from neurosite.results.result import Result
from neurosite.support.text_formatting import format_count, format_subject_count


def render_evaluation_page(result: Result, outputs: ReportFiles) -> bytes:
    """Return the HTML of a cross-validation, and add its figures and tables to `outputs`."""
    anatomies = {view.name: read_anatomy(view) for view in result.run.cohort.views}
    sections = [build_participant_section(result, outputs)]
    if result.metrics:
        sections += [
            build_performance_section(result, outputs),
            build_significance_section(result, outputs),
            build_audit_section(result, outputs),
            *([build_importance_section(result, anatomies, outputs)] if anatomies else []),
            *build_measure_sections(result, outputs),
            build_neural_network_section(result, outputs),
        ]
    if anatomies:
        sections.append(build_connectome_section(result, anatomies, outputs))
    return render_result_page(result, sections, anatomies, outputs)


def render_result_page(
    result: Result, details: list[Section], anatomies: Mapping[str, Anatomy], outputs: ReportFiles
) -> bytes:
    """Return the HTML of the summary and main figure, then the collapsed `details` and methods."""
    summary = build_summary_section(result)
    if result.metrics:
        figure = build_main_figure(result, anatomies, outputs)
        summary = replace(summary, blocks=[*summary.blocks, figure])
    details = [
        *details,
        build_methods_section(result, anatomies),
        _build_manuscript_section(result, anatomies, outputs),
    ]
    sections = [summary, *(replace(section, is_collapsed=True) for section in details)]
    cohort = result.run.cohort
    size = f"{format_subject_count(cohort.people)} at {format_count(len(cohort.sites), 'site')}"
    return render_page(cohort.target.title, f"{size}; {format_design(result)}", sections)


def _build_manuscript_section(
    result: Result, anatomies: Mapping[str, Anatomy], outputs: ReportFiles
) -> Section:
    methods, bibliography = render_methods_files(result, anatomies)
    rows = [
        ("Table 1", "tables/participants.csv"),
        ("Flow diagram", "figures/flow.svg"),
        ("Methods", outputs.add_document("methods.md", methods)),
        ("References", outputs.add_document("references.bib", bibliography)),
    ]
    if result.metrics:
        rows += [
            ("Main figure", "figures/main.svg, figures/main.pdf"),
            ("TRIPOD+AI checklist", outputs.add_document("tripod-ai.md", render_checklist(result))),
        ]
    caption = "Edit copies: neurosite does not regenerate a report whose files were modified."
    return Section("Manuscript", [Table(["Item", "File"], rows, caption, text_columns=2)])
