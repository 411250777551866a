"""One ridge regression on all views of a fold, with its edge weights and test-row scores."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from neurosite.features.imputation import ImputedGram, ImputedMatrix, impute_means
from neurosite.models.linear.kernels import (
    add_view_kernel,
    allocate_kernel,
    compute_kernel_scale,
    compute_row_means,
)
from neurosite.models.linear.pipeline_directions import compute_pipeline_directions
from neurosite.models.linear.solvers import DualSolver, PrimalSolver, RidgeSolver
from neurosite.support.arrays import Floats, Indices, make_slices


@dataclass(frozen=True)
class FoldView:
    """One view of a whole cohort, imputed and projected from a fold's training rows.

    Attributes
    ----------
    edges : ImputedMatrix
    gram : array of shape (subjects, subjects), or None where subjects outnumber edges
    directions : array of shape (edges, directions)
        The pipeline directions, to which the ridge weights are orthogonal.
    coordinates : array of shape (subjects, directions)
        On those directions, minus their training mean.
    """

    edges: ImputedMatrix
    gram: Floats | None
    directions: Floats
    coordinates: Floats

    @classmethod
    def fit(
        cls,
        edges: Floats,
        gram: ImputedGram | None,
        rows: Indices,
        sites: Floats,
        region_count: int,
    ) -> Self:
        """Build it from raw `edges` and their `gram`. A `region_count` of 0 gives no directions."""
        imputed = impute_means(edges, sites, rows, gram.incomplete_rows if gram else None)
        directions = compute_pipeline_directions(imputed.mean, region_count)
        if gram:
            fold_gram, products = gram.compute_products(imputed, directions)
        else:
            fold_gram, products = None, imputed.multiply(directions)
        coordinates = products.astype(np.float64)
        return cls(imputed, fold_gram, directions, coordinates - coordinates[rows].mean(axis=0))


class EdgeRidge:
    """Each view is centred, projected, and scaled so that its kernel's trace matches its weight.

    A solution is one array of `parameters`: a weight for each training row, then a coefficient for
    each pipeline direction.
    """

    def __init__(
        self,
        views: Sequence[FoldView],
        rows: Indices,
        groups: np.ndarray,
        view_weights: Floats,
        penalty: float,
    ) -> None:
        self.views, self._rows, self._scales = views, rows, list[float]()
        self.coordinates = self._get_coordinates(rows)
        is_dual = any(view.gram is not None for view in views)
        kernel, scaled = allocate_kernel(len(rows) * is_dual, penalty), []
        for view, view_weight in zip(views, view_weights / view_weights.sum(), strict=False):
            coordinates = view.coordinates[rows]
            if view.gram is not None:
                self._scales.append(
                    add_view_kernel(kernel, view.gram, rows, coordinates, view_weight)
                )
            else:
                edges = view.edges.to_array()[rows]
                centred = edges - edges.mean(axis=0, dtype=float) - coordinates @ view.directions.T
                self._scales.append(
                    compute_kernel_scale(view_weight, np.square(centred).sum() / len(rows))
                )
                scaled.append(centred * self._scales[-1] ** 0.5)
        self.solver: RidgeSolver
        if is_dual:
            self.solver = DualSolver(kernel, penalty, groups)
        else:
            self.solver = PrimalSolver(
                np.hstack(scaled or [np.zeros((len(rows), 1))]), penalty, groups
            )

    def _get_coordinates(self, rows: Indices) -> Floats:
        return np.hstack([np.empty((len(rows), 0)), *(v.coordinates[rows] for v in self.views)])

    def compute_edge_weights(self, parameters: Floats) -> Floats:
        """Return the weights of the edges, of shape (..., edges)."""
        dual, coefficients = np.split(parameters, [len(self._rows)])
        weights = [np.empty((*dual.shape[1:], 0))]
        blocks = make_slices([view.directions.shape[1] for view in self.views])
        for view, scale, block in zip(self.views, self._scales, blocks, strict=True):
            ridge = scale * view.edges.combine_rows(dual, self._rows)
            direction_weights = coefficients[block].T - ridge @ view.directions
            weights.append(ridge + direction_weights @ view.directions.T)
        return np.hstack(weights)

    def build_test_design(self, test: Indices) -> Floats:
        """Return the matrix whose product with `parameters` is the raw scores of rows `test`."""
        train, cross = self._rows, np.zeros((len(test), len(self._rows)))
        for view, scale in zip(self.views, self._scales, strict=True):
            if view.gram is not None:
                products = view.gram[np.ix_(test, train)] - compute_row_means(view.gram, train)
            else:
                edges = view.edges.to_array()
                products = (edges[test] - view.edges.mean) @ edges[train].T
            cross += scale * (products - view.coordinates[test] @ view.coordinates[train].T)
        return np.hstack([cross, self._get_coordinates(test)])
