"""Declaration of a model's settings, for its constructor, validation and help text."""

import dataclasses
import inspect
import math
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, TypeVar, dataclass_transform

import numpy as np
from sklearn.base import BaseEstimator

from neurosite.support.errors import NeurositeError

EstimatorT = TypeVar("EstimatorT")
Settings = dict[str, object]


@dataclass(frozen=True)
class Constraint:
    description: str
    is_valid: Callable[[Any], bool]

    def __or__(self, other: "Constraint") -> "Constraint":
        description = f"{self.description}, or {other.description}"
        return Constraint(description, lambda value: self.is_valid(value) or other.is_valid(value))

    def allow_none(self) -> "Constraint":
        return self | Constraint("none", lambda value: value is None)


def _build_numeric_constraint(
    description: str, is_in_range: Callable[[Any], bool], number_type: type = Real
) -> Constraint:
    def is_valid(value: Any) -> bool:
        is_number = isinstance(value, number_type) and not isinstance(value, bool)
        return is_number and math.isfinite(value) and is_in_range(value)

    return Constraint(description, is_valid)


def build_choice_constraint(*choices: str) -> Constraint:
    return Constraint(
        " | ".join(choices), lambda value: isinstance(value, str) and value in choices
    )


POSITIVE_INTEGER = _build_numeric_constraint(
    "a whole number from 1", lambda value: value >= 1, Integral
)
NON_NEGATIVE_INTEGER = _build_numeric_constraint(
    "a whole number from 0", lambda value: value >= 0, Integral
)
INTEGER_ABOVE_ONE = _build_numeric_constraint(
    "a whole number from 2", lambda value: value >= 2, Integral
)
POSITIVE_NUMBER = _build_numeric_constraint("a number above 0", lambda value: value > 0)
NON_NEGATIVE_NUMBER = _build_numeric_constraint("a number from 0", lambda value: value >= 0)
POSITIVE_FRACTION = _build_numeric_constraint(
    "a number above 0, up to 1", lambda value: 0 < value <= 1
)
OPEN_UNIT_INTERVAL = _build_numeric_constraint(
    "a number between 0 and 1", lambda value: 0 < value < 1
)
FRACTION_BELOW_ONE = _build_numeric_constraint(
    "a number from 0, below 1", lambda value: 0 <= value < 1
)
CLOSED_UNIT_INTERVAL = _build_numeric_constraint(
    "a number from 0 to 1", lambda value: 0 <= value <= 1
)
AUTO = build_choice_constraint("auto")
STRING_LIST = Constraint(
    "a list of names",
    lambda value: isinstance(value, list | tuple) and all(isinstance(v, str) for v in value),
)
BOOLEAN = Constraint("true | false", lambda value: isinstance(value, bool | np.bool_))


@dataclass(frozen=True)
class SettingSpec:
    constraint: Constraint
    help: str


def declare_setting(default: Any, constraint: Constraint, help: str) -> Any:
    """Declare a constructor argument that users may set and tune.

    A subclass changes the default by declaring the name again with a plain value.
    """
    return dataclasses.field(default=default, metadata={SettingSpec: SettingSpec(constraint, help)})


@dataclass_transform(kw_only_default=True, eq_default=False)
def estimator_dataclass(cls: type[EstimatorT]) -> type[EstimatorT]:
    """Give a class the keyword-only constructor that scikit-learn expects, from its fields.

    Its settings, which are declared with their help text, are appended to its docstring.
    """
    cls = dataclass(kw_only=True, repr=False, eq=False)(cls)
    if entries := [
        f"{name} : {spec.constraint.description}, default={getattr(cls, name)!r}\n    {spec.help}."
        for name, spec in get_setting_specs(cls).items()
    ]:
        heading = "Other Parameters\n----------------"
        cls.__doc__ = "\n".join([inspect.getdoc(cls) or "", "", heading, *entries])
    return cls


def get_setting_specs(cls: type) -> dict[str, SettingSpec]:
    return {
        field.name: field.metadata[SettingSpec]
        for ancestor in reversed(cls.__mro__)
        if dataclasses.is_dataclass(ancestor)
        for field in dataclasses.fields(ancestor)
        if SettingSpec in field.metadata
    }


def check_settings(model: BaseEstimator) -> None:
    for name, spec in get_setting_specs(type(model)).items():
        if not spec.constraint.is_valid(value := getattr(model, name)):
            raise NeurositeError(
                f"The setting {name} of {model.name} must be {spec.constraint.description}; "
                f"got {value!r}."
            )
