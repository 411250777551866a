"""Site-aware scikit-learn splitters that never train on a group that they test."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.model_selection import BaseCrossValidator

from neurosite.splits import folds
from neurosite.support.arrays import Indices
from neurosite.targets import ContinuousTarget
from neurosite.targets.multiclass import MAX_CLASS_COUNT

Seed = int | Sequence[int] | np.random.Generator | None


class SiteSplitter(BaseCrossValidator):
    """`site` and `groups` reach `split` by metadata routing, as they reach a model's `fit`."""

    __metadata_request__split: ClassVar = {"groups": True, "site": True}

    def _make_test_folds(self, strata: NDArray, site: NDArray, groups: NDArray) -> list[Indices]:
        raise NotImplementedError

    def _find_training_rows(self, test: Indices, site: NDArray, groups: NDArray) -> Indices:
        """Return the indices of the rows that may train the model that is tested on `test`."""
        return folds.find_training_rows(test, groups)

    def split(
        self,
        X: object,
        y: ArrayLike,
        groups: ArrayLike | None = None,
        site: ArrayLike | None = None,
    ) -> Iterator[tuple[Indices, Indices]]:
        """Yield the training and test rows of each fold.

        Parameters
        ----------
        X : object
            Ignored.
        y : array of shape (subjects,)
            Class labels, or a continuous target.
        groups : array of shape (subjects,), optional
            Rows of one group never fall on both sides of a split.
        site : array of shape (subjects,), optional
            By default, all rows are from one site.

        Yields
        ------
        train, test : arrays of int
        """
        strata = np.asarray(y)
        site = np.zeros(len(strata)) if site is None else np.asarray(site)
        if strata.dtype.kind in "fiu" and (
            len(np.unique(strata)) > MAX_CLASS_COUNT or (strata % 1).any()
        ):
            strata = ContinuousTarget().assign_strata(strata, site)
        groups = np.arange(len(strata)) if groups is None else np.asarray(groups)
        for test in self._make_test_folds(strata, site, groups):
            yield self._find_training_rows(test, site, groups), test

    def get_n_splits(
        self,
        X: object,
        y: ArrayLike,
        groups: ArrayLike | None = None,
        site: ArrayLike | None = None,
    ) -> int:
        """Return the number of folds, which depends on the data.

        Parameters
        ----------
        X, y, groups, site
            As in `split`.

        Returns
        -------
        int
        """
        return len(list(self.split(X, y, groups, site)))


@dataclass(repr=False)
class SiteStratifiedKFold(SiteSplitter):
    """K-fold splitter that stratifies by site and class.

    Parameters
    ----------
    n_splits : int
    random_state : int or Generator, optional
    whole_sites : bool
        With three sites or more, assign each site to one fold.
    """

    n_splits: int = folds.DEFAULT_FOLD_COUNT
    random_state: Seed = 0
    whole_sites: bool = False

    def _make_test_folds(self, strata: NDArray, site: NDArray, groups: NDArray) -> list[Indices]:
        units = folds.resolve_site_groups(site, groups) if self.whole_sites else groups
        rng = np.random.default_rng(self.random_state)
        return folds.make_stratified_folds(strata, site, units, self.n_splits, rng)


class LeaveSiteOut(SiteSplitter):
    """Splitter that holds out each site in turn."""

    def _make_test_folds(self, strata: NDArray, site: NDArray, groups: NDArray) -> list[Indices]:
        return folds.group_indices(site)


@dataclass(repr=False)
class WithinSiteKFold(SiteSplitter):
    """Folds that train and test at one site. A site without two of each class is not tested.

    Parameters
    ----------
    n_splits : int
    random_state : int or Generator, optional
    """

    n_splits: int = folds.WITHIN_SITE_FOLD_COUNT
    random_state: Seed = 0

    def _make_test_folds(self, strata: NDArray, site: NDArray, groups: NDArray) -> list[Indices]:
        rng = np.random.default_rng(self.random_state)
        return folds.make_within_site_folds(strata, site, groups, self.n_splits, rng)

    def _find_training_rows(self, test: Indices, site: NDArray, groups: NDArray) -> Indices:
        return folds.find_training_rows(test, groups, within_sites=site)
