"""Pool one view of several cohorts, on one axis of regions."""

import filecmp
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace

from neurosite.cohort.cohort import MissingScan, Scan, ScanRuns, View
from neurosite.features.scan_data import ScanData
from neurosite.io.atlas_mapping import read_view_parcellation
from neurosite.io.atlas_overlap import MIN_ATLAS_AGREEMENT, compute_agreement
from neurosite.io.contents.axis_names import is_sequential_numbering
from neurosite.io.contents.regions import MAX_MISSING_REGION_FRACTION
from neurosite.io.formats.stacks.export import CONNECTOME_STEP
from neurosite.io.scans import ReorderedScan
from neurosite.support.errors import NeurositeError, format_list
from neurosite.support.files import compute_digest
from neurosite.support.text_formatting import join_words


@dataclass(frozen=True, eq=False)
class CorrelationScan:
    """A scan of time series that is read as its Pearson matrix."""

    scan: Scan

    @property
    def name(self) -> str:
        return self.scan.name

    def compute_fingerprint(self) -> str:
        return compute_digest(self.scan.compute_fingerprint(), "pearson")

    def read(self) -> ScanRuns:
        return ScanRuns([ScanData(self.scan, "series").contents.pearson_matrix])


def pool_views(views: Mapping[str, View]) -> tuple[View, list[str]]:
    """Return the view of all scans, in the order of `views`, and notes on how they were matched."""
    _check_connectome_kinds(views)
    reference_name = max(
        views,
        key=lambda n: (len(views[n].regions), views[n].has_region_labels, not views[n].mapping),
    )
    reference, notes, scans = views[reference_name], [], list[Scan]()
    is_matrix = any(view.kind == "matrix" for view in views.values())
    for name, view in views.items():
        order = _match_regions(view, reference, f"The cohorts {reference_name} and {name}")
        if view is not reference and not (view.has_region_labels and reference.has_region_labels):
            notes.append(f"{name}: Regions are matched by position, since labels are lacking.")
        if is_matrix and view.kind == "series":
            notes.append(
                f"{name}: Time series are pooled as matrices, since another cohort has those."
            )
        scans += [_conform_scan(scan, view, order, is_matrix=is_matrix) for scan in view.scans]

    matrix_values = {view.matrix_values for view in views.values()} - {None}
    mappings = {view.mapping for view in views.values()}
    with_atlas = reference if reference.atlas else _find_atlas_view(views, reference)
    pooled = replace(
        with_atlas,
        name=reference.name,
        kind="matrix" if is_matrix else "series",
        scans=tuple(scans),
        preprocessing=_merge_preprocessing(views, with_atlas),
        matrix_values=matrix_values.pop() if len(matrix_values) == 1 else None,
        mapping=mappings.pop() if len(mappings) == 1 else None,
    )
    return pooled, notes


def _merge_preprocessing(views: Mapping[str, View], reference: View) -> dict[str, str]:
    """Return each step's value, naming the cohorts if it is not that of all."""
    values_by_step: dict[str, dict[str, str]] = {}
    for name, view in views.items():
        for step, value in view.preprocessing.items():
            values_by_step.setdefault(step, {})[name] = value
    steps = {}
    for step, values in values_by_step.items():
        is_uniform = len(values) == len(views) and len(set(values.values())) == 1
        if is_uniform or step in ("atlas", CONNECTOME_STEP):  # which were checked to agree
            steps[step] = reference.preprocessing.get(step, next(iter(values.values())))
        else:
            steps[step] = join_words(f"{value} in {name}" for name, value in values.items())
    return steps


def _find_atlas_view(views: Mapping[str, View], reference: View) -> View:
    """Return a view that has an atlas and the regions of `reference`, or else `reference`."""
    return next(
        (v for v in views.values() if v.atlas and v.regions == reference.regions), reference
    )


def _conform_scan(scan: Scan, view: View, order: list[int], *, is_matrix: bool) -> Scan:
    if isinstance(scan, MissingScan):
        return scan
    if order != list(range(len(view.regions))):
        scan = ReorderedScan(scan, order, view.kind == "matrix")
    return CorrelationScan(scan) if is_matrix and view.kind == "series" else scan


def _check_connectome_kinds(views: Mapping[str, View]) -> None:
    kinds = {n: view.preprocessing.get(CONNECTOME_STEP, "pearson") for n, view in views.items()}
    if len(set(kinds.values())) > 1:
        raise NeurositeError(
            "The cohorts have different kinds of connectome: "
            f"{format_list(f'{kind} in {name}' for name, kind in kinds.items())}. "
            "Give time series, or matrices of one kind."
        )


def _match_regions(view: View, reference: View, description: str) -> list[int]:
    """Return the index in `view` of each region of `reference`, or -1 where `view` lacks it."""
    keys: Sequence[Hashable]
    reference_keys: Sequence[Hashable]
    is_same_image = _has_same_image(view, reference)
    if is_same_image and all(view.region_values or [0]) and all(reference.region_values or [0]):
        keys, reference_keys = view.region_values or (), reference.region_values or ()
        has_identities = True
    elif view.has_region_labels and reference.has_region_labels:
        keys, reference_keys = _get_label_keys(view, reference), _get_label_keys(reference, view)
        has_identities = not is_sequential_numbering(view.regions)
    else:
        keys, reference_keys = range(len(view.regions)), range(len(reference.regions))
        has_identities = False
    indices = {key: index for index, key in enumerate(keys)}
    order = [indices.get(key, -1) for key in reference_keys]

    names = [item.preprocessing.get("atlas", "") for item in (reference, view)]
    if len(keys) < (1 - MAX_MISSING_REGION_FRACTION * has_identities) * len(order):
        problem = f"have {len(order)} and {len(keys)} regions"
    elif unmatched := sorted(set(range(len(keys))) - set(order)):
        labels = format_list((view.regions[index] for index in unmatched), 4)
        problem = f"label their regions differently: only the second has {labels}"
    elif view.atlas and reference.atlas:
        if is_same_image or _compute_agreement(view, reference, order) >= MIN_ATLAS_AGREEMENT:
            return order
        problem = f"have different atlases, {reference.atlas.name} and {view.atlas.name}"
    elif all(names) and names[0].casefold() != names[1].casefold() and not has_identities:
        problem = f"have different atlases, {names[0]} and {names[1]}"
    else:
        return order
    raise NeurositeError(
        f"{description} {problem}. Give `atlas` the label image of each cohort, and `to_atlas` "
        "the image onto which to map them."
    )


def _get_label_keys(view: View, other: View) -> Sequence[str]:
    """Return the region labels, in lower case unless that would merge labels of either view."""
    is_unambiguous = all(
        len(set(map(str.casefold, item.regions))) == len(item.regions) for item in (view, other)
    )
    return [label.casefold() for label in view.regions] if is_unambiguous else view.regions


def _has_same_image(view: View, other: View) -> bool:
    return bool(view.atlas and other.atlas and filecmp.cmp(view.atlas, other.atlas, shallow=False))


def _compute_agreement(view: View, reference: View, order: list[int]) -> float:
    parcellation = read_view_parcellation(view).select_regions(order)
    return compute_agreement(parcellation, read_view_parcellation(reference))
