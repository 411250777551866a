"""Add the declared read options to a function's signature and docstring."""

import functools
import inspect
import re
import textwrap
from collections.abc import Callable, Collection
from typing import ParamSpec, TypeVar, get_args

from neurosite.io.options import OPTION_SPECS, OptionGroup, ReadOptions

Parameters = ParamSpec("Parameters")
ReturnType = TypeVar("ReturnType")
RETURNS_HEADING = "\n\nReturns\n-------"


def accept_read_options(
    groups: Collection[OptionGroup] = get_args(OptionGroup), exclude: Collection[str] = ()
) -> Callable[[Callable[Parameters, ReturnType]], Callable[Parameters, ReturnType]]:
    """Return a decorator that replaces a function's `**keywords` with read options.

    The options in `groups`, except `exclude`, are added to the signature and to the docstring's
    Parameters, unless the function lists them itself. Any other keyword raises TypeError.
    """
    names = [n for n, spec in OPTION_SPECS.items() if spec.group in groups and n not in exclude]

    def decorate(function: Callable[Parameters, ReturnType]) -> Callable[Parameters, ReturnType]:
        signature, defaults = inspect.signature(function), vars(ReadOptions())
        *parameters, _ = signature.parameters.values()
        parameters += [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=defaults[name])
            for name in names
            if name not in signature.parameters
        ]
        signature = signature.replace(parameters=parameters)

        @functools.wraps(function)
        def call(*args: Parameters.args, **kwargs: Parameters.kwargs) -> ReturnType:
            for name in kwargs.keys() - signature.parameters.keys():
                raise TypeError(
                    f"{function.__name__}() got an unexpected keyword argument {name!r}"
                )
            return function(*args, **kwargs)

        call.__signature__ = signature  # type: ignore[attr-defined]
        call.__doc__ = _add_docstring_entries(inspect.getdoc(function) or "", names)
        return call

    return decorate


def _add_docstring_entries(docstring: str, names: list[str]) -> str:
    """Insert an entry before Returns for each of `names` that `docstring` does not list."""
    head, heading, tail = docstring.partition(RETURNS_HEADING)
    documented = ", ".join(re.findall(r"^(\w+(?:, \w+)*)(?: :|$)", head, re.MULTILINE)).split(", ")
    entries = [_format_docstring_entry(name) for name in names if name not in documented]
    return "\n".join([head, *entries]) + heading + tail


def _format_docstring_entry(name: str) -> str:
    spec = OPTION_SPECS[name]
    doc_type = f"{{{', '.join(map(repr, spec.choices))}}}" if spec.choices else spec.doc_type
    text = f"{spec.summary} {spec.details}".strip()
    if spec.is_per_view:
        text += " Give one for all views, or one for each."
    return f"{name} : {doc_type}\n{textwrap.indent(textwrap.fill(text, 92), '    ')}"
