"""The unit of work: one model on one fold."""

import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from typing import TypeVar

import numpy as np

from neurosite.execution.adaptation import adapt_test_fold
from neurosite.execution.new_sites import fit_new_site_margin
from neurosite.execution.outputs import FitLog, TaskFailure, TaskOutput
from neurosite.models.base import Classifier, EpochCallback, clone_unfitted, predict_from_scores
from neurosite.models.cohort_features import CohortFeatures
from neurosite.models.protocols.configuration import set_device
from neurosite.models.protocols.cost import FitCost, estimate_cost
from neurosite.models.protocols.description import build_fit_description
from neurosite.models.protocols.embedding import compute_embedding
from neurosite.models.protocols.folds import (
    compute_permuted_scores,
    compute_training_importance,
    fit_subset,
)
from neurosite.splits.outer import Split
from neurosite.support.arrays import Floats, Indices
from neurosite.support.errors import NeurositeError
from neurosite.support.files import compute_digest
from neurosite.support.imports import IMPORT_LOCK
from neurosite.support.resource_limits import limit_threads
from neurosite.targets.calibration import UNCALIBRATED_NOTE, is_calibrated_for_new_sites
from neurosite.targets.continuous import widen_intervals

Output = TypeVar("Output")


def catch_failure(
    function: Callable[[CohortFeatures], Output], data: CohortFeatures
) -> Output | TaskFailure:
    """Return `function(data)`, or any exception as a `TaskFailure`."""
    try:
        return function(data)
    except NeurositeError as error:
        return TaskFailure(str(error))
    except Exception as error:
        return TaskFailure(f"{type(error).__name__}: {error}")


@dataclass(frozen=True)
class Task:
    """Fit on a fold's training rows, and predict its test rows."""

    key: str  # equal only for tasks that must give equal outputs
    name: str
    model: Classifier  # with `random_state` and `regions` set
    split: Split
    threshold: float | None = field(default=None, kw_only=True)  # of probability

    def run(self, data: CohortFeatures) -> TaskOutput:
        fitted = fit_subset(clone_unfitted(self.model), data, self.split.train)
        X_test = data.build_matrix(fitted.get_inputs(), self.split.test)
        output = self._build_output(fitted, fitted.decision_function(X_test))
        self._calibrate_new_sites(output, fitted, data)
        return output

    def _calibrate_new_sites(
        self, output: TaskOutput, fitted: Classifier, data: CohortFeatures
    ) -> list[str]:
        """Replace the intervals of test rows whose site is not in training, and return notes."""
        sites, train = data.sample.site, self.split.train
        if data.sample.target.is_categorical or not fitted.calibrated_:
            return []
        if not (is_new_site := ~np.isin(sites[output.rows], sites[train])).any():
            return []
        if (margin := fit_new_site_margin(fitted, data, train)) is not None:
            output.probability = widen_intervals(
                *predict_from_scores(fitted, output.scores), is_new_site, margin
            )
        is_calibrated = is_calibrated_for_new_sites(margin, len(set(sites[train])))
        return [] if is_calibrated else [UNCALIBRATED_NOTE]

    def _build_output(self, fitted: Classifier, scores: Floats) -> TaskOutput:
        if self.threshold is not None and not fitted.calibrated_:
            raise NeurositeError(
                f"`threshold` is a probability, and {self.name} gives none. Leave it out or, for a "
                "network, use `settings={'calibrate': True}`."
            )
        return TaskOutput(
            self.split.test, scores, *predict_from_scores(fitted, scores, self.threshold)
        )

    def try_run(self, data: CohortFeatures) -> TaskOutput | TaskFailure:
        return catch_failure(self.run, data)

    def try_run_exclusive(
        self, data: CohortFeatures, thread_count: int = 1
    ) -> TaskOutput | TaskFailure:
        """Run with process-wide thread limits, in a process that runs one task at a time.

        A neural network always gets one thread. Training amplifies differences in summation
        order, so its predictions would otherwise depend on the number of cores.
        """
        with limit_model_threads(self.model, 1 if self.model.uses_torch else thread_count):
            return self.try_run(data)

    @property
    def cost(self) -> FitCost:
        return estimate_cost(self.model, len(self.split.train), self.model.regions or ())

    def __str__(self) -> str:
        return f"{self.name}, repeat {self.split.repeat}, fold {self.split.fold}"


