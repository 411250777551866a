"""Build a table of models, ranked by AUC and tested against a reference model."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from neurosite.analyses.reproduction.study import UNSEEN_SITES_EXPERIMENT, StudyRow, StudyTable
from neurosite.analyses.reproduction.tables import build_study_table
from neurosite.cohort.subject_metadata import SubjectMetadata
from neurosite.results.result import Result
from neurosite.stats.comparison import adjust_holm

AUC_COLUMNS = ("auc", "auc_low", "auc_high")
DIFFERENCE_COLUMNS = ("difference", "difference_low", "difference_high")
RANKING_COLUMNS = (
    *AUC_COLUMNS,
    *DIFFERENCE_COLUMNS,
    "p",
    "unseen_accuracy",
    "unseen_auc",
    "minutes",
)


def build_ranking_table(
    table: StudyTable, results: Mapping[str, Result], metadata: SubjectMetadata
) -> pd.DataFrame:
    """Return the study table with pooled AUCs, paired differences in within-site AUC, and times."""
    figures = [
        _collect_ranking_values(row, str(table.reference_model), results) for row in table.rows
    ]
    ranked = build_study_table(table, results, metadata).join(
        pd.DataFrame(figures, columns=RANKING_COLUMNS, dtype=float)
    )
    ranked.insert(ranked.columns.get_loc("p") + 1, "p_holm", adjust_holm(ranked["p"].to_numpy()))
    ranked["note"] = [row.note for row in table.rows]
    return ranked.sort_values("auc", ascending=False, kind="stable", ignore_index=True)


def _collect_ranking_values(
    row: StudyRow, reference_model: str, results: Mapping[str, Result]
) -> dict[str, float]:
    result = results[row.experiment]
    metrics = result.metrics[row.model]
    auc = metrics.pooled_auc
    points = dict(zip(AUC_COLUMNS, (auc.estimate, auc.low, auc.high), strict=True))
    p = np.nan
    if row.model != reference_model:
        difference = metrics.comparisons[reference_model]["auc"]
        points |= zip(
            DIFFERENCE_COLUMNS, (difference.estimate, difference.low, difference.high), strict=True
        )
        p = difference.p
    if UNSEEN_SITES_EXPERIMENT in results and (
        unseen := results[UNSEEN_SITES_EXPERIMENT].metrics.get(row.model)
    ):
        points["unseen_accuracy"] = unseen.accuracy.estimate
        points["unseen_auc"] = unseen.pooled_auc.estimate
    minutes = result.run.models[row.model].seconds / 60
    return {name: 100 * value for name, value in points.items()} | {"p": p, "minutes": minutes}
