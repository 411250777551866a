"""Write a subject table and a table of measures in randomly combined forms."""

import json

import numpy as np
import pandas as pd

NUMBER_FORMS = {  # decimal mark, thousands separator
    ",": [(".", ""), (".", ","), (",", "")],
    "\t": [(".", ""), (".", ","), (",", ""), (",", "\u00a0"), (".", "'")],
    ";": [(".", ""), (",", ""), (",", "."), (",", " ")],
}


class TableForms:
    """Write the tables to the directory d, and record their expected values."""

    def __init__(self, seed):
        self.rng = rng = np.random.default_rng([seed, 1])
        self.delimiter = self.choose_value(list(NUMBER_FORMS))
        self.marks = self.choose_value(NUMBER_FORMS[self.delimiter])
        self.missing = self.choose_value(["", "n/a", "NaN", "-9999", "-999", "999999"])
        self.age_unit = self.choose_value(["year", "month", "suffix"])
        self.codes = self.choose_value([None, "sidecar", "option"])
        self.layout = self.choose_value(["wide", "wide", "long", "transposed"])
        self.encoding = (
            "utf-8" if "\u00a0" in self.marks else self.choose_value(["utf-8-sig", "cp1252"])
        )
        self.decimals = rng.choice([0, 1, 3], 2)
        self.options, self.sidecar = {"confound": "time"}, {}

    def choose_value(self, choices):
        return choices[self.rng.integers(len(choices))]

    def get_declarations(self):
        """Return the options that state what the files cannot."""
        is_code = self.missing in ("-999", "999999")
        return self.options | ({"missing_value": self.missing} if is_code else {})

    def format_numbers(self, values, decimals):
        marks = str.maketrans(dict(zip(".,", self.marks, strict=True)))
        texts = (f"{value:,.{decimals}f}".translate(marks) for value in values)
        return [self.missing if text == "nan" else text for text in texts]

    def save(self, table, path):
        table.to_csv(path, sep=self.delimiter, index=False, encoding=self.encoding)

    def write_subjects(self, labels):
        """Write participants.csv for `labels`, which has each subject's 0 or 1."""
        rng, count = self.rng, len(labels)
        self.subjects = expected = pd.DataFrame({"label": pd.Series(labels)})
        expected["age"] = rng.integers(16, 160, count) / 4
        expected["sex"] = rng.integers(2, size=count).astype(float)
        expected["time"] = rng.uniform(self.choose_value([600, 1000]), 1600, count).round(
            self.decimals[0]
        )
        expected.loc[expected.index[0], "time"] = np.nan
        ages = self.format_numbers(expected["age"], 2)
        if self.age_unit == "month":
            ages, self.sidecar["age"] = (
                self.format_numbers(expected["age"] * 12, 0),
                {"Units": "months"},
            )
        table = expected.assign(
            subject=expected.index,
            age=[f"{age} years" for age in ages] if self.age_unit == "suffix" else ages,
            sex=np.where(expected["sex"], "M", "F"),
            time=self.format_numbers(expected["time"], self.decimals[0]),
            comment=rng.choice(["", "moved; rescanned", "caf\u00e9, 2 cups"], count),
        )
        if self.codes:
            table = table.assign(label=1 - expected["label"], sex=2 - expected["sex"].astype(int))
            codes = {"label": {"0": "patient", "1": "control"}, "sex": {"1": "male", "2": "female"}}
            if self.codes == "sidecar":
                self.sidecar |= {name: {"Levels": levels} for name, levels in codes.items()}
            else:
                self.options["codes"] = codes
        self.save(
            table[rng.permutation(table.columns)].sample(frac=1, random_state=0),
            "d/participants.csv",
        )
        with open("d/participants.json", "w") as file:
            json.dump(self.sidecar, file)

    def write_measures(self):
        """Write measures.csv, with two columns that recode the subject table."""
        rng, index = self.rng, self.subjects.index.rename("subject")
        thickness = pd.DataFrame(rng.normal(2.5, 0.3, (len(index), 4)).round(3), index)
        volumes = rng.normal(self.choose_value([1000, 7000]), 200, len(index)).round(
            self.decimals[1]
        )
        self.measures = thickness.add_prefix("region").assign(volume=volumes)
        self.measures.iloc[1, 1] = np.nan
        table = self.measures.apply(self.format_numbers, decimals=3).assign(
            volume=self.format_numbers(volumes, self.decimals[1]),
            stratum=self.subjects["age"].rank(pct=True).mul(3).astype(int),
            score=self.format_numbers(np.log(self.subjects["age"]), 3),
        )
        if self.layout == "long":
            table = table.reset_index().melt("subject", var_name="measure").set_index("subject")
        self.save((table.T if self.layout == "transposed" else table).reset_index(), "measures.csv")
        self.options["features"] = "measures.csv"

    def check(self, cohort):
        expected = self.subjects.loc[cohort.subjects]
        np.testing.assert_allclose(cohort.people[expected.columns], expected)
        for table in cohort.tables.values():
            assert sorted(table) == sorted(self.measures)
            expected = self.measures.loc[cohort.subjects, table.columns]
            np.testing.assert_allclose(table, expected)