@dataclass(frozen=True)
class FoldTask(Task):
    """A task that also returns learning curves, embeddings and importance."""

    adapt: str | None = None
    record_epoch_scores: bool = False
    keep_training_embedding: bool = False

    def run(self, data: CohortFeatures) -> TaskOutput:
        start, train, test = time.perf_counter(), self.split.train, self.split.test
        X_test = data.build_matrix(self.model.get_inputs(), test)
        callback = EpochCallback(X_test) if self.record_epoch_scores else None
        fitted = fit_subset(clone_unfitted(self.model), data, train, callback, store_pattern=True)
        output = self._build_output(fitted, fitted.decision_function(X_test))
        notes = fitted.notes_ + self._calibrate_new_sites(output, fitted, data)
        seconds = time.perf_counter() - start
        if not fitted.calibrated_:
            omitted = (
                "probabilities" if data.sample.target.is_categorical else "prediction intervals"
            )
            notes.append(f"It is not calibrated, so it has scores and no {omitted}.")
        if self.adapt and fitted.get_inputs().has_brain_data:
            unadapted = output
            scores, adaptation_notes = adapt_test_fold(
                self.adapt, self.model, data, self.split, unadapted.scores
            )
            output = self._build_output(fitted, scores)
            output.add_arrays(
                unadapted_scores=unadapted.scores,
                unadapted_probability=unadapted.probability,
                unadapted_predicted=unadapted.predicted,
            )
            notes += adaptation_notes
        if callback and callback.scores:
            output.add_arrays(epoch_scores=np.array(callback.scores))
        if (edges := _compute_edge_importance(fitted, data, train)) is not None:
            output.add_arrays(
                edge_importance=edges.astype(np.float32),
                region_importance=fitted.region_importance(edges),
            )
        output.add_arrays(
            measure_importance=fitted.measure_importance(),
            representation=compute_embedding(fitted, X_test),
        )
        if "representation" in output.arrays:
            self._probe_sites(output, data, fitted)
        description = build_fit_description(fitted, len(np.unique(data.sample.site[train])))
        output.log = FitLog(
            seconds, len(train), notes, fitted.details_, fitted.curves_, description
        )
        return output

    def _probe_sites(self, output: TaskOutput, data: CohortFeatures, fitted: Classifier) -> None:
        train, site = self.split.train, data.sample.site
        training_embedding = np.asarray(
            compute_embedding(fitted, data.build_matrix(fitted.get_inputs(), train))
        )
        if self.keep_training_embedding:
            output.add_arrays(training_rows=train, training_representation=training_embedding)
        names, counts = np.unique(site[train], return_counts=True)
        is_seen = np.isin(site[output.rows], names)
        if len(names) > 1 and is_seen.any():
            predicted_sites = predict_sites(
                training_embedding, site[train], output.arrays["representation"]
            )
            output.add_arrays(
                probed_rows=output.rows[is_seen],
                site_guessed=(predicted_sites == site[output.rows])[is_seen],
                site_is_largest=(names[counts.argmax()] == site[output.rows])[is_seen],
            )


@dataclass(frozen=True)
class SplitHalfTask(Task):
    """A fit on half of the cohort, which returns only importance."""

    def run(self, data: CohortFeatures) -> TaskOutput:
        rows, output = self.split.train, TaskOutput(self.split.train[:0], np.empty(0))
        with suppress(NeurositeError, ValueError):  # too few subjects for this model
            fitted = fit_subset(clone_unfitted(self.model), data, rows, store_pattern=True)
            output.add_arrays(edge_importance=_compute_edge_importance(fitted, data, rows))
            output.add_arrays(measure_importance=fitted.measure_importance())
        return output


@dataclass(frozen=True)
class PermutationTask(Task):
    """A fit to each column of `y`, which holds permuted training targets."""

    y: np.ndarray = field(kw_only=True)

    def run(self, data: CohortFeatures) -> TaskOutput:
        train, test, y = self.split.train, self.split.test, self.y.astype(data.sample.y.dtype)
        return TaskOutput(
            test, compute_permuted_scores(clone_unfitted(self.model), data, train, test, y)
        )


FinishedTask = tuple[Task, TaskOutput | TaskFailure]


def _compute_edge_importance(
    fitted: Classifier, data: CohortFeatures, rows: Indices
) -> Floats | None:
    """Return edge importance. Classes are weighted by size, or a rare class's noise dominates."""
    edges = compute_training_importance(fitted, data, rows)
    if edges is None or edges.ndim == 1:
        return edges
    return edges * np.bincount(data.sample.y[rows])[:, None] / len(rows)


def predict_sites(training_embedding: Floats, sites: np.ndarray, embedding: Floats) -> np.ndarray:
    """Return the site that a multinomial logistic regression predicts for each `embedding` row."""
    with IMPORT_LOCK:
        from sklearn.exceptions import ConvergenceWarning
        from sklearn.linear_model import LogisticRegression
        from sklearn.preprocessing import StandardScaler

    scaler = StandardScaler().fit(training_embedding)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        warnings.filterwarnings("ignore", "The number of unique classes")
        probe = LogisticRegression(max_iter=200).fit(scaler.transform(training_embedding), sites)
    return np.asarray(probe.predict(scaler.transform(embedding)))


def clone_with_seed(
    model: Classifier, regions: tuple[int, ...], device: str | None, *seed_parts: object
) -> Classifier:
    """Return a clone of `model` whose seed depends only on `seed_parts` and its `random_state`."""
    seed = int(compute_digest(*seed_parts, model.random_state)[:7], 16)
    clone: Classifier = clone_unfitted(model).set_params(regions=regions, random_state=seed)
    return set_device(clone, device) if device else clone


@contextmanager
def limit_model_threads(model: Classifier, thread_count: int) -> Iterator[None]:
    with ExitStack() as stack:
        if model.uses_torch:
            import torch  # loaded first, so that its threads are limited too

            stack.callback(torch.set_num_threads, torch.get_num_threads())
            torch.set_num_threads(thread_count)
        stack.enter_context(limit_threads(thread_count))
        yield
