"""Nested tuning."""

from collections.abc import Mapping, Sequence
from dataclasses import field, replace

import numpy as np

from neurosite.cohort.subject_metadata import SubjectMetadata
from neurosite.models.base import Classifier, EpochCallback, make_rng, merge_inputs
from neurosite.models.description import ModelDescription, merge_descriptions
from neurosite.models.inputs import InputSpec
from neurosite.models.protocols.cost import FitCost, estimate_cost, estimate_default_cost
from neurosite.models.protocols.description import build_description, build_fit_description
from neurosite.models.registry import check_setting_names
from neurosite.models.settings import Settings, estimator_dataclass
from neurosite.models.wrappers.base import ModelWrapper
from neurosite.splits.inner import iter_inner_folds
from neurosite.support.arrays import Floats
from neurosite.support.imports import IMPORT_LOCK
from neurosite.support.text_formatting import join_words

SettingsGrid = Mapping[str, Sequence[object]]


@estimator_dataclass
class Tuned(ModelWrapper):
    """Grid search inside the training rows, by mean AUC or r within sites, then a refit.

    Inner folds are stratified by site and label, and keep each group together.

    Parameters
    ----------
    model : str, estimator or torch.nn.Module
    grid : dict
        The values to try for each setting, or for each parameter of your own estimator.
    folds : int
    whole_sites : bool
        Validate on unseen sites, as leave-site-out evaluation will.

    Attributes
    ----------
    best_settings_ : dict
    model_ : Classifier
        The best model, fitted on all rows.

    Examples
    --------
    >>> import neurosite as ns
    >>> cohort, model = ns.simulate(), ns.Tuned("log-ridge", {"penalty": [0.3, 1, 3]})
    >>> list(model.fit(ns.feature_matrix(cohort, model), cohort.labels).best_settings_)
    ['penalty']
    """

    grid: SettingsGrid = field(kw_only=False)
    folds: int = 5
    whole_sites: bool = False

    def candidates(self) -> list[Classifier]:
        """Return an unfitted model for each point of `grid`.

        Returns
        -------
        list of Classifier
        """
        check_setting_names(self.grid, [self.inner_model])
        return [self.inner_model.with_settings(**values) for values in self._list_grid_points()]

    def _list_grid_points(self) -> list[dict[str, object]]:
        with IMPORT_LOCK:
            from sklearn.model_selection import ParameterGrid

        return list(ParameterGrid(self.grid))

    def get_inputs(self) -> InputSpec:
        return merge_inputs(self.candidates())

    def build_description(self, site_count: int) -> ModelDescription:
        """Describe the steps common to all candidates, and the alternatives of other fields.

        Parameters
        ----------
        site_count : int
            The number of training sites.

        Returns
        -------
        ModelDescription
        """
        descriptions = [build_description(model, site_count) for model in self.candidates()]
        steps = [
            step for step in descriptions[0].steps if all(step in d.steps for d in descriptions)
        ]
        return replace(merge_descriptions(descriptions), steps=(*steps, self._tuning_step))

    def build_fit_description(self, site_count: int) -> ModelDescription:
        description = build_fit_description(self.model_, site_count).add_steps(
            {self._tuning_step: True}
        )
        return description.remove_steps(self.skipped_steps_)

    @property
    def _tuning_step(self) -> str:
        return f"{join_words(self.grid)} chosen on inner folds"

    def _fit(self, X: Floats, sample: SubjectMetadata, callback: EpochCallback | None) -> None:
        candidates, target, scores = self.candidates(), sample.target, []
        for train, test in iter_inner_folds(
            sample, self.folds, make_rng(self), whole_sites=self.whole_sites
        ):
            y, site = sample.y[test], sample.site[test]
            if np.isfinite(
                target.scorer.compute_primary_metric(
                    y, np.zeros((len(y), *target.score_shape)), site
                )
            ):
                fits = (
                    self._fit_clone(model, X[train], sample.select_rows(train))
                    for model in candidates
                )
                held_out = (
                    fit.decision_function(self._prepare_model_input(X[test], fit)) for fit in fits
                )
                scores.append(
                    [target.scorer.compute_primary_metric(y, values, site) for values in held_out]
                )
        if not scores:
            self.skipped_steps_.add(self._tuning_step)
            self.notes_.append("Too few participants to tune: the first values were used.")
        best = int(np.argmax(np.sum(scores, axis=0)))
        self.details_["chosen"] = self.best_settings_ = self._list_grid_points()[best]
        self._set_fitted_model(self._fit_clone(candidates[best], X, sample, callback))

    def get_settings(self) -> Settings:
        fixed = {
            name: value for name, value in super().get_settings().items() if name not in self.grid
        }
        search = {"tuning_folds": self.folds, "tuning_on_whole_sites": self.whole_sites}
        return fixed | {"tune": dict(self.grid)} | search

    def estimate_cost(self, subject_count: int, region_counts: tuple[int, ...]) -> FitCost:
        costs = [estimate_cost(model, subject_count, region_counts) for model in self.candidates()]
        default_cost = estimate_default_cost(self, subject_count, region_counts)
        seconds = self.folds * sum(cost.seconds + default_cost.seconds for cost in costs)
        return FitCost(
            seconds, default_cost.memory_bytes + max(cost.memory_bytes for cost in costs)
        )
