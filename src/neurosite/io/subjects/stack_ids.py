"""Identify the scans of a stack by a list of IDs in the file, or else by row order."""

import re
from collections.abc import Iterator, Mapping, Sequence

from neurosite.io.column_names import LABEL_COLUMNS, SITE_COLUMNS, SUBJECT_KEYS, get_column_key
from neurosite.io.evidence import Evidence, resolve_evidence
from neurosite.io.formats.stacks.base import is_id_variable
from neurosite.io.formats.tables import match_columns
from neurosite.io.formats.variables import get_variable_key
from neurosite.io.pipelines.base import ScanFile
from neurosite.io.subjects.table import RawSubjectTable, get_id_key, is_distinctive_id
from neurosite.support.errors import NeurositeError, format_list

ListItems = tuple[str, ...]
ROW_ORDER_OPTION = "none"
NUMBER_PATTERN = re.compile(r"[-+\d.,e]*|nan")


def find_ids(
    lists: Mapping[str, ListItems],
    file: ScanFile,
    participants: RawSubjectTable | None,
    id_variable: str | None,
) -> Evidence[ListItems] | None:
    """Return the list of IDs, or None if no list could hold them or `id_variable` is "none"."""
    if id_variable == ROW_ORDER_OPTION:
        return None
    if id_variable is not None:
        if id_variable not in lists:
            raise NeurositeError(
                f"{file.path} has no list {id_variable!r} with an item for each scan. "
                f"Give `id_variable` one of: {format_list([*lists, ROW_ORDER_OPTION])}."
            )
        return Evidence(lists[id_variable], "`id_variable` says so")
    id_like_names = [name for name in lists if is_id_variable(name)]
    exact_names = [
        name for name in id_like_names if get_variable_key(name).removesuffix("s") in SUBJECT_KEYS
    ]
    in_table = [
        name
        for name, items in lists.items()
        if participants and _has_table_ids(items, participants)
    ]
    texts = [name for name, items in lists.items() if _is_unique_text(items)]
    choices = (
        f"`id_variable={name!r}`" for name in dict.fromkeys([*id_like_names, *in_table, *texts])
    )
    suggestion = (
        f"Name the list of IDs, as with {' or '.join(choices)}. "
        f"Only if the scans follow the table's rows, give `id_variable={ROW_ORDER_OPTION!r}`."
    )

    def iter_name_evidence() -> Iterator[Evidence[ListItems]]:
        for name in [name for name in id_like_names if name in in_table] or exact_names:
            yield Evidence(lists[name], f"the list {name!r} has a name for IDs")

    def iter_value_evidence() -> Iterator[Evidence[ListItems]]:
        for name in in_table:
            if any(is_distinctive_id(item) or item != get_id_key(item) for item in lists[name]):
                yield Evidence(lists[name], f"the list {name!r} holds the table's IDs")
        for name in (
            ()
            if participants
            else texts or filter(lambda n: _has_high_cardinality(lists[n]), id_like_names)
        ):
            yield Evidence(lists[name], f"the list {name!r} differs from scan to scan")

    if evidence := resolve_evidence(
        f"which list in {file.path} holds the IDs",
        suggestion,
        iter_name_evidence,
        iter_value_evidence,
    ):
        return evidence
    for name in (
        *in_table,
        *texts,
        *(name for name in id_like_names if _has_high_cardinality(lists[name])),
    ):
        keys = list(map(get_id_key, lists[name]))
        # The table's order, or pandas' index, gives the same result as matching by row order.
        equivalent_orders = (
            list(map(get_id_key, participants.ids)) if participants else keys,
            _make_range_ids(keys),
        )
        if keys not in equivalent_orders or (
            name in id_like_names and participants and name not in in_table
        ):
            raise NeurositeError(
                f"Cannot tell whether the list {name!r} in {file.path} "
                f"({format_list(lists[name], 3)}) holds the IDs. {suggestion}"
            )
    return None


def _make_range_ids(items: Sequence[str]) -> list[str]:
    return [str(index) for index in range(len(items))]


def _has_high_cardinality(items: ListItems) -> bool:
    """Return True if `items` have too many distinct values to be labels or sites."""
    return len(set(items)) > max(len(items) / 5, min(2, len(items) - 1))


def _is_unique_text(items: ListItems) -> bool:
    return len(set(items)) == len(items) and not any(map(NUMBER_PATTERN.fullmatch, items))


def _has_table_ids(items: ListItems, participants: RawSubjectTable) -> bool:
    matched_keys = {get_id_key(item) for item in items if item in participants}
    return _has_high_cardinality(items) and 2 * len(matched_keys) >= min(
        len(set(items)), len(participants.rows_by_subject)
    )


def find_rows_by_file_name(file: ScanFile, participants: RawSubjectTable) -> tuple[list[int], str]:
    """Return the rows of the site or group in the file's name, and the column that matched."""
    words = re.findall(r"[^\W_]+", file.relative_path[: -len(file.extension)].casefold())
    spans = {"".join(words[a:b]) for a in range(len(words)) for b in range(a + 1, len(words) + 1)}
    for column in match_columns(participants.table, SITE_COLUMNS + LABEL_COLUMNS):
        keys = [get_column_key(cell) for cell in participants.table[column].tolist()]
        matched_keys = [
            key for key in set(keys) - {""} if spans & {key, get_column_key(column) + key}
        ]
        longest = max(matched_keys, key=len, default="")
        if matched_keys and all(key in longest for key in matched_keys):
            return [row for row, key in enumerate(keys) if key == longest], column
    return [], ""


def match_by_row_order(
    scan_count: int, file: ScanFile, participants: RawSubjectTable, *, is_only_file: bool
) -> Evidence[tuple[int, ...]]:
    rows, column = find_rows_by_file_name(file, participants)
    if is_only_file and len(rows) != scan_count:
        rows, column = list(range(len(participants.ids))), ""
    row_description = "" if is_only_file else " of a site or group that the file is named after"
    if len(rows) != scan_count:
        raise NeurositeError(
            f"{file.path} has {scan_count} scans and no IDs, but {participants.source} has "
            f"{len(rows)} rows{row_description}. Save a list of IDs named subjects in it, or give "
            "one row for each scan."
        )
    scope = f" of that {column}" if column else ""
    return Evidence(tuple(rows), f"it has no IDs, so its scans follow the table's rows{scope}")
