"""A random forest."""

from typing import ClassVar

import numpy as np

from neurosite.cohort.subject_metadata import SubjectMetadata
from neurosite.features.edges import count_edges
from neurosite.models.base import EdgeClassifier, EpochCallback
from neurosite.models.calibration import calibrate_as_log_odds
from neurosite.models.protocols.cost import FitCost, estimate_default_cost
from neurosite.models.settings import POSITIVE_INTEGER, declare_setting, estimator_dataclass
from neurosite.support.arrays import Floats, Indices
from neurosite.support.imports import IMPORT_LOCK
from neurosite.targets import CategoricalTarget

INNER_FOLD_COUNT = 3
INNER_TREE_FRACTION = 0.2  # of `trees`, in each inner fold


@estimator_dataclass
class RandomForest(EdgeClassifier):
    """scikit-learn's random forest on Pearson edges.

    The trees are stored as arrays of nodes, so that they can be saved without pickle.
    """

    name: ClassVar[str] = "random-forest"
    description: ClassVar[str] = "a random forest (Breiman 2001)"
    any_target: ClassVar[bool] = True
    is_thread_safe: ClassVar[bool] = True
    serialized_attributes: ClassVar = ("roots_", "children_", "edge_", "threshold_", "vote_")

    trees: int = declare_setting(100, POSITIVE_INTEGER, "Number of trees")
    leaf_size: int = declare_setting(
        1, POSITIVE_INTEGER, "Minimum number of participants in a leaf"
    )

    def _fit(self, X: Floats, sample: SubjectMetadata, callback: EpochCallback | None) -> None:
        with IMPORT_LOCK:
            from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

        y = sample.target.standardize(sample.y)
        forest = (
            RandomForestClassifier if sample.target.is_categorical else RandomForestRegressor
        )(
            self.trees,
            min_samples_leaf=self.leaf_size,
            max_features="sqrt",
            random_state=self.random_state,
        )

        def score_fold(train: Indices, test: Indices) -> Floats:
            forest.set_params(
                n_estimators=max(int(INNER_TREE_FRACTION * self.trees), min(self.trees, 10))
            )
            return np.asarray(forest.fit(X[train], y[train]).predict(X[test]))

        trees = [member.tree_ for member in forest.fit(X, y).estimators_]
        node_counts = [tree.node_count for tree in trees]
        self.roots_ = np.cumsum([0, *node_counts[:-1]])
        children = np.vstack([np.c_[tree.children_left, tree.children_right] for tree in trees])
        offsets, node_indices = (
            np.repeat(self.roots_, node_counts)[:, None],
            np.arange(len(children))[:, None],
        )
        self.children_ = np.where(
            children < 0, node_indices, children + offsets
        )  # a leaf is its own child
        self.edge_ = np.maximum(np.concatenate([tree.feature for tree in trees]), 0)
        self.threshold_ = np.concatenate([tree.threshold for tree in trees])
        votes = np.concatenate([tree.value[:, 0] for tree in trees])
        self.vote_ = votes if sample.target.score_shape else votes[:, -1].copy()
        calibrate_as_log_odds(self, sample, score_fold, INNER_FOLD_COUNT)

    def _compute_scores(self, X: Floats) -> Floats:
        nodes = np.tile(self.roots_, (len(X), 1))
        for _ in range(len(self.edge_)):
            goes_right = np.take_along_axis(X, self.edge_[nodes], axis=1) > self.threshold_[nodes]
            previous, nodes = nodes, self.children_[nodes, goes_right.astype(int)]
            if np.array_equal(nodes, previous):
                break
        votes: Floats = self.vote_[nodes].mean(axis=1)
        if not isinstance(self.target_, CategoricalTarget):
            return votes
        margin = 0.25 / len(self.roots_)  # keeps the log-odds of a unanimous vote finite
        return self.target_.compute_log_odds(votes.reshape(len(X), -1), margin)

    def estimate_cost(self, subject_count: int, region_counts: tuple[int, ...]) -> FitCost:
        edges_per_split = sum(map(count_edges, region_counts)) ** 0.5
        return FitCost(
            3e-7 * self.trees * subject_count * edges_per_split,
            estimate_default_cost(self, subject_count, region_counts).memory_bytes,
        )
