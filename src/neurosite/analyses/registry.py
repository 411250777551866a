"""The analyses by command name, with the functions that run, load and render each."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from neurosite.analyses.comparison.page import render_comparison_page
from neurosite.analyses.comparison.run import run_comparison
from neurosite.analyses.comparison.spec import ComparisonSpec
from neurosite.analyses.contrast.page import render_contrast_page
from neurosite.analyses.contrast.run import run_contrast
from neurosite.analyses.contrast.spec import ContrastSpec
from neurosite.analyses.evaluation.page import render_evaluation_page
from neurosite.analyses.evaluation.run import run_evaluation
from neurosite.analyses.evaluation.spec import EvaluationSpec
from neurosite.analyses.export.run import run_export
from neurosite.analyses.export.spec import ExportSpec
from neurosite.analyses.prediction.run import run_prediction
from neurosite.analyses.prediction.spec import PredictionSpec
from neurosite.analyses.reproduction.run import run_reproduction
from neurosite.analyses.reproduction.spec import ReproductionSpec
from neurosite.analyses.spec import AnalysisSpec, RunContext
from neurosite.analyses.training.run import run_training
from neurosite.analyses.training.spec import TrainingSpec
from neurosite.analyses.validation.page import render_validation_page
from neurosite.analyses.validation.run import run_validation
from neurosite.analyses.validation.spec import ValidationSpec
from neurosite.report.outputs import ReportFiles
from neurosite.results.comparison import Comparison
from neurosite.results.contrast import Contrast, load_contrast
from neurosite.results.directory import CONTRAST_FILE, RUN_FILE
from neurosite.results.result import Result, load_result


@dataclass(frozen=True)
class Analysis:
    """One entry of `ANALYSES`. The last four attributes are for `write_report`.

    Attributes
    ----------
    spec_type : type
    run : callable
        Takes a spec and a `RunContext`, and returns the result.
    is_result : callable
        Returns whether an object is a result of this analysis. Such an object has a `folder`
        and a method ``save(out, overwrite=...)``.
    render_page : callable, optional
        Takes a result and the `ReportFiles` for its figures and tables, and returns the HTML.
    record_file : str
        The file that identifies a directory of its results.
    load : callable, optional
        Returns the result in such a directory.
    """

    spec_type: type[AnalysisSpec]
    run: Callable[[Any, RunContext], Any]
    is_result: Callable[[object], bool] = lambda result: False
    render_page: Callable[[Any, ReportFiles], bytes] | None = None
    record_file: str = ""
    load: Callable[[Path], Any] | None = None


ANALYSES = {
    "evaluate": Analysis(
        EvaluationSpec,
        run_evaluation,
        lambda result: isinstance(result, Result) and result.run.validation is None,
        render_evaluation_page,
        RUN_FILE,
        load_result,
    ),
    "validate": Analysis(
        ValidationSpec,
        run_validation,
        lambda result: isinstance(result, Result) and result.run.validation is not None,
        render_validation_page,
        RUN_FILE,
        load_result,
    ),
    "contrast": Analysis(
        ContrastSpec,
        run_contrast,
        lambda result: isinstance(result, Contrast),
        render_contrast_page,
        CONTRAST_FILE,
        load_contrast,
    ),
    "compare": Analysis(
        ComparisonSpec,
        run_comparison,
        lambda result: isinstance(result, Comparison),
        lambda result, outputs: render_comparison_page(result),
    ),
    "train": Analysis(TrainingSpec, run_training),
    "predict": Analysis(PredictionSpec, run_prediction),
    "export": Analysis(ExportSpec, run_export),
    "reproduce": Analysis(ReproductionSpec, run_reproduction),
}
