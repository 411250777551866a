"""Check that pooled cohorts have one outcome, and name its classes."""

from collections.abc import Mapping, Sequence
from itertools import combinations

from neurosite.cohort.cohort import Cohort
from neurosite.io.options import ReadOptions
from neurosite.io.subjects.label_coding import (
    BINARY_LABEL_PAIRS,
    COMPLEMENT_PREFIX,
    LabelCoding,
    build_named_target,
    normalize_class_name,
)
from neurosite.support.errors import NeurositeError
from neurosite.support.text_formatting import join_words
from neurosite.targets import Target

GENERIC_CLASSES = ("control", "patient")  # what 0 and 1, or no and yes, are taken to mean


def reconcile_targets(
    cohorts: Mapping[str, Cohort], options: ReadOptions
) -> tuple[Target, list[str]]:
    """Return the pooled target, and a note if the cohorts name their classes differently.

    Classes correspond by position. Their names must agree, unless `options.class_names` is given.
    """
    targets = {n: c.target for n, c in cohorts.items() if c.target.is_labeled(c.labels).any()}
    if not targets:
        return next(iter(cohorts.values())).target, []
    for (name, target), (other_name, other) in combinations(targets.items(), 2):
        problem = (
            f"The cohorts have different outcomes: {name} has {_format_target(target)}, and "
            f"{other_name} has {_format_target(other)}."
        )
        if len(target.classes) != len(other.classes):
            raise NeurositeError(f"{problem} Name the same kind of outcome for both.")
        keys, other_keys = _get_class_keys(target.classes), _get_class_keys(other.classes)
        if _is_reordered(keys, other_keys) or _is_reordered(other_keys, keys):
            raise NeurositeError(
                f"{problem} The classes are in different orders. Declare what each code means "
                "with `codes`, and leave out `positive` or give it a name."
            )
        if not (options.class_names or all(map(_is_same_class, keys, other_keys))):
            raise NeurositeError(
                f"{problem} Declare what each code means, as in `codes='group=1:NAME,2:NAME'`"
                ". If the classes do correspond in this order, name them with `class_names`."
            )
    target = min(targets.values(), key=_count_generic_names)
    if not target.is_categorical:
        return target, []
    if options.class_names:
        coding = LabelCoding(target.classes)
        target = build_named_target(coding, options)
    notes = [
        f"{name}: {join_words(f'{a} is pooled as {b}' for a, b in pairs)}."
        for name, other in targets.items()
        if (pairs := [p for p in zip(other.classes, target.classes, strict=True) if p[0] != p[1]])
    ]
    return target, notes


def _format_target(target: Target) -> str:
    if target.is_binary:
        return f"{target.classes[1]} (positive) against {target.classes[0]}"
    return join_words(target.classes) if target.is_categorical else "a continuous target"


def _is_indicator(classes: Sequence[str]) -> bool:
    """Return whether `classes` are 0 and 1, no and yes, or the like."""
    return tuple(name.rpartition("=")[2].casefold() for name in classes) in BINARY_LABEL_PAIRS


def _get_class_keys(classes: Sequence[str]) -> tuple[str, ...]:
    if _is_indicator(classes):
        return GENERIC_CLASSES
    return tuple(
        "" if name.startswith(f"{COMPLEMENT_PREFIX} ") else normalize_class_name(name)
        for name in classes
    )


def _is_same_class(key: str, other_key: str) -> bool:
    """Return True for equal keys, a class that has no name (""), or "patient" and a disorder."""
    keys = {key, other_key}
    is_disorder = "patient" in keys and "control" not in keys and not any(map(_is_code, keys))
    return len(keys) == 1 or "" in keys or is_disorder


def _is_code(key: str) -> bool:
    return key[-1:].isdigit()


def _is_reordered(keys: Sequence[str], other_keys: Sequence[str]) -> bool:
    return any(
        key and key != other_key and key in other_keys
        for key, other_key in zip(keys, other_keys, strict=True)
    )


def _count_generic_names(target: Target) -> int:
    keys = _get_class_keys(target.classes)
    return 2 * _is_indicator(target.classes) + sum(
        k in ("", "patient") or _is_code(k) for k in keys
    )
