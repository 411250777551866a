"""Check the keys and types of an analysis file against the annotations of a spec."""

import difflib
from collections.abc import Collection, Mapping, Sequence
from dataclasses import fields
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from neurosite.analyses.spec import MODEL_KEY, UNSERIALIZABLE_KEY
from neurosite.cohort.cohort import Cohort
from neurosite.cohort.origin import SIMULATION_KEY
from neurosite.datasets.simulation import Simulation
from neurosite.io.options import OPTION_SPECS, ReadOptions
from neurosite.support.errors import NeurositeError, format_list
from neurosite.support.files import PathLike
from neurosite.support.text_formatting import join_words

# The names in annotations that their modules import for type checkers only.
ANNOTATION_NAMES = {
    "pd": pd,
    "PathLike": PathLike,
    "Mapping": Mapping,
    "Sequence": Sequence,
    "ModelLike": str | BaseEstimator,
    "Splitter": NoneType,  # a file cannot hold one
}
SCALAR_NAMES = {str: "a string", bool: "true or false", int: "an integer", float: "a number"}


def get_field_types(data_class: Any) -> dict[str, Any]:
    """Return the type of each key of the table that describes a `data_class`."""
    if data_class is Cohort:
        paths = PathLike | Sequence[PathLike]
        own_types = {"data": paths, "skip": paths, SIMULATION_KEY: Simulation}
        return own_types | get_field_types(ReadOptions)
    hints = get_type_hints(data_class, localns=ANNOTATION_NAMES)
    names = OPTION_SPECS if data_class is ReadOptions else [f.name for f in fields(data_class)]
    return {name: hints[name] for name in names}


def check_keys(keys: Collection[str], valid_keys: Collection[str], prefix: str = "") -> None:
    """Raise NeurositeError for the first of `keys` that is not valid, with the closest that is."""
    for key in keys:
        if key not in valid_keys:
            advice = f"Choose from {format_list(valid_keys, len(valid_keys))}."
            if matches := difflib.get_close_matches(key, list(valid_keys), 1, 0.75):
                advice = f"Did you mean {matches[0]}? {advice}"
            elif key in get_field_types(Cohort) and not prefix:
                table = "read_options" if "read_options" in valid_keys else "cohort"
                advice = f"Move it to the table [{table}]." if table in valid_keys else advice
            raise NeurositeError(f"There is no key {prefix + key!r}. {advice}")


def check_table(table: Mapping[str, Any], types: Mapping[str, Any], prefix: str = "") -> None:
    """Raise NeurositeError if a key of `table` is not in `types`, or a value has another type."""
    check_keys(table, types, prefix)
    for key, value in table.items():
        members = _list_union_members(types[key])
        nested = [item for item in members if item in (Cohort, ReadOptions, Simulation)]
        if nested and isinstance(value, dict) and UNSERIALIZABLE_KEY not in value:
            check_table(value, get_field_types(nested[0]), f"{prefix}{key}.")
        elif not _matches_type(value, types[key]):
            names = dict.fromkeys(filter(None, map(_format_type, members)))
            raise NeurositeError(
                f"The key {prefix + key!r} takes {join_words(names, 'or')}; got {value!r}."
            )


def _list_union_members(hint: Any) -> list[Any]:
    if hint is ArrayLike:
        return [Sequence[str | float | bool]]
    if get_origin(hint) in (Union, UnionType):
        members = [member for item in get_args(hint) for member in _list_union_members(item)]
        # A union with ArrayLike is flattened, so it is recognised by its members.
        if set(array_members := get_args(ArrayLike)) <= set(members) and array_members:
            others = [m for m in members if m not in array_members or m is str]
            return [*others, *_list_union_members(ArrayLike)]
        return members
    return [hint]


def _matches_type(value: Any, hint: Any) -> bool:
    if isinstance(value, dict) and UNSERIALIZABLE_KEY in value:
        return True  # it is an error later, unless an override replaces it
    return any(_matches_member(value, member) for member in _list_union_members(hint))


def _matches_member(value: Any, hint: Any) -> bool:
    origin, arguments = get_origin(hint), get_args(hint)
    if origin is Literal:
        return value in arguments
    if origin in (Mapping, dict):
        return isinstance(value, dict) and all(
            _matches_type(item, arguments[1]) for item in value.values()
        )
    if origin in (Sequence, list, tuple):
        if isinstance(value, list):
            return all(_matches_type(item, arguments[0]) for item in value)
        return origin is tuple and _matches_type(value, arguments[0])  # one value for all views
    if hint is BaseEstimator:
        return isinstance(value, dict) and MODEL_KEY in value
    return hint in (Any, object, type(value)) or (hint is float and type(value) is int)


def _format_type(hint: Any) -> str:
    """Return the name of `hint` in TOML's terms, or "" if a file cannot hold it."""
    origin, arguments = get_origin(hint), get_args(hint)
    if origin is Literal:
        return f"one of {format_list(map(repr, arguments))}"
    if origin in (Sequence, list, tuple):
        items = [m for m in _list_union_members(arguments[0]) if m in SCALAR_NAMES]
        kinds = {"strings" if item is str else "numbers" for item in items}
        return f"an array of {kinds.pop()}" if len(kinds) == 1 else "an array"
    if origin in (Mapping, dict):
        return "a table of arrays" if get_origin(arguments[1]) is Sequence else "a table"
    if hint in (Cohort, ReadOptions, Simulation):
        return "a table"
    return "" if hint is NoneType else SCALAR_NAMES.get(hint, "")
