"""Convert the Python keywords in the library's messages to command-line flags."""

import ast
import logging
import re
import shlex
from contextlib import suppress

from neurosite.io.options import OPTION_SPECS

KEYWORD_PATTERN = re.compile(r"""`([a-z_]+)(?:=('(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|[^`]+))?`""")
POSITIONAL_ARGUMENTS = {"data": "DATA"}
FLAG_NAMES = {"settings": "set", "models": "model"} | {
    name: spec.flag_name for name, spec in OPTION_SPECS.items() if spec.flag_name
}


def convert_keywords_to_flags(message: str) -> str:
    """Return `message` with "`cv='kfold'`" as "--cv kfold". Values are quoted for a shell."""
    return KEYWORD_PATTERN.sub(_format_flag, message)


def _format_flag(match: re.Match[str]) -> str:
    keyword, value = match.groups()
    name = FLAG_NAMES.get(keyword, keyword.replace("_", "-"))
    with suppress(ValueError, SyntaxError):
        value = value and ast.literal_eval(value)
    if value is None or value is True:
        return POSITIONAL_ARGUMENTS.get(keyword, f"--{name}")
    if value is False:
        return f"--no-{name}"
    values = [f"{k}={v}" for k, v in value.items()] if isinstance(value, dict) else [str(value)]
    return " ".join(f"--{name} {shlex.quote(argument)}" for argument in values)


class FlagFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return convert_keywords_to_flags(super().format(record))
