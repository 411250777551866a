import numpy as np
import pandas as pd
import pytest

import neurosite as ns
from neurosite.quality.row_hashes import RowHasher, compute_rounding_errors

ROW_COUNT = 60


def generate_thickness(seed, column_count, correlation=0.5):
    rng = np.random.default_rng(seed)
    common, unique = rng.normal(size=(ROW_COUNT, 1)), rng.normal(size=(ROW_COUNT, column_count))
    return 2.5 + 0.15 * (correlation**0.5 * common + (1 - correlation) ** 0.5 * unique)


def remove_cells(values):
    """Return a copy in which each row lacks one cell."""
    values = values.copy()
    values[range(len(values)), np.arange(len(values)) % values.shape[1]] = np.nan
    return values


def find_rows(training, new):
    hasher = RowHasher.fit(training := training.astype(np.float32))
    return hasher.find_rows(new.astype(np.float32), hasher.hash_rows(training))


def test_compute_rounding_errors():
    values = np.array([[2.517, 2.52, 1340, np.nan]], dtype=np.float32)
    np.testing.assert_allclose(compute_rounding_errors(values), [[0.0005, 0.005, 5, np.nan]])


@pytest.mark.parametrize("column_count", [16, 68])
def test_find_rows_after_rounding_or_missing_cells(column_count):
    values = generate_thickness(0, column_count)
    for decimals in (2, 3, 8):
        assert find_rows(values.round(4), values.round(decimals)).all()
        assert find_rows(values.round(decimals), values.round(4)).all()
    assert find_rows(values.round(4), remove_cells(values.round(3))).all()
    assert find_rows(remove_cells(values), values).all()


def test_find_rows_with_significant_digits():
    values = generate_thickness(0, 30) * np.logspace(-3, 4, 30)
    assert find_rows(values, np.char.mod("%.4g", values).astype(float)).all()


@pytest.mark.parametrize(("column_count", "correlation"), [(10, 0.5), (12, 0.999), (68, 0.95)])
def test_find_rows_without_false_matches(column_count, correlation):
    training, new = (generate_thickness(seed, column_count, correlation) for seed in (0, 1))
    for values in (new, new.round(2), remove_cells(new.round(3)), np.full_like(new, np.nan)):
        assert not find_rows(training.round(3), values).any()


def test_find_rows_ignores_sparse_and_discrete_rows():
    training, new = np.random.default_rng(0).poisson(0.05, size=(2, ROW_COUNT, 30)).astype(float)
    assert not find_rows(training, new).any()


def test_hashes_are_salted():
    values = generate_thickness(0, 30).astype(np.float32)
    first, second = (RowHasher.fit(rows).hash_rows(rows) for rows in (values, values[1:]))
    assert len(first)
    assert not np.isin(first, second).any()


def test_validate_excludes_rounded_training_rows(tmp_path):
    def load_measures(values, prefix):
        subjects = [f"{prefix}{index:03}" for index in range(len(values))]
        table = pd.DataFrame({"subject": subjects, "label": np.arange(len(values)) % 2})
        return ns.load_cohort(participants=table, features=values.assign(subject=subjects))

    training, new = (
        pd.DataFrame(generate_thickness(seed, 68)).add_prefix("thickness") for seed in (0, 1)
    )
    ns.train(load_measures(training.round(4), "a"), jobs=1).save(tmp_path / "model")
    mixed = pd.concat([training.round(3), new.round(3)], ignore_index=True).iloc[:, ::-1]
    result = ns.validate(tmp_path / "model", load_measures(mixed, "b"), jobs=1)
    assert result.run.validation.seen_in_training == ROW_COUNT
    assert result.predictions["subject"].min() == f"b{ROW_COUNT:03}"
