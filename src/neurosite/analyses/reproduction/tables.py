"""Build a study's tables: published, leak-free, and with the best epoch chosen on the test fold."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import expit

from neurosite.analyses.evaluation.assembly import load_fold_outputs
from neurosite.analyses.reproduction.study import Claim, StudyRow, StudyTable
from neurosite.cohort.subject_metadata import SubjectMetadata
from neurosite.execution.outputs import TaskOutput
from neurosite.execution.store import TaskStore
from neurosite.results.directory import TASK_DIRECTORY
from neurosite.results.metrics import Estimate
from neurosite.results.result import Result
from neurosite.stats.performance import compute_point_metrics
from neurosite.stats.predictions import Predictions
from neurosite.support.arrays import Mask

BEST_EPOCH_COLUMN = "best_epoch_chosen_on_test_fold"
VALUE_COLUMNS = ("published", "leak_free", "low", "high", BEST_EPOCH_COLUMN)
VALUE_HEADINGS = (
    "Published",
    "Reproduced, without leakage (95% CI)",
    "Reproduced, best epoch chosen on the test fold",
)


def compute_best_epoch_metrics(
    outputs: Iterable[TaskOutput], metadata: SubjectMetadata, is_included: Mask
) -> pd.Series:
    """Return the mean over folds of the metrics at each fold's most accurate epoch.

    This looks at test labels, so it overstates what a model can do. It exists only so that
    readers can compare with papers that report it.
    """
    folds, pooled = [], replace(metadata, site=np.full(len(metadata), ""))
    for output in outputs:
        y, by_epoch = metadata.y[output.rows], output.arrays.get("epoch_scores")
        if by_epoch is not None and is_included[output.rows].all():
            y_pred, zeros = (by_epoch > 0).astype(int), np.zeros_like(output.rows)
            best_epoch = (y_pred == y).mean(axis=1).argmax()
            scores = by_epoch[best_epoch]
            predictions = Predictions(
                zeros, zeros, output.rows, scores, expit(scores), y_pred[best_epoch]
            )
            folds.append(compute_point_metrics(pooled, predictions))
    return pd.DataFrame(folds).mean()


def build_study_table(
    table: StudyTable, results: Mapping[str, Result], metadata: SubjectMetadata
) -> pd.DataFrame:
    """Return a row for each system and metric, in percent or minutes; NaN where unknown."""
    rows = []
    for row in table.rows:
        reproduced = _collect_reproduced_metrics(row, results[row.experiment], metadata)
        for metric in table.metrics:
            figures = {"published": row.published.get(metric), **reproduced.get(metric, {})}
            rows.append({"system": row.label, "metric": metric, **figures})
    frame = pd.DataFrame(rows, columns=["system", "metric", *VALUE_COLUMNS])
    return frame.astype(dict.fromkeys(VALUE_COLUMNS, float))


def _collect_reproduced_metrics(
    row: StudyRow, result: Result, metadata: SubjectMetadata
) -> dict[str, dict[str, float]]:
    overall = result.metrics[row.model]
    metrics = overall if row.site is None else overall.per_site.get(row.site)
    is_included = metadata.site == row.site if row.site else np.ones(len(metadata), dtype=bool)
    store = TaskStore(result.folder and result.folder / TASK_DIRECTORY)
    outputs = load_fold_outputs(result.run.models[row.model].tasks, store)
    best = compute_best_epoch_metrics(outputs.values(), metadata, is_included)
    reproduced = {"minutes": {"leak_free": result.run.models[row.model].seconds / 60}}
    for name, metric in vars(metrics).items() if metrics else ():
        if isinstance(metric, Estimate):
            metric = getattr(metrics, f"pooled_{name}", metric)  # as the papers define it
            figures = np.array([metric.estimate, metric.low, metric.high, best.get(name, np.nan)])
            reproduced[name] = dict(zip(VALUE_COLUMNS[1:], 100 * figures, strict=True))
    return reproduced


def evaluate_claims(claims: list[Claim], results: Mapping[str, Result]) -> pd.DataFrame:
    """Return each claim's paired difference in percentage points, its interval and its answer."""
    rows = []
    for claim in claims:
        result = results[claim.experiment]
        difference = result.metrics[claim.model].comparisons[claim.reference_model][claim.metric]
        estimate, low, high = 100 * np.array([difference.estimate, difference.low, difference.high])
        is_supported, is_contradicted = (
            (high < 0, low > 0) if claim.metric == "site_accuracy" else (low > 0, high < 0)
        )
        answer = (
            "yes" if is_supported else "no, the opposite" if is_contradicted else "not significant"
        )
        rows.append((claim.question, answer, estimate, low, high))
    return pd.DataFrame(rows, columns=["question", "answer", "difference", "low", "high"])
