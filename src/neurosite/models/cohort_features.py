"""The arrays of a whole cohort, which every model and fold reads."""

from dataclasses import dataclass

import numpy as np

from neurosite.cohort.subject_metadata import SubjectMetadata
from neurosite.features.imputation import ImputedGram
from neurosite.features.scan_features import Feature
from neurosite.models.inputs import FeatureLayout, InputKey, InputSpec
from neurosite.support.arrays import Floats, Indices

COPY_CHUNK_SIZE = 16_000  # values, so that `X` needs no second copy


@dataclass(frozen=True)
class CohortFeatures:
    """The arrays shared by all folds. A fit must read only its training rows."""

    sample: SubjectMetadata
    region_counts: tuple[int, ...]
    blocks: dict[InputKey, list[Floats]]  # a feature has an array for each view; NaN is missing
    gram_matrices: dict[Feature, list[ImputedGram]]  # see `get_gram_features`

    def build_matrix(self, inputs: InputSpec, rows: Indices) -> Floats:
        """Return the rows `rows` of the `X` that `inputs` specifies."""
        layout = FeatureLayout(inputs, self.region_counts)
        X = np.empty((len(rows), layout.column_count), dtype=np.float32)
        for key, column_slices in layout.block_slices.items():
            for columns, block in zip(column_slices, self.blocks[key], strict=True):
                chunk_rows = COPY_CHUNK_SIZE // max(block[0].size, 1) + 1
                for start in range(0, len(rows), chunk_rows):
                    X[start : start + chunk_rows, columns] = block[rows[start : start + chunk_rows]]
        return X
