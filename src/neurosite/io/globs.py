"""Compile the patterns of the option `glob`."""

import fnmatch
import re
from collections.abc import Callable

UNION_OPERATOR, NEGATION_PREFIX = "|", "!"


def compile_glob(glob: str) -> Callable[[str], bool]:
    """Return a predicate that matches `glob` against any suffix of a path's components.

    A final `.gz` is optional. Patterns are joined by `|`, and one that starts with `!` excludes.
    """
    patterns = glob.split(UNION_OPERATOR)
    is_included = _compile_alternatives(
        [pattern for pattern in patterns if not pattern.startswith(NEGATION_PREFIX)] or ["*"]
    )
    is_excluded = _compile_alternatives(
        [pattern[1:] for pattern in patterns if pattern.startswith(NEGATION_PREFIX)]
    )
    return lambda name: (
        bool(is_included(f"/{name}") or is_included(f"/{name.removesuffix('.gz')}"))
        and not is_excluded(f"/{name}")
    )


def _compile_alternatives(patterns: list[str]) -> Callable[[str], object]:
    paths = (pattern.replace("\\", "/").removeprefix("./") for pattern in patterns)
    forms = {path.replace("**/", replacement) for path in paths for replacement in ("", "*/")}
    return re.compile("|".join(fnmatch.translate(f"*/{form}") for form in forms) or "(?!)").match


def escape_glob(text: str) -> str:
    """Return a pattern that matches `text`, with `?` for each character that needs quoting."""
    return re.sub(r"""[\[\]*?|!'"`\\]""", "?", text)
