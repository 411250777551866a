"""A cohort in randomly combined formats is either read correctly or refused.

NEUROSITE_FORMS sets the number of cohorts.
"""

import os
import shutil
from collections import Counter
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.io import savemat
from scipy.signal import lfilter
from testing.cases import parse_suggestions, prepare_path, to_fisher_z
from testing.table_forms import TableForms

from neurosite.io.options import ReadOptions
from neurosite.io.reading import read_cohort
from neurosite.support.errors import NeurositeError

ID_FORMS = [
    "{n}",
    "{n:02}",
    "{n:03}",
    "sub-{n:02}",
    "P{n}",
    "{big}",
    "S{site}-{n:04}",
    "{n}_S_{big}",
]
FILE_FORMS = [
    "{id}", "{id}_ts", "{id}/rest", "site{site}/{id}", "{date}_{id}", "{id}_{day}",
    "{id}_aal{stray}", "scan{counter:03}_{id}", "{id}_{counter}", "{age}y_{id}", "{id}_run-1",
    "{site}/{id}/{date}/signals", "scan{counter}_sub{bare}",
]  # fmt: skip
REGION_FORMS = [None, None, "{n}", "{n0}", "V{n}", "ROI_{n}", "Area_{letters}", "{code}", "x{n}"]
TIME_FORMS = [None, None, None, "{n}", "{n0}", "V{n}", "t{n0}", "timepoint_{n}", "{seconds}"]


class RandomCohort:
    """Write a cohort to the directory d, and record its expected values."""

    def __init__(self, seed):
        self.rng = rng = np.random.default_rng(seed)
        self.subject_count, self.regions = (
            self.choose_value([6, 8, 12]),
            self.choose_value([5, 8, 12, 24, 40]),
        )
        self.volumes, self.length_range = (
            self.choose_value([24, 40, 60]),
            self.choose_value([0, 0, 1, 4, 30]),
        )
        self.smoothness, self.scale = (
            self.choose_value([0, 0.8]),
            self.choose_value([1, 1, 1e-6, 1e4]),
        )
        self.baseline = self.choose_value([0, 0, 1000]) * rng.uniform(1, 2, self.regions)
        self.loadings = rng.normal(size=(2, self.regions)) / 2
        self.content = self.choose_value(["series"] * 5 + ["matrix", "matrix", "vector"])
        self.values, self.diagonal = (
            self.choose_value(["r", "z"]),
            self.choose_value([0, 1, np.nan, np.inf]),
        )
        self.triangle = self.choose_value([(np.triu_indices, 1), (np.tril_indices, -1)])
        self.extension = self.choose_value(["csv", "csv", "tsv", "txt", "csv.gz", "npy", "mat"])
        self.transposed, self.missing = (
            self.choose_value([False, True]),
            self.choose_value([None, None, "nan", "dropped"]),
        )
        self.region_form, self.time_form = (
            self.choose_value(REGION_FORMS),
            self.choose_value(TIME_FORMS),
        )
        self.time_column, self.index = (
            self.choose_value([None] * 3 + ["first", "last"]),
            self.choose_value([False, True]),
        )
        self.id_form, self.file_form = self.choose_value(ID_FORMS), self.choose_value(FILE_FORMS)
        # Fisher z with no value beyond 1 can equal valid correlations. Real scans have some.
        self.coupling = 3 if self.values == "z" else self.choose_value([0, 3])
        self.expected, self.labels, self.tables = {}, {}, TableForms(seed)

    def choose_value(self, choices):
        return choices[self.rng.integers(len(choices))]

    def write(self):
        rng, counters = self.rng, self.rng.permutation(self.subject_count) + 1
        has_row, atlas_number = rng.random(self.subject_count) > 0.1, rng.integers(1, 13)
        for n in range(1, self.subject_count + 1):
            site = n % 3 + 1
            subject = self.id_form.format(n=n, big=50000 + 7 * n, site=site)
            date = pd.Timestamp("2019-01-01") + pd.Timedelta(days=int(rng.integers(700)))
            name = self.file_form.format(
                id=subject, bare=subject.removeprefix("sub-"), site=site, stray=atlas_number,
                date=f"{date:%Y-%m-%d}", day=f"{date:%Y%m%d}", counter=counters[n - 1],
                age=rng.integers(6, 30),
            )  # fmt: skip
            expected = self.write_scan(prepare_path(f"d/{name}.{self.extension}"))
            if has_row[n - 1] or n < 3:
                self.expected[subject], self.labels[subject] = expected, n % 2
        self.tables.write_subjects(self.labels)

    def write_scan(self, path):
        rng, volumes = self.rng, self.volumes + self.rng.integers(self.length_range + 1)
        series = (
            rng.normal(size=(volumes, self.regions)) + rng.normal(size=(volumes, 2)) @ self.loadings
        )
        series[:, 1] += self.coupling * series[:, 0]
        series = lfilter([1], [1, -self.smoothness], series, axis=0)
        expected, is_retained = np.corrcoef(series.T), np.ones(self.regions, bool)
        if self.missing and rng.random() < 0.3:
            is_retained[rng.integers(2, self.regions, self.choose_value([1, 1, 2]))] = False
        expected[~is_retained], expected[:, ~is_retained], series[:, ~is_retained] = (
            np.nan,
            np.nan,
            np.nan,
        )
        regions = make_labels(self.region_form, self.regions)
        if self.content == "series":
            frame = pd.DataFrame(
                (series + self.baseline) * self.scale, make_labels(self.time_form, volumes), regions
            )
        else:
            values = to_fisher_z(expected, self.diagonal) if self.values == "z" else expected.copy()
            if self.values == "r" and self.diagonal != np.inf:
                np.fill_diagonal(values, self.diagonal)
            frame = pd.DataFrame(values, regions, regions)
        if self.missing == "dropped":
            frame = frame.loc[is_retained if self.content != "series" else slice(None), is_retained]
            # Names that only number the regions are renumbered.
            if self.region_form not in ("Area_{letters}", "{code}"):
                frame.columns = make_labels(self.region_form, is_retained.sum()) or range(
                    is_retained.sum()
                )
                frame.index = frame.index if self.content == "series" else frame.columns
        self.save(frame, path)
        return expected

    def save(self, frame, path):
        axis_forms = [
            self.time_form if self.content == "series" else self.region_form,
            self.region_form,
        ]
        if self.content == "vector":
            indices, k = self.triangle
            frame, axis_forms = pd.DataFrame(frame.to_numpy()[indices(len(frame), k)]), [None, None]
        elif self.content == "series" and self.time_column:
            index_of_time = 0 if self.time_column == "first" else frame.shape[1]
            frame.insert(index_of_time, "seconds", 0.8 * np.arange(len(frame)))
        if self.transposed:
            frame, axis_forms = frame.T, axis_forms[::-1]
        if self.extension == "npy":
            np.save(path, frame.to_numpy())
        elif self.extension == "mat":
            savemat(path, {"x": frame.to_numpy(), "tr": 0.8})
        else:
            separator = {"tsv": "\t", "txt": " "}.get(self.extension, ",")
            index = bool(axis_forms[0]) or (
                self.index and self.content != "vector" and not self.time_column
            )
            frame.to_csv(
                path,
                sep=separator,
                na_rep="nan",
                header=bool(axis_forms[1]),
                index=index,
                float_format="%.9g",
            )

    def read(self, **options):
        return read_cohort("d", ReadOptions(**self.tables.get_declarations(), **options))

    def check(self, cohort):
        self.tables.check(cohort)
        view = cohort.views[0]
        runs = [scan.read() for scan in view.scans]  # any of which may be refused
        assert sorted(cohort.subjects) == sorted(self.expected)
        matrices = np.array(list(self.expected.values()))
        # A region that no subject has may be absent.
        region_indices = np.arange(self.regions)
        if len(view.regions) < self.regions:
            region_indices = np.flatnonzero(~np.isnan(matrices[:, 0]).all(axis=0))
        names = make_labels(self.region_form, self.regions)
        if self.region_form in ("Area_{letters}", "{code}") and set(view.regions) <= set(names):
            region_indices = [names.index(region) for region in view.regions]
        for subject, label, (run,) in zip(cohort.subjects, cohort.labels, runs, strict=True):
            actual = np.corrcoef(run.T) if view.kind == "series" else run
            np.testing.assert_allclose(
                actual, self.expected[subject][np.ix_(region_indices, region_indices)], atol=2e-3
            )
            assert label == self.labels[subject]


