"""The training metadata of a saved model. It contains no subject IDs."""

from dataclasses import field
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from neurosite.cohort.cohort import DEFAULT_SITE
from neurosite.cohort.measures import MeasureColumns
from neurosite.io.options import MatrixValues
from neurosite.io.subjects.table_reader import UNKNOWN_SITE
from neurosite.models.description import ModelDescription
from neurosite.quality.summary import OutcomeSummary
from neurosite.results.metrics import NOT_APPLICABLE, Metrics
from neurosite.results.report_text import ReportTextOverrides
from neurosite.support.arrays import Floats, Mask
from neurosite.support.records import Real, Record
from neurosite.targets import Target, make_target
from neurosite.targets.calibration import is_calibrated_for_new_sites
from neurosite.targets.continuous import widen_intervals


class ScanDispersion(Record):
    """Mean squared distances of training scans and sites from the mean connectome."""

    variance: Real
    unusual_scan: Real
    unusual_site: Real


class ViewCard(Record):
    """One view's regions and preprocessing in training.

    `connectome` is "series", the kind of the precomputed matrices, or None if it was not recorded.
    `detrend` is whether denoising an image also removes a linear trend.
    """

    name: str
    regions: tuple[str, ...]
    labelled: bool
    preprocessing: dict[str, str]
    scans: ScanDispersion
    matrix_values: MatrixValues | None = None
    connectome: str | None = None
    detrend: bool = False


class SiteScores(Record):
    """The mean held-out score of one training site, relative to its expected value.

    `excess` is relative to the cohort's mean score, and `adjusted_excess` to the mean expected from
    the site's outcomes.
    """

    subject_count: int
    excess: Real
    adjusted_excess: Real


class ScoreLevels(Record):
    """The mean of held-out scores, overall and in controls, and their standard deviation.

    A multiclass target uses the first class's scores, and its members as controls. A continuous
    target has instead `rate`, the slope of the predictions on the outcome. `sites` has the training
    sites of five or more subjects.
    """

    unlabelled: Real
    sd: Real
    controls: Real = NOT_APPLICABLE
    rate: Real = NOT_APPLICABLE
    within_site_sd: Real | None = None
    sites: dict[str, SiteScores] | None = None


class TrainingCard(Record):
    """The training cohort. Counts are of each class, then of unlabelled subjects."""

    people: int
    counts: list[int]
    simulated: bool
    sites: dict[str, list[int]]
    excluded: int
    seed: int
    chosen: dict[str, object] | None = None
    view_weights: dict[str, Real] | None = None
    autoencoder_explained_variance: Real | None = None
    profile: dict[str, Real] = field(default_factory=dict)  # means of the phenotypes and volumes


class ModelCard(ReportTextOverrides):
    """A trained model's classes, views, calibration and performance.

    `calibration` is a flattened `ScoreCalibration.curve`: for a binary target, a slope and an
    intercept. `threshold` is the decision threshold on the probability; None means the training
    prevalence. `tables` lists the measures and phenotypes, and `incomplete` is whether some
    training subjects lacked a scan. `missing_edges` is "zero" if missing edges were a correlation
    of 0 in training, and so must be in prediction. `new_site_margin` is the half-width of the
    prediction interval at a site that was not in training. `levels` has the levels of each
    categorical covariate other than site.
    """

    versions: dict[str, str]
    classes: tuple[str, ...]
    views: list[ViewCard]
    calibration: tuple[float, ...]
    scores: ScoreLevels
    cross_validated: Metrics[Real]
    training: TrainingCard
    threshold: float | None = None
    tables: tuple[MeasureColumns, ...] = ()
    incomplete: bool = False
    description: ModelDescription | None = None
    headline: Literal["within-site", "pooled"] = "within-site"  # of `cross_validated`
    outcome: OutcomeSummary | None = None  # only for a continuous target
    missing_edges: Literal["imputed", "zero"] = "imputed"
    new_site_margin: float | None = None
    levels: dict[str, list[str]] | None = None
    target_kind: str | None = None  # as `get_target_kind` returns it

    @property
    def target(self) -> Target:
        return make_target(
            self.classes, self.outcome.column if self.outcome else "", self.target_kind
        )

    @property
    def lacks_new_site_calibration(self) -> bool:
        """Whether it has prediction intervals that may cover less than 90% at a new site."""
        is_calibrated = is_calibrated_for_new_sites(self.new_site_margin, len(self.training.sites))
        return self.outcome is not None and not is_calibrated

    def find_new_sites(self, sites: NDArray[np.str_]) -> Mask:
        """Return whether each of `sites` is unknown, or was not in training.

        Parameters
        ----------
        sites : ndarray of str

        Returns
        -------
        ndarray of bool
        """
        return ~np.isin(sites, list(self.training.sites.keys() - {DEFAULT_SITE, UNKNOWN_SITE}))

    def forecast(
        self, calibrated: Floats, threshold: float | None, sites: NDArray[np.str_] | None = None
    ) -> tuple[Floats, Floats, NDArray]:
        """Return scores, probabilities and predictions from calibrated log-odds or values.

        Given each subject's site in `sites`, prediction intervals are widened at new sites.

        Parameters
        ----------
        calibrated : ndarray
            The output of `decision_function`, with a row for each subject.
        threshold : float or None
            The probability from which a subject is positive. None means the training prevalence.
        sites : ndarray of str, optional

        Returns
        -------
        scores, probabilities, predictions : ndarray
        """
        y = np.repeat(range(len(self.classes)), self.training.counts[:-1])
        prior = (
            self.outcome.mean if self.outcome else self.target.build_default_calibration(y).prior
        )
        curve = self.curve
        curve[0], curve[1] = 1, prior
        scores = calibrated - prior
        probability, predicted = self.target.predict_from_scores(
            scores, curve, threshold or self.threshold
        )
        if sites is not None and self.new_site_margin is not None:
            is_new_site = self.find_new_sites(sites)
            probability = widen_intervals(probability, predicted, is_new_site, self.new_site_margin)
        return scores, probability, predicted

    @property
    def curve(self) -> Floats:
        return np.reshape(self.calibration, (-1, *self.target.score_shape))
