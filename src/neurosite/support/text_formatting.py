"""Counts and lists in English."""

from collections.abc import Iterable


def format_count(count: int, singular: str, plural: str | None = None) -> str:
    return f"{count:,} {singular if count == 1 else plural or singular + 's'}"


def format_subject_count(count: int) -> str:
    return format_count(count, "participant")


def join_words(items: Iterable[str], conjunction: str = "and") -> str:
    *first, last = items
    return f"{', '.join(first)} {conjunction} {last}" if first else last
