"""The option `name_pattern`, such as `{label}/scan*_{subject}`."""

import re
from functools import lru_cache

from neurosite.support.errors import NeurositeError

PATTERN_FIELDS = ("subject", "label", "site")
WILDCARD_PATTERN = re.compile(r"(\{[^{}]*\}|\*+)")


@lru_cache(maxsize=4)
def compile_pattern(pattern: str) -> re.Pattern[str]:
    """Compile `pattern` to match a whole ID, or the end of a path with or without its extension."""
    pieces = WILDCARD_PATTERN.split(pattern.replace("\\", "/"))
    fields = [piece[1:-1] for piece in pieces[1::2] if piece[0] == "{"]
    if not fields or len(set(fields) & set(PATTERN_FIELDS)) < len(fields):
        raise NeurositeError(
            f"`name_pattern` is {pattern!r}. Use {{subject}}, {{label}} or {{site}}, each at most "
            "once, and * for any other text, as in `name_pattern='{site}_{label}_*'`."
        )
    pieces[::2] = map(re.escape, pieces[::2])
    pieces[1::2] = (f"(?P<{p[1:-1]}>[^/]+?)" if p[0] == "{" else "[^/]*?" for p in pieces[1::2])
    return re.compile(rf"(?:^|(?<=/)){''.join(pieces)}$")


def search_pattern(pattern: str, *texts: str) -> re.Match[str] | None:
    return next(filter(None, map(compile_pattern(pattern).search, texts)), None)
