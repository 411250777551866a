"""A finished contrast, in memory and on disk."""

import html
import json
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from pathlib import Path

import pandas as pd

from neurosite.cohort.cohort import Exclusion
from neurosite.quality.summary import CohortSummary
from neurosite.results import directory as files
from neurosite.results.analysis_file import ANALYSIS_FILE, encode_record_file
from neurosite.results.output_manifest import OutputManifest
from neurosite.results.report_text import ReportTextOverrides
from neurosite.support.errors import NeurositeError
from neurosite.support.files import (
    PathLike,
    check_inputs_not_overwritten,
    encode_csv,
    encode_json,
    parse_csv,
)
from neurosite.support.records import Record

CONTRAST_FORMAT = 2
ALPHA = 0.05
TEXT_COLUMNS = (
    "view",
    *(name + suffix for name in ("region", "name", "network") for suffix in ("", "_a", "_b")),
)


class AdjustmentSummary(Record):
    """How the covariates entered the model.

    Attributes
    ----------
    excluded_count : int
        The subjects who were excluded for a missing covariate.
    omitted : dict
        For each covariate that was too rarely recorded to be used, the number of its values.
    terms : list of str
        The selected splines and interactions.
    is_sufficient : bool
        False if the sample was too small for the splines and interactions that it may need.
    """

    excluded_count: int
    omitted: dict[str, int]
    terms: list[str]
    is_sufficient: bool


class ContrastDesign(ReportTextOverrides):
    """The record of `contrast.json`: the sample, design and options of a contrast.

    Attributes
    ----------
    fingerprint : str
        A hash of the data and of every setting that changes the tables.
    target : str or None
        The column of a continuous outcome; None for two classes.
    nuisance : dict
        For each variable besides site, the number of participants with a missing value.
    uninformative_sites : list of str
        The sites at which the outcome is constant.
    degrees : int
        The residual degrees of freedom of an edge without missing values.
    refitted : bool
        Whether each replicate refitted the nuisance, or took the refit at its expected value.
    related : int
        The number of participants resampled jointly with a relative or a repeated scan.
    checksums : dict
        The checksum of each table's file.
    adjustment : AdjustmentSummary
    analysis_record : str or None
        The text of `analysis.toml`.
    """

    neurosite_format: int
    version: str
    fingerprint: str
    target: str | None
    connectome: str
    nuisance: dict[str, int]
    uninformative_sites: list[str]
    degrees: int
    permutations: int
    seed: int
    edge_threshold: float
    refitted: bool
    related: int
    cohort: CohortSummary
    exclusions: tuple[Exclusion, ...]
    checksums: dict[str, str]
    adjustment: AdjustmentSummary
    analysis_record: str | None = None


@dataclass(frozen=True, eq=False, repr=False)
class ContrastTables:
    edges: pd.DataFrame
    regions: pd.DataFrame
    networks: pd.DataFrame
    components: pd.DataFrame


TABLE_FILES = {f"{field.name}.csv": field.name for field in fields(ContrastTables)}


