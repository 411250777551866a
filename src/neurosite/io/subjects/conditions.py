"""Parse and evaluate the conditions of `where`, such as age<18."""

import operator
import re
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from neurosite.cohort.cell_parsing import UNITS_PER_YEAR, parse_numbers
from neurosite.cohort.criteria import Criterion
from neurosite.cohort.subject_table import ColumnSpec, ParsedColumn, SubjectTable
from neurosite.io.column_names import VISIT_COLUMNS, get_column_key
from neurosite.io.subjects.codebook import find_unit_in_name
from neurosite.io.subjects.phenotypes import SEX_VALUES, find_phenotype_name
from neurosite.io.subjects.visits import get_visit_key
from neurosite.support.errors import NeurositeError, format_list

CONDITION_PATTERN = re.compile(r"\s*(.+?)\s*(<=|>=|!=|==|=|<|>)\s*(.+?)\s*")
ORDER_OPERATORS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


@dataclass(frozen=True)
class Condition:
    text: str
    name: str
    comparison: str
    value: str

    @classmethod
    def parse(cls, text: str) -> Self:
        if not (parts := CONDITION_PATTERN.fullmatch(text)):
            raise NeurositeError(
                f"`where` takes COLUMN=VALUE, or <, <=, >, >= or != in place of =; got {text!r}."
            )
        return cls(text, *parts.groups())

    @property
    def is_visit_filter(self) -> bool:
        return get_column_key(self.name) in map(get_column_key, VISIT_COLUMNS)

    @property
    def values(self) -> list[str]:
        return [choice.strip() for choice in self.value.split(",")]

    @property
    def phenotype(self) -> str | None:
        """The phenotype whose parsed values are compared. Sex may also be compared by its codes."""
        name = find_phenotype_name(self.name)
        is_coded = name == "sex" and not all(
            value.casefold() in SEX_VALUES for value in self.values
        )
        return None if is_coded else name

    @property
    def criterion(self) -> Criterion:
        """Its record, with the reasons for a value that fails it and for a missing value."""
        return Criterion("where", self.text, (f"not {self.text}", f"{self.name} unknown"))

    def find_column(self, table: SubjectTable, derived: pd.DataFrame) -> ParsedColumn | None:
        """Return the table's column of exactly this name, else a derived one, else any case."""
        if self.phenotype == "sex":
            column = ParsedColumn.from_series(derived["sex"])
            sexes = {word: f"{value:g}" for word, value in SEX_VALUES.items()}
            return replace(column, aliases=sexes)
        names = [self.name] if self.name in table.cells else []
        for name in () if names else derived:
            if name.casefold() == self.name.casefold():
                return ParsedColumn.from_series(derived[name])
        names += [name for name in table.cells if name.casefold() == self.name.casefold()]
        if not names:
            return None
        column = table.get_column(names[0])
        unit = table.codebook.columns.get(column.name, ColumnSpec()).time_unit
        if unit and unit == find_unit_in_name(column.name):  # as in age_months>216
            return replace(column, numbers=np.round(column.numbers * UNITS_PER_YEAR[unit], 9))
        return column

    def list_failures(self, column: ParsedColumn) -> list[str]:
        """Return, for each row, why it does not meet the condition, or ""."""
        categories, choices = column.get_categories(), self.values
        is_observed = np.array(categories) != ""
        if self.is_visit_filter:  # ses-01, 1 and Visit 1 are one visit
            choices = [get_visit_key(text) if text[:1].isalpha() else text for text in choices]
            if column.non_numeric_cells:
                keys = ParsedColumn.from_series(
                    pd.Series(map(get_visit_key, categories), name=column.name)
                )
                aliases = {key: get_visit_key(text) for key, text in column.aliases.items()}
                column, choices = replace(keys, aliases=aliases), [*map(get_visit_key, choices)]

        if self.comparison in ORDER_OPERATORS:
            text = choices[0] if self.is_visit_filter else self.value
            limits, ambiguous = parse_numbers([text])
            if not limits or ambiguous:
                raise NeurositeError(
                    f"`where={self.text!r}`: {self.value!r} is not a number such as 1000 or 1.5."
                )
            numbers = column.get_numbers(f"`where={self.text!r}`")
            is_met = ORDER_OPERATORS[self.comparison](numbers, limits[text])
        else:
            requested_categories = set(
                map(column.find_category, [self.value, *choices, *self.values])
            )
            is_met = np.array(
                [text in requested_categories for text in column.categories], dtype=bool
            )
            is_met |= np.isin(column.numbers, list(parse_numbers(choices)[0].values()))
            has_numbers = not np.isnan(column.numbers).all() and not column.is_coded
            if len(is_met) and not is_met.any() and (self.comparison != "!=" or not has_numbers):
                raise NeurositeError(
                    f"`where={self.text!r}`: no participant has that value. {self.name} holds "
                    f"{format_list(sorted(set(categories) - {''}), 20) or 'none'}."
                )
            is_met = ~is_met if self.comparison == "!=" else is_met
        failure_reason, missing_reason = self.criterion.reasons
        return np.where(is_observed, np.where(is_met, "", failure_reason), missing_reason).tolist()
