"""The per-subject variables besides `X` that models and statistics use."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from neurosite.cohort.cohort import DEFAULT_SITE, Cohort
from neurosite.cohort.covariates import PHENOTYPES
from neurosite.support.arrays import Indices
from neurosite.support.errors import NeurositeError
from neurosite.targets import Target


@dataclass(frozen=True, eq=False)
class SubjectMetadata:
    """The outcome, site, group and covariates of a set of subjects.

    Attributes
    ----------
    target : Target
    y : array
        The outcomes, coded as `target` says.
    site : array of str
    groups : array
        Equal for subjects who must stay in one fold.
    covariates : dict of arrays
        The phenotypes and the cohort's named confounds: numbers, with NaN where a value is
        missing, or text, with "".
    """

    target: Target
    y: NDArray
    site: NDArray[np.str_]
    groups: NDArray
    covariates: dict[str, NDArray]

    @classmethod
    def from_cohort(cls, cohort: Cohort) -> Self:
        """Return the metadata of a screened cohort."""
        groups = cohort.people["group"]
        metadata = cls.from_arrays(
            cohort.target, cohort.labels, cohort.sites, cohort.phenotypes, groups
        )
        metadata.covariates.update(
            {n: np.array(cohort.people[n].tolist()) for n in cohort.confounds}
        )
        return metadata

    @classmethod
    def from_arrays(
        cls,
        target: Target,
        y: NDArray,
        site: ArrayLike | None = None,
        phenotypes: pd.DataFrame | ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Return the metadata that the arguments of `fit` describe."""
        site = np.full(len(y), DEFAULT_SITE) if site is None else np.asarray(site).astype(str)
        groups = np.arange(len(y)) if groups is None else np.asarray(groups)
        phenotype_values = (
            np.full((len(y), len(PHENOTYPES)), np.nan) if phenotypes is None else phenotypes
        )
        table = pd.DataFrame(phenotype_values, columns=list(PHENOTYPES)).astype(float)
        for name, values in {"site": site, "groups": groups, "phenotypes": table.index}.items():
            if values.shape != y.shape:
                raise NeurositeError(f"{name} needs {len(y)} rows; its shape is {values.shape}.")
        return cls(target, y, site, groups, {name: table[name].to_numpy() for name in table})

    def __len__(self) -> int:
        return len(self.y)

    def select_rows(self, rows: Indices) -> "SubjectMetadata":
        covariates = {name: values[rows] for name, values in self.covariates.items()}
        return SubjectMetadata(
            self.target, self.y[rows], self.site[rows], self.groups[rows], covariates
        )

    @property
    def fit_params(self) -> dict[str, NDArray | pd.DataFrame]:
        """The keyword arguments of `fit`."""
        phenotypes = pd.DataFrame({name: self.covariates[name] for name in PHENOTYPES})
        return {"site": self.site, "phenotypes": phenotypes, "groups": self.groups}

    @property
    def site_indicators(self) -> NDArray[np.float64]:
        """A column of ones and zeros for each site, in the order of their names."""
        return np.asarray(self.site[:, None] == np.unique(self.site), dtype=np.float64)
