"""Read a file of `export` as a `ScanStack`."""

from dataclasses import replace
from pathlib import Path

import pandas as pd

from neurosite.io.formats import connectome_table
from neurosite.io.formats.connectome_table import CONNECTOME_COLUMN, LABEL_NAME_COLUMN
from neurosite.io.formats.edge_names import parse_edge_names
from neurosite.io.formats.labeled_array import LabeledArray
from neurosite.io.formats.stacks.base import ScanStack
from neurosite.io.options import MatrixValues, ReadOptions
from neurosite.support.errors import NeurositeError, format_list

# Keys of `View.preprocessing`, present if an export is harmonised or is not of Pearson's r.
HARMONIZATION_STEP, CONNECTOME_STEP = "harmonization", "connectome"


def read_exported_stack(path: Path, variable: str | None) -> ScanStack:
    lists, edges, edge_names = connectome_table.read_connectome_table(path, variable)
    kinds, names = set(lists.get(CONNECTOME_COLUMN, ())), tuple(edge_names)
    if len(kinds) > 1:
        raise NeurositeError(
            f"{path} mixes kinds of connectome: {format_list(kinds)}. Export it again."
        )
    if not parse_edge_names(names) or not len(edges):
        raise NeurositeError(
            f"{path} needs a row for each participant, and every edge among four regions or more."
        )
    notes, steps = [], {}
    if "combat" in lists.get(connectome_table.HARMONIZED_COLUMN, ()):
        steps[HARMONIZATION_STEP] = "combat"
        notes.append(f"{path}: {connectome_table.LEAKAGE_WARNING}")
    for kind in kinds - {"pearson", "fisher-z"}:
        steps[CONNECTOME_STEP] = kind
        notes.append(
            f"{path} holds {kind} connectomes, which are read in place of Pearson correlations."
        )
    values: MatrixValues | None = None
    if kinds:
        values = "fisher-z" if "fisher-z" in kinds else "correlation"
    scans = [
        [LabeledArray(f"row {n} of {path}", row[None], names, matrix_values=values)]
        for n, row in enumerate(edges, 1)
    ]
    return ScanStack(scans, lists, tuple(notes), preprocessing=steps)


def apply_exported_class_names(options: ReadOptions, table: pd.DataFrame) -> ReadOptions:
    """Return `options` with an export's class names, unless the user set a label option."""
    label_options = (options.label_column, options.positive, options.negative, options.class_names)
    if not {CONNECTOME_COLUMN, "label", LABEL_NAME_COLUMN} <= set(table) or any(
        option is not None for option in (*label_options, options.classes, options.target)
    ):
        return options
    names = table[table[LABEL_NAME_COLUMN] != ""].groupby("label")[LABEL_NAME_COLUMN].first()
    if len(names) > 2:
        return replace(options, classes=names.index.tolist(), class_names=names.tolist())
    return replace(options, class_names=names.tolist()) if len(names) == 2 else options
