"""Check that a new cohort's target is the one that a model was trained on."""

from collections.abc import Sequence
from dataclasses import replace

from neurosite.io.column_names import get_column_key
from neurosite.io.options import ReadOptions
from neurosite.io.subjects.label_coding import (
    BINARY_LABEL_PAIRS,
    COMPLEMENT_PREFIX,
    normalize_class_name,
)
from neurosite.io.subjects.phenotypes import find_phenotype_name
from neurosite.support.errors import NeurositeError
from neurosite.support.text_formatting import join_words
from neurosite.targets import ContinuousTarget, MulticlassTarget, Target

NEGATIVE_LABELS, POSITIVE_LABELS = (
    frozenset(words) for words in zip(*BINARY_LABEL_PAIRS, strict=True)
)


def _is_compatible_name(provided: str, expected: str, generic_names: frozenset[str]) -> bool:
    """Return True if the names are equal, or one is generic, such as "patient" or "yes"."""
    is_generic = (
        name in generic_names | {"patient"} or name.startswith(COMPLEMENT_PREFIX)
        for name in (provided, expected)
    )
    return provided == expected or any(is_generic)


def check_binary_classes(provided: Sequence[str], trained: Sequence[str]) -> str | None:
    """Raise if the classes are reversed. Return a caution if they may differ from the model's."""
    provided_keys, trained_keys = (
        [normalize_class_name(name) for name in names] for names in (provided, trained)
    )
    if provided_keys == trained_keys:
        return None
    description = (
        f"The model tells {trained[1]} (positive) from {trained[0]}, and this cohort has "
        f"{provided[1]} (positive) and {provided[0]}"
    )
    patients = {"patient", "autism"}
    if (
        provided_keys[0] == trained_keys[1]
        or provided_keys[1] == trained_keys[0]
        or (
            "control" in provided_keys[1:] + trained_keys[1:]
            and provided_keys[1] != trained_keys[1]
        )
        or any(
            a[0] in patients and b[0] == "control"
            for a, b in [(provided_keys, trained_keys), (trained_keys, provided_keys)]
        )
    ):
        raise NeurositeError(
            f"{description}: the classes seem reversed. Name the model's positive class with "
            "`positive`. If the same codes mean something else here, give `class_names`."
        )
    if _is_compatible_name(
        provided_keys[0], trained_keys[0], NEGATIVE_LABELS
    ) and _is_compatible_name(provided_keys[1], trained_keys[1], POSITIVE_LABELS):
        return None
    return (
        f"{description}. {provided[1]} is counted as {trained[1]}, and {provided[0]} as "
        f"{trained[0]}. If they are not the same groups, this is no test of what the model was "
        "trained for."
    )


def apply_trained_target(read_options: ReadOptions, trained: Target) -> ReadOptions:
    """Return `read_options` with the model's target, unless they already name one."""
    if (
        read_options.target
        or read_options.classes
        or read_options.positive
        or read_options.negative
    ):
        return read_options
    if isinstance(trained, MulticlassTarget):
        return replace(read_options, classes=trained.class_labels)
    if isinstance(trained, ContinuousTarget):
        return replace(
            read_options, target=read_options.label_column or trained.column, label_column=None
        )
    return read_options


def check_target_matches(provided: Target, trained: Target) -> str | None:
    """Raise for another kind of target or class order. Return a caution if it may differ."""
    hint = f"Give a table with `participants`, {trained.format_read_hint()}."
    if len(provided.classes) != len(trained.classes):
        raise NeurositeError(f"The model was trained for another kind of outcome. {hint}")
    if isinstance(provided, ContinuousTarget) and isinstance(trained, ContinuousTarget):
        keys = {
            find_phenotype_name(t.column) or get_column_key(t.column) for t in (provided, trained)
        }
        return None if len(keys) == 1 else (
            f"The model predicts {trained.column}, and is tested on {provided.column}. If they are "
            "not one measure in the same units, this is no test of what it was trained for."
        )  # fmt: skip
    if not isinstance(provided, MulticlassTarget) or not isinstance(trained, MulticlassTarget):
        return check_binary_classes(provided.classes, trained.classes)
    provided_keys, trained_keys = (
        [*map(normalize_class_name, target.class_labels)] for target in (provided, trained)
    )
    if provided_keys == trained_keys:
        return None
    if set(provided_keys) == set(trained_keys) or any(
        a != b and a in trained_keys and not a.isdigit()
        for a, b in zip(provided_keys, trained_keys, strict=True)
    ):
        raise NeurositeError(f"These classes are in another order than the model's. {hint}")
    pairs = (f"{a} as {b}" for a, b in zip(provided.classes, trained.classes, strict=True))
    return (
        f"This counts {join_words(pairs)}. If they are not the same groups, this is no test of "
        "what the model was trained for."
    )
