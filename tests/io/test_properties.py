"""Any input gives a cohort or a NeurositeError, and no subject is dropped silently."""

import csv
import io
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings, strategies as st
from testing.writers import MATRIX_FORMATS, SERIES_FORMATS, make_study, read_all

from neurosite.io.arrays import cohort_from_arrays
from neurosite.io.formats.tables import read_table
from neurosite.io.formats.text import parse_text
from neurosite.io.reading import read_cohort
from neurosite.support.errors import NeurositeError

STUDY = make_study(subject_count=4, volume_count=8)
PIECES = [*'\t,; \n\r"#|-.019e', "nan", "inf", "n/a", "1.5", "id", "group", "é", "\0", "\n0,1,2\n"]
random_text = st.lists(st.sampled_from(PIECES), max_size=40).map("".join).map(str.encode)


def make_settings(examples):
    return settings(derandomize=True, database=None, deadline=None, max_examples=examples)


@contextmanager
def make_temporary_directory():
    with tempfile.TemporaryDirectory() as directory:
        yield Path(directory)


@make_settings(200)
@given(random_text | st.binary(max_size=40))
def test_parse_text_with_random_bytes(content):
    with suppress(NeurositeError):
        assert len(parse_text(content, "scan").values) <= len(content.splitlines())


@make_settings(80)
@given(
    st.integers(1, 6),
    st.integers(3, 6),
    st.sampled_from("\t,; "),
    st.sampled_from(["%.17g", "%25.17e"]),
    st.sampled_from(["\n", "\r\n"]),
    st.integers(-8, 8),
)
def test_parse_text_round_trip(volumes, regions, delimiter, number_format, newline, power):
    values = np.random.default_rng(volumes).normal(size=(volumes, regions)) * 10.0**power
    text = io.StringIO(newline="")
    np.savetxt(text, values, number_format, delimiter, newline)
    np.testing.assert_array_equal(parse_text(text.getvalue().encode(), "scan").values, values)


@pytest.mark.slow
@make_settings(100)
@given(random_text | st.binary(max_size=40))
def test_read_table_with_random_bytes(content):
    with make_temporary_directory() as directory, suppress(NeurositeError):
        (directory / "t.csv").write_bytes(content)
        assert read_table(directory / "t.csv").columns.is_unique


@pytest.mark.slow
@make_settings(80)
@given(
    st.lists(st.lists(st.text("ab1,;\t\"' =", min_size=1), min_size=3, max_size=3), min_size=1),
    st.sampled_from(",;\t"),
)
def test_read_table_round_trip(rows, delimiter):
    rows = [[f"p{number}", *row] for number, row in enumerate(rows)]
    with make_temporary_directory() as directory:
        with (directory / "t.csv").open("w", newline="") as file:
            csv.writer(file, delimiter=delimiter).writerows([["id", "a", "b", "c"], *rows])
        parsed = read_table(directory / "t.csv").to_numpy().tolist()
    assert parsed == [[cell.strip() for cell in row] for row in rows]


@pytest.mark.slow
@pytest.mark.parametrize(
    "write",
    [
        *(SERIES_FORMATS[name] for name in ("abide", "xcp-d", "npy", "npz", "mat", "mat-cells")),
        MATRIX_FORMATS["csv-pandas"],
    ],
)
def test_read_cohort_with_corrupted_file(tmp_path, write):
    data = write(tmp_path, STUDY)
    assert len(read_all(read_cohort(data))) == 4
    files = sorted(path for path in tmp_path.rglob("*") if path.is_file())

    @make_settings(15)
    @given(st.sampled_from(files), st.floats(0, 1), st.integers(0, 2000), random_text)
    def check(path, position, removed, added):
        clean = path.read_bytes()
        index = int(position * len(clean))
        path.write_bytes(clean[:index] + added + clean[index + removed :])
        with suppress(NeurositeError):
            cohort = read_cohort(data)
            listed = [*cohort.subjects, *(exclusion.subject for exclusion in cohort.exclusions)]
            assert all(any(subject in name for name in listed) for subject in STUDY.ids)
            assert {scan.shape[1] for scan in read_all(cohort)} == {6}
        path.write_bytes(clean)

    check()


@pytest.mark.slow
@make_settings(50)
@given(
    st.lists(
        st.sampled_from(["1", "01", "a", "A", "NA", "", "sub-1", "2"]), min_size=4, max_size=4
    ),
    st.lists(st.sampled_from(["ASD", "TD", "td", "", None, 1]), min_size=4, max_size=4),
)
def test_cohort_from_arrays_accounts_for_every_row(ids, groups):
    with suppress(NeurositeError):
        cohort = cohort_from_arrays(STUDY.series, pd.DataFrame({"id": ids, "group": groups}))
        listed = [*cohort.subjects, *(exclusion.subject for exclusion in cohort.exclusions)]
        assert sorted(name for name in listed if name in ids) == sorted(set(ids) - {""})
        assert sum(name.startswith("(row") for name in listed) == ids.count("")
