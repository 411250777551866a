"""Maximum independence domain adaptation."""

from typing import ClassVar

import numpy as np

from neurosite.cohort.subject_metadata import SubjectMetadata
from neurosite.features.scan_features import Feature
from neurosite.models.classical.tangent import Tangent
from neurosite.models.inputs import InputSpec
from neurosite.models.linear.kernels import compute_kernel_scale
from neurosite.models.settings import (
    POSITIVE_INTEGER,
    POSITIVE_NUMBER,
    declare_setting,
    estimator_dataclass,
)
from neurosite.support.arrays import Floats
from neurosite.support.imports import IMPORT_LOCK


def compute_mida_components(
    centred: Floats, site_indicators: Floats, count: int, weight: float
) -> Floats:
    """Return the `count` leading eigenvectors of `K (weight I - S S') K`, in column space.

    `K` is the linear kernel of the rows and `S` the centred site indicators, so the components
    have high variance and low dependence on site.
    """
    kernel = centred @ centred.T
    site_kernel = kernel @ (site_indicators - site_indicators.mean(axis=0))
    eigenvalues, eigenvectors = np.linalg.eigh(
        weight * kernel @ kernel - site_kernel @ site_kernel.T
    )
    retained_count = max(min(count, int((eigenvalues > 1e-9 * np.abs(eigenvalues).max()).sum())), 1)
    return np.asarray(centred.T @ eigenvectors[:, -retained_count:])


@estimator_dataclass
class MIDA(Tangent):
    """Kunda et al. 2023: ridge on components of tangent connectomes that are independent of site.

    The components are fitted on the training fold only, so prediction needs no site.
    """

    name: ClassVar[str] = "mida"
    description: ClassVar[str] = (
        "a ridge classifier on site-independent components of the tangent embedding of Pearson "
        "matrices (Kunda et al. 2023)"
    )

    penalty: float = declare_setting(
        0.3, POSITIVE_NUMBER, "L2 penalty, for a kernel with a mean diagonal of 1"
    )
    components: int = declare_setting(300, POSITIVE_INTEGER, "Maximum number of components")
    variance_weight: float = declare_setting(
        1.0, POSITIVE_NUMBER, "Weight of variance against independence (mu)"
    )

    def get_inputs(self) -> InputSpec:
        return InputSpec((Feature("profiles"),))

    def _fit_coefficients(self, rows: Floats, sample: SubjectMetadata) -> tuple[Floats, Floats]:
        with IMPORT_LOCK:
            from sklearn.linear_model import Ridge

        centred, shape = rows - rows.mean(axis=0), sample.target.score_shape
        directions = compute_mida_components(
            centred, sample.site_indicators, self.components, self.variance_weight
        )
        directions *= (
            compute_kernel_scale(1, np.square(centred @ directions).sum() / len(rows)) ** 0.5
        )
        ridge = Ridge(self.penalty).fit(rows @ directions, sample.target.encode_linear(sample.y))
        return np.reshape(ridge.coef_ @ directions.T, (*shape, -1)), np.reshape(
            ridge.intercept_, shape
        )
