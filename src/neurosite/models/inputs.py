"""The inputs of a model, and their layout in the columns of `X`."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import xxhash
from numpy.typing import ArrayLike, NDArray

from neurosite.cohort.cohort import Cohort, View
from neurosite.cohort.covariates import SITE
from neurosite.cohort.measures import MeasureColumns
from neurosite.features.scan_features import Feature
from neurosite.features.store import FeatureStore
from neurosite.support.arrays import Floats, make_slices

CATEGORY_COLUMN_COUNT = 2
MAX_FLOAT32_INTEGER = 2**24
InputKey = Feature | MeasureColumns | str  # a feature of each scan, a table, or a covariate's name


@dataclass(frozen=True)
class InputSpec:
    """The columns of `X`: each feature for every view, then tables, then covariates.

    The first feature is the model's edges. A covariate in `categories` is a code in two columns, so
    that a model that needs the site to predict gets it from `X`, as scikit-learn's scorers require.
    """

    features: tuple[Feature, ...] = ()
    covariates: tuple[str, ...] = ()
    categories: frozenset[str] = frozenset([SITE])
    tables: tuple[MeasureColumns, ...] = ()

    def __or__(self, other: "InputSpec") -> "InputSpec":
        return InputSpec(
            tuple(dict.fromkeys(self.features + other.features)),
            tuple(dict.fromkeys(self.covariates + other.covariates)),
            self.categories | other.categories,
            tuple(dict.fromkeys(self.tables + other.tables)),
        )

    @property
    def keys(self) -> list[InputKey]:
        return [*self.features, *self.tables, *self.covariates]

    @property
    def has_brain_data(self) -> bool:
        return bool(self.features or self.tables)

    def supports_view(self, view: View) -> bool:
        """Return False if a feature needs volumes and `view` has only connectivity matrices."""
        return view.kind == "series" or all(feature.kind != "volumes" for feature in self.features)

    def build_blocks(
        self, cohort: Cohort, feature_store: FeatureStore
    ) -> dict[InputKey, list[Floats]]:
        """Return the arrays that make up `X`, in column order, without concatenating them."""
        for view in cohort.views:
            feature_store.extract_features(view, self.features)
        blocks: dict[InputKey, list[Floats]] = {
            feature: [feature_store.get_values(view, feature) for view in cohort.views]
            for feature in self.features
        }
        blocks |= {table: [cohort.values(table)] for table in self.tables}
        for name in self.covariates:
            column = cohort.people[name]
            values = encode_categories(column) if name in self.categories else column.to_frame()
            blocks[name] = [np.asarray(values, dtype=np.float32)]
        return blocks

    def build_matrix(self, cohort: Cohort, feature_store: FeatureStore) -> Floats:
        return np.hstack(
            [a for arrays in self.build_blocks(cohort, feature_store).values() for a in arrays]
        )


@dataclass(frozen=True)
class FeatureLayout:
    """The column ranges of each feature, view, table and covariate in `X`.

    Attributes
    ----------
    inputs : InputSpec
    region_counts : tuple of int
        The size of each view. It is empty if the columns of `X` do not form a connectome.
    generic_column_count : int
        The number of columns in that case.
    """

    inputs: InputSpec
    region_counts: tuple[int, ...]
    generic_column_count: int = 0

    @cached_property
    def block_slices(self) -> dict[InputKey, list[slice]]:
        """A feature has a block for each view, and a table or a covariate has one."""
        blocks, start = {}, 0
        for key in self.inputs.keys:
            if isinstance(key, Feature):
                sizes = [key.count_columns(count) for count in self.region_counts] or [
                    self.generic_column_count
                ]
            elif isinstance(key, MeasureColumns):
                sizes = [len(key.columns)]
            else:
                sizes = [CATEGORY_COLUMN_COUNT if key in self.inputs.categories else 1]
            blocks[key], start = make_slices(sizes, start), start + sum(sizes)
        return blocks

    @property
    def column_count(self) -> int:
        return self.get_column_slice(self.inputs.keys[-1]).stop

    @property
    def view_slices(self) -> list[slice]:
        """The columns of each view's edges."""
        return self.block_slices[self.inputs.features[0]] if self.inputs.features else []

    def get_column_slice(self, key: InputKey) -> slice:
        return slice(self.block_slices[key][0].start, self.block_slices[key][-1].stop)

    def select_edges(self, X: Floats) -> Floats:
        return X[:, self.get_column_slice(self.inputs.features[0])]

    def select_measures(self, X: Floats) -> Floats:
        return self.select_columns(X, self.inputs.tables)

    def decode_levels(self, X: Floats, category: str = SITE) -> NDArray[np.float64]:
        """Return the numeric code of each row's level of `category`; 0 where it is missing."""
        return X[:, self.get_column_slice(category)].astype(np.float64) @ np.array(
            [MAX_FLOAT32_INTEGER, 1.0]
        )

    def select_columns(self, X: Floats, keys: Sequence[InputKey]) -> Floats:
        return concatenate_columns([X[:, self.get_column_slice(key)] for key in keys])


def concatenate_columns(blocks: Sequence[Floats]) -> Floats:
    return blocks[0] if len(blocks) == 1 else np.hstack(blocks)


def encode_categories(values: ArrayLike) -> NDArray[np.float32]:
    """Hash each name to two columns, so that a site has the same code in every cohort."""
    names, name_indices = np.unique(np.asarray(values, dtype=str), return_inverse=True)
    hashes = np.array([xxhash.xxh3_64_intdigest(name.encode()) >> 16 for name in names.tolist()])
    hashes[names == ""] = 0
    return np.column_stack(np.divmod(hashes, MAX_FLOAT32_INTEGER)).astype(np.float32)[name_indices]
