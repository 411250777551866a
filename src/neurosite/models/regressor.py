"""Any neurosite model as a scikit-learn regressor."""

from typing import ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from neurosite.cohort.subject_metadata import SubjectMetadata
from neurosite.models.base import (
    CHECK_ARRAY_OPTIONS,
    Classifier,
    check_target,
    fit_with_metadata,
    predict_from_scores,
)
from neurosite.support.errors import NeurositeError
from neurosite.targets import ContinuousTarget
from neurosite.targets.base import PredictionPair


class Regressor(RegressorMixin, BaseEstimator):
    """Fits a neurosite model to a continuous outcome, with a squared-error loss.

    `evaluate` and `train` do not need this wrapper, since a cohort specifies its type of outcome.

    Parameters
    ----------
    model : Classifier
        Such as ``LogRidge()``, ``make_model("svm")`` or ``Tuned("tangent", grid)``.

    Attributes
    ----------
    model_ : Classifier
        The fitted model.

    Examples
    --------
    >>> import neurosite as ns
    >>> cohort, model = ns.simulate(), ns.Regressor(ns.LogRidge())
    >>> X, age = ns.feature_matrix(cohort, model), cohort.people["age"]
    >>> model.fit(X, age, site=cohort.sites).predict_interval(X).shape
    (200, 2)
    """

    __metadata_request__fit: ClassVar = {"site": True, "phenotypes": True, "groups": True}

    def __init__(self, model: Classifier) -> None:
        self.model = model

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        site: ArrayLike | None = None,
        phenotypes: pd.DataFrame | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Fit the model on the rows of `X`.

        Parameters
        ----------
        X, y, site, phenotypes, groups
            As in `Classifier.fit`, but `y` is continuous.

        Returns
        -------
        self
        """
        if not isinstance(self.model, Classifier):
            raise NeurositeError(f"Regressor takes a model such as LogRidge(); got {self.model!r}.")
        rows, values = validate_data(
            self, X, y, y_numeric=True, ensure_min_samples=2, **CHECK_ARRAY_OPTIONS
        )
        sample = SubjectMetadata.from_arrays(
            ContinuousTarget(), values.astype(np.float64), site, phenotypes, groups
        )
        check_target(self.model, sample.target)
        self.model_: Classifier = fit_with_metadata(clone(self.model), rows, sample)
        return self

    def _predict_with_intervals(self, X: ArrayLike) -> PredictionPair:
        check_is_fitted(self)
        rows = validate_data(self, X, reset=False, **CHECK_ARRAY_OPTIONS)
        return predict_from_scores(self.model_, self.model_.decision_function(rows))

    def predict(self, X: ArrayLike) -> NDArray[np.float64]:
        """Predict each row's outcome, which does not depend on the other rows.

        Parameters
        ----------
        X : array of shape (participants, columns)

        Returns
        -------
        array of shape (participants,)
        """
        return self._predict_with_intervals(X)[1]

    def predict_interval(self, X: ArrayLike) -> NDArray[np.float64]:
        """Compute 90% prediction intervals from held-out residuals.

        Parameters
        ----------
        X : array of shape (participants, columns)

        Returns
        -------
        array of shape (participants, 2)
            The lower and upper bounds; NaN if the model is not calibrated.
        """
        return np.asarray(self._predict_with_intervals(X)[0][:, :2], dtype=np.float64)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags
