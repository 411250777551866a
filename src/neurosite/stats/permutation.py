"""The permutation test, in which outcomes are permuted within site and fold."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd

from neurosite.cohort.subject_metadata import SubjectMetadata
from neurosite.results.metrics import PermutationTest
from neurosite.support.arrays import Floats, Indices
from neurosite.support.records import to_json_value
from neurosite.targets import ScoredSubjects, Target

RANDOM_STREAM_ID = 1_000_003  # separates these random streams from those of the splits


def permute_outcomes(
    sample: SubjectMetadata, test_folds: Sequence[Indices], count: int, seed: int
) -> np.ndarray:
    """Return permuted outcomes of shape (subjects, count). A larger `count` appends columns.

    A group, such as a family, exchanges its outcomes with another of the same size, sites and fold.
    Its members at one site are also permuted, or discordant siblings would never change. A group of
    duplicates can span folds; it is exchangeable with any other that spans folds at the same sites.
    """
    if not count:
        return np.empty((len(sample), 0))
    fold_index = np.full(len(sample), -1)
    for fold, test in enumerate(test_folds):
        fold_index[test] = fold
    cell = np.unique(sample.site, return_inverse=True)[1] * (len(test_folds) + 1) + fold_index
    fold_counts = pd.Series(fold_index).groupby(sample.groups).transform("nunique").to_numpy()
    spans_folds = (fold_counts > 1) & (fold_index >= 0)
    cell = np.where(spans_folds, cell - fold_index + (cell.max() + 2), cell)
    members = defaultdict(list)
    for row in np.argsort(cell, kind="stable"):
        members[sample.groups[row]].append(row)
    exchangeable = defaultdict(list)
    for rows in members.values():
        exchangeable[tuple(cell[rows])].append(rows)

    fits_int8 = sample.y.dtype.kind != "f" and sample.y.max() <= np.iinfo(np.int8).max
    labels = np.empty((len(sample), count), dtype=np.int8 if fits_int8 else sample.y.dtype)
    for index, (cells, blocks) in enumerate(exchangeable.items()):
        rng = np.random.default_rng([seed, RANDOM_STREAM_ID, index])
        keys = rng.random((count, len(blocks), 1 + len(cells)))
        swapped = sample.y[blocks][keys[..., 0].argsort()]
        within_group_order = (keys[..., 1:] + cells).argsort()
        labels[blocks] = np.take_along_axis(swapped, within_group_order, axis=2).transpose(1, 2, 0)
    return labels


def compute_permutation_test(
    target: Target, scored: ScoredSubjects, permuted_y: np.ndarray, null_scores: Floats
) -> tuple[float, PermutationTest]:
    """Return p = (1 + k) / (1 + N), where k permutations reach the metric, and the record."""
    compute_metric = partial(
        target.scorer.compute_primary_metric, site=scored.site, fold=scored.fold
    )
    observed = compute_metric(scored.y, scored.scores)
    null = np.array([*map(compute_metric, permuted_y.T, np.moveaxis(null_scores, -1, 0))])
    p = (1 + len(null) - int((null < observed - 1e-9).sum())) / (1 + len(null))
    fields = {
        f"observed_{target.primary_metric}": observed,
        f"null_{target.primary_metric}": null.round(5),
    }
    return p, PermutationTest.from_json(to_json_value({"count": len(null)} | fields))
