"""Build the record of an analysis, from which `run_analysis` repeats it."""

from collections.abc import Iterator, Mapping
from dataclasses import fields
from functools import partial
from pathlib import Path
from typing import Any

from neurosite.analyses.recorded_paths import (
    COHORT_FIELDS,
    convert_cohort_paths,
    convert_paths,
    make_absolute,
)
from neurosite.analyses.spec import UNSERIALIZABLE_KEY, AnalysisSpec, encode_value
from neurosite.cohort.cohort import Cohort
from neurosite.cohort.origin import SIMULATION_KEY, get_origin
from neurosite.io.options import OPTION_SPECS, ReadOptions
from neurosite.results.analysis_file import ANALYSIS_KEY, PROVENANCE_KEY, format_record
from neurosite.results.result import Result
from neurosite.results.run import get_library_versions
from neurosite.results.saved_model import SavedModel

USAGE = 'To repeat this analysis, give this file to the command "neurosite run".'


def build_record(
    analysis_name: str,
    spec: AnalysisSpec,
    data_fingerprint: str,
    model_settings: Mapping[str, Mapping[str, object]] | None = None,
) -> str:
    """Return the text of `analysis.toml`.

    Parameters
    ----------
    analysis_name : str
        A key of `ANALYSES`.
    spec : AnalysisSpec
        As the user gave it: a cohort that was derived from the user's cannot be recorded.
    data_fingerprint : str
        A hash of the inputs' contents, which does not depend on their paths.
    model_settings : dict, optional
        Every setting of each model, by name. They are written as comments.

    Returns
    -------
    str
    """
    values = convert_paths(
        encode_value(spec, _describe_input), type(spec), partial(make_absolute, Path.cwd())
    )
    unset_names = [field.name for field in fields(spec) if values.get(field.name) in (None, {})]
    options = {name: value for name, value in values.items() if name not in unset_names}
    for name in (*COHORT_FIELDS, "read_options"):
        table = options.get(name)
        if isinstance(table, dict) and not table.keys() & {UNSERIALIZABLE_KEY, SIMULATION_KEY}:
            keys = ["data", "skip", *OPTION_SPECS]
            options[name] = {key: table[key] for key in keys if table.get(key) not in (None, {})}
            unset_names += [key for key in OPTION_SPECS if key not in options[name]]

    libraries = dict(get_library_versions())
    provenance = {
        "version": libraries.pop("neurosite"),
        "data_fingerprint": data_fingerprint,
        "libraries": libraries,
    }
    comments = [USAGE, *map(format_unrecorded_note, list_unrecorded_objects(options))]
    if unset_names:
        comments.append(f"Not set: {', '.join(dict.fromkeys(unset_names))}.")
    comments += [
        f"Settings of {name}: {', '.join(f'{key}={value!r}' for key, value in settings.items())}."
        for name, settings in (model_settings or {}).items()
        if settings
    ]
    return format_record(
        {ANALYSIS_KEY: analysis_name, PROVENANCE_KEY: provenance, **options}, comments
    )


def list_unrecorded_objects(value: Any, key: str = "") -> Iterator[tuple[str, str]]:
    """Yield the dotted key and the type of each Python object that `value` only names."""
    if isinstance(value, list):
        for item in value:
            yield from list_unrecorded_objects(item, key)
    elif isinstance(value, dict) and UNSERIALIZABLE_KEY in value:
        yield key, str(value[UNSERIALIZABLE_KEY])
    elif isinstance(value, dict):
        for name, item in value.items():
            yield from list_unrecorded_objects(item, f"{key}.{name}" if key else name)


def format_unrecorded_note(unrecorded: tuple[str, str]) -> str:
    key, type_name = unrecorded
    return (
        f"The value of {key!r} was a Python object that cannot be recorded ({type_name}). "
        "Give it again in Python, in the overrides of neurosite.run_analysis."
    )


def _describe_input(value: Any) -> Any:
    """Return the path or keywords that give `value` again, or else `value` itself."""
    if isinstance(value, Result):
        return value.folder or value
    if isinstance(value, SavedModel):
        return value.path or value
    if not isinstance(value, Cohort):
        return value
    if (origin := get_origin(value)) is None:
        return {UNSERIALIZABLE_KEY: "a Cohort that was built in memory or changed after loading"}
    keywords = origin.keywords
    if SIMULATION_KEY not in keywords:
        read_options = {name: keywords[name] for name in keywords if name in OPTION_SPECS}
        keywords = {**keywords, **vars(ReadOptions.from_keywords(read_options))}
    return convert_cohort_paths(
        encode_value(keywords), partial(make_absolute, origin.working_directory)
    )
