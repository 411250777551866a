"""Match the rows of a table of measures to the subjects of a cohort."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping

from neurosite.cohort.cohort import Cohort
from neurosite.io.evidence import ReadLog
from neurosite.io.subjects.table import RawSubjectTable, get_id_key, is_distinctive_id
from neurosite.support.errors import NeurositeError, format_list

INDEX_COLUMN_PATTERN = re.compile(r"column \d+|unnamed: \d+|index", re.IGNORECASE)
EMBEDDED_ID_PATTERNS = (
    re.compile(r"(?<![a-z])sub-[a-z0-9+]+", re.IGNORECASE),
    re.compile(r"(?<=_)0*[1-9]\d{4,}$"),
)


def _extract_ids(subject: str) -> list[str]:
    """Return the keys of the IDs embedded in one such as sub-01_T1w or NYU_0051456."""
    return [
        get_id_key(match[0])
        for pattern in EMBEDDED_ID_PATTERNS
        if (match := pattern.search(subject))
    ]


class IdIndex:
    """Subject indices by ID. A full ID matches an embedded one; two embedded IDs never match."""

    def __init__(self, ids: Iterable[str]) -> None:
        self._by_full_id: dict[str, list[int]] = defaultdict(list)
        self._by_embedded_id: dict[str, list[int]] = defaultdict(list)
        for index, text in enumerate(ids):
            self._by_full_id[get_id_key(text)].append(index)
            for key in _extract_ids(text):
                self._by_embedded_id[key].append(index)

    def find_subjects(self, text: str) -> list[int]:
        keys = [get_id_key(text), *_extract_ids(text)]
        return next(
            filter(None, map(self._by_full_id.get, keys)), self._by_embedded_id.get(keys[0], [])
        )


def build_id_indexes(cohort: Cohort) -> dict[str, IdIndex]:
    """Index the cohort's IDs (key ""), and each table column that could hold other IDs."""
    indexes = {"": IdIndex(cohort.subjects.tolist())}
    for name, cells in cohort.table.items():
        is_decimal = re.fullmatch(r"-?\d*[.,]\d*[1-9]\d*", next(iter(cells), ""))
        if (
            not (is_decimal or INDEX_COLUMN_PATTERN.fullmatch(str(name)))
            and cells.nunique() > len(cohort) / 2
        ):
            indexes[str(name)] = IdIndex(c if is_distinctive_id(c) else "" for c in cells.tolist())
    return indexes


def count_matches(texts: Iterable[str], ids: Mapping[str, IdIndex]) -> int:
    return sum(any(index.find_subjects(text) for index in ids.values()) for text in texts)


def match_rows(
    raw_table: RawSubjectTable,
    ids: dict[str, IdIndex],
    cohort: Cohort,
    read_log: ReadLog,
    view: str,
) -> tuple[dict[int, int], set[str]]:
    """Return the subject index of each matched row, and the IDs of the unmatched rows."""
    matches = {
        name: {
            subject: subject_indices
            for subject in raw_table.rows_by_subject
            if (subject_indices := id_index.find_subjects(subject))
        }
        for name, id_index in ids.items()
    }
    column = max(matches, key=lambda name: len(matches[name]))
    subjects, rows = cohort.subjects.tolist(), dict[int, int]()
    if not matches[column]:
        raise NeurositeError(
            f"No ID in {raw_table.source} matches a participant: the table has "
            f"{format_list(raw_table.rows_by_subject, 3)}, and the cohort has "
            f"{format_list(subjects, 3)}. Use the same IDs, or add these IDs to the table of "
            "participants as a column."
        )
    for subject, subject_indices in matches[column].items():
        if (
            len(
                subject_indices := [
                    index for index in subject_indices if subjects[index] == subject
                ]
                or subject_indices
            )
            > 1
        ):
            matching_ids = format_list(subjects[index] for index in subject_indices)
            raise NeurositeError(
                f"{subject!r} in {raw_table.source} fits {matching_ids}. Spell it in full."
            )
        rows |= dict.fromkeys(raw_table.rows_by_subject[subject], subject_indices[0])
    answer = (
        f"column {column!r} of the table of participants" if column else "the participants' IDs"
    )
    read_log.record_decision(f"IDs of {view}", answer, "they match the most rows")
    return rows, set(raw_table.rows_by_subject) - set(matches[column])
