"""Resolve which values of the label column are compared, and which is the positive class."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from neurosite.cohort.cell_parsing import WHOLE_NUMBER_PATTERN, normalize_text, strip_zero_decimals
from neurosite.cohort.subject_table import ParsedColumn
from neurosite.io.column_names import get_column_key, split_words
from neurosite.io.formats.workbook import format_cell
from neurosite.io.options import CellValues, ReadOptions
from neurosite.support.errors import NeurositeError, OptionMismatchError, format_list
from neurosite.targets import Target, make_target
from neurosite.targets.multiclass import MAX_CLASS_COUNT

DEFAULT_CLASS_NAMES = ("negative", "positive")
# Model files store a binary class only as its name, so these two are part of that format.
POOLED_LABEL_SEPARATOR, COMPLEMENT_PREFIX = " or ", "not"
# fmt: off
CASE_NAMES = frozenset({
    "autism", "autistic", "asd", "asc", "autismspectrumdisorder", "patient", "patients", "case",
    "cases",
})
CONTROL_NAMES = frozenset({
    "control", "controls", "ctrl", "ctl", "td", "tdc", "tc", "hc", "nc", "cn", "nt", "healthy",
    "healthycontrol", "healthycontrols", "neurotypical", "typical", "typicallydeveloping",
})
DISORDER_NAMES = frozenset({"ad", "adhd", "bd", "mci", "mdd", "ocd", "pd", "ptsd", "scz", "sz"})
# fmt: on
GENERIC_CASE_LABELS = frozenset({"patient", "patients", "case", "cases"})
CONTROL_PHRASE_PATTERN = re.compile(
    r"^(?!.*\b(no|not|non|patients?|disorder)\b).*\b(healthy|neurotypical|typically)\b"
    r"|^((normal|unaffected|matched) )?controls?( (group|subjects?|participants?))?$"
)
BINARY_LABEL_PAIRS = (
    ("0", "1"),
    ("-1", "1"),
    ("no", "yes"),
    ("false", "true"),
    DEFAULT_CLASS_NAMES,
)


def normalize_class_name(name: str) -> str:
    """Return the canonical name among the synonyms of `name`."""
    keys = {get_column_key(part) for part in name.split(POOLED_LABEL_SEPARATOR)}
    if keys <= CONTROL_NAMES:
        return "control"
    if keys <= GENERIC_CASE_LABELS:
        return "patient"
    return "autism" if keys <= CASE_NAMES else " ".join(sorted(keys)) or name


def has_group_names(names: Sequence[str], options: ReadOptions) -> bool:
    """Return True if `names`, of directories, sheets or files, are the groups to compare."""
    keys = set(map(get_column_key, names))
    requested_labels = [
        np.ravel(np.array(value, object))
        for value in (options.positive, options.negative, options.classes)
        if value is not None
    ]
    if len(keys) < 2:
        return False
    if requested_labels:
        return all(
            any(get_column_key(part) in keys for part in format_cell(labels[0]).split(","))
            for labels in requested_labels
            if len(labels)
        )
    # NC or CN alone could be a site.
    return bool(
        keys & CASE_NAMES
        or keys & CONTROL_NAMES - {"nc", "cn", "tc", "nt"}
        or (keys & CONTROL_NAMES and keys & DISORDER_NAMES)
    )


@dataclass(frozen=True)
class LabelCoding:
    """The names of the classes, the negative first, and the code of each label in them."""

    names: tuple[str, ...] = DEFAULT_CLASS_NAMES
    codes: Mapping[str, int] = field(default_factory=dict)
    evidence: str = ""


def resolve_label_coding(
    values: Sequence[str], labels: ParsedColumn, options: ReadOptions
) -> LabelCoding:
    """Choose the classes among `values`, which the user may name by code or by meaning."""
    observed_labels, column, location = sorted(set(values) - {""}), labels.name, str(labels)

    def find_observed_label(text: str) -> str | None:
        category = labels.find_category(text)
        return category if category in observed_labels else None

    def parse_labels(keyword: str, requested: CellValues | None) -> list[str]:
        if requested is None:
            return []
        if isinstance(requested, str):
            texts = split_label_list(requested, lambda text: find_observed_label(text) is not None)
        else:
            texts = [
                _normalize_label(format_cell(value))
                for value in np.ravel(np.array(requested, object))
            ]
        unknown = [text for text in texts if find_observed_label(text) is None]
        is_partial = options.labels == "optional" and (
            len(observed_labels) < 2 or keyword == "classes"
        )
        if not texts or (unknown and not is_partial):
            value = next(iter(unknown), "")
            raise OptionMismatchError(
                f"{location} has no value {value!r}. "
                f"Give `{keyword}` one of: {format_list(observed_labels)}.",
                keyword,
                value,
            )
        return list(dict.fromkeys(labels.find_category(text) or text for text in texts))

    if class_labels := parse_labels("classes", options.classes):
        if not 3 <= len(class_labels) <= MAX_CLASS_COUNT:
            raise NeurositeError(
                f"`classes` takes 3 to {MAX_CLASS_COUNT} different labels; "
                f"got {format_list(class_labels)}. For two, use `positive` and `negative`."
            )
        codes = {value: code for code, value in enumerate(class_labels)}
        return LabelCoding(
            tuple(_format_class_name([v], column) for v in class_labels), codes, "`classes` says so"
        )
    positive, negative = (
        parse_labels("positive", options.positive),
        parse_labels("negative", options.negative),
    )
    evidence = f"`{'positive' if positive else 'negative'}` says so"
    if overlap := [value for value in positive if value in negative]:
        raise NeurositeError(f"`positive` and `negative` are both {overlap[0]!r}. Name two groups.")
    remaining = [value for value in observed_labels if value not in positive + negative]
    if not (positive and negative):
        if len(observed_labels) < 2 and options.labels == "required":
            content = f"only {observed_labels[0]!r}" if observed_labels else "no label"
            raise NeurositeError(
                f"{location} holds {content} for the participants with scans, and two classes are "
                "needed. Check `label_column` and `where`, and that both groups' scans are there."
            )
        if len(observed_labels) > 2 and len(remaining) != 1:
            raise NeurositeError(
                f"{location} has {len(observed_labels)} values: {format_list(observed_labels)}. "
                "Say which to compare with `positive` and `negative`, or list them in `classes`. "
                "If they are measurements, give the column as `target`."
            )
        if positive or negative:
            if not remaining and options.labels == "required":
                raise NeurositeError(f"{location} has no value left for the other class.")
            other = remaining or [f"{COMPLEMENT_PREFIX} {(positive or negative)[0]}"]
            negative, positive = negative or other, positive or other
        elif pair := _infer_binary_labels(observed_labels, labels):
            negative, positive = [pair[0]], [pair[1]]
            evidence = f"{pair[0]!r} is a usual label for controls"
        else:
            raise NeurositeError(
                f"{location} holds {' and '.join(map(repr, observed_labels))}. "
                "Say which is the positive class (the patients) with `positive`."
            )
    codes = {
        value: code
        for code, class_values in enumerate((negative, positive))
        for value in class_values
    }
    return LabelCoding(
        (_format_class_name(negative, column), _format_class_name(positive, column)),
        codes,
        evidence,
    )


def build_named_target(coding: LabelCoding, options: ReadOptions) -> Target:
    names, requested = coding.names, options.class_names
    if requested is not None:
        names = tuple(
            map(format_cell, requested.split(",") if isinstance(requested, str) else requested)
        )
        if not len(names) == len(set(names) - {""}) == len(coding.names):
            expected = "two different names, the negative class first"
            expected = "a different name for each of `classes`" if options.classes else expected
            raise NeurositeError(f"`class_names` takes {expected}; got {requested!r}.")
    return make_target(names)


def _normalize_label(text: str) -> str:
    return strip_zero_decimals(normalize_text(text))


def split_label_list(text: str, is_label: Callable[[str], bool]) -> list[str]:
    """Split at commas, except at those that are part of a label."""
    pieces, labels = text.split(","), []
    while pieces:
        ends = range(len(pieces), 0, -1)
        end = next((end for end in ends if is_label(normalize_text(",".join(pieces[:end])))), 1)
        # "1,0" is two labels, although a table may spell 1 that way.
        end = 1 if WHOLE_NUMBER_PATTERN.fullmatch(",".join(pieces[:end])) else end
        labels.append(_normalize_label(",".join(pieces[:end])))
        pieces = pieces[end:]
    return labels


def _format_class_name(values: list[str], column: str) -> str:
    """Return a class name. Numeric codes get `column` as a prefix, or they would read as counts."""
    if all(re.fullmatch(r"-?[\d.,]+", value) for value in values):
        return f"{column}={','.join(values)}"
    return POOLED_LABEL_SEPARATOR.join(values)


def _infer_binary_labels(
    observed_labels: list[str], labels: ParsedColumn
) -> tuple[str, str] | None:
    if not observed_labels:
        return DEFAULT_CLASS_NAMES
    controls = [value for value in observed_labels if get_column_key(value) in CONTROL_NAMES]
    if not controls and (labels.is_coded or labels.aliases):  # such as "healthy adult controls"
        names = [*labels.aliases.items(), *((value, value) for value in observed_labels)]
        described = {
            value for name, value in names if CONTROL_PHRASE_PATTERN.search(split_words(name))
        }
        controls = [value for value in observed_labels if value in described]
    cases = [value for value in observed_labels if get_column_key(value) in CASE_NAMES]
    non_controls = [value for value in observed_labels if value not in controls]
    if len(controls) == 1:
        return controls[0], next(iter(non_controls), f"{COMPLEMENT_PREFIX} {controls[0]}")
    if len(cases) == len(observed_labels) == 1:
        return "control", cases[0]
    # DX_GROUP is recoded to 0 and 1 in both directions.
    if get_column_key(labels.name) != "dxgroup":
        labels_by_key = {value.casefold(): value for value in observed_labels}
        for negative, positive in BINARY_LABEL_PAIRS:
            if set(labels_by_key) <= {negative, positive}:
                return labels_by_key.get(negative, negative), labels_by_key.get(positive, positive)
    return None
