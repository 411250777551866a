"""Repeat a recorded analysis, and report how its data and software differ from the record."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from neurosite.analyses.cohorts.loading import load_cohort
from neurosite.analyses.recorded_paths import COHORT_FIELDS, convert_paths, make_absolute
from neurosite.analyses.recording import format_unrecorded_note, list_unrecorded_objects
from neurosite.analyses.registry import ANALYSES
from neurosite.analyses.rerun.reading import check_required_keys, read_analysis_file
from neurosite.analyses.rerun.schema import check_keys, get_field_types
from neurosite.analyses.spec import AnalysisSpec, RunContext
from neurosite.cohort.cohort import Cohort
from neurosite.cohort.origin import SIMULATION_KEY
from neurosite.datasets.simulation import simulate
from neurosite.results.analysis_file import ANALYSIS_FILE, PROVENANCE_KEY, parse_record
from neurosite.results.directory import RUN_FILE
from neurosite.results.run import get_library_versions
from neurosite.support.errors import NeurositeError, format_list
from neurosite.support.files import PathLike
from neurosite.support.progress import logger


def run_analysis(
    path: PathLike,
    out: PathLike,
    *,
    data: Cohort | PathLike | Sequence[PathLike] | None = None,
    participants: PathLike | pd.DataFrame | None = None,
    replace_path: Mapping[Any, PathLike] | None = None,
    overrides: Mapping[str, Any] | None = None,
    overwrite: bool = False,
    jobs: int | None = None,
    device: str | None = None,
    scheduler: str | None = None,
    cache: bool = True,
) -> Any:
    """Run the analysis that an `analysis.toml` describes.

    It warns if the data, or the version of neurosite or of a library, differ from those recorded.

    Parameters
    ----------
    path : path
        The file, or the directory of results that holds it.
    out : path
        The output directory, or the output file of `train`, `predict` and `export`.
    data : Cohort, path or sequence of paths, optional
        The scans to read in place of those recorded.
    participants : path or DataFrame, optional
        The table to read in place of that recorded.
    replace_path : dict, optional
        A new location for each recorded file or directory, and so for everything within it.
    overrides : dict, optional
        Other keywords of the analysis or of `load_cohort`, to use in place of the file's. Give
        here any Python object that could not be recorded.
    overwrite, jobs, device, scheduler, cache
        As in `evaluate`.

    Returns
    -------
    object
        What the analysis's own function returns, such as the `Result` of `evaluate`.
    """
    path = Path(path) / ANALYSIS_FILE if Path(path).is_dir() else Path(path)
    file = read_analysis_file(path)
    analysis = ANALYSES[file.analysis_name]
    calls = _replace_paths(file.calls, analysis.spec_type, replace_path or {}, path)
    inputs = {"data": data, "participants": participants}
    overrides = {**(overrides or {}), **{k: v for k, v in inputs.items() if v is not None}}
    # An earlier call takes only the overrides that say which data to read.
    cohort_keys = {*COHORT_FIELDS, *get_field_types(Cohort)}
    data_overrides = {name: value for name, value in overrides.items() if name in cohort_keys}
    calls = [
        *(_apply_overrides(call, analysis.spec_type, data_overrides) for call in calls[:-1]),
        _apply_overrides(calls[-1], analysis.spec_type, overrides),
    ]
    for call in calls:
        check_required_keys(call, analysis.spec_type, path)
        for unrecorded in list_unrecorded_objects(call):
            raise NeurositeError(f"In {path}: {format_unrecorded_note(unrecorded)}")
    specs = [analysis.spec_type.from_dict(call) for call in calls]

    context = RunContext(out, overwrite, jobs, cache, device, scheduler)
    _log_version_changes(file.provenance, path)
    # A call may replace a model of an earlier call, but not results that `out` held before.
    may_overwrite = overwrite or not (Path(out) / RUN_FILE).exists()
    for spec in specs:
        result = analysis.run(_load_cohorts(spec, context, path), context)
        context = replace(context, overwrite=may_overwrite)
    _log_data_change(file.provenance, Path(out) / ANALYSIS_FILE, path)
    return result


def _replace_paths(
    calls: list[dict[str, Any]],
    spec_type: type,
    replacements: Mapping[PathLike, PathLike],
    file_path: Path,
) -> list[dict[str, Any]]:
    """Return `calls` with the longest matching prefix of each path replaced.

    Any other relative path is relative to the directory of `file_path`.
    """
    # A recorded path may come from another operating system, so prefixes are compared as text.
    prefixes = {_normalize_separators(old): new for old, new in replacements.items()}
    recorded_paths, used_prefixes = list[str](), set[str]()

    def replace_prefix(path: str) -> str:
        recorded_paths.append(path)
        text = _normalize_separators(path)
        if not (matches := [prefix for prefix in prefixes if text.startswith(prefix)]):
            return make_absolute(file_path.parent, path)
        used_prefixes.update(matches)
        prefix = max(matches, key=len)
        return os.fspath(Path(prefixes[prefix], text.removeprefix(prefix)))

    calls = [convert_paths(call, spec_type, replace_prefix) for call in calls]
    for old in replacements:
        if _normalize_separators(old) not in used_prefixes:
            raise NeurositeError(
                f"`replace_path` names {old}, and no path in {file_path} starts with that. Its "
                f"paths are: {format_list(dict.fromkeys(recorded_paths)) or 'none'}."
            )
    return calls


def _normalize_separators(path: PathLike) -> str:
    return os.fspath(path).replace("\\", "/").rstrip("/") + "/"


def _apply_overrides(
    call: Mapping[str, Any], spec_type: type, overrides: Mapping[str, Any]
) -> dict[str, Any]:
    """Return `call` with each of `overrides` in the table that takes it."""
    call, spec_fields = dict(call), get_field_types(spec_type)
    cohort_key = next((name for name in COHORT_FIELDS if name in spec_fields), None)
    read_keys = get_field_types(Cohort) if cohort_key else {}
    check_keys(overrides, {**spec_fields, **read_keys})
    for name, value in overrides.items():
        table = call.get(str(cohort_key))
        has_keywords = isinstance(table, dict) and "data" in table
        if cohort_key and name in ("data", cohort_key) and isinstance(value, Cohort):
            call[cohort_key] = value
        elif cohort_key and name in ("data", cohort_key):
            call[cohort_key] = {**call[cohort_key], "data": value} if has_keywords else value
        elif cohort_key and name in read_keys and has_keywords:
            call[cohort_key] = {**call[cohort_key], name: value}
        elif name in spec_fields:
            call[name] = value
        elif "read_options" in spec_fields:
            call["read_options"] = {**call.get("read_options", {}), name: value}
        elif isinstance(table, dict):
            call[str(cohort_key)] = {**table, name: value}
        else:
            call[str(cohort_key)] = {"data": table or (), name: value}
    return call


def _load_cohorts(spec: AnalysisSpec, context: RunContext, path: Path) -> AnalysisSpec:
    """Return `spec` with a cohort in place of each table of keywords."""
    cohorts: dict[str, Any] = {}
    for name in COHORT_FIELDS:
        keywords = getattr(spec, name, None)
        if not isinstance(keywords, dict):
            continue
        if SIMULATION_KEY not in keywords:
            cohorts[name] = load_cohort(**keywords, jobs=context.jobs, cache=context.cache)
        elif len(keywords) == 1:
            cohorts[name] = simulate(**keywords[SIMULATION_KEY])
        else:
            raise NeurositeError(
                f"In {path}: A simulated cohort takes no other key; got {format_list(keywords)}."
            )
    return replace(spec, **cohorts)


def _log_version_changes(provenance: Mapping[str, Any], path: Path) -> None:
    recorded = {"neurosite": provenance.get("version"), **provenance.get("libraries", {})}
    if changes := [
        f"{name} {recorded[name]} (now {version})"
        for name, version in get_library_versions().items()
        if recorded.get(name) not in (None, version)
    ]:
        logger.warning(
            "%s was recorded with another version, so results may differ: %s.",
            *(path, format_list(changes)),
        )


def _log_data_change(provenance: Mapping[str, Any], new_path: Path, path: Path) -> None:
    if "data_fingerprint" not in provenance or not new_path.is_file():
        return
    current = parse_record(new_path.read_text("utf-8"))[PROVENANCE_KEY]
    if current["data_fingerprint"] == provenance["data_fingerprint"]:
        logger.info("The data are the same as those that %s records.", path)
    else:
        logger.warning(
            "The data differ from those that %s records: a file has changed, or other participants "
            "or columns were selected. These results do not repeat the recorded ones.",
            path,
        )
