"""Design matrices that adjust a test for covariates, with splines and interactions.

Site and each covariate's main effect are always in the design. Natural cubic splines and products
of variables are added by double selection: a term is added if it predicts the outcome, or if it
predicts a response given the outcome. A term that predicts neither cannot confound their
association by much, and would only cost degrees of freedom.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import product
from math import prod

import numpy as np
from scipy.special import fdtrc

from neurosite.support.arrays import Floats, Indices, Mask
from neurosite.targets.predictions import center_within_strata

SELECTION_ALPHA = 0.01
ROWS_PER_COLUMN = 3
MAX_TERMS_PER_STEP = 3  # enough for the finest spline of one variable
MIN_RECORDED_FRACTION = 0.25
MIN_SCREENED_ROW_COUNT = 10  # below this, a sparse covariate is omitted without a test
BOUNDARY_QUANTILES = (0.05, 0.95)
# The interior knots that orders 2, 3 and 4 add, as fractions of the range of quantiles.
INTERIOR_KNOTS = ((1 / 2,), (1 / 4, 3 / 4), (1 / 8, 3 / 8, 5 / 8, 7 / 8))
SPIKE_FRACTION = 0.25  # of the rows; a value this frequent, such as zero, gets an indicator too
RANK_TOLERANCE = 1e-10  # for eigenvalues of the Gram matrix of columns that had unit norm

# The order of each covariate in a product, and last that of site. Order 0 is absent, order 1 is
# linear or indicator coding, and each higher order adds spline knots.
Term = tuple[int, ...]


@dataclass(frozen=True, eq=False)
class CovariateDesign:
    """The columns that adjust for covariates. Site's main effect is removed by centring.

    Attributes
    ----------
    columns : array of shape (row_count, rank)
        Orthogonal, centred within each site, and of unit variance.
    terms : dict
        The columns of each `Term`, centred within sites, before orthogonalisation.
    is_sufficient : bool
        False if the rows are too few for the main effects and a curve for each quantity, or for a
        term that was selected. An adjustment for `columns` may then leave confounding.
    candidate_count : int
        The candidates among which the first further term was selected, or 1 if none was. It is
        Bonferroni's factor for a test of `columns` against the outcome.
    """

    columns: Floats
    terms: dict[Term, Floats]
    is_sufficient: bool
    candidate_count: int

    def format_terms(self, names: Sequence[str]) -> list[str]:
        """Return the selected splines and interactions, such as "age (spline) × site"."""
        labels = (
            " × ".join(
                name + " (spline)" * (order > 1)
                for name, order in zip([*names, "site"], term, strict=True)
                if order
            )
            for term in self.terms
            if sum(term) > 1
        )
        return list(dict.fromkeys(labels))


def build_covariate_design(
    covariates: Floats,
    is_categorical: Sequence[bool],
    site: Indices,
    outcome: Floats,
    responses: Floats | None = None,
) -> CovariateDesign:
    """Build the nuisance design for a test of `outcome` against `responses`.

    Parameters
    ----------
    covariates : array of shape (row_count, covariate_count)
        Complete cases only. A categorical covariate holds codes.
    is_categorical : sequence of bool
        For each covariate.
    site : array of int
        Non-negative codes.
    outcome : array of shape (row_count,) or (row_count, column_count)
        A continuous outcome, or class indicators.
    responses : array of shape (row_count,) or (row_count, column_count), optional
        A model's scores, or a few summaries of many measures. Without them, terms are selected by
        their association with `outcome` alone.

    Returns
    -------
    CovariateDesign
    """
    if not np.isfinite(covariates).all():
        raise ValueError("The covariates array has missing values; pass complete cases only.")
    row_count, site = len(site), np.unique(site, return_inverse=True)[1]
    bases = [_build_bases(*pair) for pair in zip(covariates.T, is_categorical, strict=True)]
    factory = _TermFactory([*bases, _build_bases(site, is_categorical=True)], site)
    site_term, *main_terms = (
        tuple(int(index == position) for index in range(len(bases) + 1))
        for position in (len(bases), *range(len(bases)))
    )
    terms = {term: factory.get_columns(term) for term in main_terms if factory.has_term(term)}
    basis = _orthonormalize(np.hstack([np.empty((row_count, 0)), *terms.values()]))
    degrees_of_freedom = row_count - site.max() - 1
    max_rank = degrees_of_freedom // ROWS_PER_COLUMN
    is_sufficient = basis.shape[1] + sum(len(orders) > 1 for orders in bases) <= max_rank

    outcome = _normalize(_to_matrix(outcome, row_count), site)
    responses = _normalize(_to_matrix(responses, row_count), site)
    candidate_counts = []
    while basis.shape[1] < degrees_of_freedom:
        included = {site_term, *terms}
        candidates = factory.list_candidates(included)
        blocks = (np.hstack([factory.get_columns(term) for term in new]) for new in candidates)
        p_values = _test_blocks(blocks, basis, outcome, responses, degrees_of_freedom)
        if min(p_values, default=1) >= SELECTION_ALPHA:
            break
        selected = {term: factory.get_columns(term) for term in candidates[np.argmin(p_values)]}
        addition = _orthonormalize(_residualize(np.hstack([*selected.values()]), basis))
        if basis.shape[1] + addition.shape[1] > max_rank:
            is_sufficient = False
            break
        candidate_counts.append(len(candidates))
        terms, basis = terms | selected, np.hstack([basis, addition])
    columns, candidate_count = basis * np.sqrt(row_count), next(iter(candidate_counts), 1)
    return CovariateDesign(columns, terms, bool(is_sufficient), candidate_count)


def select_covariates(
    covariates: Floats,
    is_categorical: Sequence[bool],
    site: Indices,
    outcome: Floats,
    responses: Floats | None = None,
) -> Mask:
    """Return True for each covariate that a complete-case analysis should require.

    A covariate is omitted if it is constant within every site, since site then accounts for it.
    It is also omitted if it is recorded for under `MIN_RECORDED_FRACTION` of the rows at sites
    where the outcome varies, unless it predicts the outcome or a response in those rows: requiring
    it would discard most of the sample. Parameters are those of `build_covariate_design`, except
    that `covariates` has NaN where a value is missing.
    """
    outcome, responses = _to_matrix(outcome, len(site)), _to_matrix(responses, len(site))
    is_selected = np.zeros(covariates.shape[1], dtype=bool)
    comparable_count = _find_varying_sites(outcome, site, np.ones(len(site), dtype=bool)).sum()
    for index, values in enumerate(covariates.T):
        rows = _find_varying_sites(outcome, site, np.isfinite(values))
        if not _find_varying_sites(values[:, None], site, rows).any():
            continue
        if rows.sum() >= MIN_RECORDED_FRACTION * comparable_count:
            is_selected[index] = True
            continue
        if rows.sum() < MIN_SCREENED_ROW_COUNT:
            continue
        main_effect = _build_bases(values[rows], is_categorical[index])[0]
        block, recorded_outcome, recorded_responses = (
            _normalize(columns, site[rows])
            for columns in (main_effect, outcome[rows], responses[rows])
        )
        degrees_of_freedom = rows.sum() - len(np.unique(site[rows]))
        (p_value,) = _test_blocks(
            [block], block[:, :0], recorded_outcome, recorded_responses, degrees_of_freedom
        )
        is_selected[index] = p_value < SELECTION_ALPHA
    return is_selected


def _find_varying_sites(columns: Floats, site: Indices, rows: Mask) -> Mask:
    """Return those of `rows` at whose site some column varies among `rows`."""
    reference = np.zeros((site.max(initial=0) + 1, columns.shape[1]))
    reference[site[rows]] = columns[rows]
    differs = rows & (columns != reference[site]).any(axis=1)
    return np.asarray(rows & (np.bincount(site, differs)[site] > 0))


def _to_matrix(values: Floats | None, row_count: int) -> Floats:
    return np.empty((row_count, 0)) if values is None else np.column_stack([values]).astype(float)


def _build_bases(values: np.ndarray, is_categorical: bool) -> list[Floats]:
    """Return the columns that each order adds, starting at order 1."""
    distinct, counts = np.unique(values, return_counts=True)
    if len(distinct) < 2:
        return []
    if is_categorical or len(distinct) == 2:
        return [(values[:, None] == distinct[1:]).astype(float)]
    # Quantiles of the distinct values keep the knots apart when most values are tied, as at zero.
    low, high = np.quantile(distinct, BOUNDARY_QUANTILES)
    scaled = (values[:, None] - low) / (high - low)
    bases = [scaled - scaled.mean()]
    for fractions in INTERIOR_KNOTS:
        if sum(basis.shape[1] for basis in bases) >= len(distinct) - 1:
            break
        quantiles = np.interp(fractions, (0, 1), BOUNDARY_QUANTILES)
        knots = (np.quantile(distinct, quantiles) - low) / (high - low)
        left, inner, right = (np.maximum(scaled - knot, 0) ** 3 for knot in (0, knots, 1))
        bases.append(inner - (1 - knots) * left - knots * right)
    if counts.max() >= SPIKE_FRACTION * len(values):
        bases[1] = np.column_stack([bases[1], values == distinct[counts.argmax()]])
    return bases


class _TermFactory:
    """Builds and caches the columns of terms, from each variable's bases."""

    def __init__(self, bases: list[list[Floats]], site: Indices) -> None:
        self._bases, self._site = bases, site
        self._cache: dict[Term, Floats] = {}

    def has_term(self, term: Term) -> bool:
        return all(order <= len(bases) for order, bases in zip(term, self._bases, strict=True))

    def get_columns(self, term: Term) -> Floats:
        if term not in self._cache:
            columns = np.ones((len(self._site), 1))
            for bases, order in zip(self._bases, term, strict=True):
                if order:
                    products = columns[:, :, None] * bases[order - 1][:, None, :]
                    columns = products.reshape(len(columns), -1)
            self._cache[term] = _normalize(columns, self._site)
        return self._cache[term]

    def list_candidates(self, included: set[Term]) -> list[list[Term]]:
        """List the extensions of `included`, each with the lower-order terms that it needs.

        An extension multiplies a term by one more variable, or adds knots to one of its variables.
        It is omitted if it needs over `MAX_TERMS_PER_STEP` new terms, or has more columns than half
        of the rows, since its test would be slow and have little power.
        """
        extensions = {
            (*term[:index], order, *term[index + 1 :])
            for term in included
            for index, bases in enumerate(self._bases)
            for order in (range(term[index] + 1, len(bases) + 1) if term[index] else [1])
        }
        candidates = []
        for extension in sorted(filter(self.has_term, extensions - included)):
            lower_terms = product(*(range(order + 1) for order in extension))
            new_terms = [term for term in lower_terms if any(term) and term not in included]
            column_count = sum(map(self._count_columns, new_terms))
            if len(new_terms) <= MAX_TERMS_PER_STEP and column_count <= len(self._site) / 2:
                candidates.append(new_terms)
        return candidates

    def _count_columns(self, term: Term) -> int:
        pairs = zip(self._bases, term, strict=True)
        return prod(bases[order - 1].shape[1] for bases, order in pairs if order)


