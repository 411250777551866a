"""Read text tables that have one row, or one column, of edges for each subject."""

from dataclasses import replace

import numpy as np

from neurosite.io.column_names import SUBJECT_KEYS, get_column_key
from neurosite.io.formats.edge_names import mask_digits, parse_edge_names
from neurosite.io.formats.labeled_array import LabeledArray
from neurosite.io.formats.stacks.base import ScanStack, StackHints


def parse_table_stack(array: LabeledArray, hints: StackHints) -> ScanStack | None:
    if min(array.values.shape) < 2:
        return None
    return _parse_subject_rows(array, hints) or _parse_subject_rows(array.transpose(), hints)


def _parse_subject_rows(table: LabeledArray, hints: StackHints) -> ScanStack | None:
    values, names, lists = table.values, table.column_labels, dict(table.metadata_columns)
    if table.row_labels and table.row_title not in lists:
        lists[table.row_title or "row names"] = table.row_labels
    edges, first = list(range(values.shape[1])), values[:, 0]
    if parsed := parse_edge_names(names or ()):
        edges = parsed[0]
    elif names:  # edge names share a pattern, which covariate names do not
        patterns = [mask_digits(name) for name in names]
        edges = [index for index in edges if patterns[index] == patterns[len(patterns) // 2]]
    elif (first == np.floor(first)).all() and len(set(first)) > 1:
        edges, lists["column 1"] = edges[1:], tuple(f"{number:.15g}" for number in first)
    if any(_is_id_list(name, items, hints) for name, items in lists.items()):
        hints = replace(hints, subject_counts=frozenset([len(values)]))
    values = values[:, edges]
    if not (parsed or hints.is_subjects_by_edges(values)):
        return None
    labels = names and tuple(names[index] for index in edges)
    rows = enumerate(values, 1)
    return ScanStack(
        [[LabeledArray(f"row {n} of {table.name}", row[None], labels)] for n, row in rows], lists
    )


def _is_id_list(name: str, items: tuple[str, ...], hints: StackHints) -> bool:
    """Return whether `items` are subject IDs, as opposed to the row numbers of one scan."""
    if get_column_key(name) in SUBJECT_KEYS - {"id"}:
        return len(set(items)) > 1
    if (
        all(map(str.isdigit, items))
        and int(items[0]) < 2
        and len(items) not in hints.subject_counts
    ):
        return False
    if hints.is_subject_id is None:
        return get_column_key(name) == "id"
    return 2 * sum(map(hints.is_subject_id, set(items))) > len(items)