@dataclass(frozen=True, eq=False, repr=False)
class Contrast(ContrastTables):
    """The result of `contrast`. Each table holds the content of the file of that name.

    Attributes
    ----------
    edges, regions, networks : DataFrame
        One row per edge, region and pair of networks, with `effect`, `t`, `p`, `p_fdr`, `p_fwe`,
        and `sites_agreeing` of `sites`. A region's are those of its edges' root mean square.
        They are NaN where too few subjects had the edges for a test. With an atlas, a region has
        its `name`, the `overlap` of a borrowed name and its coordinates, and an edge has `name_a`,
        `overlap_a`, `name_b` and `overlap_b`.
    components : DataFrame
        Those of the network-based statistic, largest first. `edges` names each edge's `component`.
    design : ContrastDesign
    folder : Path or None
        The directory in which it is stored.
    """

    design: ContrastDesign
    folder: Path | None = None

    def __post_init__(self) -> None:
        for name in TABLE_FILES.values():
            if (table := getattr(self, name)).empty:  # its file cannot record the dtypes
                object.__setattr__(self, name, parse_csv(encode_csv(table), TEXT_COLUMNS))

    def __repr__(self) -> str:
        return f"<Contrast of {len(self.edges):,} edges: {self.title}>"

    def _repr_html_(self) -> str:
        return f"<p>{html.escape(repr(self)[1:-1])}</p>{self.summary().to_html()}"

    @property
    def title(self) -> str:
        classes = self.design.cohort.classes
        return self.design.target or f"{classes[1]} versus {classes[0]}"

    def summary(self) -> pd.DataFrame:
        """Count the tests and the significant results.

        Returns
        -------
        DataFrame
            For each table, the number of tests and the number with a corrected p of 0.05 or less.
        """
        rows = {
            name: {"tested": table["p_fwe"].count()}
            | {p: (table[p] <= ALPHA).sum() for p in ("p_fwe", "p_fdr") if p in table}
            for name in TABLE_FILES.values()
            for table in [getattr(self, name)]
        }
        return pd.DataFrame.from_dict(rows, orient="index").astype("Int64")

    def save(self, out: PathLike, *, overwrite: bool = False) -> None:
        """Write the tables and their record to a directory, for `load_contrast`.

        Parameters
        ----------
        out : path
            The output directory.
        overwrite : bool
            Whether to replace other results in `out`.
        """
        directory = Path(out)
        if not overwrite and is_contrast_stored(directory, self):
            return
        contents = _serialize_contrast(self) | encode_record_file(self.design.analysis_record)
        with files.lock_directory(directory) as manifest:
            check_contrast_directory(directory, self.design.fingerprint, (), overwrite=overwrite)
            manifest.write("result", contents, stale=manifest.list_files())


def _serialize_contrast(contrast: Contrast) -> dict[str, bytes]:
    tables = {file: encode_csv(getattr(contrast, name)) for file, name in TABLE_FILES.items()}
    checksums = {file: files.compute_text_checksum(content) for file, content in tables.items()}
    # The record is written first, so that its checksums reveal an interrupted write.
    return {
        files.CONTRAST_FILE: encode_json(replace(contrast.design, checksums=checksums)),
        **tables,
    }


def is_contrast_stored(directory: Path, contrast: Contrast) -> bool:
    """Return whether `directory` holds an intact copy of `contrast`."""
    with suppress(NeurositeError):
        return _serialize_contrast(load_contrast(directory)) == _serialize_contrast(contrast)
    return False


def check_contrast_directory(
    directory: Path, fingerprint: str, inputs: tuple[Path, ...], *, overwrite: bool
) -> None:
    """Raise NeurositeError if writing would replace an input or a different result."""
    files.check_inputs_preserved(directory, inputs)
    check_inputs_not_overwritten(
        [directory / name for name in (files.CONTRAST_FILE, *TABLE_FILES)], inputs
    )
    if (directory / files.RUN_FILE).exists():
        raise NeurositeError(
            f"{directory} holds the results of another command ({files.RUN_FILE}), whose page a "
            "contrast would replace. Choose another `out`."
        )
    manifest = OutputManifest(directory)
    manifest.check_writable([files.CONTRAST_FILE, ANALYSIS_FILE, *TABLE_FILES])
    with suppress(NeurositeError):
        overwrite = overwrite or _read_design(directory).fingerprint == fingerprint
    if not overwrite:
        files.check_no_results(manifest)


def _read_design(directory: Path) -> ContrastDesign:
    # Imported here because it imports the models, which takes a second.
    from neurosite.results.migrations import migrate_contrast

    with files.open_stored_file(directory / files.CONTRAST_FILE, "contrast") as content:
        stored = json.loads(content)
        if stored["neurosite_format"] > CONTRAST_FORMAT:
            raise NeurositeError(f"{directory} comes from a newer neurosite. Upgrade to open it.")
        return ContrastDesign.from_json(migrate_contrast(stored))


def load_contrast(folder: PathLike) -> Contrast:
    """Load the result that `contrast` wrote.

    Parameters
    ----------
    folder : path
        The output directory of the contrast.

    Returns
    -------
    Contrast
    """
    design, tables = _read_design(directory := Path(folder)), {}
    for file, name in TABLE_FILES.items():
        with files.open_stored_file(directory / file, "contrast") as content:
            if design.checksums[file] != files.compute_text_checksum(content):
                raise ValueError("it was changed or cut short after it was written")
            tables[name] = parse_csv(content, TEXT_COLUMNS)
    return Contrast(**tables, design=design, folder=directory)
