"""Views that are tables: measures of the brain, or phenotypes."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

PHENOTYPE_VIEW = "phenotypes"


@dataclass(frozen=True)
class MeasureColumns:
    """The columns that a model takes from one table.

    Attributes
    ----------
    name : str
        A key of `Cohort.tables`, or "phenotypes".
    columns : tuple of str
    levels : tuple of str
        For phenotypes only: the category that each column marks with 1, or "" for a number.
    masks_absent : bool
        Whether a 0 that marks an absent structure was read as missing. Models of 0.3.0 were
        trained on those zeros.
    """

    name: str
    columns: tuple[str, ...]
    levels: tuple[str, ...] = ()
    masks_absent: bool = False

    @classmethod
    def from_phenotypes(cls, phenotypes: pd.DataFrame) -> Self:
        pairs = [
            (str(name), level)
            for name, column in phenotypes.items()
            for level in ([""] if column.dtype.kind in "biuf" else sorted(set(column) - {""}))
        ]
        return cls(PHENOTYPE_VIEW, *zip(*pairs, strict=True))

    @property
    def is_brain(self) -> bool:
        return not self.levels

    @property
    def feature_names(self) -> list[str]:
        levels = self.levels or [""] * len(self.columns)
        return [f"{c}={v}" if v else c for c, v in zip(self.columns, levels, strict=True)]

    def extract_values(self, table: pd.DataFrame) -> NDArray[np.float32]:
        """Return the columns of `table`, with NaN for missing values and unknown categories."""
        if self.is_brain:
            return table[list(self.columns)].to_numpy(np.float32)
        pairs, columns = list(zip(self.columns, self.levels, strict=True)), []
        for name, level in pairs:
            is_known_level = table[name].isin(
                [category for column, category in pairs if column == name]
            )
            cells = (
                (table[name] == level).astype(float).where(is_known_level) if level else table[name]
            )
            columns.append(pd.to_numeric(cells, errors="coerce"))
        return np.column_stack(columns).astype(np.float32)
