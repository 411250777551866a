import csv

import numpy as np
import pandas as pd
import pytest

import neurosite as ns
from neurosite.io.formats.text import parse_text

REGION_COUNT = 7
LABELS = (
    [str(index) for index in range(REGION_COUNT)],
    [str(index) for index in range(2001, 2001 + REGION_COUNT)],
    [f"Área_{letter}" for letter in "gfedcba"],
    [f"Gyrus {letter}, left" for letter in "abcdefg"],
)


def build_edge_list(rng, labels=LABELS[0]):
    matrix = np.corrcoef(rng.normal(size=(REGION_COUNT, 30)))
    rows, columns = np.triu_indices(REGION_COUNT, rng.integers(2))
    endpoints = np.array(labels)
    table = pd.DataFrame(
        {"from": endpoints[rows], "to": endpoints[columns], "r": matrix[rows, columns]}
    )
    return table, pd.DataFrame(matrix, labels, labels)


def assert_parsed(text, expected):
    array = parse_text(text.encode(), "edges")
    assert sorted(array.column_labels) == sorted(expected.columns)
    off_diagonal = ~np.eye(REGION_COUNT, dtype=bool)
    expected = expected.loc[list(array.row_labels), list(array.column_labels)].to_numpy()
    np.testing.assert_allclose(array.values[off_diagonal], expected[off_diagonal], atol=1e-6)


@pytest.mark.parametrize("seed", range(100))
def test_parse_edge_list_in_random_dialect(seed):
    rng = np.random.default_rng(seed)
    table, expected = build_edge_list(rng, LABELS[seed % len(LABELS)])
    delimiter = str(rng.choice([*",;\t "]))
    if rng.random() < 0.3:
        table = table.sample(frac=1, random_state=seed)
    if rng.random() < 0.3:
        table = table.assign(network="DMN")
    text = table.to_csv(
        sep=delimiter,
        decimal="," if delimiter in ";\t" and rng.random() < 0.5 else ".",
        header=rng.random() < 0.5,
        index=rng.random() < 0.3,
        index_label="edge",
        quoting=rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]).item(),
        lineterminator=str(rng.choice(["\n", "\r\n", f"{delimiter}\n", "\n\n"])),
    )
    assert_parsed(str(rng.choice(["", "Edges\n", "# exported\n\n"])) + text, expected)


@pytest.mark.parametrize(
    "line", ["{:4} {:4} {:12.7f}", "{:.18e} {:.18e} {:.18e}", "{}, {}, {}", "{:.1f}\t{:.1f}\t{}\t"]
)
def test_parse_edge_list_with_formatted_numbers(line):
    table, expected = build_edge_list(np.random.default_rng(0))
    lines = (line.format(int(a), int(b), r) for a, b, r in table.to_numpy())
    assert_parsed("\n".join(lines), expected)


@pytest.mark.parametrize("missing", ["", "n/a", "NaN"])
@pytest.mark.parametrize("row", [0, 9, -1])
def test_parse_edge_list_with_missing_value(missing, row):
    table, expected = build_edge_list(np.random.default_rng(0))
    first, second, _ = table.iloc[row]
    table.iloc[row, 2] = expected.loc[first, second] = expected.loc[second, first] = np.nan
    assert_parsed(table.to_csv(index=False, na_rep=missing), expected)


@pytest.mark.parametrize(
    ("line", "message"), [("1,2,high", "'high', which is not"), ("1,2", "lacks 1 of the 21")]
)
def test_parse_edge_list_with_damaged_line(line, message):
    table, _ = build_edge_list(np.random.default_rng(0))
    lines = table.to_csv(index=False).splitlines()
    text = "\n".join(line if original.startswith("1,2,") else original for original in lines)
    with pytest.raises(ns.NeurositeError, match=message):
        parse_text(text.encode(), "edges")
