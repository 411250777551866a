"""Assign regions to functional networks, from a table, an image or the region names."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd

from neurosite.cohort.cell_parsing import normalize_categories, strip_zero_decimals
from neurosite.cohort.cohort import NO_NETWORK, Cohort, Decision, View
from neurosite.cohort.subject_table import check_decoded
from neurosite.io import atlases
from neurosite.io.column_names import get_column_key
from neurosite.io.formats.registry import IMAGE_EXTENSIONS
from neurosite.io.formats.tables import match_columns, read_table, to_text_table
from neurosite.support.errors import NeurositeError, format_list
from neurosite.support.files import PathLike

NetworkSource: TypeAlias = PathLike | pd.DataFrame
NetworkSources: TypeAlias = NetworkSource | Sequence[NetworkSource] | None
# fmt: off
NETWORK_DECISION_TOPIC = "Networks of {}"  # by view name; a stored key of `Decision.topic`
NETWORK_COLUMNS = (
    "network", "networks", "network_name", "network_label", "community", "system", "yeo",
    "yeo_network", "yeo7", "yeo17", "rsn", "module",
)
REGION_COLUMNS = (
    "region", "region_name", "roi", "roi_name", "roi_label", "roi_number", "roi_id", "parcel",
    "parcel_id", "parcel_name", "node", "node_id", "label", "name", "index", "id", "value",
)
# fmt: on
UNASSIGNED_NAMES = frozenset({"", "0", "none", "nonetwork", "unassigned", "uncertain", "unknown"})
NETWORK_NAME_PATTERN = re.compile(
    r"(?<![a-z])((?:Vis|SomMot|DorsAttn|SalVentAttn|Limbic|Cont|Default)[ABC]?"  # Schaefer's
    r"|VisCent|VisPeri|TempPar"
    r"|Auditory|CinguloOperc|CinguloParietal|DorsalAttn|FrontoParietal|MedialParietal"  # Gordon's
    r"|ParietoOccip|RetrosplenialTemporal|Salience|SMhand|SMmouth|VentralAttn|Visual"
    r"|DefaultMode|SensoriMotor|DorsalAttention|Language|Cerebellar)(?![a-z])",  # CONN's
    re.IGNORECASE,
)
# The networks of regions that are in no other, by anatomical name.
STRUCTURE_PATTERNS = {
    "Cerebellum": re.compile(r"cerebel|vermis", re.IGNORECASE),
    "Subcortex": re.compile(
        r"thalam|caudate|putamen|pallid|accumbens|striatum|amygdal|(?<!para)hippocamp"
        r"|brain.?stem|diencephalon|ventral.?dc",
        re.IGNORECASE,
    ),
}
# The fraction of a region's voxels that must lie in a network. Many others are white matter.
MIN_COVERED_FRACTION = 0.3


def assign_networks(cohort: Cohort, networks: NetworkSources) -> Cohort:
    """Return `cohort` with networks, from one source for all views or one for each."""
    if isinstance(networks, str | os.PathLike | pd.DataFrame):
        networks = [networks]
    sources = list(networks or ())
    if len(sources) not in (0, 1, len(cohort.views)):
        raise NeurositeError(
            f"`networks` is given {len(sources)} times for {len(cohort.views)} `data`. "
            "Give it once for all, or once for each."
        )
    views, decisions = [], list(cohort.decisions)
    for index, view in enumerate(cohort.views):
        if sources:
            assignments, evidence = _read_networks(view, sources[index % len(sources)])
        else:
            assignments = _infer_networks_from_names(view.regions)
            assignments = assignments or _infer_networks_from_names(view.region_names or ())
            evidence = "the regions' names"
        if assignments and (sources or not view.networks):
            structures = _find_structures(view)
            if any(new and not old for old, new in zip(assignments, structures, strict=True)):
                assignments = [old or new for old, new in zip(assignments, structures, strict=True)]
                evidence += ", and anatomical names for the subcortex and cerebellum"
            view = replace(view, networks=tuple(name or NO_NETWORK for name in assignments))
            answer = f"{len(set(assignments) - {''})}, and {assignments.count('')} regions in none"
            decisions.append(Decision(NETWORK_DECISION_TOPIC.format(view.name), answer, evidence))
        views.append(view)
    paths = [Path(source) for source in sources if not isinstance(source, pd.DataFrame)]
    return replace(
        cohort, views=tuple(views), decisions=tuple(decisions), sources=(*cohort.sources, *paths)
    )


def _find_structures(view: View) -> list[str]:
    """Return each region's key of `STRUCTURE_PATTERNS`, by its own or a borrowed name, or ""."""
    names = list(view.region_names or [""] * len(view.regions))
    if view.atlas and not view.region_names:
        with suppress(NeurositeError):  # the report says that the image is unusable
            image = atlases.map_voxels_to_regions(view.atlas, view.region_values or ())
            borrowed = atlases.find_names_by_overlap(view.atlas, *image)["name"]
            names = list(borrowed.reindex(range(len(names)), fill_value=""))
    return [
        next((key for key, pattern in STRUCTURE_PATTERNS.items() if pattern.search(text)), "")
        for text in map("{} {}".format, view.regions, names)
    ]


