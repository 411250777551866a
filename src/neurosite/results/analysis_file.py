"""The text of `analysis.toml`, which holds the inputs and options of an analysis."""

import textwrap
import tomllib
from collections.abc import Mapping, Sequence
from typing import Any

import tomli_w

ANALYSIS_FILE = "analysis.toml"
ANALYSIS_KEY = "analysis"
PROVENANCE_KEY = "provenance"
EARLIER_KEY = "earlier"  # the calls that the analysis extended, numbered in their order
NONE_MARKER = {"__none__": True}  # TOML has no null


def format_record(content: Mapping[str, Any], comments: Sequence[str] = ()) -> str:
    """Return `content` as TOML, below a paragraph for each of `comments`."""
    printable = ("".join(c if c.isprintable() else " " for c in text) for text in comments)
    lines = [f"# {line}\n" for text in printable for line in textwrap.wrap(text, 98)]
    text = "".join(lines) + "\n" + tomli_w.dumps(_encode_none(content))
    return text.encode(errors="backslashreplace").decode()  # a path may not be valid UTF-8


def parse_record(text: str) -> dict[str, Any]:
    """Return the content of a record. Raise ValueError if `text` is not TOML."""
    return {key: _decode_none(value) for key, value in tomllib.loads(text).items()}


def append_earlier_calls(record: str, stored_record: str) -> str:
    """Return `record` with the calls of `stored_record`, whose results it extends."""
    current, stored = parse_record(record), parse_record(stored_record)
    del current[PROVENANCE_KEY], stored[PROVENANCE_KEY]
    calls = [*stored.pop(EARLIER_KEY, {}).values(), stored]
    earlier = {str(n): call for n, call in enumerate((c for c in calls if c != current), 1)}
    comment = "These earlier calls wrote to the same directory, and are repeated first."
    return f"{record}\n{format_record({EARLIER_KEY: earlier}, [comment])}" if earlier else record


def encode_record_file(record: str | None) -> dict[str, bytes]:
    """Return the file of `record` by name. Results up to version 0.3.0 have none."""
    return {ANALYSIS_FILE: record.encode()} if record else {}


def _encode_none(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _encode_none(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_encode_none, value))
    return NONE_MARKER if value is None else value


def _decode_none(value: Any) -> Any:
    if isinstance(value, dict):
        return None if value == NONE_MARKER else {k: _decode_none(v) for k, v in value.items()}
    return list(map(_decode_none, value)) if isinstance(value, list) else value
