"""Read each subject's site, family, label, phenotypes and confounds from the table."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from neurosite.cohort.cohort import DEFAULT_SITE
from neurosite.cohort.covariates import COVARIATES, PHENOTYPES
from neurosite.cohort.subject_table import SubjectTable
from neurosite.io.column_names import (
    FAMILY_COLUMNS,
    LABEL_COLUMNS,
    SITE_COLUMNS,
    VISIT_COLUMNS,
    get_column_key,
    infer_covariate_kind,
)
from neurosite.io.evidence import ReadLog
from neurosite.io.formats.tables import find_column, match_columns
from neurosite.io.options import ReadOptions
from neurosite.io.pipelines import abide
from neurosite.io.subjects.codebook import build_codebook
from neurosite.io.subjects.conditions import Condition
from neurosite.io.subjects.families import format_cross_site_notes, remove_placeholders
from neurosite.io.subjects.label_coding import LabelCoding, resolve_label_coding
from neurosite.io.subjects.phenotypes import (
    find_phenotype_columns,
    find_phenotype_name,
    read_phenotype,
)
from neurosite.io.subjects.reserved_columns import escape_column_name
from neurosite.io.subjects.table import RawSubjectTable
from neurosite.support.arrays import Floats
from neurosite.support.errors import NeurositeError, format_list

UNKNOWN_SITE = "unknown"
MAX_CATEGORY_COUNT = 50
IQ_PHENOTYPES = ("fiq", "viq", "piq")  # full-scale IQ is computed from the others


@dataclass(frozen=True)
class SubjectRows:
    """Each subject's rows of the table: none, one, or one for each visit."""

    subjects: list[str]
    rows: list[list[int]]
    source: str

    def get_constant_values(self, values: Sequence[str], column: str) -> list[str]:
        distinct_values = [sorted({values[row] for row in rows} - {""}) for rows in self.rows]
        for subject, distinct in zip(self.subjects, distinct_values, strict=True):
            if len(distinct) > 1:
                raise NeurositeError(
                    f"{self.source} has several rows for {subject}, whose {column!r} differs: "
                    f"{format_list(distinct)}. Choose one visit with `where`, or give different "
                    "participants different IDs."
                )
        return [distinct[0] if distinct else "" for distinct in distinct_values]

    def check_constant(self, numbers: Floats, column: str) -> None:
        """Raise if a subject's visits have different `numbers`."""
        self.get_constant_values(
            ["" if np.isnan(value) else f"{value:.10g}" for value in numbers], column
        )

    def average_visits(self, numbers: pd.DataFrame) -> pd.DataFrame:
        subject_indices = np.array(
            [index for index, rows in enumerate(self.rows) for _ in rows], dtype=int
        )
        subject_rows = numbers.iloc[[row for rows in self.rows for row in rows]]
        return subject_rows.groupby(subject_indices).mean().reindex(range(len(self.rows)))

    def select_display_rows(self, table: pd.DataFrame) -> pd.DataFrame:
        """Return one row for each subject, independent of the order of the rows."""
        display_rows = [
            min(rows, key=lambda row: table.iloc[row].tolist())
            if len(rows) > 1
            else next(iter(rows), -1)
            for rows in self.rows
        ]
        return table.reindex(display_rows, fill_value="").reset_index(drop=True)