def _read_networks(view: View, source: NetworkSource) -> tuple[list[str], str]:
    """Return the network of each region ("" for none), and the evidence."""
    if isinstance(source, pd.DataFrame):
        name = "the table"
        assignments, evidence = _parse_network_table(view, to_text_table(source), name)
    elif (name := str(source)).lower().endswith(IMAGE_EXTENSIONS):
        assignments = _read_network_image(view, Path(source))
        evidence = f"each region's overlap with {Path(source).name}"
    else:
        assignments, evidence = _parse_network_table(view, read_table(name, NETWORK_COLUMNS), name)
    if not any(assignments):
        raise NeurositeError(
            f"No region of {view.name} is in a network of {name}. Check `networks`; an image must "
            "be in the same space as the atlas."
        )
    return assignments, evidence


def _infer_networks_from_names(names: Sequence[str]) -> list[str]:
    """Return the network in each of `names`, or [] unless most of them contain one."""
    assignments = normalize_categories(
        [match[1] if (match := NETWORK_NAME_PATTERN.search(name)) else "" for name in names]
    )
    return (
        assignments
        if 2 * assignments.count("") < len(assignments) and len(set(assignments) - {""}) > 1
        else []
    )


def _read_network_image(view: View, path: Path) -> list[str]:
    if view.atlas is None:
        raise NeurositeError(
            f"To find each region's overlap with {path}, give `atlas` the label image of "
            f"{view.name}. Or give `networks` a table with the columns region and network."
        )
    values, names = atlases.read_atlas_values(path, "networks"), atlases.read_lookup_table(path)
    voxels, affine = atlases.map_voxels_to_regions(view.atlas, view.region_values or ())
    overlaps = atlases.compute_overlaps(voxels, affine, path).reindex(columns=values, fill_value=0)
    overlaps = (
        overlaps.T.groupby([names.get(value, f"Network {value}") for value in values]).sum().T
    )
    dominant = overlaps.idxmax(axis=1).where(overlaps.sum(axis=1) >= MIN_COVERED_FRACTION, "")
    return list(dominant.reindex(range(len(view.regions)), fill_value=""))


def _parse_network_table(view: View, table: pd.DataFrame, source: str) -> tuple[list[str], str]:
    columns = match_columns(table, NETWORK_COLUMNS)
    columns = columns or [name for name in table if "network" in get_column_key(name)]
    keys = match_columns(table, REGION_COLUMNS)
    if len(columns) > 1 and get_column_key(columns[0]) not in NETWORK_COLUMNS[:2]:
        raise NeurositeError(
            f"{source} has several columns of networks: {format_list(columns)}. "
            "Name the one to use network."
        )
    if columns:
        cells = normalize_categories(table[columns[0]].tolist())
        check_decoded(cells, f"The column {columns[0]!r} of `networks`")
        networks = ["" if get_column_key(cell) in UNASSIGNED_NAMES else cell for cell in cells]
    else:
        networks = next(
            filter(None, (_infer_networks_from_names(table[key].tolist()) for key in keys)), []
        )
    if not networks:
        raise NeurositeError(
            f"{source} has no column of networks; it has {format_list(table.columns)}. "
            "Give `networks` a table with the columns region and network."
        )
    if table.shape[1] == len(columns) == 1 and len(table) == len(view.regions):
        return networks, f"the rows of {Path(source).name}, in order"
    rows, key = _match_region_rows(view, table[keys], source)
    evidence = f"{Path(source).name}, matched by its column {key!r}"
    return [networks[row] if row >= 0 else "" for row in rows], evidence


def _match_region_rows(view: View, keys: pd.DataFrame, source: str) -> tuple[list[int], str]:
    """Return each region's row (-1 for none), and the column that matches the most regions."""
    matches = []
    for labels in filter(None, (view.regions, view.region_names, view.region_values)):
        view_labels = [_normalize_region_label(str(label)) for label in labels]
        for key in keys:
            table_labels = pd.Index(map(_normalize_region_label, keys[key].tolist()))
            # 0-based labels would assign each region the network of the next one.
            is_shifted = (
                "0" in table_labels
                and "0" not in view_labels
                and view_labels[-1] not in table_labels
            )
            if table_labels.is_unique and not is_shifted:
                rows = table_labels.get_indexer(view_labels)
                matches.append(((rows >= 0).sum(), rows.tolist(), key))
    count, rows, key = max(matches, key=lambda match: match[0], default=(0, [], ""))
    # A table may leave out regions that are in no network, or list more than were kept; not both.
    if not count or count < min(len(view.regions), len(keys) - 1) * 0.9:
        raise NeurositeError(
            f"Cannot match the rows of {source} to the regions of {view.name}. Give it a column "
            f"region that names each once, as the scans do: {format_list(view.regions, 3)}."
        )
    if conflicting_key := next(
        (k for n, r, k in matches if n == count and not np.array_equal(r, rows)), ""
    ):
        raise NeurositeError(
            f"Columns {key!r} and {conflicting_key!r} of {source} match the regions of {view.name} "
            "in different ways. Keep only the one that is right."
        )
    return rows, key


def _normalize_region_label(label: str) -> str:
    return strip_zero_decimals(label.removeprefix("#")).casefold()
