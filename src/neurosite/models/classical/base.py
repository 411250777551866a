"""Linear models that select edges before fitting."""

from typing import ClassVar

from neurosite.cohort.subject_metadata import SubjectMetadata
from neurosite.models.base import EdgeClassifier, EpochCallback, compute_linear_scores
from neurosite.models.calibration import calibrate_on_folds
from neurosite.models.settings import estimator_dataclass
from neurosite.splits.inner import CALIBRATION_FOLD_COUNT
from neurosite.support.arrays import Floats, Indices


@estimator_dataclass
class EdgeSelectionClassifier(EdgeClassifier):
    """A linear model whose edge selection is repeated in each inner fold of the calibration."""

    any_target: ClassVar[bool] = True
    is_thread_safe: ClassVar[bool] = True
    serialized_attributes: ClassVar = ("coef_", "intercept_")
    inner_fold_count: ClassVar[int] = CALIBRATION_FOLD_COUNT

    def _fit_coefficients(self, X: Floats, sample: SubjectMetadata) -> tuple[Floats, Floats]:
        """Return the coefficients, which are 0 for unselected edges, and the intercept."""
        raise NotImplementedError

    def _fit(self, X: Floats, sample: SubjectMetadata, callback: EpochCallback | None) -> None:
        def score_fold(train: Indices, test: Indices) -> Floats:
            return compute_linear_scores(
                X[test], *self._fit_coefficients(X[train], sample.select_rows(train))
            )

        calibrate_on_folds(self, sample, score_fold, self.inner_fold_count)
        self.coef_, self.intercept_ = self._fit_coefficients(X, sample)

    def _compute_scores(self, X: Floats) -> Floats:
        return compute_linear_scores(X, self.coef_, self.intercept_)