class SubjectTableReader:
    """Assign roles to the table's columns, and read them for the retained subjects."""

    def __init__(
        self, participants: RawSubjectTable, options: ReadOptions, read_log: ReadLog
    ) -> None:
        self._raw_table, self._options, self._read_log = participants, options, read_log
        self._table, self._source = participants.table, participants.source
        columns = find_phenotype_columns(
            participants, options.phenotype_columns, is_pooled=options.is_pooled
        )
        self._roles = {participants.id_column: "subject"} | {c: name for name, c in columns.items()}
        self._secondary_roles = dict.fromkeys(match_columns(self._table, VISIT_COLUMNS), "visit")
        read_log.record_decision(
            "ID column", repr(participants.id_column), self._format_evidence("subject_column")
        )
        self._site_column = self._find_role_column("site", SITE_COLUMNS)
        self.leaking_phenotypes: tuple[str, ...] = ()  # those that determine the target
        if columns:
            descriptions = (f"{name} is {column!r}" for name, column in columns.items())
            read_log.record_decision(
                "Phenotypes", format_list(descriptions), self._format_evidence("phenotype_columns")
            )
        codebook = build_codebook(participants, columns, options, read_log)
        self.table = SubjectTable(self._table, self._source, codebook)

        conditions = list(map(Condition.parse, options.conditions))
        filters = match_columns(self._table, [condition.name for condition in conditions])
        self._secondary_roles = dict.fromkeys(filters, "filter") | self._secondary_roles
        requested = {*options.phenotype_columns, *(condition.phenotype for condition in conditions)}
        requested.add("mean_fd" if options.max_fd is not None else None)
        requested.update(["age", "sex"] if options.is_pooled else [])
        variables = (options.target, *options.confounds, *options.predictors)
        variables += options.described_columns
        requested.update(map(find_phenotype_name, filter(None, variables)))
        self._phenotypes = pd.DataFrame(np.nan, range(len(self._table)), PHENOTYPES)
        for name, column in columns.items():
            self._phenotypes[name] = read_phenotype(
                name, self.table.get_column(column), read_log, is_requested=name in requested
            )

    def _format_evidence(self, keyword: str) -> str:
        return (
            f"`{keyword}` says so" if getattr(self._options, keyword) else "the name is a usual one"
        )

    def _find_role_column(self, role: str, default_names: Sequence[str]) -> str | None:
        keyword = f"{role}_column"
        requested = getattr(self._options, keyword)
        if requested is None and role in self._raw_table.inferred_columns:
            column: str | None = self._raw_table.inferred_columns[role]
        elif column := find_column(self._table, self._source, keyword, requested, default_names):
            candidates = match_columns(self._table, default_names)
            if (
                role == "label"
                and len(candidates) > 1
                and not (requested or self._raw_table.abide_evidence)
            ):
                return None
            self._read_log.record_decision(
                f"{role.capitalize()} column", repr(column), self._format_evidence(keyword)
            )
        if column:
            self._roles[column] = role
        return column

    @cached_property
    def _sites(self) -> list[str]:
        if self._site_column is None:
            return [DEFAULT_SITE] * len(self._table)
        sites = self.table.get_column(self._site_column).get_categories()
        is_abide = self._raw_table.abide_evidence and get_column_key(self._site_column) == "siteid"
        return [abide.get_institution(site) for site in sites] if is_abide else sites

    def build_derived_columns(self) -> pd.DataFrame:
        """Return each row's ID, site and phenotypes, under the names of `Cohort.people`."""
        return self._phenotypes.assign(subject=self._raw_table.ids, site=self._sites)

    def build_subject_frame(self, subject_rows: SubjectRows) -> pd.DataFrame:
        notes, source = self._read_log.notes, self._source
        sites = [DEFAULT_SITE] * len(subject_rows.rows)
        if self._site_column:
            sites = subject_rows.get_constant_values(self._sites, self._site_column)
        else:
            notes.append(f"{source} has no site column (`site_column`), so all share one site.")
        if "" in sites:
            notes.append(
                f"{sites.count('')} participants have no site, and share {UNKNOWN_SITE!r}."
            )
        subject_frame = pd.DataFrame(
            {"subject": subject_rows.subjects, "site": [s or UNKNOWN_SITE for s in sites]}
        )
        subject_frame[list(PHENOTYPES)] = subject_rows.average_visits(self._phenotypes)
        if repeated_subjects := [
            s
            for s, rows in zip(subject_rows.subjects, subject_rows.rows, strict=True)
            if len(rows) > 1
        ]:
            notes.append(
                f"{source} has several rows for {format_list(repeated_subjects)}; covariates are "
                "averaged."
            )
        if column := self._find_role_column("family", FAMILY_COLUMNS):
            ids = subject_rows.get_constant_values(
                self.table.get_column(column).get_categories(), column
            )
            is_named = self._options.family_column is not None
            subject_frame["family"] = ids = remove_placeholders(
                ids, column, notes, is_named=is_named
            )
            notes += format_cross_site_notes(ids, sites, column)
        return subject_frame

    def read_labels(self, subject_rows: SubjectRows) -> tuple[LabelCoding, list[str]]:
        """Return the label coding, and each subject's value of the label column."""
        options = self._options
        try:
            column = self._find_role_column("label", LABEL_COLUMNS)
            if column is None:
                choices = match_columns(self._table, LABEL_COLUMNS) or self._table.columns
                raise NeurositeError(
                    f"Cannot tell which column of {self._source} holds the label. "
                    f"Give `label_column` one of: {format_list(choices, 30)}."
                )
            labels = self.table.get_column(column)
            values = subject_rows.get_constant_values(labels.get_categories(), column)
            is_partial = options.labels == "optional" and len(set(values) - {""}) < 2
            coding = resolve_label_coding(
                labels.categories if is_partial else values, labels, options
            )
        except NeurositeError as error:
            label_options = (
                options.label_column,
                options.positive,
                options.negative,
                options.classes,
            )
            if options.labels == "required" or any(
                requested is not None for requested in label_options
            ):
                raise
            self._read_log.notes.append(f"No labels were read. {error}")
            return LabelCoding(), [""] * len(subject_rows.rows)
        if len(coding.names) == 2:
            answer = ", against ".join(reversed(coding.names))
            self._read_log.record_decision("Positive class", answer, coding.evidence)
        return coding, values

    def add_target_column(self, subject_rows: SubjectRows, subject_frame: pd.DataFrame) -> str:
        """Insert `target` into `subject_frame` as the label, and return its column name."""
        column, name = self._resolve_column("target", str(self._options.target))
        if name in ("site", "family", "sex") or column == self._raw_table.id_column:
            raise NeurositeError(
                f"Column {column!r} holds no measurement, so it is no `target`. "
                "For groups, give it as `label_column`."
            )
        numbers = self.table.get_column(column).get_numbers("a `target`")
        subject_rows.check_constant(numbers, column)
        values = subject_rows.average_visits(pd.DataFrame({name: numbers}))[name]
        if name in PHENOTYPES:
            self.leaking_phenotypes = IQ_PHENOTYPES if name in IQ_PHENOTYPES else (name,)
        if self._options.labels == "required" and values.nunique() < 3:
            raise NeurositeError(
                f"Column {column!r} of {self._source} has {values.nunique()} different numbers for "
                "the participants with scans, and a `target` needs three or more. For two groups, "
                "give it as `label_column`."
            )
        subject_frame.insert(2, "label", values)
        self._roles[column] = "label"
        self._read_log.record_decision("Outcome", f"the numbers in {column!r}", "`target` says so")
        return column

    def _resolve_column(self, keyword: str, requested: str) -> tuple[str, str]:
        """Return a column's name in the table and in `Cohort.people`; `requested` may be either."""
        standard_name = "site" if requested.casefold() == "site" else find_phenotype_name(requested)
        if standard_name and not match_columns(self._table, [requested]):
            column = next(
                (column for column, name in self._roles.items() if name == standard_name), None
            )
            # Motion may yet come from the pipeline's files.
            if column or keyword in ("confound", "describe"):
                return column or standard_name, standard_name
        column = str(find_column(self._table, self._source, keyword, requested, ()))
        return column, self._roles.get(column) or escape_column_name(column)

    def add_confounds(
        self, subject_rows: SubjectRows, subject_frame: pd.DataFrame
    ) -> tuple[str, ...]:
        names = self._add_covariates(
            "confound", self._options.confounds, subject_rows, subject_frame
        )
        return tuple(name for name in names if name != "site")

    def add_predictors(
        self, subject_rows: SubjectRows, subject_frame: pd.DataFrame
    ) -> tuple[str, ...]:
        names = self._add_covariates(
            "predictor", self._options.predictors, subject_rows, subject_frame
        )
        for name in names:
            if name in ("site", "family"):
                raise NeurositeError(
                    f"The {name} is no `predictor`: a model must hold for a new {name}."
                )
            self._check_category_count(subject_frame[name], "a `predictor`")
        return names

    def add_described_columns(
        self, subject_rows: SubjectRows, subject_frame: pd.DataFrame
    ) -> tuple[str, ...]:
        requested = self._options.described_columns
        names = self._add_covariates("describe", requested, subject_rows, subject_frame)
        names = tuple(name for name in names if name != "site")
        for name in names:
            self._check_category_count(subject_frame[name], "`describe`")
        return names

    def _check_category_count(self, values: pd.Series, usage: str) -> None:
        if values.dtype.kind != "f" and values.nunique() > MAX_CATEGORY_COUNT:
            raise NeurositeError(
                f"Column {values.name!r} of {self._source} has over {MAX_CATEGORY_COUNT} different "
                f"words, which is too many for {usage}."
            )

    def _add_covariates(
        self,
        keyword: str,
        columns: Sequence[str],
        subject_rows: SubjectRows,
        subject_frame: pd.DataFrame,
    ) -> tuple[str, ...]:
        """Add `columns` to `subject_frame`, and return their names there."""
        names = []
        for requested in columns:
            column, name = self._resolve_column(keyword, requested)
            if name in self.leaking_phenotypes:
                raise NeurositeError(
                    f"{requested!r} gives the `target` away, so it is no `{keyword}`."
                )
            if name == "label" or column == self._raw_table.id_column:
                content = "labels" if name == "label" else "IDs"
                raise NeurositeError(
                    f"Column {column!r} holds the {content}, so it is no `{keyword}`."
                )
            if name not in subject_frame:
                subject_frame[name] = self._read_covariate(column, keyword, subject_rows)
                self._secondary_roles[column] = keyword
            names.append(name)
        return tuple(dict.fromkeys(names))

    def _read_covariate(
        self, name: str, keyword: str, subject_rows: SubjectRows
    ) -> pd.Series | list[str]:
        """Return each subject's number or category. A few words among numbers are an error."""
        column = self.table.get_column(name)
        number_count = len(np.unique(column.numbers[~np.isnan(column.numbers)]))
        if column.is_coded or (
            column.non_numeric_cells and number_count <= max(4, len(column.non_numeric_cells))
        ):
            return subject_rows.get_constant_values(column.get_categories(), name)
        return subject_rows.average_visits(
            pd.DataFrame({name: column.get_numbers(f"a `{keyword}`")})
        )[name]

    def check_requested(
        self, subject_frame: pd.DataFrame, keyword: str, names: Sequence[str]
    ) -> None:
        """Raise if one of `names` is missing for all subjects. Prediction needs no predictor."""
        is_optional = keyword == "predictor" and self._options.labels == "optional"
        for name in () if is_optional else names:
            if len(subject_frame) and subject_frame[name].replace("", None).isna().all():
                raise NeurositeError(
                    f"`{keyword}={name!r}` is missing for all {len(subject_frame)} subjects of "
                    f"{self._source}. If another column holds it, name that column."
                )

    def record_roles(self, subject_frame: pd.DataFrame) -> None:
        """Record each column's role, and name unused columns that may hold an absent phenotype."""
        roles = (
            dict.fromkeys(self._table.columns.tolist(), "unused")
            | self._secondary_roles
            | self._roles
        )
        self._read_log.record_columns(self._source, roles)
        unused = [column for column, role in roles.items() if role == "unused"]
        for name, covariate in COVARIATES.items():
            is_absent = name not in (*self._roles.values(), *self.leaking_phenotypes)
            if is_absent and subject_frame[name].isna().all():
                columns = [c for c in unused if infer_covariate_kind(c) == covariate.display_name]
                if columns:
                    self._read_log.notes.append(
                        f"{format_list(map(repr, columns), 4)} in {self._source} may hold "
                        f"{covariate.display_name}, but no column is read as that. To use one, "
                        f"give `phenotype_columns={{{name!r}: {columns[0]!r}}}`."
                    )
