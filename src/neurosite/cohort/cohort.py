"""The participants of a cohort, their scans, and the record of exclusions."""

import html
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal, Protocol

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from neurosite.cohort.covariates import PHENOTYPES
from neurosite.cohort.criteria import Criterion
from neurosite.cohort.manifest import Manifest
from neurosite.cohort.measures import MeasureColumns
from neurosite.cohort.subject_table import Codebook
from neurosite.support.arrays import Mask
from neurosite.support.errors import format_list
from neurosite.support.text_formatting import format_count
from neurosite.targets import UNLABELED, Target

DEFAULT_SITE = "all"
NO_NETWORK = "No network"  # the group of regions that are outside every network
POOLED_COHORT = "pooled_cohort"  # the column of `people` that names each subject's cohort
NO_SCAN = "no scan"  # the reason for a row of the table that has no file


class ScanRuns(list[NDArray[np.floating]]):
    """The runs of one scan, with the number of censored or blank volumes removed from them."""

    def __init__(self, runs: Iterable[NDArray[np.floating]] = (), censored_count: int = 0) -> None:
        super().__init__(runs)
        self.censored_count = censored_count


class Scan(Protocol):
    """One subject's data in one view. It is read on demand, from any thread.

    `FeatureStore` keeps its features for the lifetime of this object.
    """

    @property
    def name(self) -> str:
        """The scan's name in messages: usually the path of its first file."""

    def compute_fingerprint(self) -> str:
        """Return a hash of everything that `read` depends on: contents, side files and settings."""

    def read(self) -> ScanRuns:
        """Return one array for each run, with columns in the order of the view's regions.

        Time series have shape (volumes, regions), without censored volumes. Matrices have shape
        (regions, regions) and hold correlations. A missing region is NaN or constant.
        """


@dataclass(frozen=True)
class MissingScan:
    """The placeholder for a subject's missing scan. All its features are NaN."""

    name: str = NO_SCAN

    def compute_fingerprint(self) -> str:
        return NO_SCAN

    def read(self) -> ScanRuns:
        return ScanRuns()


@dataclass(frozen=True)
class AtlasMapping:
    """The record of a view whose scans were mapped from the atlas `source` onto `target`."""

    source: str
    source_region_count: int
    target: str
    coverage: tuple[float, ...]  # the fraction of each target region that the source covers
    uncovered: tuple[str, ...]  # regions that are missing for too little coverage
    unresolved: tuple[str, ...]  # regions that are missing because the source is too coarse there

    def format_summary(self) -> str:
        region_count = len(self.coverage)
        mapped_count = region_count - len(self.uncovered) - len(self.unresolved)
        reasons = {
            "for too little coverage": self.uncovered,
            "because one source parcel spans too many regions": self.unresolved,
        }
        return (
            f"The scans were mapped by spatial overlap from {self.source} "
            f"({self.source_region_count:,} parcels) onto {self.target}: {mapped_count:,} of its "
            f"{region_count:,} regions have a signal, and the mean coverage of a region is "
            f"{np.mean(self.coverage):.0%}."
        ) + "".join(
            f" Missing {reason}: {format_count(len(regions), 'region')} ({format_list(regions)})."
            for reason, regions in reasons.items()
            if regions
        )


@dataclass(frozen=True, eq=False)
class View:
    """One atlas and pipeline, with a scan for each subject of the cohort."""

    name: str
    kind: Literal["series", "matrix"]
    regions: tuple[str, ...]
    scans: tuple[Scan, ...]
    has_region_labels: bool = True  # False if the files name no regions, and `regions` are numbers
    atlas: Path | None = None
    region_values: tuple[int, ...] | None = None  # each region's value in the atlas image
    region_names: tuple[str, ...] | None = None  # anatomical names, where a lookup table has them
    preprocessing: dict[str, str] = field(default_factory=dict)
    matrix_values: Literal["correlation", "fisher-z"] | None = None  # in the files of matrices
    networks: tuple[str, ...] | None = field(default=None, kw_only=True)  # of each region
    # A scan whose header has the voxels of the regions whose value in `region_values` is 0.
    cifti_path: Path | None = field(default=None, kw_only=True)
    mapping: AtlasMapping | None = field(default=None, kw_only=True)

    @property
    def is_present(self) -> NDArray[np.bool_]:
        """Whether each subject has a scan in this view."""
        return np.array([not isinstance(scan, MissingScan) for scan in self.scans], dtype=bool)

    def drop_missing_scans(self) -> "View":
        return self if self.is_present.all() else self.select_rows(np.flatnonzero(self.is_present))

    def select_rows(self, rows: NDArray[np.intp]) -> "View":
        return replace(self, scans=tuple(self.scans[row] for row in rows))