def _test_blocks(
    blocks: Iterable[Floats],
    basis: Floats,
    outcome: Floats,
    responses: Floats,
    degrees_of_freedom: int,
) -> list[float]:
    """Return each block's smaller p-value: for `outcome`, and for `responses` given `outcome`."""
    outcome = _residualize(outcome, basis)
    outcome_basis = _orthonormalize(outcome)
    responses = _residualize(_residualize(responses, basis), outcome_basis)
    remaining = degrees_of_freedom - basis.shape[1]
    tests = [(outcome, remaining), (responses, remaining - outcome_basis.shape[1])]
    p_values = []
    for block in blocks:
        gram, p_value = block.T @ block, 1.0
        for (residuals, degrees), removed in zip(tests, (basis, outcome_basis), strict=True):
            projections = removed.T @ block
            gram = gram - projections.T @ projections
            p_value = min(p_value, _compute_f_test(gram, block.T @ residuals, residuals, degrees))
        p_values.append(p_value)
    return p_values


def _compute_f_test(
    gram: Floats, products: Floats, residuals: Floats, degrees_of_freedom: int
) -> float:
    """Return the p-value that a block predicts any column of `residuals`, by Bonferroni's bound.

    `gram` is that of the residualised block, and `products` is `block.T @ residuals`.
    """
    totals = np.einsum("rc,rc->c", residuals, residuals)
    if not (is_variable := totals > RANK_TOLERANCE).any():
        return 1.0
    whitening = _compute_whitening(gram)
    if not 0 < (rank := whitening.shape[1]) < degrees_of_freedom:
        return 1.0
    explained = np.square(whitening.T @ products).sum(axis=0)
    r_squared = (explained[is_variable] / totals[is_variable]).max()
    f_value = r_squared / max(1 - r_squared, 1e-15) * (degrees_of_freedom - rank) / rank
    return float(fdtrc(rank, degrees_of_freedom - rank, f_value) * is_variable.sum())


def _normalize(columns: Floats, site: Indices) -> Floats:
    """Centre within sites and scale to unit norm. A column that site determines becomes 0."""
    centred = center_within_strata(columns, site)
    norms = np.linalg.norm(centred, axis=0)
    is_variable = norms > RANK_TOLERANCE * np.linalg.norm(columns, axis=0)
    return np.asarray(centred / np.where(is_variable, norms, np.inf))


def _residualize(columns: Floats, basis: Floats) -> Floats:
    return np.asarray(columns - basis @ (basis.T @ columns))


def _orthonormalize(columns: Floats) -> Floats:
    return np.asarray(columns @ _compute_whitening(columns.T @ columns))


def _compute_whitening(gram: Floats) -> Floats:
    """Return the matrix that maps columns with this Gram matrix to an orthonormal basis."""
    eigenvalues, eigenvectors = np.linalg.eigh(gram)
    is_retained = eigenvalues > RANK_TOLERANCE
    return np.asarray(eigenvectors[:, is_retained] / np.sqrt(eigenvalues[is_retained]))
