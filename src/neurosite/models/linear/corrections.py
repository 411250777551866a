"""The corrections of a ridge regression for site, head motion and preprocessing pipeline."""

from dataclasses import dataclass

import numpy as np

from neurosite.cohort.covariates import MOTION
from neurosite.cohort.subject_metadata import SubjectMetadata
from neurosite.models.description import SITE_CORRECTION_STEP
from neurosite.models.linear.deconfounding import (
    SiteConstraint,
    center_within_sites,
    regress_out_motion,
)
from neurosite.models.linear.pipeline_directions import stack_pipeline_coordinates
from neurosite.models.linear.solvers import RidgeFit, RidgeSolver
from neurosite.support.arrays import Floats

SITE_PROJECTION_STEP = "removal of any directions in which site means differ"
FIXED_MOTION_STEP = "a correction for head motion"
AUTO_MOTION_STEP = "a correction for any known head motion that was associated with the label"


@dataclass(frozen=True)
class CorrectionOptions:
    remove_site: bool
    remove_motion: float | str  # a fraction of the effect, or "auto"
    restore_site_means: bool  # let a site's mean score follow its prevalence
    max_site_contrasts: float  # with more, the constraint would leave too few free weights


class Corrections:
    """The corrections that apply to one training set, for each column of `labels`.

    Attributes
    ----------
    skipped_steps : set of str
        The steps that the options or the training set rule out.
    notes : list of str
        A message for each requested step that cannot run.
    """

    def __init__(self, options: CorrectionOptions, labels: Floats, sample: SubjectMetadata) -> None:
        self._options, self._labels, self._sample = options, labels, sample
        self.skipped_steps, self.notes = set[str](), list[str]()
        self._raw_motion = sample.covariates[MOTION][:, None]
        self._site_indicators = self._select_removable_sites()
        self._centered_labels = center_within_sites(labels, self._site_indicators)
        self._motion = self._select_removable_motion()
        if not options.restore_site_means:
            self.skipped_steps.add(SITE_CORRECTION_STEP)

    def _select_removable_sites(self) -> Floats:
        """Return the site indicators, or one column of ones if site is not to be removed."""
        indicators = self._sample.site_indicators
        contrast_count = indicators.shape[1] - 1
        if self._options.remove_site and contrast_count:
            varies_within_sites = np.abs(center_within_sites(self._labels, indicators)).max() > 1e-9
            if varies_within_sites and contrast_count <= self._options.max_site_contrasts:
                return indicators
            self.notes.append(
                "Site was not projected out: it determines the label, or there are more than half "
                "as many sites as edges."
            )
        self.skipped_steps |= {SITE_PROJECTION_STEP, SITE_CORRECTION_STEP}
        return np.ones((len(indicators), 1))

    def _select_removable_motion(self) -> Floats | None:
        """Return mean FD centred within sites, or None if motion is not to be removed."""
        motion = center_within_sites(self._raw_motion, self._site_indicators)
        if self._options.remove_motion and np.abs(motion).max() > 1e-9:
            return motion
        if self._options.remove_motion not in (0, "auto") and np.isnan(self._raw_motion).all():
            self.notes.append("Motion was not removed: mean_fd is unknown.")
        self.skipped_steps |= {AUTO_MOTION_STEP, FIXED_MOTION_STEP}
        return None

    def fit_deconfounded(self, solver: RidgeSolver) -> RidgeFit:
        """Fit the labels with equal site means, regress out motion, then restore site means."""
        constraint = SiteConstraint(solver, self._site_indicators)
        fit = constraint.fit_equal_site_means(self._centered_labels)
        if self._motion is not None:
            setting = self._options.remove_motion
            amount = None if isinstance(setting, str) else setting
            fit = regress_out_motion(constraint, fit, self._labels, self._motion, amount)
        if self._options.restore_site_means:
            is_categorical = self._sample.target.is_categorical
            fit = constraint.add_site_means(
                fit, self._labels, self._centered_labels, use_held_out_slope=is_categorical
            )
        return fit

    def fit_pipeline_view(self, coordinates: Floats, scores: Floats) -> tuple[Floats, Floats]:
        """Return the weights of held-out `scores` and the coefficients of `coordinates`."""
        return stack_pipeline_coordinates(
            coordinates, scores, self._labels, self._site_indicators, self._raw_motion
        )
