"""Ridge regression for many label vectors at once, from one Cholesky factor."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from neurosite.support.arrays import Floats, Indices
from neurosite.support.cholesky import compute_inverse_cholesky


@dataclass(frozen=True)
class RidgeFit:
    """Regressions on centred targets, one per column. They are linear in their targets."""

    targets: Floats
    residuals: Floats
    held_out_scores: Floats  # from a fit without the row's group, minus that fit's intercept

    @property
    def fitted_values(self) -> Floats:
        return self.targets - self.residuals

    def __sub__(self, other: "RidgeFit") -> "RidgeFit":
        return RidgeFit(*(left - right for left, right in zip(self, other, strict=True)))

    def __mul__(self, factors: Floats) -> "RidgeFit":
        return RidgeFit(*(part * factors for part in self))

    def __matmul__(self, mixing: Floats) -> "RidgeFit":
        return RidgeFit(*(part @ mixing for part in self))

    def __iter__(self) -> Iterator[Floats]:
        return iter((self.targets, self.residuals, self.held_out_scores))


class RidgeSolver:
    """Closed-form ridge regression with an intercept, and its leave-one-group-out scores.

    Attributes
    ----------
    group_row_indices : list of arrays of shape (groups, size)
        The rows of the groups of each size, so that their blocks can be handled in batches.
    """

    def __init__(self, factor: Floats, penalty: float, groups: np.ndarray) -> None:
        self._factor, self.penalty, self.group_row_indices = (
            factor,
            penalty,
            _index_groups_by_size(groups),
        )
        self._inverse_blocks = []
        squares = np.einsum("pc,pc->p", factor, factor)
        for rows in self.group_row_indices:
            if rows.shape[1] == 1:  # the usual case, which needs no copy of the rows
                products = squares[rows][..., None]
            else:
                group_factors = factor[rows]
                products = group_factors @ group_factors.mT
            residual_blocks = self._compute_residual_blocks(products.astype(np.float64)) - 1 / len(
                factor
            )
            self._inverse_blocks.append(
                np.linalg.inv(residual_blocks + 1e-12 * np.eye(rows.shape[1]))
            )

    def _compute_residuals(self, targets: Floats) -> Floats:
        raise NotImplementedError

    def _compute_residual_blocks(self, products: Floats) -> Floats:
        """Return diagonal blocks of `I - H`, for the hat matrix `H`, from the factor's Gram."""
        raise NotImplementedError

    def fit(self, targets: Floats) -> RidgeFit:
        """Fit one regression for each column of the centred `targets`."""
        residuals, held_out = self._compute_residuals(targets), np.empty(targets.shape)
        for rows, inflation in zip(self.group_row_indices, self._inverse_blocks, strict=True):
            group_targets, other_count = targets[rows], max(len(targets) - rows.shape[1], 1)
            held_out[rows] = (
                group_targets
                - inflation @ residuals[rows]
                + group_targets.sum(1, keepdims=True) / other_count
            )
        return RidgeFit(targets, residuals, held_out)


class DualSolver(RidgeSolver):
    """The solver for fewer subjects than edges. It overwrites the centred `kernel`."""

    def __init__(self, kernel: Floats, penalty: float, groups: np.ndarray) -> None:
        super().__init__(compute_inverse_cholesky(kernel, penalty).T, penalty, groups)

    def _compute_residuals(self, targets: Floats) -> Floats:
        solved = self._factor @ (self._factor.T @ targets.astype(self._factor.dtype))
        return self.penalty * solved.astype(np.float64)

    def _compute_residual_blocks(self, products: Floats) -> Floats:
        return self.penalty * products


class PrimalSolver(RidgeSolver):
    """The solver for fewer edges than subjects. `rows` must be centred."""

    def __init__(self, rows: Floats, penalty: float, groups: np.ndarray) -> None:
        super().__init__(rows @ compute_inverse_cholesky(rows.T @ rows, penalty).T, penalty, groups)

    def _compute_residuals(self, targets: Floats) -> Floats:
        return targets - self._factor @ (self._factor.T @ targets)

    def _compute_residual_blocks(self, products: Floats) -> Floats:
        return np.eye(products.shape[1]) - products


def _index_groups_by_size(groups: np.ndarray) -> list[Indices]:
    _, first_rows, group_indices, counts = np.unique(
        groups, return_index=True, return_inverse=True, return_counts=True
    )
    order = np.argsort(first_rows[group_indices], kind="stable")
    return [
        order[counts[group_indices[order]] == size].reshape(-1, size) for size in np.unique(counts)
    ]
