"""Infer labels and sites from directories, file names or IDs."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace

import pandas as pd

from neurosite.io.column_names import SITE_COLUMNS
from neurosite.io.evidence import Evidence, ReadLog, resolve_evidence
from neurosite.io.formats.tables import match_columns
from neurosite.io.options import ReadOptions
from neurosite.io.pipelines import rest_meta_mdd
from neurosite.io.subjects import name_pattern
from neurosite.io.subjects.label_coding import has_group_names
from neurosite.io.subjects.table import RawSubjectTable
from neurosite.support.errors import NeurositeError

PathsBySubject = Mapping[str, str]  # relative to `data`, without the extension
FIRST_WORD_PATTERN = re.compile(r"(?:sub-|ROI[A-Za-z]+_(?:FisherZ_)?)?([^\W\d_]*)")


def add_columns_from_paths(
    participants: RawSubjectTable | None,
    paths_by_subject: PathsBySubject,
    options: ReadOptions,
    read_log: ReadLog,
) -> RawSubjectTable | None:
    """Add the label and site columns that the table lacks. `name_pattern` overrides the table."""
    inferred = (
        dict(_extract_pattern_columns(paths_by_subject, options.name_pattern))
        if options.name_pattern
        else {}
    )
    has_column = {
        "label": options.outcome_column or (participants and participants.has_labels),
        "site": options.site_column
        or (participants and match_columns(participants.table, SITE_COLUMNS)),
    }
    for role, values in rest_meta_mdd.parse_subject_ids(paths_by_subject).items():
        if not has_column[role]:
            inferred.setdefault(
                role, (values, f"the IDs are those of {rest_meta_mdd.DATASET_NAME}")
            )
    if (
        not has_column["label"]
        and "label" not in inferred
        and (
            groups := infer_groups_from_paths(
                list(paths_by_subject.values()), list(paths_by_subject), options
            )
        )
    ):
        inferred["label"] = dict(zip(paths_by_subject, groups.value, strict=True)), groups.reason
    if not inferred:
        return participants

    if participants is None:
        participants = RawSubjectTable.from_scan_ids(paths_by_subject)
    for role, (values, evidence) in inferred.items():
        column = f"{role} (from names)" if match_columns(participants.table, [role]) else role
        table = participants.table.assign(**{column: [values.get(s, "") for s in participants.ids]})
        participants = replace(
            participants,
            table=table,
            inferred_columns={**participants.inferred_columns, role: column},
        )
        subject = next(subject for subject, value in values.items() if value)
        read_log.record_decision(
            f"Column {column!r}", f"{paths_by_subject[subject]} has {values[subject]}", evidence
        )
    return participants


def _extract_pattern_columns(
    paths_by_subject: PathsBySubject, pattern: str
) -> Iterator[tuple[str, tuple[dict[str, str], str]]]:
    matches = {
        subject: match
        for subject, path in paths_by_subject.items()
        if (
            match := name_pattern.search_pattern(
                pattern,
                subject,
                path,
                *(f"{path}{extension}" for extension in re.findall(r"\.[\w.]+$", pattern)),
            )
        )
    }
    for role in sorted(name_pattern.compile_pattern(pattern).groupindex.keys() - {"subject"}):
        if not matches:
            raise NeurositeError(
                f"`name_pattern={pattern!r}` fits no ID, and no path such as "
                f"{next(iter(paths_by_subject.values()))}. It must match a whole name, with * "
                "for any text."
            )
        yield role, ({s: match[role] for s, match in matches.items()}, "`name_pattern` says so")


def infer_groups_from_paths(
    paths: list[str], ids: list[str], options: ReadOptions
) -> Evidence[tuple[str, ...]] | None:
    """Return each path's group, if a directory level or the first word holds group names."""
    directories = [path.split("/")[:-1] for path in paths]

    def get_first_words(names: list[str]) -> list[str]:
        return [match[1] if (match := FIRST_WORD_PATTERN.match(name)) else "" for name in names]

    candidates = [
        (
            "the directories have",
            [parts[depth] if depth < len(parts) else "" for parts in directories],
        )
        for depth in range(max(map(len, directories), default=0))
    ]
    candidates.append(
        ("the file names start with", get_first_words([p.rpartition("/")[2] for p in paths]))
    )
    candidates.append(("the IDs start with", get_first_words(ids)))

    def iter_name_evidence() -> Iterator[Evidence[tuple[str, ...]]]:
        partitions = []
        for location, values in candidates:
            counts = Counter(filter(None, values))
            if (
                2 * counts.total() > len(values)
                and len(counts) <= 10
                and has_group_names(list(counts), options)
            ):
                partition = pd.factorize(pd.Series(values).str.casefold())[0].tolist()
                if partition not in partitions:
                    partitions.append(partition)
                    yield Evidence(
                        tuple(values), f"{location} the names {', '.join(sorted(counts))}"
                    )

    suggestion = "Say where the label is, as in `name_pattern='{label}/*'`."
    return resolve_evidence(
        "which part of the paths gives the label", suggestion, iter_name_evidence
    )
