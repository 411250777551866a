"""Read and validate an analysis file. Nothing in it is imported or evaluated."""

from collections.abc import Mapping
from dataclasses import MISSING, dataclass, fields
from pathlib import Path
from typing import Any

from neurosite.analyses.registry import ANALYSES
from neurosite.analyses.rerun.schema import check_keys, check_table, get_field_types
from neurosite.io import size_limits
from neurosite.results.analysis_file import ANALYSIS_KEY, EARLIER_KEY, PROVENANCE_KEY, parse_record
from neurosite.results.run import LIBRARIES
from neurosite.support.errors import NeurositeError, format_list

PROVENANCE_TYPES = {
    "version": str,
    "data_fingerprint": str,
    "libraries": Mapping[str, str],
}


@dataclass(frozen=True)
class AnalysisFile:
    """The content of an analysis file.

    Attributes
    ----------
    analysis_name : str
        A key of `ANALYSES`.
    calls : list of dict
        The plain form of each spec to run, in order.
    provenance : dict
        It is empty in a file that was written by hand.
    """

    analysis_name: str
    calls: list[dict[str, Any]]
    provenance: dict[str, Any]


def read_analysis_file(path: Path) -> AnalysisFile:
    """Return the content of `path`."""
    with size_limits.translate_read_errors(path, "a TOML file"):
        content = parse_record(size_limits.read_limited_bytes(path).decode("utf-8-sig"))
    try:
        return _parse_content(content)
    except NeurositeError as error:
        raise NeurositeError(f"In {path}: {error}") from error


def _parse_content(content: dict[str, Any]) -> AnalysisFile:
    name = content.get(ANALYSIS_KEY)
    if not isinstance(name, str) or name not in ANALYSES:
        raise NeurositeError(
            f"The key {ANALYSIS_KEY!r} must be one of {format_list(ANALYSES, len(ANALYSES))}; "
            + ("it is missing." if name is None else f"got {name!r}.")
        )
    spec_type = ANALYSES[name].spec_type
    types = {ANALYSIS_KEY: str, **get_field_types(spec_type)}
    table_types = {
        PROVENANCE_KEY: Mapping[str, object],
        EARLIER_KEY: Mapping[str, Mapping[str, object]],
    }
    check_table(content, types | table_types)
    provenance, earlier = content.pop(PROVENANCE_KEY, {}), content.pop(EARLIER_KEY, {})
    check_table(provenance, PROVENANCE_TYPES, f"{PROVENANCE_KEY}.")
    check_keys(provenance.get("libraries", {}), ["python", *LIBRARIES], "provenance.libraries.")
    for number, call in earlier.items():
        check_table(call, types, f"{EARLIER_KEY}.{number}.")
    calls = [*earlier.values(), content]
    for call in calls:
        call.pop(ANALYSIS_KEY, None)
    return AnalysisFile(name, calls, provenance)


def check_required_keys(call: Mapping[str, Any], spec_type: Any, path: Path) -> None:
    """Raise NeurositeError if `call` lacks a field of `spec_type` that has no default."""
    for field in fields(spec_type):
        if field.name not in call and field.default is field.default_factory is MISSING:
            raise NeurositeError(f"In {path}: The key {field.name!r} is missing.")
