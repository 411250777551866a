"""The table from which every statistic is computed."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from neurosite.cohort.subject_metadata import SubjectMetadata
from neurosite.support.arrays import Floats, Indices
from neurosite.targets import ScoredSubjects


@dataclass(frozen=True)
class Predictions:
    """One model's held-out predictions, one per subject and repeat.

    `rows` index a `SubjectMetadata`. A fixed model's predictions are one fold of one repeat.
    """

    repeat: Indices
    fold: Indices
    rows: Indices
    scores: Floats
    probability: Floats
    predicted: np.ndarray

    def split_by_repeat(self, sample: SubjectMetadata) -> dict[int, ScoredSubjects]:
        """Return each repeat's predictions and observed outcomes, in the order of `sample`."""
        site, group = (
            np.unique(values, return_inverse=True)[1] for values in (sample.site, sample.groups)
        )
        metadata = sample.y[self.rows], site[self.rows], group[self.rows]
        scored = ScoredSubjects(
            self.rows, *metadata, self.fold, self.scores, self.probability, self.predicted
        )
        order = np.argsort(self.rows, kind="stable")
        repeats = np.unique(self.repeat).tolist()
        return {
            repeat: scored.select_rows(order[self.repeat[order] == repeat]) for repeat in repeats
        }

    def to_frame(self, sample: SubjectMetadata, subjects: np.ndarray) -> pd.DataFrame:
        """Return the rows of `predictions.csv`."""
        subject_columns = {
            "subject": subjects,
            "site": sample.site,
            "label": sample.target.format_labels(sample.y),
        }
        metadata = {name: values[self.rows] for name, values in subject_columns.items()}
        prediction_columns = sample.target.to_columns(self.scores, self.probability, self.predicted)
        return pd.DataFrame(
            {"repeat": self.repeat, "fold": self.fold} | metadata | prediction_columns
        )


def build_prediction_tables(
    models: Mapping[str, Predictions], sample: SubjectMetadata, subjects: np.ndarray
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the tables of `predictions.csv` and `splits.csv`."""
    no_rows, scores = np.empty(0, dtype=np.intp), np.empty((0, *sample.target.score_shape))
    curve = sample.target.build_default_calibration(sample.y).curve
    empty = Predictions(
        no_rows, no_rows, no_rows, scores, *sample.target.predict_from_scores(scores, curve)
    )
    by_model = models or {"": empty}
    tables = {
        name: model_predictions.to_frame(sample, subjects)
        for name, model_predictions in by_model.items()
    }
    predictions = pd.concat(tables, names=["model"]).reset_index(0).reset_index(drop=True)
    splits = predictions[["repeat", "fold", "subject"]].drop_duplicates()
    return predictions, splits.sort_values(["repeat", "fold"], kind="stable", ignore_index=True)
