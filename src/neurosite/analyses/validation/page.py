"""Render the page of an external validation."""

from neurosite.analyses.evaluation.page import render_result_page
from neurosite.analyses.sections.audit import build_audit_section
from neurosite.analyses.sections.participants import build_participant_section
from neurosite.analyses.sections.performance import build_performance_section
from neurosite.analyses.validation.sections import build_validation_section
from neurosite.report.outputs import ReportFiles
from neurosite.results.result import Result


def render_validation_page(result: Result, outputs: ReportFiles) -> bytes:
    """Return the HTML of a validation, and add its figures and tables to `outputs`."""
    sections = [build_participant_section(result, outputs)]
    if validation := result.run.validation:
        sections.append(build_validation_section(result, validation))
    sections += [
        build_performance_section(result, outputs),
        build_audit_section(result, outputs),
    ]
    return render_result_page(result, sections, {}, outputs)
