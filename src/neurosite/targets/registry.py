"""The kinds of target by name, from which stored results and models rebuild theirs."""

from collections.abc import Callable
from typing import Any, cast

from neurosite.support.errors import NeurositeError, format_list
from neurosite.targets.base import Target
from neurosite.targets.binary import BinaryTarget
from neurosite.targets.continuous import ContinuousTarget
from neurosite.targets.multiclass import MulticlassTarget

# A categorical target is constructed from its class names, and any other from its column's name.
TARGETS: dict[str, type[Target]] = {
    "binary": BinaryTarget,
    "multiclass": MulticlassTarget,
    "continuous": ContinuousTarget,
}


def _infer_kind(classes: tuple[str, ...]) -> str:
    return {0: "continuous", 2: "binary"}.get(len(classes), "multiclass")


def make_target(classes: tuple[str, ...], column: str = "y", kind: str | None = None) -> Target:
    """Build a target.

    Parameters
    ----------
    classes : tuple of str
        The class names; empty for a continuous outcome.
    column : str
        The name of a continuous outcome.
    kind : str, optional
        A key of `TARGETS`. By default it follows from the number of `classes`.

    Returns
    -------
    Target
    """
    if (target_type := TARGETS.get(kind or _infer_kind(classes))) is None:
        raise NeurositeError(
            f"The kind of target {kind!r} is not registered; the kinds are {format_list(TARGETS)}. "
            "Import the module that adds it to neurosite.targets.TARGETS."
        )
    constructor = cast(Callable[[Any], Target], target_type)
    return constructor(classes if target_type.is_categorical else column)


def get_target_kind(target: Target) -> str | None:
    """Return the `kind` with which `make_target` rebuilds `target`; None if it is the default."""
    for kind, target_type in TARGETS.items():
        if type(target) is target_type:
            return None if kind == _infer_kind(target.classes) else kind
    raise NeurositeError(
        f"{type(target).__name__} is not a registered kind of target; the kinds are "
        f"{format_list(TARGETS)}. Add it to neurosite.targets.TARGETS."
    )
