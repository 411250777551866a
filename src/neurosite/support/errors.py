"""The exception for invalid input, and formatting for its messages."""

from collections.abc import Iterable


class NeurositeError(ValueError):
    """A problem that the user can fix. The message names the file, the cause and the remedy.

    Messages quote an option as Python's keyword in backticks, as in `label_column` or
    `cv='kfold'`. The command line rewrites those as its flags.
    """


class OptionMismatchError(NeurositeError):
    """The option `keyword` names a column or label, `value`, that does not apply to a table."""

    def __init__(self, message: str, keyword: str = "", value: str = "") -> None:
        super().__init__(message)
        self.keyword, self.value = keyword, value


def format_list(items: Iterable[object], limit: int = 8) -> str:
    """Return the first `limit` of `items`, separated by commas, and the count of the others."""
    names = [str(item) for item in items]
    suffix = f" and {len(names) - limit} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + suffix
