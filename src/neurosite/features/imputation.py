"""Mean imputation of a matrix with NaN cells, without copying its complete rows."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from neurosite.support.arrays import Floats, Indices


@dataclass(frozen=True)
class ImputedMatrix:
    """`source`, with its `incomplete_rows` replaced by `imputed_values`.

    Attributes
    ----------
    source : array of shape (subjects, columns)
        NaN where a value is missing.
    incomplete_rows : array of int
    imputed_values : array of shape (len(incomplete_rows), columns)
    mean : array of shape (columns,)
        The mean of the training rows after imputation.
    """

    source: Floats
    incomplete_rows: Indices
    imputed_values: Floats
    mean: Floats

    def to_array(self) -> Floats:
        """Return the dense matrix, which is `source` itself if no value is missing."""
        if not len(self.incomplete_rows):
            return self.source
        values = self.source.copy()
        values[self.incomplete_rows] = self.imputed_values
        return values

    def multiply(self, weights: Floats) -> Floats:
        """Return `self.to_array() @ weights`."""
        transposed = np.ascontiguousarray(weights.T, dtype=self.source.dtype)
        products = (transposed @ self.source.T).T
        products[self.incomplete_rows] = self.imputed_values @ transposed.T
        return np.asarray(products)

    def combine_rows(self, weights: Floats, rows: Indices) -> Floats:
        """Return `weights.T @ self.to_array()[rows]`, reading no other row."""
        row_weights = np.zeros((len(self.source), *weights.shape[1:]), self.source.dtype)
        row_weights[rows] = weights
        sums = _sum_complete_rows(row_weights, self.source, self.incomplete_rows)
        sums += row_weights[self.incomplete_rows].T @ self.imputed_values
        return sums.astype(np.float64)

    def complete_gram(self, source_gram: Floats) -> Floats:
        """Return the Gram matrix, from that of `source`, in which incomplete rows are NaN."""
        if not len(self.incomplete_rows):
            return source_gram
        products = self.multiply(self.imputed_values.T)
        return _replace_gram_rows(source_gram, self.incomplete_rows, products)


@dataclass(frozen=True)
class ImputedGram:
    """The Gram matrix of one imputation, from which that of any other is computed.

    An entry is reused only if both of its rows are equal in the two imputations, so the result does
    not depend on the rows that this one was fitted on. When whole sites are held out, the other
    sites' means do not change, and few rows need new products.

    Attributes
    ----------
    values : array of shape (subjects, subjects)
    incomplete_rows, imputed_values : arrays
        As in `ImputedMatrix`.
    """

    values: Floats
    incomplete_rows: Indices
    imputed_values: Floats

    @classmethod
    def from_source(cls, source: Floats, source_gram: Floats, site_indicators: Floats) -> Self:
        """Impute `source` from all of its rows. `source_gram` is `source @ source.T`."""
        imputed = impute_means(source, site_indicators)
        return cls(
            imputed.complete_gram(source_gram), imputed.incomplete_rows, imputed.imputed_values
        )

    def compute_products(self, imputed: ImputedMatrix, weights: Floats) -> tuple[Floats, Floats]:
        """Return the Gram matrix of `imputed` and `imputed.multiply(weights)`, in one pass."""
        is_changed = (imputed.imputed_values != self.imputed_values).any(axis=1)
        factors = np.vstack(
            [weights.T, imputed.imputed_values[is_changed]], dtype=imputed.source.dtype
        )
        products, gram_columns = np.hsplit(imputed.multiply(factors.T), [weights.shape[1]])
        gram = _replace_gram_rows(self.values, self.incomplete_rows[is_changed], gram_columns)
        return gram, products


def _replace_gram_rows(gram: Floats, rows: Indices, products: Floats) -> Floats:
    """Return `gram` with `products` in those columns and rows; a copy only if there are any."""
    if len(rows):
        gram = gram.copy()
        gram[:, rows], gram[rows] = products, products.T
    return gram


def impute_means(
    values: Floats,
    site_indicators: Floats | None = None,
    training_rows: Indices | None = None,
    incomplete_rows: Indices | None = None,
) -> ImputedMatrix:
    """Replace each NaN by a column mean of the training rows.

    A training row takes the mean of its site. The overall mean would set it apart from that site,
    and a model could then learn which subjects have missing values. Any other row takes the overall
    mean. A column with no training value is filled with 0.

    Parameters
    ----------
    values : array of shape (subjects, columns)
    site_indicators : array of shape (len(training_rows), sites), optional
        By default all rows belong to one site.
    training_rows : array of int, optional
        By default all rows.
    incomplete_rows : array of int, optional
        `find_incomplete_rows(values)`, if the caller already has it.

    Returns
    -------
    ImputedMatrix
    """
    rows = np.arange(len(values)) if training_rows is None else training_rows
    sites = np.ones((len(rows), 1)) if site_indicators is None else site_indicators
    membership = np.zeros((len(values), sites.shape[1]), values.dtype)
    membership[rows] = sites
    if incomplete_rows is None:
        incomplete_rows = find_incomplete_rows(values)
    imputed, incomplete_sites = values[incomplete_rows], membership[incomplete_rows]
    is_missing, site_sizes = np.isnan(imputed), membership.sum(axis=0)
    imputed[is_missing] = 0

    sums = _sum_complete_rows(membership, values, incomplete_rows) + incomplete_sites.T @ imputed
    counts = site_sizes[:, None] - incomplete_sites.T @ is_missing.astype(values.dtype)
    observed_mean = sums.sum(axis=0) / np.maximum(counts.sum(axis=0), 1)
    site_means = np.where(counts > 0, sums / np.maximum(counts, 1), observed_mean)
    mean = site_sizes @ site_means / len(rows)
    fill_index = np.where(incomplete_sites.any(axis=1), incomplete_sites.argmax(axis=1), -1)
    np.copyto(imputed, np.vstack([site_means, mean])[fill_index], where=is_missing)
    return ImputedMatrix(values, incomplete_rows, imputed, mean)


def find_incomplete_rows(values: Floats) -> Indices:
    """Return the indices of the rows that contain NaN."""
    return np.flatnonzero(np.isnan(values @ np.ones(values.shape[1], values.dtype)))


def _sum_complete_rows(weights: Floats, values: Floats, incomplete_rows: Indices) -> Floats:
    """Return `weights.T @ values`. A sparse product skips rows of weight 0, and so their NaN."""
    columns = weights.reshape(len(weights), -1).copy()
    columns[incomplete_rows] = 0
    return np.reshape(csr_array(columns.T) @ values, (*weights.shape[1:], values.shape[1]))
