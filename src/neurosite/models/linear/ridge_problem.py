"""The steps of `LogRidge` on one training set, for one or many label vectors."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from neurosite.cohort.subject_metadata import SubjectMetadata
from neurosite.models.linear.corrections import CorrectionOptions, Corrections
from neurosite.models.linear.deconfounding import center_within_sites
from neurosite.models.linear.edge_ridge import EdgeRidge
from neurosite.models.linear.pipeline_directions import PIPELINE_STEP
from neurosite.models.linear.stacking import StackedFit, TableViews, standardize_table
from neurosite.support.arrays import Floats, Indices
from neurosite.targets.calibration import ScoreCalibration, fit_linear_scaling

PERMUTATIONS_PER_BLOCK = 250


@dataclass(frozen=True)
class RidgeSolution:
    parameters: Floats  # as `EdgeRidge` defines them
    calibration: ScoreCalibration
    stack: StackedFit | None  # None without tables
    skipped_steps: set[str]
    notes: list[str]


@dataclass(frozen=True)
class RidgeProblem:
    """The factorised views of a training set, which do not depend on its labels."""

    ridge: EdgeRidge
    tables: TableViews | None
    sample: SubjectMetadata
    options: CorrectionOptions

    def solve(self, y: np.ndarray) -> RidgeSolution:
        """Fit, correct, stack and calibrate, for the vector `y` or for each of its columns."""
        ridge, target, stack = self.ridge, self.sample.target, None
        encoded_y = target.encode_linear(y)
        labels = encoded_y.reshape(len(y), -1)
        corrections = Corrections(self.options, labels, self.sample)
        fit = corrections.fit_deconfounded(ridge.solver)
        dual = (fit.residuals - fit.residuals.mean(axis=0)) / ridge.solver.penalty

        weights, coefficients = corrections.fit_pipeline_view(
            ridge.coordinates, fit.held_out_scores
        )
        parameters: Floats = np.vstack([weights * dual, coefficients])
        scores: Floats = weights * fit.held_out_scores + ridge.coordinates @ coefficients
        if self.tables:
            scan_scores = scores if ridge.views else None
            stack = self.tables.fit_stack(labels, scan_scores, corrections.fit_deconfounded)
            parameters, scores = parameters * stack.scan_weights, stack.held_out_scores
        if target.score_shape:  # shrink the score of an unpredictable class, which is only noise
            sites = self.sample.site_indicators
            slope = fit_linear_scaling(
                center_within_sites(scores, sites), center_within_sites(labels, sites)
            ).slope
            parameters, scores, stack = parameters * slope, scores * slope, stack and stack * slope
        return RidgeSolution(
            parameters.reshape(-1, *encoded_y.shape[1:]),
            target.fit_calibration(scores.reshape(encoded_y.shape), y),
            stack,
            corrections.skipped_steps | (set() if ridge.coordinates.shape[1] else {PIPELINE_STEP}),
            corrections.notes,
        )

    def score_permutations(
        self, permuted_y: np.ndarray, test_indices: Indices, test_tables: Sequence[Floats]
    ) -> Floats:
        """Return the test rows' scores, along the last axis, for each column of `permuted_y`."""
        design, target, blocks = self.ridge.build_test_design(test_indices), self.sample.target, []
        block_size = PERMUTATIONS_PER_BLOCK // max(target.score_shape, default=1)
        for y in np.hsplit(permuted_y, range(block_size, permuted_y.shape[1], block_size)):
            solution = self.solve(y)
            scores = np.tensordot(design, solution.parameters, 1) - solution.calibration.boundary
            if self.tables and solution.stack:
                measures = standardize_table(np.hstack(test_tables), self.tables.scaling)
                scores += (measures @ solution.stack.coef).reshape(scores.shape)
            blocks.append(target.center_scores(scores, solution.calibration.prior))
        return np.concatenate(blocks, axis=-1)
