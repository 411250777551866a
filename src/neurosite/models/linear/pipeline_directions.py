"""The directions in which a change of preprocessing moves a cohort's connectomes."""

import numpy as np
from scipy.linalg import orth

from neurosite.features.edges import to_edges, to_matrices
from neurosite.models.linear.deconfounding import center_within_sites
from neurosite.models.linear.stacking import fit_shrunk_columns
from neurosite.support.arrays import Floats

MIN_REGION_COUNT = 16  # with fewer, the directions are too large a fraction of all
RANK_TOLERANCE = 1e-8  # relative to the largest eigenvalue of the directions' cosines
# Another pipeline can move the coordinates by many standard deviations, so even a small weight on
# them would shift its scores. They get one only at about p < 0.01, and only if they hold this
# fraction of the explained variance. Chosen on ABIDE, where they hold up to 0.09 for autism.
Z_THRESHOLD, MIN_EXPLAINED_FRACTION = 3, 0.25
PIPELINE_STEP = (
    "removal of the directions in which preprocessing moves connectomes (used as a separate view "
    "only as far as they predicted the outcome in training)"
)


def compute_pipeline_directions(mean_edges: Floats, region_count: int) -> Floats:
    """Return orthonormal columns, of shape (edges, directions), from the mean connectome `M`.

    Filtering and scan length change the number of independent volumes, and so apply a smooth
    function to the eigenvalues: a polynomial in `M`. A global signal adds `g g'` to every scan,
    where `g` is near constant and otherwise follows the regions' connectivity `M 1`.
    """
    if region_count < MIN_REGION_COUNT:
        return np.empty((len(mean_edges), 0))
    matrix = to_matrices(mean_edges.astype(np.float64), 0)
    strengths = matrix.sum(axis=0)
    changes = [matrix, matrix @ matrix, np.ones_like(matrix), np.add.outer(strengths, strengths)]
    rows = to_edges(np.array(changes))
    rows /= np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-30)
    eigenvalues, eigenvectors = np.linalg.eigh(rows @ rows.T)
    is_retained = eigenvalues > RANK_TOLERANCE * eigenvalues[-1]
    return np.asarray(rows.T @ (eigenvectors[:, is_retained] / eigenvalues[is_retained] ** 0.5))


def stack_pipeline_coordinates(
    coordinates: Floats, scores: Floats, labels: Floats, sites: Floats, nuisance: Floats
) -> tuple[Floats, Floats]:
    """Weight held-out scores that ignore the pipeline directions against the coordinates on them.

    Parameters
    ----------
    coordinates : array of shape (subjects, directions)
    scores, labels : arrays of shape (subjects, targets)
    sites : array of shape (subjects, sites)
        Indicators. The weights are fitted within sites.
    nuisance : array of shape (subjects, covariates)
        Variables, such as motion, whose association with `labels` gives the coordinates no weight.

    Returns
    -------
    score_weights : array of shape (targets,)
    coefficients : array of shape (directions, targets)
        0 where the coordinates add little to `scores`. Otherwise the sum is scaled to the
        standard deviation of `scores`, so that folds share a scale.
    """
    basis = orth(center_within_sites(nuisance, sites), rcond=1e-6)
    centred = [center_within_sites(values, sites) for values in (coordinates, scores, labels)]
    scale = np.maximum(np.linalg.norm(centred[0]) / len(labels) ** 0.5, 1e-30)
    adjusted = [values - basis @ (basis.T @ values) for values in centred]
    slopes, coefficients = fit_shrunk_columns(
        adjusted[0] / scale,
        adjusted[1],
        adjusted[2],
        nuisance_rank=sites.shape[1] + basis.shape[1],
        z_threshold=Z_THRESHOLD,
        min_fraction=MIN_EXPLAINED_FRACTION,
    )
    coefficients /= scale
    combined_std = (slopes * centred[1] + centred[0] @ coefficients).std(axis=0)
    stretch = centred[1].std(axis=0) / np.maximum(combined_std, 1e-30)
    return np.where(coefficients.any(axis=0), slopes * stretch, 1), coefficients * stretch
