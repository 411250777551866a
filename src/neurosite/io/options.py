"""Declare the options for reading a cohort.

Each field of `ReadOptions` that has an `OptionSpec` becomes a keyword of the functions that read a
cohort, an entry of their docstrings, and a flag of the commands. The command line imports this
module before it shows its help, so NumPy and pandas are imported only inside methods.
"""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, fields
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self, TypeAlias, get_args

from neurosite.support.errors import NeurositeError

if TYPE_CHECKING:
    import pandas as pd

    from neurosite.support.files import PathLike

Orientation = Literal["time-by-region", "region-by-time"]
MatrixValues = Literal["correlation", "fisher-z"]
EdgeOrder = Literal["lower", "upper"]
AbideSubset = Literal["papers", "all", "quality-checked"]
Denoise = Literal["simple", "scrubbing", "compcor", "ica_aroma", "none"]
LabelPolicy = Literal["required", "optional"]
# "files" and "filters" do not apply to arrays. Commands that fit no model take no "views".
OptionGroup = Literal["cohort", "files", "views", "filters"]
Names = str | Sequence[str]
CellValues = str | float | Sequence[str | float]
FeatureTables: TypeAlias = "PathLike | pd.DataFrame | Sequence[PathLike | pd.DataFrame]"
CohortSources: TypeAlias = "PathLike | Mapping[str, Any] | Sequence[PathLike | Mapping[str, Any]]"
CodeDeclarations: TypeAlias = str | Sequence[str] | Mapping[str, str | Mapping[Any, object]]
CODE_LIST_PATTERN = re.compile(r"[^,:]+:[^:]*(,[^,:]+:[^:]*)*")


@dataclass(frozen=True)
class OptionSpec:
    """The documentation and command-line form of one read option.

    Attributes
    ----------
    summary : str
        The flag's help, and the start of the docstring entry.
    details : str
        The rest of the docstring entry.
    group : {"cohort", "files", "views", "filters"}
        Decides which functions and commands take the option.
    doc_type : str
        The type in the docstring.
    choices : tuple of str
        The valid values, which replace `doc_type` and `metavar`.
    metavar : str
        The flag's value in the help.
    flag_type : type or None
        The flag's type. A list is repeatable, a dict takes NAME=VALUE, and None has no flag.
    flag_name : str
        The flag's name, if it is not the option's name with hyphens.
    is_per_view : bool
        Whether the option takes one value for all views, or one for each.
    """

    summary: str
    details: str = ""
    _: KW_ONLY
    group: OptionGroup = "cohort"
    doc_type: str = "str, optional"
    choices: tuple[str, ...] = ()
    metavar: str = "NAME"
    flag_type: Any = str
    flag_name: str = ""
    is_per_view: bool = False


