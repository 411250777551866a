"""Build a `ScanSet` from files that hold stacks, or from arrays in memory."""

import re
from collections.abc import Iterable, Iterator, Mapping
from functools import partial

import pandas as pd

from neurosite.cohort.cohort import Exclusion, View
from neurosite.io import globs
from neurosite.io.column_names import KNOWN_KEYS, SUBJECT_KEYS, VISIT_COLUMNS, get_column_key
from neurosite.io.contents.layout import ViewContext, infer_layout
from neurosite.io.discovery import FileListing
from neurosite.io.evidence import ReadLog
from neurosite.io.formats.registry import read_stack
from neurosite.io.formats.stacks.base import ScanStack, StackHints
from neurosite.io.formats.variables import get_variable_key
from neurosite.io.options import ReadOptions
from neurosite.io.pipelines import conn
from neurosite.io.pipelines.base import ContentKind, ScanFile
from neurosite.io.runs import RunSource, ScanSet
from neurosite.io.scans import ArrayScan, normalize_labels
from neurosite.io.subjects import stack_ids
from neurosite.io.subjects.label_coding import has_group_names
from neurosite.io.subjects.matching import has_subject_id
from neurosite.io.subjects.table import RawSubjectTable, get_id_key
from neurosite.support.errors import NeurositeError, format_list

PROBED_FILE_COUNT = 3
VISIT_KEYS = frozenset(map(get_column_key, VISIT_COLUMNS))


def read_stacks(
    listing: FileListing,
    participants: RawSubjectTable | None,
    options: ReadOptions,
    context: ViewContext,
) -> ScanSet | None:
    """Return the scans of the stacks in `listing`, or None if each file holds a single scan."""
    read_log = ReadLog()
    stacks = dict(_iter_stacks(listing.scans, participants, options, context, read_log))
    if not stacks:
        return None
    first = next(iter(stacks))
    name = first.stem if len(stacks) == 1 else listing.root.absolute().name
    make_view = partial(build_array_view, options=options, context=context)
    steps = {**first.preprocessing, **_merge_preprocessing(stacks)}
    scans = ScanSet(name, {}, make_view, steps, read_log=read_log)
    has_lists = any(stack.subject_lists for stack in stacks.values())
    if participants is None and len(stacks) > 1 and not has_lists:
        _check_group_file_names(list(stacks), options)
    tables = []
    file_by_run: dict[tuple[str, str], ScanFile] = {}
    for file, stack in stacks.items():
        ids, rows = _resolve_stack_ids(
            stack, file, participants, options, read_log, is_only_file=len(stacks) == 1
        )
        read_log.notes += stack.notes
        for subject in filter(None, ids):
            if (other := file_by_run.setdefault((get_id_key(subject), file.run), file)) is not file:
                raise _build_duplicate_scan_error(subject, other, file, stacks)
        add_runs(scans, _iter_stack_runs(stack, file, ids, rows), participants, options)
        columns = {_to_column_name(name): items for name, items in stack.subject_lists.items()}
        names = [name for name in columns if get_column_key(name) not in SUBJECT_KEYS]
        tables.append(pd.DataFrame({"subject": ids, **{name: columns[name] for name in names}}))
    if not scans.runs:
        examples = format_list((exclusion.subject for exclusion in scans.exclusions), 3)
        raise NeurositeError(
            f"No scan in {listing.data} ({examples}) has an ID of the table. "
            "Check `participants`, `subject_column` and `id_variable`."
        )
    scans.table = pd.concat(tables, ignore_index=True).fillna("")
    return scans


def _merge_preprocessing(stacks: dict[ScanFile, ScanStack]) -> Mapping[str, str]:
    """Return the steps that the files record, which must be the same in all of them."""
    (first_file, first_stack), *other_stacks = stacks.items()
    for file, stack in other_stacks:
        if stack.preprocessing != first_stack.preprocessing:
            raise NeurositeError(
                f"{first_file.path} and {file.path} were exported with different values of "
                "`connectome` or `harmonize`. Export them alike, or choose one with `glob`."
            )
    return first_stack.preprocessing


