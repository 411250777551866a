"""Resolve `data` and each `cohort` to a name, paths and read options."""

import os
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from neurosite.io import size_limits
from neurosite.io.atlases import find_atlas
from neurosite.io.discovery import discover_scan_files
from neurosite.io.options import OPTION_SPECS, ReadOptions
from neurosite.io.pipelines.base import ContentKind
from neurosite.support.errors import NeurositeError, format_list
from neurosite.support.files import PathLike

# These name the files of `data`, so a further cohort does not inherit them.
UNSHARED_OPTIONS: dict[str, Any] = {"participants": None, "sheet": None, "features": ()}
CLASS_OPTIONS = ("positive", "negative")  # a cohort that sets one inherits neither
PER_COHORT_OPTIONS = ("atlas", "glob")  # may be given once for each cohort
PATH_OPTIONS = ("data", "participants", "atlas", "features")
# These define the analysis, so they are equal in all cohorts.
ANALYSIS_OPTIONS = frozenset(
    {"cohort", "to_atlas", "confound", "predictor", "keep_incomplete", "labels", "region_count"}
    | {"max_fd", "min_volumes", "max_missing", "describe"}
)


@dataclass(frozen=True)
class CohortSource:
    """One cohort of a pooled analysis.

    Attributes
    ----------
    name : str
    data : tuple of Path
        One for each view.
    own_options : mapping
        The keywords that apply to this cohort alone, and override the shared ones.
    settings_path : Path or None
        The TOML file that described it.
    """

    name: str
    data: tuple[Path, ...]
    own_options: Mapping[str, Any] = field(default_factory=dict)
    settings_path: Path | None = None


def list_sources(
    data: PathLike | Sequence[PathLike] | CohortSource, options: ReadOptions
) -> list[CohortSource]:
    """Return the source of `data`, and then that of each item of `options.cohort`."""
    unshared = {name: getattr(options, name) for name in UNSHARED_OPTIONS}
    first = data if isinstance(data, CohortSource) else CohortSource("", _to_paths(data), unshared)
    is_single = isinstance(options.cohort, str) or not isinstance(options.cohort, Sequence)
    items: Any = [options.cohort] if is_single else options.cohort
    sources = _name_sources([first, *map(parse_source, items)])
    for name in PER_COHORT_OPTIONS:
        values = _to_tuple(getattr(options, name))
        if len(values) == len(sources) and len(first.data) == 1:
            sources = [
                replace(source, own_options={name: (value,), **source.own_options})
                for source, value in zip(sources, values, strict=True)
            ]
    return _exempt_from_shared_atlas(sources, options)


def is_settings_file(item: object) -> bool:
    return isinstance(item, str | os.PathLike) and Path(item).suffix.casefold() == ".toml"


def parse_source(item: object) -> CohortSource:
    """Return the source that a path of scans, a dict or a TOML file describes."""
    if isinstance(item, Mapping):
        return _parse_settings(dict(item), "`cohort`")
    if not isinstance(item, str | os.PathLike):
        raise NeurositeError(
            f"`cohort` takes paths, or dicts of `data` and options; got a {type(item).__name__}."
        )
    path = Path(item)
    if not is_settings_file(path):
        return _parse_settings({"data": path}, "`cohort`")
    with size_limits.translate_read_errors(path, "a TOML file"):
        settings = tomllib.loads(size_limits.read_limited_bytes(path).decode("utf-8-sig"))
        for name in settings.keys() & PATH_OPTIONS:
            paths = tuple(path.parent / text for text in _to_tuple(settings[name]))
            settings[name] = paths if isinstance(settings[name], list) else paths[0]
    return replace(_parse_settings(settings, str(path)), settings_path=path)


def _parse_settings(settings: dict[str, Any], origin: str) -> CohortSource:
    settings = {key.replace("-", "_"): value for key, value in settings.items()}
    valid_keys = ["data", "name", *(key for key in OPTION_SPECS if key not in ANALYSIS_OPTIONS)]
    for key in settings.keys() - valid_keys:
        raise NeurositeError(
            f"{origin} sets {key!r}, which is not an option of one cohort. "
            f"Choose from {format_list(valid_keys, len(valid_keys))}."
        )
    if not settings.keys() & {"data", "features"}:
        raise NeurositeError(f"{origin} names no scans. Set the key data to their directory.")
    if settings.keys() & CLASS_OPTIONS:
        settings = dict.fromkeys(CLASS_OPTIONS) | settings
    name, data = str(settings.pop("name", "")), _to_paths(settings.pop("data", ()))
    return CohortSource(name, data, UNSHARED_OPTIONS | settings)


def _name_sources(sources: list[CohortSource]) -> list[CohortSource]:
    """Name each unnamed source by the last part of its path that the others do not share."""
    paths = [Path(os.path.abspath(s.data[0])).parts[::-1] if s.data else () for s in sources]
    names = []
    for index, (source, parts) in enumerate(zip(sources, paths, strict=True)):
        others = paths[:index] + paths[index + 1 :]
        distinct = (
            part
            for depth, part in enumerate(parts)
            if all(other[depth : depth + 1] != (part,) for other in others)
        )
        names.append(source.name or next(distinct, f"cohort{index + 1}"))
    if duplicates := [name for name in names if names.count(name) > 1]:
        raise NeurositeError(
            f"Two cohorts have the name {duplicates[0]!r}. Set another name in a TOML file, and "
            "give that file as `cohort`."
        )
    return [replace(source, name=name) for source, name in zip(sources, names, strict=True)]


def _exempt_from_shared_atlas(
    sources: list[CohortSource], options: ReadOptions
) -> list[CohortSource]:
    """Let cohorts whose pipeline supplies an atlas keep it, if another cohort needs `atlas`."""
    if not options.atlas:
        return sources
    inheriting = [source for source in sources if "atlas" not in source.own_options]
    exempt_names = {source.name for source in inheriting if _has_pipeline_atlas(source)}
    if len(exempt_names) == len(inheriting):
        return sources
    return [
        replace(s, own_options={**s.own_options, "atlas": ()}) if s.name in exempt_names else s
        for s in sources
    ]


def _has_pipeline_atlas(source: CohortSource) -> bool:
    glob = next(iter(_to_tuple(source.own_options.get("glob", ()))), None)
    listings = (discover_scan_files(path, glob, ()) for path in source.data)
    return all(
        listing.scans[0].content != ContentKind.IMAGE
        and find_atlas(listing.common_directory, listing.scans[0].preprocessing.get("atlas"))
        for listing in listings
    )


def _to_tuple(value: Any) -> tuple[Any, ...]:
    return (value,) if isinstance(value, str | os.PathLike) else tuple(value)


def _to_paths(value: PathLike | Sequence[PathLike]) -> tuple[Path, ...]:
    return tuple(map(Path, _to_tuple(value)))
