"""The base class of every analysis's spec, and its conversion to and from plain data."""

import os
from collections.abc import Callable, Mapping
from dataclasses import MISSING, dataclass, fields, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from neurosite.execution.resources import Resources
from neurosite.io.options import ReadOptions
from neurosite.models.registry import MODELS, make_model
from neurosite.support.errors import NeurositeError, format_list
from neurosite.support.files import PathLike

MODEL_KEY = "__model__"
UNSERIALIZABLE_KEY = "__unserializable__"


@dataclass(frozen=True, eq=False)
class AnalysisSpec:
    """The inputs and options that determine the result of an analysis.

    A subclass is a frozen dataclass. Its `__post_init__` validates the options, and resolves the
    defaults that depend on other options.
    """

    def to_dict(self) -> dict[str, Any]:
        """Return the fields as dicts, lists, strings, numbers and booleans.

        An optional field that is None is omitted. A model in `MODELS` becomes its name and
        parameters. Any other object, such as a custom estimator or a cohort in memory, becomes
        ``{"__unserializable__": TYPE_NAME}``, which `from_dict` rejects.
        """
        return dict(encode_value(self))

    @classmethod
    def from_dict(cls, content: Mapping[str, Any]) -> Self:
        """Return the spec that `to_dict` describes. A missing key takes its default."""
        return cls(**_decode_fields(cls, content))


@dataclass(frozen=True)
class RunContext:
    """The output path and computing resources of a run. They do not affect its method."""

    out: PathLike | None = None
    overwrite: bool = False
    jobs: int | None = None
    cache: bool = True
    device: str | None = None
    scheduler: str | None = None

    @property
    def resources(self) -> Resources:
        return Resources(self.jobs, self.device, self.scheduler, self.cache)

    @property
    def output_path(self) -> Path | None:
        return None if self.out is None else Path(self.out)

    def require_output_path(self) -> Path:
        """Return `output_path`, for an analysis that cannot run without one."""
        if self.out is None:
            raise NeurositeError("This analysis writes files, so it requires `out`.")
        return Path(self.out)


def encode_value(value: Any, convert: Callable[[Any], Any] = lambda value: value) -> Any:
    """Return `value` as plain data, after applying `convert` to it and to each of its items."""
    value = convert(value)
    if isinstance(value, np.ndarray | np.generic):
        return encode_value(value.tolist())
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, AnalysisSpec | ReadOptions):
        return {
            field.name: encode_value(item, convert)
            for field in fields(value)
            if (item := getattr(value, field.name)) is not None or field.default is not None
        }
    if isinstance(value, Mapping):
        return {str(key): encode_value(item, convert) for key, item in value.items()}
    if isinstance(value, list | tuple | range | frozenset):
        return [encode_value(item, convert) for item in value]
    if type(value) in MODELS.values():
        return {MODEL_KEY: value.name, **encode_value(value.get_params(deep=False))}
    return {UNSERIALIZABLE_KEY: f"{type(value).__module__}.{type(value).__qualname__}"}


def _decode_fields(data_class: Any, content: Mapping[str, Any]) -> dict[str, Any]:
    declared = {field.name: field for field in fields(data_class)}
    if unknown := [name for name in content if name not in declared]:
        raise NeurositeError(
            f"{data_class.__name__} has no option {format_list(unknown)}. "
            f"Choose from {format_list(declared, len(declared))}."
        )
    arguments = {}
    for name, field in declared.items():
        if name not in content:
            if field.default is MISSING and field.default_factory is MISSING:
                raise NeurositeError(f"{data_class.__name__} requires the option {name}.")
        elif isinstance(field.default, ReadOptions):
            arguments[name] = replace(field.default, **_decode_fields(ReadOptions, content[name]))
        else:
            arguments[name] = _decode_value(content[name], name)
    return arguments


def _decode_value(value: Any, option_name: str) -> Any:
    if isinstance(value, list):
        return tuple(_decode_value(item, option_name) for item in value)
    if not isinstance(value, Mapping):
        return value
    if UNSERIALIZABLE_KEY in value:
        raise NeurositeError(
            f"The option {option_name} held a {value[UNSERIALIZABLE_KEY]}, which is not "
            "serialisable. Provide that object again, in Python."
        )
    decoded = {key: _decode_value(item, option_name) for key, item in value.items()}
    return make_model(decoded.pop(MODEL_KEY), **decoded) if MODEL_KEY in decoded else decoded