def _iter_stacks(
    files: list[ScanFile],
    participants: RawSubjectTable | None,
    options: ReadOptions,
    context: ViewContext,
    read_log: ReadLog,
) -> Iterator[tuple[ScanFile, ScanStack]]:
    """Yield each file's stack, if at least half of the readable probed files are stacks."""
    if any(file.ids or file.content == ContentKind.IMAGE for file in files):
        return

    def read_or_capture_error(file: ScanFile) -> ScanStack | NeurositeError | None:
        try:
            if file.pipeline == conn.PIPELINE_NAME:
                return ScanStack([[array] for array in conn.read_matrices(file.path)])
            hints = _build_stack_hints(file, len(files), participants, context.region_count)
            return read_stack(file.path, options.variable, hints)
        except NeurositeError as error:
            return error

    probed = dict.fromkeys(
        files[len(files) * step // PROBED_FILE_COUNT] for step in range(PROBED_FILE_COUNT)
    )
    outcomes = {file: read_or_capture_error(file) for file in probed}
    errors = [outcome for outcome in outcomes.values() if isinstance(outcome, NeurositeError)]
    extensions = [
        file.extension for file, result in outcomes.items() if isinstance(result, ScanStack)
    ]
    if len(errors) == len(outcomes):
        raise errors[0]
    if not extensions or 2 * len(extensions) < len(outcomes) - len(errors):
        return
    for file in files:
        outcome = outcomes[file] if file in outcomes else read_or_capture_error(file)
        if isinstance(outcome, ScanStack):
            yield file, outcome
        elif outcome and file.extension in extensions:
            raise outcome
        else:
            read_log.notes.append(f"Passed over, as it holds no stack of scans: {file.path}.")


def _build_stack_hints(
    file: ScanFile, file_count: int, participants: RawSubjectTable | None, region_count: int | None
) -> StackHints:
    """Return the hints for `file`. The table's length counts only if there are few files.

    A single scan can have as many volumes as the table has rows.
    """
    if participants is None:
        return StackHints(region_count=region_count, is_only_file=file_count == 1)
    rows, column = stack_ids.find_rows_by_file_name(file, participants)
    subject_counts = set()
    if rows and file_count <= participants.table[column].nunique() + PROBED_FILE_COUNT:
        subject_counts.add(len(rows))
    if file_count <= PROBED_FILE_COUNT and not has_subject_id(file, participants):
        subject_counts.add(len(participants.ids))
    return StackHints(
        frozenset(subject_counts), participants.__contains__, region_count, file_count == 1
    )


def _resolve_stack_ids(
    stack: ScanStack,
    file: ScanFile,
    participants: RawSubjectTable | None,
    options: ReadOptions,
    read_log: ReadLog,
    *,
    is_only_file: bool,
) -> tuple[list[str], list[int | None]]:
    """Return each scan's ID and, if it is matched by row order, its row in the table."""
    count = len(stack.scans)
    rows: list[int | None] = [None] * count
    uses_row_order = options.id_variable == stack_ids.ROW_ORDER_OPTION
    id_variable = None if options.id_variable in stack.opaque_variables else options.id_variable
    if file.pipeline == conn.PIPELINE_NAME and not uses_row_order:
        ids = [str(number) for number in range(1, count + 1)]
        reason = "slice n of CONN's Z is subject n"
        check_conn_numbers(ids, participants)
    elif evidence := stack_ids.find_ids(stack.subject_lists, file, participants, id_variable):
        ids, reason = list(evidence.value), evidence.reason
    elif stack.opaque_variables and not uses_row_order:
        raise NeurositeError(
            f"{file.path} may hold the IDs in {format_list(stack.opaque_variables)}, but MATLAB's "
            "classes string, categorical and table cannot be read. Save the IDs again as "
            "subjects = cellstr(subjects). Only if the scans follow the table's rows, give "
            f"`id_variable={stack_ids.ROW_ORDER_OPTION!r}`."
        )
    elif participants is None:
        prefix = "" if is_only_file else f"{file.stem}/"
        ids = [prefix + number for number in make_sequential_ids(count)]
        reason = "there are no IDs, so the scans are numbered"
    else:
        order = stack_ids.match_by_row_order(count, file, participants, is_only_file=is_only_file)
        ids, rows = [participants.ids[row] for row in order.value], list(order.value)
        reason = order.reason
        read_log.notes.append(f"{file.path}: {reason}.")
    examples = format_list(f"scan {n} is {subject}" for n, subject in enumerate(ids[:3], 1))
    read_log.record_decision(f"IDs in {file.relative_path}", examples, reason)
    return ids, rows


def check_conn_numbers(numbers: Iterable[str], participants: RawSubjectTable | None) -> None:
    """Raise if the scans have numbers that the table lacks, and the table has IDs without scans."""
    if participants is None:
        return
    subjects = set(map(participants.resolve_id, numbers))
    if None in subjects and participants.rows_by_subject.keys() - subjects:
        raise NeurositeError(
            "CONN numbers participants in the order of its project, and the IDs in "
            f"{participants.source} ({format_list(participants.ids, 3)}) are not those numbers. "
            "Add a column of CONN's numbers, and name it with `subject_column`."
        )


def _check_group_file_names(files: list[ScanFile], options: ReadOptions) -> None:
    words = {word for file in files for word in re.findall(r"[^\W_]+", file.stem)}
    if not (
        options.name_pattern
        or (len(files) <= PROBED_FILE_COUNT and has_group_names(list(words), options))
    ):
        raise NeurositeError(
            f"{files[0].path} holds several scans and no IDs, so they could be participants or one "
            "participant's runs. Save a list of IDs named subjects in each file, or a file for "
            "each run."
        )


def _to_column_name(variable: str) -> str:
    """Return the column name of a variable, such as `label` for `study.labels`."""
    name = variable.rpartition(".")[2]
    return name[:-1] if name.endswith("s") and get_column_key(name[:-1]) in KNOWN_KEYS else name


def _build_duplicate_scan_error(
    subject: str, first: ScanFile, second: ScanFile, files: Iterable[ScanFile]
) -> NeurositeError:
    """Return the error for a subject in two stacks. It suggests globs if there are two files."""
    suggestions = [f"`glob={globs.escape_glob(file.relative_path)!r}`" for file in files]
    choice = " or ".join(suggestions) if len(suggestions) == 2 else "`glob`"
    return NeurositeError(
        f"{first.path} and {second.path} both hold a scan of {subject}. Give different "
        f"participants different IDs, or choose one kind with {choice}."
    )


def _iter_stack_runs(
    stack: ScanStack, file: ScanFile, ids: list[str], rows: list[int | None]
) -> Iterator[tuple[str, RunSource]]:
    visits = (
        items for name, items in stack.subject_lists.items() if get_variable_key(name) in VISIT_KEYS
    )
    sessions = next(visits, [file.session] * len(ids))
    for subject, arrays, session, row in zip(ids, stack.scans, sessions, rows, strict=True):
        for array in arrays:
            yield subject, RunSource(file.relative_stem, None, array, session, row, file)


def add_runs(
    scans: ScanSet,
    runs: Iterable[tuple[str, RunSource]],
    participants: RawSubjectTable | None,
    options: ReadOptions,
) -> None:
    for text, run in runs:
        subject = participants.resolve_id(text) if participants else text
        if subject or (text and options.labels == "optional"):
            scans.runs.setdefault(subject or text, []).append(run)
        elif run.array:
            name = run.array.name
            scans.exclusions.append(Exclusion(text or name, f"no row in the table for {name}"))


def build_array_view(
    subject_runs: list[list[RunSource]],
    read_log: ReadLog,
    *,
    options: ReadOptions,
    context: ViewContext,
) -> View:
    arrays = [tuple(run.array for run in runs if run.array) for runs in subject_runs]
    loaders = [partial(normalize_labels, array) for run_arrays in arrays for array in run_arrays]
    layout = infer_layout(loaders, options, context, read_log)
    return layout.build_view(tuple(ArrayScan(run_arrays, layout) for run_arrays in arrays))


def make_sequential_ids(count: int) -> list[str]:
    """Return `count` zero-padded IDs, whose text order is their numeric order."""
    return [str(index).zfill(len(str(count - 1))) for index in range(count)]