def make_labels(form, count):
    return form and [
        form.format(
            n=n + 1,
            n0=n,
            letters=chr(97 + n % 26) * (1 + n // 26),
            code=2001 + n // 2 * 100 + n % 2,
            seconds=f"{0.8 * n:.1f}",
        )
        for n in range(count)
    ]


def read_random_cohort(seed):
    shutil.rmtree("d", ignore_errors=True)
    forms = RandomCohort(seed)
    forms.write()
    try:
        forms.check(forms.read())
    except NeurositeError as error:
        for suggestion in parse_suggestions(error):
            if "glob" in suggestion:
                raise AssertionError("there is only one kind of scan") from error
        # The suggested option, with its true value, must not lead to a wrong result either.
        orientation_option = {
            "orientation": "region-by-time" if forms.transposed else "time-by-region"
        }
        if orientation_option not in parse_suggestions(error) or forms.content != "series":
            return "refused"
        try:
            forms.check(forms.read(**orientation_option))
        except NeurositeError:
            return "refused"
        return "read once the orientation is given"
    return "read"


@pytest.mark.slow
def test_read_cohort_is_correct_or_refuses(empty_directory):
    outcomes = Counter()
    for seed in range(int(os.environ.get("NEUROSITE_FORMS", 120))):
        try:
            outcomes[read_random_cohort(seed)] += 1
        except AssertionError as error:
            error.add_note(f"seed {seed}")
            raise
    print(dict(outcomes))
    assert outcomes["read"] > outcomes.total() / 2


def read_random_tables(seed):
    """Read tables without scans, which is fast. An undeclared code must be refused."""
    prepare_path("d/participants.csv")
    forms = TableForms(seed)
    forms.write_subjects({f"P{index}": index % 2 for index in range(forms.choose_value([16, 30]))})
    forms.write_measures()
    options = ReadOptions(participants="d/participants.csv", **forms.get_declarations())
    try:
        cohort = read_cohort((), options)
    except NeurositeError as error:
        if "whose mark could be" in str(error):
            return "ambiguous"
        raise
    assert len(cohort) == len(forms.subjects)
    forms.check(cohort)
    if options.missing_value:
        with pytest.raises(NeurositeError, match="`missing_value"):
            read_cohort((), replace(options, missing_value=()))
    return "read"


def test_read_tables_is_correct_or_refuses(empty_directory):
    outcomes = Counter()
    for seed in range(int(os.environ.get("NEUROSITE_FORMS", 20))):
        try:
            outcomes[read_random_tables(seed)] += 1
        except (AssertionError, NeurositeError) as error:
            error.add_note(f"seed {seed}")
            raise
    print(dict(outcomes))
    assert outcomes["read"] > 0.8 * outcomes.total()
