"""Check that new connectomes have the kind and the order of views that a model expects."""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from neurosite.cohort.cohort import Cohort, View
from neurosite.features.scan_features import PEARSON
from neurosite.features.store import FeatureStore
from neurosite.io.formats.stacks.export import CONNECTOME_STEP
from neurosite.results.model_card import ViewCard
from neurosite.results.saved_model import SavedModel
from neurosite.support.arrays import Floats
from neurosite.support.errors import NeurositeError, format_list
from neurosite.support.progress import logger

SERIES = "series"
MIN_SEPARATION = 3  # squared distance between training means, as a multiple of its sampling error
MIN_RELATIVE_GAIN = 0.5  # a swap is expected to gain 1, and the right order -1
MIN_SUBJECT_COUNT = 5
MIN_STANDARD_ERRORS = 3


def get_connectome_kind(view: View) -> str:
    """Return `SERIES`, or the kind of the view's matrices. Fisher z is read as "pearson"."""
    return SERIES if view.kind == "series" else view.preprocessing.get(CONNECTOME_STEP, "pearson")


def check_connectome_kinds(trained: SavedModel, cohort: Cohort) -> None:
    """Raise if the input of `trained` cannot be computed from a view of `cohort`."""
    if not (features := trained.classifier.get_inputs().features):
        return
    series_kind = "spearman" if features[0].kind == "spearman" else "pearson"
    for view, card in zip(cohort.views, trained.card.views, strict=True):
        provided, expected = get_connectome_kind(view), card.connectome
        if expected is None:  # earlier releases did not record the kind of a model's matrices
            if provided == "pearson" or card.matrix_values is not None:
                if provided not in ("pearson", SERIES):
                    logger.warning(
                        "Check that the model was trained on %s connectomes too.", provided
                    )
                continue
            expected = SERIES
        provided, expected = (
            series_kind if kind == SERIES else kind for kind in (provided, expected)
        )
        if provided != expected:
            alternative = "time series, or " * (expected == series_kind)
            raise NeurositeError(
                f"{view.name} gives {provided} connectomes, and the model computes its input from "
                f"{expected} connectomes. Give {alternative}a file exported with "
                f"`connectome={expected!r}`."
            )


def match_views(trained: SavedModel, cohort: Cohort, feature_store: FeatureStore) -> Cohort:
    """Return `cohort` with views of the same regions ordered by their mean connectome.

    Parameters
    ----------
    trained : SavedModel
    cohort : Cohort
        Its views have been ordered by name or by position, and have the model's regions.
    feature_store : FeatureStore

    Returns
    -------
    Cohort

    Raises
    ------
    NeurositeError
        If the connectomes contradict the views' names, or seem swapped in too few scans to be sure.
    """
    cards, views = trained.card.views, list(cohort.views)
    if not (len(cohort) and trained.classifier.get_inputs().features):
        return cohort
    for group in _group_interchangeable_views(cohort, cards):
        edges = [feature_store.get_values(views[index], PEARSON) for index in group]
        means = np.array([trained.typical_edges[index] for index in group], dtype=np.float64)
        sampling_error = 2 * sum(cards[index].scans.variance for index in group)
        order, gains = _find_best_order(edges, means, sampling_error / trained.card.training.people)
        if not len(gains) or gains.mean() <= MIN_RELATIVE_GAIN:
            continue
        is_certain = len(gains) >= MIN_SUBJECT_COUNT and (
            gains.mean() > MIN_STANDARD_ERRORS * gains.std(ddof=1) / len(gains) ** 0.5
        )
        is_named = all(
            views[index].name.casefold() == cards[index].name.casefold() for index in group
        )
        ordered = [views[group[index]] for index in order]
        pairs = zip(ordered, group, strict=True)
        finding = "By their mean connectomes, " + format_list(
            f"{view.name} is the model's view {cards[index].name}" for view, index in pairs
        )
        if is_certain == is_named:
            raise NeurositeError(
                f"The views seem swapped. {finding}. Give each `data` the name of its view in the "
                "model, in the same order."
            )
        logger.warning("%s. They are matched by %s.", finding, "name" if is_named else "connectome")
        for index, view in zip(group, ordered, strict=True) if is_certain else ():
            views[index] = view
    return replace(cohort, views=tuple(views))


def _group_interchangeable_views(cohort: Cohort, cards: list[ViewCard]) -> list[list[int]]:
    """Return the indices of views that neither their size nor their region labels tell apart."""
    by_size, groups = defaultdict(list), defaultdict(list)
    for index, card in enumerate(cards):
        by_size[len(card.regions)].append(index)
    for size, indices in by_size.items():
        has_labels = all(cards[i].labelled and cohort.views[i].has_region_labels for i in indices)
        for index in indices:
            groups[size, cards[index].regions if has_labels else ()].append(index)
    return [group for group in groups.values() if len(group) > 1]


def _find_best_order(
    edges: list[Floats], means: Floats, sampling_error: float
) -> tuple[list[int], Floats]:
    """Return the index in `edges` that is nearest to each of `means`, and each subject's gain.

    A gain is the fall in squared distance from the given order to the best, relative to the
    distance between the means that are exchanged. There are no gains if the given order is the
    best, or if those means differ by little more than their `sampling_error`.
    """
    from scipy.optimize import linear_sum_assignment

    # Only inner products depend on the order. A missing edge adds the same to each of them.
    center = means.mean(axis=0)
    directions = (means - center).astype(np.float32)
    products = np.array(
        [directions @ np.nan_to_num(view - center.astype(np.float32)).T for view in edges]
    )
    targets, order = linear_sum_assignment(products.sum(axis=2).T, maximize=True)
    separation = np.square(means - means[order]).sum()
    if separation <= MIN_SEPARATION * sampling_error * means.shape[1]:
        return order.tolist(), np.empty(0)
    gains = 2 * (products[order, targets] - products[targets, targets]).sum(axis=0)
    return order.tolist(), gains / separation