@dataclass(frozen=True)
class ReadOptions:
    """The options for reading a cohort."""

    participants: Annotated[
        "PathLike | pd.DataFrame | None",
        OptionSpec(
            "The table of participants.",
            "By default it is searched for beside and above the scans.",
            group="files",
            doc_type="path or DataFrame, optional",
            metavar="TABLE",
            flag_type=Path,
        ),
    ] = None
    cohort: Annotated[
        CohortSources,
        OptionSpec(
            "A further cohort with its own table, pooled as further sites.",
            "The other options apply to it too, except `participants`, `sheet` and `features`. To"
            " give it its own, pass a dict or a TOML file with the key data and those options.",
            group="files",
            doc_type="path, dict or sequence of them",
            metavar="DATA",
            flag_type=list[Path],
        ),
    ] = ()
    sheet: Annotated[
        str | None,
        OptionSpec("The workbook's sheet, or several separated by commas.", group="files"),
    ] = None
    subject_column: Annotated[
        str | None, OptionSpec("The column of IDs, if its name is not a conventional one.")
    ] = None
    label_column: Annotated[str | None, OptionSpec("The column of diagnoses or groups.")] = None
    site_column: Annotated[str | None, OptionSpec("The column of sites.")] = None
    family_column: Annotated[str | None, OptionSpec("The column of family IDs.")] = None
    confound: Annotated[
        Names,
        OptionSpec(
            "A further column to treat as a confound.",
            doc_type="str or sequence of str",
            metavar="COLUMN",
            flag_type=list[str],
        ),
    ] = ()
    describe: Annotated[
        Names,
        OptionSpec(
            "A further column to describe in the table of participant characteristics.",
            "No model or adjustment uses it.",
            doc_type="str or sequence of str",
            metavar="COLUMN",
            flag_type=list[str],
        ),
    ] = ()
    features: Annotated[
        FeatureTables,
        OptionSpec(
            "A table of brain measures, or a directory of them.",
            "Each is a further view. A participant who has no row is scored from their scans.",
            group="views",
            doc_type="path, DataFrame or sequence of them",
            metavar="TABLE_OR_DIR",
            flag_type=list[Path],
        ),
    ] = ()
    feature_columns: Annotated[
        Names,
        OptionSpec(
            "The columns of `features` that are brain measures.",
            "Give names or patterns such as 'lh_*'. By default, continuous columns that are not a"
            " function of the table of participants.",
            group="views",
            doc_type="str or sequence of str",
            metavar="PATTERN",
            flag_type=list[str],
        ),
    ] = ()
    predictor: Annotated[
        Names,
        OptionSpec(
            "A phenotype or column that the model may use, such as age.",
            group="views",
            doc_type="str or sequence of str",
            metavar="COLUMN",
            flag_type=list[str],
        ),
    ] = ()
    keep_incomplete: Annotated[
        bool,
        OptionSpec(
            "Keep participants who lack the scan of a view.",
            "They are scored from their other views.",
            group="views",
            doc_type="bool",
            flag_type=bool,
        ),
    ] = False
    positive: Annotated[
        CellValues | None,
        OptionSpec(
            "The labels of the positive class.",
            "Examples are 'ASD', '1,2' and [1, 2].",
            doc_type="str, number or sequence of them, optional",
            metavar="A,B",
        ),
    ] = None
    negative: Annotated[
        CellValues | None,
        OptionSpec(
            "The labels of the negative class.",
            doc_type="str, number or sequence of them, optional",
            metavar="C,D",
        ),
    ] = None
    classes: Annotated[
        CellValues | None,
        OptionSpec(
            "The labels of three classes or more.",
            doc_type="str or sequence, optional",
            metavar="A,B,C",
        ),
    ] = None
    class_names: Annotated[
        Names | None,
        OptionSpec(
            "Names for the classes, the negative first.",
            "An example is 'control,patient'. With `classes`, they follow its order.",
            doc_type="str or sequence of str, optional",
            metavar="NAME,NAME",
        ),
    ] = None
    target: Annotated[
        str | None,
        OptionSpec(
            "A numeric column or phenotype to predict, such as age.",
            "It is then not a confound.",
            metavar="COLUMN",
        ),
    ] = None
    phenotype_columns: Annotated[
        Mapping[str, str],
        OptionSpec(
            "The table's column for a phenotype, such as AgeYears for age.",
            "It is keyed by phenotype, as in ``{'age': 'AgeYears'}``.",
            doc_type="dict, optional",
            metavar="NAME=COLUMN",
            flag_type=dict,
            flag_name="phenotype-column",
        ),
    ] = field(default_factory=dict)
    codes: Annotated[
        CodeDeclarations,
        OptionSpec(
            "The meanings of a column's codes, such as sex=1:M,2:F.",
            "As a dict, that is ``{'sex': {1: 'M', 2: 'F'}}``.",
            doc_type="str, sequence of str or dict",
            metavar="COLUMN=CODE:MEANING,...",
            flag_type=list[str],
        ),
    ] = ()
    missing_value: Annotated[
        CellValues,
        OptionSpec(
            "A further code for a missing cell, such as -999.",
            "It applies to every column except that of the IDs.",
            doc_type="str, number or sequence of them",
            metavar="VALUE",
            flag_type=list[str],
        ),
    ] = ()
    name_pattern: Annotated[
        str | None,
        OptionSpec(
            "Where paths or IDs hold the subject, label or site, as in {label}/scan*_{subject}.",
            group="files",
            metavar="TEXT",
        ),
    ] = None
    glob: Annotated[
        tuple[str, ...],
        OptionSpec(
            "The files to read.",
            group="files",
            doc_type="str or sequence of str",
            metavar="PATTERN",
            flag_type=list[str],
            is_per_view=True,
        ),
    ] = ()
    atlas: Annotated[
        "tuple[PathLike, ...]",
        OptionSpec(
            "The scans' label image, for NIfTI files, brain maps and mapping to another atlas.",
            group="files",
            doc_type="path or sequence of paths",
            metavar="IMAGE",
            flag_type=list[str],
            is_per_view=True,
        ),
    ] = ()
    to_atlas: Annotated[
        "tuple[PathLike, ...]",
        OptionSpec(
            "Map the scans from their own atlas onto this label image.",
            "Each region is the mean of the parcels that it overlaps, weighted by volume. A region"
            " that they cover too little of is missing.",
            group="files",
            doc_type="path or sequence of paths",
            metavar="IMAGE",
            flag_type=list[str],
            is_per_view=True,
        ),
    ] = ()
    region_count: Annotated[
        tuple[int, ...],
        OptionSpec(
            "The expected number of regions.",
            group="files",
            doc_type="int or sequence of int",
            flag_type=None,
            is_per_view=True,
        ),
    ] = ()
    orientation: Annotated[
        Orientation | None,
        OptionSpec(
            "The axes of the time series.",
            "Needed only where the data are ambiguous.",
            choices=get_args(Orientation),
        ),
    ] = None
    columns: Annotated[
        str | None,
        OptionSpec(
            "The regions to keep, counted from 1, such as 1-90,109-116.",
            group="files",
            metavar="RANGES",
        ),
    ] = None
    variable: Annotated[
        str | None,
        OptionSpec("The array to read from .mat or .npz files that hold several.", group="files"),
    ] = None
    id_variable: Annotated[
        str | None,
        OptionSpec(
            "A stack's list of IDs, or none if its scans follow the table's rows.", group="files"
        ),
    ] = None
    edge_order: Annotated[
        EdgeOrder | None,
        OptionSpec(
            "The triangle that vectors of edges list row by row.",
            "Needed only where the data are ambiguous.",
            choices=get_args(EdgeOrder),
        ),
    ] = None
    matrix_values: Annotated[
        MatrixValues | None,
        OptionSpec(
            "The values in connectivity matrices.",
            "By default they are inferred from the diagonal and the range.",
            choices=get_args(MatrixValues),
        ),
    ] = None
    denoise: Annotated[
        Denoise | None,
        OptionSpec(
            "The strategy for NIfTI files with fMRIPrep's confounds.",
            "By default 'simple' for images with fMRIPrep's names, and 'none' for others.",
            group="files",
            choices=get_args(Denoise),
        ),
    ] = None
    abide_subset: Annotated[
        AbideSubset,
        OptionSpec(
            "The subset of ABIDE I.",
            "These are the 1035 participants with a FILE_ID, all who have a file, and nilearn's "
            "871.",
            group="files",
            choices=get_args(AbideSubset),
        ),
    ] = "papers"
    labels: Annotated[
        LabelPolicy,
        OptionSpec(
            "Whether participants need a label.",
            "With 'optional', no table is needed and participants without a label are kept.",
            choices=get_args(LabelPolicy),
            flag_type=None,
        ),
    ] = "required"
    max_fd: Annotated[
        float | None,
        OptionSpec(
            "Keep sessions whose mean framewise displacement is under this many millimetres.",
            group="filters",
            doc_type="float, optional",
            metavar="MM",
            flag_type=float,
        ),
    ] = None
    min_volumes: Annotated[
        int | None,
        OptionSpec(
            "Keep sessions with at least this many volumes.",
            group="filters",
            doc_type="int, optional",
            metavar="N",
            flag_type=int,
        ),
    ] = None
    max_missing: Annotated[
        float | None,
        OptionSpec(
            "Keep sessions that lack at most this fraction of the regions.",
            group="filters",
            doc_type="float, optional",
            metavar="FRACTION",
            flag_type=float,
        ),
    ] = None
    where: Annotated[
        Names,
        OptionSpec(
            "Keep the rows that meet a condition, with =, !=, <, <=, > or >=.",
            "Examples are 'age<18' and 'site=A,B'.",
            group="filters",
            doc_type="str or sequence of str",
            metavar="COLUMN=VALUE",
            flag_type=list[str],
        ),
    ] = ()
    # Set from a saved model: the values in each view's matrices, and its columns of `features`.
    trained_matrix_values: tuple[MatrixValues | None, ...] = ()
    trained_measures: frozenset[str] = frozenset()
    # Set for each of several pooled cohorts. Its age and sex must then be readable, and `codes`
    # that were given for all cohorts may not override those that its table declares.
    is_pooled: bool = False
    has_shared_codes: bool = False

    def __post_init__(self) -> None:
        for keyword, conflicts in {
            "target": ("label_column", "classes", "positive", "negative", "class_names"),
            "classes": ("positive", "negative"),
        }.items():
            provided = [name for name in (keyword, *conflicts) if getattr(self, name) is not None]
            if keyword in provided and len(provided) > 1:
                raise NeurositeError(
                    f"`{keyword}` and `{provided[1]}` name different outcomes. Give one."
                )

    @property
    def column_codes(self) -> dict[str, dict[str, str]]:
        """`codes`, as the meaning of each code (by `get_cell_key`) of each column."""
        from neurosite.cohort.cell_parsing import get_cell_key, normalize_text

        declarations: Iterable[tuple[str, str | Mapping[Any, object]]]
        if isinstance(self.codes, Mapping):
            declarations = self.codes.items()
        else:
            declarations = [text.partition("=")[::2] for text in _to_tuple(self.codes)]
        columns: dict[str, dict[str, str]] = {}
        for name, codes in declarations:
            if isinstance(codes, str):
                if not CODE_LIST_PATTERN.fullmatch(codes):
                    raise NeurositeError(
                        "`codes` takes COLUMN=CODE:MEANING,..., as in `codes='sex=1:M,2:F'`; "
                        f"got {f'{name}={codes}'.removesuffix('=')!r}."
                    )
                pairs = [pair.partition(":")[::2] for pair in re.split(r",(?=[^,:]+:)", codes)]
            else:
                pairs = [(str(c), "" if m is None else str(m)) for c, m in codes.items()]
            meanings = columns.setdefault(name.strip(), {})
            for code, meaning in ((get_cell_key(c), normalize_text(m)) for c, m in pairs):
                if meanings.setdefault(code, meaning) != meaning:
                    raise NeurositeError(f"`codes` gives {code} in {name!r} two meanings.")
        return columns

    @property
    def missing_values(self) -> tuple[str, ...]:
        import numpy as np

        return tuple(map(str, np.ravel(np.array(self.missing_value, object))))

    @property
    def feature_patterns(self) -> tuple[str, ...]:
        return _to_tuple(self.feature_columns)

    @property
    def conditions(self) -> tuple[str, ...]:
        return _to_tuple(self.where)

    @property
    def outcome_column(self) -> str | None:
        return self.target or self.label_column

    @property
    def confounds(self) -> tuple[str, ...]:
        return _to_tuple(self.confound)

    @property
    def described_columns(self) -> tuple[str, ...]:
        return _to_tuple(self.describe)

    @property
    def predictors(self) -> tuple[str, ...]:
        return _to_tuple(self.predictor)

    @property
    def feature_tables(self) -> "tuple[PathLike | pd.DataFrame, ...]":
        import pandas as pd

        if isinstance(self.features, str | os.PathLike | pd.DataFrame):
            return (self.features,)
        return tuple(self.features)

    @classmethod
    def from_keywords(cls, keywords: Mapping[str, Any], **overrides: Any) -> Self:
        """Build the options from `keywords` and `overrides`. None selects an option's default."""
        arguments = {**keywords, **overrides}
        return cls(**{name: value for name, value in arguments.items() if value is not None})


OPTION_SPECS: dict[str, OptionSpec] = {
    option.name: spec
    for option in fields(ReadOptions)
    for spec in get_args(option.type)
    if isinstance(spec, OptionSpec)
}


def _to_tuple(value: str | Sequence[str]) -> tuple[str, ...]:
    return (value,) if isinstance(value, str) else tuple(value)
