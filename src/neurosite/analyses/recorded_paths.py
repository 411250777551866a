"""Find and convert the paths in the plain form of a spec."""

import os
from collections.abc import Callable, Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any

from neurosite.analyses.spec import UNSERIALIZABLE_KEY
from neurosite.io.options import ReadOptions

PathConverter = Callable[[str], str]
# The fields whose table holds the keywords of `load_cohort`. Other tables map names to paths.
COHORT_FIELDS = ("cohort", "data", "training_data")


def list_path_fields(data_class: Any) -> list[str]:
    """Return the fields that may hold a path. An annotation may be a type or its source text."""
    return [field.name for field in fields(data_class) if "PathLike" in str(field.type)]


def convert_paths(
    content: Mapping[str, Any], spec_type: type, convert: PathConverter
) -> dict[str, Any]:
    """Return `content`, the plain form of a `spec_type`, with `convert` applied to each path."""
    names = [*list_path_fields(spec_type), "read_options"]
    return {
        name: _convert_value(name, value, convert) if name in names else value
        for name, value in content.items()
    }


def convert_cohort_paths(keywords: Mapping[str, Any], convert: PathConverter) -> dict[str, Any]:
    """Return the `keywords` of `load_cohort`, with `convert` applied to each path."""
    names = ["data", "skip", *list_path_fields(ReadOptions)]
    return {
        name: _convert_value(name, value, convert) if name in names else value
        for name, value in keywords.items()
    }


def make_absolute(directory: Path, path: str) -> str:
    """Return `path` as an absolute path, if it is relative to `directory`. Links are kept."""
    joined = directory / path
    # Removing ".." from the text alone gives another location if a link precedes it.
    return os.path.realpath(joined) if os.pardir in joined.parts else os.path.abspath(joined)


def _convert_value(name: str, value: Any, convert: PathConverter) -> Any:
    if isinstance(value, str):
        return convert(value)
    if isinstance(value, list):
        return [_convert_value(name, item, convert) for item in value]
    if not isinstance(value, dict) or UNSERIALIZABLE_KEY in value:
        return value
    if name in (*COHORT_FIELDS, "read_options"):
        return convert_cohort_paths(value, convert)
    return {key: _convert_value("", item, convert) for key, item in value.items()}
