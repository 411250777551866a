"""The groups of subjects that share a test fold."""

import numpy as np
from numpy.typing import NDArray

from neurosite.cohort.cohort import Cohort
from neurosite.quality.duplicates import find_equal_key_pairs, label_connected_components


def encode_families(cohort: Cohort) -> NDArray:
    """Return a code for each subject, equal within a declared family and independent of row order.

    Duplicates found from the scans differ between atlases, so they do not determine test folds.
    `find_training_rows` removes them from the training set of each fold instead.
    """
    order = np.argsort(cohort.subjects, kind="stable")
    codes = label_connected_components(
        len(cohort), find_equal_key_pairs(cohort.people["family"].iloc[order])
    )
    return codes[np.argsort(order)]
