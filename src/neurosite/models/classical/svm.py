"""A linear support vector machine."""

from typing import ClassVar

import numpy as np

from neurosite.cohort.subject_metadata import SubjectMetadata
from neurosite.models.base import EdgeClassifier, EpochCallback, compute_linear_scores
from neurosite.models.calibration import calibrate_on_folds
from neurosite.models.settings import POSITIVE_NUMBER, declare_setting, estimator_dataclass
from neurosite.support.arrays import Floats, Indices
from neurosite.support.imports import IMPORT_LOCK
from neurosite.targets import Target


def fit_kernel_svm(
    gram: Floats, encoded_y: Floats, target: Target, penalty: float
) -> tuple[Floats, Floats]:
    """Return the dual coefficient of each row, and the intercept."""
    with IMPORT_LOCK:
        from sklearn.svm import SVC, SVR

    svm = (SVC if target.is_categorical else SVR)(
        kernel="precomputed", C=1 / penalty, tol=1e-5, max_iter=10**7
    )
    columns = encoded_y.reshape(len(gram), -1).T
    duals, intercepts = np.zeros(columns.shape), np.zeros(len(columns))
    for index, y in enumerate(columns > 0 if target.is_categorical else columns):
        svm.fit(gram, y)
        duals[index, svm.support_] = svm.dual_coef_[0]
        intercepts[index] = svm.intercept_[0]
    return duals.reshape(*target.score_shape, -1), intercepts.reshape(target.score_shape)


@estimator_dataclass
class LinearSVM(EdgeClassifier):
    """A linear SVM on Pearson edges, calibrated on inner folds.

    A multiclass outcome is fitted one-vs-rest, and a continuous one by support vector regression.
    """

    name: ClassVar[str] = "svm"
    description: ClassVar[str] = "a linear support vector machine"
    any_target: ClassVar[bool] = True
    is_thread_safe: ClassVar[bool] = True
    serialized_attributes: ClassVar = ("coef_", "intercept_")

    penalty: float = declare_setting(1.0, POSITIVE_NUMBER, "1 / C")

    def _fit(self, X: Floats, sample: SubjectMetadata, callback: EpochCallback | None) -> None:
        gram, encoded_y = (X @ X.T).astype(np.float64), sample.target.encode_linear(sample.y)

        def fit_duals(rows: Indices) -> tuple[Floats, Floats]:
            return fit_kernel_svm(
                gram[np.ix_(rows, rows)], encoded_y[rows], sample.target, self.penalty
            )

        def score_fold(train: Indices, test: Indices) -> Floats:
            return compute_linear_scores(gram[np.ix_(test, train)], *fit_duals(train))

        calibrate_on_folds(self, sample, score_fold)
        duals, intercept = fit_duals(np.arange(len(X)))
        self.coef_ = np.einsum("...p,pe->...e", duals, X)
        self.intercept_, self.boundary_ = intercept - self.boundary_, 0.0

    def _compute_scores(self, X: Floats) -> Floats:
        return compute_linear_scores(X, self.coef_, self.intercept_)