@dataclass(frozen=True)
class Exclusion:
    subject: str
    reason: str


@dataclass(frozen=True)
class Decision:
    """One decision that the reader made about the files, with its evidence."""

    topic: str
    answer: str
    evidence: str


@dataclass(frozen=True, eq=False)
class Cohort:
    """Participants and their scans.

    Attributes
    ----------
    people : DataFrame
        A row for each participant: `subject` and `site` (text), `label` (the index of the class in
        `classes`, or -1; for a number, a float or NaN), the `PHENOTYPES` (NaN where missing; `sex`
        is 1 for male and 0 for female) and `family` (text, or ""). Screening adds `volumes`,
        `censored_fraction`, `missing_regions`, `missing_edge_fraction`, `coverage_pattern`
        and three group numbers: `scan_group` is equal for participants who share a scan,
        `person_group` also for near-duplicates, and `group` also for relatives. Folds follow
        `group`. If several cohorts were pooled, `pooled_cohort` names each participant's.
    table : DataFrame
        The same rows as the user's table has them, as text, for `where` filters.
    views : tuple of View
    target : Target
        What `label` means.
    exclusions : tuple of Exclusion
        Every row or file that is not in `people`, with the reason.
    notes : tuple of str
        What the user should know about how the data were read.
    confounds : tuple of str
        The columns of `people` that the user named as confounds. Each holds floats (NaN where
        missing) or text ("" where missing).
    decisions : tuple of Decision
    sources : tuple of Path
        The files that were read or could have been, which no output may replace.
    conditions : tuple of str
        The `where` conditions that were applied while reading.
    tables : dict of DataFrames
        Further views, by name: measures of the brain, with a row for each participant and NaN
        for missing values.
    predictors : tuple of str
        The columns of `people` that a model may use.
    codebook : Codebook
        The codes, units and missing values by which `table` is parsed.
    raw_tables : dict of DataFrames
        Every numeric column of each view of measures, as its files have it. A saved model takes
        from these what it was trained on and `tables` lacks.
    manifest : Manifest
        The role of each file and column that was read.
    criteria : tuple of Criterion
        The inclusion criteria, in the order in which they were applied.
    described_columns : tuple of str
        The columns of `people` that the user named for the table of participant characteristics.
    """

    people: pd.DataFrame
    table: pd.DataFrame
    views: tuple[View, ...]
    target: Target
    exclusions: tuple[Exclusion, ...] = ()
    notes: tuple[str, ...] = ()
    simulated: bool = False
    confounds: tuple[str, ...] = ()
    decisions: tuple[Decision, ...] = ()
    sources: tuple[Path, ...] = ()
    conditions: tuple[str, ...] = ()
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    predictors: tuple[str, ...] = ()
    codebook: Codebook = field(default_factory=Codebook)
    raw_tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    manifest: Manifest = field(default_factory=Manifest)
    criteria: tuple[Criterion, ...] = ()
    described_columns: tuple[str, ...] = field(default=(), kw_only=True)

    def __post_init__(self) -> None:
        if "family" not in self.people:
            object.__setattr__(self, "people", self.people.assign(family=""))

    def __len__(self) -> int:
        return len(self.people)

    def __repr__(self) -> str:
        scans = [f"{view.name} ({len(view.regions)} regions)" for view in self.views]
        tables = [f"{name} ({table.shape[1]} measures)" for name, table in self.tables.items()]
        views = ", ".join(scans + tables)
        return f"<Cohort of {len(self)} participants at {len(set(self.sites))} sites: {views}>"

    @property
    def subjects(self) -> NDArray[np.str_]:
        """The ID of each participant."""
        return np.array(self.people["subject"].tolist(), dtype=str)

    @property
    def sites(self) -> NDArray[np.str_]:
        """The site of each participant."""
        return np.array(self.people["site"].tolist(), dtype=str)

    @property
    def labels(self) -> NDArray:
        """The outcomes: codes of classes, or floats."""
        return self.people["label"].to_numpy(
            dtype=np.int64 if self.target.is_categorical else np.float64
        )

    @property
    def phenotypes(self) -> pd.DataFrame:
        """The columns `age`, `sex`, `fiq`, `viq`, `piq` and `mean_fd`."""
        return self.people[list(PHENOTYPES)]

    @property
    def classes(self) -> tuple[str, ...]:
        """The class names, the negative before the positive. Empty for a continuous target."""
        return self.target.classes

    @property
    def region_counts(self) -> tuple[int, ...]:
        """The number of regions in each view."""
        return tuple(len(view.regions) for view in self.views)

    @property
    def lacks_scans(self) -> bool:
        """Whether a participant was retained without a scan in one of the views."""
        return not all(view.is_present.all() for view in self.views)

    @property
    def measures(self) -> tuple[MeasureColumns, ...]:
        """The columns of each table, and then those of any predictors."""
        column_sets = [
            MeasureColumns(name, tuple(table.columns), masks_absent=True)
            for name, table in self.tables.items()
        ]
        if self.predictors:
            column_sets.append(MeasureColumns.from_phenotypes(self.people[list(self.predictors)]))
        return tuple(column_sets)

    def values(self, measures: MeasureColumns) -> NDArray[np.float32]:
        """Return the columns of one table, as a model receives them.

        Parameters
        ----------
        measures : MeasureColumns
            An item of `measures`.

        Returns
        -------
        ndarray of shape (participants, columns)
        """
        return measures.extract_values(
            self.tables[measures.name] if measures.is_brain else self.people
        )

    def lacking(self) -> dict[str, NDArray[np.bool_]]:
        """Find the participants who lack a view or predictor.

        Returns
        -------
        dict
            A boolean mask of participants for each view or predictor that any of them lacks.
        """
        is_missing = {view.name: ~view.is_present for view in self.views}
        is_missing |= {
            name: values.isna().all(axis=1).to_numpy() for name, values in self.tables.items()
        }
        is_missing |= {
            n: self.people[n].replace("", None).isna().to_numpy() for n in self.predictors
        }
        return {name: values for name, values in is_missing.items() if values.any()}

    def summary(self) -> pd.DataFrame:
        """Summarise the outcome by site.

        Returns
        -------
        DataFrame
            The count of each class at each site, or the distribution of a continuous target.
        """
        if not self.target.is_categorical:
            return self.people.groupby("site")["label"].describe()
        names = dict(enumerate(self.classes)) | {UNLABELED: "no label"}
        table = pd.crosstab(self.people["site"], self.people["label"].map(names))
        return table.rename_axis(columns=None)

    def _repr_html_(self) -> str:
        return f"<p>{html.escape(repr(self)[1:-1])}</p>{self.summary().to_html()}"

    def take(self, rows: ArrayLike) -> "Cohort":
        """Select participants, without recording exclusions.

        Parameters
        ----------
        rows : array-like
            Their indices, or a boolean mask.

        Returns
        -------
        Cohort
        """
        rows = np.arange(len(self))[np.asarray(rows)]
        return replace(
            self,
            people=self.people.iloc[rows].reset_index(drop=True),
            table=self.table.iloc[rows].reset_index(drop=True),
            views=tuple(view.select_rows(rows) for view in self.views),
            tables={n: table.iloc[rows].reset_index(drop=True) for n, table in self.tables.items()},
            raw_tables={n: t.iloc[rows].reset_index(drop=True) for n, t in self.raw_tables.items()},
        )

    def with_outcome(self) -> "Cohort":
        """Exclude the participants whose outcome is missing.

        Returns
        -------
        Cohort
        """
        return self.exclude(np.where(self.target.is_labeled(self.labels), "", "no label").tolist())

    @property
    def look_alikes(self) -> Mask:
        """For a screened cohort, whether each participant's scan has a near-duplicate."""
        scans = self.people.groupby("person_group")["scan_group"].transform("nunique")
        return np.asarray(scans > 1)

    def exclude(self, reasons: Sequence[str]) -> "Cohort":
        """Exclude participants, and record them in `exclusions`.

        Parameters
        ----------
        reasons : sequence of str
            For each participant, the reason for exclusion, or "" to retain them.

        Returns
        -------
        Cohort
        """
        pairs = zip(self.people["subject"], reasons, strict=True)
        dropped = tuple(Exclusion(subject, str(reason)) for subject, reason in pairs if reason)
        if not dropped:
            return self
        retained = self.take([not reason for reason in reasons])
        return replace(retained, exclusions=self.exclusions + dropped)
