"""Typed records, and their conversion to and from JSON."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, fields, is_dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, dataclass_transform

import msgspec
import numpy as np

if TYPE_CHECKING:
    Real = float
else:

    class Real(float):
        """A number that may be undefined: NaN in memory, and null in a file."""


@dataclass_transform(eq_default=False, frozen_default=True, field_specifiers=(field,))
class Record(Mapping[str, Any]):
    """Each subclass is a frozen dataclass that can also be indexed as its file is.

    `metrics.auc.low` is a typed attribute, and `metrics["auc"]["low"]` is what the JSON holds.
    A field whose default is None is omitted from the JSON while it is None.
    """

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        dataclass(frozen=True, eq=False)(cls)

    @classmethod
    def from_json(cls, content: object) -> Self:
        """Return `content` as a record. Raise ValueError for a missing or mistyped field."""
        return msgspec.convert(content, cls, dec_hook=_decode_real)

    def round_trip_json(self) -> Self:
        """Return a copy converted to JSON and back, so with built-in types in place of NumPy's."""
        return self.from_json(to_json_value(self))

    def __iter__(self) -> Iterator[str]:
        for member in fields(self):  # type: ignore[arg-type]
            if member.default is not None or getattr(self, member.name) is not None:
                yield member.name

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __getitem__(self, name: str) -> Any:
        if name not in iter(self):
            raise KeyError(name)
        return to_json_value(getattr(self, name))


def _decode_real(target_type: type, value: Any) -> object:
    return Real(math.nan if value is None else value) if target_type is Real else value


def to_json_value(value: Any) -> Any:
    """Convert records, NumPy values, paths and NaN to JSON-serialisable values."""
    if type(value) in (str, int):  # the most frequent case
        return value
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    if isinstance(value, np.ndarray | np.generic):
        return to_json_value(value.tolist())
    if isinstance(value, dict):
        return {str(key): to_json_value(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [to_json_value(item) for item in value]
    if isinstance(value, Record):
        return {name: to_json_value(getattr(value, name)) for name in value}
    if is_dataclass(value):
        return to_json_value(vars(value))
    return str(value) if isinstance(value, Path) else value
